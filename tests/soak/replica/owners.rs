//! Collects by owner reference, on every kind that the server has.

use tenure::backend::{self, Cluster, Discovery, Error, ListRequest, Page, Patch, Preconditions};
use tenure::backend::{Propagation, Served, Source, Warning, Watch, WatchRequest, kube::Api};
use tenure::owners::{Collector, Config};
use tenure::{Key, Resource};

use super::{Orders, PAGE_SIZE, REQUEST_TIMEOUT, WATCH_TIMEOUT, backoff, client};
use crate::places::PART_NAMES;

pub async fn run(orders: &Orders) {
    let config = Config::default()
        // The parts fill more than a page, and the built-in kinds mostly do not.
        .with_page_size(PAGE_SIZE * 2)
        .with_request_timeout(REQUEST_TIMEOUT * 2)
        // It has a watch, and so a connection, for each of some sixty kinds.
        .with_watch_timeout(WATCH_TIMEOUT * 5)
        .with_backoff(backoff());
    let client = client().await;
    let collector = match orders.is_planted() {
        true => Collector::builder(HalfBlind(client, orders.name.ends_with('1').into()))
            .config(config)
            .start(),
        false => Collector::builder(client).config(config).start(),
    };
    let _collector = collector.unwrap();
    std::future::pending().await
}

/// The planted bug: an owner that the watches miss counts as absent. They miss every other part, from
/// this one on. Each replica misses another half, so that no part stays for good.
#[derive(Clone)]
struct HalfBlind(kube::Client, u8);

impl Cluster for HalfBlind {
    type Api = FindsNothing;

    async fn discover(&self) -> Result<Discovery, Error> {
        self.0.discover().await
    }

    fn metadata(&self, served: &Served, namespace: Option<&str>) -> Self::Api {
        let hidden = (self.1..PART_NAMES)
            .step_by(2)
            .map(|it| format!("metadata.name!=part-{it}"));
        let selector = Vec::from_iter(hidden).join(",");
        FindsNothing(self.0.metadata(served, namespace).with_fields(&selector))
    }

    async fn warn(&self, warning: &Warning) -> Result<(), Error> {
        self.0.warn(warning).await
    }
}

#[derive(Clone)]
struct FindsNothing(Api<Resource>);

impl Source for FindsNothing {
    type Object = Resource;

    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<Resource>, Error> {
        self.0.list(request).await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<Resource>, Error> {
        self.0.watch(request).await
    }
}

impl backend::Api for FindsNothing {
    async fn get(&self, _: &Key) -> Result<Option<Resource>, Error> {
        Ok(None)
    }

    async fn create(&self, object: &Resource) -> Result<Resource, Error> {
        self.0.create(object).await
    }

    async fn patch(
        &self,
        key: &Key,
        only: &Preconditions,
        patch: &Patch,
    ) -> Result<Resource, Error> {
        self.0.patch(key, only, patch).await
    }

    async fn delete(&self, key: &Key, only: &Preconditions, how: Propagation) -> Result<(), Error> {
        self.0.delete(key, only, how).await
    }
}
