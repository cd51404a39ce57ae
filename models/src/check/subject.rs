//! Searches a scenario of any type, and gives the findings in words.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::explorer::Browser;
use super::{Limits, PropertyReport, Story, panic_message};
use crate::checker::{Cut, Goal, Goals, MAX_GOALS, MAX_STATE_BYTES, Shape, search};
use crate::world::{Hostile, Narrowings};
use crate::{Bounds, Scenario};

#[derive(Default)]
pub(super) struct Examination {
    pub(super) states: usize,
    pub(super) complete: bool,
    pub(super) properties: Vec<PropertyReport>,
    pub(super) stories: Vec<Story>,
    pub(super) narrowings: Narrowings,
    /// What went wrong with the search itself.
    pub(super) problems: Vec<String>,
}

/// `only` narrows each method to one property.
pub(super) trait Subject: Send + Sync {
    fn bounds(&self) -> Bounds;
    fn goals(&self, only: Option<&str>) -> Vec<Goal>;
    fn examine(&self, only: Option<&str>, limits: &Limits) -> Examination;
    fn browser(&self, only: Option<&str>) -> Box<dyn Browser>;
}

impl<S: Scenario> Subject for Arc<S> {
    fn bounds(&self) -> Bounds {
        S::bounds(self)
    }

    fn goals(&self, only: Option<&str>) -> Vec<Goal> {
        Hostile::new(self.clone(), only).goals().to_vec()
    }

    fn examine(&self, only: Option<&str>, limits: &Limits) -> Examination {
        let run = || {
            let model = Arc::new(Hostile::new(self.clone(), only));
            validate(model.goals(), only).map(|()| examine(&model, limits))
        };
        catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|payload| Err(format!("it panicked: {}", panic_message(&*payload))))
            .unwrap_or_else(|problem| Examination {
                problems: vec![problem],
                ..Examination::default()
            })
    }

    fn browser(&self, only: Option<&str>) -> Box<dyn Browser> {
        Box::new(Hostile::new(self.clone(), only))
    }
}

fn validate(goals: &[Goal], only: Option<&str>) -> Result<(), String> {
    if goals.iter().all(|goal| goal.shape == Shape::Sometimes) {
        return Err(match only {
            Some(name) => format!("it has no property named \"{name}\""),
            None => "it has no property".to_owned(),
        });
    }
    if goals.len() > MAX_GOALS {
        return Err(format!(
            "it has more than {MAX_GOALS} properties and witnesses"
        ));
    }
    for (index, goal) in goals.iter().enumerate() {
        if goals[..index].iter().any(|other| other.name == goal.name) {
            return Err(format!(
                "two of its properties or witnesses are named \"{}\"",
                goal.name
            ));
        }
    }
    Ok(())
}

fn examine<S: Scenario>(model: &Arc<Hostile<S>>, limits: &Limits) -> Examination {
    let findings = search(Arc::clone(model), limits);
    let goals = || model.goals().iter().zip(&findings.traces);
    let mut result = Examination {
        states: findings.states,
        complete: findings.cut.is_none(),
        ..Examination::default()
    };
    // Runs end where they break a safety property, so what lies beyond is unseen.
    let saw_all = result.complete
        && !goals().any(|(goal, trace)| goal.shape == Shape::Always && trace.is_some());
    for (goal, trace) in goals() {
        let is_witness = goal.shape == Shape::Sometimes;
        let mut property = PropertyReport::undecided(goal);
        property.holds = (trace.is_some() || saw_all).then_some(trace.is_some() == is_witness);
        result.properties.push(property);
        if let Some(trace) = trace.as_ref().filter(|_| !is_witness) {
            result
                .stories
                .push(Story::breaking(goal, model.tell(trace)));
        }
    }
    let mut fail = |problem: String, trace| {
        result
            .stories
            .push(Story::leading_to(&problem, model.tell(trace)));
        problem
    };
    let audit;
    let problem = match &findings.cut {
        _ if findings.states == 0 => Some("it has no initial state".to_owned()),
        Some(Cut::TooManyStates) => Some(format!(
            "incomplete: it outgrew the cap of {} states",
            limits.max_states
        )),
        Some(Cut::StateTooLarge) => Some(format!(
            "incomplete: a state outgrew {MAX_STATE_BYTES} bytes, so some part of it has no bound"
        )),
        Some(Cut::Collision) => Some("incomplete: two states share a fingerprint".to_owned()),
        Some(Cut::Panic(message, trace)) => Some(fail(format!("a step panics: {message}"), trace)),
        Some(Cut::FirstViolation) | None => {
            audit = model.audit();
            audit
                .as_ref()
                .map(|trace| fail(UNFAITHFUL.to_owned(), trace))
        }
    };
    result.problems.extend(problem);
    result.narrowings = model.narrowings();
    result
}

const UNFAITHFUL: &str = "renumbering or the horizon changes what can happen next: \
    `Visit` misses an ID or a time, a `Numbering` drops what matters, or the horizon is too short";
