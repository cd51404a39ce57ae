//! What the server does for one built-in kind and not for another.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};
use tenure::backend::server::{Document, Generation};

use super::defaults::{self, TEMPLATE_GENERATION};
use crate::apiserver::json::Json;
use crate::apiserver::validate::is_label;

pub(in crate::apiserver) const DEFINITION: &str = "CustomResourceDefinition";
pub(in crate::apiserver) const NAMESPACE_FINALIZER: &str = "kubernetes";

pub(super) fn generation(kind: &str) -> Generation {
    match kind {
        "Deployment" => Generation::ContentAnd("annotations"),
        "EndpointSlice" => Generation::ContentAnd("labels"),
        "CronJob"
        | "DaemonSet"
        | "Job"
        | "Pod"
        | "PodTemplate"
        | "ReplicaSet"
        | "ReplicationController"
        | "StatefulSet"
        | "Ingress"
        | "IngressClass"
        | "NetworkPolicy"
        | "PodDisruptionBudget"
        | "PriorityClass"
        | "FlowSchema"
        | "PriorityLevelConfiguration"
        | "MutatingWebhookConfiguration"
        | "ValidatingWebhookConfiguration"
        | "ValidatingAdmissionPolicy"
        | "ValidatingAdmissionPolicyBinding"
        | "DeviceClass"
        | "ResourceSlice"
        | DEFINITION => Generation::Content,
        _ => Generation::Absent,
    }
}

/// The fields that a selector may name, besides the name and the namespace.
pub(super) fn selectable(kind: &str) -> impl Iterator<Item = &'static str> {
    let fields = match kind {
        "Pod" => {
            "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName \
             spec.hostNetwork status.phase status.podIP status.nominatedNodeName"
        }
        "Event" => {
            "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid \
             involvedObject.apiVersion involvedObject.resourceVersion involvedObject.fieldPath \
             reason reportingComponent source type"
        }
        "Secret" => "type",
        "Service" => "spec.clusterIP spec.type",
        "Namespace" => "status.phase",
        "Node" => "spec.unschedulable",
        "ReplicaSet" | "ReplicationController" => "status.replicas",
        "Job" => "status.successful",
        "CertificateSigningRequest" => "spec.signerName",
        _ => "",
    };
    fields.split_whitespace()
}

/// Where a selector's field is stored, and what it reads as when it is absent.
pub(in crate::apiserver) fn selected_field(name: &str) -> (&str, &'static str) {
    match name {
        "source" => ("source.component", ""),
        "status.successful" => ("status.succeeded", "0"),
        "spec.hostNetwork" | "spec.unschedulable" => (name, "false"),
        _ => (name, ""),
    }
}

/// Whether a `PUT` must carry a version.
pub(in crate::apiserver) fn needs_version(kind: &str) -> bool {
    matches!(
        kind,
        "Lease" | "PodDisruptionBudget" | "RuntimeClass" | "APIService" | DEFINITION
    ) || kind.starts_with("Validating")
        || kind.starts_with("Mutating")
}

/// Whether a `PUT` creates what does not exist.
pub(in crate::apiserver) fn is_created_by_update(kind: &str) -> bool {
    matches!(
        kind,
        "Lease" | "Endpoints" | "Event" | "Service" | "LimitRange" | "RuntimeClass"
    ) || is_rbac(kind)
}

fn is_rbac(kind: &str) -> bool {
    kind.ends_with("Role") || kind.ends_with("RoleBinding")
}

/// Whether a delete answers with the object, and not with a `Status`.
pub(in crate::apiserver) fn returns_deleted(kind: &str) -> bool {
    matches!(
        kind,
        "Pod" | "PodTemplate" | "Service" | "ServiceAccount" | "ResourceQuota"
    ) || kind.starts_with("PersistentVolume")
        || matches!(
            kind,
            "StorageClass" | "VolumeAttachment" | "CSIDriver" | "CSINode"
        )
}

/// Whether a delete that names no policy leaves the dependents behind.
pub(in crate::apiserver) fn orphans_by_default(kind: &str) -> bool {
    matches!(kind, "Job" | "ReplicationController")
}

/// Folds a Secret's `stringData` into its `data`.
pub(in crate::apiserver) fn fold_string_data(secret: &mut Value) {
    for (key, text) in secret.cut("stringData").unwrap_or_default().fields() {
        secret["data"][key] = BASE64_STANDARD.encode(text.text()).into();
    }
}

