//! The resources that are served, and the names of their objects.

use std::fmt;
use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tenure::backend::server::Rules;

use super::builtin;
use super::scale::ScalePaths;
use super::schema::Schema;

/// The objects of one kind, at whichever version they are read.
#[derive(Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct Collection {
    pub(super) group: String,
    pub(super) plural: String,
    pub(super) kind: String,
}

impl Collection {
    /// Its objects have the IDs from this one on, in this namespace or in all.
    pub(super) fn start(self: &Arc<Self>, namespace: Option<&str>) -> Id {
        self.id(namespace, "")
    }

    pub(super) fn id(self: &Arc<Self>, namespace: Option<&str>, name: &str) -> Id {
        let (path, name_at) = match namespace {
            Some(namespace) => (format!("{namespace}/{name}").into(), namespace.len() + 1),
            None => (name.into(), 0),
        };
        Id {
            collection: Arc::clone(self),
            path,
            name_at,
        }
    }
}

/// Where an object lives. It prints as `ConfigMap default/a`.
#[derive(Clone, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Id {
    pub(super) collection: Arc<Collection>,
    /// One text, since a real server lists in the order of `namespace/name`.
    path: Arc<str>,
    name_at: usize,
}

impl Id {
    /// The API group, such as `apps`. The core group's is empty.
    pub fn group(&self) -> &str {
        &self.collection.group
    }

    /// The kind, such as `Deployment`.
    pub fn kind(&self) -> &str {
        &self.collection.kind
    }

    /// The kind's name in paths, such as `deployments`.
    pub fn resource(&self) -> &str {
        &self.collection.plural
    }

    /// The namespace, or `None` at cluster scope.
    pub fn namespace(&self) -> Option<&str> {
        self.name_at.checked_sub(1).map(|end| &self.path[..end])
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.path[self.name_at..]
    }

    /// Whether it is in the range that [`Collection::start`] began.
    pub(super) fn is_under(&self, start: &Self) -> bool {
        self.collection == start.collection && self.path.starts_with(&*start.path)
    }

    /// As a real server's messages have it: `deployments.apps "web"`.
    pub(super) fn quoted(&self) -> String {
        let dot = if self.group().is_empty() { "" } else { "." };
        format!("{}{dot}{} {:?}", self.resource(), self.group(), self.name())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.path)
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One version of a kind.
#[derive(Debug)]
pub(super) struct Resource {
    pub(super) collection: Arc<Collection>,
    pub(super) group: String,
    pub(super) version: String,
    pub(super) api_version: String,
    /// The API version at which its objects are stored.
    pub(super) stored_as: String,
    pub(super) list_kind: String,
    pub(super) namespaced: bool,
    pub(super) subresources: Vec<String>,
    /// The fields that a selector may name, besides the name and the namespace.
    pub(super) selectable: Vec<String>,
    pub(super) rules: Rules,
    pub(super) scale: Option<ScalePaths>,
    /// Its entry in discovery.
    pub(super) entry: Value,
    pub(super) origin: Origin,
    /// Why no request for it can be served.
    pub(super) unsupported: Option<&'static str>,
}

#[derive(Debug)]
pub(super) enum Origin {
    /// The name of its Go type, whose schema is read on first use.
    BuiltIn(String, OnceLock<Arc<Schema>>),
    /// The name of its CRD, and the schema in that.
    Defined(String, Arc<Schema>),
}

impl Resource {
    pub(super) fn schema(&self) -> &Schema {
        match &self.origin {
            Origin::BuiltIn(name, schema) => schema.get_or_init(|| builtin::schema(name)),
            Origin::Defined(_, schema) => schema,
        }
    }

    pub(super) fn kind(&self) -> &str {
        &self.collection.kind
    }

    /// Its kind if that is built in, so that no CRD of the same kind is taken for it.
    pub(super) fn builtin_kind(&self) -> Option<&str> {
        self.definition().is_none().then(|| self.kind())
    }

    pub(super) fn definition(&self) -> Option<&str> {
        match &self.origin {
            Origin::BuiltIn(..) => None,
            Origin::Defined(name, _) => Some(name),
        }
    }

    pub(super) fn has(&self, subresource: &str) -> bool {
        self.subresources.iter().any(|name| name == subresource)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Catalog(Arc<Vec<Arc<Resource>>>);

impl Catalog {
    pub(super) fn builtin() -> Self {
        Self(Arc::clone(&builtin::RESOURCES))
    }

    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &Arc<Resource>> {
        self.0.iter()
    }

    /// Custom kinds and the core group, which are asked for most, come last.
    pub(super) fn find(&self, group: &str, version: &str, plural: &str) -> Option<&Arc<Resource>> {
        (self.all().rev())
            .find(|it| it.collection.plural == plural && it.group == group && it.version == version)
    }

    pub(super) fn find_kind(&self, api_version: &str, kind: &str) -> Option<&Arc<Resource>> {
        (self.all().rev()).find(|it| it.kind() == kind && it.api_version == api_version)
    }

    /// Replaces the resources of one CRD.
    pub(super) fn define(&mut self, name: &str, resources: Vec<Resource>) {
        let all = Arc::make_mut(&mut self.0);
        all.retain(|resource| resource.definition() != Some(name));
        all.extend(resources.into_iter().map(Arc::new));
    }
}
