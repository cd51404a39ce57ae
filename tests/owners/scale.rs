//! Deep and wide graphs, on a stack too small for a call per object.

use tenure::Resource;
use tenure::backend::Propagation::{self, Background, Foreground};
use tenure::backend::memory::Verb;

use crate::world::*;

/// Builds a graph, deletes the object that `build` returns, and expects nothing to be left.
fn collects(policy: Propagation, build: fn(&World) -> Item) -> World {
    let run = async move {
        let world = World::new();
        let root = build(&world);
        let _collector = world.synced().await;
        root.delete(policy);
        settle().await;
        let left = world.cluster.api::<Resource>(&maps()).direct().list();
        assert_eq!(left.unwrap().len(), 0);
        world
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let thread = std::thread::Builder::new().stack_size(512 << 10);
    thread
        .spawn(move || runtime.block_on(run))
        .unwrap()
        .join()
        .unwrap()
}

/// Gives the first and the last.
fn chain(world: &World) -> (Item, Item) {
    let root = world.add(maps(), "0", &[]);
    let link = |owner: Item, n: usize| world.add(maps(), &n.to_string(), &[owner.blocking()]);
    (root.clone(), (1..10_000).fold(root, link))
}

#[test]
fn a_chain_10_000_deep() {
    let world = collects(Background, |world| chain(world).0);
    assert_eq!(world.cluster.requests().writes(), 9_999);
}

#[test]
fn a_cycle_10_000_long_in_the_foreground() {
    let world = collects(Foreground, |world| {
        let (first, last) = chain(world);
        first.set_owners(&[last.blocking()]);
        first
    });
    // A few lists of 20 pages, and not one for each finalizer.
    assert!(world.cluster.requests().count(Verb::List) < 200);
}

#[test]
fn an_owner_with_100_000_dependents() {
    let world = collects(Background, |world| {
        let root = world.add(maps(), "root", &[]);
        for n in 0..100_000 {
            world.add(maps(), &n.to_string(), &[root.blocking()]);
        }
        root
    });
    let requests = world.cluster.requests();
    assert_eq!((requests.writes(), requests.count(Verb::Get)), (100_000, 0));
}
