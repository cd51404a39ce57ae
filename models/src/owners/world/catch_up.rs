//! A world of its own, which shows that a census may read a cache in place of a list.
//!
//! All objects share one series of versions. The census would list A and B. C is of their kind in
//! another namespace, so only the cache hears of it, and D is of another kind. Users write and
//! delete any of them. The cache has every change up to the version that it claims, and may hold a
//! later state of an object, as in a relist. It may also date from before the server's versions went
//! back. The production [`CatchUp`] gets the version of a consistent list, opens short watches, and
//! in the end accepts the cache, which is read at that same moment.

use std::ops::Bound::Unbounded;

use tenure::backend::server::{Change, Server, Stored};
use tenure::backend::{Preconditions, Propagation, Undecodable, WatchEvent};
use tenure::machine::{Failure, Series, Visit};
use tenure::owners::machine::wire::CatchUp;
use tenure::{Key, Resource, Version};

use super::spell::letter;
use super::{A, B, C, NAMES, Name};
use crate::{Actor, Bounds, Numbering, Property, Route, Scenario, Steps, World};

pub(in crate::owners) const AS_GOOD: &str = "a cache is as good as a list";
const BY_BOOKMARK: &str = "a bookmark vouches for a cache";
/// The body of an object that the cache cannot read. Any other is a count of writes.
const UNREADABLE: u8 = u8::MAX;

#[derive(Clone, Copy, Debug)]
pub(in crate::owners) struct CachedCensus {
    pub(in crate::owners) writes: u8,
    pub(in crate::owners) lapse: Option<Lapse>,
}

