//! A user's own machine on a real API server.
#![cfg(feature = "kube")]

use tenure::backend::{Api as _, Kind, Preconditions, Propagation, kube};
use tenure::controller::{Controller, Document, Input, Outcome, Request};
use tenure::machine::{Machine, Time};
use tenure::{Key, Object};
use tenure_testbed::{Cluster, eventually};

fn secrets() -> Kind {
    Kind::namespaced("v1", "Secret")
}

/// Keeps a Secret beside each ConfigMap.
#[derive(Clone)]
struct Shadow;

impl Machine for Shadow {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, _: Time, input: Input, requests: &mut Vec<Request>) {
        let (any, background) = (Preconditions::default(), Propagation::Background);
        requests.extend(match input {
            Input::Applied(_, map) => Some(Request::Create(secrets(), Document::empty(&map.key()))),
            Input::Deleted(_, key, _) => Some(Request::Delete(secrets(), key, any, background)),
            Input::Answered(request, Outcome::Failed(_)) => Some(request),
            _ => None,
        });
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_machine_runs_on_the_kube_backend() {
    let cluster = Cluster::shared().await;
    let (client, namespace) = (cluster.client().await, cluster.namespace().await);
    let api = async |kind| {
        let api = kube::Api::<Document>::discover(client.clone(), kind).await;
        api.unwrap().in_namespace(&namespace)
    };
    let (maps, shadows) = (api("v1/ConfigMap").await, api("v1/Secret").await);
    let controller = Controller::builder(Shadow)
        .watch(maps.kind().clone(), maps.clone())
        .api(secrets(), shadows.clone())
        .start()
        .unwrap();

    let key = Key::namespaced(&namespace, "shop");
    let has_shadow = async || shadows.get(&key).await.unwrap().is_some();
    maps.create(&Document::empty(&key)).await.unwrap();
    eventually("the Secret is made", async || has_shadow().await).await;
    let any = Preconditions::default();
    maps.delete(&key, &any, Propagation::Background)
        .await
        .unwrap();
    eventually("the Secret is deleted", async || !has_shadow().await).await;
    controller.shutdown().await;
}
