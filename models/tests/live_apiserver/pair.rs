//! Both servers, and the comparison of their answers.

use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures_util::{AsyncBufReadExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::Client;
use serde_json::{Value, json};
use tenure_models::apiserver::ApiServer;
use tenure_testbed::Cluster;
use tokio::sync::OnceCell;

pub const MERGE: &str = "application/merge-patch+json";
pub const STRATEGIC: &str = "application/strategic-merge-patch+json";
pub const JSON_PATCH: &str = "application/json-patch+json";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

const CRDS: &str = include_str!("crds.yaml");

/// A request. In its path and body each server's own values stand in for `$namespace`, `$continue`,
/// `$listed` (the version of the last list), and the nth UID or version seen: `$uid0;`, `$version0;`.
#[derive(Clone)]
pub struct Call {
    pub method: &'static str,
    pub path: String,
    /// The type of the body, or with no body the type that is accepted.
    pub media: &'static str,
    pub body: Value,
}

pub fn call(method: &'static str, path: impl Into<String>, body: Value) -> Call {
    Call {
        method,
        path: path.into(),
        media: "application/json",
        body,
    }
}

pub fn get(path: impl Into<String>) -> Call {
    call("GET", path, Value::Null)
}

pub fn patch(media: &'static str, path: impl Into<String>, body: Value) -> Call {
    call("PATCH", path, body).with(media)
}

impl Call {
    pub fn with(self, media: &'static str) -> Self {
        Self { media, ..self }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let media = self.media.trim_start_matches("application/");
        write!(f, "{} {} {media} {}", self.method, self.path, self.body)
    }
}

struct Side {
    client: Client,
    namespace: String,
    uids: Vec<String>,
    versions: Vec<String>,
    token: String,
    listed: String,
}

impl Side {
    fn request(&self, call: &Call) -> http::Request<Vec<u8>> {
        let token: String = form_urlencoded::byte_serialize(self.token.as_bytes()).collect();
        let fill = |text: String| {
            let mut text = (text.replace("$namespace", &self.namespace))
                .replace("$continue", &token)
                .replace("$listed", &self.listed);
            for (name, seen) in [("uid", &self.uids), ("version", &self.versions)] {
                for (number, value) in seen.iter().enumerate() {
                    text = text.replace(&format!("${name}{number};"), value);
                }
            }
            text
        };
        let (header, body) = match &call.body {
            Value::Null => ("accept", String::new()),
            body => ("content-type", fill(body.to_string())),
        };
        let request = http::Request::builder().method(call.method);
        let request = request.uri(fill(call.path.clone()));
        request
            .header(header, call.media)
            .body(body.into())
            .unwrap()
    }

    async fn send(&mut self, call: &Call) -> Value {
        let request = self.request(call).map(Into::into);
        let (head, body) = self.client.send(request).await.unwrap().into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let mut body: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !head.status.is_success() {
            return refusal(head.status.as_u16(), &body);
        }
        if body.get("items").is_some() {
            let text = |name| body["metadata"][name].as_str().unwrap_or("").to_owned();
            (self.token, self.listed) = (text("continue"), text("resourceVersion"));
            body["metadata"] = json!({"continues": !self.token.is_empty()});
        }
        self.mask(&mut body);
        json!({"code": head.status.as_u16(), "body": body})
    }

    /// The events up to the first for which `is_last` holds.
    async fn watch(&mut self, call: &Call, is_last: fn(&Value) -> bool) -> Value {
        let stream = self.client.request_stream(self.request(call)).await;
        let (mut lines, mut events) = (pin!(stream.unwrap().lines()), Vec::new());
        while !events.last().is_some_and(is_last) {
            let line = tokio::time::timeout(Duration::from_secs(60), lines.try_next()).await;
            let line = line.unwrap_or_else(|_| panic!("{call} stalls after {events:?}"));
            let line = line
                .unwrap()
                .unwrap_or_else(|| panic!("{call} ends after {events:?}"));
            let mut event: Value = serde_json::from_str(&line).unwrap();
            if event["type"] == "BOOKMARK" {
                event["object"] = event["object"]["metadata"]["annotations"].take();
            }
            self.mask(&mut event);
            events.push(event);
        }
        events.into()
    }

    /// Numbers UIDs and versions in the order seen, and hides times and allocated addresses.
    fn mask(&mut self, value: &mut Value) {
        let number = |name, seen: &mut Vec<String>, text: &str| {
            let position = seen
                .iter()
                .position(|other| other == text)
                .unwrap_or_else(|| {
                    seen.push(text.to_owned());
                    seen.len() - 1
                });
            Value::from(format!("${name}{position};"))
        };
        match value {
            Value::String(text) => *text = text.replace(&self.namespace, "$namespace"),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item)),
            Value::Object(fields) => {
                // Go writes null for some fields that are not set.
                fields.retain(|name, field| !field.is_null() || name == "note");
                for (name, field) in fields {
                    match (name.as_str(), &mut *field) {
                        (name, Value::String(uid)) if name.ends_with("uid") => {
                            if uid.len() == 36 {
                                *field = number("uid", &mut self.uids, uid);
                            }
                        }
                        ("resourceVersion", Value::String(version)) => {
                            *field = number("version", &mut self.versions, version);
                        }
                        ("clusterIP", ip) if ip != "None" => *field = "10.0.0.0".into(),
                        ("clusterIPs" | "nodePort", _) => *field = Value::Null,
                        (name, _)
                            if name.ends_with("Timestamp") || name.ends_with("TransitionTime") =>
                        {
                            *field = field.is_string().into();
                        }
                        ("managedFields", Value::Array(entries)) => {
                            // Their order depends on the second in which each was written.
                            entries
                                .iter_mut()
                                .for_each(|it| it["time"] = it["time"].is_string().into());
                            entries.sort_by_key(|it| {
                                ["manager", "operation", "subresource", "apiVersion"]
                                    .map(|name| it[name].to_string())
                            });
                        }
                        _ => self.mask(field),
                    }
                }
            }
            _ => {}
        }
    }
}

