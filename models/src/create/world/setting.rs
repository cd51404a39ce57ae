//! What sets one check's world apart from another's.

use std::time::Duration;

use internment::Intern;
use tenure::create::machine::reconcile::Rules;
use tenure::create::machine::wire::Naming;
use tenure::create::{Abilities, OnFailed, OnMissing, TagStyle};
use tenure::machine::Series;

use super::Seam;
use super::wire::Dialect;
use crate::create::spec::{ASSUMPTIONS, Act, Assume, Place};
use crate::{Actor, Bounds, Fault, Numbering, TICK};

#[derive(Clone, Debug)]
pub struct Setting {
    pub abilities: Abilities,
    pub birth: Birth,
    pub untag: Untag,
    /// It refuses a spent token, and the first parameters once they are edited or the object deleted.
    pub refusing: bool,
    pub lags: bool,
    pub all_errors_unknown: bool,

    pub on_missing: OnMissing,
    pub on_failed: OnFailed,
    pub crossplane: bool,
    pub style: TagStyle,
    pub naming: Intern<Naming>,
    pub announces: bool,
    /// Another slot's resource needs this one.
    pub needed: bool,
    /// Once a resource has been ready, the author asks for nothing new, and so gives no name.
    pub withholds: bool,
    /// The second object knows the one account by another name.
    pub aliased: bool,
    /// "That name is in use" counts as a rejection, and not as an unknown outcome.
    pub rejects_taken_names: bool,
    pub sweep: bool,
    pub deletes_unowned: bool,

    pub second: Second,
    /// How many changes back a cache may be. A replica that pauses acts on older ones still.
    pub cache_lag: usize,
    /// D is a tick. Otherwise a send lands within the tick of its intent.
    pub slow_sends: bool,
    /// An answer may be held up on its way back, and the sweep's requests meet faults too.
    pub slow_answers: bool,
    pub start: Start,
    pub acts: &'static [Act],
    pub user_actions: u8,
    pub faults: (u8, &'static [Fault]),
    /// The assumptions that are not made.
    pub waived: Vec<Assume>,
    pub seam: &'static dyn Seam,
}

/// How a resource comes to be ready.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Birth {
    AtOnce,
    /// It shows as pending, for any time.
    Busy,
    /// It does not show until an operation has ended, after any time.
    Operation,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Untag {
    Works,
    Refused,
    Ignored,
}

/// Who else reconciles the first object.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Second {
    Nobody,
    Replica,
    OtherRelease,
    OtherScope,
}

/// What exists at first.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Start {
    New,
    InStaging,
    /// The object names an untagged resource, or is to observe and names none.
    Import,
    /// The object names a resource that has the tags of its earlier UID.
    Named,
    /// The first release has made the object ready.
    FirstRelease,
}

