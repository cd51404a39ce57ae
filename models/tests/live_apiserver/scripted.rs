//! The life of each common built-in kind, and requests that a random walk would not make.

use serde_json::{Value, json};

use crate::pair::{APPLY, Call, JSON_PATCH, MERGE, Pair, STRATEGIC, call, get, patch};

/// Plays each script on a new pair, up to its first difference.
async fn agree(scripts: impl IntoIterator<Item = Vec<Call>>) {
    let mut differences = Vec::new();
    for script in scripts {
        let mut pair = Pair::new().await;
        let mut has_created = false;
        for call in &script {
            match pair.send(call).await {
                Ok(answer) => has_created |= answer["code"] == 201,
                Err(difference) => {
                    differences.push(difference);
                    break;
                }
            }
        }
        assert!(
            has_created || !differences.is_empty(),
            "{}",
            pair.transcript()
        );
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn built_in_kinds() {
    let kinds: Vec<Value> = serde_saphyr::from_str(include_str!("kinds.yaml")).unwrap();
    let life = |kind: &Value| {
        let (mut object, plural) = (kind["object"].clone(), kind["path"].as_str().unwrap());
        let root = if object["apiVersion"] == "v1" {
            "api"
        } else {
            "apis"
        };
        let scope = if plural.starts_with('/') {
            ""
        } else {
            "/namespaces/$namespace/"
        };
        let all = format!(
            "/{root}/{}{scope}{plural}",
            object["apiVersion"].as_str().unwrap()
        );
        let one = format!("{all}/a-$namespace");
        object["metadata"] = json!({"name": "a-$namespace"});
        let mut other = object.clone();
        other["metadata"] = json!({"name": "b-$namespace"});
        let apply_other = patch(
            APPLY,
            format!("{all}/b-$namespace?fieldManager=a"),
            other.clone(),
        );
        vec![
            call("POST", &all, object.clone()),
            get(format!("{all}?fieldSelector=metadata.name=a-$namespace")),
            patch(APPLY, format!("{one}?fieldManager=a"), object.clone()),
            call("PUT", &one, object),
            patch(MERGE, &one, kind["edit"].clone()),
            call("DELETE", &one, json!({})),
            get(&one),
            call("DELETE", &one, json!({"gracePeriodSeconds": 0})),
            call("PUT", format!("{all}/b-$namespace?dryRun=All"), other),
            apply_other.clone(),
            apply_other,
        ]
    };
    agree(kinds.iter().map(life)).await;
}

const MAPS: &str = "/api/v1/namespaces/$namespace/configmaps";
const WIDGETS: &str = "/apis/example.com/v1/namespaces/$namespace/widgets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/$namespace/deployments";

fn map(metadata: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}})
}

