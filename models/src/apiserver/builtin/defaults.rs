//! What decoding into a Go type does, where OpenAPI is silent.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::quantity;
use crate::apiserver::json::Json;
use crate::apiserver::schema::{Finish, Schema, Shape};

/// A DaemonSet's annotation that counts the changes to its template.
pub(super) const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

fn short(go_type: &str) -> &str {
    go_type.rsplit('.').next().unwrap_or(go_type)
}

pub(super) fn complete(go_type: &str, schema: &mut Schema) {
    let name = short(go_type);
    if name == "IntOrString" {
        schema.shape = Shape::IntOrString;
    }
    schema.finish = finish(name);
    let properties = Arc::make_mut(&mut schema.properties);
    for (field, property) in properties.iter_mut() {
        let is_listed = |list: &str| list.split_whitespace().any(|it| it == field);
        let property = Arc::make_mut(property);
        property.omits_zero = is_listed(omitted_when_zero(name));
        property.keeps_empty = is_listed("storageClassName apiGroup holderIdentity")
            || go_type == "discovery.v1.EndpointPort";
    }
    if name.ends_with("Condition") {
        // Go writes null for a time that is not set, and so its writer comes to manage it.
        let times = properties.keys().filter(|field| field.ends_with("Time"));
        Arc::make_mut(&mut schema.defaults).extend(times.map(|it| (it.clone(), Value::Null)));
    }
    // These come first, and so win over a zero that OpenAPI gives for the same field.
    let constants = constants(go_type);
    let constants = (constants.fields()).map(|(name, value)| (name.clone(), value.clone()));
    Arc::make_mut(&mut schema.defaults).splice(..0, constants);
}

fn constants(go_type: &str) -> Value {
    match short(go_type) {
        "PodSpec" => json!({
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "terminationGracePeriodSeconds": 30,
        }),
        "Container" | "EphemeralContainer" => json!({
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        }),
        "Probe" => json!({
            "timeoutSeconds": 1,
            "periodSeconds": 10,
            "successThreshold": 1,
            "failureThreshold": 3,
        }),
        "HTTPGetAction" => json!({"path": "/", "scheme": "HTTP"}),
        "ObjectFieldSelector" => json!({"apiVersion": "v1"}),
        "ResourceFieldSelector" => json!({"divisor": "0"}),
        "HostPathVolumeSource" => json!({"type": ""}),
        "ServiceAccountTokenProjection" => json!({"expirationSeconds": 3600}),
        "SecretVolumeSource"
        | "ConfigMapVolumeSource"
        | "DownwardAPIVolumeSource"
        | "ProjectedVolumeSource" => json!({"defaultMode": 0o644}),
        "DeploymentSpec" => {
            json!({"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600})
        }
        "StatefulSetSpec" => json!({
            "replicas": 1,
            "revisionHistoryLimit": 10,
            "podManagementPolicy": "OrderedReady",
            "persistentVolumeClaimRetentionPolicy": {},
        }),
        "StatefulSetPersistentVolumeClaimRetentionPolicy" => {
            json!({"whenDeleted": "Retain", "whenScaled": "Retain"})
        }
        "RollingUpdateStatefulSetStrategy" => json!({"partition": 0}),
        "RollingUpdateDeployment" => json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
        "RollingUpdateDaemonSet" => json!({"maxSurge": 0, "maxUnavailable": 1}),
        "ReplicaSetSpec" | "ReplicationControllerSpec" => json!({"replicas": 1}),
        "DaemonSetSpec" => json!({"revisionHistoryLimit": 10}),
        "CronJobSpec" => json!({
            "concurrencyPolicy": "Allow",
            "suspend": false,
            "successfulJobsHistoryLimit": 3,
            "failedJobsHistoryLimit": 1,
        }),
        "ServiceSpec" => json!({"type": "ClusterIP", "sessionAffinity": "None"}),
        "Secret" => json!({"type": "Opaque"}),
        "PersistentVolumeClaim" => json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}),
        "PersistentVolumeClaimSpec" => json!({"volumeMode": "Filesystem"}),
        "PersistentVolumeSpec" => {
            json!({"volumeMode": "Filesystem", "persistentVolumeReclaimPolicy": "Retain"})
        }
        "PersistentVolumeClaimStatus" | "PersistentVolumeStatus" => json!({"phase": "Pending"}),
        "NamespaceStatus" => json!({"phase": "Active"}),
        "NetworkPolicyPort" | "EndpointPort" if !go_type.starts_with("discovery.") => {
            json!({"protocol": "TCP"})
        }
        "EndpointPort" => json!({"protocol": "TCP", "name": ""}),
        "HorizontalPodAutoscalerSpec" => {
            let target = json!({"type": "Utilization", "averageUtilization": 80});
            let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
            json!({"minReplicas": 1, "metrics": [metric]})
        }
        "RoleRef" => json!({"apiGroup": RBAC}),
        "StorageClass" => json!({"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"}),
        "CustomResourceDefinitionSpec" => json!({"conversion": {"strategy": "None"}}),
        _ => Value::Null,
    }
}

