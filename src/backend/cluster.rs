//! A whole cluster: which kinds it serves, their metadata, and events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Api, Error, Kind};
use crate::{Clock, Key, Resource, Uid};

/// Every kind that a server serves, with no Rust type for any of them.
///
/// [`memory::Cluster`](super::memory::Cluster) implements it, and with the feature `kube` so does
/// `kube::Client`.
pub trait Cluster: Clone + Send + Sync + 'static {
    /// The metadata of one kind's objects.
    type Api: Api<Object = Resource>;

    /// Asks the server, never a cache, what it serves.
    fn discover(&self) -> impl Future<Output = Result<Discovery, Error>> + Send;

    /// As [`discover`](Self::discover), but the server may just confirm that `known` still holds.
    fn rediscover(
        &self,
        known: &Discovery,
    ) -> impl Future<Output = Result<Discovery, Error>> + Send {
        let _ = known;
        self.discover()
    }

    /// Ends once discovery would differ from `known`. The default never ends, which leaves the
    /// caller to poll.
    fn changed(&self, known: &Discovery) -> impl Future<Output = ()> + Send {
        let _ = known;
        std::future::pending()
    }

    /// The objects of a kind. Lists and watches cover one namespace, or with `None` all of them.
    fn metadata(&self, served: &Served, namespace: Option<&str>) -> Self::Api;

    /// Creates an event. It is no error if one of that name exists.
    fn warn(&self, warning: &Warning) -> impl Future<Output = Result<(), Error>> + Send;

    /// The clock of the cluster's world.
    fn clock(&self) -> Clock {
        Clock::system()
    }
}

/// What a server serves.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Discovery {
    /// Each kind, once for each of its versions.
    pub kinds: Vec<Served>,
    /// Each API group that the server names but could not describe, with the cause.
    pub failures: Vec<(String, Error)>,
    /// The `ETag` of each document that it was read from, by path.
    pub(super) tags: BTreeMap<&'static str, String>,
}

impl Discovery {
    /// The kinds that were found, and the errors that may hide others.
    pub fn new(kinds: Vec<Served>, failures: Vec<(String, Error)>) -> Self {
        let tags = BTreeMap::new();
        Self {
            kinds,
            failures,
            tags,
        }
    }
}

/// One version of a kind, as discovery shows it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Served {
    /// The kind.
    pub kind: Kind,
    /// Its name in paths and in RBAC, such as `deployments`.
    pub resource: String,
    /// Whether it can be listed, watched and deleted. Where several versions show the same
    /// objects, this is set for the preferred one alone.
    pub collectable: bool,
    /// Its other names for kubectl: the singular, and the short names.
    pub aliases: Vec<String>,
}

impl Served {
    /// A kind that is served as `resource`.
    pub fn new(kind: Kind, resource: impl Into<String>, collectable: bool) -> Self {
        Self {
            kind,
            resource: resource.into(),
            collectable,
            aliases: Vec::new(),
        }
    }
}

/// An event of the type `Warning`, about one object.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Warning {
    /// Where the event is to live. The same complaint always has the same key.
    pub key: Key,
    /// The event, as a `v1/Event` without its metadata.
    pub fields: Value,
}

impl Warning {
    pub(crate) fn new(
        name: &str,
        (kind, key, uid): (&Kind, &Key, &Uid),
        reason: &str,
        message: &str,
        clock: Clock,
    ) -> Self {
        let now = clock.now().whole_seconds();
        let mut object = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "name": key.name(),
            "uid": uid,
        });
        if let Some(namespace) = key.namespace() {
            object["namespace"] = namespace.into();
        }
        Self {
            key: Key::namespaced(key.namespace().unwrap_or("default"), name),
            fields: json!({
                "type": "Warning",
                "reason": reason,
                "message": message,
                "involvedObject": object,
                "source": { "component": "tenure" },
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }),
        }
    }

    /// Creates the event through the collection `v1/Event`.
    pub(super) async fn create(
        &self,
        events: &impl Api<Object = Resource<Value>>,
    ) -> Result<(), Error> {
        let event = Resource::new(&self.key, self.fields.clone());
        match events.create(&event).await {
            Err(error) if error.kind() != super::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }
}
