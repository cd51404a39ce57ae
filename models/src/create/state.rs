//! What the world holds, and the requests that pass through it.

use tenure::backend::Preconditions;
use tenure::backend::server::{Server, Stored};
use tenure::create::machine;
use tenure::create::machine::reconcile::{self, Reconciler};
use tenure::machine::{Time, Visit, Visitor};

use super::cloud::{Cloud, Id};
use super::crossplane::{self, Crossplane};
use super::object::Object;
use super::sweep;

pub(super) type View = machine::View<Id, u8>;
pub(super) type Input = reconcile::Input<Id, u8>;
pub(super) type Effect = reconcile::Effect<Id, u8>;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct State {
    pub(super) server: Server<(), Object>,
    pub(super) cloud: Cloud,
    pub(super) replicas: [Reconciler<Id, u8>; 2],
    pub(super) crossplane: Crossplane,
    pub(super) sweeps: Vec<sweep::Case>,
    /// A person removed the finalizer, and it has not been put back.
    pub(super) stripped: bool,
    /// A crash or an unknown outcome has happened, where that excuses a halt.
    pub(super) doubt: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Call {
    /// An effect of our machine. A create carries the time of its intent, for the bound D.
    Ours(Effect, Option<Time>),
    Annotate(crossplane::Write),
    SweepRead(Id),
    SweepDelete(Id),
}

impl State {
    pub(super) fn object(&self) -> Option<&Stored<Object>> {
        self.server.get(&())
    }

    /// The object as a cache that is so many versions behind shows it.
    pub(super) fn cached(&self, behind: usize) -> Option<&Stored<Object>> {
        let history = self.server.history();
        match history.get(history.len() - behind) {
            Some(change) => change.before.as_ref(),
            None => self.object(),
        }
    }

    pub(super) fn edit(&mut self, edit: impl FnOnce(&mut Object)) {
        drop(self.server.update(&(), &Preconditions::default(), edit));
    }
}

impl Visit for State {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.server.visit(visitor);
        self.cloud.visit(visitor);
        self.replicas.visit(visitor);
        self.crossplane.visit(visitor);
        self.sweeps.visit(visitor);
    }
}

impl Visit for Call {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Ours(effect, at) => {
                effect.visit(visitor);
                at.visit(visitor);
            }
            Self::Annotate(write) => write.visit(visitor),
            Self::SweepRead(_) | Self::SweepDelete(_) => {}
        }
    }
}