const RBAC: &str = "rbac.authorization.k8s.io";

/// Numbers and booleans that Go holds by value, and marks `omitempty`.
fn omitted_when_zero(name: &str) -> &'static str {
    match name {
        "ObjectMeta" => "generation",
        "Condition" => "observedGeneration",
        "PodSpec" => "hostNetwork hostPID hostIPC",
        "Container" => "stdin stdinOnce tty",
        "ContainerPort" => "hostPort",
        "Probe" => "initialDelaySeconds",
        "VolumeMount" | "PersistentVolumeClaimVolumeSource" => "readOnly",
        "ServiceSpec" => "publishNotReadyAddresses healthCheckNodePort",
        "ServicePort" => "nodePort",
        "NodeSpec" => "unschedulable",
        "DeploymentSpec" | "StatefulSetSpec" | "DaemonSetSpec" | "ReplicaSetSpec" => {
            "minReadySeconds paused"
        }
        "DeploymentStatus" => {
            "observedGeneration replicas updatedReplicas readyReplicas availableReplicas \
             unavailableReplicas"
        }
        "StatefulSetStatus" => "observedGeneration readyReplicas currentReplicas updatedReplicas",
        "ReplicaSetStatus" => {
            "observedGeneration fullyLabeledReplicas readyReplicas availableReplicas"
        }
        "JobStatus" => "active succeeded failed",
        "CustomResourceDefinitionSpec" => "preserveUnknownFields",
        "CustomResourceDefinitionVersion" => "deprecated",
        "CustomResourceColumnDefinition" => "priority",
        _ => "",
    }
}

fn finish(name: &str) -> Option<Finish> {
    macro_rules! infallible {
        ($edit:expr) => {
            |value| {
                $edit(value);
                Ok(())
            }
        };
    }
    Some(match name {
        "Quantity" => quantity::canonicalize,
        "Secret" => secret,
        "Container" | "EphemeralContainer" => infallible!(container),
        "PodSpec" => infallible!(pod_spec),
        "Pod" => infallible!(pod),
        "Volume" => infallible!(volume),
        "DeploymentStrategy" => infallible!(|it| strategy(it, "RollingUpdateDeployment")),
        "DaemonSetUpdateStrategy" => infallible!(|it| strategy(it, "RollingUpdateDaemonSet")),
        "StatefulSetUpdateStrategy" => infallible!(stateful_strategy),
        "DaemonSet" => infallible!(daemon_set),
        "Job" => infallible!(job),
        "ServiceSpec" => infallible!(service),
        "Namespace" => infallible!(namespace),
        "NetworkPolicySpec" => infallible!(network_policy),
        "Subject" => infallible!(subject),
        "CustomResourceDefinitionNames" => infallible!(names),
        _ => return None,
    })
}

fn secret(secret: &mut Value) -> Result<(), String> {
    for (key, value) in secret.at("data").fields() {
        let decoded = BASE64_STANDARD.decode(value.text().replace(['\r', '\n'], ""));
        decoded.map_err(|error| format!("data.{key} is not base64: {error}"))?;
    }
    Ok(())
}

fn container(container: &mut Value) {
    let image = container.at("image").text();
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let tag = name.rsplit('/').next().and_then(|it| it.split_once(':'));
    let is_latest = tag.map_or(digest.is_empty() && !name.is_empty(), |it| it.1 == "latest");
    let policy = if is_latest { "Always" } else { "IfNotPresent" };
    container.fill("imagePullPolicy", policy);
}

