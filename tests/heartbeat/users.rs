//! Ties a shared object to the lives of the objects that use it, as `docs/heartbeat.md` shows.

use futures_util::StreamExt;
use serde_json::json;
use tenure::backend::{Kind, Patch, Propagation};
use tenure::heartbeat::Guard;
use tenure::informer::{Event, Informer};
use tenure::{Key, Object, Resource};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use crate::fixture::*;

fn database_kind() -> Kind {
    Kind::namespaced("example.com/v1", "Database")
}

fn pool_of(database: &Json) -> Option<Key> {
    database.body["pool"].as_str().map(key)
}

/// One replica of an operator. It never hears that a database has gone.
fn replica(link: &Link, name: &str) -> JoinHandle<()> {
    let (databases, holder) = (
        link.cluster.api::<Json>(&database_kind()),
        link.holder(name),
    );
    let collector = link
        .collector_builder()
        .references(databases.clone(), pool_of);
    let collector = collector.start().unwrap();
    let mut events = Informer::builder(databases).start().unwrap().subscribe();
    tokio::spawn(async move {
        let _collector = collector;
        while let Some(event) = events.next().await {
            if let Event::Added(database) | Event::Updated { new: database, .. } = event {
                let _pool: Guard<Resource> =
                    holder.acquire(pool_of(&database).unwrap()).await.unwrap();
            }
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_pool_lives_as_long_as_a_database_names_it_whatever_the_replicas_see() {
    let link = Link::new();
    let databases = link.cluster.api::<Json>(&database_kind()).direct();
    let replicas = ["a", "b"].map(|name| replica(&link.connect(), name));
    let database = |name| Key::namespaced("shop", name);
    for (name, pool) in [
        ("one", "blue"),
        ("two", "blue"),
        ("three", "green"),
        ("four", "red"),
    ] {
        databases
            .create(&Json::new(&database(name), json!({"pool": pool})))
            .unwrap();
    }
    sleep(MINUTE).await;
    let blue = link.uid(&key("blue")).unwrap();

    // No process runs for longer than the timeout, and a collector then starts before any holder.
    replicas.iter().for_each(JoinHandle::abort);
    sleep(AGES).await;
    let collector = link
        .collector_builder()
        .references(link.cluster.api(&database_kind()), pool_of);
    let report = collector.build().unwrap().round().await.unwrap();
    assert_eq!(report.to_string(), "3 objects: 3 referenced");

    let _replicas = ["a", "b"].map(|name| replica(&link.connect(), name));
    let delete = |name| {
        databases
            .delete(&database(name), Propagation::Background)
            .unwrap()
    };
    ["one", "three"].into_iter().for_each(delete);
    databases
        .patch(&database("four"), &Patch::merge(json!({"pool": "blue"})))
        .unwrap();
    sleep(AGES).await;
    let pools = link.pools.direct().list().unwrap();
    assert_eq!(Vec::from_iter(pools.iter().map(Object::uid)), [blue]);

    ["two", "four"].into_iter().for_each(delete);
    sleep(AGES).await;
    link.assert_empty();
}
