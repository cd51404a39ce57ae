#![allow(deprecated)]

use super::Visit;

/// Pairs a reply with its request.
#[doc(hidden)]
#[deprecated(note = "define an ID of your own, with `#[visit(number = Request)]`")]
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct RequestId(#[visit(number = Request)] u64);

/// The source of one machine's [`RequestId`]s.
#[doc(hidden)]
#[deprecated(note = "keep a counter of your own, with `#[visit(counter = Request)]`")]
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct RequestIds {
    #[visit(counter = Request)]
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
