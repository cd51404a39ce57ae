//! The production holder, wired to the world as its driver wires it to a backend.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tenure::backend::server::Stored;
use tenure::heartbeat::Health;
use tenure::heartbeat::machine::holder::{Effect, Holder, Input, Reply, Request};
use tenure::machine::{Machine, Time, Visit};
use tenure::{Uid, Version};

use super::Call;
use super::server::{IDENTITIES, compact, expand_reference};
use crate::NOW;
use crate::cache::{self, Cache};
use crate::heartbeat::World;
use crate::heartbeat::checks::Heartbeat;
use crate::heartbeat::spec::{Event, Key, Reference, State};

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(in crate::heartbeat) struct HolderProcess {
    pub(in crate::heartbeat) machine: Holder<Key, Uid>,
    /// Of the references under its name.
    pub(in crate::heartbeat) cache: Cache<(u8, Key), Reference>,
    /// The version of each that the cache last showed, where their order is kept.
    shown: BTreeMap<Key, Version>,
    pub(in crate::heartbeat) paused: SmallVec<[Key; 4]>,
    /// Its Pod is gone, and it never returns.
    pub(super) dead: bool,
    /// For the assumption on time alone.
    pub(in crate::heartbeat) checked: Option<Time>,
}

impl Heartbeat {
    pub(super) fn start_holder(&self, state: &mut State, index: usize) {
        let (process, name) = (
            &mut state.processes.holders[index],
            self.name_of(index) as u8,
        );
        if !process.dead {
            *process = HolderProcess::default();
            process.cache.list(&state.references, |slot| slot.0 == name);
        }
    }

    pub(super) fn show(&self, world: &mut World, index: usize, key: Key, skip: usize) {
        let (name, process) = (
            self.name_of(index),
            &mut world.state.processes.holders[index],
        );
        let slot = (name as u8, key);
        for event in process.cache.show(&slot, skip).into_iter().flatten() {
            world.say(self.holder(index), |_| self.cached_in_words(key, &event));
            let (old, new) = match event {
                cache::Event::Seen(reference) => {
                    if self.orders_versions() {
                        let shown = &mut world.state.processes.holders[index].shown;
                        shown.insert(key, reference.version.clone());
                    }
                    (None, Some(reference))
                }
                cache::Event::Gone(uid) => {
                    (world.state.callers[index].robbed.iter_mut())
                        .for_each(|(taken, told)| *told |= *taken == uid);
                    let shown = &mut world.state.processes.holders[index].shown;
                    let last = Stored {
                        uid,
                        version: shown.remove(&key).unwrap_or_default(),
                        deleting: false,
                        body: Reference {
                            names: Some(key),
                            ..Reference::default()
                        },
                    };
                    (Some(last), None)
                }
            };
            let [old, new] = [old, new].map(|it| it.map(|it| expand_reference(slot, &it)));
            if let Some((key, input)) = IDENTITIES[name].observed(old.as_ref(), new.as_ref()) {
                self.feed_holder(world, index, compact(&key).expect("a known key"), input);
            }
        }
    }

    pub(super) fn feed_holder(&self, world: &mut World, index: usize, key: Key, input: Input<Uid>) {
        let (process, mut effects) = (&mut world.state.processes.holders[index], Vec::new());
        let callers = &mut world.state.callers[index];
        match input {
            Input::Reply(Reply::Reference(_)) if !self.strangers_delete() => callers.trust(key),
            Input::Reply(Reply::Marked(..) | Reply::Absent) => {
                callers.unsuspected.retain(|it| *it != key)
            }
            _ => {}
        }
        process.machine.handle(NOW, (key, input), &mut effects);
        for (key, effect) in effects {
            let process = &mut world.state.processes.holders[index];
            let mut tell = |health| {
                let guards = world.state.callers[index].guards.iter_mut();
                guards
                    .filter(|it| it.0 == key && it.2 != Health::Lost)
                    .for_each(|it| it.2 = health);
            };
            match effect {
                Effect::Warn(health) => {
                    tell(health);
                    world.say(self.holder(index), |_| {
                        format!("tells its guards: {health:?}")
                    });
                }
                Effect::Grant(uid) => {
                    tell(Health::Confirmed);
                    if !self.strangers_delete() {
                        world.state.callers[index].trust(key);
                    }
                    self.grant(world, index, key, &uid);
                }
                Effect::Send(Request::Pause) => {
                    process.paused.push(key);
                    process.paused.sort_unstable();
                }
                Effect::Send(request) => {
                    if let Request::DeleteReference(_) = request {
                        world.state.callers[index]
                            .unsuspected
                            .retain(|other| *other != key);
                    }
                    self.observe(world, Event::HolderSends(index, key, &request));
                    self.send(world, self.holder(index), Call::Hold(key, request));
                }
            }
        }
    }

    pub(super) fn tidy_holders(&self, state: &mut State) {
        let living = (state.processes.holders.iter_mut().enumerate()).filter(|(_, it)| !it.dead);
        for (index, process) in living {
            let name = self.name_of(index) as u8;
            process
                .cache
                .follow(&state.references, |slot| slot.0 == name);
            if let Some(states) = self.most_lag() {
                process.cache.limit(states);
            }
            (state.callers[index].robbed).take_if(|_| state.references.get(&(name, 0)).is_some());
        }
    }
}
