use tokio::time::Instant;

use crate::machine::Time;

/// Where a driver gets the time that it gives to its machine. The backend supplies it.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    origin: Option<(Time, Instant)>,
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
        match self.origin {
            Some((time, instant)) => time + instant.elapsed(),
            None => Time::from_timestamp(jiff::Timestamp::now()),
        }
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