/// What a safeguard check takes away.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(in crate::owners) enum Lapse {
    StaleList,
    AheadTrusted,
    DisorderIgnored,
    AnyBookmark,
    ChangesIgnored,
    UnreadableIgnored,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) struct State {
    server: Server<Name, u8>,
    cached: Version,
    /// An object that the cache holds as it was at a later version.
    ahead: Option<(Name, Version)>,
    /// With the server's version when it began.
    census: Option<(CatchUp, Version)>,
    /// How far the short watch has got, while one is open.
    watch: Option<Version>,
    accepted: bool,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(in crate::owners) enum Step {
    Write(Name, bool),
    Delete(Name),
    /// The cache gets its next change, or else a bookmark.
    CacheMoves,
    /// It gets an object's present state, and claims no more than before.
    CacheRunsAhead(Name),
    Begin,
    Watch,
    /// The short watch brings its next change, or else a bookmark.
    Hear,
    /// It brings a bookmark from a server that lags, just short of its next change.
    HearOldBookmark,
    /// It brings a delete with the version that the object had before.
    HearOldDelete,
    Cut,
    Accept,
}

impl State {
    fn at(&self, version: &Version, name: Name) -> Option<&Stored<u8>> {
        let mut objects = self.server.list(version, Unbounded).ok()?;
        objects.find(|it| *it.0 == name).map(|it| it.1)
    }

    /// The first change after a version, among the names up to `last`.
    fn next_change(&self, after: &Version, last: Name) -> Option<&Change<Name, u8>> {
        (self.server.changes_after(after).ok()?).find(|it| it.key <= last)
    }

    fn held(&self, name: Name) -> Option<&Stored<u8>> {
        let ahead = self.ahead.as_ref().filter(|it| it.0 == name);
        self.at(ahead.map_or(&self.cached, |it| &it.1), name)
    }

    fn unreadable(&self) -> usize {
        let cached = (A..=C).filter_map(|name| self.held(name));
        cached.filter(|it| it.body == UNREADABLE).count()
    }

    /// Whether the cache shows a state that the object has had since the census began.
    fn shows_fresh(&self, name: Name, began: &Version) -> bool {
        let shown = self.held(name).filter(|it| it.body != UNREADABLE);
        let later = self.server.changes_after(began).into_iter().flatten();
        let mut moments = later.map(|it| &it.version).chain([began]);
        moments.any(|moment| self.at(moment, name) == shown)
    }
}

fn event(change: &Change<Name, u8>) -> WatchEvent<Resource> {
    let mut object = Resource::new(&Key::cluster(letter(change.key)), ());
    object.metadata.resource_version = change.version.clone();
    match &change.after {
        Some(it) if it.body == UNREADABLE => {
            let (key, uid) = (Key::cluster(letter(change.key)), it.uid.clone());
            let report = Undecodable::new(key, uid, it.version.clone(), "");
            WatchEvent::Applied(Err(report.into()))
        }
        Some(_) => WatchEvent::Applied(Ok(object)),
        None => WatchEvent::Deleted(Ok(object)),
    }
}

impl CachedCensus {
    fn hear(&self, state: &mut State, event: WatchEvent<Resource>, at: Version) {
        let Some((catch_up, _)) = &mut state.census else {
            return;
        };
        let goes_on = match (self.lapse, &event) {
            (Some(Lapse::AnyBookmark), WatchEvent::Bookmark(_)) => {
                catch_up.hear(&WatchEvent::<Resource>::Bookmark(catch_up.goal().clone()))
            }
            (Some(Lapse::ChangesIgnored), WatchEvent::Applied(_)) => true,
            (Some(Lapse::DisorderIgnored), WatchEvent::Deleted(_)) => {
                catch_up.hear(&event);
                true
            }
            _ => catch_up.hear(&event),
        };
        state.watch = goes_on.then_some(at);
    }
}

impl Scenario for CachedCensus {
    type State = State;
    type Call = ();
    type Reply = ();
    type Step = Step;

    fn bounds(&self) -> Bounds {
        (Bounds::new().size("2 objects to list, and 2 others; a short watch breaks or lags"))
            .user_actions(self.writes)
            .faults(2, &[])
            .numbering(Series::Version, Numbering::Keep)
            .numbering(Series::Uid, Numbering::Keep)
            .assuming("a watch sends every change before a bookmark")
            .assuming("versions that have gone back are still behind the cache when a census begins")
            .assuming("the cache runs ahead for one object at a time")
            .assuming("the census waits without limit, and reopens a broken watch; the driver lists instead")
            .assuming("etcd reports its progress, so that a bookmark is in the end recent")
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let is_fresh = |World::<Self> { state, .. }: &_| match &state.census {
            Some((_, began)) if state.accepted => (A..=B).all(|it| state.shows_fresh(it, began)),
            _ => true,
        };
        let ends = |World::<Self> { state, .. }: &_| state.accepted || state.unreadable() > 0;
        vec![
            Property::always(AS_GOOD, is_fresh)
                .stating(
                    "A cache that a census reads in place of a list shows each object as it was \
                     at some moment since the census began",
                )
                .witness("a cache is accepted", |world| world.state.accepted),
            Property::settles("quiet kinds are not listed", ends)
                .stating(
                    "A cache that can read every object is in the end accepted, though its own \
                     watch brings no bookmark",
                )
                .witness_marked(BY_BOOKMARK),
        ]
    }

    fn initial(&self) -> Vec<State> {
        let mut server = Server::default();
        _ = server.create(A, 0);
        // At a version that the server has yet to issue, the cache holds nothing.
        let caches = [server.version(), Version::from_number(100)];
        Vec::from(caches.map(|cached| State {
            cached,
            ahead: None,
            server: server.clone(),
            census: None,
            watch: None,
            accepted: false,
        }))
    }

    fn steps(&self, World { state, .. }: &World<Self>, steps: &mut Steps<Step>) {
        if state.accepted {
            return;
        }
        for name in 0..NAMES {
            steps.user(Step::Write(name, true));
            if name == B {
                steps.user(Step::Write(name, false));
            }
            if state.server.get(&name).is_some() {
                steps.user(Step::Delete(name));
            }
        }
        let is_from_before = state.cached > state.server.version();
        match is_from_before || state.next_change(&state.cached, C).is_some() {
            true => steps.fair(Step::CacheMoves),
            false => steps.free(Step::CacheMoves),
        }
        for name in (A..=B).filter(|_| state.ahead.is_none() && !is_from_before) {
            if state.held(name) != state.server.get(&name) {
                steps.fault(Step::CacheRunsAhead(name));
            }
        }
        let Some((catch_up, _)) = state.census.as_ref() else {
            return steps.fair(Step::Begin);
        };
        let heeded = self.lapse != Some(Lapse::UnreadableIgnored);
        let unreadable = if heeded { state.unreadable() } else { 0 };
        if catch_up.accepts(&state.cached, unreadable) {
            steps.fair(Step::Accept);
        }
        if let Some(from) = &state.watch {
            if (state.next_change(from, B)).is_some_and(|it| it.after.is_none()) {
                steps.fault(Step::HearOldDelete);
            }
            steps.fair(Step::Hear);
            steps.fault(Step::HearOldBookmark);
            steps.fault(Step::Cut);
        } else {
            steps.fair(Step::Watch);
        }
    }

    fn take(&self, world: &mut World<Self>, step: Step) {
        let (who, what) = tell(&world.state, step);
        world.say(who, |_| what);
        let (state, any) = (&mut world.state, Preconditions::default());
        let (now, from) = (state.server.version(), state.watch.clone());
        let next = from.and_then(|from| state.next_change(&from, B).cloned());
        match step {
            Step::Write(name, readable) => {
                let count = state.server.history().len() as u8;
                let body = if readable { count } else { UNREADABLE };
                if state.server.update(&name, &any, |it| *it = body).is_err() {
                    _ = state.server.create(name, body);
                }
            }
            Step::Delete(name) => _ = state.server.delete(&name, &any, Propagation::Background),
            Step::CacheMoves => {
                let next = state.next_change(&state.cached, C);
                state.cached = next.map_or(now, |it| it.version.clone());
                state.ahead.take_if(|it| it.1 <= state.cached);
            }
            Step::CacheRunsAhead(name) => state.ahead = Some((name, now)),
            Step::Begin => {
                let is_stale = self.lapse == Some(Lapse::StaleList) && state.cached < now;
                let listed = if is_stale { &state.cached } else { &now };
                let is_trusted = self.lapse == Some(Lapse::AheadTrusted);
                let reached = if is_trusted { listed } else { &state.cached };
                state.census = CatchUp::to(listed.clone(), reached).map(|it| (it, now));
            }
            Step::Watch => {
                let request = (state.census.as_mut()).map(|it| it.0.watch(state.cached.clone()));
                state.watch = request.and_then(|it| it.after);
            }
            Step::Hear => match next {
                Some(change) => self.hear(state, event(&change), change.version),
                None => self.hear(state, WatchEvent::Bookmark(now.clone()), now),
            },
            Step::HearOldBookmark => {
                let beyond = next.map_or(now, |it| it.version).number();
                let at = Version::from_number(beyond.map_or(0, |number| number - 1));
                self.hear(state, WatchEvent::Bookmark(at.clone()), at);
            }
            Step::HearOldDelete => {
                if let Some((mut change, old)) = next.and_then(|it| Some((it.clone(), it.before?)))
                {
                    let at = std::mem::replace(&mut change.version, old.version);
                    self.hear(state, event(&change), at);
                }
            }
            Step::Cut => state.watch = None,
            Step::Accept => {
                (state.accepted, state.watch) = (true, None);
                if (state.census.as_ref()).is_some_and(|(_, began)| state.cached < *began) {
                    world.mark(BY_BOOKMARK);
                }
            }
        }
    }

    fn describe(&self, World { state, .. }: &World<Self>) -> Vec<String> {
        let (server, cache) = (state.server.version(), &state.cached);
        vec![format!(
            "the server is at version {server}, and the cache at {cache}"
        )]
    }

    // No step waits for a reply, and a crash ends the census.
    fn actors(&self) -> Vec<Actor> {
        Vec::new()
    }
    fn crash(&self, _: &mut World<Self>, _: Actor) {}
    fn route(&self, (): &()) -> Route {
        Route::read("the API server")
    }
    fn serve(&self, _: &mut World<Self>, _: Actor, (): &(), _: crate::Way) {}
    fn receive(&self, _: &mut World<Self>, _: Actor, (): (), _: Result<(), Failure>) {}
    fn describe_call(&self, (): &()) -> String {
        String::new()
    }
    fn describe_reply(&self, (): &(), (): &()) -> String {
        String::new()
    }
}

fn tell(state: &State, step: Step) -> (&'static str, String) {
    let next = |from: Option<&Version>, last| match from.and_then(|it| state.next_change(it, last))
    {
        Some(it) => format!("gets the change of {} at {}", letter(it.key), it.version),
        None => format!("gets a bookmark at {}", state.server.version()),
    };
    match step {
        Step::Write(name, true) => ("a user", format!("writes {}", letter(name))),
        Step::Write(name, false) => ("a user", format!("writes an unreadable {}", letter(name))),
        Step::Delete(name) => ("a user", format!("deletes {}", letter(name))),
        Step::CacheMoves => ("the cache", next(Some(&state.cached), C)),
        Step::CacheRunsAhead(name) => ("the cache", format!("gets {} early", letter(name))),
        Step::HearOldDelete => (
            "the short watch",
            "gets a delete with an old version".into(),
        ),
        Step::Begin => ("the census", "asks for the version of a list".into()),
        Step::Watch => ("the census", "opens a short watch".into()),
        Step::Hear => ("the short watch", next(state.watch.as_ref(), B)),
        Step::HearOldBookmark => ("the short watch", "gets an old bookmark".into()),
        Step::Cut => ("the short watch", "breaks".into()),
        Step::Accept => ("the census", "reads the cache in place of a list".into()),
    }
}