fn pod_spec(spec: &mut Value) {
    let names = ["serviceAccountName", "serviceAccount"];
    if let Some(account) = names.iter().find_map(|name| spec.get(name).cloned()) {
        names
            .iter()
            .for_each(|name| spec.put(name, account.clone()));
    }
}

fn pod(pod: &mut Value) {
    pod.fill("spec.enableServiceLinks", true);
    for list in ["/spec/containers", "/spec/initContainers"] {
        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let mut requests = container.at("resources.limits").clone();
            if requests.is_object() {
                for (name, request) in container.at("resources.requests").fields() {
                    requests[name] = request.clone();
                }
                container.put("resources.requests", requests);
            }
        }
    }
}

fn volume(volume: &mut Value) {
    if volume.fields().all(|(field, _)| field == "name") {
        volume.put("emptyDir", Map::new());
    }
}

fn strategy(strategy: &mut Value, rolling: &str) {
    strategy.fill("type", "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        strategy.fill("rollingUpdate", constants(rolling));
    }
}

fn stateful_strategy(value: &mut Value) {
    if value.get("type").is_none() {
        strategy(value, "RollingUpdateStatefulSetStrategy");
    }
}

fn daemon_set(set: &mut Value) {
    set.fill("metadata.annotations", Map::new());
    if let Some(Value::Object(annotations)) = set.pointer_mut("/metadata/annotations") {
        annotations.entry(TEMPLATE_GENERATION).or_insert("0".into());
    }
}

fn job(job: &mut Value) {
    if job.at("spec.parallelism").is_null() {
        job.fill("spec.completions", 1);
    }
    job.fill("spec.parallelism", 1);
    let per_index = !job.at("spec.backoffLimitPerIndex").is_null();
    job.fill("spec.backoffLimit", if per_index { i32::MAX } else { 6 });
    job.fill("spec.completionMode", "NonIndexed");
    job.fill("spec.suspend", false);
    job.fill("spec.manualSelector", false);
    let replacement = match job.at("spec.podFailurePolicy") {
        Value::Null => "TerminatingOrFailed",
        _ => "Failed",
    };
    job.fill("spec.podReplacementPolicy", replacement);
    if let labels @ Value::Object(_) = job.at("spec.template.metadata.labels").clone() {
        job.fill("metadata.labels", labels);
    }
}

fn service(spec: &mut Value) {
    let ports = spec.get_mut("ports").and_then(Value::as_array_mut);
    for port in ports.into_iter().flatten() {
        let number = port.at("port").clone();
        port.fill("targetPort", number);
    }
    let kind = spec.at("type").clone();
    if kind != "ExternalName" {
        spec.fill("internalTrafficPolicy", "Cluster");
    }
    if kind == "NodePort" || kind == "LoadBalancer" {
        spec.fill("externalTrafficPolicy", "Cluster");
    }
    if kind == "LoadBalancer" {
        spec.fill("allocateLoadBalancerNodePorts", true);
    }
    if spec.at("sessionAffinity") == "ClientIP" {
        spec.fill("sessionAffinityConfig.clientIP.timeoutSeconds", 10800);
    }
}

pub(super) fn namespace(namespace: &mut Value) {
    if let name @ Value::String(_) = namespace.at("metadata.name").clone()
        && (namespace.at("metadata.labels").is_null()
            || namespace.at("metadata.labels").is_object())
    {
        namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = name;
    }
}

fn network_policy(spec: &mut Value) {
    let egress = spec.get("egress").map(|_| "Egress");
    let types = Value::from_iter(["Ingress"].into_iter().chain(egress));
    spec.fill("policyTypes", types);
}

fn subject(subject: &mut Value) {
    if subject.at("apiGroup").text().is_empty() {
        subject.cut("apiGroup");
        if matches!(subject.at("kind").text(), "User" | "Group") {
            subject.put("apiGroup", RBAC);
        }
    }
}

fn names(names: &mut Value) {
    let kind = names.at("kind").text().to_owned();
    names.fill("singular", kind.to_lowercase());
    names.fill("listKind", kind + "List");
}