fn widget(metadata: Value) -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"size": 1}})
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn odd_requests() {
    let doubling = |n| json!({"op": "copy", "from": "/metadata", "path": format!("/metadata/{n}")});
    let harmless = json!({"op": "test", "path": "/metadata/name", "value": "a"});
    let mut scripts = Vec::new();
    for (all, object) in [(MAPS, map as fn(Value) -> Value), (WIDGETS, widget)] {
        let (a, b) = (format!("{all}/a"), format!("{all}/b"));
        let create = |metadata| call("POST", all, object(metadata));
        let apply = |path: &str, body| patch(APPLY, format!("{path}?fieldManager=a"), body);
        let list = |query| get(format!("{all}?{query}"));
        let edit = |metadata| patch(MERGE, &a, json!({"metadata": metadata}));
        let calls = [
            create(json!({})),
            create(json!({"name": "Upper"})),
            create(json!({"name": "b", "namespace": "other"})),
            create(json!({"name": "b", "resourceVersion": "5"})),
            create(json!({"name": "b",  "deletionTimestamp": "2026-01-01T00:00:00Z"})),
            create(json!({"name": "b", "labels": {"a": "not valid"}})),
            create(json!({"name": "b", "labels": {"a": 1}})),
            create(json!({"name": "b", "finalizers": ["bare"]})),
            create(json!({"name": "b", "ownerReferences": [{"name": "a"}]})),
            call("POST", all, json!([])),
            call("POST", all, json!({"metadata": {"name": "b"}})),
            call(
                "POST",
                all,
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}}),
            ),
            call(
                "POST",
                all.replace("$namespace", "absent"),
                object(json!({"name": "b"})),
            ),
            call(
                "POST",
                all.replace("/namespaces/$namespace", ""),
                object(json!({"name": "b"})),
            ),
            call("PUT", &a, object(json!({"name": "b"}))),
            call("PUT", &a, object(json!({}))),
            call("PUT", &a, object(json!({"name": "a"}))),
            edit(json!({"name": "b"})),
            edit(json!({"namespace": "other"})),
            edit(json!({"labels": {"a": 1}})),
            edit(json!({"resourceVersion": null})),
            edit(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})),
            edit(json!({"creationTimestamp": null, "generation": 9})),
            edit(json!({"managedFields": [{}]})),
            edit(json!({"managedFields": []})),
            edit(Value::Null),
            patch(MERGE, &a, json!([])),
            patch(MERGE, &a, json!({"kind": "Other"})),
            patch(MERGE, format!("{a}?force=true"), json!({})),
            patch(JSON_PATCH, &a, json!({})),
            patch(
                JSON_PATCH,
                &a,
                json!([{"op": "replace", "path": "/metadata/labels", "value": {"a": "b"}}]),
            ),
            patch(
                JSON_PATCH,
                &a,
                json!([{"op": "test", "path": "/metadata/labels/a", "value": null}]),
            ),
            patch(JSON_PATCH, &a, (0..30).map(doubling).collect()),
            patch(JSON_PATCH, &a, vec![harmless.clone(); 10_001].into()),
            patch("text/plain", &a, json!({})),
            patch(APPLY, &a, object(json!({}))),
            apply(&a, json!({})),
            apply(&a, object(json!({}))),
            apply(&a, object(json!({"name": "b"}))),
            apply(
                &a,
                object(json!({"name": "a", "labels": null, "finalizers": []})),
            ),
            apply(
                &a,
                object(json!({"name": "a", "finalizers": ["a.b/c", "a.b/c"]})),
            ),
            apply(
                &a,
                object(json!({"name": "a", "managedFields": [{"manager": "a"}]})),
            ),
            apply(&b, object(json!({}))),
            apply(&format!("{b}/status"), object(json!({"name": "b"}))),
            call("DELETE", &a, json!({"propagationPolicy": "Other"})),
            call("DELETE", &a, json!({"orphanDependents": true})),
            call(
                "DELETE",
                format!("{a}?propagationPolicy=Foreground"),
                Value::Null,
            ),
            call("DELETE", format!("{a}/status"), json!({})),
            call("DELETE", all, json!({})),
            call("DELETE", format!("{all}?labelSelector=a"), json!({})),
            get(format!("{a}/status")),
            get(format!("{a}/other")),
            get(format!("{all}z")),
            get(a.replace("/namespaces/$namespace", "")),
            list("labelSelector=a+b"),
            list("fieldSelector=a"),
            list("fieldSelector=spec.size=1"),
            list("continue=a"),
            list("limit=a"),
            list("resourceVersion=a"),
            list("resourceVersion=$version0;&resourceVersionMatch=Exact"),
            list("resourceVersion=$version0;&resourceVersionMatch=NotOlderThan"),
            list("resourceVersionMatch=NotOlderThan"),
            list("watch=true&sendInitialEvents=true"),
        ];
        scripts.extend(calls.map(|call| vec![create(json!({"name": "a"})), call, get(all)]));
    }
    agree(scripts).await;
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": "a"})
}

