//! The tables of built-in kinds are what the real server says of itself.

use std::collections::BTreeMap;
use std::path::Path;

use kube::Client;
use serde_json::{Value, json};

use crate::pair::real_server;

const KEPT: [&str; 8] = [
    "type",
    "default",
    "required",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
    "x-kubernetes-map-type",
    "x-kubernetes-patch-merge-key",
    "x-kubernetes-patch-strategy",
];

async fn get(client: &Client, path: &str) -> Value {
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    client.request(request).await.unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// `io.k8s.api.core.v1.Pod` is `core.v1.Pod`.
fn short(name: &str) -> String {
    let words: Vec<_> = name.split('.').collect();
    words[words.len() - 3..].join(".")
}

/// Keeps the structure of a schema, and notes the types that it names.
fn trim(schema: &Value, is_field: bool, named: &mut Vec<String>) -> Value {
    let is_news = |key: &str, value: &Value| match key {
        "default" => is_field,
        "x-kubernetes-list-type" => value != "atomic",
        _ => KEPT.contains(&key),
    };
    let mut kept = schema.as_object().unwrap().clone();
    kept.retain(|key, value| is_news(key, value));
    let reference = schema["$ref"]
        .as_str()
        .or(schema["allOf"][0]["$ref"].as_str());
    // The one recursive type is left open.
    if let Some(name) = reference.filter(|name| !name.ends_with(".JSONSchemaProps")) {
        kept.insert("type".to_owned(), short(name).into());
        named.push(short(name));
    }
    if let Some(fields) = schema["properties"].as_object() {
        let fields = (fields.iter()).map(|(name, field)| (name.clone(), trim(field, true, named)));
        kept.insert("properties".to_owned(), fields.collect());
    }
    for key in ["items", "additionalProperties"] {
        kept.extend((schema.get(key)).map(|it| (key.to_owned(), trim(it, false, named))));
    }
    match kept.get("type") {
        Some(name) if kept.len() == 1 => name.clone(),
        _ => kept.into(),
    }
}

fn resources(api_version: &str, listed: &Value, schemas: &BTreeMap<String, Value>) -> Vec<Value> {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let listed: BTreeMap<_, _> = items(listed)
        .map(|it| (it["name"].as_str().unwrap(), it))
        .collect();
    let describe = |(name, listing): (&&str, &&Value)| {
        let mut entry = Value::clone(listing);
        entry.as_object_mut().unwrap().remove("storageVersionHash");
        entry["groupVersion"] = api_version.into();
        let prefix = format!("{name}/");
        let subresources: Vec<_> = listed
            .keys()
            .filter_map(|it| it.strip_prefix(&prefix))
            .collect();
        if !subresources.is_empty() {
            entry["subresources"] = subresources.into();
        }
        let mut verbs: Vec<_> = items(&listing["verbs"]).filter_map(Value::as_str).collect();
        verbs.sort_unstable();
        entry["verbs"] = verbs.join(" ").into();
        if verbs.contains(&"watch") {
            let kind = json!({"group": group, "version": version, "kind": listing["kind"]});
            let is_it =
                |it: &Value| items(&it["x-kubernetes-group-version-kind"]).any(|it| *it == kind);
            entry["type"] = json!(schemas.iter().find(|(_, it)| is_it(it)).unwrap().0);
        }
        entry
    };
    listed
        .iter()
        .filter(|(name, _)| !name.contains('/'))
        .map(describe)
        .collect()
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn are_those_of_the_real_server() {
    let client = real_server().await.client().await;
    let groups = get(&client, "/apis").await;
    let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let mut versions: Vec<_> = versions
        .filter_map(|it| it["groupVersion"].as_str())
        .collect();
    versions.retain(|version| !version.contains("example.com"));
    versions.push("v1");
    versions.sort_unstable();
    let (mut entries, mut schemas) = (Vec::new(), BTreeMap::new());
    for version in versions {
        let path = format!(
            "/{}/{version}",
            if version == "v1" { "api" } else { "apis" }
        );
        let openapi = get(&client, &format!("/openapi/v3{path}")).await;
        let found = openapi["components"]["schemas"].as_object().unwrap();
        schemas.extend(
            found
                .iter()
                .map(|(name, schema)| (short(name), schema.clone())),
        );
        entries.extend(resources(
            version,
            &get(&client, &path).await["resources"],
            &schemas,
        ));
    }
    let named = entries.iter().filter_map(|entry| entry["type"].as_str());
    let (mut named, mut types): (Vec<_>, _) = (named.map(str::to_owned).collect(), BTreeMap::new());
    while let Some(name) = named.pop() {
        let schema = &schemas[&name];
        types
            .entry(name)
            .or_insert_with(|| trim(schema, false, &mut named));
    }
    let resources: String = entries.iter().map(|entry| format!("{entry}\n")).collect();
    let types: String = types
        .iter()
        .map(|(name, it)| format!("{name} {it}\n"))
        .collect();
    for (name, text) in [("resources.jsonl", resources), ("types.txt", types)] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("src/apiserver/builtin")
            .join(name);
        if std::env::var_os("REGENERATE").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        let is_current = std::fs::read_to_string(&path).unwrap() == text;
        assert!(is_current, "{name} is stale: run this with REGENERATE=1");
    }
}
