use std::cell::Cell;

use tokio::time::Instant;

use crate::machine::Time;

/// Where a driver gets the time that it gives to its machine. The backend supplies it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Option<(Time, Instant)>,
}

thread_local! {
    static STAND_IN: Cell<Option<(Time, Instant)>> = const { Cell::new(None) };
}

impl Clock {
    /// The system's wall clock.
    pub const fn system() -> Self {
        Self { origin: None }
    }

    /// A clock that reads `now` at this moment and then follows tokio's, paused or not.
    pub fn starting_at(now: Time) -> Self {
        Self {
            origin: Some((now, Instant::now())),
        }
    }

    /// The current time.
    pub fn now(&self) -> Time {
        match self.origin.or_else(|| STAND_IN.get()) {
            Some((time, instant)) => time + instant.elapsed(),
            None => Time::from_timestamp(jiff::Timestamp::now()),
        }
    }

    /// Makes [`Clock::system`] read this clock, on this thread, while `act` runs. A simulation uses
    /// it to put an unmodified controller in virtual time.
    #[doc(hidden)]
    pub fn stand_in_for_system<T>(self, act: impl FnOnce() -> T) -> T {
        struct Restore(Option<(Time, Instant)>);
        impl Drop for Restore {
            fn drop(&mut self) {
                STAND_IN.set(self.0);
            }
        }
        let _restore = Restore(STAND_IN.replace(self.origin));
        act()
    }

    /// Sleeps until the clock reads `deadline`, even if it is set back meanwhile.
    pub(crate) async fn sleep_until(&self, deadline: Time) {
        loop {
            let left = deadline.since(self.now());
            if left.is_zero() {
                return;
            }
            tokio::time::sleep(left).await;
        }
    }
}
