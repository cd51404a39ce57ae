//! kube-rs's `applier` and `Controller`, fed by informers. Like an author, it imports
//! `kube::ResourceExt` and not `tenure::Object`.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::ResourceExt;
use kube::runtime::controller::{Action, Config, applier};
use serde_json::json;
use tenure::backend::memory::{Api, Cluster, Fault, Verb};
use tenure::backend::{Kind, Patch, Propagation};
use tenure::informer::{Informer, Triggers};
use tenure::{Key, OwnerReference, Uid, Version};
use tokio::task::JoinHandle;

use crate::support::{key, settle};

#[derive(Clone, Copy)]
enum Runner {
    Applier,
    Controller,
}

/// Namespaces that own ConfigMaps, and the names that have been reconciled.
struct Controller {
    cluster: Cluster,
    owners: Api<Namespace>,
    children: Api<ConfigMap>,
    informer: Informer<ConfigMap>,
    reconciled: Arc<Mutex<Vec<String>>>,
    task: JoinHandle<usize>,
}

impl Controller {
    fn start(runner: Runner) -> Self {
        let cluster = Cluster::new();
        let owners: Api<Namespace> = cluster.api(&Kind::cluster("v1", "Namespace"));
        let children: Api<ConfigMap> = cluster.api(&Kind::namespaced("v1", "ConfigMap"));
        for name in ["a", "b"] {
            let owner = serde_json::from_value(json!({"metadata": {"name": name}}));
            owners.direct().create(&owner.unwrap()).unwrap();
        }
        let child = json!({"metadata": {"namespace": "default", "name": "child"}});
        (children
            .direct()
            .create(&serde_json::from_value(child).unwrap()))
        .unwrap();

        let informer = Informer::builder(children.clone()).start().unwrap();
        let triggers = Triggers::new(&Informer::builder(owners.clone()).start().unwrap());
        let triggers = triggers.owns(&informer);
        let reconciled = Arc::<Mutex<Vec<String>>>::default();
        let reconcile = |owner: Arc<Namespace>, log: Arc<Mutex<Vec<String>>>| {
            let colour = owner.labels().get("colour").cloned().unwrap_or_default();
            (log.lock().unwrap()).push(format!("{} {colour}", owner.name_any()).trim().to_owned());
            std::future::ready(Ok::<_, Infallible>(Action::await_change()))
        };
        let on_error = |_, _: &_, _| Action::await_change();
        let (log, store) = (Arc::clone(&reconciled), triggers.store());
        let task = match runner {
            Runner::Applier => {
                let config = Config::default();
                tokio::spawn(applier(reconcile, on_error, log, store, triggers, config).count())
            }
            Runner::Controller => {
                let controller =
                    kube::runtime::Controller::for_stream(triggers.into_objects(), store);
                tokio::spawn(controller.run(reconcile, on_error, log).count())
            }
        };
        Self {
            task,
            cluster,
            owners,
            children,
            informer,
            reconciled,
        }
    }

    async fn reconciled(&self) -> Vec<String> {
        settle().await;
        let mut names = std::mem::take(&mut *self.reconciled.lock().unwrap());
        names.sort();
        names.dedup();
        names
    }

    fn give_child_to(&self, api_version: &str, name: &str) {
        let owner = OwnerReference::new(api_version, "Namespace", name, "1".into());
        let patch = Patch::default().owners(&[owner]);
        self.children.direct().patch(&key("child"), &patch).unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_reconciled_until_the_children_have_synced_too() {
    for controller in [Runner::Applier, Runner::Controller]
        .into_iter()
        .map(Controller::start)
    {
        let throttle = Fault::Throttle(Duration::from_secs(150));
        controller.children.faults().inject(Verb::List, 1, throttle);
        assert!(controller.reconciled().await.is_empty());
        let owners = controller.owners.direct();
        (owners.delete(&Key::cluster("b"), Propagation::Background)).unwrap();
        assert_eq!(controller.reconciled().await, ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn both_the_old_owner_and_the_new_are_reconciled_and_no_namesake() {
    for controller in [Runner::Applier, Runner::Controller]
        .into_iter()
        .map(Controller::start)
    {
        assert_eq!(controller.reconciled().await, ["a", "b"]);
        controller.give_child_to("example.com/v1", "a");
        assert!(controller.reconciled().await.is_empty());
        controller.give_child_to("v1", "a");
        assert_eq!(controller.reconciled().await, ["a"]);
        controller.give_child_to("v1", "b");
        assert_eq!(controller.reconciled().await, ["a", "b"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_gap_hides_neither_a_change_nor_a_deleted_child() {
    for controller in [Runner::Applier, Runner::Controller]
        .into_iter()
        .map(Controller::start)
    {
        controller.give_child_to("v1", "a");
        controller.reconciled().await;
        controller.cluster.faults().disconnect();
        let red = Patch::default().label("colour", Some("red"));
        (controller.owners.direct().patch(&Key::cluster("b"), &red)).unwrap();
        let children = controller.children.direct();
        (children.delete(&key("child"), Propagation::Background)).unwrap();
        controller.cluster.compact();
        controller.cluster.faults().heal();
        assert_eq!(controller.reconciled().await, ["a", "b red"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_controller_ends_with_an_informer_that_never_synced() {
    for controller in [Runner::Applier, Runner::Controller]
        .into_iter()
        .map(Controller::start)
    {
        controller.children.faults().disconnect();
        settle().await;
        controller.informer.shutdown().await;
        settle().await;
        assert!(controller.task.is_finished());
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_s_ids_need_no_import_that_clashes_with_kube_s() {
    let controller = Controller::start(Runner::Controller);
    let child = controller
        .children
        .direct()
        .get(&key("child"))
        .unwrap()
        .unwrap();
    (controller
        .informer
        .wait_for_version(&Version::of(&child))
        .await)
        .unwrap();
    let cached = controller.informer.get(&Key::of(&child)).unwrap();
    assert_eq!(cached.namespace().as_deref(), Some("default"));
    assert_eq!(cached.uid(), Some(Uid::of(&child).to_string()));
}
