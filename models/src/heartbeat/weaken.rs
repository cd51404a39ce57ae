//! The scenario that is checked: the sound world, with at most one thing taken away from outside.
//! With no weakness, each method only passes its call on.

use tenure::backend::{ErrorKind, Preconditions};
use tenure::heartbeat::machine::collector::{Change, Revision};
use tenure::heartbeat::machine::holder::{self, Request};
use tenure::machine::{Failure, Series};

use self::Weakness::*;
use super::World;
use super::checks::Heartbeat;
use super::spec::{self, Callers, Mark, RULES, State, Step};
use super::world::witnesses::WITNESSES;
use super::world::{Call, Reply, Role};
use crate::{Actor, Bounds, Fault, NOW, Numbering, Property, Route, Scenario, Steps, Way};

/// `checks.rs` says what each means.
#[derive(Clone, Copy, Eq, PartialEq)]
#[rustfmt::skip]
pub(super) enum Weakness {
    // In a holder.
    StaleNonce, ReleaseByUid, ReadBeforePublish, CachedObject, IgnoredMark, UnconditionalClear, IgnoredDeletion,
    CancelKeepsClaim, DeafToCache, NoTimer, UncheckedAcquire, OwnNames, NoOwner,
    // In a collector.
    UnconditionalMark, DeleteByUid, CachedReferences, ReferencesFirst, SkippedSource, FailedListAsEmpty, UnservedFails,
    StaleView, NoUnmark, BadMarkKept, LateFirstRound, OneFailureEndsRound, EarlyCleanUp,
}

pub(super) struct Checked {
    sound: Heartbeat,
    weakness: Option<Weakness>,
}

impl Checked {
    pub(super) fn new(mut sound: Heartbeat, weakness: Option<Weakness>) -> Self {
        sound.network = match weakness {
            Some(ReleaseByUid) => |call| rewrite(call, ReleaseByUid),
            Some(UnconditionalClear) => |call| rewrite(call, UnconditionalClear),
            Some(DeleteByUid) => |call| rewrite(call, DeleteByUid),
            Some(UnconditionalMark) => |call| rewrite(call, UnconditionalMark),
            Some(NoUnmark) => |call| rewrite(call, NoUnmark),
            Some(OneFailureEndsRound) => |call| rewrite(call, OneFailureEndsRound),
            _ => Some,
        };
        Self { sound, weakness }
    }

    /// Keeps the server as it is now, to answer this actor's later reads from.
    fn snapshot(&self, world: &mut World, actor: Actor, what: &'static str) {
        let state = &mut world.state;
        let mut kept = (state.objects.clone(), state.references.clone());
        match self.sound.role(actor) {
            Role::Holder(_) => kept.1 = Default::default(),
            _ => kept.0 = Default::default(),
        }
        kept.0.compact_oldest(usize::MAX);
        kept.1.compact_oldest(usize::MAX);
        state.processes.snapshots.insert(actor.index(), kept);
        if !what.is_empty() {
            world.say(actor, |_| what);
        }
    }

    fn lists_references_first(&self, world: &mut World, actor: Actor) {
        let mut own = world.flights().iter().filter(|it| it.actor() == actor);
        if self.weakness == Some(ReferencesFirst) && own.any(|it| *it.call() == Call::ListObjects) {
            self.snapshot(
                world,
                actor,
                "has listed the references first, and keeps the answer",
            );
        }
    }
}

/// What reaches the server in place of a request.
fn rewrite(mut call: Call, weakness: Weakness) -> Option<Call> {
    match (weakness, &mut call) {
        (ReleaseByUid, Call::Hold(_, Request::DeleteReference(at))) => at.version = None,
        (UnconditionalClear, Call::Hold(_, Request::ClearMark(at))) => {
            *at = Preconditions::default()
        }
        (_, Call::Write(write, _)) => match (weakness, write.change) {
            (DeleteByUid, Change::Delete) => write.at.version = Default::default(),
            (UnconditionalMark, Change::Mark) => write.at = Revision::default(),
            (NoUnmark, Change::Unmark) => return None,
            (OneFailureEndsRound, _) if write.key > 0 => return None,
            _ => {}
        },
        _ => {}
    }
    Some(call)
}