impl Setting {
    /// One replica with a stale cache, a provider within D and L, and no faults or people.
    pub fn of(abilities: Abilities) -> Self {
        Self {
            abilities,
            birth: Birth::AtOnce,
            untag: Untag::Works,
            refusing: false,
            lags: true,
            all_errors_unknown: false,
            on_missing: OnMissing::Recreate,
            on_failed: OnFailed::Halt,
            crossplane: false,
            style: TagStyle::Kubernetes,
            naming: Intern::default(),
            announces: false,
            needed: false,
            withholds: false,
            aliased: false,
            rejects_taken_names: false,
            sweep: false,
            deletes_unowned: false,
            second: Second::Nobody,
            cache_lag: 1,
            slow_sends: false,
            slow_answers: false,
            start: Start::New,
            acts: &[],
            user_actions: 0,
            faults: (0, &[]),
            waived: Vec::new(),
            seam: &(),
        }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn halting(self) -> Self {
        self.with(|it| it.on_missing = OnMissing::Halt)
    }

    pub fn racing(self) -> Self {
        self.with(|it| it.second = Second::Replica)
    }

    pub fn swept(self) -> Self {
        self.with(|it| it.sweep = true)
    }

    pub fn cache_lag(self, changes: usize) -> Self {
        self.with(|it| it.cache_lag = changes)
    }

    pub fn slow(self) -> Self {
        self.with(|it| (it.slow_answers, it.slow_sends) = (true, it.assumes(Assume::Delay)))
    }

    pub fn no_lag(self) -> Self {
        self.with(|it| it.lags = false)
    }

    pub fn without(self, assumption: Assume) -> Self {
        self.with(|it| it.waived.push(assumption))
    }

    pub fn faults(self, budget: u8, kinds: &'static [Fault]) -> Self {
        self.with(|it| it.faults = (budget, kinds))
    }

    pub fn people(self, user_actions: u8, acts: &'static [Act]) -> Self {
        self.with(|it| (it.user_actions, it.acts) = (user_actions, acts))
    }

    pub fn running(self, seam: &'static dyn Seam) -> Self {
        self.with(|it| it.seam = seam)
    }

    pub fn assumes(&self, assumption: Assume) -> bool {
        !self.waived.contains(&assumption)
    }

    pub fn can(&self, acts: &[Act]) -> bool {
        acts.iter().any(|act| self.acts.contains(act))
    }

    pub fn has_one_sender(&self) -> bool {
        self.second == Second::Nobody
            && !self.faults.1.contains(&Fault::Crash)
            && !self.can(&[Act::Clone])
    }

    pub fn needs_a_person(&self) -> bool {
        self.abilities == Abilities::NONE && self.assumes(Assume::Person)
    }

    /// Each reconcile loop, with the place of its object.
    pub fn loops(&self) -> impl Iterator<Item = (Actor, Place)> {
        let reaches = |place| self.can(&[Act::Copy(place), Act::Twin(place)]);
        let loops = [
            ("replica 1", Place::First, self.start != Start::InStaging),
            ("replica 2", Place::First, self.second != Second::Nobody),
            (
                "the reconcile of twin",
                Place::Second,
                reaches(Place::Second),
            ),
            (
                "staging's controller",
                Place::Staging,
                reaches(Place::Staging) || self.start == Start::InStaging,
            ),
        ];
        let numbered = loops.into_iter().filter(|it| it.2).zip(0..);
        numbered.map(|((name, place, _), index)| (Actor::new(index, name), place))
    }

    pub fn dialect(&self, staging: bool) -> Dialect {
        Dialect {
            abilities: self.abilities,
            staging,
            account: self.aliased.then_some("team-a"),
            crossplane: self.crossplane,
            style: self.style,
            naming: self.naming,
        }
    }

    /// D, where there is one.
    pub fn delay(&self) -> Duration {
        TICK * u32::from(self.slow_sends)
    }

    /// L is one tick. No wait is longer than the shortest that is safe.
    pub fn rules(&self) -> Rules {
        let mut rules = Rules {
            flight: self.delay(),
            grace: TICK,
            patience: TICK,
            ignoring: (self.untag == Untag::Ignored).then_some(TICK),
            doublings: 0,
            most_given_up: 3,
            refusals: 3,
            on_missing: self.on_missing,
            on_failed: self.on_failed,
            chosen: matches!(*self.naming, Naming::Chosen(_)),
            announces: self.announces,
        };
        self.seam.rules(&mut rules);
        rules
    }

    pub fn rests_on(&self, assumption: Assume) -> bool {
        let orphans = self.can(&[Act::Orphan, Act::Observe]);
        self.assumes(assumption)
            && match assumption {
                Assume::Delay | Assume::Lag => true,
                Assume::Found => {
                    self.sweep && !self.assumes(Assume::Lag) && self.can(&[Act::Delete])
                }
                Assume::Token | Assume::Refusals => self.abilities.token,
                Assume::Person => self.needs_a_person(),
                Assume::OrphanFirst => orphans,
                Assume::Orphan => orphans && self.can(&[Act::Strip, Act::Replace, Act::ForceOut]),
                Assume::Replace => self.can(&[Act::Replace, Act::BackUp]) && !self.has_one_sender(),
                Assume::Untag => self.sweep && self.can(&[Act::Strip, Act::Replace, Act::ForceOut]),
                Assume::Name => self.can(&[Act::Squat]),
            }
    }

    pub fn limits(&self) -> Bounds {
        let names = Vec::from_iter(
            self.loops()
                .map(|(actor, _)| actor.name())
                .chain(self.sweep.then_some("the sweep")),
        );
        let mut bounds = Bounds::new()
            .size(names.join(", "))
            .size(format!("caches at most {} behind", self.cache_lag))
            .faults(self.faults.0, self.faults.1)
            .user_actions(self.user_actions)
            .numbering(Series::Uid, Numbering::Keep)
            .horizon(1 + u8::from(self.slow_sends));
        let unbounded = !self.assumes(Assume::Lag);
        let stated = ASSUMPTIONS.map(|(assumption, words)| (self.rests_on(assumption), words));
        let narrowings = [
            (unbounded, "reads catch up in the end"),
            (
                unbounded && self.on_missing == OnMissing::Halt,
                "a recorded resource is never recreated",
            ),
            (!self.lags, "reads do not lag"),
            (
                self.can(&[Act::Replace]),
                "two intents of one object never bear the same nanosecond",
            ),
            (
                self.rests_on(Assume::Untag) && self.untag == Untag::Works && self.faults.0 > 1,
                "if faults keep a tag on for a whole grace period, the run ends within those two days",
            ),
            (
                !self.slow_sends && self.assumes(Assume::Delay),
                "D is less than a tick",
            ),
            (
                !self.faults.1.contains(&Fault::Resend),
                "no client resends on its own",
            ),
            (
                self.sweep,
                "the sweep runs, and one replica at a time judges a resource",
            ),
            (
                true,
                "the requests of one search, or of one census, are answered together",
            ),
        ];
        for (_, words) in stated
            .into_iter()
            .chain(narrowings)
            .filter(|(made, _)| *made)
        {
            bounds = bounds.assuming(words);
        }
        bounds
    }
}
