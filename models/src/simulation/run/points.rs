//! Follows a plan, and notes which further faults could be added to it.

use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::Stop;
use crate::simulation::fault::{Fault, Plan, Point};

pub(super) fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Arrival {
    /// The same step in the same state has been here before, so it gets no second fault.
    Repeat,
    Calm,
    Struck(Fault),
}

#[derive(Default)]
pub(super) struct Points {
    plan: Plan,
    struck: usize,
    latest: Point,
    seen: HashSet<u64>,
    pub(super) offers: Vec<(Point, Fault)>,
}

impl Points {
    pub(super) fn following(plan: &Plan) -> Self {
        Self {
            plan: plan.clone(),
            ..Self::default()
        }
    }

    /// `step` tells a step from the others of this run, and `steady` is the same in each replay.
    pub(super) fn arrive(&mut self, step: impl Hash, steady: impl Hash) -> Result<Arrival, Stop> {
        if !self.seen.insert(hash(step)) {
            return Ok(Arrival::Repeat);
        }
        self.latest = Point {
            number: self.latest.number + 1,
            trail: hash((self.latest.trail, steady)) as u32,
        };
        match self.plan.0.get(self.struck) {
            Some(&(point, fault)) if point == self.latest => {
                self.struck += 1;
                self.forget();
                Ok(Arrival::Struck(fault))
            }
            Some((point, _)) if point.number <= self.latest.number => Err(Stop::Diverged),
            _ => Ok(Arrival::Calm),
        }
    }

    /// The state has changed, so no step repeats an earlier one.
    pub(super) fn forget(&mut self) {
        self.seen.clear();
    }

    /// Offers a fault at the latest point.
    pub(super) fn offer(&mut self, fault: Fault) {
        if self.is_played_out() {
            self.offers.push((self.latest, fault));
        }
    }

    pub(super) fn is_played_out(&self) -> bool {
        self.struck == self.plan.0.len()
    }

    pub(super) fn passed(&self) -> usize {
        self.latest.number
    }

    pub(super) fn struck(&self) -> &[(Point, Fault)] {
        &self.plan.0[..self.struck]
    }
}
