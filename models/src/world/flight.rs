use std::hash::{Hash, Hasher};

use educe::Educe;
use tenure::machine::Visit;

use crate::{Actor, Scenario};

/// A request that is under way.
#[derive(Educe, Visit)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
#[visit(bound = "")]
pub struct Flight<S: Scenario> {
    #[visit(skip)]
    pub(super) actor: Actor,
    pub(super) call: S::Call,
    pub(super) stage: Stage<S::Reply>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(super) enum Stage<Reply> {
    Sent,
    Answered(Reply),
    /// Nobody waits for it, and it has not reached its server.
    Abandoned,
}

impl<Reply> Stage<Reply> {
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Sent => 0,
            Self::Answered(_) => 1,
            Self::Abandoned => 2,
        }
    }
}

impl<S: Scenario> Flight<S> {
    pub(super) fn new(actor: Actor, call: S::Call, stage: Stage<S::Reply>) -> Self {
        Self { actor, call, stage }
    }

    /// Who sent it.
    pub fn actor(&self) -> Actor {
        self.actor
    }

    /// What it asks.
    pub fn call(&self) -> &S::Call {
        &self.call
    }

    /// The answer that is on its way back, or `None` if the request has not reached its server.
    pub fn reply(&self) -> Option<&S::Reply> {
        match &self.stage {
            Stage::Answered(reply) => Some(reply),
            _ => None,
        }
    }

    /// Whether its sender has given up on it, or died.
    pub fn is_abandoned(&self) -> bool {
        matches!(self.stage, Stage::Abandoned)
    }

    fn identity(&self) -> (Actor, &S::Call, &Stage<S::Reply>) {
        (self.actor, &self.call, &self.stage)
    }
}

impl<S: Scenario> PartialEq for Flight<S> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl<S: Scenario> Hash for Flight<S> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}
