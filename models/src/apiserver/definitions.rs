//! CustomResourceDefinitions.

use std::sync::Arc;

use serde_json::{Value, json};
use tenure::backend::server::{Generation, Rules};
use tenure::machine::Time;

use super::catalog::{Collection, Origin, Resource};
use super::json::{self, Json};
use super::scale::ScalePaths;
use super::schema::Schema;

pub(super) const FINALIZER: &str = "customresourcecleanup.apiextensions.k8s.io";

fn versions(definition: &Value) -> &[Value] {
    definition.at("spec.versions").items()
}

fn stored_version(definition: &Value) -> &str {
    let stored = versions(definition).iter().find(|it| it["storage"] == true);
    stored.map_or("", |version| version["name"].text())
}

pub(super) fn validate(definition: &Value) -> Result<(), String> {
    let text = |path| definition.at(path).text();
    let name = [text("spec.names.plural"), text("spec.group")].join(".");
    let versions = versions(definition);
    let has_schema = |version: &Value| {
        version.at("schema.openAPIV3Schema.type") == "object"
            || version.at("schema.openAPIV3Schema.x-kubernetes-preserve-unknown-fields") == true
    };
    let problem = if text("metadata.name") != name {
        "metadata.name: must be spec.names.plural+\".\"+spec.group"
    } else if !text("spec.group").contains('.') {
        "spec.group: should be a domain with at least one dot"
    } else if text("spec.names.kind").is_empty() {
        "spec.names.kind: Required value"
    } else if !matches!(text("spec.scope"), "Namespaced" | "Cluster") {
        "spec.scope: must be Namespaced or Cluster"
    } else if versions.iter().filter(|it| it["storage"] == true).count() != 1 {
        "spec.versions: must have exactly one version marked as storage version"
    } else if !versions.iter().all(has_schema) {
        "spec.versions: each needs a schema.openAPIV3Schema of type object"
    } else {
        return Ok(());
    };
    Err(problem.to_owned())
}

/// Writes the status that a real server's controllers add a moment later.
pub(super) fn establish(definition: &mut Value, now: Time) {
    let condition = |(kind, reason, message): (&str, &str, &str)| {
        json!({
            "type": kind,
            "status": "True",
            "reason": reason,
            "message": message,
            "lastTransitionTime": now.whole_seconds(),
        })
    };
    let conditions = [
        ("NamesAccepted", "NoConflicts", "no conflicts found"),
        (
            "Established",
            "InitialNamesAccepted",
            "the initial names have been accepted",
        ),
    ];
    definition.fill(
        "status.conditions",
        Value::from_iter(conditions.map(condition)),
    );
    definition.put("status.acceptedNames", definition.at("spec.names").clone());
    let mut stored = definition.at("status.storedVersions").items().to_vec();
    if !stored.iter().any(|it| it == stored_version(definition)) {
        stored.push(stored_version(definition).into());
    }
    definition.put("status.storedVersions", stored);
}

pub(super) fn collection(definition: &Value) -> Arc<Collection> {
    let text = |path| definition.at(path).text().to_owned();
    Arc::new(Collection {
        group: text("spec.group"),
        plural: text("spec.names.plural"),
        kind: text("spec.names.kind"),
    })
}

/// The resources that a CRD defines.
pub(super) fn resources(definition: &Value) -> Vec<Resource> {
    let (collection, names) = (collection(definition), definition.at("spec.names"));
    let (group, stored) = (&collection.group, stored_version(definition));
    let namespaced = definition.at("spec.scope") == "Namespaced";
    let verbs = "create delete deletecollection get list patch update watch";
    let mut entry = json!({
        "name": names["plural"],
        "singularName": names["singular"],
        "kind": names["kind"],
        "namespaced": namespaced,
        "verbs": Value::from_iter(verbs.split(' ')),
    });
    for list in ["shortNames", "categories"] {
        if let Some(list_of_names) = names.get(list) {
            entry[list] = list_of_names.clone();
        }
    }
    let resource = |version: &Value| {
        let name = version["name"].text();
        let mut schema = Schema::parse(version.at("schema.openAPIV3Schema"), false);
        schema.add_metadata();
        let selectable = version["selectableFields"].items().iter();
        let needs_webhook =
            name != stored && definition.at("spec.conversion.strategy") == "Webhook";
        let subresources = &version["subresources"];
        Resource {
            collection: Arc::clone(&collection),
            group: group.clone(),
            version: name.to_owned(),
            api_version: format!("{group}/{name}"),
            stored_as: format!("{group}/{stored}"),
            list_kind: names["listKind"].text().to_owned(),
            namespaced,
            subresources: subresources.fields().map(|it| it.0.clone()).collect(),
            selectable: (selectable.map(|it| json::path(&it["jsonPath"]).to_owned())).collect(),
            scale: subresources.get("scale").map(|scale| {
                let path = |name| json::path(&scale[name]).to_owned();
                ScalePaths {
                    wanted: path("specReplicasPath"),
                    observed: path("statusReplicasPath"),
                    selector: path("labelSelectorPath"),
                }
            }),
            rules: Rules {
                separate_status: subresources.get("status").is_some(),
                status_writes_metadata: false,
                generation: Generation::Content,
            },
            entry: entry.clone(),
            origin: Origin::Defined(
                definition.at("metadata.name").text().to_owned(),
                Arc::new(schema),
            ),
            unsupported: needs_webhook.then_some("this version needs a conversion webhook"),
        }
    };
    let served = versions(definition)
        .iter()
        .filter(|it| it["served"] == true);
    served.map(resource).collect()
}
