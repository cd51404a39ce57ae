use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tenure_testbed::{Cluster, Process, Proxy, documented_rbac};

use crate::Maps;

/// `mirror` with no more than its documented RBAC, behind a proxy.
async fn start(cluster: &Cluster, maps: &Maps, flags: &[&str]) -> (Process, Proxy) {
    let rbac = documented_rbac(include_str!("../../docs/informer.md"));
    let proxy = cluster.proxy();
    let access = cluster.limited_to(&rbac).await.through(&proxy);
    let scope = ["--resource", "v1/ConfigMap", "--namespace", &maps.namespace];
    (access.example("mirror", &[&scope, flags].concat()), proxy)
}

async fn line(mirror: &mut Process) -> Value {
    serde_json::from_str(&mirror.next_line().await.unwrap()).unwrap()
}

async fn expect(mirror: &mut Process, events: &[&str]) {
    for expected in events {
        let line = line(mirror).await;
        let [event, name] = ["event", "name"].map(|it| line[it].as_str().unwrap_or_default());
        assert_eq!(format!("{event} {name}").trim(), *expected);
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_prints_each_event_across_a_cut_link_and_stops_on_sigterm() {
    let cluster = Cluster::shared().await;
    let maps = Maps::new(cluster, &["a", "b"]).await;
    let (mut mirror, proxy) = start(cluster, &maps, &["--page-size", "1"]).await;
    expect(&mut mirror, &["added a", "added b", "synced"]).await;

    let written = maps.set("a", "second").await.metadata;
    let expected = json!({
        "event": "updated", "namespace": maps.namespace, "name": "a",
        "uid": written.uid, "resourceVersion": written.resource_version,
    });
    assert_eq!(line(&mut mirror).await, expected);

    proxy.cut();
    maps.set("c", "first").await;
    maps.delete("c").await;
    maps.delete("b").await;
    proxy.restore();
    expect(&mut mirror, &["added c", "deleted c", "deleted b"]).await;
    assert!(mirror.terminate().await.success());
    assert_eq!(mirror.next_line().await, None);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_dead_connection_is_noticed_within_ten_seconds_of_the_watch_timeout() {
    let cluster = Cluster::shared().await;
    let maps = Maps::new(cluster, &[]).await;
    let (mut mirror, proxy) = start(cluster, &maps, &["--watch-timeout", "4s"]).await;
    expect(&mut mirror, &["synced"]).await;
    maps.set("a", "first").await;
    expect(&mut mirror, &["added a"]).await;

    proxy.silence_connections();
    let died = Instant::now();
    maps.delete("a").await;
    mirror.wait_for_log("trying again").await;
    assert!(died.elapsed() < Duration::from_secs(4 + 10));
    expect(&mut mirror, &["deleted a"]).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_restart_of_the_api_server_and_its_410_hide_nothing() {
    let mut cluster = Cluster::start().await;
    let maps = Maps::new(&cluster, &["changed", "gone", "reused", "same"]).await;
    let (mut mirror, proxy) = start(&cluster, &maps, &["--page-size", "2"]).await;
    let first = ["added changed", "added gone", "added reused", "added same"];
    expect(&mut mirror, &first).await;
    expect(&mut mirror, &["synced"]).await;

    proxy.cut();
    maps.set("changed", "second").await;
    maps.delete("gone").await;
    maps.delete("reused").await;
    maps.set("reused", "second").await;
    cluster.restart().await;
    proxy.restore();
    let relist = [
        "updated changed",
        "deleted reused",
        "added reused",
        "deleted gone",
    ];
    expect(&mut mirror, &relist).await;
    mirror.wait_for_log("too old resource version").await;
    assert!(mirror.terminate().await.success());
    assert_eq!(mirror.next_line().await, None);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn what_it_cannot_mirror_is_named_and_never_synced() {
    let cluster = Cluster::shared().await;
    let rbac = documented_rbac(include_str!("../../docs/informer.md"));
    let access = cluster.limited_to(&rbac).await;

    let mut forbidden = access.example("mirror", &["--resource", "v1/Secret"]);
    forbidden.wait_for_log("secrets is forbidden").await;
    assert!(forbidden.terminate().await.success());
    assert_eq!(forbidden.next_line().await, None);

    let mut missing = access.example("mirror", &["--resource", "example.com/v1/Missing"]);
    assert_eq!(missing.wait().await.code(), Some(1));
    assert!(missing.stderr().contains("example.com/v1/Missing"));

    for [flag, value] in [
        ["--namespace", "A/B"],
        ["--namespace", "Default"],
        ["--namespace", "default "],
        ["--watch-timeout", "1ms"],
        ["--resource", "ConfigMap"],
    ] {
        let flags = [flag, value, "--resource", "v1/ConfigMap"];
        let mut refused =
            access.example("mirror", &flags[..if flag == "--resource" { 2 } else { 4 }]);
        assert_eq!(refused.wait().await.code(), Some(2));
        assert!(refused.stderr().contains(&format!("'{value}' for '{flag}")));
    }
}
