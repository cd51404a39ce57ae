//! Sources that break their contract.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::stream;
use tenure::backend::{
    ContinueToken, Error, ListRequest, Page, Source, Watch, WatchEvent, WatchRequest,
};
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

/// Every list is the same first page, or else every watch brings one bookmark and ends.
#[derive(Clone, Default)]
struct Repeater {
    drops_tokens: bool,
    bookmark: Option<fn(u32) -> u32>,
    requests: Arc<AtomicU32>,
}

impl Repeater {
    fn count(&self) -> u32 {
        let count = self.requests.fetch_add(1, Ordering::Relaxed);
        assert!(count < 300, "a hot loop");
        count
    }
}

impl Source for Repeater {
    type Object = Widget;

    fn describe(&self) -> String {
        "repeater".to_owned()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<Widget>, Error> {
        self.count();
        let next = (self.drops_tokens && request.limit > 0).then(|| ContinueToken::new("more"));
        let item = Ok(Widget::new(&key("a"), Body::default()));
        Ok(Page::new(vec![item], "1".into(), next))
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<Widget>, Error> {
        let Some(version) = self.bookmark.map(|bookmark| bookmark(self.count())) else {
            return Ok(Box::pin(stream::pending()));
        };
        let bookmark = WatchEvent::Bookmark(version.to_string().as_str().into());
        Ok(Box::pin(stream::iter([Ok(bookmark)])))
    }
}

#[tokio::test(start_paused = true)]
async fn watches_that_bring_one_event_and_end_are_no_hot_loop() {
    let versions: [fn(u32) -> u32; 3] = [|_| 1, |count| 1 + count % 2, |count| 1 + count];
    for bookmark in versions.map(Some) {
        let source = Repeater {
            bookmark,
            ..Repeater::default()
        };
        let informer = Informer::builder(source.clone()).start().unwrap();
        settle().await;
        assert!(informer.is_synced());
        assert!((7..=260).contains(&source.count()));
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_proxy_that_drops_tokens_the_list_is_read_in_one_reply() {
    let source = Repeater {
        drops_tokens: true,
        ..Repeater::default()
    };
    let informer = Informer::builder(source.clone()).start().unwrap();
    settle().await;
    assert_eq!((informer.is_synced(), source.count()), (true, 5));
}
