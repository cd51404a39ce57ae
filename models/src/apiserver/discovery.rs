//! Discovery, in its plain and its aggregated form.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kube::core::Version;
use serde_json::{Value, json};

use super::catalog::{Catalog, Resource};
use super::json::Json;
use super::request::Request;
use super::status::{Problem, Result};

/// A group's resources by version, the preferred one first.
type Versions<'a> = Vec<(&'a str, Vec<&'a Resource>)>;

pub(super) fn answer(catalog: &Catalog, request: &Request) -> Result<Value> {
    let unsupported = || Problem::Unsupported("nothing is served there".to_owned());
    let mut groups = groups(catalog);
    let is_aggregated = request.accept.contains("as=APIGroupDiscoveryList");
    let path: Vec<_> = request.path.trim_matches('/').split('/').collect();
    Ok(match path[..] {
        _ if request.method != "GET" => return Err(unsupported()),
        ["version"] => json!({
            "major": "1",
            "minor": "34",
            "gitVersion": "v1.34.3",
            "gitCommit": "",
            "gitTreeState": "",
            "buildDate": "",
            "goVersion": "",
            "compiler": "",
            "platform": "",
        }),
        [root @ ("api" | "apis")] if is_aggregated => {
            groups.retain(|name, _| name.is_empty() == (root == "api"));
            json!({
                "kind": "APIGroupDiscoveryList",
                "apiVersion": "apidiscovery.k8s.io/v2",
                "metadata": {},
                "items": Value::from_iter(groups.iter().map(aggregated_group)),
            })
        }
        ["api"] => {
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
        }
        ["apis"] => {
            groups.remove("");
            let groups = Value::from_iter(groups.iter().map(group));
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups})
        }
        ["apis", name] => group(
            groups
                .get_key_value(name)
                .ok_or_else(Problem::no_such_path)?,
        ),
        ["api", _] | ["apis", _, _] => {
            let mut versions = groups.get(&*request.group).into_iter().flatten();
            let found = versions.find(|(version, _)| *version == request.version);
            let (_, resources) = found.ok_or_else(Problem::no_such_path)?;
            json!({
                "kind": "APIResourceList",
                "apiVersion": "v1",
                "groupVersion": resources[0].api_version,
                "resources": Value::from_iter(resources.iter().flat_map(|it| entries(it))),
            })
        }
        _ => return Err(unsupported()),
    })
}

fn groups(catalog: &Catalog) -> BTreeMap<&str, Versions<'_>> {
    let mut groups: BTreeMap<_, Versions<'_>> = BTreeMap::new();
    for resource in catalog.all().filter(|it| it.unsupported.is_none()) {
        let versions = groups.entry(&*resource.group).or_default();
        match versions.iter_mut().find(|it| it.0 == resource.version) {
            Some((_, resources)) => resources.push(resource),
            None => versions.push((&resource.version, vec![resource])),
        }
    }
    for versions in groups.values_mut() {
        versions.sort_by_key(|(version, _)| Reverse(Version::parse(version).priority()));
    }
    groups
}

fn group((name, versions): (&&str, &Versions<'_>)) -> Value {
    let versions = (versions.iter()).map(
        |(version, _)| json!({"groupVersion": format!("{name}/{version}"), "version": version}),
    );
    let versions = Value::from_iter(versions);
    json!({
        "kind": "APIGroup",
        "apiVersion": "v1",
        "name": name,
        "preferredVersion": versions[0],
        "versions": versions,
    })
}

const STATUS_VERBS: [&str; 3] = ["get", "patch", "update"];

fn entries(resource: &Resource) -> impl Iterator<Item = Value> {
    let status = resource.has("status").then(|| {
        json!({
            "name": format!("{}/status", resource.collection.plural),
            "singularName": "",
            "kind": resource.kind(),
            "namespaced": resource.namespaced,
            "verbs": STATUS_VERBS,
        })
    });
    [resource.entry.clone()].into_iter().chain(status)
}

fn aggregated_group((name, versions): (&&str, &Versions<'_>)) -> Value {
    let resource = |resource: &&Resource| {
        let kind = json!({"group": name, "version": resource.version, "kind": resource.kind()});
        let mut entry = resource.entry.clone();
        for (from, to) in [("name", "resource"), ("singularName", "singularResource")] {
            entry[to] = entry.cut(from).unwrap_or_default();
        }
        entry.cut("kind");
        entry.cut("namespaced");
        entry["scope"] = if resource.namespaced {
            "Namespaced"
        } else {
            "Cluster"
        }
        .into();
        if resource.has("status") {
            entry["subresources"] =
                json!([{"subresource": "status", "responseKind": kind, "verbs": STATUS_VERBS}]);
        }
        entry["responseKind"] = kind;
        entry
    };
    let versions = versions.iter().map(|(version, resources)| {
        let resources = Value::from_iter(resources.iter().map(resource));
        json!({"version": version, "resources": resources, "freshness": "Current"})
    });
    json!({"metadata": {"name": name}, "versions": Value::from_iter(versions)})
}
