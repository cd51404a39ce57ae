//! The list and watch contract, as the requests that an informer makes of a failing server.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tenure::backend::kube::Api;
use tenure::informer::{Config, Event, Informer};
use tenure::{Backoff, Object, Resource};

use crate::mock::{Mock, chunked, event, reply};

const WATCH: &str = "watch=true&allowWatchBookmarks=true&timeoutSeconds=300";

fn item(name: &str, version: &str) -> Value {
    json!({"metadata": {"name": name, "namespace": "shop", "uid": name, "resourceVersion": version}})
}

fn page(items: &[Value], version: &str, next: &str) -> Vec<u8> {
    let metadata = json!({"resourceVersion": version, "continue": next});
    reply(200, "", json!({"metadata": metadata, "items": items}))
}

/// Plays the replies until the object `last` is delivered. Gives each reply's query, and the
/// objects that are then cached.
async fn play(config: Config, replies: Vec<Vec<u8>>) -> (Vec<String>, Vec<String>) {
    let count = replies.len();
    let mock = Mock::start(replies).await;
    let quick = Backoff::new(Duration::from_millis(1), Duration::from_millis(1));
    let informer = Informer::builder(mock.api())
        .config(config.with_backoff(quick))
        .start()
        .unwrap();
    let mut events = informer.subscribe();
    let is_last =
        |event: Event<ConfigMap>| event.object().is_some_and(|object| object.name() == "last");
    let played = async { while !is_last(events.next().await.unwrap()) {} };
    let played = tokio::time::timeout(Duration::from_secs(60), played).await;
    let query = |request: &String| request.split(['?', ' ']).nth(2).unwrap().to_owned();
    let queries: Vec<_> = mock.requests().iter().take(count).map(query).collect();
    assert!(played.is_ok(), "{queries:#?}");
    let mut names: Vec<_> = informer
        .list()
        .iter()
        .map(|object| object.name().to_owned())
        .collect();
    names.sort();
    (queries, names)
}

fn last() -> Vec<u8> {
    chunked(&event("ADDED", item("last", "99")), 100)
}

#[tokio::test]
async fn a_watch_resumes_from_the_list_then_from_events_and_bookmarks_through_any_outage() {
    let bookmark = event("BOOKMARK", json!({"metadata": {"resourceVersion": "14"}}));
    let replies = vec![
        page(&[item("a", "3")], "10", ""),
        chunked(&event("ADDED", item("b", "12")), 100),
        reply(429, "retry-after: 1\r\n", ""),
        reply(503, "", ""),
        Vec::new(),
        chunked(&(bookmark + &event("ERROR", json!({"code": 500}))), 100),
        last(),
    ];
    let start = Instant::now();
    let (queries, names) = play(Config::default(), replies).await;
    let watches =
        [10, 12, 12, 12, 12, 14].map(|version| format!("{WATCH}&resourceVersion={version}"));
    assert_eq!((&*queries[0], &queries[1..]), ("limit=500", &watches[..]));
    assert_eq!(names, ["a", "b", "last"]);
    assert!(
        start.elapsed() >= Duration::from_secs(1),
        "Retry-After was not honoured"
    );
}

#[tokio::test]
async fn a_cursor_that_is_too_old_or_too_new_leads_to_a_list_at_no_version() {
    let too_large = json!({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}});
    for refusal in [
        reply(410, "", "{}"),
        chunked(&event("ERROR", json!({"code": 410})), 100),
        reply(504, "", too_large),
    ] {
        // The second list has a lower version, as after a restore of etcd.
        let (old, new) = (
            page(&[item("a", "8")], "10", ""),
            page(&[item("b", "4")], "5", ""),
        );
        let (queries, names) = play(Config::default(), vec![old, refusal, new, last()]).await;
        assert_eq!(
            queries[2..],
            ["limit=500", &format!("{WATCH}&resourceVersion=5")]
        );
        assert_eq!(names, ["b", "last"]);
    }
}

