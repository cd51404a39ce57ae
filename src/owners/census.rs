//! Reads what a census asks for, without paging through a large kind where that can be helped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep_until, timeout};

use super::machine::Census;
use super::machine::wire::{self, Catalog, CatchUp, Real, Snapshot};
use super::requests::{Id, Object, Requests};
use crate::backend::{Cluster, Error, Served, Source};
use crate::informer::Informer;
use crate::{Object as _, Resource};

/// How many kinds are listed at once.
const PARALLEL_LISTS: usize = 4;
/// About what a list costs. A census waits as long for a cache as the list would take.
const TIME_PER_OBJECT: Duration = Duration::from_micros(100);
/// The time for changes that are already on their way.
const GRACE: Duration = Duration::from_millis(100);
/// The least time between two short watches of one kind.
const WATCH_GAP: Duration = Duration::from_secs(1);

type Cache = Informer<Resource>;
type Objects = Vec<Arc<Resource>>;

/// What a census read, and what that cost.
pub(super) struct Listing {
    pub(super) catalog: Catalog,
    pub(super) objects: BTreeMap<Id, Object>,
    /// The time spent on lists.
    pub(super) took: Duration,
    /// Whether one of them had several pages.
    pub(super) paged: bool,
}

impl<C: Cluster> Requests<C> {
    /// Reads the objects that name one of the census's subjects.
    pub(super) async fn take_census(
        &self,
        census: &Census<Real>,
        caches: &[(Served, Cache)],
        patience: Duration,
    ) -> Result<Listing, Error> {
        let catalog = self.discover().await?;
        let subjects: HashSet<_> = census.subjects().collect();
        let wanted = |it: &Resource| wire::names_any::<Real>(it, |uid| subjects.contains(uid));
        let (mut short, mut long) = (Vec::new(), Vec::new());
        for (served, namespace) in catalog.lists(census)? {
            let cache = caches.iter().find(|(watched, _)| watched == served);
            match cache.map(|(_, cache)| (cache, within(namespace, cache.list()).count())) {
                Some((cache, size)) if size > self.config.page_size as usize => {
                    let size = u32::try_from(size).unwrap_or(u32::MAX);
                    let patience = GRACE + patience + TIME_PER_OBJECT * size;
                    let read = timeout(patience, async move {
                        let reached = cache.version()?;
                        let goal =
                            CatchUp::to(self.probe(served, namespace).await.ok()?, &reached)?;
                        let source = self.cluster.metadata(served, namespace);
                        let cached = within(namespace, catch_up(&source, cache, goal).await?);
                        Some(Vec::from_iter(cached.filter(|object| wanted(object))))
                    });
                    long.push(async move { (served, namespace, read.await) });
                }
                _ => short.push((served, namespace)),
            }
        }
        let (mut found, mut paged) = (Vec::new(), false);
        for (served, namespace, read) in join_all(long).await {
            if let Ok(Some(cached)) = read {
                found.extend(cached.into_iter().map(|it| Snapshot::new(&served.kind, it)));
            } else {
                paged = true;
                short.push((served, namespace));
            }
        }
        let started = self.cluster.clock().now();
        let lists =
            (short.into_iter()).map(|(served, namespace)| self.list(served, namespace, &wanted));
        let listed = stream::iter(Vec::from_iter(lists)).buffer_unordered(PARALLEL_LISTS);
        found.extend(listed.try_concat().await?);
        Ok(Listing {
            objects: found.into_iter().map(Snapshot::into_entry).collect(),
            took: self.cluster.clock().now().since(started),
            catalog,
            paged,
        })
    }
}

/// Those of one namespace, or all.
fn within(namespace: Option<&str>, objects: Objects) -> impl Iterator<Item = Arc<Resource>> {
    (objects.into_iter()).filter(move |it| namespace.is_none() || it.namespace() == namespace)
}

/// Waits until the cache has reached a list of `source`, and reads it if it can stand for that.
async fn catch_up(source: &impl Source, cache: &Cache, mut catch_up: CatchUp) -> Option<Objects> {
    let mut next_watch = Instant::now() + GRACE;
    loop {
        let goal = catch_up.goal().clone();
        let listen = async {
            sleep_until(next_watch).await;
            next_watch = Instant::now() + WATCH_GAP;
            let mut events = source.watch(catch_up.watch(cache.version()?)).await.ok()?;
            while (events.try_next().await.ok()?).is_some_and(|event| catch_up.hear(&event)) {}
            Some(())
        };
        tokio::select! {
            biased;
            _ = cache.wait_for_version(&goal) => break,
            // After a failure, only the cache's own watch is waited for.
            Some(()) = listen => {}
        }
    }
    cache.list_if(|reached, unreadable| catch_up.accepts(reached, unreadable))
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use super::*;
    use crate::Key;
    use crate::backend::{Kind, ListRequest, Page, Watch, WatchEvent, WatchRequest, memory};

    /// A kind whose watches send its changes, and then a bookmark at this version.
    #[derive(Clone)]
    struct Bookmarked(memory::Api<Resource>, &'static str);

    impl Source for Bookmarked {
        type Object = Resource;

        fn describe(&self) -> String {
            self.0.describe()
        }

        async fn list(&self, request: ListRequest) -> Result<Page<Resource>, Error> {
            self.0.list(request).await
        }

        async fn watch(&self, request: WatchRequest) -> Result<Watch<Resource>, Error> {
            let bookmark = Ok(WatchEvent::Bookmark(self.1.into()));
            Ok(Box::pin(
                self.0.watch(request).await?.chain(stream::iter([bookmark])),
            ))
        }
    }

    /// How many objects a cache that lags by 20 s holds once it has reached version 1000.
    async fn held_on_reaching(bookmark: &'static str, unseen: usize) -> Option<usize> {
        let (cluster, kind) = (memory::Cluster::new(), Kind::cluster("v1", "Node"));
        let (nodes, lagging) = (cluster.api(&kind), cluster.connect().api(&kind));
        let cache = Informer::builder(lagging.clone()).start().unwrap();
        cache.wait_for_sync().await.unwrap();
        lagging.faults().set_watch_lag(Duration::from_secs(20));
        for name in 0..unseen {
            let node = Resource::new(&Key::cluster(&name.to_string()), ());
            nodes.direct().create(&node).unwrap();
        }
        let source = Bookmarked(nodes, bookmark);
        let goal = CatchUp::to("1000".into(), &cache.version()?)?;
        let reached = catch_up(&source, &cache, goal);
        Some(timeout(Duration::from_secs(60), reached).await.ok()??.len())
    }

    #[tokio::test(start_paused = true)]
    async fn a_bookmark_vouches_for_a_cache_once_that_has_the_changes_before_it() {
        assert_eq!(held_on_reaching("1000", 0).await, Some(0));
        assert_eq!(held_on_reaching("1001", 2).await, Some(2));
        assert_eq!(held_on_reaching("999", 0).await, None);
    }
}
