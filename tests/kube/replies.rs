//! What is asked for, and how lists and watches are read.

use std::time::Duration;

use futures_util::StreamExt;
use kube::api::DynamicObject;
use serde_json::json;
use tenure::Object;
use tenure::backend::{
    Api as _, ContinueToken, ErrorKind, ListRequest, Patch, Preconditions, Source, WatchEvent,
    WatchRequest,
};

use crate::mock::{Mock, chunked, endless, event, key, object, reply};

#[tokio::test]
async fn a_list_names_no_version_and_a_watch_resumes_with_bookmarks() {
    let empty = json!({"metadata": {"resourceVersion": "9", "continue": ""}, "items": null});
    let mock = Mock::start([reply(200, "", empty), chunked("", 1), chunked("", 1)]).await;
    let api = mock
        .api()
        .in_namespace("shop")
        .with_labels("a=b&c")
        .with_fields("d!=e");
    let request = ListRequest::new(5, Some(ContinueToken::new("x+/=")));
    let page = api.metadata_only().list(request).await.unwrap();
    assert_eq!(
        (page.items, &page.version, page.next),
        (vec![], &"9".into(), None)
    );
    assert_eq!(mock.events(Some(page.version)).await, []);
    assert_eq!(mock.events(None).await, []);

    let requests = mock.requests();
    let uris: Vec<_> = requests
        .iter()
        .map(|request| request.split(' ').nth(1).unwrap())
        .collect();
    let watch = "/api/v1/configmaps?watch=true&allowWatchBookmarks=true&timeoutSeconds=2";
    assert_eq!(
        uris,
        [
            "/api/v1/namespaces/shop/configmaps?limit=5&continue=x%2B%2F%3D&labelSelector=a%3Db%26c&fieldSelector=d%21%3De",
            &format!("{watch}&resourceVersion=9"),
            &format!("{watch}&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"),
        ]
    );
    assert!(requests[0].contains("as=PartialObjectMetadataList;"));
    assert!(!requests[0].contains("transfer-encoding"));
}

#[tokio::test]
async fn a_reply_that_is_no_list_is_never_an_empty_one() {
    let metadata = json!({"resourceVersion": "9"});
    for body in [
        String::new(),
        "{}".into(),
        json!({"kind": "Status", "metadata": {}}).to_string(),
        json!({"items": []}).to_string(),
        json!({"metadata": metadata, "items": [{"data": 1}]}).to_string(),
        r#"{"metadata":{"resourceVersion":"9"},"items":["#.into(),
    ] {
        let api = Mock::start([reply(200, "", &body)]).await.api();
        let error = api.list(ListRequest::new(0, None)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Undecodable, "{body}");
    }
}

#[tokio::test]
async fn an_object_nested_too_deeply_is_one_undecodable_item() {
    let deep = format!(
        r#"{{"metadata":{{"name":"deep"}},"spec":{}{}}}"#,
        "[".repeat(5000),
        "]".repeat(5000)
    );
    let body = format!(
        r#"{{"items":[{deep},{}],"metadata":{{"continue":"more"}}}}"#,
        object("a", json!({}))
    );
    let mock = Mock::start([reply(200, "", body)]).await;
    let client = mock.config.clone().try_into().unwrap();
    let api = tenure::backend::kube::Api::<DynamicObject>::dynamic(client, mock.api().kind(), "x");
    let page = api.list(ListRequest::new(2, None)).await.unwrap();
    assert!(matches!(&page.items[..], [Err(deep), Ok(_)] if deep.key.name() == "deep"));
    assert_eq!(page.next, Some(ContinueToken::new("more")));
}

