//! The shape that every protocol's decisions have.
//!
//! A [`Machine`] has no I/O, clock, randomness or lock. A driver feeds it in production, and a
//! model feeds the same code every input that a hostile world allows.

mod request_id;
mod time;
mod visit;

#[allow(deprecated)]
pub use request_id::{RequestId, RequestIds};
pub use tenure_derive::Visit;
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
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Failure {
    /// It had no effect, and never will.
    Rejected,
    /// It may have landed, or may land later, even after its sender has died.
    Unknown,
}
