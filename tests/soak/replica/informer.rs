//! Mirrors the parts, and says what its cache and its subscriber hold.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use tenure::Object;
use tenure::backend::kube::Api;
use tenure::backend::{Error, ListRequest, Page, Source, Watch, WatchEvent, WatchRequest};
use tenure::informer::{Event, Informer};

use super::{Document, Orders, api, client, informer_config, millis};
use crate::places::{Journal, PARTS};

pub async fn run(orders: &Orders, journal: &Journal) {
    let parts = api(&client().await, PARTS);
    let config = informer_config().with_streaming_list(fastrand::bool());
    let informer = match orders.is_planted() {
        true => Informer::builder(DeafToDeletes(parts))
            .config(config)
            .start(),
        false => Informer::builder(parts).config(config).start(),
    };
    let informer = informer.unwrap();
    let (mut events, mut told) = (informer.subscribe(), BTreeMap::new());
    loop {
        tokio::time::sleep(millis(300)).await;
        while let Some(event) = events.next().now_or_never() {
            match event.expect("the informer runs") {
                Event::Added(part) | Event::Updated { new: part, .. } => {
                    told.insert(part.key(), part);
                }
                Event::Deleted { object, .. } => _ = told.remove(&object.key()),
                _ => {}
            }
        }
        let Some(version) = informer.version() else {
            continue;
        };
        let statement = json!({
            "replica": orders.name,
            "version": version.to_string().parse::<Value>().unwrap(),
            "cache": versions(&informer.list()),
            "subscriber": versions(told.values()),
        });
        journal.say("mirror", statement).await;
    }
}

/// A version is a revision of etcd, so it tells the object too.
fn versions<'a>(parts: impl IntoIterator<Item = &'a Arc<Document>>) -> Vec<i64> {
    let version = |part: &Arc<Document>| part.version().to_string().parse().unwrap();
    parts.into_iter().map(version).collect()
}

/// The planted bug: a watch that passes over deletes.
#[derive(Clone)]
struct DeafToDeletes(Api<Document>);

impl Source for DeafToDeletes {
    type Object = Document;

    fn describe(&self) -> String {
        self.0.describe()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<Document>, Error> {
        self.0.list(request).await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<Document>, Error> {
        let events = self.0.watch(request).await?;
        let heard = events.filter(|event| ready(!matches!(event, Ok(WatchEvent::Deleted(_)))));
        Ok(Box::pin(heard))
    }
}