impl Scenario for Checked {
    type State = State;
    type Call = Call;
    type Reply = Reply;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        let it = &self.sound;
        let bounds = (Bounds::new().faults(it.faults, Fault::USUAL))
            .user_actions(it.acquires + u8::from(it.has_user))
            .horizon(it.timeout + it.skew + 1)
            .numbering(
                Series::Version,
                if it.orders_versions() {
                    Numbering::Rank
                } else {
                    Numbering::FirstUse
                },
            );
        let bounds = it.sizes().into_iter().fold(bounds, Bounds::size);
        let is_kept = |text: &String| self.weakness != Some(NoOwner) || !text.contains("Pod");
        (spec::assumptions(it).into_iter().filter(is_kept)).fold(bounds, Bounds::assuming)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let setup = self.sound;
        let rules = RULES.iter().filter(|rule| (rule.applies)(&setup));
        let properties = rules.map(|rule| {
            let mut property = rule.property(move |holds, it: &World| holds(&setup, &it.state));
            for (_, name, reached) in WITNESSES.into_iter().filter(|it| it.0 == rule.name) {
                property = property.witness(name, move |it| reached(&setup, it));
            }
            if setup.is_all_cilium() {
                return property.witness_marked("a life sign is recorded after the delete");
            }
            property
        });
        properties.collect()
    }

    fn actors(&self) -> Vec<Actor> {
        let holders = (0..self.sound.holders.count()).map(|index| self.sound.holder(index));
        let collectors = (0..self.sound.collectors).map(|index| self.sound.collector(index));
        holders.chain(collectors).collect()
    }

    fn initial(&self) -> Vec<State> {
        let marks = self.sound.initial.iter();
        marks.map(|mark| self.sound.initial_state(*mark)).collect()
    }

    fn start(&self, world: &mut World, actor: Actor) {
        match (self.weakness, self.sound.role(actor)) {
            (Some(LateFirstRound), _) => return world.state.processes.asleep = Some(NOW),
            (Some(CachedObject), Role::Holder(_))
            | (Some(CachedReferences), Role::Collector(_)) => {
                self.snapshot(world, actor, "");
            }
            _ => {}
        }
        self.sound.start(world, actor);
        self.lists_references_first(world, actor);
    }

    /// Guards die with their process, and `start` replaces the rest.
    fn crash(&self, world: &mut World, actor: Actor) {
        if let Some(callers) = world.state.callers.get_mut(actor.index()) {
            *callers = Callers::default();
        }
    }

    fn steps(&self, world: &World, steps: &mut Steps<Step>) {
        self.sound.steps(world, steps);
        let collector = || Step::Weakened(self.sound.collector(0));
        match self.weakness {
            Some(CachedObject) => steps.fair(Step::Weakened(self.sound.holder(0))),
            Some(CachedReferences) => steps.fair(collector()),
            Some(LateFirstRound) if world.state.processes.asleep.is_some_and(|it| it < NOW) => {
                steps.fair(collector());
                steps.free(Step::Restart(0));
            }
            _ => {}
        }
    }

    fn take(&self, world: &mut World, step: Step) {
        let (sound, state) = (&self.sound, &mut world.state);
        match (self.weakness, step) {
            (Some(LateFirstRound), Step::Weakened(actor)) => {
                state.processes.asleep = None;
                sound.start(world, actor);
            }
            (Some(LateFirstRound), Step::Restart(_)) => {
                state.processes.asleep = Some(NOW);
                world.abandon(sound.collector(0), |_| true);
                world.say(
                    sound.collector(0),
                    |_| "restarts, and waits for its first round",
                );
            }
            (_, Step::Weakened(actor)) => self.snapshot(world, actor, "'s cache catches up"),
            (Some(ReadBeforePublish), Step::Acquire(holder, _)) => {
                sound.take(world, step);
                self.snapshot(
                    world,
                    sound.holder(holder),
                    "has read the object first, and keeps the answer",
                );
            }
            (Some(UncheckedAcquire), Step::Acquire(holder, key)) => {
                let held = state.callers[holder].guards.last().map(|it| it.1.clone());
                sound.take(world, step);
                held.inspect(|uid| sound.grant(world, holder, key, uid));
            }
            (Some(CancelKeepsClaim), Step::Cancel(holder, key)) => {
                state.callers[holder].stop_waiting(key);
                world.say(
                    sound.holder(holder),
                    |_| "'s caller cancels, and the claim stays",
                );
            }
            (Some(DeafToCache), Step::CacheShows(holder, ..)) => {
                state.processes.holders[holder].cache.catch_up();
            }
            (Some(StaleView), Step::TurnComes(index)) => {
                state.processes.collectors[index].waits_since = Some(NOW);
                sound.take(world, step);
            }
            (Some(NoTimer), Step::CheckIsDue(_))
            | (Some(NoOwner), Step::OwnerTakesReference(..)) => {}
            _ => sound.take(world, step),
        }
    }

    fn route(&self, call: &Call) -> Route {
        const SERVER: &str = "the API server";
        let route = match call {
            Call::ListObjects | Call::ListReferences(_) => Route::read(SERVER),
            Call::Hold(key, Request::ReadObject) => Route::read(SERVER).lane(*key),
            Call::Hold(key, _) => Route::write(SERVER).lane(*key),
            Call::Write(write, _) => Route::write(SERVER).lane(write.key),
        };
        if self.sound.slow_replies {
            route
        } else {
            route.prompt()
        }
    }

    fn serve(&self, world: &mut World, actor: Actor, call: &Call, _: Way) -> Reply {
        let (sound, state) = (&self.sound, &mut world.state);
        let is_read = matches!(
            call,
            Call::Hold(_, Request::ReadObject) | Call::ListReferences(_)
        );
        if is_read && let Some(kept) = state.processes.snapshots.get(&actor.index()).cloned() {
            let mut past = world.clone();
            (past.state.objects, past.state.references) = kept;
            return sound.serve(&mut past, actor, call);
        }
        match (self.weakness, call) {
            (Some(StaleNonce), Call::Hold(key, Request::RenewReference)) => {
                let old = state.reference(actor.index(), *key).map(|it| it.body.nonce);
                state.processes.next_nonce = old.unwrap_or(state.processes.next_nonce);
            }
            (
                Some(OwnNames),
                Call::Hold(_, request @ (Request::ReadObject | Request::CreateObject)),
            ) => {
                return sound.serve(
                    world,
                    actor,
                    &Call::Hold(actor.index() as u8, request.clone()),
                );
            }
            (Some(SkippedSource), Call::ListReferences(1..)) => {
                return Reply::References(Vec::new());
            }
            _ => {}
        }
        let reply = sound.serve(world, actor, call);
        let unmarked = |uid: tenure::Uid| Reply::Hold(holder::Reply::Unmarked(uid.clone(), uid));
        match (self.weakness, call, reply) {
            (Some(IgnoredMark), _, Reply::Hold(holder::Reply::Marked(_, uid))) => unmarked(uid),
            (Some(IgnoredDeletion), Call::Hold(key, Request::ReadObject), reply) => {
                let deleting = world.state.objects.get(key).filter(|it| it.deleting);
                deleting.map_or(reply, |object| unmarked(object.uid.clone()))
            }
            (.., reply) => reply,
        }
    }

    fn receive(
        &self,
        world: &mut World,
        actor: Actor,
        call: Call,
        outcome: Result<Reply, Failure>,
    ) {
        let mut reply = outcome.unwrap_or_else(|failure| match failure {
            Failure::Rejected => Heartbeat::failure(&call, ErrorKind::Unavailable),
            Failure::Unknown => Heartbeat::failure(&call, ErrorKind::Unknown),
        });
        match (self.weakness, &call, &mut reply) {
            (Some(FailedListAsEmpty), Call::ListReferences(_), Reply::ListFailed(_)) => {
                reply = Reply::References(Vec::new())
            }
            (Some(UnservedFails), _, Reply::ListFailed(kind)) => *kind = ErrorKind::Forbidden,
            (Some(BadMarkKept), _, Reply::Objects(objects)) => {
                (objects.iter_mut()).for_each(|(_, it)| it.body.mark = Mark::At(NOW));
            }
            _ => {}
        }
        self.sound.receive(world, actor, call, reply);
        self.lists_references_first(world, actor);
        let delete = world.flights().iter().find_map(|it| match it.call() {
            Call::Write(write, None) if self.weakness == Some(EarlyCleanUp) => Some(write.clone()),
            _ => None,
        });
        if let Some(write) = delete.filter(|write| write.change == Change::Delete) {
            self.sound.clean_up(world, 0, write.key, &write.at.uid);
        }
    }

    fn time_may_pass(&self, world: &World) -> bool {
        self.sound.time_may_pass(world)
    }

    fn tidy(&self, world: &mut World) {
        self.sound.tidy(world);
    }

    fn describe_call(&self, call: &Call) -> String {
        self.sound.call_in_words(call)
    }

    fn describe_reply(&self, call: &Call, reply: &Reply) -> String {
        self.sound.reply_in_words(call, reply)
    }

    fn describe(&self, world: &World) -> Vec<String> {
        self.sound.state_in_words(&world.state)
    }
}