fn deployment() -> Value {
    json!({
        "metadata": {"name": "a", "finalizers": ["a.b/x", "a.b/y"], "labels": {"a": "1"}},
        "spec": {
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {"containers": [container("x"), container("y"), container("z")]},
            },
        },
    })
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn scaling() {
    let script = |(all, object): (&str, Value)| {
        let path = format!("{all}/a/scale?fieldManager=scaler");
        let scale = |replicas, version: &str| {
            json!({
                "apiVersion": "autoscaling/v1",
                "kind": "Scale",
                "metadata": {"name": "a", "resourceVersion": version},
                "spec": {"replicas": replicas},
            })
        };
        let mut calls = vec![
            get(&path),
            call("POST", all, object),
            get(&path),
            patch(MERGE, &path, json!({"spec": {"replicas": 3}})),
            call("PUT", &path, scale(4, "$version0;")),
            call("PUT", &path, scale(-1, "")),
            get(all),
            call("PUT", &path, scale(0, "")),
            get(all),
        ];
        if all == DEPLOYMENTS {
            calls.push(patch(APPLY, format!("{path}&force=true"), scale(5, "")));
        }
        calls.push(get(all));
        calls
    };
    agree(
        [
            (DEPLOYMENTS, deployment()),
            (WIDGETS, widget(json!({"name": "a"}))),
        ]
        .map(script),
    )
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn directives_of_strategic_patches() {
    let pod = |spec| json!({"spec": {"template": {"spec": spec}}});
    let patches = [
        pod(json!({"containers": [{"name": "y", "$patch": "delete"}]})),
        pod(json!({"containers": [container("w"), {"$patch": "replace"}]})),
        pod(json!({"containers": [{"image": "a"}]})),
        pod(json!({"$setElementOrder/containers": [{"name": "z"}, {"name": "x"}]})),
        json!({"spec": {"strategy": {"$retainKeys": ["type"], "type": "Recreate"}}}),
        json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["a.b/x"]}}),
        json!({"metadata": {"labels": {"$patch": "replace", "b": "2"}}}),
        json!({"metadata": {"labels": {"$patch": "delete"}}}),
    ];
    let create = call("POST", DEPLOYMENTS, deployment());
    agree(patches.map(|it| {
        vec![
            create.clone(),
            patch(STRATEGIC, format!("{DEPLOYMENTS}/a"), it),
        ]
    }))
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn versions_of_one_kind() {
    let at = |version| format!("/apis/example.com/{version}/namespaces/$namespace/gadgets/a");
    let apply = |version, manager, size| {
        let gadget = json!({
            "apiVersion": format!("example.com/{version}"),
            "kind": "Gadget",
            "metadata": {"name": "a"},
            "size": size,
        });
        patch(
            APPLY,
            format!("{}?fieldManager={manager}", at(version)),
            gadget,
        )
    };
    agree([vec![
        apply("v2", "a", 1),
        get(at("v1")),
        apply("v1", "b", 2),
        apply("v1", "a", 2),
        patch(MERGE, at("v2"), json!({"other": 1})),
        patch(MERGE, at("v1"), json!({"other": 1})),
    ]])
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_namespace_that_is_going() {
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "x-$namespace"}});
    let (all, one) = ("/api/v1/namespaces", "/api/v1/namespaces/x-$namespace");
    agree([vec![
        call("DELETE", format!("{all}/default"), json!({})),
        call("POST", all, namespace.clone()),
        call("DELETE", one, json!({})),
        call("DELETE", one, json!({})),
        call("PUT", format!("{one}/finalize"), namespace),
        get(one),
    ]])
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_streaming_list() {
    let mut pair = Pair::new().await;
    let create = call("POST", MAPS, map(json!({"name": "a"})));
    pair.send(&create).await.unwrap();
    let query = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";
    let watch = get(format!("{MAPS}?watch=true&{query}"));
    let events = pair
        .watch(&watch, |event| event["type"] == "BOOKMARK")
        .await;
    assert_eq!(events.unwrap()[0]["type"], "ADDED");
}
