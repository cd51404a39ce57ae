//! Settings, shutdown, callbacks, limits and metrics.

use std::time::Duration;

use serde_json::json;
use tenure::backend::Patch;
use tenure::backend::Propagation::Background;
use tenure::backend::memory::{Fault, Verb};
use tenure::owners::{Collector, Config, Error, Outcome, Reason};

use crate::world::*;

fn garbage(world: &World, count: usize) -> Vec<Item> {
    let owners = [world.departed("gone")];
    (0..count)
        .map(|n| world.add(secrets(), &format!("s{n}"), &owners))
        .collect()
}

#[tokio::test]
async fn a_bad_setting_is_refused_by_name() {
    for (field, value) in [
        ("concurrency", json!(0)),
        ("absent_capacity", json!(0)),
        ("page_size", json!(0)),
        ("discovery_interval", json!("0s")),
        ("census_interval", json!("0s")),
        ("request_timeout", json!("0s")),
        ("watch_timeout", json!("500ms")),
        ("ignore", json!([""])),
        ("ignore", json!(["Apps/v1/Deployment"])),
        ("backoff", json!({"first": "0s"})),
    ] {
        let config = serde_json::from_value(json!({ field: value })).unwrap();
        let refused = Collector::builder(World::new().cluster)
            .config(config)
            .start();
        assert!(refused.unwrap_err().field().starts_with(field));
    }
}

#[test]
fn starting_outside_tokio_is_an_error() {
    assert_eq!(
        Collector::start(World::new().cluster).unwrap_err().field(),
        "runtime"
    );
}

#[test]
fn the_documented_settings_are_the_defaults_and_no_others_are_taken() {
    let fixture = include_str!("../fixtures/owners/config.json");
    assert_eq!(
        serde_json::from_str::<Config>(fixture).unwrap(),
        Config::default()
    );
    let fixture: serde_json::Value = serde_json::from_str(fixture).unwrap();
    assert_eq!(serde_json::to_value(Config::default()).unwrap(), fixture);
    assert!(serde_json::from_value::<Config>(json!({"dryrun": true})).is_err());
}

#[tokio::test(start_paused = true)]
async fn the_longest_settings_overflow_nothing() {
    let world = World::new();
    let config = Config::default()
        .with_discovery_interval(Duration::MAX)
        .with_census_interval(Duration::MAX)
        .with_request_timeout(Duration::MAX)
        .with_watch_timeout(Duration::MAX)
        .with_concurrency(usize::MAX);
    let objects = garbage(&world, 1);
    let _collector = world.start_with(config);
    settle().await;
    assert!(objects[0].is_gone());
}

#[tokio::test(start_paused = true)]
async fn a_settled_object_costs_no_request_even_as_it_changes() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(secrets(), "b", &[owner.blocking()]);
    let _collector = world.synced().await;
    let before = world.cluster.requests();
    for object in [owner, dependent] {
        object.patch(&Patch::default().label("touched", Some("yes")));
    }
    settle().await;
    assert_eq!(world.cluster.requests(), before);
    assert_eq!(before.writes() + before.count(Verb::Get), 0);
}

#[tokio::test(start_paused = true)]
async fn requests_are_bounded_and_an_absent_owner_is_remembered() {
    let world = World::new();
    let objects = garbage(&world, 30);
    let slow = Fault::Delay(Duration::from_secs(1));
    world
        .cluster
        .faults()
        .inject(Verb::Delete, usize::MAX, slow);
    let _collector = world.start_with(Config::default().with_concurrency(3));
    moment().await;
    assert_eq!(world.cluster.requests().count(Verb::Delete), 3);
    settle().await;
    assert!(objects.iter().all(Item::is_gone));
    let requests = world.cluster.requests();
    assert_eq!((requests.count(Verb::Get), requests.writes()), (3, 30));
}

#[tokio::test(start_paused = true)]
async fn shutdown_sees_its_writes_through_and_sends_no_more() {
    let world = World::new();
    let objects = garbage(&world, 2);
    world
        .cluster
        .faults()
        .inject(Verb::Delete, 1, Fault::Delay(Duration::from_secs(5)));
    let collector = world.start_with(Config::default().with_concurrency(1));
    moment().await;
    collector.clone().shutdown().await;
    assert_eq!(
        world.said_of(&objects[0]),
        [(Outcome::Deleted, Reason::OwnersGone)]
    );
    let sent = world.cluster.requests();
    tokio::time::sleep(Duration::from_secs(1000)).await;
    assert_eq!(world.cluster.requests(), sent);
    assert!(objects[1].is_live());
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_handle_stops_it() {
    let world = World::new();
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(secrets(), "b", &[owner.loose()]);
    drop(world.synced().await);
    owner.delete(Background);
    settle().await;
    assert!(dependent.is_live());
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_callback_is_reported_and_loses_no_work() {
    let world = World::new();
    let objects = garbage(&world, 3);
    let collector = Collector::builder(world.cluster.clone())
        .on_report(|_| panic!("first"))
        .on_error(|_| panic!("second"))
        .start()
        .unwrap();
    settle().await;
    assert!(objects.iter().all(Item::is_gone));
    let Some(Error::Panicked(panic)) = collector.last_error() else {
        panic!("no panic was reported")
    };
    assert_eq!(panic.to_string(), "on_report panicked: first");
}

#[tokio::test(start_paused = true)]
async fn deletes_are_counted_with_their_reason() {
    let recorder = metrics_exporter_prometheus::PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let world = World::new();
    garbage(&world, 2);
    let _collector = world.start();
    moment().await;
    let page = recorder.handle().render();
    for line in [
        r#"tenure_owners_reports_total{outcome="deleted",reason="owners-gone",dry_run="false"} 2"#,
        "tenure_owners_watched_kinds 3",
        "tenure_owners_objects 0",
        "tenure_owners_unsettled_objects 0",
    ] {
        assert!(
            page.lines().any(|other| other == line),
            "{line} is not in {page}"
        );
    }
}
