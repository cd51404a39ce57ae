//! Who runs, under which bounds.

use super::api::{Key, Mark};
use super::cilium::{Keeps, ReferenceCache};
use super::safeguards::Weakness;

/// One arrangement of holders, collectors and trouble. Times are in ticks.
#[derive(Clone, Copy)]
pub(super) struct Heartbeat {
    pub(super) holders: Holders,
    pub(super) collectors: usize,
    /// Cilium's operator runs in place of our collector.
    pub(super) operator: Option<ReferenceCache>,
    pub(super) keys: Key,
    /// Holder `n` publishes to source `n % sources`.
    pub(super) sources: usize,
    /// The marks that the objects may have at first, or `None` for no objects.
    pub(super) initial: &'static [Option<Mark>],
    pub(super) acquires: u8,
    pub(super) faults: u8,
    pub(super) timeout: u8,
    /// How far the second collector's clock is behind the first's.
    pub(super) skew: u8,
    /// The assumption on time, if there is one.
    pub(super) delays: Option<Delays>,
    /// Otherwise an answer arrives in the step that gives it.
    pub(super) slow_replies: bool,
    /// A collector may restart after any round that it has finished, at no cost in faults.
    pub(super) restarts: bool,
    pub(super) pods_die: bool,
    pub(super) finalizers: bool,
    /// What keeps the first object from being collected.
    pub(super) obstacle: Option<Obstacle>,
    pub(super) dry_run: bool,
    /// Remember births and deletes, for the properties that need them.
    pub(super) audited: bool,
    pub(super) weakness: Option<Weakness>,
}

#[derive(Clone, Copy)]
pub(super) enum Holders {
    Ours(usize),
    Stock {
        count: usize,
        loses_releases: bool,
        keeps: Keeps,
    },
}

/// The most ticks that each of these may take.
#[derive(Clone, Copy)]
pub(super) struct Delays {
    pub(super) mark: u8,
    pub(super) cache: u8,
    pub(super) publish: u8,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Obstacle {
    Refused,
    Undecodable,
}

impl Default for Heartbeat {
    fn default() -> Self {
        Self {
            holders: Holders::Ours(1),
            collectors: 1,
            operator: None,
            keys: 1,
            sources: 1,
            initial: &[None, Some(Mark::None)],
            acquires: 1,
            faults: 0,
            timeout: 0,
            skew: 0,
            delays: None,
            slow_replies: false,
            restarts: false,
            pods_die: false,
            finalizers: false,
            obstacle: None,
            dry_run: false,
            audited: false,
            weakness: None,
        }
    }
}

impl Heartbeat {
    pub(super) fn with_stock_agent(delays: Delays, skew: u8, timeout: u8) -> Self {
        Self {
            holders: Holders::stock(1),
            collectors: if skew > 0 { 2 } else { 1 },
            delays: Some(delays),
            skew,
            timeout,
            ..Self::default()
        }
    }

    pub(super) fn with_obstacle(obstacle: Obstacle) -> Self {
        Self {
            holders: Holders::Ours(0),
            keys: 2,
            initial: &[Some(Mark::None), Some(Mark::At(crate::NOW))],
            acquires: 0,
            faults: 1,
            obstacle: Some(obstacle),
            ..Self::default()
        }
    }

    pub(super) fn lacks(&self, weakness: Weakness) -> bool {
        self.weakness == Some(weakness)
    }
}

impl Holders {
    pub(super) const fn stock(count: usize) -> Self {
        Self::Stock {
            count,
            loses_releases: false,
            keeps: Keeps::PresentAndUnmarked,
        }
    }

    pub(super) fn count(self) -> usize {
        let (Self::Ours(count) | Self::Stock { count, .. }) = self;
        count
    }
}

impl Delays {
    pub(super) const NONE: Self = Self {
        mark: 0,
        cache: 0,
        publish: 0,
    };
    pub(super) const ONE_EACH: Self = Self {
        mark: 1,
        cache: 1,
        publish: 1,
    };
}