#[tokio::test]
async fn events_are_the_same_however_they_are_chunked_or_laid_out() {
    let end = json!({"resourceVersion": "8", "annotations": {"k8s.io/initial-events-end": "true"}});
    let lines = [
        event("ADDED", object("a", json!({"text": "naïve\n✓"}))),
        event("BOOKMARK", json!({"metadata": {"resourceVersion": "7"}})),
        event("BOOKMARK", json!({"metadata": end})),
        "\r\n".to_owned(),
        format!(
            "{{ \"object\": {}, \"type\": \"MODIFIED\" }}\r\n",
            object("b", json!({}))
        ),
        event("MODIFIED", object("bad", json!(1))),
        event("DELETED", object("c", json!({})))
            .trim_end()
            .to_owned(),
    ];
    for size in [1, 2, 7, 100, 10_000] {
        let events = Mock::start([chunked(&lines.concat(), size)])
            .await
            .events(None)
            .await;
        let events: Vec<_> = events.into_iter().map(Result::unwrap).collect();
        let [
            WatchEvent::Applied(Ok(a)),
            WatchEvent::Bookmark(bookmark),
            WatchEvent::ListEnd(end),
            WatchEvent::Applied(Ok(b)),
            WatchEvent::Applied(Err(bad)),
            WatchEvent::Deleted(Ok(c)),
        ] = &events[..]
        else {
            panic!("{events:?}");
        };
        assert_eq!(a.data.as_ref().unwrap()["text"], "naïve\n✓");
        assert_eq!([b.name(), bad.key.name(), c.name()], ["b", "bad", "c"]);
        assert_eq!(
            [bookmark, end, &bad.version].map(ToString::to_string),
            ["7", "8", "7"]
        );
    }
}

#[tokio::test]
async fn a_watch_never_skips_a_line_that_it_cannot_read() {
    let good = event("ADDED", object("a", json!({})));
    for (line, cause) in [
        ("garbage\n".to_owned() + &good, ErrorKind::Undecodable),
        (
            event("RENAMED", object("a", json!({}))) + &good,
            ErrorKind::Undecodable,
        ),
        (
            event("BOOKMARK", json!({"metadata": {}})) + &good,
            ErrorKind::Undecodable,
        ),
        (good[..40].to_owned(), ErrorKind::Unknown),
    ] {
        let mock = Mock::start([chunked(&(good.clone() + &line), 50)]).await;
        let events = mock.events(Some("1".into())).await;
        assert!(
            matches!(&events[..], [Ok(_), Err(error)] if error.kind() == cause),
            "{events:?}"
        );
    }
}

#[tokio::test]
async fn an_internal_error_refuses_a_streaming_list_only_before_its_end() {
    let failure = event("ERROR", json!({"code": 500}));
    let end = json!({"resourceVersion": "8", "annotations": {"k8s.io/initial-events-end": "true"}});
    let late = event("BOOKMARK", json!({"metadata": end})) + &failure;
    for (lines, cause) in [
        (failure, ErrorKind::Invalid),
        (late, ErrorKind::Unavailable),
    ] {
        let mut events = Mock::start([chunked(&lines, 100)]).await.events(None).await;
        assert_eq!(events.pop().unwrap().unwrap_err().kind(), cause);
    }
}

#[tokio::test]
async fn a_status_patch_for_a_uid_is_pinned_to_a_version_and_survives_a_race() {
    let found = || reply(200, "", object("a", json!({})));
    let mock = Mock::start([found(), reply(409, "", ""), found(), found()]).await;
    let patch = Patch::status(json!({"ready": true}));
    mock.api()
        .patch(&key(), &Preconditions::uid("u".into()), &patch)
        .await
        .unwrap();
    let last = mock.requests().pop().unwrap();
    assert!(
        last.starts_with("PATCH /api/v1/namespaces/shop/configmaps/a/status "),
        "{last}"
    );
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(last.lines().last().unwrap()).unwrap(),
        json!({"metadata": {"uid": "u", "resourceVersion": "7"}, "status": {"ready": true}})
    );
}

fn resuming() -> WatchRequest {
    WatchRequest::new(Some("1".into()), Duration::from_secs(60))
}

