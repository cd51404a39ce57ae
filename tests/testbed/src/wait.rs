use std::time::{Duration, Instant};

/// Long enough for a busy machine. A test that passes never waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `holds` is true, and panics with `what` if that takes two minutes.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually_some(what, async || holds().await.then_some(())).await;
}

/// Waits until `probe` gives a value, and panics with `what` if that takes two minutes.
pub async fn eventually_some<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Ok(Some(value)) = tokio::time::timeout(PATIENCE, probe()).await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting: {what}");
        let pause =
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200));
        tokio::time::sleep(pause).await;
    }
}
