//! Objects that another controller writes ten times a second (kubernetes#114828).

use std::time::Duration;

use tenure::backend::Patch;
use tenure::backend::Propagation::{Background, Foreground, Orphan};
use tenure::backend::memory::{Fault, Verb};
use tenure::owners::{Outcome, Reason};
use tokio::time::sleep;

use crate::world::*;

/// An owner and its dependent, whose watches are always a few writes behind.
fn family(latency: u64) -> (World, Item, Item) {
    fastrand::seed(114_828);
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(secrets(), "b", &[owner.blocking()]);
    let faults = world.cluster.faults();
    faults.set_watch_lag(Duration::from_millis(250));
    faults.set_latency(Duration::from_millis(latency));
    for item in [owner.clone(), dependent.clone()] {
        tokio::spawn(async move {
            for beat in (0..).take_while(|_| !item.is_gone()) {
                item.patch(&Patch::default().label("beat", Some(&beat.to_string())));
                sleep(Duration::from_millis(100)).await;
            }
        });
    }
    (world, owner, dependent)
}

#[tokio::test(start_paused = true)]
async fn every_deletion_finishes_in_a_few_writes() {
    for policy in [Background, Foreground, Orphan] {
        for latency in [0, 30] {
            let (world, owner, dependent) = family(latency);
            let _collector = world.synced().await;
            owner.delete(policy);
            settle().await;
            assert!(owner.is_gone(), "{policy:?}");
            let left = dependent.get().map(|it| it.metadata.owner_references);
            assert_eq!(left, (policy == Orphan).then(Vec::new));
            let writes = world.cluster.requests().writes();
            assert!(writes <= 20, "{policy:?}, {latency} ms: {writes} writes");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_is_added_before_the_read_or_before_the_second_write_keeps_it() {
    let slow = Fault::Delay(Duration::from_secs(10));
    for (verb, passing) in [(Verb::Get, 0), (Verb::Delete, 1)] {
        let (world, owner, dependent) = family(0);
        let adopter = world.add(nodes(), "c", &[]);
        let _collector = world.synced().await;
        sleep(Duration::from_secs(1)).await;
        let faults = world.faults(&secrets());
        faults.inject(verb, passing, Fault::Delay(Duration::ZERO));
        faults.inject(verb, 1, slow);
        owner.delete(Background);
        sleep(Duration::from_secs(5)).await;
        assert_eq!(
            world.cluster.requests().count(Verb::Delete),
            1 + passing as u64
        );
        dependent.set_owners(&[owner.blocking(), adopter.loose()]);
        settle().await;
        assert_eq!(dependent.owners(), [adopter.loose()]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_race_that_cannot_be_won_is_reported_and_backs_off() {
    let (world, owner, dependent) = family(150);
    let _collector = world.synced().await;
    owner.delete(Background);
    sleep(Duration::from_secs(600)).await;
    assert_eq!(world.said_of(&dependent), [(Outcome::Kept, Reason::Busy)]);
    assert!(world.cluster.requests().writes() < 100);
    world.cluster.faults().set_latency(Duration::ZERO);
    settle().await;
    assert!(dependent.is_gone());
}
