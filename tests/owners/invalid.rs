//! References that cannot be resolved delete nothing, and are reported.

use serde_json::Value;
use tenure::backend::Kind;
use tenure::backend::Propagation::{Background, Foreground};
use tenure::owners::{Outcome, Reason};
use tenure::{OwnerReference, Resource, Uid};

use crate::world::*;

fn events(world: &World) -> Vec<Resource<Value>> {
    let events = world.cluster.api(&Kind::namespaced("v1", "Event"));
    events.direct().list().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_malformed_reference_deletes_nothing() {
    let uid = || Uid::from("c0ffee");
    for reference in [
        OwnerReference::new("", "ConfigMap", "a", uid()),
        OwnerReference::new("a/b/c", "ConfigMap", "a", uid()),
        OwnerReference::new("apps/", "Deployment", "a", uid()),
        OwnerReference::new("v1", "", "a", uid()),
        OwnerReference::new("v1", "ConfigMap", "", uid()),
        OwnerReference::new("v1", "ConfigMap", "..", uid()),
        OwnerReference::new("v1", "ConfigMap", "a/status", uid()),
        OwnerReference::new("v1", "ConfigMap", "a%2Fb", uid()),
        OwnerReference::new("v1", "ConfigMap", "a", Uid::default()),
    ] {
        let world = World::new();
        let dependent = world.add(secrets(), "b", &[world.departed("gone"), reference.clone()]);
        let _collector = world.start();
        settle().await;
        assert_eq!(world.cluster.requests().writes(), 0, "{reference:?}");
        assert_eq!(
            world.said_of(&dependent),
            [(Outcome::Kept, Reason::MalformedReference)]
        );
        assert_eq!(world.reports()[0].owners, [reference]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_not_served_deletes_nothing() {
    for (api_version, kind) in [
        ("example.com/v1", "Widget"),
        ("apps/v1", "ConfigMap"),
        ("v1", "CONFIGMAP"),
    ] {
        let world = World::new();
        let reference = OwnerReference::new(api_version, kind, "a", "c0ffee".into());
        let dependent = world.add(secrets(), "b", &[reference, world.departed("gone")]);
        let _collector = world.start();
        settle().await;
        assert_eq!(world.cluster.requests().writes(), 0);
        assert_eq!(
            world.said_of(&dependent),
            [(Outcome::Kept, Reason::NotServed)]
        );
        let line = world.reports()[0].to_string();
        assert!(line.contains(&format!("{api_version}/{kind} a")), "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unresolved_reference_stays_while_a_dangling_one_beside_it_is_stripped() {
    let world = World::new();
    let unserved = OwnerReference::new("example.com/v1", "Widget", "a", "c0ffee".into());
    let solid = world.add(maps(), "solid", &[]).loose();
    let owners = [unserved.clone(), world.departed("gone"), solid.clone()];
    let dependent = world.add(secrets(), "b", &owners);
    let _collector = world.start();
    settle().await;
    assert_eq!(dependent.owners(), [unserved, solid]);
}

#[tokio::test(start_paused = true)]
async fn an_owner_in_another_namespace_counts_as_absent_and_gets_the_event() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let copy = world.add_in("test", secrets(), "copy", &[owner.loose()]);
    let _collector = world.start();
    settle().await;
    assert!(copy.is_gone() && owner.is_live());
    let [event] = &events(&world)[..] else {
        panic!("not one event")
    };
    assert_eq!(event.metadata.namespace.as_deref(), Some("test"));
    let fixture: Value =
        serde_json::from_str(include_str!("../fixtures/owners/event.json")).unwrap();
    assert_eq!(event.metadata.name, fixture["metadata"]["name"]);
    for field in [
        "type",
        "reason",
        "message",
        "involvedObject",
        "source",
        "count",
    ] {
        assert_eq!(event.body[field], fixture[field]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_at_cluster_scope_that_names_a_namespaced_kind_is_never_collected() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let node = world.add(nodes(), "node", &[owner.blocking()]);
    world.synced().await.shutdown().await;
    let _restarted = world.synced().await;
    owner.delete(Background);
    settle().await;
    assert_eq!(node.owners(), [owner.blocking()]);
    assert_eq!(
        world.said_of(&node),
        [(Outcome::Kept, Reason::NamespacedOwner); 2]
    );
    let [event] = &events(&world)[..] else {
        panic!("not one event")
    };
    assert_eq!(event.metadata.namespace.as_deref(), Some("default"));
    assert_eq!(event.body["reason"], "OwnerRefInvalidNamespace");
    assert_eq!(*world.errors.lock().unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn what_can_never_be_collected_holds_up_no_foreground_deletion() {
    let world = World::new();
    let (map, owner) = (
        world.add(maps(), "map", &[]),
        world.add(nodes(), "owner", &[]),
    );
    let node = world.add(nodes(), "node", &[map.blocking(), owner.blocking()]);
    let _collector = world.synced().await;
    map.delete(Foreground);
    owner.delete(Foreground);
    settle().await;
    assert!(map.is_gone() && owner.is_gone());
    assert_eq!(node.owners(), [map.blocking()]);
}
