use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::Mutex;

/// Lets at most `limit` callers pass in any span of `interval`.
#[derive(Debug)]
pub(crate) struct RateLimit {
    limit: usize,
    interval: Duration,
    passed: Mutex<VecDeque<Instant>>,
}

impl RateLimit {
    pub(crate) fn new(limit: u32, interval: Duration) -> Self {
        Self {
            limit: limit as usize,
            interval,
            passed: Mutex::default(),
        }
    }

    /// Waits for a turn. A cancelled wait uses none up.
    pub(crate) async fn pass(&self) {
        while let Some(wait) = self.try_pass(true) {
            tokio::time::sleep(wait).await;
        }
    }

    /// Waits until [`Self::pass`] would not, and uses no turn.
    pub(crate) async fn ready(&self) {
        while let Some(wait) = self.try_pass(false) {
            tokio::time::sleep(wait).await;
        }
    }

    /// Passes, or tells how long to wait.
    fn try_pass(&self, counts: bool) -> Option<Duration> {
        let now = Instant::now();
        let mut passed = self.passed.lock();
        let expired = passed.partition_point(|at| now - *at >= self.interval);
        passed.drain(..expired);
        match passed.front() {
            Some(oldest) if passed.len() >= self.limit => Some(self.interval - (now - *oldest)),
            _ => {
                passed.extend(counts.then_some(now));
                None
            }
        }
    }
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_span_holds_more_than_the_limit() {
        let (limit, start) = (RateLimit::new(2, Duration::from_secs(10)), Instant::now());
        limit.pass().await;
        tokio::time::sleep(Duration::from_secs(9)).await;
        for second in [9, 10, 19, 20] {
            limit.pass().await;
            assert_eq!(start.elapsed().as_secs(), second);
        }
    }
}
