//! A controller takes over an existing object.

use tenure::backend::Propagation::{Background, Foreground, Orphan};
use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{Error, ErrorKind};
use tenure::owners::{Adoption, adopt};
use tenure::{OwnerReference, Resource};

use crate::world::*;

/// Adopts on the word of these states, which may be stale.
async fn take(
    world: &World,
    owner: &Resource,
    child: &Resource,
) -> Result<Adoption<Resource>, Error> {
    let api = |kind| world.cluster.api::<Resource>(&kind);
    adopt(&api(maps()), owner, &api(secrets()), child).await
}

fn controlling(owner: &Item) -> OwnerReference {
    let mut reference = owner.blocking();
    reference.controller = Some(true);
    reference
}

fn state(item: &Item) -> Resource {
    item.get().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_child_gets_one_controller_in_one_write_and_keeps_its_other_owners() {
    let world = World::new();
    let [owner, rival] = ["owner", "rival"].map(|name| world.add(maps(), name, &[]));
    let child = world.add(secrets(), "child", &[owner.loose(), rival.loose()]);
    for _ in 0..2 {
        let outcome = take(&world, &state(&owner), &state(&child)).await;
        assert_eq!(outcome, Ok(Adoption::Adopted(state(&child))));
    }
    assert_eq!(child.owners(), [rival.loose(), controlling(&owner)]);
    let outcome = take(&world, &state(&rival), &state(&child)).await;
    assert_eq!(outcome, Ok(Adoption::Taken(controlling(&owner))));
    assert_eq!(world.cluster.requests().writes(), 1);
}

/// kubernetes#42639.
#[tokio::test(start_paused = true)]
async fn a_child_that_was_just_orphaned_is_not_adopted_back() {
    let world = World::new();
    let owner = world.add(maps(), "owner", &[]).with_finalizer(HOLD);
    let child = world.add(secrets(), "child", &[controlling(&owner)]);
    let (stale, _collector) = (state(&owner), world.synced().await);
    owner.delete(Orphan);
    settle().await;
    let refused = async || {
        assert_eq!(
            take(&world, &stale, &state(&child)).await,
            Ok(Adoption::OwnerGone)
        );
    };
    refused().await;
    owner.let_go();
    refused().await;
    let _namesake = world.add(maps(), "owner", &[]);
    refused().await;
    settle().await;
    assert_eq!(child.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_going_or_has_changed_or_is_out_of_reach_is_left_alone() {
    let world = World::new();
    let owner = state(&world.add(maps(), "owner", &[]));
    let cause = async |child: &Resource| take(&world, &owner, child).await.unwrap_err().kind();
    let child = world.add(secrets(), "child", &[]);
    let (stale, child) = (state(&child), child.with_finalizer(HOLD));
    assert_eq!(cause(&stale).await, ErrorKind::Conflict);
    assert_eq!(
        cause(&Resource::new(&child.key, ())).await,
        ErrorKind::Invalid
    );
    let abroad = world.add_in("test", secrets(), "abroad", &[]);
    assert_eq!(cause(&state(&abroad)).await, ErrorKind::Invalid);

    let down = Fault::Reject(ErrorKind::Unavailable);
    world.faults(&maps()).inject(Verb::Get, 1, down);
    assert_eq!(cause(&state(&child)).await, ErrorKind::Unavailable);
    for policy in [Background, Foreground] {
        child.delete(policy);
        assert_eq!(
            take(&world, &owner, &state(&child)).await,
            Ok(Adoption::ChildGoing)
        );
    }
    assert_eq!((child.owners(), abroad.owners()), (vec![], vec![]));
}
