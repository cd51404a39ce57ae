use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// When a search gives up. A clone shares the count of [`visited`](Self::visited) states.
#[derive(Clone, Debug)]
pub struct Limits {
    pub(crate) max_states: usize,
    pub(crate) fail_fast: bool,
    pub(crate) visited: Arc<AtomicUsize>,
}

impl Default for Limits {
    /// Five million states, which take one to two GiB.
    fn default() -> Self {
        Self {
            max_states: 5_000_000,
            fail_fast: false,
            visited: Arc::default(),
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

    /// How many states the searches within these limits have visited, for a progress line.
    pub fn visited(&self) -> usize {
        self.visited.load(Ordering::Relaxed)
    }
}
