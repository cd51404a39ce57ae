//! Discovery through a kube client, against scripted servers.

use std::convert::Infallible;

use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use serde_json::{Value, json};
use tenure::backend::{Cluster, Discovery, ErrorKind};

/// Serves these documents by path, each with the `ETag` given. Any other path is a 404.
fn server(documents: &[(&str, &str, Value)]) -> Client {
    let owned = |(path, tag, body): &(&str, &str, Value)| {
        (path.to_string(), tag.to_string(), body.to_string())
    };
    let documents = Vec::from_iter(documents.iter().map(owned));
    let service = tower::service_fn(move |request: Request<Body>| {
        let known = request.headers().get("if-none-match");
        let (status, tag, body) = match documents.iter().find(|it| it.0 == request.uri().path()) {
            None => (404, "", "404 page not found"),
            Some((_, tag, _)) if known.is_some_and(|known| known == tag) => (304, &**tag, ""),
            Some((_, tag, body)) => (200, &**tag, &**body),
        };
        let response = Response::builder().status(status).header("etag", tag);
        let response = response.body(Body::from(body.as_bytes().to_vec())).unwrap();
        async { Ok::<_, Infallible>(response) }
    });
    Client::new(service, "default")
}

const VERBS: [&str; 3] = ["list", "watch", "delete"];

fn aggregated(group: &str, kind: &str, versions: &[(&str, &str)]) -> Value {
    let resource = json!({"resource": "things", "responseKind": {"kind": kind}, "scope": "Namespaced",
        "verbs": VERBS, "shortNames": ["th"]});
    let version = |(version, freshness): &(&str, &str)| json!({"version": version, "freshness": freshness, "resources": [resource]});
    let versions = Vec::from_iter(versions.iter().map(version));
    json!({"kind": "APIGroupDiscoveryList", "items": [{"metadata": {"name": group}, "versions": versions}]})
}

/// Each kind, with a star if it is collected, and then each failure.
fn summary(discovery: &Discovery) -> Vec<String> {
    let star = |collectable| if collectable { "*" } else { "" };
    let kinds = (discovery.kinds.iter()).map(|it| format!("{}{}", it.kind, star(it.collectable)));
    let failures =
        (discovery.failures.iter()).map(|(group, it)| format!("{group}: {:?}", it.kind()));
    kinds.chain(failures).collect()
}

#[tokio::test]
async fn an_aggregated_document_is_read_again_only_if_it_has_changed() {
    let core = |kind| ("/api", "c", aggregated("", kind, &[("v1", "Current")]));
    let versions = [("v2", "Current"), ("v1", "Current"), ("v0", "Stale")];
    let named = |tag, kind| ("/apis", tag, aggregated("x.io", kind, &versions));
    let first = server(&[core("Pod"), named("1", "Old")])
        .discover()
        .await
        .unwrap();
    assert_eq!(
        summary(&first),
        [
            "v1/Pod*",
            "x.io/v2/Old*",
            "x.io/v1/Old",
            "x.io: Unavailable"
        ]
    );
    assert_eq!(first.kinds[0].aliases, ["th"]);

    let same_tags = server(&[core("Unread"), named("1", "Unread")]);
    assert_eq!(same_tags.rediscover(&first).await.unwrap(), first);
    let changed = server(&[core("Unread"), named("2", "New")]);
    let second = changed.rediscover(&first).await.unwrap();
    assert_eq!(
        summary(&second),
        [
            "v1/Pod*",
            "x.io/v2/New*",
            "x.io/v1/New",
            "x.io: Unavailable"
        ]
    );
}

#[tokio::test]
async fn an_older_server_is_asked_group_by_group_and_may_have_no_core_group() {
    let [v1, v2] =
        ["v1", "v2"].map(|it| json!({"groupVersion": format!("x.io/{it}"), "version": it}));
    let index = json!({"kind": "APIGroupList",
        "groups": [{"name": "x.io", "versions": [v1, v2], "preferredVersion": v2}]});
    let resource = |name| json!({"name": name, "kind": "Thing", "namespaced": true, "singularName": "thing", "verbs": VERBS});
    let list =
        json!({"groupVersion": "", "resources": [resource("things"), resource("things/status")]});
    let mut documents = vec![
        ("/apis", "1", index),
        ("/apis/x.io/v1", "", list.clone()),
        ("/apis/x.io/v2", "", list.clone()),
    ];
    let coreless = server(&documents).discover().await.unwrap();
    assert_eq!(
        summary(&coreless),
        ["x.io/v2/Thing*", "x.io/v1/Thing", ": NotServed"]
    );
    assert_eq!(coreless.kinds[0].aliases, ["thing"]);

    documents.push(("/api/v1", "", list));
    let whole = server(&documents).rediscover(&coreless).await.unwrap();
    assert_eq!(
        summary(&whole),
        ["v1/Thing*", "x.io/v2/Thing*", "x.io/v1/Thing"]
    );
}

#[tokio::test]
async fn a_reply_that_is_no_discovery_document_is_an_error_and_not_an_empty_server() {
    for body in [json!({"kind": "Status"}), json!("hello")] {
        let refused = server(&[("/apis", "", body)]).discover().await;
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Undecodable);
    }
}
