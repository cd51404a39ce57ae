//! Each incident's faults, replayed against the real driver.

use std::time::Duration;

use tenure::backend::Propagation::Orphan;
use tenure::backend::memory::{Fault, Verb};
use tenure::owners::Config;

use crate::world::*;

const WHILE: Duration = Duration::from_secs(10);

#[tokio::test(start_paused = true)]
async fn absent_by_uid() {
    let world = World::new();
    let family = |n| {
        let owner = world.add(maps(), &format!("owner-{n}"), &[]).loose();
        ["copies", "shop"].map(|namespace| {
            world.add_in(
                namespace,
                secrets(),
                &format!("dependent-{n}"),
                std::slice::from_ref(&owner),
            )
        })
    };
    let families: Vec<_> = (0..10).map(family).collect();
    // The owners are not in the cache, and the copies get their turns first.
    world
        .faults(&maps())
        .inject(Verb::List, 5, Fault::LoseReply);
    let _collector = world.start_with(Config::default().with_concurrency(1));
    settle().await;
    for [copy, valid] in families {
        assert!(copy.is_gone() && valid.is_live());
    }
}

#[tokio::test(start_paused = true)]
async fn uid_only_delete() {
    for fault in [Fault::Delay(WHILE), Fault::LandLate(WHILE)] {
        let world = World::new();
        let (gone, adopter) = (world.departed("a"), world.add(maps(), "c", &[]));
        let dependent = world.add(secrets(), "b", std::slice::from_ref(&gone));
        world.faults(&secrets()).inject(Verb::Delete, 1, fault);
        let _collector = world.synced().await;
        assert_eq!(world.cluster.requests().count(Verb::Delete), 1);
        dependent.set_owners(&[gone, adopter.loose()]);
        settle().await;
        assert_eq!(dependent.owners(), [adopter.loose()]);
    }
}

#[tokio::test(start_paused = true)]
async fn orphan_unseen() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let _collector = world.synced().await;
    world.faults(&secrets()).set_watch_lag(WHILE);
    let dependent = world.add(secrets(), "b", &[owner.loose()]);
    owner.delete(Orphan);
    tokio::time::sleep(WHILE / 2).await;
    assert_eq!(owner.finalizers(), ["orphan"]);
    settle().await;
    assert!(owner.is_gone());
    assert_eq!(dependent.owners(), []);
}
