//! Owner GC, and the deletion of namespaces and CRDs.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, DeleteParams, Patch, PostParams};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;
use tenure_models::apiserver::ApiServer;

use crate::fixture::{Widget, WidgetSpec, blocking, code, contents, map, start};

async fn create(maps: &Api<ConfigMap>, map: ConfigMap) -> ConfigMap {
    maps.create(&PostParams::default(), &map).await.unwrap()
}

async fn set_finalizers(maps: &Api<ConfigMap>, name: &str, finalizers: &[&str]) {
    let patch = Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
    maps.patch(name, &Default::default(), &patch).await.unwrap();
}

/// The Widget `a`, which owns `child`, which owns `grandchild`.
async fn family() -> (ApiServer, Api<Widget>, Api<ConfigMap>) {
    let (server, widgets, maps) = start();
    let widget = Widget::new("a", WidgetSpec::default());
    let widget = widgets.create(&Default::default(), &widget).await.unwrap();
    let child = create(&maps, map("child", [blocking(&widget)])).await;
    create(&maps, map("grandchild", [blocking(&child)])).await;
    (server, widgets, maps)
}

#[tokio::test]
async fn dependents_go_with_their_last_owner() {
    let (server, widgets, maps) = family().await;
    let other = create(&maps, map("other", [])).await;
    let owners = [blocking(&widgets.get("a").await.unwrap()), blocking(&other)];
    create(&maps, map("shared", owners)).await;

    widgets.delete("a", &Default::default()).await.unwrap();
    let kept = ["ConfigMap default/other", "ConfigMap default/shared"];
    assert_eq!(contents(&server), kept);
    let shared = maps.get("shared").await.unwrap();
    assert_eq!(shared.owner_references(), [blocking(&other)]);
}

#[tokio::test]
async fn a_dependent_of_an_earlier_object_of_the_name_is_collected() {
    let (server, _, maps) = start();
    let first = create(&maps, map("owner", [])).await;
    maps.delete("owner", &Default::default()).await.unwrap();
    create(&maps, map("owner", [])).await;
    create(&maps, map("late", [blocking(&first)])).await;
    assert_eq!(contents(&server), ["ConfigMap default/owner"]);
}

#[tokio::test]
async fn foreground_deletion_waits_for_a_grandchild() {
    let (server, widgets, maps) = family().await;
    set_finalizers(&maps, "grandchild", &["example.com/hold"]).await;
    (widgets.delete("a", &DeleteParams::foreground()).await).unwrap();
    assert_eq!(contents(&server).len(), 3);
    set_finalizers(&maps, "grandchild", &[]).await;
    assert_eq!(contents(&server), [""; 0]);
}

#[tokio::test]
async fn orphans_stay_and_lose_their_reference() {
    let (server, widgets, maps) = family().await;
    widgets.delete("a", &DeleteParams::orphan()).await.unwrap();
    let kept = ["ConfigMap default/child", "ConfigMap default/grandchild"];
    assert_eq!(contents(&server), kept);
    assert_eq!(maps.get("child").await.unwrap().owner_references(), []);
}

#[tokio::test]
async fn a_job_orphans_unless_told_otherwise() {
    for (policy, left) in [
        (DeleteParams::default(), 1),
        (DeleteParams::background(), 0),
    ] {
        let (server, _, maps) = start();
        let job = "
            apiVersion: batch/v1
            kind: Job
            metadata: {name: job}
            spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}";
        server.add_yaml(job).unwrap();
        let jobs = Api::<Job>::default_namespaced(server.client());
        let job = jobs.get("job").await.unwrap();
        create(&maps, map("result", [blocking(&job)])).await;
        jobs.delete("job", &policy).await.unwrap();
        assert_eq!(contents(&server).len(), left);
    }
}

#[tokio::test]
async fn a_bare_server_collects_nothing() {
    let (server, widgets, _) = family().await;
    let server = server.without_controllers();
    widgets.delete("a", &Default::default()).await.unwrap();
    assert_eq!(contents(&server).len(), 2);
}

#[tokio::test]
async fn a_namespace_is_emptied_and_waits_for_finalizers() {
    let server = ApiServer::new();
    let manifest = "
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, namespace: shop, finalizers: [example.com/b]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: elsewhere}}
---
";
    server.add_yaml(manifest).unwrap();
    let namespaces = Api::<Namespace>::all(server.client());
    let maps = Api::namespaced(server.client(), "shop");
    (namespaces.delete("shop", &Default::default()).await).unwrap();

    let held = ["ConfigMap shop/b", "Secret default/elsewhere"];
    assert_eq!(contents(&server), held);
    let (params, late) = (PostParams::default(), map("late", []));
    assert_eq!(code(maps.create(&params, &late).await), 403);

    set_finalizers(&maps, "b", &[]).await;
    assert_eq!(code(namespaces.get("shop").await), 404);
    assert_eq!(code(maps.create(&params, &late).await), 404);
}

#[tokio::test]
async fn a_deleted_crd_takes_its_objects_and_their_dependents() {
    let (server, widgets, _) = family().await;
    let crds = Api::<CustomResourceDefinition>::all(server.client());
    (crds.delete(Widget::crd_name(), &Default::default()).await).unwrap();
    assert_eq!(contents(&server), [""; 0]);
    assert_eq!(code(crds.get(Widget::crd_name()).await), 404);
    assert_eq!(code(widgets.list(&Default::default()).await), 404);
}
