//! A scenario with the result that is expected of it.

mod explorer;
mod limits;
mod report;
mod story;
mod subject;

use std::any::Any;
use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

pub use limits::Limits;
pub use report::{PropertyKind, PropertyReport, Report};
pub use story::Story;
use subject::Subject;

use crate::{Bounds, Scenario};

/// What a [`Check`] is expected to show.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CheckKind {
    /// Every property holds, and every witness is reached.
    Model,
    /// An algorithm that failed in production breaks one property.
    Incident,
    /// A sound machine, with one thing weakened from outside, breaks one property.
    Safeguard,
    /// Threaded code passes under every schedule. `tenure-verify` runs these, from the source.
    Loom,
    /// Async code passes with each fault at each step, against an API server in memory.
    Simulation,
}

impl fmt::Display for CheckKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Model => "model",
            Self::Incident => "incident",
            Self::Safeguard => "safeguard",
            Self::Loom => "loom",
            Self::Simulation => "simulation",
        })
    }
}

/// A [`Scenario`], ready to be searched.
pub struct Check {
    name: String,
    kind: CheckKind,
    subject: Box<dyn Subject>,
    breaks: Option<&'static str>,
    about: String,
    prevention: String,
    controls: Vec<Control>,
}

/// A label, and a scenario in which the broken property must hold.
type Control = (String, Box<dyn Subject>);

impl Check {
    /// Expects every property to hold, and every witness to be reached.
    pub fn model(name: impl Into<String>, scenario: impl Scenario) -> Self {
        Self {
            name: name.into(),
            kind: CheckKind::Model,
            subject: Box::new(Arc::new(scenario)),
            breaks: None,
            about: String::new(),
            prevention: String::new(),
            controls: Vec::new(),
        }
    }

    /// Expects a faulty algorithm to break the property named `breaks`. The others are ignored.
    pub fn incident(
        name: impl Into<String>,
        scenario: impl Scenario,
        breaks: &'static str,
    ) -> Self {
        Self {
            kind: CheckKind::Incident,
            breaks: Some(breaks),
            ..Self::model(name, scenario)
        }
    }

    /// Expects a scenario with one safeguard or assumption taken away to break the property named
    /// `breaks`. The others are ignored.
    pub fn safeguard(
        name: impl Into<String>,
        scenario: impl Scenario,
        breaks: &'static str,
    ) -> Self {
        Self {
            kind: CheckKind::Safeguard,
            ..Self::incident(name, scenario, breaks)
        }
    }

    /// Says in a sentence or two what is checked.
    #[must_use]
    pub fn about(mut self, about: impl Into<String>) -> Self {
        self.about = about.into();
        self
    }

    /// Says what rules the failure out. A story ends with it.
    #[must_use]
    pub fn prevented_by(mut self, prevention: impl Into<String>) -> Self {
        self.prevention = prevention.into();
        self
    }

    /// Adds a scenario in which the broken property must hold, such as the same one "with its
    /// trigger off". That shows that the check fails for its own reason.
    #[must_use]
    pub fn control(mut self, label: impl Into<String>, scenario: impl Scenario) -> Self {
        (self.controls).push((label.into(), Box::new(Arc::new(scenario))));
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The part of its name before the first `/`.
    pub fn protocol(&self) -> &str {
        self.name.split('/').next().unwrap_or_default()
    }

    /// What it is expected to show.
    pub fn kind(&self) -> CheckKind {
        self.kind
    }

    /// The bounds and assumptions of its scenario.
    pub fn bounds(&self) -> Bounds {
        self.subject.bounds()
    }

    /// Searches every state, within the default [`Limits`].
    pub fn run(&self) -> Report {
        self.run_within(&Limits::default())
    }

    /// Searches every state, or stops as incomplete at a limit.
    pub fn run_within(&self, limits: &Limits) -> Report {
        let started = Instant::now();
        let mut report = self.search(limits, &self.controls);
        report.seconds = started.elapsed().as_secs_f64();
        report
    }

    /// Searches only until it has a story to tell, and leaves the controls out.
    pub fn explain(&self, limits: &Limits) -> Report {
        self.search(&limits.clone().fail_fast(true), &[])
    }

    fn search(&self, limits: &Limits, controls: &[Control]) -> Report {
        let limits = &Limits {
            check: self.name.clone(),
            ..limits.clone()
        };
        let mut report = self.outline();
        let mut found = self.subject.examine(self.breaks, limits);
        let mut narrowings = std::mem::take(&mut found.narrowings);
        report.absorb(found, self.breaks);
        if report.ok {
            for story in &mut report.stories {
                story.prevention.clone_from(&self.prevention);
            }
        }
        for (label, control) in controls {
            let mut found = control.examine(self.breaks, limits);
            narrowings.merge(std::mem::take(&mut found.narrowings));
            report.absorb_control(label, found);
        }
        report.assumptions.extend(narrowings.assumptions());
        report
    }

    /// Runs the check as a test.
    ///
    /// # Panics
    ///
    /// With the report and its stories, if the result is not the expected one.
    #[track_caller]
    pub fn assert(&self) {
        let report = self.run();
        assert!(report.ok, "{report}");
    }

    /// The report before any search: what is checked, with nothing decided.
    pub fn outline(&self) -> Report {
        let bounds = self.bounds();
        let mut report = Report::new(&self.name, self.kind);
        report.about.clone_from(&self.about);
        report.bounds = bounds.to_string();
        report.assumptions = bounds.assumptions().to_vec();
        report.controls = (self.controls.iter().map(|(label, _)| label.clone())).collect();
        let goals = self.subject.goals(self.breaks);
        report.properties = goals.iter().map(PropertyReport::undecided).collect();
        report
    }

    /// Serves Stateright's Explorer on a port of 127.0.0.1, until the process ends. `ready` is
    /// called with the port, which the system picks if `port` is zero.
    pub fn explore(&self, port: u16, ready: impl FnOnce(u16)) -> io::Result<()> {
        explorer::serve(self.subject.browser(self.breaks), port, ready)
    }
}

impl fmt::Debug for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<&str>().copied();
    text.or_else(|| payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
        .to_owned()
}
