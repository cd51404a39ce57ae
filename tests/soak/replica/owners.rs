//! Collects by owner reference, on every kind that the server has.

use tenure::Resource;
use tenure::backend::kube::Api;
use tenure::backend::{Cluster, Discovery, Error, Served, Warning};
use tenure::owners::{Collector, Config};

use super::{Orders, PAGE_SIZE, REQUEST_TIMEOUT, backoff, client};
use crate::places::PART_NAMES;

pub async fn run(orders: &Orders) {
    let config = Config::default()
        // The parts fill more than a page, and the built-in kinds mostly do not.
        .with_page_size(PAGE_SIZE * 2)
        .with_request_timeout(REQUEST_TIMEOUT * 2)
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

/// The planted bug: lists and watches that leave out every other part, from this one on. The two
/// replicas miss different halves, or those parts would stay for good and the graph would go still.
#[derive(Clone)]
struct HalfBlind(kube::Client, u8);

impl Cluster for HalfBlind {
    type Api = Api<Resource>;

    async fn discover(&self) -> Result<Discovery, Error> {
        self.0.discover().await
    }

    fn metadata(&self, served: &Served, namespace: Option<&str>) -> Self::Api {
        let hidden = (self.1..PART_NAMES)
            .step_by(2)
            .map(|it| format!("metadata.name!=part-{it}"));
        let selector = Vec::from_iter(hidden).join(",");
        self.0.metadata(served, namespace).with_fields(&selector)
    }

    async fn warn(&self, warning: &Warning) -> Result<(), Error> {
        self.0.warn(warning).await
    }
}
