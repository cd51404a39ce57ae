//! Makes states that differ only in their IDs equal, and ages their times.

use smallvec::SmallVec;
use tenure::machine::{Series, Time, Visit, Visitor};

use super::{NOW, TICK};
use crate::{Bounds, Numbering};

const SERIES: usize = Series::ALL.len();

#[derive(Clone, Copy)]
pub(super) struct Renumbering([Numbering; SERIES]);

impl Renumbering {
    pub(super) fn new(bounds: &Bounds) -> Self {
        Self(Series::ALL.map(|series| bounds.numbering_of(series)))
    }

    pub(super) fn apply(self, value: &mut impl Visit) {
        let mut pass = Pass {
            numbering: self.0,
            met: Default::default(),
            rewriting: false,
        };
        value.visit(&mut pass);
        for (met, numbering) in pass.met.iter_mut().zip(self.0) {
            if numbering == Numbering::Rank {
                met.sort_unstable();
            }
        }
        pass.rewriting = true;
        value.visit(&mut pass);
    }
}

/// The first pass gathers the numbers in use, and the second replaces each by its place.
struct Pass {
    numbering: [Numbering; SERIES],
    met: [SmallVec<[u64; 12]>; SERIES],
    rewriting: bool,
}

impl Visitor for Pass {
    fn number(&mut self, series: Series, value: &mut u64) {
        if *value == 0 || self.numbering[series as usize] == Numbering::Keep {
            return;
        }
        let met = &mut self.met[series as usize];
        match met.iter().position(|other| other == value) {
            Some(place) if self.rewriting => *value = place as u64 + 1,
            Some(_) => {}
            None => met.push(*value),
        }
    }

    fn counter(&mut self, series: Series, next: &mut u64) {
        if self.rewriting && self.numbering[series as usize] != Numbering::Keep {
            *next = self.met[series as usize].len() as u64 + 1;
        }
    }

    fn cursor(&mut self, series: Series, position: &mut u64) {
        match self.numbering[series as usize] {
            Numbering::FirstUse => *position = 0,
            _ => self.number(series, position),
        }
    }

    fn time(&mut self, _: &mut Time) {}
}

/// Makes every time one tick older, up to the horizon if there is one.
pub(super) fn age(value: &mut impl Visit, horizon: Option<u8>) {
    let oldest = horizon.map(|ticks| NOW - TICK * u32::from(ticks));
    value.visit(&mut Ageing { oldest });
}

struct Ageing {
    oldest: Option<Time>,
}

impl Visitor for Ageing {
    fn number(&mut self, _: Series, _: &mut u64) {}

    fn counter(&mut self, _: Series, _: &mut u64) {}

    fn cursor(&mut self, _: Series, _: &mut u64) {}

    fn time(&mut self, time: &mut Time) {
        if self.oldest.is_none_or(|oldest| *time > oldest) {
            *time = *time - TICK;
        }
    }
}
