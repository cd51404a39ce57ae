//! Reconciles that come round again before the cache has seen their own writes.

use std::time::Duration;

use kube::api::{Patch, PatchParams};
use serde_json::json;
use tenure::Object;
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Config, Tags};
use tenure_testbed::{Cluster, eventually};

use crate::fixture::{EXTERNAL_NAME, Objects, Replicas, assert_exactly, creator};

const OBJECTS: usize = 500;
const WATCH_DELAY: Duration = Duration::from_secs(3);
const REQUEUE: Duration = Duration::from_secs(1);

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn five_hundred_objects_get_five_hundred_creates() {
    let cluster = Cluster::shared().await;
    let (objects, proxy) = (Objects::new(cluster).await, cluster.proxy());
    objects.add("table", OBJECTS).await;
    let watched = objects.kube_api(cluster.admin().through(&proxy).client().await);
    proxy.set_delay(WATCH_DELAY);

    // With no token, name or tags, only the conditional write stands in a duplicate's way.
    let cloud = Cloud::new(Abilities::NONE);
    let config = Config::default()
        .with_check_interval(REQUEUE)
        .with_poll_interval(REQUEUE);
    let mut replicas = Replicas::default();
    replicas.start(watched, creator(cluster.client().await, &cloud, config));

    let records = objects.settled(OBJECTS).await;
    // A second round of Ready shows that the cache has caught up, and no stale view is left.
    eventually("the cache catches up", async || {
        replicas.count("Ready") >= 2 * OBJECTS
    })
    .await;
    assert_eq!(cloud.calls(Call::Create), OBJECTS);
    assert_exactly(&cloud, &records);
    assert!(
        replicas.count("Stale") > 0,
        "no reconcile met a stale cache"
    );
    println!("{} reconciles met a stale cache", replicas.count("Stale"));
}

/// The control: the same delay does make duplicates.
#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_reconciler_that_trusts_its_cache_creates_twice() {
    let cluster = Cluster::shared().await;
    let (objects, proxy) = (Objects::new(cluster).await, cluster.proxy());
    objects.add("table", OBJECTS).await;
    let watched = objects.kube_api(cluster.admin().through(&proxy).client().await);
    proxy.set_delay(WATCH_DELAY);

    let cloud = Cloud::new(Abilities::NONE);
    let context = (cloud.clone(), objects.kube_api(cluster.client().await));
    let mut replicas = Replicas::default();
    replicas.start_with(watched, move |object| {
        let (cloud, api) = context.clone();
        async move {
            if object.annotation(EXTERNAL_NAME).is_none() {
                let id = cloud.insert(Tags::new(), object.name().to_owned());
                let record =
                    Patch::Merge(json!({"metadata": {"annotations": {EXTERNAL_NAME: id}}}));
                api.patch(object.name(), &PatchParams::default(), &record)
                    .await
                    .unwrap();
            }
            Some(REQUEUE)
        }
    });

    objects.settled(OBJECTS).await;
    eventually("there is a duplicate", async || {
        cloud.resources().len() > OBJECTS
    })
    .await;
}
