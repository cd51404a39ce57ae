//! An HTTP request, in Kubernetes' terms.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderName, USER_AGENT};
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Apply,
    Delete,
    DeleteCollection,
    /// Discovery, and whatever else is not about objects.
    Other,
}

impl Verb {
    pub(crate) fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch | Self::Other)
    }
}

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Request {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) resource: String,
    pub(crate) namespace: Option<String>,
    /// For a create, the name in its body.
    pub(crate) name: Option<String>,
    pub(crate) subresource: Option<String>,
    pub(crate) verb: Verb,
    pub(crate) body: Bytes,
    pub(super) method: String,
    pub(super) path: String,
    pub(super) content_type: String,
    pub(super) accept: String,
    user_agent: String,
    query: BTreeMap<String, String>,
}

impl Request {
    pub(crate) fn new(parts: &Parts, body: Bytes) -> Self {
        let header = |name: HeaderName| {
            let value = parts.headers.get(name);
            value.and_then(|value| value.to_str().ok()).unwrap_or("")
        };
        let before = |text: &str, end| text.split(end).next().unwrap_or("").trim().to_owned();
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or("").as_bytes());
        let mut request = Self {
            group: String::new(),
            version: String::new(),
            resource: String::new(),
            namespace: None,
            name: None,
            subresource: None,
            verb: Verb::Other,
            body,
            method: parts.method.to_string(),
            path: (percent_decode_str(parts.uri.path()).decode_utf8_lossy()).into_owned(),
            content_type: before(header(CONTENT_TYPE), ';'),
            accept: header(ACCEPT).to_owned(),
            user_agent: before(header(USER_AGENT), '/'),
            query: query.into_owned().collect(),
        };
        request.read_path();
        request.verb = request.read_verb();
        if request.verb == Verb::Create && request.name.is_none() {
            request.name = name_in(&request.body);
        }
        request
    }

    fn read_path(&mut self) {
        let segments: Vec<_> = self.path.trim_matches('/').split('/').collect();
        let (group, version, mut rest) = match &segments[..] {
            ["api", version, rest @ ..] => ("", version, rest),
            ["apis", group, version, rest @ ..] => (*group, version, rest),
            _ => return,
        };
        (self.group, self.version) = (group.to_owned(), (*version).to_owned());
        if let ["namespaces", namespace, resource, ..] = rest
            && !matches!(*resource, "status" | "finalize")
        {
            self.namespace = Some((*namespace).to_owned());
            rest = &rest[2..];
        }
        self.resource = rest.first().copied().unwrap_or("").to_owned();
        self.name = rest.get(1).map(|name| (*name).to_owned());
        self.subresource = (rest.len() > 2).then(|| rest[2..].join("/"));
    }

    fn read_verb(&self) -> Verb {
        match (self.method.as_str(), self.name.is_some()) {
            _ if self.resource.is_empty() => Verb::Other,
            ("GET", true) => Verb::Get,
            ("GET", false) if self.flag("watch") => Verb::Watch,
            ("GET", false) => Verb::List,
            ("POST", named) if named == self.subresource.is_some() => Verb::Create,
            ("PUT", true) => Verb::Update,
            ("PATCH", true) if self.content_type == "application/apply-patch+yaml" => Verb::Apply,
            ("PATCH", true) => Verb::Patch,
            ("DELETE", true) => Verb::Delete,
            ("DELETE", false) => Verb::DeleteCollection,
            _ => Verb::Other,
        }
    }

    /// A parameter of the query. An empty one counts as absent.
    pub(super) fn parameter(&self, name: &str) -> Option<&str> {
        let value = self.query.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        (self.parameter(name)).is_some_and(|value| !matches!(value, "false" | "0"))
    }

    /// The field manager that a write is made as.
    pub(super) fn manager(&self) -> &str {
        let agent = Some(self.user_agent.as_str()).filter(|agent| !agent.is_empty());
        (self.parameter("fieldManager").or(agent)).unwrap_or("unknown")
    }

    /// Whether the client accepts an answer from any time in the past.
    pub(crate) fn allows_stale(&self) -> bool {
        matches!(self.verb, Verb::Get | Verb::List | Verb::Watch)
            && self.parameter("resourceVersion") == Some("0")
    }

    /// How long a watch is to last.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        let seconds: u32 = self.parameter("timeoutSeconds")?.parse().ok()?;
        (seconds > 0).then(|| Duration::from_secs(seconds.into()))
    }
}

fn name_in(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    let object: Object = serde_json::from_slice(body).ok()?;
    Some(object.metadata.name).filter(|name| !name.is_empty())
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.verb == Verb::Other {
            return write!(f, "{} {}", self.method, self.path);
        }
        write!(f, "{} {}", self.method, self.resource)?;
        let parts = [&self.namespace, &self.name, &self.subresource];
        for (position, part) in parts.into_iter().flatten().enumerate() {
            write!(f, "{}{part}", if position == 0 { ' ' } else { '/' })?;
        }
        Ok(())
    }
}