#[tokio::test]
async fn a_reply_with_no_end_is_refused_at_its_limit() {
    let api = endless(200).await;
    let mut events = api.watch(resuming()).await.unwrap();
    let small = api.clone().with_size_limits(1000, 5000);
    for (error, expected) in [
        (
            events.next().await.unwrap().unwrap_err(),
            "an event is over the limit of 33554432 bytes",
        ),
        (
            api.get(&key()).await.unwrap_err(),
            "the reply is over the limit of 33554432 bytes",
        ),
        (
            small.list(ListRequest::new(1, None)).await.unwrap_err(),
            "the reply is over the limit of 5000 bytes",
        ),
    ] {
        assert_eq!(error.kind(), ErrorKind::Undecodable);
        assert!(error.to_string().ends_with(expected), "{error}");
    }
    assert!(events.next().await.is_none());
    let refusal = endless(403).await.get(&key()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Forbidden);
}

#[tokio::test]
async fn the_limit_on_an_event_is_exact_however_it_is_chunked() {
    let line = event("ADDED", object("a", json!({})));
    for size in [7, 10_000] {
        for (limit, fitting) in [(line.len() - 1, 3), (line.len() - 2, 0)] {
            let api = Mock::start([chunked(&line.repeat(3), size)]).await.api();
            let events = api.with_size_limits(limit, 0).watch(resuming()).await;
            let events: Vec<_> = events.unwrap().collect().await;
            assert_eq!(events.iter().flatten().count(), fitting);
        }
    }
}

#[tokio::test]
async fn only_the_object_s_own_managed_fields_are_skipped() {
    let mut lean = object("a", json!({"managedFields": "kept"}));
    lean["metadata"]["labels"] = json!({"managedFields": "kept"});
    lean["spec"] = json!({"metadata": {"managedFields": ["kept"]}});
    let mut whole = lean.clone();
    whole["metadata"]["managedFields"] =
        json!([{"manager": "kubectl", "fieldsV1": {"f:data": {}}}]);
    let list = || reply(200, "", json!({"metadata": {}, "items": [whole]}));
    let watch = chunked(&event("ADDED", whole.clone()), 50);
    let mock = Mock::start([list(), list(), watch, reply(200, "", &whole)]).await;
    let client = mock.config.clone().try_into().unwrap();
    let dynamic =
        tenure::backend::kube::Api::<DynamicObject>::dynamic(client, mock.api().kind(), "x");
    let (dynamic, typed) = (
        dynamic.without_managed_fields(),
        mock.api().without_managed_fields(),
    );

    let page = dynamic.list(ListRequest::new(1, None)).await.unwrap();
    assert_eq!(json!(page.items[0].as_ref().unwrap()), lean);
    let expected = Ok(serde_json::from_value(lean).unwrap());
    let page = typed.list(ListRequest::new(1, None)).await.unwrap();
    assert_eq!(page.items, std::slice::from_ref(&expected));
    let event = typed.watch(resuming()).await.unwrap().next().await;
    assert_eq!(event, Some(Ok(WatchEvent::Applied(expected.clone()))));
    assert_eq!(typed.get(&key()).await, Ok(expected.ok()));
}

#[tokio::test]
async fn a_decoded_list_has_no_spare_capacity() {
    let mut held = object("a", json!({}));
    held["metadata"]["finalizers"] = json!(["one"]);
    let list = json!({"metadata": {"resourceVersion": "9"}, "items": [held]});
    let watch = chunked(&event("ADDED", held), 100);
    let mock = Mock::start([reply(200, "", list), watch]).await;
    let mut items = (mock.api().list(ListRequest::new(0, None)).await.unwrap()).items;
    let Some(Ok(WatchEvent::Applied(watched))) = mock.events(None).await.pop() else {
        panic!("no event");
    };
    items.push(watched);
    let capacities = items.into_iter().map(|item| {
        let finalizers = item.unwrap().metadata.finalizers;
        finalizers.unwrap().capacity()
    });
    assert_eq!(Vec::from_iter(capacities), [1, 1]);
}

#[test]
fn one_thread_can_send_from_several_runtimes() {
    let runtimes = [(); 3].map(|()| {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
    });
    for runtime in runtimes {
        runtime.unwrap().block_on(async {
            let api = Mock::start([reply(200, "", object("a", json!({})))])
                .await
                .api();
            assert!(api.get(&key()).await.unwrap().is_some());
        });
    }
}
