//! Reads what a census asks for, without paging through a large kind where that can be helped.
//!
//! A consistent list of one object says which version a whole list would have had. A cache that has
//! every change up to that version is as good as the list.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::machine::Census;
use super::machine::wire::{self, Catalog, Real, Snapshot};
use super::requests::{Id, Object, Requests};
use crate::backend::{Cluster, Error, Served, Source, WatchEvent, WatchRequest};
use crate::informer::Informer;
use crate::{Object as _, Resource, Version};

/// How many kinds are listed at once.
const PARALLEL_LISTS: usize = 4;
/// About what a list costs. A census waits as long for a cache as the list would take.
const TIME_PER_OBJECT: Duration = Duration::from_micros(100);
/// The time for changes that are already on their way.
const GRACE: Duration = Duration::from_millis(100);
/// A server sends a bookmark two seconds before a watch ends.
const SHORT_WATCH: Duration = Duration::from_secs(3);

type Cache = Informer<Resource>;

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
            match cache.map(|(_, cache)| (cache, held(cache, namespace).count())) {
                Some((cache, size)) if size > self.config.page_size as usize => {
                    let size = u32::try_from(size).unwrap_or(u32::MAX);
                    let patience = GRACE + patience + TIME_PER_OBJECT * size;
                    long.push(async move {
                        let fresh = timeout(patience, self.catch_up(served, namespace, cache));
                        let cache = matches!(fresh.await, Ok(Some(()))).then_some(cache);
                        (served, namespace, cache)
                    });
                }
                _ => short.push((served, namespace)),
            }
        }
        let (mut found, mut paged) = (Vec::new(), false);
        for (served, namespace, cache) in join_all(long).await {
            if let Some(cache) = cache {
                let cached = held(cache, namespace).filter(|object| wanted(object));
                found.extend(cached.map(|object| Snapshot::new(&served.kind, object)));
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

    /// Waits until a cache holds every write that finished before this call. `None` if that cannot
    /// be known.
    async fn catch_up(
        &self,
        served: &Served,
        namespace: Option<&str>,
        cache: &Cache,
    ) -> Option<()> {
        let now = self.probe(served, namespace).await.ok()?;
        // Zero means "any" to a server, and every cache is past it.
        now.number().filter(|number| *number > 0)?;
        reach(&self.cluster.metadata(served, namespace), cache, &now).await?;
        cache.undecodable().is_empty().then_some(())
    }
}

/// What a cache holds of one namespace, or of all.
fn held(cache: &Cache, namespace: Option<&str>) -> impl Iterator<Item = Arc<Resource>> {
    (cache.list().into_iter()).filter(move |it| namespace.is_none() || it.namespace() == namespace)
}

/// Waits until the cache has every change of `source` up to a version.
///
/// All kinds share one series of versions, so the cache of a quiet kind stays behind until its next
/// bookmark, a minute away. A short watch gets one within a second or two.
async fn reach(
    source: &impl Source<Object = Resource>,
    cache: &Cache,
    version: &Version,
) -> Option<()> {
    let by_bookmark = async {
        sleep(GRACE).await;
        loop {
            let next = Instant::now() + Duration::from_secs(1);
            match last_change(source, cache.version()?, version).await {
                Ok(Some(last)) => return cache.wait_for_version(&last).await.ok(),
                Ok(None) => sleep_until(next).await,
                Err(_) => pending().await,
            }
        }
    };
    tokio::select! {
        biased;
        reached = cache.wait_for_version(version) => reached.ok(),
        reached = by_bookmark => reached,
    }
}

/// The version of the last change after `from`, or `from` itself, if a bookmark shows that no other
/// came before `until`.
async fn last_change(
    source: &impl Source<Object = Resource>,
    mut from: Version,
    until: &Version,
) -> Result<Option<Version>, Error> {
    let mut events = (source.watch(WatchRequest::new(Some(from.clone()), SHORT_WATCH))).await?;
    while let Some(event) = events.try_next().await? {
        match event {
            WatchEvent::Applied(item) | WatchEvent::Deleted(item) => from = item?.version(),
            WatchEvent::Bookmark(at) => return Ok((at >= *until).then_some(from)),
            WatchEvent::ListEnd(_) => break,
        }
    }
    Ok(None)
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use super::*;
    use crate::Key;
    use crate::backend::{Kind, ListRequest, Page, Watch, memory};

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
        let (source, version) = (Bookmarked(nodes, bookmark), "1000".into());
        let reached = timeout(Duration::from_secs(60), reach(&source, &cache, &version)).await;
        reached.ok().flatten().map(|()| cache.len())
    }

    #[tokio::test(start_paused = true)]
    async fn a_bookmark_vouches_for_a_cache_once_that_has_the_changes_before_it() {
        assert_eq!(held_on_reaching("1000", 0).await, Some(0));
        assert_eq!(held_on_reaching("1001", 2).await, Some(2));
        assert_eq!(held_on_reaching("999", 0).await, None);
    }
}
