//! What a driver does for a collector: list, delete, and list again.

use tenure::locks::machine::collector::{Collector, Decision};
use tenure::machine::{Failure, Machine};

use super::witnesses::WOULD_BREAK;
use super::{Answer, CLIENTS, Call, CollectorKind, Judge, Locks};
use crate::locks::upstream::CiliumOperator;
use crate::{Actor, NOW, TICK, World};

impl Locks {
    pub(super) fn collector(&self, collector: usize) -> Judge {
        let limit = TICK * self.limit.into();
        match self.collectors[collector] {
            CollectorKind::Ours => (self.wrapper.collector)(limit),
            CollectorKind::DryRun => Judge::Ours(Collector::new(limit, true)),
            CollectorKind::Cilium => Judge::Cilium(CiliumOperator::new(limit)),
        }
    }

    pub(super) fn collector_hears(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        outcome: Result<Answer, Failure>,
    ) {
        let mut decisions = Vec::new();
        if let Ok(Answer::Listed(list)) = outcome {
            match &mut world.state.collectors[actor.index() - CLIENTS.len()] {
                Judge::Ours(machine) => machine.handle(NOW, list, &mut decisions),
                Judge::Blinkered(machine) => machine.handle(NOW, list, &mut decisions),
                Judge::Cilium(machine) => machine.handle(NOW, list, &mut decisions),
            }
        }
        for (_, decision) in decisions {
            match decision {
                Decision::Break(_, txn) => self.send(world, actor, Call::Break(txn)),
                Decision::WouldBreak(_) => world.mark(WOULD_BREAK),
                Decision::NotALock | Decision::Waiting | Decision::Young(_) => {}
            }
        }
        if super::awaited(world, actor).next().is_none() {
            self.send(world, actor, Call::List);
        }
    }
}
