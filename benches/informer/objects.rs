//! Objects as kube-apiserver sends them, with their `managedFields`.

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub trait Sample:
    kube::Resource<DynamicType = (), Scope: 'static>
    + Clone
    + DeserializeOwned
    + std::fmt::Debug
    + Send
    + Sync
    + 'static
{
    /// How many there are in a full run.
    const COUNT: usize;

    /// The fields beside `metadata`.
    fn body() -> Value;
}

impl Sample for ConfigMap {
    const COUNT: usize = 100_000;

    fn body() -> Value {
        json!({"data": {"settings": "x".repeat(300), "owner": "payments"}})
    }
}

impl Sample for Pod {
    const COUNT: usize = 20_000;

    fn body() -> Value {
        let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": TIME});
        let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        let image = "registry.example/shop/web:1.4.2";
        json!({
            "spec": {
                "nodeName": "node-17", "serviceAccountName": "default", "restartPolicy": "Always",
                "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler",
                "terminationGracePeriodSeconds": 30,
                "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration)),
                "volumes": [{"name": "settings", "configMap": {"name": "shop", "defaultMode": 420}}],
                "containers": [{
                    "name": "web", "image": image, "imagePullPolicy": "IfNotPresent",
                    "ports": [{"containerPort": 8080, "protocol": "TCP"}],
                    "env": [{"name": "MODE", "value": "live"}, {"name": "ZONE", "value": "b"}],
                    "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
                    "volumeMounts": [{"name": "settings", "mountPath": "/etc/shop", "readOnly": true}],
                    "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
                }],
            },
            "status": {
                "phase": "Running", "podIP": "10.0.3.17", "hostIP": "10.1.0.17", "startTime": TIME,
                "qosClass": "Burstable",
                "conditions": (["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition)),
                "containerStatuses": [{
                    "name": "web", "ready": true, "started": true, "restartCount": 0, "image": image,
                    "imageID": format!("{image}@sha256:{}", "5d".repeat(32)),
                    "containerID": format!("containerd://{}", "a7".repeat(32)),
                    "state": {"running": {"startedAt": TIME}},
                }],
            },
        })
    }
}

const TIME: &str = "2026-01-02T03:04:05Z";

/// The tree of field names by which the server records who set a value.
fn fields(value: &Value) -> Value {
    let entries: Map<_, _> = match value {
        Value::Object(map) => (map
            .iter()
            .map(|(name, it)| (format!("f:{name}"), fields(it))))
        .collect(),
        Value::Array(items) => (items.iter().enumerate())
            .map(|(place, it)| (format!(r#"k:{{"name":"item-{place}"}}"#), fields(it)))
            .collect(),
        _ => Map::new(),
    };
    entries.into()
}

/// Gives the JSON of the object of each number at each version, with the fields in the server's order.
pub fn renderer<K: Sample>(with_managed_fields: bool) -> impl Fn(usize, usize) -> String {
    let labels = json!({"app": "shop", "tier": "web"});
    let mut body = K::body();
    let rest = body.to_string();
    body["metadata"] = json!({"labels": labels});
    let managed = json!([{
        "manager": "kube-controller-manager", "operation": "Update", "apiVersion": "v1",
        "time": TIME, "fieldsType": "FieldsV1", "fieldsV1": fields(&body),
    }]);
    let managed = match with_managed_fields {
        true => format!(r#","managedFields":{managed}"#),
        false => String::new(),
    };
    let tail = format!(
        r#""creationTimestamp":"{TIME}","labels":{labels}{managed}}},{}"#,
        &rest[1..]
    );
    move |number, version| {
        let (team, uid) = (
            number / 1000,
            format!("0a1b2c3d-0000-4fff-8000-{number:012x}"),
        );
        let key = format!(r#""name":"shop-web-{number:06}","namespace":"team-{team:03}""#);
        format!(r#"{{"metadata":{{{key},"uid":"{uid}","resourceVersion":"{version}",{tail}"#)
    }
}
