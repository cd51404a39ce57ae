//! The settings of a pass, and the waits that follow from them.

use std::time::Duration;

use crate::create::machine::{Stage, View};
use crate::create::{OnFailed, OnMissing};
use crate::machine::Time;

/// A replay with a token creates nothing twice, so its wait need not grow as far.
const DOUBLINGS_WITH_TOKEN: u32 = 4;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Rules {
    /// How long after its intent a send may still be in flight.
    pub flight: Duration,
    /// How long after that "not found" is not believed.
    pub grace: Duration,
    /// The same for a resource that was never handed over, before another is made.
    pub patience: Duration,
    /// How long a tag may outlast removals that are not refused, before they count as ignored.
    pub ignoring: Option<Duration>,
    /// How many times a wait doubles.
    pub doublings: u32,
    /// How many resources in a row are given up, before a person must look.
    pub most_given_up: u8,
    /// How many refusals of each set of parameters show that a token has no resource.
    pub refusals: u8,
    pub on_missing: OnMissing,
    pub on_failed: OnFailed,
    /// The user has chosen the name of the next resource.
    pub chosen: bool,
    /// The author's code wants its turn before a resource is reported ready.
    pub announces: bool,
}

impl Rules {
    /// How long after its intent a send's resource must show.
    pub fn settling(&self) -> Duration {
        self.flight.saturating_add(self.grace)
    }

    /// Whether the grace period is over, and the longer wait too.
    pub(super) fn waits_over<I, P: PartialEq>(
        &self,
        now: Time,
        view: &View<I, P>,
        params: Option<&P>,
    ) -> (bool, bool) {
        match &view.record.stage {
            Stage::Closed => (true, true),
            Stage::Open(open) => {
                let doublings = open.sends.saturating_sub(1);
                let is_corrected = params.is_some_and(|params| open.would_add(params));
                let doublings = match view.abilities.token {
                    true if is_corrected || (view.deleting && open.refusals > 0) => 0,
                    true => doublings.min(DOUBLINGS_WITH_TOKEN),
                    false => doublings,
                };
                let wait = self.doubled(self.grace, doublings);
                let age = now.since(open.at);
                (
                    age >= self.settling(),
                    age >= self.flight.saturating_add(wait),
                )
            }
            Stage::Bound(bound) => {
                let wait = match bound.handover.is_over() {
                    true => self.grace,
                    false => self.doubled(self.patience, view.record.given_up.into()),
                };
                (
                    now.since(bound.at) >= self.grace,
                    bound.missed.is_some_and(|missed| now.since(missed) >= wait),
                )
            }
        }
    }

    /// If an assumption about time is false, the harm then grows only with the lag's logarithm.
    fn doubled(&self, wait: Duration, times: u32) -> Duration {
        wait.saturating_mul(2u32.saturating_pow(times.min(self.doublings)))
    }
}
