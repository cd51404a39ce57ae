//! What sets one check's world apart from another's.

use std::time::Duration;

use tenure::create::machine::reconcile::Rules;
use tenure::create::{Abilities, OnMissing};

use super::crossplane::Release;
use super::object::Act;
use super::weakness::Weakness;
use crate::{Bounds, Fault, TICK};

#[derive(Clone, Debug)]
pub(super) struct Setting {
    pub(super) abilities: Abilities,
    pub(super) on_missing: OnMissing,
    pub(super) replicas: u8,
    pub(super) sweep: bool,
    /// How many versions back a cache may be. A replica that pauses acts on older ones still.
    pub(super) cache_lag: usize,
    pub(super) lag: Lag,
    /// There is no bound D.
    pub(super) late_sends: bool,
    /// The grace period is two ticks, one for D and one for L. Otherwise it is one, and a send
    /// lands within the tick of its intent.
    pub(super) split_grace: bool,
    /// An answer may be held up on its way back, and not only a request on its way out.
    pub(super) slow_answers: bool,
    pub(super) all_errors_unknown: bool,
    /// A person answers each halt for an unknown outcome, truthfully.
    pub(super) person: bool,
    pub(super) import: bool,
    /// The imported resource has this cluster's tags, with the object's earlier UID.
    pub(super) restored: bool,
    pub(super) acts: &'static [Act],
    pub(super) weakness: Option<Weakness>,
    /// The replicas run Crossplane's algorithm, and not ours.
    pub(super) upstream: Option<Release>,
    pub(super) faults: (u8, &'static [Fault]),
    user_actions: u8,
}

/// How far the provider's reads lag.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Lag {
    None,
    /// L is one tick.
    Bounded,
    /// Reads catch up in the end, however much time passes first.
    Unbounded,
}

impl Setting {
    /// One replica with a stale cache, a provider within D and L, and no faults or people.
    pub(super) fn of(abilities: Abilities) -> Self {
        Self {
            abilities,
            on_missing: OnMissing::Recreate,
            replicas: 1,
            sweep: false,
            cache_lag: 1,
            lag: Lag::Bounded,
            late_sends: false,
            split_grace: false,
            slow_answers: false,
            all_errors_unknown: false,
            person: false,
            import: false,
            restored: false,
            acts: &[],
            weakness: None,
            upstream: None,
            faults: (0, &[]),
            user_actions: 0,
        }
    }

    pub(super) fn on_missing(self, on_missing: OnMissing) -> Self {
        Self { on_missing, ..self }
    }

    pub(super) fn replicas(self, replicas: u8) -> Self {
        Self { replicas, ..self }
    }

    pub(super) fn sweep(self) -> Self {
        Self {
            sweep: true,
            ..self
        }
    }

    pub(super) fn cache_lag(self, cache_lag: usize) -> Self {
        Self { cache_lag, ..self }
    }

    pub(super) fn no_lag(self) -> Self {
        Self {
            lag: Lag::None,
            ..self
        }
    }

    pub(super) fn long_lag(self) -> Self {
        Self {
            lag: Lag::Unbounded,
            ..self
        }
    }

    pub(super) fn late_sends(self) -> Self {
        Self {
            late_sends: true,
            ..self
        }
    }

    pub(super) fn slow_answers(self) -> Self {
        Self {
            slow_answers: true,
            ..self
        }
    }

    pub(super) fn all_errors_unknown(self) -> Self {
        Self {
            all_errors_unknown: true,
            ..self
        }
    }

    pub(super) fn person(self) -> Self {
        Self {
            person: true,
            ..self
        }
    }

    pub(super) fn import(self) -> Self {
        Self {
            import: true,
            ..self
        }
    }

    pub(super) fn restored(self) -> Self {
        Self {
            restored: true,
            ..self.import()
        }
    }

    pub(super) fn faults(self, budget: u8, kinds: &'static [Fault]) -> Self {
        Self {
            faults: (budget, kinds),
            ..self
        }
    }

    pub(super) fn people(self, user_actions: u8, acts: &'static [Act]) -> Self {
        Self {
            user_actions,
            acts,
            ..self
        }
    }

    pub(super) fn weakened(self, weakness: Weakness) -> Self {
        Self {
            weakness: Some(weakness),
            ..self
        }
    }

    pub(super) fn running(self, release: Release) -> Self {
        Self {
            upstream: Some(release),
            ..self
        }
    }

    pub(super) fn is(&self, weakness: Weakness) -> bool {
        self.weakness == Some(weakness)
    }

    /// D, where there is one.
    pub(super) fn delay(&self) -> Duration {
        TICK * u32::from(self.split_grace)
    }

    /// D + L.
    pub(super) fn grace(&self) -> Duration {
        self.delay() + TICK
    }

    pub(super) fn rules(&self) -> Rules {
        let grace = if self.is(Weakness::NoGrace) {
            Duration::ZERO
        } else {
            self.grace()
        };
        Rules {
            abilities: self.abilities,
            grace,
            on_missing: self.on_missing,
        }
    }

    pub(super) fn limits(&self) -> Bounds {
        let plural = if self.replicas == 1 { "" } else { "s" };
        let sweep = if self.sweep { " and the sweep" } else { "" };
        let mut bounds = Bounds::new()
            .size(format!("1 name, {} replica{plural}{sweep}", self.replicas))
            .size(format!("caches at most {} behind", self.cache_lag))
            .faults(self.faults.0, self.faults.1)
            .user_actions(self.user_actions)
            .horizon(1 + u8::from(self.split_grace));
        let bounded = self.lag != Lag::Unbounded;
        let assumptions = [
            (
                bounded && !self.late_sends,
                "D + L is at most the grace period",
            ),
            (bounded && self.late_sends, "L is at most the grace period"),
            (!bounded, "reads catch up in the end"),
            (!bounded && self.sweep, "the sweep runs"),
            (
                !bounded && self.on_missing == OnMissing::Halt,
                "a recorded resource is never recreated",
            ),
            (
                self.abilities.token && !self.is(Weakness::TokenForgotten),
                "the token is remembered, after a delete too",
            ),
            (self.person, "a person answers each halt truthfully"),
            (
                self.acts.contains(&Act::Orphan) && !self.is(Weakness::LateOrphan),
                "the policy becomes orphan before the delete is committed",
            ),
            (
                self.acts.contains(&Act::Strip) && !self.is(Weakness::StripsRetained),
                "nobody removes the finalizer of an object whose resource is to be retained",
            ),
            (
                !self.faults.1.contains(&Fault::Resend),
                "no client resends on its own",
            ),
        ];
        for (_, assumption) in assumptions.into_iter().filter(|(made, _)| *made) {
            bounds = bounds.assuming(assumption);
        }
        bounds
    }
}
