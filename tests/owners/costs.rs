//! How many requests a deletion takes.

use std::time::Duration;

use tenure::Resource;
use tenure::backend::Kind;
use tenure::backend::Propagation::{Foreground, Orphan};
use tenure::backend::memory::Verb;
use tenure::owners::Config;

use crate::world::*;

fn lists(world: &World, kind: &Kind) -> u64 {
    let requests = world.cluster.api::<Resource>(kind).requests();
    requests.count(Verb::List)
}

/// 1,000 Secrets, and a collector to which they are 100 pages.
async fn crowded() -> (World, tenure::owners::Collector) {
    let world = World::new();
    for n in 0..1000 {
        world.add(secrets(), &format!("unrelated-{n}"), &[]);
    }
    let collector = world.start_with(Config::default().with_page_size(10));
    settle().await;
    (world, collector)
}

#[tokio::test(start_paused = true)]
async fn a_foreground_deletion_takes_one_census_and_one_write_an_object() {
    for dependents in [1, 100] {
        let world = World::new();
        let owner = world.add(maps(), "owner", &[]);
        for n in 0..dependents {
            world.add(secrets(), &n.to_string(), &[owner.blocking()]);
        }
        let _collector = world.synced().await;
        let before = lists(&world, &maps());
        owner.delete(Foreground);
        settle().await;
        assert!(owner.is_gone());
        assert_eq!(lists(&world, &maps()) - before, 1);
        assert_eq!(world.cluster.requests().writes(), dependents + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_deletions_reads_one_object_of_a_large_kind_for_each() {
    let (world, _collector) = crowded().await;
    let before = lists(&world, &secrets());
    for n in 0..20 {
        let owner = world.add(maps(), &n.to_string(), &[]);
        let dependent = world.add(secrets(), &n.to_string(), &[owner.blocking()]);
        owner.delete(Foreground);
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(owner.is_gone() && dependent.is_gone());
    }
    assert_eq!(lists(&world, &secrets()) - before, 20);
}

#[tokio::test(start_paused = true)]
async fn the_cache_of_a_large_kind_is_not_trusted_while_it_lags() {
    for lag in [50, 20_000].map(Duration::from_millis) {
        let (world, _collector) = crowded().await;
        world.faults(&secrets()).set_watch_lag(lag);
        let owner = world.add(maps(), "a", &[]);
        let dependent = world.add(secrets(), "b", &[owner.loose()]);
        owner.delete(Orphan);
        settle().await;
        assert!(owner.is_gone());
        assert_eq!(dependent.owners(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn where_a_cache_never_catches_up_paging_takes_about_a_tenth_of_the_time() {
    let (world, _collector) = crowded().await;
    let faults = world.faults(&secrets());
    faults.set_watch_lag(Duration::MAX);
    faults.set_latency(Duration::from_millis(20));
    world.add(secrets(), "unseen", &[]);
    let (before, mut owners) = (lists(&world, &secrets()), Vec::new());
    for n in 0..200 {
        owners.push(world.add(maps(), &n.to_string(), &[]));
        owners[n].delete(Foreground);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let paging = Duration::from_millis(20 * (lists(&world, &secrets()) - before));
    assert!((10..30).contains(&paging.as_secs()), "{paging:?}");
    assert!(owners[..150].iter().all(Item::is_gone));
}
