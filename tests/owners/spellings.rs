//! References that do not spell their owner's kind as it is served.

use tenure::OwnerReference;
use tenure::backend::Kind;
use tenure::backend::Propagation::{Background, Foreground, Orphan};

use crate::world::*;

fn spellings() -> [(Kind, &'static str, &'static str); 4] {
    [
        (maps(), "v1", "configmap"),
        (maps(), "v1beta1", "ConfigMap"),
        (widgets(), "example.com/v1alpha1", "Widget"),
        (widgets(), "example.com/v1alpha1", "widget"),
    ]
}

fn spelled(owner: &Item, api_version: &str, kind: &str) -> [OwnerReference; 1] {
    [OwnerReference::new(api_version, kind, owner.key.name(), owner.uid.clone()).blocking()]
}

#[tokio::test(start_paused = true)]
async fn they_keep_a_dependent_and_take_part_in_every_policy() {
    for (served, api_version, kind) in spellings() {
        for (policy, removed) in [
            (Background, &["a", "b"][..]),
            (Foreground, &["b", "a"]),
            (Orphan, &["a"]),
        ] {
            let world = World::new();
            let owner = world.add(served.clone(), "a", &[]);
            world.add(secrets(), "b", &spelled(&owner, api_version, kind));
            let (removals, _collector) = (world.removals(), world.start());
            settle().await;
            assert_eq!(world.reports(), []);
            owner.delete(policy);
            settle().await;
            assert_eq!(removals(), removed, "{api_version}/{kind}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_no_watch_has_shown_is_looked_up_as_it_is_served() {
    for (served, api_version, kind) in spellings() {
        let world = World::new();
        world.cluster.add_kind(&served);
        let _collector = world.synced().await;
        world
            .faults(&served)
            .set_watch_lag(std::time::Duration::MAX);
        let [live, gone] = ["live", "gone"].map(|name| world.add(served.clone(), name, &[]));
        gone.delete(Background);
        let kept = world.add(secrets(), "kept", &spelled(&live, api_version, kind));
        let garbage = world.add(secrets(), "garbage", &spelled(&gone, api_version, kind));
        moment().await;
        assert!(kept.is_live() && garbage.is_gone(), "{api_version}/{kind}");
    }
}

/// On the memory backend each version of a kind has objects of its own.
#[tokio::test(start_paused = true)]
async fn a_version_that_has_just_come_is_not_taken_for_a_retired_one() {
    let world = World::new();
    world.cluster.add_kind(&widgets());
    let _collector = world.synced().await;
    let owner = world.add(Kind::namespaced("example.com/v2", "Widget"), "a", &[]);
    let dependent = world.add(secrets(), "b", &[owner.blocking()]);
    settle().await;
    assert!(dependent.is_live());
    owner.delete(Background);
    moment().await;
    assert!(dependent.is_gone());
}
