//! Reads, indexes, transforms, waits and settings.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tenure::backend::Patch;
use tenure::informer::{Config, Error, Informer};
use tenure::{Object, Version};

use crate::support::*;

fn names(informer: &Informer<Widget>, size: &str) -> Vec<String> {
    let found = informer.by_index("size", size).unwrap();
    let mut names: Vec<_> = found.iter().map(|it| it.name().to_owned()).collect();
    names.sort();
    names
}

#[tokio::test(start_paused = true)]
async fn absence_is_not_claimed_before_the_first_sync() {
    let informer = Server::with(&["a"]).builder().start().unwrap();
    assert_eq!(informer.try_get(&key("a")), Err(Error::NotSynced));
    assert!(!informer.is_synced() && informer.version().is_none());
    informer.wait_for_sync().await.unwrap();
    assert_eq!(informer.try_get(&key("b")), Ok(None));
    assert_eq!(informer.list(), [informer.get(&key("a")).unwrap()]);
}

#[tokio::test(start_paused = true)]
async fn a_writer_reads_its_own_write_through_a_lagging_watch() {
    let server = Server::with(&["a"]);
    let (informer, mut events) = synced(server.builder()).await;
    server.api.faults().set_watch_lag(Duration::from_secs(9));
    let version = server.set("a", 2).version();
    moment().await;
    assert_eq!(informer.wait_for_version(&version).now_or_never(), None);
    informer.wait_for_version(&version).await.unwrap();
    assert_eq!(informer.get(&key("a")).unwrap().body.size, 2);
    assert_eq!(told(&mut events), "a1>2");
    for text in ["", "opaque"] {
        let version = Version::from(text);
        let outcome = informer.wait_for_version(&version).await;
        assert_eq!(outcome, Err(Error::UnorderedVersion(version)));
    }
}

#[tokio::test(start_paused = true)]
async fn an_index_follows_updates_deletes_and_relists() {
    let server = Server::with(&["a", "b", "c"]);
    let twice = |it: &Widget| [it.body.size.to_string(), it.body.size.to_string()];
    let (informer, _) = synced(server.builder().index("size", twice)).await;
    server.set("a", 2);
    let label = Patch::default().label("seen", Some("yes"));
    server.api.direct().patch(&key("b"), &label).unwrap();
    server.delete("c");
    moment().await;
    assert_eq!(names(&informer, "2"), ["a"]);
    let b = informer.get(&key("b")).unwrap();
    assert_eq!(informer.by_index("size", "1"), Ok(vec![b]));
    server.in_a_gap(|| server.delete("a"));
    settle().await;
    assert!(names(&informer, "2").is_empty());
    let unknown = Error::UnknownIndex("colour".to_owned());
    assert_eq!(informer.by_index("colour", "red"), Err(unknown));
}

#[tokio::test(start_paused = true)]
async fn a_relist_keeps_unchanged_objects_and_says_nothing_of_them() {
    let server = Server::with(&["a", "b"]);
    let (informer, mut events) = synced(server.builder().transform(count_transforms)).await;
    let before = informer.get(&key("a")).unwrap();
    server.in_a_gap(|| _ = server.set("b", 2));
    settle().await;
    assert!(Arc::ptr_eq(&before, &informer.get(&key("a")).unwrap()));
    assert_eq!(told(&mut events), "b1>2");
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_object_is_reported_and_keeps_its_last_state() {
    let server = Server::with(&["a", "b"]);
    let (informer, mut events) = synced(server.builder()).await;
    server.corrupt("a");
    moment().await;
    assert!(server.errors()[0].starts_with("default/a cannot be decoded"));
    server.in_a_gap(|| _ = server.set("b", 2));
    settle().await;
    assert_eq!(told(&mut events), "b1>2");
    assert_eq!(informer.get(&key("a")).unwrap().body.size, 1);
    assert!(matches!(
        informer.try_get(&key("a")),
        Err(Error::Undecodable(_))
    ));
    assert_eq!(informer.undecodable()[0].key, key("a"));

    server.delete("a");
    moment().await;
    assert_eq!(told(&mut events), "?a1");
    assert_eq!(informer.undecodable(), []);
}

#[tokio::test(start_paused = true)]
async fn a_failing_callback_costs_only_its_own_object() {
    let server = Server::with(&["fails", "fine", "index-panics", "panics", "renames"]);
    let builder = (server.builder())
        .transform(|widget| match widget.name() {
            "fails" => Err("too big".into()),
            "panics" => panic!("oops"),
            "renames" => {
                widget.metadata.name.clear();
                Ok(())
            }
            _ => Ok(()),
        })
        .index("size", |widget| {
            assert!(widget.name() != "index-panics", "no size");
            None
        })
        .on_error(|_| panic!("so does this"));
    let (informer, _) = synced(builder).await;
    assert_eq!(informer.len(), 1);
    let causes: Vec<_> = (informer.undecodable().into_iter().map(|it| it.cause)).collect();
    let expected = [
        "the transform failed: too big",
        "an index function panicked: no size",
        "the transform panicked: oops",
        "the transform changed its name, namespace, UID or version",
    ];
    assert_eq!(causes, expected);
}

#[tokio::test(start_paused = true)]
async fn bad_settings_are_refused_by_name() {
    let server = Server::with(&[]);
    let refused = |config| server.builder().config(config).start().unwrap_err();
    let short = Config::default().with_watch_timeout(Duration::from_millis(999));
    assert_eq!(refused(short).field(), "watch_timeout");
    let none = Config::default().with_request_timeout(Duration::ZERO);
    assert_eq!(refused(none).field(), "request_timeout");
    let twice = server.builder().index("x", |_| None).index("x", |_| None);
    assert_eq!(twice.start().unwrap_err().field(), "index");
}

#[tokio::test(start_paused = true)]
async fn the_longest_durations_mean_never() {
    let config = (Config::default().with_resync(Duration::MAX))
        .with_watch_timeout(Duration::MAX)
        .with_request_timeout(Duration::MAX);
    let server = Server::with(&["a"]);
    let (_informer, mut events) = synced(server.builder().config(config)).await;
    server.set("a", 2);
    settle().await;
    assert_eq!(told(&mut events), "a1>2");
}

#[test]
fn a_config_is_read_from_json() {
    let read = serde_json::from_str::<Config>;
    let expected = (Config::default().with_page_size(9)).with_resync(Duration::from_secs(90));
    assert_eq!(
        read(r#"{"page_size": 9, "resync": "1m30s"}"#).unwrap(),
        expected
    );
    assert!(read(r#"{"pagesize": 9}"#).is_err());
}
