//! One reconciler under kube's own `Controller` and under `Triggers`, through the same gaps.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::runtime::controller::{Action, Controller, applier};
use kube::runtime::reflector::Store;
use kube::runtime::watcher;
use kube::{Client, Resource};
use tenure::Object;
use tenure::backend::kube::Api;
use tenure::informer::{Informer, Triggers};
use tenure_testbed::eventually;

use crate::{Maps, cluster_without_watch_cache};

/// The value that each ConfigMap was last reconciled at.
#[derive(Default)]
struct Seen(Mutex<BTreeMap<String, String>>);

impl Seen {
    fn count(&self, value: &str) -> usize {
        let seen = self.0.lock().unwrap();
        seen.values().filter(|it| *it == value).count()
    }

    fn forget(&self) {
        self.0.lock().unwrap().clear();
    }

    async fn until(&self, count: usize, value: &str) {
        let what = format!("{count} reconciled at {value:?}");
        eventually(&what, async || self.count(value) == count).await;
    }
}

fn reconcile(map: Arc<ConfigMap>, seen: Arc<Seen>) -> Ready<Result<Action, Infallible>> {
    let value = map.data.as_ref().unwrap()["value"].clone();
    seen.0.lock().unwrap().insert(map.name().to_owned(), value);
    ready(Ok(Action::await_change()))
}

fn on_error(_: Arc<ConfigMap>, _: &Infallible, _: Arc<Seen>) -> Action {
    Action::await_change()
}

/// Reconciles ConfigMaps, which own Secrets.
fn start_ours(namespace: &str, owners: Client, children: Client) -> Arc<Seen> {
    let owners = Informer::builder(Api::<ConfigMap>::new(owners).in_namespace(namespace));
    let children = Informer::builder(Api::<Secret>::new(children).in_namespace(namespace));
    let triggers = Triggers::new(&owners.start().unwrap()).owns(&children.start().unwrap());
    let seen = Arc::<Seen>::default();
    let (context, store, config) = (Arc::clone(&seen), triggers.store(), Default::default());
    tokio::spawn(applier(reconcile, on_error, context, store, triggers, config).count());
    seen
}

fn start_kubes(namespace: &str, owners: Client, children: Client) -> (Arc<Seen>, Store<ConfigMap>) {
    let owners = kube::Api::namespaced(owners, namespace);
    let children = kube::Api::<Secret>::namespaced(children, namespace);
    let config = watcher::Config::default;
    let controller = Controller::new(owners, config()).owns(children, config());
    let (seen, store) = (Arc::default(), controller.store());
    tokio::spawn((controller.run(reconcile, on_error, Arc::clone(&seen))).count());
    (seen, store)
}

/// Gives the owner a child of its own name.
async fn create_child(secrets: &kube::Api<Secret>, owner: &ConfigMap) {
    let mut child = Secret::default();
    child.metadata.name = Some(owner.name().to_owned());
    child.metadata.owner_references = Some(vec![owner.controller_owner_ref(&()).unwrap()]);
    secrets.create(&Default::default(), &child).await.unwrap();
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_relist_reconciles_every_changed_object_at_its_current_state() {
    const OBJECTS: usize = 2000;
    let cluster = cluster_without_watch_cache().await;
    let maps = Maps::new(&cluster, &[]).await;
    let set_all = async |value| {
        let set = async |index| drop(maps.set(&format!("map-{index:04}"), value).await);
        stream::iter(0..OBJECTS).for_each_concurrent(32, set).await;
    };
    set_all("first").await;
    let proxy = cluster.proxy();
    let client = cluster.admin().through(&proxy).client().await;
    let ours = start_ours(&maps.namespace, client.clone(), client.clone());
    let (kubes, kubes_store) = start_kubes(&maps.namespace, client.clone(), client);
    ours.until(OBJECTS, "first").await;
    kubes.until(OBJECTS, "first").await;

    proxy.cut();
    set_all("second").await;
    cluster.etcd().compact().await;
    proxy.restore();
    // Each page then takes long enough for the one before it to be reconciled.
    proxy.set_delay(Duration::from_millis(50));
    ours.until(OBJECTS, "second").await;

    let is_current = |map: &Arc<ConfigMap>| map.data.as_ref().unwrap()["value"] == "second";
    let has_relisted = async || kubes_store.state().iter().all(is_current);
    eventually("kube relists", has_relisted).await;
    maps.set("last", "last").await;
    kubes.until(1, "last").await;
    let missed = OBJECTS - kubes.count("second");
    println!("kube's own Controller left {missed} of {OBJECTS} reconciled at a stale state");
    assert!(missed > 0, "the gap no longer trips kube's own Controller");
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_owner_is_reconciled_for_a_child_deleted_in_a_gap() {
    let cluster = cluster_without_watch_cache().await;
    let maps = Maps::new(&cluster, &[]).await;
    let secrets = kube::Api::namespaced(cluster.client().await, &maps.namespace);
    let [bereaved, early, late] = [
        maps.set("bereaved", "bereaved").await,
        maps.set("early", "early").await,
        maps.set("late", "late").await,
    ];
    create_child(&secrets, &bereaved).await;
    // Only the children's link is cut: a relist of the owners would trigger them all under kube.
    let proxy = cluster.proxy();
    let direct = cluster.client().await;
    let proxied = cluster.admin().through(&proxy).client().await;
    let ours = start_ours(&maps.namespace, direct.clone(), proxied.clone());
    let (kubes, _) = start_kubes(&maps.namespace, direct, proxied);
    for seen in [&ours, &kubes] {
        seen.until(1, "bereaved").await;
        seen.until(1, "early").await;
        seen.until(1, "late").await;
        seen.forget();
    }
    // Once this child has triggered its owner, so has the first, which is listed before it.
    create_child(&secrets, &early).await;
    for seen in [&ours, &kubes] {
        seen.until(1, "early").await;
        seen.forget();
    }

    proxy.cut();
    let options = Default::default();
    secrets.delete("bereaved", &options).await.unwrap();
    cluster.etcd().compact().await;
    proxy.restore();
    ours.until(1, "bereaved").await;

    create_child(&secrets, &late).await;
    kubes.until(1, "late").await;
    let triggered = kubes.count("bereaved");
    assert_eq!(triggered, 0, "kube's own Controller no longer misses it");
}
