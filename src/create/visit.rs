//! Shows a model the IDs and times in the machines. Attempts are not renumbered, since the next
//! one is found by adding one.

use super::machine::reconcile::{Effect, Input, Look, Reconciler, Reply, Step};
use super::machine::sweep::Sweep;
use super::machine::{Record, Stage, Stamp, View};
use crate::machine::{Visit, Visitor};

impl Visit for Stamp {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.uid.visit(visitor);
    }
}

impl<I, P> Visit for Record<I, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        if let Stage::Open { at, .. } | Stage::Bound { at, .. } = &mut self.stage {
            at.visit(visitor);
        }
    }
}

impl<I, P> Visit for View<I, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.uid.visit(visitor);
        self.version.visit(visitor);
        self.record.visit(visitor);
    }
}

impl<I, P> Visit for Reconciler<I, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        if let Some(Reply { stamp, .. }) = &mut self.reply {
            stamp.visit(visitor);
        }
        match &mut self.step {
            Step::Intending(send, _) => send.stamp.visit(visitor),
            Step::Creating(send, version) => {
                send.stamp.visit(visitor);
                version.visit(visitor);
            }
            Step::Finding(Look { view, .. })
            | Step::Deleting(Look { view, .. }, _)
            | Step::Reading(Look { view, .. }, _)
            | Step::Clearing(Look { view, .. }, _) => view.visit(visitor),
            Step::Idle | Step::Recording | Step::Rereading => {}
            Step::Observing(_) | Step::Ending(_) => {}
        }
    }
}

impl<I, P> Visit for Input<I, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Begin(view, _) | Self::Current(Some(view)) => view.visit(visitor),
            Self::Written(version) => version.visit(visitor),
            _ => {}
        }
    }
}

impl<I, P> Visit for Effect<I, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Write(preconditions, record) => {
                preconditions.visit(visitor);
                record.visit(visitor);
            }
            Self::Release(preconditions) => preconditions.visit(visitor),
            Self::Create(stamp, _) | Self::Find(stamp) => stamp.visit(visitor),
            _ => {}
        }
    }
}

impl<I, P> Visit for Sweep<I, P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.stamp.visit(visitor);
        self.ownerless_since.visit(visitor);
    }
}
