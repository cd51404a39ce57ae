//! The production holder, wired to the world as its driver wires it to a backend.

use tenure::Uid;
use tenure::backend::Preconditions;
use tenure::backend::server::Stored;
use tenure::heartbeat::machine::holder::{self, Effect, Holder, Input, Request};
use tenure::machine::{Machine, Visit, Visitor};

use super::api::{Call, Key, Keys, Object, Reply};
use super::cache::Cache;
use super::properties::NO_NEEDLESS_REQUEST;
use super::safeguards::Weakness;
use super::scenario::{self, Callers, State};
use super::setup::Heartbeat;
use crate::{NOW, Steps, World};

pub(super) const LAG_WITH_FINALIZERS: usize = 2;

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct HolderProcess {
    pub(super) machine: Holder<Key, Uid>,
    /// Of its own references.
    cache: Cache,
    paused: Keys,
    /// Its Pod is gone, and it never returns.
    pub(super) dead: bool,
    /// For the properties alone: the references that it was told stand, and has not released.
    standing: Keys,
    /// For safeguard checks alone: what a read returns in place of the truth.
    pub(super) stale_object: Option<Box<Option<Stored<Object>>>>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    CacheAdvances,
    PauseEnds(Key),
    PodDies,
    OwnerTakes(Key),
    StrangerDeletes(Key),
    ObjectCacheCatchesUp,
}

impl Heartbeat {
    pub(super) fn start_holder(&self, world: &mut World<Self>, index: usize) {
        if world.state.holders[index].dead {
            return;
        }
        let references = &world.state.api.references[self.table(index)];
        let listed = references.objects().clone();
        world.state.holders[index] = HolderProcess {
            cache: Cache::fresh(references),
            ..HolderProcess::default()
        };
        if self.lacks(Weakness::CachedObject) {
            take_snapshot(&mut world.state, index);
        }
        for (key, reference) in listed {
            self.tell_cached(world, index, key, Some(reference.unchanged()));
        }
    }

    pub(super) fn holder_steps(
        &self,
        world: &World<Self>,
        index: usize,
        steps: &mut Steps<scenario::Step>,
    ) {
        let (process, api) = (&world.state.holders[index], &world.state.api);
        let references = &api.references[self.table(index)];
        let step = |step| scenario::Step::Holder(index, step);
        for &key in references.objects().keys() {
            if process.dead && !self.lacks(Weakness::NoOwner) {
                steps.fair(step(Step::OwnerTakes(key)));
            }
            if self.lacks(Weakness::StrangerDeletes) {
                steps.free(step(Step::StrangerDeletes(key)));
            }
        }
        if process.dead {
            return;
        }
        if process.cache.lag(references) > 0 {
            steps.fair(step(Step::CacheAdvances));
        }
        for &key in &process.paused {
            steps.fair(step(Step::PauseEnds(key)));
        }
        if self.pods_die {
            steps.fault(step(Step::PodDies));
        }
        if self.lacks(Weakness::CachedObject) {
            steps.fair(step(Step::ObjectCacheCatchesUp));
        }
    }

    pub(super) fn holder_takes(&self, world: &mut World<Self>, index: usize, step: Step) {
        let actor = self.holder(index);
        let State { api, holders, .. } = &mut world.state;
        let process = &mut holders[index];
        match step {
            Step::CacheAdvances => {
                let Some(change) = process.cache.advance(&api.references[self.table(index)]) else {
                    return;
                };
                let (key, at) = (change.key, change.after.as_ref().map(Stored::unchanged));
                world.say(actor, |_| self.cached_in_words(key, at.as_ref()));
                self.tell_cached(world, index, key, at);
            }
            Step::PauseEnds(key) => {
                process.paused.retain(|other| *other != key);
                world.say(actor, |_| "has waited, and goes on");
                self.feed_holder(world, index, key, Input::Reply(holder::Reply::Done));
            }
            Step::PodDies => {
                *process = HolderProcess {
                    dead: true,
                    ..HolderProcess::default()
                };
                world.state.callers[index] = Callers::default();
                world.abandon(actor, |_| true);
                world.say(actor, |_| "'s Pod is deleted, and it never returns");
            }
            Step::OwnerTakes(key) => {
                api.remove_reference(index, key);
                world.say(actor, |_| "'s reference goes with its Pod");
            }
            Step::StrangerDeletes(key) => {
                api.remove_reference(index, key);
                world.say("someone else", |_| format!("deletes {actor}'s reference"));
            }
            Step::ObjectCacheCatchesUp => {
                take_snapshot(&mut world.state, index);
                world.say(actor, |_| "'s cache of the object catches up");
            }
        }
    }

