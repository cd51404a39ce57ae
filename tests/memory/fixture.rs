use std::time::Duration;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tenure::backend::memory::{Api, Cluster};
use tenure::backend::{Error, ErrorKind, Kind, Source, Watch, WatchEvent, WatchRequest};
use tenure::{Key, Object, Resource};

pub type Json = Resource<Value>;

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn kind() -> Kind {
    Kind::namespaced("test.dev/v1", "Widget")
}

pub fn setup() -> (Cluster, Api<Json>) {
    let cluster = Cluster::new();
    let api = cluster.api(&kind());
    (cluster, api)
}

pub fn key(name: &str) -> Key {
    Key::namespaced("default", name)
}

pub fn widget(name: &str) -> Json {
    Json::new(&key(name), json!({}))
}

pub fn names(api: &Api<Json>) -> Vec<String> {
    let objects = api.direct().list().unwrap().into_iter();
    objects.map(|object| object.metadata.name).collect()
}

pub fn cause<T>(result: Result<T, Error>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

/// A watch from now, for an hour.
pub async fn watch(api: &Api<Json>) -> Watch<Json> {
    let request = WatchRequest::new(Some(api.direct().version()), HOUR);
    api.watch(request).await.unwrap()
}

/// The next event, in a word or two.
pub async fn next(watch: &mut Watch<Json>) -> String {
    match watch.next().await {
        Some(Ok(WatchEvent::Applied(Ok(object)))) => format!("applied {}", object.name()),
        Some(Ok(WatchEvent::Deleted(Ok(object)))) => format!("deleted {}", object.name()),
        Some(Ok(event)) => format!("{event:?}"),
        Some(Err(error)) => format!("{:?}", error.kind()),
        None => "end".to_owned(),
    }
}
