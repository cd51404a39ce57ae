use std::fmt;

use tenure::machine::Series;

/// Something that the world does to requests and processes. Each spends one from the budget.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// A process loses its memory and starts again. The writes that it had sent may still land.
    Crash,
    /// A sender gives up on a request. A write may land at any later time, or never.
    Timeout,
    /// A write lands, and its sender hears nothing.
    LostReply,
    /// A request is turned away, with no effect.
    Rejection,
    /// A client library sends a write twice, and its caller hears only of the second.
    Resend,
}

impl Fault {
    /// Every fault of a client that does not retry on its own.
    pub const USUAL: &[Self] = &[Self::Crash, Self::Timeout, Self::LostReply, Self::Rejection];
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Crash => "crash",
            Self::Timeout => "timeout with a late write",
            Self::LostReply => "lost reply",
            Self::Rejection => "rejection",
            Self::Resend => "hidden resend",
        })
    }
}

/// How one series of IDs is renumbered after each step, so that a loop closes.
///
/// Every check compares random runs with and without it, and fails if they differ.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Numbering {
    /// Not at all: the scenario bounds the numbers.
    Keep,
    /// By rank, which keeps their order but not their distance.
    Rank,
    /// As they are met, which keeps only equality, and merges the most states.
    FirstUse,
}

/// What makes a model finite, and what it takes for granted. The default has no faults, no user
/// actions and no time.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub(crate) faults: u8,
    pub(crate) kinds: Vec<Fault>,
    pub(crate) user_actions: u8,
    pub(crate) horizon: u8,
    numbering: Vec<(Series, Numbering)>,
    sizes: Vec<String>,
    assumptions: Vec<String>,
}

impl Bounds {
    /// No faults, no user actions and no time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows so many faults in all, of these kinds and of the scenario's own.
    #[must_use]
    pub fn faults(mut self, budget: u8, kinds: &[Fault]) -> Self {
        self.faults = budget;
        self.kinds = kinds.to_vec();
        self
    }

    /// Allows so many steps of [`Steps::user`](crate::Steps::user).
    #[must_use]
    pub fn user_actions(mut self, budget: u8) -> Self {
        self.user_actions = budget;
        self
    }

    /// Lets time pass. A time stops ageing once it is so many [`TICK`](crate::TICK)s old, which
    /// must be enough for every comparison that is made with it.
    #[must_use]
    pub fn horizon(mut self, ticks: u8) -> Self {
        self.horizon = ticks;
        self
    }

    /// Overrides the default: versions by rank, attempts kept, and the rest by first use.
    #[must_use]
    pub fn numbering(mut self, series: Series, numbering: Numbering) -> Self {
        self.numbering.push((series, numbering));
        self
    }

    /// States a bound that the scenario keeps itself, such as "2 keys".
    #[must_use]
    pub fn size(mut self, size: impl Into<String>) -> Self {
        self.sizes.push(size.into());
        self
    }

    /// States an assumption.
    #[must_use]
    pub fn assuming(mut self, assumption: impl Into<String>) -> Self {
        self.assumptions.push(assumption.into());
        self
    }

    /// The stated assumptions.
    pub fn assumptions(&self) -> &[String] {
        &self.assumptions
    }

    pub(crate) fn numbering_of(&self, series: Series) -> Numbering {
        let chosen = self.numbering.iter().rfind(|(other, _)| *other == series);
        match (chosen, series) {
            (Some((_, numbering)), _) => *numbering,
            (None, Series::Version) => Numbering::Rank,
            (None, Series::Attempt) => Numbering::Keep,
            (None, _) => Numbering::FirstUse,
        }
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |number: u8, noun: &str| match number {
            0 => format!("no {noun}s"),
            1 => format!("1 {noun}"),
            _ => format!("{number} {noun}s"),
        };
        for size in &self.sizes {
            write!(f, "{size}; ")?;
        }
        if self.user_actions > 0 {
            write!(f, "{}; ", count(self.user_actions, "user action"))?;
        }
        f.write_str(&count(self.faults, "fault"))?;
        if self.faults > 0 && !self.kinds.is_empty() {
            let kinds: Vec<_> = self.kinds.iter().map(Fault::to_string).collect();
            write!(f, " ({})", kinds.join(", "))?;
        }
        Ok(())
    }
}
