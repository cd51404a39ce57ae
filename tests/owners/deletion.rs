//! The three policies, several owners, and cycles.

use tenure::backend::Propagation::{Background, Foreground, Orphan};
use tenure::owners::{Outcome, Reason};

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn in_the_background_the_owner_goes_first_and_the_rest_at_once() {
    let world = World::new();
    let a = world.add(nodes(), "a", &[]);
    let b = world.add(maps(), "b", &[a.blocking()]);
    let c = world.add(secrets(), "c", &[b.loose()]);
    let other = world.add(secrets(), "other", &[]);
    let (_collector, removals) = (world.synced().await, world.removals());
    a.delete(Background);
    moment().await;
    assert_eq!(removals(), ["a", "b", "c"]);
    assert_eq!(world.said_of(&c), [(Outcome::Deleted, Reason::OwnersGone)]);
    assert!(other.is_live());
}

#[tokio::test(start_paused = true)]
async fn in_the_foreground_each_owner_waits_for_what_blocks_it() {
    let world = World::new();
    let a = world.add(maps(), "a", &[]);
    let b = world.add(secrets(), "b", &[a.blocking()]);
    let c = world.add(maps(), "c", &[b.blocking()]).with_finalizer(HOLD);
    let loose = world
        .add(maps(), "loose", &[a.loose()])
        .with_finalizer(HOLD);
    let (_collector, removals) = (world.synced().await, world.removals());
    a.delete(Foreground);
    settle().await;
    assert_eq!(a.finalizers(), ["foregroundDeletion"]);
    assert_eq!(c.finalizers(), [HOLD]);
    c.let_go();
    moment().await;
    assert_eq!(removals(), ["c", "b", "a"]);
    assert!(!loose.is_live() && !loose.is_gone());
    let deleted = (Outcome::Deleted, Reason::OwnerInForeground);
    assert_eq!(
        world.said_of(&b),
        [deleted, (Outcome::Finalized, Reason::DependentsGone)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_foreground_deletion_waits_for_a_grandchild_that_no_watch_has_shown() {
    let world = World::new();
    let a = world.add(maps(), "a", &[]);
    let b = world.add(maps(), "b", &[a.blocking()]);
    let (_collector, removals) = (world.synced().await, world.removals());
    world
        .faults(&secrets())
        .set_watch_lag(std::time::Duration::from_secs(20));
    world.add(secrets(), "c", &[b.blocking()]);
    a.delete(Foreground);
    settle().await;
    assert_eq!(removals(), ["c", "b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn orphans_lose_the_reference_and_keep_the_others_as_they_were() {
    let world = World::new();
    let a = world.add(maps(), "a", &[]).with_finalizer(HOLD);
    let mut controller = world.add(maps(), "controller", &[]).blocking();
    controller.controller = Some(true);
    let only = world.add(secrets(), "only", &[a.loose()]);
    let shared = world.add(secrets(), "shared", &[a.blocking(), controller.clone()]);
    let _collector = world.synced().await;
    a.delete(Orphan);
    settle().await;
    assert_eq!(a.finalizers(), [HOLD]);
    assert_eq!((only.owners(), shared.owners()), (vec![], vec![controller]));
    assert_eq!(
        world.said_of(&only),
        [(Outcome::Stripped, Reason::Orphaned)]
    );
    assert_eq!(
        world.said_of(&a),
        [(Outcome::Finalized, Reason::DependentsOrphaned)]
    );
}

#[tokio::test(start_paused = true)]
async fn an_orphan_is_not_collected_for_an_owner_that_went_before() {
    let world = World::new();
    let a = world.add(maps(), "a", &[]);
    let b = world.add(secrets(), "b", &[a.loose(), world.departed("earlier")]);
    a.delete(Orphan);
    let _collector = world.start();
    settle().await;
    assert!(a.is_gone());
    assert_eq!(b.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn a_dependent_is_deleted_with_the_policy_of_its_own_finalizer() {
    let world = World::new();
    let b = world
        .add(maps(), "b", &[world.departed("a")])
        .with_finalizer("orphan");
    let c = world.add(secrets(), "c", &[b.blocking()]);
    let _collector = world.start();
    settle().await;
    assert!(b.is_gone());
    assert_eq!(c.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn one_solid_owner_keeps_a_dependent_and_frees_the_others() {
    let world = World::new();
    let [solid, waiting] = ["solid", "waiting"].map(|name| world.add(maps(), name, &[]));
    let owners = [world.departed("gone"), solid.loose(), waiting.blocking()];
    let dependent = world.add(secrets(), "dependent", &owners);
    waiting.delete(Foreground);
    let _collector = world.start();
    settle().await;
    assert!(waiting.is_gone());
    assert_eq!(dependent.owners(), [solid.loose()]);
    assert_eq!(
        world.said_of(&dependent),
        [(Outcome::Stripped, Reason::OtherOwnerRemains)]
    );
    solid.delete(Background);
    moment().await;
    assert!(dependent.is_gone());
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_is_terminating_keeps_its_dependents_until_it_is_gone() {
    let world = World::new();
    let a = world.add(maps(), "a", &[]).with_finalizer(HOLD);
    let b = world.add(secrets(), "b", &[a.blocking()]);
    let _collector = world.synced().await;
    a.delete(Background);
    settle().await;
    assert!(b.is_live());
    a.let_go();
    moment().await;
    assert!(b.is_gone());
}

#[tokio::test(start_paused = true)]
async fn a_namesake_is_not_the_owner() {
    let world = World::new();
    let old = world.add(secrets(), "old", &[world.departed("a")]);
    let namesake = world.add(maps(), "a", &[]);
    let new = world.add(secrets(), "new", &[namesake.loose()]);
    let _collector = world.start();
    settle().await;
    assert!(old.is_gone() && new.is_live());
}

fn ring(world: &World, size: usize) -> Vec<Item> {
    let members: Vec<_> = (0..size)
        .map(|n| world.add(maps(), &format!("m{n}"), &[]))
        .collect();
    for (member, owner) in members.iter().zip(members.iter().cycle().skip(1)) {
        member.set_owners(&[owner.blocking()]);
    }
    members
}

#[tokio::test(start_paused = true)]
async fn a_cycle_stays_while_it_is_intact_and_then_goes_with_one_unblocked_edge() {
    for size in [1, 2, 5] {
        let world = World::new();
        let members = ring(&world, size);
        let _collector = world.start();
        settle().await;
        assert_eq!(world.cluster.requests().writes(), 0);
        members[0].delete(Foreground);
        settle().await;
        assert!(members.iter().all(Item::is_gone));
        let reports = world.reports().into_iter();
        assert_eq!(reports.filter(|it| it.reason == Reason::Cycle).count(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_outside_a_cycle_still_waits_for_it() {
    let world = World::new();
    let (members, outside) = (ring(&world, 2), world.add(maps(), "outside", &[]));
    members[0].set_owners(&[outside.blocking(), members[1].blocking()]);
    (members.iter().chain([&outside])).for_each(|it| it.delete(Foreground));
    let (removals, _collector) = (world.removals(), world.start());
    settle().await;
    let place = |name| removals().iter().position(|other| other == name).unwrap();
    assert!(place("m0") < place("outside"));
    assert!(members[1].is_gone());
}