/// What a client acts on. The message is for the reader, and is not compared.
fn refusal(code: u16, status: &Value) -> Value {
    let causes = status["details"]["causes"].as_array().into_iter().flatten();
    let conflicts = causes.filter(|cause| cause["reason"] == "FieldManagerConflict");
    let mut conflicts: Vec<_> = conflicts.map(Value::to_string).collect();
    conflicts.sort();
    let reason = status["reason"]
        .as_str()
        .unwrap_or(if code == 404 { "NotFound" } else { "" });
    json!({"code": code, "reason": reason, "conflicts": conflicts, "message": status["message"]})
}

/// Without the admission plugins that change objects, since ours has none. Over this etcd, the watch
/// cache would refuse streaming lists.
pub async fn real_server() -> &'static Cluster {
    static SERVER: OnceCell<Cluster> = OnceCell::const_new();
    let start = async || {
        let plugins =
            "Priority,DefaultTolerationSeconds,TaintNodesByCondition,StorageObjectInUseProtection";
        let flags = [
            "--disable-admission-plugins",
            plugins,
            "--watch-cache=false",
        ];
        let cluster = Cluster::start_with(&flags).await;
        cluster.apply(CRDS).await;
        cluster
    };
    SERVER.get_or_init(start).await
}

pub struct Pair {
    real: Side,
    ours: Side,
    transcript: Vec<String>,
}

impl Pair {
    /// A new server of ours, and a new namespace of the real one.
    pub async fn new() -> Self {
        let cluster = real_server().await;
        let namespace = cluster.namespace().await;
        let server = ApiServer::new().without_controllers();
        server.add_yaml(CRDS).unwrap();
        let manifest =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
        server.add(&manifest).unwrap();
        let side = |client| Side {
            client,
            namespace: namespace.clone(),
            uids: Vec::new(),
            versions: Vec::new(),
            token: String::new(),
            listed: String::new(),
        };
        Self {
            real: side(cluster.client().await),
            ours: side(server.client()),
            transcript: Vec::new(),
        }
    }

    /// The `code` and `body` on which both agree, or how they differ.
    pub async fn send(&mut self, call: &Call) -> Result<Value, String> {
        let answers = [self.real.send(call).await, self.ours.send(call).await];
        self.compare(call, answers)
    }

    pub async fn watch(
        &mut self,
        call: &Call,
        is_last: fn(&Value) -> bool,
    ) -> Result<Value, String> {
        let real = self.real.watch(call, is_last).await;
        let ours = self.ours.watch(call, is_last).await;
        self.compare(call, [real, ours])
    }

    fn compare(&mut self, call: &Call, [real, ours]: [Value; 2]) -> Result<Value, String> {
        let mut differences = Vec::new();
        differ("", &real, &ours, &mut differences);
        self.transcript.push(format!("{call} -> {}", real["code"]));
        if differences.is_empty() {
            return Ok(real);
        }
        let messages = format!("real: {}\n  ours: {}", real["message"], ours["message"]);
        Err(format!(
            "{call}\n  {}\n  {messages}",
            differences.join("\n  ")
        ))
    }

    pub fn transcript(&self) -> String {
        self.transcript.join("\n")
    }
}

fn differ(path: &str, real: &Value, ours: &Value, differences: &mut Vec<String>) {
    match (real, ours) {
        _ if real == ours || path == "/message" => {}
        (Value::Object(one), Value::Object(other)) => {
            for name in one
                .keys()
                .chain(other.keys().filter(|name| !one.contains_key(*name)))
            {
                differ(
                    &format!("{path}/{name}"),
                    &real[name],
                    &ours[name],
                    differences,
                );
            }
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
            for (index, (real, ours)) in one.iter().zip(other).enumerate() {
                differ(&format!("{path}/{index}"), real, ours, differences);
            }
        }
        _ => differences.push(format!("{path}: real {real}, ours {ours}")),
    }
}
