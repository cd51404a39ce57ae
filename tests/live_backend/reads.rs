//! The list and watch contract.

use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{DynamicObject, PartialObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure::backend::kube::Api;
use tenure::backend::{
    Api as _, ErrorKind, Kind, ListRequest, Patch, Preconditions, Propagation, Source, WatchEvent,
    WatchRequest,
};
use tenure::{Key, Object, Resource};
use tenure_testbed::Cluster;

use crate::fixture::{
    CONFIG_MAP, GADGET, Json, MINUTE, Space, WIDGET, cached, first, list, next, uncached, watch,
    with_cache_on_and_off,
};

async fn names(source: &impl Source) -> Vec<String> {
    let items = list(source).await.unwrap().items.into_iter();
    items.map(|item| item.unwrap().name().to_owned()).collect()
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn typed_dynamic_and_metadata_views_list_and_watch_the_same_object() {
    async fn check<S: Source>(space: &Space, source: S) -> S::Object {
        let mut page = list(&source).await.unwrap();
        let mut events = watch(&source, &page.version).await.unwrap();
        let patch = Patch::default().annotation("seen", Some(&page.version.to_string()));
        let patched = space
            .api
            .patch(&space.key("a"), &Preconditions::default(), &patch)
            .await
            .unwrap();
        let WatchEvent::Applied(Ok(object)) = next(&mut events).await.unwrap() else {
            panic!("no update");
        };
        assert_eq!(
            Preconditions::unchanged(&object),
            Preconditions::unchanged(&patched)
        );
        assert_eq!(object.annotation("seen"), patched.annotation("seen"));
        assert_eq!(page.items.len(), 1);
        page.items.remove(0).unwrap()
    }
    with_cache_on_and_off(async |cluster| {
        let (space, client) = (
            Space::new(cluster, CONFIG_MAP).await,
            cluster.client().await,
        );
        space.create("a", json!({"data": {"k": "v"}})).await;
        let typed = Api::<ConfigMap>::new(client.clone()).in_namespace(&space.namespace);
        assert_eq!(check(&space, typed.clone()).await.data.unwrap()["k"], "v");
        assert_eq!(
            check(&space, typed.metadata_only()).await.key(),
            space.key("a")
        );
        let partial = Api::<PartialObjectMeta<ConfigMap>>::new(client.clone());
        let partial = check(&space, partial.in_namespace(&space.namespace)).await;
        assert_eq!(partial.types.unwrap().kind, "PartialObjectMetadata");
        let dynamic = Api::<DynamicObject>::discover(client, CONFIG_MAP)
            .await
            .unwrap();
        let dynamic = check(&space, dynamic.in_namespace(&space.namespace)).await;
        assert_eq!(dynamic.data["data"]["k"], "v");
    })
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn selectors_narrow_lists_and_watches_but_not_gets() {
    with_cache_on_and_off(async |cluster| {
        let (space, other) = (
            Space::new(cluster, CONFIG_MAP).await,
            Space::new(cluster, CONFIG_MAP).await,
        );
        assert!(names(&space.api.clone().metadata_only()).await.is_empty());
        other.create("elsewhere", json!({})).await;
        space.create("a", json!({})).await;
        space.create("b", json!({})).await;
        let label = async |value| {
            let patch = Patch::default().label("test.dev/tier", value);
            space
                .api
                .patch(&space.key("a"), &Preconditions::default(), &patch)
                .await
                .unwrap()
        };
        label(Some("web")).await;
        let labelled = space
            .api
            .clone()
            .with_labels("test.dev/tier in (web, db),!old");
        assert_eq!(names(&space.api).await, ["a", "b"]);
        assert_eq!(names(&labelled).await, ["a"]);
        assert_eq!(
            names(&space.api.clone().with_fields("metadata.name!=a")).await,
            ["b"]
        );
        assert!(
            labelled
                .get(&other.key("elsewhere"))
                .await
                .unwrap()
                .is_some()
        );

        let version = list(&labelled).await.unwrap().version;
        let left = label(None).await;
        let event = first(&labelled, Some(version)).await.unwrap();
        assert!(matches!(event, WatchEvent::Deleted(Ok(last)) if last.version() == left.version()));
        let malformed = list(&space.api.clone().with_labels("a in b")).await;
        assert_eq!(malformed.unwrap_err().kind(), ErrorKind::Invalid);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_list_shows_the_write_just_before_it() {
    let space = Space::new(cached().await, CONFIG_MAP).await;
    for count in 1..=50 {
        space.create(&format!("n{count}"), json!({})).await;
        assert_eq!(names(&space.api).await.len(), count);
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_object_that_does_not_fit_is_named_and_hides_no_other() {
    #[derive(Clone, Debug, Deserialize, Serialize)]
    struct Sized {
        size: u8,
    }
    with_cache_on_and_off(async |cluster| {
        let space = Space::new(cluster, WIDGET).await;
        let api = Api::<Resource<Sized>>::discover(cluster.client().await, WIDGET).await.unwrap();
        let api = api.in_namespace(&space.namespace);
        let start = list(&api).await.unwrap().version;
        let bad = space.create("bad", json!({"size": "large"})).await;
        space.create("good", json!({"size": 1})).await;

        let page = list(&api).await.unwrap();
        let [Err(listed), Ok(good)] = &page.items[..] else {
            panic!("{page:?}");
        };
        assert_eq!((&listed.key, &listed.uid, &listed.version), (&bad.key(), &bad.uid(), &bad.version()));
        assert!(listed.cause.contains("large"));
        assert_eq!(good.body.size, 1);
        assert_eq!(api.get(&bad.key()).await.unwrap_err().kind(), ErrorKind::Undecodable);

        api.delete(&bad.key(), &Preconditions::default(), Propagation::Background).await.unwrap();
        let mut events = watch(&api, &start).await.unwrap();
        assert!(matches!(next(&mut events).await, Ok(WatchEvent::Applied(Err(_)))));
        assert!(matches!(next(&mut events).await, Ok(WatchEvent::Applied(Ok(_)))));
        assert!(matches!(next(&mut events).await, Ok(WatchEvent::Deleted(Err(gone))) if gone.uid == bad.uid()));
    })
    .await;
}

/// Every verb fails with this cause, and with each of these words.
async fn assert_all_fail(api: &Api<Json>, cause: ErrorKind, words: &[&str]) {
    let (key, any) = (Key::namespaced("default", "a"), Preconditions::default());
    for error in [
        list(api).await.unwrap_err(),
        first(api, Some("1".into())).await.unwrap_err(),
        first(api, None).await.unwrap_err(),
        api.get(&key).await.unwrap_err(),
        api.create(&Json::new(&key, json!({}))).await.unwrap_err(),
        api.patch(&key, &any, &Patch::default()).await.unwrap_err(),
        api.patch(&key, &any, &Patch::status(json!({})))
            .await
            .unwrap_err(),
        api.delete(&key, &any, Propagation::Background)
            .await
            .unwrap_err(),
    ] {
        assert_eq!(error.kind(), cause, "{error}");
        assert!(
            words.iter().all(|word| error.to_string().contains(word)),
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_kind_that_is_not_served_is_never_empty_or_absent() {
    let client = cached().await.client().await;
    for api_version in [
        "missing.tenure.dev/v1",
        "test.tenure.dev/v1",
        "apps/v1",
        "v1",
    ] {
        let kind = Kind::namespaced(api_version, "Gizmo");
        let api = Api::dynamic(client.clone(), &kind, "gizmos");
        assert_all_fail(&api, ErrorKind::NotServed, &[&kind.to_string()]).await;
        let error = Api::<Json>::discover(client.clone(), &kind.to_string())
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotServed, "{error}");
    }
    let wrong_scope = Api::<Json>::dynamic(
        client,
        &Kind::namespaced("test.tenure.dev/v1", "Gadget"),
        "gadgets",
    );
    let error = wrong_scope
        .get(&Key::namespaced("default", "a"))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotServed, "{error}");
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_missing_right_is_named() {
    let page = "```yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: [''], resources: [namespaces], verbs: [list]}]
```";
    let user = cached()
        .await
        .limited_to(&tenure_testbed::documented_rbac(page))
        .await;
    let client = user.client().await;
    assert!(
        names(&Api::<Namespace>::new(client.clone()))
            .await
            .contains(&"default".into())
    );
    let api = Api::discover(client, CONFIG_MAP).await.unwrap();
    assert_all_fail(&api, ErrorKind::Forbidden, &["403", CONFIG_MAP, "cannot"]).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn discovery_finds_the_scope_and_the_path() {
    let client = cached().await.client().await;
    for (kind, namespaced) in [
        ("apps/v1/Deployment", true),
        ("v1/Endpoints", true),
        ("v1/Node", false),
        (GADGET, false),
    ] {
        let api = Api::<Json>::discover(client.clone(), kind).await.unwrap();
        assert_eq!(
            (api.describe().as_str(), api.kind().is_namespaced()),
            (kind, namespaced)
        );
        list(&api.in_namespace("default")).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_streaming_list_is_whole_at_its_end_marker() {
    let cluster = uncached().await;
    let space = Space::new(&cluster, CONFIG_MAP).await;
    let api = space.api.clone().metadata_only();
    let listed = space.create("listed", json!({})).await;
    let mut events = api.watch(WatchRequest::new(None, MINUTE)).await.unwrap();
    assert!(
        matches!(next(&mut events).await, Ok(WatchEvent::Applied(Ok(object))) if object.uid() == listed.uid())
    );
    assert!(
        matches!(next(&mut events).await, Ok(WatchEvent::ListEnd(version)) if version >= listed.version())
    );
    let later = space.create("later", json!({})).await;
    assert!(
        matches!(next(&mut events).await, Ok(WatchEvent::Applied(Ok(object))) if object.uid() == later.uid())
    );
}

/// With its watch cache on, the server offers streaming lists only over etcd 3.4.31 or later.
#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_streaming_list_that_cannot_be_served_is_invalid() {
    let space = Space::new(cached().await, CONFIG_MAP).await;
    match first(&space.api, None).await {
        Ok(event) => assert!(matches!(event, WatchEvent::ListEnd(_)), "{event:?}"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid, "{error}"),
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn the_server_ends_a_watch_at_its_timeout() {
    with_cache_on_and_off(async |cluster| {
        let api = Space::new(cluster, CONFIG_MAP).await.api;
        let version = list(&api).await.unwrap().version;
        let events = api
            .watch(WatchRequest::new(Some(version), Duration::from_millis(1)))
            .await;
        let events = tokio::time::timeout(MINUTE, events.unwrap().collect::<Vec<_>>())
            .await
            .unwrap();
        assert!(
            events
                .iter()
                .all(|event| matches!(event, Ok(WatchEvent::Bookmark(_)))),
            "{events:?}"
        );
    })
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn compaction_expires_watches_and_continue_tokens() {
    let cluster = uncached().await;
    let space = Space::new(&cluster, CONFIG_MAP).await;
    space.create("a", json!({})).await;
    space.create("b", json!({})).await;
    let page = space.api.list(ListRequest::new(1, None)).await.unwrap();
    cluster.etcd().compact().await;
    let error = space
        .api
        .list(ListRequest::new(1, page.next))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Expired, "{error}");
    let error = first(&space.api, Some(page.version)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Expired, "{error}");
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_restart_breaks_a_watch_refuses_requests_and_expires_the_cursor() {
    let mut cluster = Cluster::start().await;
    let space = Space::new(&cluster, CONFIG_MAP).await;
    let version = list(&space.api).await.unwrap().version;
    let mut events = watch(&space.api, &version).await.unwrap();
    space.create("a", json!({})).await;
    next(&mut events).await.unwrap();

    cluster.stop();
    assert_eq!(
        next(&mut events).await.unwrap_err().kind(),
        ErrorKind::Unknown
    );
    assert!(events.next().await.is_none());
    // A new client, since a write on a connection that has just died is rightly unknown.
    let fresh = Api::<ConfigMap>::new(cluster.client().await).metadata_only();
    let error = fresh
        .create(&Resource::new(&space.key("b"), ()))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");

    cluster.restart().await;
    let error = tenure_testbed::eventually_some("the watch cache is ready", async || {
        let error = first(&fresh, Some(version.clone())).await.unwrap_err();
        (error.kind() != ErrorKind::Unavailable).then_some(error)
    });
    assert_eq!(error.await.kind(), ErrorKind::Expired);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_watch_from_ahead_of_the_server_is_silent() {
    with_cache_on_and_off(async |cluster| {
        let space = Space::new(cluster, CONFIG_MAP).await;
        let request = WatchRequest::new(Some("999999999".into()), Duration::from_secs(1));
        let events = space.api.watch(request).await.unwrap();
        space.create("a", json!({})).await;
        assert_eq!(events.collect::<Vec<_>>().await, []);
    })
    .await;
}
