use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use educe::Educe;

type OnProgress = Arc<dyn Fn(&str, usize) + Send + Sync>;

/// When a search gives up. A clone shares the count of [`visited`](Self::visited) states.
#[derive(Clone, Educe)]
#[educe(Debug)]
pub struct Limits {
    pub(crate) max_states: usize,
    pub(crate) fail_fast: bool,
    pub(crate) visited: Arc<AtomicUsize>,
    pub(crate) progress_interval: Duration,
    #[educe(Debug(ignore))]
    pub(crate) on_progress: OnProgress,
    /// The name of the check that is being searched.
    pub(crate) check: String,
}

impl Default for Limits {
    /// Five million states, which take one to two GiB, and a line on standard error every 10 s.
    fn default() -> Self {
        Self {
            max_states: 5_000_000,
            fail_fast: false,
            visited: Arc::default(),
            progress_interval: Duration::from_secs(10),
            // `cargo test` would hold back what `eprintln!` writes.
            on_progress: Arc::new(|check, states| {
                _ = writeln!(
                    std::io::stderr(),
                    "{check}: still searching, at {states} states"
                );
            }),
            check: String::new(),
        }
    }
}

impl Limits {
    /// Stops a search as incomplete once it has more states than this.
    #[must_use]
    pub fn max_states(mut self, states: usize) -> Self {
        // The graph numbers its nodes with 32 bits.
        self.max_states = states.min(u32::MAX as usize / 2);
        self
    }

    /// Stops a search at the first state that breaks a safety property.
    #[must_use]
    pub fn fail_fast(mut self, fail_fast: bool) -> Self {
        self.fail_fast = fail_fast;
        self
    }

    /// Replaces the progress line: after each `interval` of a search, `report` gets the name of the
    /// check and the number of states that the search has found.
    #[must_use]
    pub fn on_progress(
        mut self,
        interval: Duration,
        report: impl Fn(&str, usize) + Send + Sync + 'static,
    ) -> Self {
        (self.progress_interval, self.on_progress) = (interval, Arc::new(report));
        self
    }

    /// How many states the searches within these limits have visited, for a progress line.
    pub fn visited(&self) -> usize {
        self.visited.load(Ordering::Relaxed)
    }
}