/// Sets what the server decides for a new object. `serial` is a number that no other object has.
pub(in crate::apiserver) fn prepare_new(kind: &str, object: &mut Value, uid: &str, serial: u64) {
    match kind {
        "Namespace" => {
            defaults::namespace(object);
            let mut finalizers = object.at("spec.finalizers").items().to_vec();
            if !finalizers.iter().any(|it| it == NAMESPACE_FINALIZER) {
                finalizers.push(NAMESPACE_FINALIZER.into());
            }
            object.put("spec.finalizers", finalizers);
        }
        "Pod" => object.put(
            "status",
            json!({"phase": "Pending", "qosClass": quality(object)}),
        ),
        "DaemonSet" => object["metadata"]["annotations"][TEMPLATE_GENERATION] = "1".into(),
        "PersistentVolume" => {
            let created = object.at("metadata.creationTimestamp").clone();
            object.put("status.lastPhaseTransitionTime", created);
        }
        "Service" => allocate(&mut object["spec"], &Value::Null, serial),
        "Job" if object.at("spec.manualSelector") != true => {
            let name = object.at("metadata.name").clone();
            object.fill("spec.selector.matchLabels", Map::new());
            object["spec"]["selector"]["matchLabels"]["batch.kubernetes.io/controller-uid"] =
                uid.into();
            let shares_labels =
                object.at("metadata.labels") == object.at("spec.template.metadata.labels");
            let labels = &mut object["spec"]["template"]["metadata"]["labels"];
            for prefix in ["", "batch.kubernetes.io/"] {
                labels[format!("{prefix}controller-uid")] = uid.into();
                labels[format!("{prefix}job-name")] = name.clone();
            }
            if shares_labels {
                object["metadata"]["labels"] = labels.clone();
            }
        }
        _ => {}
    }
}

fn quality(pod: &Value) -> &'static str {
    let containers = ["spec.containers", "spec.initContainers"].map(|list| pod.at(list).items());
    let resources = containers.into_iter().flatten().map(|it| &it["resources"]);
    let amounts: Vec<_> = resources
        .flat_map(|it| ["cpu", "memory"].map(|name| (&it["requests"][name], &it["limits"][name])))
        .collect();
    if amounts.iter().all(|(request, _)| request.is_null()) {
        "BestEffort"
    } else if amounts
        .iter()
        .all(|(request, limit)| request == limit && !limit.is_null())
    {
        "Guaranteed"
    } else {
        "Burstable"
    }
}

/// Keeps what a client may not, or need not, send again.
pub(in crate::apiserver) fn prepare_update(
    kind: &str,
    subresource: &str,
    (old, new): (&Value, &mut Value),
    serial: u64,
) {
    let mut keep = |path| match old.at(path) {
        Value::Null => drop(new.cut(path)),
        value => new.put(path, value.clone()),
    };
    match (kind, subresource) {
        ("Namespace", "") => keep("spec.finalizers"),
        ("Deployment", "status") => keep("metadata.labels"),
        ("Pod", "status") => keep("metadata.ownerReferences"),
        ("DaemonSet", "") => {
            let count = old.at("metadata.annotations")[TEMPLATE_GENERATION]
                .text()
                .parse()
                .unwrap_or(0_u64);
            let count = count + u64::from(old.at("spec.template") != new.at("spec.template"));
            new["metadata"]["annotations"][TEMPLATE_GENERATION] = count.to_string().into();
        }
        ("Service", "") => allocate(&mut new["spec"], &old["spec"], serial),
        _ => {}
    }
}

/// Gives a Service its address and its node ports, or keeps those that it had.
fn allocate(spec: &mut Value, old: &Value, serial: u64) {
    let kind = spec.at("type").clone();
    if old["type"] != kind {
        let is_external = kind == "NodePort" || kind == "LoadBalancer";
        for (field, applies) in [
            ("externalTrafficPolicy", is_external),
            ("allocateLoadBalancerNodePorts", kind == "LoadBalancer"),
        ] {
            if !applies {
                spec.cut(field);
            }
        }
    }
    if kind == "ExternalName" {
        return;
    }
    let fresh = format!("10.96.{}.{}", serial / 250 % 250, serial % 250 + 2);
    spec.fill("clusterIP", old["clusterIP"].as_str().unwrap_or(&fresh));
    spec.put("clusterIPs", json!([spec.at("clusterIP")]));
    spec.fill("ipFamilies", json!(["IPv4"]));
    spec.fill("ipFamilyPolicy", "SingleStack");
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut);
    for (index, port) in (0..).zip(ports.into_iter().flatten()) {
        let before = old["ports"]
            .items()
            .iter()
            .find(|it| it["name"] == *port.at("name"));
        let before = before.and_then(|it| it["nodePort"].as_u64());
        if kind != "ClusterIP" {
            port.fill(
                "nodePort",
                before.unwrap_or(30000 + (serial * 8 + index) % 2768),
            );
        } else if before.is_some() {
            port.cut("nodePort");
        }
    }
}

