use std::time::Duration;

use serde_json::json;
use tenure::backend::memory::Verb;
use tenure::heartbeat::Config;
use tenure::{Backoff, OwnerReference, Uid};
use tokio::time::sleep;

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn a_bad_setting_is_refused_by_name() {
    let (link, base, zero) = (Link::new(), Config::default, Duration::ZERO);
    for (field, config) in [
        ("annotation", base().with_annotation("")),
        ("annotation", base().with_annotation("not a name")),
        ("annotation", base().with_annotation("a/b/c")),
        ("interval", base().with_interval(zero)),
        ("timeout", base().with_timeout(zero)),
        ("check_interval", base().with_check_interval(zero)),
        ("rate_limit", base().with_rate_limit(0, MINUTE)),
        ("rate_interval", base().with_rate_limit(1, zero)),
        ("page_size", base().with_page_size(0)),
        ("concurrency", base().with_concurrency(0)),
        ("request_timeout", base().with_request_timeout(zero)),
        ("watch_timeout", base().with_watch_timeout(SECOND / 2)),
        (
            "backoff.first",
            base().with_backoff(Backoff::new(zero, zero)),
        ),
    ] {
        let collector = link.collector_builder().config(config.clone()).build();
        assert_eq!(collector.unwrap_err().field(), field);
        let holder = link.holder_builder("a").config(config).start();
        assert_eq!(holder.unwrap_err().field(), field);
    }
    assert_eq!(link.cluster.requests().total(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_bad_name_or_owner_is_refused() {
    let link = Link::new();
    for name in ["", "Capital", "a/b", "-a", &"a".repeat(254)] {
        let error = link.holder_builder(name).start().unwrap_err();
        assert_eq!(error.field(), "name");
    }
    let owner = OwnerReference::new("v1", "Pod", "a", Uid::default());
    let error = link.holder_builder("a").owner(owner).start().unwrap_err();
    assert_eq!(error.field(), "owner");
}

#[tokio::test(start_paused = true)]
async fn a_holder_gives_up_on_a_silent_watch_soon_after_the_watch_timeout() {
    let (link, config) = (Link::new(), Config::default().with_watch_timeout(MINUTE));
    link.faults().set_watch_lag(Duration::MAX);
    let _holder = link.holder_builder("a").config(config).start().unwrap();
    sleep(MINUTE + 10 * SECOND).await;
    assert_eq!(link.leases.requests().count(Verb::Watch), 2);
}

#[test]
fn starting_outside_a_runtime_is_an_error() {
    let link = Link::new();
    let holder = link.holder_builder("a").start().unwrap_err();
    let collector = link.collector_builder().start().unwrap_err();
    assert_eq!([holder.field(), collector.field()], ["runtime"; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_largest_settings_overflow_nothing() {
    let (link, forever) = (Link::new(), Duration::MAX);
    let config = Config::default()
        .with_interval(forever)
        .with_timeout(forever)
        .with_check_interval(forever)
        .with_rate_limit(u32::MAX, forever)
        .with_page_size(u32::MAX)
        .with_concurrency(usize::MAX)
        .with_request_timeout(forever)
        .with_watch_timeout(forever)
        .with_backoff(Backoff::new(forever, forever));
    link.add_overdue_pool(&key("old"));
    let holder = link.holder_builder("a").config(config.clone());
    let holder = holder.start().unwrap();
    drop(holder.acquire(key("new")).await.unwrap());
    holder.shutdown().await;
    let collector = link.collector_builder().config(config).start().unwrap();
    sleep(AGES).await;
    let report = collector.round().await.unwrap();
    assert_eq!(report.to_string(), "2 objects: 2 mark-too-young");
    collector.shutdown().await;
}

#[tokio::test(start_paused = true)]
async fn the_mark_can_have_another_name() {
    let (link, blue) = (Link::new(), key("blue"));
    let config = Config::default().with_annotation("io.cilium.heartbeat");
    let annotations = || {
        let pool = link.pools.direct().get(&blue).unwrap().unwrap();
        Vec::from_iter(pool.metadata.annotations.into_keys())
    };
    link.add_overdue_pool(&blue);
    link.collector(config.clone()).round().await.unwrap();
    assert_eq!(annotations(), ["io.cilium.heartbeat", MARK]);
    let holder = link.holder_builder("a").config(config).start().unwrap();
    let _guard = holder.acquire(blue.clone()).await.unwrap();
    assert_eq!(annotations(), [MARK]);
}

#[test]
fn settings_are_read_with_defaults_and_without_typos() {
    let read = serde_json::from_value::<Config>;
    let config = read(json!({"timeout": "2m0s", "dry_run": true})).unwrap();
    let expected = Config::default().with_timeout(2 * MINUTE);
    assert_eq!(config, expected.with_dry_run(true));
    assert_eq!(read(json!(config)).unwrap(), config);
    let error = read(json!({"time_out": "1m"})).unwrap_err().to_string();
    assert!(error.contains("time_out"), "{error}");
}
