//! The tutorial of `docs/controllers.md`: a controller with a bug, its story, and its fix.
//!
//! The controller gives each ConfigMap one Secret with a token.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ObjectMeta, Patch};
use kube::runtime::controller::{Action, Controller};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tenure_models::Simulation;
use tenure_models::simulation::User;

const SECRET: &str = "example.com/secret";

fn secret_for(map: &ConfigMap) -> Secret {
    let mut secret = Secret::default();
    secret
        .owner_references_mut()
        .extend(map.controller_owner_ref(&()));
    secret
}

async fn record(client: &Client, map: &ConfigMap, secret: &str) -> kube::Result<Action> {
    let patch = Patch::Merge(json!({ "metadata": { "annotations": { SECRET: secret } } }));
    let maps = Api::<ConfigMap>::default_namespaced(client.clone());
    maps.patch(&map.name_any(), &Default::default(), &patch)
        .await?;
    Ok(Action::await_change())
}

async fn reconcile(map: Arc<ConfigMap>, client: Arc<Client>) -> kube::Result<Action> {
    if map.annotations().contains_key(SECRET) {
        return Ok(Action::await_change());
    }
    let mut secret = secret_for(&map);
    secret.metadata.generate_name = Some(format!("{}-", map.name_any()));
    let secrets = Api::<Secret>::default_namespaced((*client).clone());
    let secret = secrets.create(&Default::default(), &secret).await?;
    record(&client, &map, &secret.name_any()).await
}

async fn reconcile_fixed(map: Arc<ConfigMap>, client: Arc<Client>) -> kube::Result<Action> {
    if map.annotations().contains_key(SECRET) {
        return Ok(Action::await_change());
    }
    let mut secret = secret_for(&map);
    secret.metadata.name = Some(format!("{}-token", map.name_any()));
    let secrets = Api::<Secret>::default_namespaced((*client).clone());
    match secrets.create(&Default::default(), &secret).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        result => _ = result?,
    }
    record(&client, &map, &secret.name_any()).await
}

async fn run<F>(client: Client, reconcile: fn(Arc<ConfigMap>, Arc<Client>) -> F)
where
    F: Future<Output = kube::Result<Action>> + Send + 'static,
{
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(5));
    Controller::new(Api::default_namespaced(client.clone()), Default::default())
        .run(reconcile, retry, Arc::new(client))
        .for_each(|_| async {})
        .await;
}

async fn script(user: User) {
    let maps = Api::<ConfigMap>::default_namespaced(user.client());
    let metadata = ObjectMeta {
        name: Some("app".into()),
        ..Default::default()
    };
    let map = ConfigMap {
        metadata,
        ..Default::default()
    };
    maps.create(&Default::default(), &map).await.unwrap();
    user.settle().await;
    _ = maps.delete("app", &Default::default()).await.unwrap();
}

fn reports() -> [tenure_models::Report; 2] {
    let simulation = || Simulation::new("secrets").user(script);
    [
        simulation()
            .controller(|client| run(client, reconcile))
            .run(),
        simulation()
            .controller(|client| run(client, reconcile_fixed))
            .run(),
    ]
}

fn main() {
    let [buggy, fixed] = reports();
    println!("{buggy}\nWith the fix:\n\n{fixed}");
}

#[test]
fn one_secret_for_each_map() {
    let page = include_str!("../../docs/controllers.md");
    let [buggy, fixed] = reports();
    assert!(!buggy.ok && fixed.ok, "{buggy}\n{fixed}");
    for report in [buggy, fixed] {
        assert!(
            page.contains(&report.to_string()),
            "the page lacks:\n{report}"
        );
    }
}
