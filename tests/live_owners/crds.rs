//! Kinds that come and go while the collector runs.

use kube::api::PropagationPolicy::{Background, Foreground};

use crate::scene::*;

const WIDGET: Kind = Kind::namespaced("passing.tenure.dev", "Widget");

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_crd_comes_goes_and_comes_back_at_another_scope() {
    let scene = Scene::new().await;
    let early = scene.add(SECRET, "early", &[WIDGET.nobody()]).await;
    let collector = scene.start(Collector::Ours).await;
    let unresolved = format!("{}: an owner's kind is not served", early.name);
    collector.wait_for_log(&unresolved).await;
    assert!(early.is_live().await);

    let crd = scene.install(WIDGET).await;
    early.goes().await;
    scene
        .add(WIDGET, "garbage", &[MAP.nobody()])
        .await
        .goes()
        .await;
    let widget = scene.add(WIDGET, "owner", &[]).await;
    let child = scene.add(SECRET, "child", &[widget.blocking()]).await;
    let mut at_old_version = widget.blocking();
    at_old_version.api_version += "beta1";
    let owners = [at_old_version, MAP.nobody()];
    let other = scene.add(SECRET, "other", &owners).await;
    let stripped = async || other.owners().await == owners[..1];
    tenure_testbed::eventually("the owner is found at its old version", stripped).await;
    assert!(child.is_live().await);

    crd.delete(Background).await;
    crd.goes().await;
    child.goes().await;
    other.goes().await;
    // No finalizer waits for the kind that has gone.
    let owner = scene.add(MAP, "owner", &[]).await;
    owner.delete(Foreground).await;
    owner.goes().await;

    let at_cluster_scope = Kind {
        namespaced: false,
        ..WIDGET
    };
    scene.install(at_cluster_scope).await;
    let widget = scene.add(at_cluster_scope, "again", &[]).await;
    let child = scene
        .add(SECRET, "second-child", &[widget.blocking()])
        .await;
    let garbage = scene
        .add(at_cluster_scope, "garbage", &[ROLE.nobody()])
        .await;
    garbage.goes().await;
    assert!(child.is_live().await);
    widget.delete(Foreground).await;
    widget.goes().await;
    assert!(!child.exists().await);
}