    pub(super) fn holder_acquires(&self, world: &mut World<Self>, index: usize, key: Key) {
        if self.lacks(Weakness::ReadBeforePublish) {
            take_snapshot(&mut world.state, index);
            world.say(
                self.holder(index),
                |_| "reads the object first, and keeps the answer",
            );
        }
        self.feed_holder(world, index, key, Input::Acquire);
    }

    pub(super) fn holder_releases(
        &self,
        world: &mut World<Self>,
        index: usize,
        key: Key,
        cancelled: bool,
    ) {
        if !(cancelled && self.lacks(Weakness::CancelKeepsClaim)) {
            self.feed_holder(world, index, key, Input::Release);
        }
    }

    pub(super) fn holder_receives(
        &self,
        world: &mut World<Self>,
        index: usize,
        call: Call,
        reply: Option<Reply>,
    ) {
        let Call::Hold(key, _) = call else { return };
        let reply = match reply {
            Some(Reply::Hold(reply)) => reply,
            _ => holder::Reply::Failed,
        };
        if let holder::Reply::Reference {
            deleting: false, ..
        } = reply
        {
            let standing = &mut world.state.holders[index].standing;
            standing.push(key);
            standing.sort_unstable();
            standing.dedup();
        }
        self.feed_holder(world, index, key, Input::Reply(reply));
    }

    fn tell_cached(
        &self,
        world: &mut World<Self>,
        index: usize,
        key: Key,
        at: Option<Preconditions>,
    ) {
        if !self.lacks(Weakness::NoStrayRemoval) {
            self.feed_holder(world, index, key, Input::Cached(at));
        }
    }

    fn feed_holder(&self, world: &mut World<Self>, index: usize, key: Key, input: Input<Uid>) {
        let mut effects = Vec::new();
        (world.state.holders[index].machine).handle(NOW, (key, input), &mut effects);
        for (key, effect) in effects {
            match effect {
                Effect::Grant(uid) => self.grant(world, index, key, &uid),
                Effect::Send(Request::Pause) => {
                    world.state.holders[index].paused.push(key);
                    world.state.holders[index].paused.sort_unstable();
                }
                Effect::Send(request) => self.send_for_holder(world, index, key, request),
            }
        }
    }

    fn send_for_holder(
        &self,
        world: &mut World<Self>,
        index: usize,
        key: Key,
        mut request: Request,
    ) {
        let wanted = world.state.callers[index].want(key);
        let standing = &mut world.state.holders[index].standing;
        let needless = match &mut request {
            Request::DeleteReference(at) => {
                standing.retain(|other| *other != key);
                at.version.take_if(|_| self.lacks(Weakness::ReleaseByUid));
                wanted
            }
            Request::ClearMark(at) if self.lacks(Weakness::UnconditionalClear) => {
                *at = Preconditions::default();
                false
            }
            Request::CreateReference | Request::RenewReference => {
                !wanted || standing.contains(&key)
            }
            _ => !wanted,
        };
        if needless {
            world.mark(NO_NEEDLESS_REQUEST);
        }
        world.send(self.holder(index), Call::Hold(key, request));
    }

    /// A holder renews a lingering reference again and again, so there the lag needs a bound.
    pub(super) fn limit_lag(&self, world: &mut World<Self>) {
        for index in (0..world.state.holders.len()).filter(|_| self.finalizers) {
            let references = &world.state.api.references[index];
            if world.state.holders[index].cache.lag(references) > LAG_WITH_FINALIZERS {
                self.holder_takes(world, index, Step::CacheAdvances);
            }
        }
    }

    /// Drops the changes that every cache has seen.
    pub(super) fn forget_history(&self, state: &mut State) {
        Cache::trim(&mut state.api.objects, &mut []);
        for (table, references) in state.api.references.iter_mut().enumerate() {
            let watches = |(index, process): &(usize, &mut HolderProcess)| {
                self.table(*index) == table && !process.dead
            };
            let watchers = state.holders.iter_mut().enumerate().filter(watches);
            let mut caches: smallvec::SmallVec<[_; 2]> = watchers.map(|(_, it)| it.cache).collect();
            Cache::trim(references, &mut caches);
            let watchers = state.holders.iter_mut().enumerate().filter(watches);
            (watchers.zip(caches)).for_each(|((_, process), cache)| process.cache = cache);
        }
    }
}

fn take_snapshot(state: &mut State, index: usize) {
    state.holders[index].stale_object = Some(Box::new(state.api.objects.get(&0).cloned()));
}

impl Visit for HolderProcess {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.machine.visit(visitor);
        if let Some(object) = &mut self.stale_object {
            object.visit(visitor);
        }
    }
}
