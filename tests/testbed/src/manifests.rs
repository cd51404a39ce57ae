//! Applying YAML.

use kube::api::{Api, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Client, discovery};
use serde_json::{Value, json};

use crate::eventually;

/// The YAML blocks of a Markdown page, or of a Rust file's `//!` docs, that have RBAC `rules`.
pub fn documented_rbac(page: &str) -> String {
    let lines = page.lines().map(|line| {
        let doc = line.strip_prefix("//! ").or(line.strip_prefix("//!"));
        doc.unwrap_or(line)
    });
    let page = lines.collect::<Vec<_>>().join("\n");
    let blocks = (page.split("```").skip(1).step_by(2))
        .filter_map(|block| block.strip_prefix("yaml\n"))
        .filter(|block| block.contains("rules:"));
    let blocks: Vec<_> = blocks.collect();
    assert!(
        !blocks.is_empty(),
        "the page has no YAML block with `rules:`"
    );
    blocks.join("---\n")
}

pub(crate) fn parse(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("bad YAML: {error}"))
}

pub(crate) async fn apply(client: &Client, object: &Value) {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    let name = text(&object["metadata"]["name"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let found = discovery::pinned_kind(client, &GroupVersionKind::gvk(group, version, kind)).await;
    let (resource, abilities) = found.unwrap_or_else(|error| panic!("no kind {kind}: {error}"));
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .unwrap_or("default");
    let api: Api<DynamicObject> = match abilities.scope {
        discovery::Scope::Cluster => Api::all_with(client.clone(), &resource),
        discovery::Scope::Namespaced => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    let parameters = PatchParams::apply("tenure-testbed").force();
    if let Err(error) = api.patch(name, &parameters, &Patch::Apply(object)).await {
        panic!("cannot apply {kind} {name}: {error}");
    }
    if kind == "CustomResourceDefinition" {
        wait_until_served(client, &object["spec"]).await;
    }
}

async fn wait_until_served(client: &Client, crd: &Value) {
    let plural = text(&crd["names"]["plural"]);
    let versions = crd["versions"].as_array().into_iter().flatten();
    for version in versions.filter(|version| version["served"] == true) {
        let api_version = format!("{}/{}", text(&crd["group"]), text(&version["name"]));
        let path = format!("/apis/{api_version}/{plural}");
        eventually(&format!("{path} is served"), async || {
            let group = client.list_api_group_resources(&api_version).await;
            group.is_ok_and(|group| group.resources.iter().any(|found| found.name == plural))
                && answers(client, &path).await
        })
        .await;
    }
}

/// Grants `user` the roles in the YAML, under names of its own, and waits until they are in force.
pub(crate) async fn grant(client: &Client, user: &str, yaml: &str) {
    const GROUP: &str = "rbac.authorization.k8s.io";
    let mut roles = parse(yaml);
    roles.retain(|object| object["kind"] == "Role" || object["kind"] == "ClusterRole");
    assert!(!roles.is_empty(), "the YAML has no Role or ClusterRole");
    for (index, mut role) in roles.into_iter().enumerate() {
        role["metadata"]["name"] = json!(format!("{user}-{index}"));
        if role["kind"] == "Role" && role["metadata"]["namespace"].is_null() {
            role["metadata"]["namespace"] = json!("default");
        }
        let binding = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": format!("{}Binding", text(&role["kind"])),
            "metadata": role["metadata"],
            "roleRef": {"apiGroup": GROUP, "kind": role["kind"], "name": role["metadata"]["name"]},
            "subjects": [{"apiGroup": GROUP, "kind": "User", "name": user}],
        });
        apply(client, &role).await;
        apply(client, &binding).await;
        let rule = &role["rules"][0];
        if rule["resources"].is_array() {
            let review = json!({"spec": {"user": user, "resourceAttributes": {
                "namespace": role["metadata"]["namespace"],
                "group": rule["apiGroups"][0],
                "resource": rule["resources"][0],
                "name": rule["resourceNames"][0],
                "verb": rule["verbs"][0],
            }}});
            eventually("the role is in force", async || {
                allows(client, &review).await
            })
            .await;
        }
    }
}

async fn allows(client: &Client, review: &Value) -> bool {
    let request = http::Request::post("/apis/authorization.k8s.io/v1/subjectaccessreviews")
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(review.to_string().into_bytes());
    let reply = client
        .request::<Value>(request.expect("a valid request"))
        .await;
    reply.expect("an access review")["status"]["allowed"] == true
}

pub(crate) async fn answers(client: &Client, path: &str) -> bool {
    let request = http::Request::get(path).body(Vec::new());
    client
        .request_text(request.expect("a valid path"))
        .await
        .is_ok()
}

fn text(value: &Value) -> &str {
    (value.as_str()).expect("a manifest with its apiVersion, kind and names")
}
