//! Each deliberate difference from kube-controller-manager, shown under both collectors.
//!
//! If an assertion about upstream fails, upstream has changed: update the table in `docs/owners.md`.

use kube::api::PropagationPolicy::{Foreground, Orphan};
use serde_json::json;
use tenure_testbed::{Access, eventually};

use crate::scene::Collector::{Ours, Upstream};
use crate::scene::*;

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_cycle_that_is_all_in_foreground_deletion_ends() {
    let scene = Scene::new().await;
    let a = scene.add(MAP, "a", &[]).await;
    let b = scene.add(SECRET, "b", &[a.blocking()]).await;
    a.set_owners(&[b.blocking()]).await;
    a.delete(Foreground).await;
    b.delete(Foreground).await;

    let upstream = scene.start(Upstream).await;
    scene.see_garbage_go().await;
    assert!(a.exists().await && b.exists().await);
    drop(upstream);

    let _ours = scene.start(Ours).await;
    a.goes().await;
    b.goes().await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_chain_is_not_taken_for_a_cycle() {
    for collector in [Upstream, Ours] {
        let scene = Scene::new().await;
        let a = scene.add(MAP, "a", &[]).await;
        let b = scene.add(MAP, "b", &[a.blocking()]).await;
        let c = scene.add(MAP, "c", &[b.blocking()]).await;
        let d = scene.add(MAP, "d", &[c.blocking()]).await;
        d.hold().await;
        c.delete(Foreground).await;
        let _running = scene.start(collector).await;
        a.delete(Foreground).await;
        eventually("b is deleted", async || !b.is_live().await).await;
        if collector == Upstream {
            // Whether b outlasts a depends on a race within upstream.
            a.goes().await;
            assert!(c.exists().await);
        } else {
            see_a_finalizer_go(&scene).await;
            assert!(a.exists().await);
            assert_eq!(b.owners().await, [a.blocking()]);
        }
        d.let_go().await;
        a.goes().await;
        b.goes().await;
    }
}

/// By then ours has read the dependents of every deletion that came before.
async fn see_a_finalizer_go(scene: &Scene) {
    let canary = scene.add(MAP, "finalized", &[]).await;
    canary.delete(Foreground).await;
    canary.goes().await;
}

/// A user who may do anything in the API groups that exist now, and nothing in later ones.
async fn user_of_todays_groups(scene: &Scene) -> Access {
    let groups = scene.client.list_api_groups().await.unwrap().groups;
    let groups: Vec<_> = groups.iter().map(|it| &*it.name).chain([""]).collect();
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}],
    });
    scene.cluster.limited_to(&role.to_string()).await
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_finalizer_waits_for_a_kind_that_cannot_be_listed() {
    for (collector, group) in [(Upstream, "unread.tenure.dev"), (Ours, "unseen.tenure.dev")] {
        let scene = Scene::new().await;
        let user = user_of_todays_groups(&scene).await;
        let running = scene.start_as(collector, &user).await;
        let hidden = Kind::namespaced(group, "Widget");
        scene.install(hidden).await;
        let owner = scene.add(MAP, "owner", &[]).await;
        let dependent = scene.add(hidden, "dependent", &[owner.blocking()]).await;
        owner.delete(Orphan).await;
        if collector == Upstream {
            // The orphan is garbage now, to any collector that comes to see it.
            owner.goes().await;
            assert_eq!(dependent.owners().await, [owner.blocking()]);
            continue;
        }
        let held_up = format!("{}: its finalizer stays", owner.name);
        running.wait_for_log(&held_up).await;
        assert!(running.stderr().contains(group));
        scene.see_garbage_go().await;
        assert!(owner.exists().await);

        let _with_all_rights = scene.start(Ours).await;
        owner.goes().await;
        assert_eq!(dependent.owners().await, []);
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_invalid_reference_holds_up_no_foreground_deletion() {
    let scene = Scene::new().await;
    let owner = scene.add(MAP, "owner", &[]).await;
    let role = scene.add(ROLE, "role", &[owner.blocking()]).await;

    let upstream = scene.start(Upstream).await;
    owner.delete(Foreground).await;
    scene.see_garbage_go().await;
    scene.see_garbage_go().await;
    assert!(owner.exists().await);
    drop(upstream);

    let _ours = scene.start(Ours).await;
    owner.goes().await;
    assert!(role.is_live().await);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_orphan_deletion_leaves_an_invalid_reference_alone() {
    for collector in [Upstream, Ours] {
        let scene = Scene::new().await;
        let owner = scene.add(MAP, "owner", &[]).await;
        let role = scene.add(ROLE, "role", &[owner.loose()]).await;
        let _running = scene.start(collector).await;
        owner.delete(Orphan).await;
        owner.goes().await;
        let expected = Vec::from_iter((collector == Ours).then(|| owner.loose()));
        assert_eq!(role.owners().await, expected);
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_dangling_reference_is_stripped_beside_one_that_cannot_be_resolved() {
    let scene = Scene::new().await;
    let solid = scene.add(MAP, "solid", &[]).await.loose();
    let unserved = Kind::namespaced("unserved.tenure.dev", "Widget").nobody();
    let owners = [solid, unserved, MAP.nobody()];
    let dependent = scene.add(MAP, "dependent", &owners).await;

    let upstream = scene.start(Upstream).await;
    scene.see_garbage_go().await;
    assert_eq!(dependent.owners().await, owners);
    drop(upstream);

    let ours = scene.start(Ours).await;
    ours.wait_for_log("an owner's kind is not served (unserved.tenure.dev")
        .await;
    let stripped = async || dependent.owners().await == owners[..2];
    eventually("the dangling reference is stripped", stripped).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_owner_at_a_retired_version_is_looked_up_at_a_served_one() {
    let scene = Scene::new().await;
    let mut retired = ROLE.nobody();
    retired.api_version += "beta1";
    let dependent = scene.add(MAP, "dependent", &[retired]).await;

    let upstream = scene.start(Upstream).await;
    scene.see_garbage_go().await;
    assert!(dependent.exists().await);
    drop(upstream);

    let _ours = scene.start(Ours).await;
    dependent.goes().await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn events_are_collected_too() {
    let scene = Scene::new().await;
    let event = scene.add(EVENT, "event", &[MAP.nobody()]).await;

    let upstream = scene.start(Upstream).await;
    scene.see_garbage_go().await;
    assert!(event.exists().await);
    drop(upstream);

    // The server shows each event under two kinds, with one UID.
    let _ours = scene.start(Ours).await;
    event.goes().await;
    let owner = scene.add(MAP, "owner", &[]).await;
    let orphan = scene.add(EVENT, "orphan", &[owner.blocking()]).await;
    owner.delete(Orphan).await;
    owner.goes().await;
    assert_eq!(orphan.owners().await, []);
}
