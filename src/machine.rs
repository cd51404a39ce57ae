//! The shape that every protocol's decisions have.
//!
//! A [`Machine`] has no I/O, clock, randomness or lock. A driver feeds it in production, and a
//! model feeds the same code every input that a hostile world allows.

mod time;
mod visit;

pub use time::{ParseTimeError, Time};
pub use visit::{Series, Visit, Visitor};

/// A pure state machine: inputs and the time go in, and effects come out as data.
pub trait Machine {
    /// A watch event, a reply, a timer or a caller's request.
    type Input;
    /// Something for the driver to do.
    type Effect;

    /// Takes one input, and appends to `effects` what must be done about it.
    fn handle(&mut self, now: Time, input: Self::Input, effects: &mut Vec<Self::Effect>);
}

/// Why a request has no answer.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Failure {
    /// It had no effect, and never will.
    Rejected,
    /// It may have landed, or may land later, even after its sender has died.
    Unknown,
}

/// Pairs a reply with its request.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct RequestId(u64);

/// The source of one machine's [`RequestId`]s.
#[doc(hidden)]
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct RequestIds {
    next: u64,
}

impl Default for RequestIds {
    fn default() -> Self {
        Self { next: 1 }
    }
}

impl RequestIds {
    pub fn issue(&mut self) -> RequestId {
        self.next += 1;
        RequestId(self.next - 1)
    }
}

impl Visit for RequestId {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        visitor.number(Series::Request, &mut self.0);
    }
}

impl Visit for RequestIds {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        visitor.counter(Series::Request, &mut self.next);
    }
}
