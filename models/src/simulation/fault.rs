//! A run is named by its deviations from the run with no fault.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Fault {
    // At a request or a call.
    CrashAfter,
    CrashBefore,
    Refuse,
    LoseReply,
    LandLate,
    Swap,
    Slow,
    /// The user does not wait for rest. It is also offered at a restart.
    Hurry,
    // At a watch event. Those that go `Across` last through the user's next step.
    Hold,
    HoldAcross,
    Gap,
    GapAcross,
    /// At a write of the user: the controllers act first.
    Pause,
    // At rest, for one process.
    Restart(usize),
    Down(usize),
    /// It restarts, and lists are served as they were before a change, by its number.
    Rewind(usize, usize),
}

const PLAIN: [(Fault, &str); 13] = [
    (Fault::CrashAfter, "crash-after"),
    (Fault::CrashBefore, "crash-before"),
    (Fault::Refuse, "refuse"),
    (Fault::LoseReply, "lose-reply"),
    (Fault::LandLate, "land-late"),
    (Fault::Swap, "swap"),
    (Fault::Slow, "slow"),
    (Fault::Hurry, "hurry"),
    (Fault::Hold, "hold"),
    (Fault::HoldAcross, "hold-across"),
    (Fault::Gap, "gap"),
    (Fault::GapAcross, "gap-across"),
    (Fault::Pause, "pause"),
];

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restart(who) => write!(f, "restart-{who}"),
            Self::Down(who) => write!(f, "down-{who}"),
            Self::Rewind(who, change) => write!(f, "rewind-{who}-{change}"),
            _ => (PLAIN.iter().filter(|(fault, _)| fault == self))
                .try_for_each(|(_, name)| f.write_str(name)),
        }
    }
}

impl Fault {
    fn parse(text: &str) -> Option<Self> {
        match text.split('-').collect::<Vec<_>>()[..] {
            ["restart", who] => Some(Self::Restart(who.parse().ok()?)),
            ["down", who] => Some(Self::Down(who.parse().ok()?)),
            ["rewind", who, change] => Some(Self::Rewind(who.parse().ok()?, change.parse().ok()?)),
            _ => Some(PLAIN.iter().find(|(_, name)| *name == text)?.0),
        }
    }
}

/// A place where a fault can strike.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Point {
    pub(super) number: usize,
    /// A hash of the points up to this one, by which a replay knows that it came the same way.
    pub(super) trail: u32,
}

/// The faults of one run, in order.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Plan(pub(super) Vec<(Point, Fault)>);

impl Plan {
    pub(super) fn and(&self, next: (Point, Fault)) -> Self {
        Self(self.0.iter().copied().chain([next]).collect())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = (self.0.iter())
            .map(|(Point { number, trail }, fault)| format!("{number}.{fault}.{trail:x}"));
        match faults.collect::<Vec<_>>().join(",").as_str() {
            "" => f.write_str("no-fault"),
            text => f.write_str(text),
        }
    }
}

impl FromStr for Plan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let placed = |part: &str| match part.split('.').collect::<Vec<_>>()[..] {
            [number, fault, trail] => {
                let number = number.parse().ok()?;
                let trail = u32::from_str_radix(trail, 16).ok()?;
                Some((Point { number, trail }, Fault::parse(fault)?))
            }
            _ => None,
        };
        (text.split(',').filter(|part| *part != "no-fault"))
            .map(|part| placed(part).ok_or_else(|| format!("{part:?} names no fault")))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_plan_is_read_back_from_its_text() {
        let others = [Fault::Restart(1), Fault::Down(2), Fault::Rewind(1, 30)];
        let mut plan = Plan::default();
        for (number, fault) in (PLAIN.iter().map(|(fault, _)| *fault).chain(others)).enumerate() {
            assert_eq!(plan.to_string().parse(), Ok(plan.clone()));
            let trail = u32::MAX;
            plan = plan.and((Point { number, trail }, fault));
        }
        assert_eq!(plan.to_string().parse(), Ok(plan));
    }
}
