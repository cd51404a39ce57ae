//! What a run can break.

use std::fmt;
use std::sync::Arc;

use super::Cluster;

/// A check that is on unless [`Simulation::without`](super::Simulation::without) turns it off.
///
/// A run must also come to rest, and may make only requests that the server serves.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum DefaultCheck {
    /// No task of a controller panics. Without it, a panic of `main` is one more exit.
    DoesNotPanic,
    /// In the end, no object is left waiting for a finalizer.
    DeletionFinishes,
    /// At each rest, the objects and the outside systems are as in the run with no fault.
    EndsTheSame,
    /// No controller deletes what stays in the run with no fault.
    DeletesNoMore,
    /// In the run with no fault, a controller changes something.
    DidSomething,
    /// No controller waits for a real thread or socket, which virtual time would overtake.
    FinishesItsWork,
}

pub(super) const COMES_TO_REST: Rule = Rule {
    name: "comes to rest",
    statement: "Once the user and the faults stop, so do the changes.",
};
pub(super) const IS_SERVED: Rule = Rule {
    name: "is served",
    statement: "The server in memory knows the answer to each request.",
};
pub(super) const SCRIPT_FINISHES: Rule = Rule {
    name: "the script finishes",
    statement: "The user's script reaches its end, and does not panic.",
};

/// A check's name, and what it means.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub(super) name: &'static str,
    pub(super) statement: &'static str,
}

impl DefaultCheck {
    pub(super) const ALL: [Self; 6] = [
        Self::DoesNotPanic,
        Self::DeletionFinishes,
        Self::EndsTheSame,
        Self::DeletesNoMore,
        Self::DidSomething,
        Self::FinishesItsWork,
    ];

    pub(super) fn rule(self) -> Rule {
        let (name, statement) = match self {
            Self::DoesNotPanic => ("does not panic", ""),
            Self::DeletionFinishes => ("deletion finishes", "No finalizer stays for ever."),
            Self::EndsTheSame => ("ends as it does with no fault", ""),
            Self::DeletesNoMore => ("deletes no more than it does with no fault", ""),
            Self::DidSomething => (
                "did something",
                "A run in which no controller changes anything shows nothing.",
            ),
            Self::FinishesItsWork => (
                "finishes its work",
                "A controller waits only for the API server, outside systems and tokio's clock.",
            ),
        };
        Rule { name, statement }
    }
}

/// What a check of your own may return: a `bool`, a `Result`, or nothing if it asserts.
pub trait Verdict {
    /// `Ok`, or what is wrong. The text may be empty.
    fn into_result(self) -> Result<(), String>;
}

impl Verdict for () {
    fn into_result(self) -> Result<(), String> {
        Ok(())
    }
}

impl Verdict for bool {
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(String::new)
    }
}

impl<E: fmt::Display> Verdict for Result<(), E> {
    fn into_result(self) -> Result<(), String> {
        self.map_err(|error| error.to_string())
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Moment {
    Always,
    AtRest,
    AtEnd,
}

type Judge = dyn Fn(&Cluster<'_>) -> Result<(), String> + Send + Sync;

#[derive(Clone)]
pub(super) struct OwnCheck {
    pub(super) moment: Moment,
    pub(super) rule: Rule,
    pub(super) judge: Arc<Judge>,
}

impl OwnCheck {
    pub(super) fn new<V: Verdict>(
        moment: Moment,
        name: String,
        check: impl Fn(&Cluster<'_>) -> V + Send + Sync + 'static,
    ) -> Self {
        Self {
            moment,
            rule: Rule {
                name: super::story::intern(name),
                statement: "",
            },
            judge: Arc::new(move |cluster| check(cluster).into_result()),
        }
    }
}

/// How a run broke a check.
pub(super) struct Breach {
    pub(super) rule: Rule,
    /// Runs that break one check with the same symptom are folded into one story.
    pub(super) symptom: String,
    pub(super) facts: Vec<String>,
    pub(super) advice: Vec<String>,
    /// A field has another value than with no fault, as one in hash order may by chance.
    pub(super) may_be_chance: bool,
}

impl Breach {
    pub(super) fn of(rule: Rule) -> Self {
        Self {
            rule,
            symptom: String::new(),
            may_be_chance: false,
            facts: Vec::new(),
            advice: Vec::new(),
        }
    }

    pub(super) fn symptom(mut self, symptom: impl Into<String>) -> Self {
        self.symptom = symptom.into();
        self
    }

    pub(super) fn fact(mut self, fact: impl Into<String>) -> Self {
        (self.facts).extend(Some(fact.into()).filter(|fact| !fact.is_empty()));
        self
    }

    pub(super) fn advise(mut self, advice: impl Into<String>) -> Self {
        self.advice.push(advice.into());
        self
    }
}
