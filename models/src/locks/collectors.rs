//! What a driver does for a collector: list, delete, and list again.

use std::collections::BTreeMap;

use tenure::backend::kv::Entry;
use tenure::backend::kv::server::Path;
use tenure::locks::machine::collector::{Collector, Decision};
use tenure::machine::{Failure, Machine};

use super::key::{Folder, Key};
use super::model::WOULD_BREAK;
use super::setup::{CLIENTS, CollectorKind, Locks, Weakening};
use super::state::{Answer, Call, Judge};
use super::upstream::CiliumOperator;
use crate::{Actor, NOW, TICK, World};

impl Locks {
    pub fn collector_hears(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        outcome: Result<Answer, Failure>,
    ) {
        if let Ok(Answer::Listed(list)) = outcome {
            self.judge(world, actor, &list);
        }
        if !(world.flights().iter()).any(|flight| flight.actor() == actor && !flight.is_abandoned())
        {
            world.send(actor, Call::List);
        }
    }

    fn judge(&self, world: &mut World<Self>, actor: Actor, list: &[Entry<Key, u8>]) {
        let collector = actor.index() - CLIENTS.len();
        let mut earlier = std::mem::take(&mut world.state.collectors[collector]);
        let mut decisions = Vec::new();
        for (view, entries) in self.views(list) {
            let mut judge = earlier
                .remove(&view)
                .unwrap_or_else(|| self.new_judge(collector));
            match &mut judge {
                Judge::Ours(machine) => machine.handle(NOW, entries, &mut decisions),
                Judge::Cilium(machine) => machine.handle(NOW, entries, &mut decisions),
            }
            world.state.collectors[collector].insert(view, judge);
        }
        for (entry, decision) in decisions {
            let is_ahead = |other: &Entry<Key, u8>| {
                other.key.is_under(&entry.key.queue()) && other.created < entry.created
            };
            match decision {
                Decision::Break(..)
                    if self.weakened(Weakening::TimedFromCreation) && list.iter().any(is_ahead) => {
                }
                Decision::Break(_, mut txn) => {
                    if self.weakened(Weakening::UnconditionalBreak) {
                        txn.when.clear();
                    }
                    world.send(actor, Call::Break(txn));
                }
                Decision::WouldBreak(_) => world.mark(WOULD_BREAK),
                Decision::NotALock | Decision::Waiting | Decision::Young(_) => {}
            }
        }
    }

    /// The whole list as one view, unless a weakening splits it among several machines.
    fn views(&self, list: &[Entry<Key, u8>]) -> BTreeMap<Key, Vec<Entry<Key, u8>>> {
        let view_of = |key: Key| match self.weakening {
            Some(Weakening::CollectorIgnoresQueue | Weakening::TimedFromCreation) => key,
            Some(Weakening::CollectorIgnoresNesting) => key.queue(),
            _ => Key::prefix(Folder::A),
        };
        let mut views = BTreeMap::from([(Key::prefix(Folder::A), Vec::new())]);
        for entry in list {
            views
                .entry(view_of(entry.key))
                .or_default()
                .push(entry.clone());
        }
        views
    }

    fn new_judge(&self, collector: usize) -> Judge {
        let speed = if self.weakened(Weakening::FastClock) {
            2
        } else {
            1
        };
        let limit = TICK * self.limit.into() / speed;
        match self.collectors[collector] {
            CollectorKind::Ours => Judge::Ours(Collector::new(limit, false)),
            CollectorKind::DryRun => Judge::Ours(Collector::new(limit, true)),
            CollectorKind::Cilium => Judge::Cilium(CiliumOperator::new(limit)),
        }
    }
}
