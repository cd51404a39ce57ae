//! Sources that break their contract.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::stream;
use tenure::backend::{Error, ListRequest, Page, Source, Watch, WatchRequest};
use tenure::informer::{self, Informer};

use crate::support::*;

/// Lists nothing at one version, or panics. Its watches end at once.
#[derive(Clone)]
struct Odd {
    version: Option<&'static str>,
    watches: Arc<AtomicU32>,
}

impl Source for Odd {
    type Object = Widget;

    fn describe(&self) -> String {
        "odd".to_owned()
    }

    async fn list(&self, _: ListRequest) -> Result<Page<Widget>, Error> {
        let version = self.version.expect("no version");
        Ok(Page::new(Vec::new(), version.into(), None))
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<Widget>, Error> {
        self.watches.fetch_add(1, Ordering::Relaxed);
        Ok(Box::pin(stream::empty()))
    }
}

async fn run(version: Option<&'static str>) -> (Informer<Widget>, u32, String) {
    let watches = Arc::<AtomicU32>::default();
    let source = Odd {
        version,
        watches: Arc::clone(&watches),
    };
    let informer = Informer::builder(source).start().unwrap();
    settle().await;
    let error = informer.last_error().unwrap().to_string();
    (informer, watches.load(Ordering::Relaxed), error)
}

#[tokio::test(start_paused = true)]
async fn watches_that_end_at_once_are_backed_off_from() {
    let (informer, watches, error) = run(Some("opaque")).await;
    assert!((7..=12).contains(&watches), "{watches}");
    assert_eq!(error, "the server ended the watch at once");
    assert_eq!(informer.wait_for_version(&"opaque".into()).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn no_watch_starts_from_a_version_that_means_any() {
    for version in ["", "0"] {
        let (informer, watches, error) = run(Some(version)).await;
        assert_eq!((informer.is_synced(), watches), (false, 0));
        assert!(error.contains("from which no watch resumes"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_source_is_reported_and_leaves_nobody_waiting() {
    let (informer, _, error) = run(None).await;
    assert_eq!(error, "the source panicked: no version");
    assert_eq!(
        informer.wait_for_sync().await,
        Err(informer::Error::ShutDown)
    );
}
