//! Kinds that come and go.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::backend::Propagation::{Background, Foreground, Orphan};
use tenure::backend::{Cluster, Discovery, Error, ErrorKind, Served, Warning, memory};
use tenure::owners::{self, Collector};
use tenure::{Clock, OwnerReference, Resource};

use crate::world::*;

/// A cluster whose discovery a test can spoil, and that gives no hint of a change.
#[derive(Clone)]
struct Spoilt(memory::Cluster, Arc<Mutex<Spoil>>);

type Spoil = fn(Discovery) -> Result<Discovery, Error>;

impl Spoilt {
    fn new(world: &World) -> Self {
        Self(world.cluster.clone(), Arc::new(Mutex::new(Ok)))
    }

    fn set(&self, spoil: Spoil) {
        *self.1.lock().unwrap() = spoil;
    }

    async fn synced(&self) -> Collector {
        let collector = Collector::start(self.clone()).unwrap();
        collector.wait_for_sync().await.unwrap();
        collector
    }
}

impl Cluster for Spoilt {
    type Api = memory::Api<Resource>;

    async fn discover(&self) -> Result<Discovery, Error> {
        let spoil = *self.1.lock().unwrap();
        spoil(self.0.discover().await?)
    }

    fn metadata(&self, served: &Served, namespace: Option<&str>) -> Self::Api {
        self.0.metadata(served, namespace)
    }

    async fn warn(&self, warning: &Warning) -> Result<(), Error> {
        self.0.warn(warning).await
    }

    fn clock(&self) -> Clock {
        self.0.clock()
    }
}

fn down() -> Error {
    Error::new(ErrorKind::Unavailable, "discovery is down")
}

fn without_widgets(mut discovery: Discovery) -> Discovery {
    discovery.kinds.retain(|served| served.kind != widgets());
    discovery
}

#[tokio::test(start_paused = true)]
async fn a_new_kind_is_collected_and_resolves_references_within_seconds() {
    let world = World::new();
    let reference = OwnerReference::new("example.com/v1", "Widget", "a", "c0ffee".into());
    let waiting = world.add(secrets(), "waiting", &[reference]);
    let _collector = world.start();
    settle().await;
    assert!(waiting.is_live());
    let widget = world.add(widgets(), "widget", &[world.departed("gone")]);
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(waiting.is_gone() && widget.is_gone());
}

#[tokio::test(start_paused = true)]
async fn a_removed_kind_is_no_longer_asked_for_and_may_come_back() {
    let world = World::new();
    let widgets_api = world.cluster.api::<Resource>(&widgets());
    let _collector = world.synced().await;
    world.cluster.remove_kind(&widgets());
    settle().await;
    let asked = widgets_api.requests();
    let owner = world.add(maps(), "a", &[]);
    owner.delete(Orphan);
    settle().await;
    assert!(owner.is_gone());
    assert_eq!(widgets_api.requests(), asked);

    world.cluster.add_kind(&widgets());
    let widget = world.add(widgets(), "widget", &[owner.loose()]);
    settle().await;
    assert!(widget.is_gone());
}

#[tokio::test(start_paused = true)]
async fn the_dependents_of_an_owner_that_was_seen_deleted_go_though_its_kind_does_too() {
    let world = World::new();
    let owner = world.add(widgets(), "a", &[]);
    let dependent = world.add(secrets(), "b", &[owner.loose()]);
    let _collector = world.synced().await;
    let not_served = memory::Fault::Reject(ErrorKind::NotServed);
    world
        .faults(&widgets())
        .inject(memory::Verb::Get, usize::MAX, not_served);
    owner.delete(Background);
    moment().await;
    assert!(dependent.is_gone());
}

#[tokio::test(start_paused = true)]
async fn an_orphan_deletion_finds_a_dependent_of_a_kind_that_is_not_watched_yet() {
    let world = World::new();
    let _collector = Spoilt::new(&world).synced().await;
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(widgets(), "b", &[owner.loose()]);
    owner.delete(Orphan);
    tokio::time::sleep(Duration::from_secs(10)).await;
    assert!(owner.is_gone());
    assert_eq!(dependent.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_discovery_leaves_out_but_that_answers_is_still_covered() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(widgets(), "b", &[owner.loose()]);
    let cluster = Spoilt::new(&world);
    let _collector = cluster.synced().await;
    cluster.set(|discovery| Ok(without_widgets(discovery)));
    settle().await;
    owner.delete(Orphan);
    settle().await;
    assert!(owner.is_gone());
    assert_eq!(dependent.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_cannot_be_described_delays_finalizers_and_nothing_else() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(widgets(), "b", &[owner.loose()]);
    let garbage = world.add(secrets(), "c", &[world.departed("gone")]);
    owner.delete(Orphan);
    let cluster = Spoilt::new(&world);
    cluster.set(|discovery| {
        let failures = vec![("example.com".to_owned(), down())];
        Ok(Discovery::new(without_widgets(discovery).kinds, failures))
    });
    let collector = cluster.synced().await;
    settle().await;
    assert!(garbage.is_gone() && !owner.is_gone());
    assert_eq!(collector.last_error(), Some(down().into()));
    cluster.set(Ok);
    settle().await;
    assert!(owner.is_gone());
    assert_eq!(dependent.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_a_discovery_that_never_answers_ends_at_shutdown() {
    let cluster = Spoilt::new(&World::new());
    cluster.set(|_| Err(down()));
    let collector = Collector::start(cluster).unwrap();
    let stop = async {
        settle().await;
        collector.shutdown().await;
    };
    let (waited, ()) = tokio::join!(collector.wait_for_sync(), stop);
    assert_eq!(waited, Err(owners::Error::ShutDown));
    assert_eq!(collector.last_error(), Some(down().into()));
}

#[tokio::test(start_paused = true)]
async fn deletions_end_on_a_server_with_no_core_group_but_not_on_one_whose_core_is_down() {
    for policy in [Foreground, Orphan] {
        let world = World::default();
        let owner = world.add(widgets(), "a", &[]);
        let dependent = world.add(widgets(), "b", &[owner.blocking()]);
        let cluster = Spoilt::new(&world);
        cluster.set(|it| Ok(Discovery::new(it.kinds, vec![(String::new(), down())])));
        let _collector = cluster.synced().await;
        owner.delete(policy);
        settle().await;
        assert!(!owner.is_gone());
        cluster.set(|it| {
            let absent = Error::new(ErrorKind::NotServed, "404");
            Ok(Discovery::new(it.kinds, vec![(String::new(), absent)]))
        });
        settle().await;
        assert!(owner.is_gone());
        assert_eq!(dependent.is_live(), policy == Orphan);
    }
}
