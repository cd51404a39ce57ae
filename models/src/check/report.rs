use std::fmt;

use serde::Serialize;

use super::subject::Examination;
use super::{CheckKind, Story};
use crate::checker::{Goal, Shape};

/// The result of a [`Check`](super::Check). It prints with its problems and their stories.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The check's name.
    pub name: String,
    /// The part of the name before the first `/`.
    pub protocol: String,
    /// What the check was expected to show.
    pub kind: CheckKind,
    /// Whether it showed that.
    pub ok: bool,
    /// Whether every search exhausted its states.
    pub complete: bool,
    /// The distinct states that were searched, those of the controls included. For a simulation,
    /// the runs.
    pub states: usize,
    /// The time that it took.
    pub seconds: f64,
    /// What is checked.
    pub about: String,
    /// The bounds, in words.
    pub bounds: String,
    /// What the result takes for granted.
    pub assumptions: Vec<String>,
    /// The labels of the scenarios in which the broken property must hold.
    pub controls: Vec<String>,
    /// Each property, followed by its witnesses.
    pub properties: Vec<PropertyReport>,
    /// Why the result is not the expected one.
    pub problems: Vec<String>,
    /// The shortest counterexample of each broken property.
    pub stories: Vec<Story>,
}

/// What was found about one property or witness.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PropertyReport {
    /// Its name.
    pub name: String,
    /// Its kind.
    pub kind: PropertyKind,
    /// What it means, if that was stated.
    pub statement: &'static str,
    /// Whether it holds or, for a witness, was reached. `None` if the search could not tell.
    pub holds: Option<bool>,
}

/// How a property is judged.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PropertyKind {
    /// In every state.
    Safety,
    /// On every fair, endless run.
    Liveness,
    /// In some state.
    Witness,
}

impl fmt::Display for PropertyKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Safety => "safety",
            Self::Liveness => "liveness",
            Self::Witness => "witness",
        })
    }
}

impl PropertyReport {
    /// The result of one loom test.
    #[doc(hidden)]
    pub fn of_test(name: &str, passed: bool) -> Self {
        Self {
            name: name.to_owned(),
            kind: PropertyKind::Safety,
            statement: "",
            holds: Some(passed),
        }
    }

    pub(super) fn undecided(goal: &Goal) -> Self {
        let kind = match goal.shape {
            Shape::Always => PropertyKind::Safety,
            Shape::Sometimes => PropertyKind::Witness,
            Shape::Settles | Shape::Recurs => PropertyKind::Liveness,
        };
        Self {
            name: goal.name.to_owned(),
            kind,
            statement: goal.statement,
            holds: None,
        }
    }

    fn failure(&self) -> Option<String> {
        (self.holds == Some(false)).then(|| match self.kind {
            PropertyKind::Witness => format!("no run reaches the witness \"{}\"", self.name),
            _ => format!("\"{}\" is broken", self.name),
        })
    }
}

impl Report {
    /// The report of a check that has not run.
    #[doc(hidden)]
    pub fn new(name: &str, kind: CheckKind) -> Self {
        Self {
            name: name.to_owned(),
            protocol: name.split('/').next().unwrap_or_default().to_owned(),
            kind,
            ok: false,
            complete: false,
            states: 0,
            seconds: 0.0,
            about: String::new(),
            bounds: String::new(),
            assumptions: Vec::new(),
            controls: Vec::new(),
            properties: Vec::new(),
            problems: Vec::new(),
            stories: Vec::new(),
        }
    }

    pub(super) fn absorb(&mut self, found: Examination, breaks: Option<&str>) {
        self.states = found.states;
        self.complete = found.complete;
        self.problems = found.problems;
        self.stories = found.stories;
        let properties = found.properties.iter();
        match breaks {
            None => (self.problems).extend(properties.filter_map(PropertyReport::failure)),
            Some(name) => self.problems.extend(
                properties
                    .filter(|property| property.holds == Some(true))
                    .map(|_| format!("\"{name}\" holds, but was expected to break")),
            ),
        }
        if !found.properties.is_empty() {
            self.properties = found.properties;
        }
        self.ok = self.problems.is_empty();
    }

    pub(super) fn absorb_control(&mut self, label: &str, found: Examination) {
        self.states += found.states;
        self.complete &= found.complete;
        let broken = found.properties.iter().filter_map(PropertyReport::failure);
        let problems = found.problems.into_iter().chain(broken);
        (self.problems).extend(problems.map(|problem| format!("control \"{label}\": {problem}")));
        if self.ok && !self.problems.is_empty() {
            // The expected story would only bury the one that matters.
            self.stories.clear();
        }
        self.stories.extend(found.stories);
        self.ok = self.problems.is_empty();
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} ({})", self.name, self.kind)?;
        if !self.about.is_empty() {
            writeln!(f, "{}", self.about)?;
        }
        if !self.bounds.is_empty() {
            writeln!(f, "Bounds: {}", self.bounds)?;
        }
        for assumption in &self.assumptions {
            writeln!(f, "Assuming: {assumption}")?;
        }
        for problem in &self.problems {
            writeln!(f, "FAILED: {problem}")?;
        }
        for story in &self.stories {
            write!(f, "\n{story}")?;
        }
        if self.ok && self.stories.is_empty() {
            writeln!(f, "\nThere is no counterexample within these bounds.")?;
        }
        Ok(())
    }
}
