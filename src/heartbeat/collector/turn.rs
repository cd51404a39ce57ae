//! Lets one round run at a time, and a shutdown wait for it.

use crate::sync::Monitor;

#[derive(Debug, Default)]
pub(in crate::heartbeat) struct Turns(Monitor<State>);

#[derive(Debug, Default)]
struct State {
    taken: bool,
    closed: bool,
}

/// Ends when it is dropped, so that a cancelled round blocks no other.
pub(in crate::heartbeat) struct Turn<'a>(&'a Turns);

impl Turns {
    /// Waits for a turn, or gives `None` if [`Self::close`] comes first.
    pub(in crate::heartbeat) async fn take(&self) -> Option<Turn<'_>> {
        let take = |state: &mut State| {
            if state.closed {
                return Some(None);
            }
            let was_taken = std::mem::replace(&mut state.taken, true);
            (!was_taken).then(|| Some(Turn(self)))
        };
        self.0.wait(take).await
    }

    /// Refuses further turns, and waits for the current one to end.
    pub(in crate::heartbeat) async fn close(&self) {
        self.0.update(|state| state.closed = true);
        self.0.wait(|state| (!state.taken).then_some(())).await;
    }

    pub(in crate::heartbeat) async fn closed(&self) {
        self.0.wait(|state| state.closed.then_some(())).await;
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.0.update(|state| state.taken = false);
    }
}