#[tokio::test]
async fn an_expired_continue_token_starts_the_list_again_and_its_replacement_is_not_used() {
    let replies = vec![
        page(&[item("a", "3")], "10", "first"),
        reply(
            410,
            "",
            json!({"reason": "Expired", "metadata": {"continue": "replacement"}}),
        ),
        page(&[], "20", "second"),
        page(&[item("b", "4")], "20", ""),
        last(),
    ];
    let (queries, names) = play(Config::default(), replies).await;
    assert_eq!(
        queries[..4],
        [
            "limit=500",
            "limit=500&continue=first",
            "limit=500",
            "limit=500&continue=second"
        ]
    );
    assert_eq!(names, ["b", "last"]);
}

#[tokio::test]
async fn a_streaming_list_that_is_refused_or_never_ends_falls_back_to_paging() {
    let bookmark = event("BOOKMARK", json!({"metadata": {"resourceVersion": "5"}}));
    for refusal in [
        reply(422, "", "{}"),
        chunked(&event("ERROR", json!({"code": 500})), 100),
        chunked(&(event("ADDED", item("a", "3")) + &bookmark), 100),
    ] {
        let replies = vec![refusal, page(&[item("b", "4")], "10", ""), last()];
        let (queries, names) = play(Config::default().with_streaming_list(true), replies).await;
        assert!(queries[0].contains("sendInitialEvents=true"));
        assert_eq!(
            queries[1..],
            ["limit=500", &format!("{WATCH}&resourceVersion=10")]
        );
        assert_eq!(names, ["b", "last"]);
    }
}

#[tokio::test]
async fn a_watch_that_fails_at_the_same_event_three_times_leads_to_a_list() {
    let same_bookmark = event("BOOKMARK", json!({"metadata": {"resourceVersion": "10"}}));
    let failure = event("ERROR", json!({"code": 500}));
    for lines in [&failure, &(same_bookmark + &failure), &failure[..9], ""] {
        let mut replies = vec![page(&[item("a", "3")], "10", "")];
        replies.extend([(); 3].map(|()| chunked(lines, 100)));
        replies.extend([page(&[item("b", "11")], "11", ""), last()]);
        let (queries, names) = play(Config::default(), replies).await;
        let watch = format!("{WATCH}&resourceVersion=10");
        assert_eq!(queries[1..5], [&watch, &watch, &watch, "limit=500"]);
        assert_eq!(names, ["b", "last"]);
    }
}

#[tokio::test]
async fn a_relist_decodes_only_what_has_changed() {
    static DECODED: Mutex<Vec<String>> = Mutex::new(Vec::new());

    #[derive(Clone, Deserialize)]
    #[serde(from = "Value")]
    struct Noted;

    impl From<Value> for Noted {
        fn from(body: Value) -> Self {
            DECODED
                .lock()
                .unwrap()
                .push(body["note"].as_str().unwrap().to_owned());
            Self
        }
    }

    let noted = |name: &str, uid: &str, version: &str| {
        let mut object = item(name, version);
        object["metadata"]["uid"] = json!(uid);
        // Only the object's own metadata says which it is.
        object["data"] = item(name, "1");
        object["note"] = json!(format!("{name} {uid} {version}"));
        object
    };
    let first = ["a", "changed", "gone", "reused", "same"].map(|name| noted(name, name, "1"));
    let (changed, reused) = (
        noted("changed", "changed", "2"),
        noted("reused", "new", "1"),
    );
    let second = [first[0].clone(), changed, reused, first[4].clone()];
    let replies = [
        page(&first, "10", ""),
        reply(410, "", ""),
        page(&second, "20", ""),
    ];
    let mock = Mock::start(replies).await;
    let client = mock.config.clone().try_into().unwrap();
    let api = Api::<Resource<Noted>>::dynamic(client, mock.api().kind(), "configmaps");
    let informer = Informer::builder(api).start().unwrap();
    informer.wait_for_version(&"20".into()).await.unwrap();

    // The first item of a page is always decoded.
    assert_eq!(
        DECODED.lock().unwrap()[5..],
        ["a a 1", "changed changed 2", "reused new 1"]
    );
    let mut names: Vec<_> = informer
        .list()
        .iter()
        .map(|it| it.name().to_owned())
        .collect();
    names.sort();
    assert_eq!(names, ["a", "changed", "reused", "same"]);
}