/// The validation that controllers meet most: what must be there, and what cannot change.
pub(in crate::apiserver) fn validate(
    kind: &str,
    old: Option<&Document>,
    new: &Value,
) -> Result<(), String> {
    match kind {
        "ConfigMap" | "Secret" => validate_keys(new)?,
        "Pod" => validate_containers(new, "spec")?,
        "Job" => validate_containers(new, "spec.template.spec")?,
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" => validate_workload(new)?,
        _ => {}
    }
    let Some(old) = old.map(Document::value) else {
        return Ok(());
    };
    let fixed = match kind {
        "ConfigMap" | "Secret" if old["immutable"] == true => "immutable data binaryData type",
        "Secret" => "type",
        "Deployment" | "DaemonSet" | "ReplicaSet" => "spec.selector",
        "StatefulSet" => {
            "spec.selector spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy"
        }
        "Job" if old.at("spec.suspend") == true => "spec.selector spec.template.spec.containers",
        "Job" => "spec.selector spec.template spec.completionMode",
        "Pod" if fixed_part(old) != fixed_part(new) => "spec",
        "Service"
            if [&**old, new]
                .iter()
                .all(|it| it.at("spec.type") != "ExternalName") =>
        {
            "spec.clusterIP"
        }
        "PersistentVolumeClaim" => "spec.accessModes spec.volumeMode spec.selector",
        "RoleBinding" | "ClusterRoleBinding" => "roleRef",
        "StorageClass" => "provisioner parameters reclaimPolicy volumeBindingMode",
        DEFINITION => "spec.group spec.scope spec.names.plural spec.names.kind",
        _ => "",
    };
    match (fixed.split_whitespace()).find(|path| old.at(path) != new.at(path)) {
        Some(path) => Err(format!("{path}: Invalid value: field is immutable")),
        None => Ok(()),
    }
}

/// A Pod's spec without what may be edited.
fn fixed_part(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    for field in ["activeDeadlineSeconds", "tolerations", "schedulingGates"] {
        spec.cut(field);
    }
    for list in ["containers", "initContainers"] {
        for container in spec[list].as_array_mut().into_iter().flatten() {
            container.cut("image");
        }
    }
    spec
}

fn validate_keys(object: &Value) -> Result<(), String> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let mut size = 0;
    for (key, value) in object["data"].fields().chain(object["binaryData"].fields()) {
        if key.is_empty() || key.len() > 253 || !key.chars().all(allowed) {
            return Err(format!("data[{key}]: Invalid value: not a valid key"));
        }
        let is_text = object["kind"] == "ConfigMap" && object["data"].get(key).is_some();
        size += value.text().len() * if is_text { 4 } else { 3 } / 4;
    }
    match size > 1 << 20 {
        true => Err("data: Too long: may not be more than 1048576 bytes".to_owned()),
        false => Ok(()),
    }
}

fn validate_containers(object: &Value, spec: &str) -> Result<(), String> {
    let containers = object.at(spec)["containers"].items();
    if containers.is_empty() {
        return Err(format!("{spec}.containers: Required value"));
    }
    for (index, container) in containers.iter().enumerate() {
        if !is_label(container["name"].text()) {
            return Err(format!("{spec}.containers[{index}].name: Invalid value"));
        }
        if container["image"].is_null() {
            return Err(format!("{spec}.containers[{index}].image: Required value"));
        }
    }
    Ok(())
}

fn validate_workload(object: &Value) -> Result<(), String> {
    let (selector, labels) = (
        object.at("spec.selector"),
        object.at("spec.template.metadata.labels"),
    );
    if selector.fields().next().is_none() {
        return Err("spec.selector: Required value".to_owned());
    }
    if (selector["matchLabels"].fields()).any(|(name, value)| labels[name] != *value) {
        let problem = "`selector` does not match template `labels`";
        return Err(format!(
            "spec.template.metadata.labels: Invalid value: {problem}"
        ));
    }
    if object.at("spec.replicas").as_i64().is_some_and(|it| it < 0) {
        return Err("spec.replicas: Invalid value: must be greater than or equal to 0".to_owned());
    }
    validate_containers(object, "spec.template.spec")
}
