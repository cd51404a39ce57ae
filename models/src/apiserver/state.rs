//! The whole server as a value: it takes a request and the time, and gives a reply.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use serde::Serialize;
use serde_json::{Value, json};
use tenure::backend::server::{Body, Document, Server};
use tenure::machine::Time;
use tenure::{Uid, Version};

use super::catalog::{Catalog, Id, Resource};
use super::discovery;
use super::housekeeping::Housekeeping;
use super::json::Json;
use super::request::{Request, Verb};
use super::status::{Problem, Result, respond};
use super::view::View;
use super::watch::Watch;
use super::write::Order;

/// A real server's limit.
pub(super) const LARGEST_BODY: usize = 3 << 20;

/// An object, which more than its finalizers may keep from being removed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Object(pub(super) Document, pub(super) Residue);

/// Fields that etcd would hold and no read would show. A write that changes only these still makes
/// a new version, and so wakes a controller.
pub(super) type Residue = Vec<(String, Value)>;

impl Body for Object {
    fn has_finalizers(&self) -> bool {
        let json = self.0.value();
        self.0.has_finalizers()
            || json["metadata"]["deletionGracePeriodSeconds"].as_u64() > Some(0)
            || (json["kind"] == "Namespace"
                && json["apiVersion"] == "v1"
                && !json["spec"]["finalizers"].items().is_empty())
    }

    fn adds_finalizers_to(&self, old: &Self) -> bool {
        self.0.adds_finalizers_to(&old.0)
    }

    fn stamp(&mut self, uid: &Uid, version: &Version) {
        self.0.stamp(uid, version);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Core {
    pub(super) store: Server<Id, Object>,
    pub(super) catalog: Catalog,
    /// How many UIDs have been given out.
    pub(super) serial: u64,
    /// How many names each `generateName` has given.
    pub(super) generated: BTreeMap<String, u64>,
    pub(super) housekeeping: Housekeeping,
}

#[derive(Debug)]
pub(crate) enum Reply {
    Done(Response<Bytes>),
    /// The answer is 200, and these events.
    Watch(Watch),
    /// Names the request, and says why it cannot be answered as a real server would.
    Unsupported(String),
}

/// One change in the server's history.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Write<'a> {
    pub(crate) id: &'a Id,
    pub(crate) revision: u64,
    pub(crate) before: Option<&'a Arc<Value>>,
    pub(crate) after: Option<&'a Arc<Value>>,
}

impl Core {
    /// A server with the built-in kinds, and the namespace `default`.
    pub(crate) fn new(now: Time) -> Self {
        let mut core = Self {
            store: Server::default(),
            catalog: Catalog::builtin(),
            serial: 0,
            generated: BTreeMap::new(),
            housekeeping: Housekeeping::default(),
        };
        let default =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}});
        core.add(&default, now).expect("a valid namespace");
        core
    }

    /// Creates an object, in `default` if it needs a namespace and names none.
    pub(crate) fn add(&mut self, object: &impl Serialize, now: Time) -> Result<(), String> {
        let object = serde_json::to_value(object).map_err(|error| error.to_string())?;
        let (api_version, kind) = (object["apiVersion"].text(), object["kind"].text());
        let resource = self
            .catalog
            .find_kind(api_version, kind)
            .cloned()
            .ok_or_else(|| {
                format!("the kind {kind:?} of {api_version:?} is not served: add its CRD first")
            })?;
        let namespace = object
            .at("metadata.namespace")
            .as_str()
            .unwrap_or("default");
        let namespace = resource.namespaced.then(|| namespace.to_owned());
        let order = Order::internal(&resource, namespace.as_deref(), "unknown", now);
        let created = check_supported(&resource).and_then(|()| self.create(&order, object));
        created.map(drop).map_err(|problem| match problem {
            Problem::Refused(_, status) => status["message"].text().to_owned(),
            Problem::Unsupported(cause) => cause,
        })
    }

    pub(crate) fn handle(&mut self, request: &Request, now: Time) -> Reply {
        self.handle_stale(request, self.revision(), now)
    }

    /// Serves a request that [allows it](Request::allows_stale) as of an earlier revision.
    pub(crate) fn handle_stale(&mut self, request: &Request, revision: u64, now: Time) -> Reply {
        let oldest = self.revision() - self.store.history().len() as u64;
        let revision = match request.allows_stale() {
            true => revision.clamp(oldest, self.revision()),
            false => self.revision(),
        };
        self.route(request, revision, now)
            .unwrap_or_else(|problem| match problem {
                Problem::Refused(code, status) => Reply::Done(respond(code, &status)),
                Problem::Unsupported(cause) => {
                    Reply::Unsupported(format!("{request} is not supported: {cause}"))
                }
            })
    }

    /// Whether the request's kind exists. If not it gets a 404, as it does until a CRD is created.
    pub(crate) fn serves(&self, request: &Request) -> bool {
        request.verb == Verb::Other || self.resource(request).is_some()
    }

    pub(crate) fn kind_of(&self, request: &Request) -> Option<&str> {
        self.resource(request).map(|resource| resource.kind())
    }

    fn resource(&self, request: &Request) -> Option<&Arc<Resource>> {
        (self.catalog).find(&request.group, &request.version, &request.resource)
    }

    fn route(&mut self, request: &Request, at: u64, now: Time) -> Result<Reply> {
        if request.body.len() > LARGEST_BODY {
            let message = format!("Request entity too large: limit is {LARGEST_BODY}");
            return Err(Problem::new(413, "RequestEntityTooLarge", message));
        }
        if request.verb == Verb::Other {
            let answer = discovery::answer(&self.catalog, request)?;
            return Ok(Reply::Done(respond(200, &answer)));
        }
        if request.accept.contains("as=Table") || request.resource == "watch" {
            let what = "tables, and watches under /watch/, are not served";
            return Err(Problem::Unsupported(what.to_owned()));
        }
        let resource = Arc::clone(self.resource(request).ok_or_else(Problem::no_such_path)?);
        check_supported(&resource)?;
        check_path(&resource, request)?;
        let view = View::new(&resource, request)?;
        let name = request.name.as_deref().unwrap_or("");
        let id = resource.collection.id(request.namespace.as_deref(), name);
        let order = Order::new(&resource, request, now)?;
        if let (Some("scale"), Some(paths)) = (request.subresource.as_deref(), &resource.scale) {
            return self
                .serve_scale(paths, &order, &id, request)
                .map(Reply::Done);
        }
        let (code, document) = match request.verb {
            Verb::Watch => return Watch::open(self, view, request, at).map(Reply::Watch),
            Verb::List => return self.list(&view, request, at).map(Reply::Done),
            Verb::Get => {
                let object = self.read(&view, &id, request, at)?;
                return Ok(Reply::Done(respond(200, &view.show(object))));
            }
            Verb::Delete | Verb::DeleteCollection => {
                return self
                    .serve_delete(&view, &order, &id, request)
                    .map(Reply::Done);
            }
            _ => self.serve_write(&order, &id, request)?,
        };
        Ok(Reply::Done(respond(code, &view.show(document.value()))))
    }

    /// The number of the last change. All kinds share one series.
    pub(crate) fn revision(&self) -> u64 {
        self.store.version().number().unwrap_or_default()
    }

    pub(crate) fn get(&self, id: &Id) -> Option<&Arc<Value>> {
        self.store.get(id).map(|object| object.body.0.value())
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = (&Id, &Arc<Value>)> {
        (self.store.objects().iter()).map(|(id, object)| (id, object.body.0.value()))
    }

    /// The changes after a revision that have not been compacted, oldest first.
    pub(crate) fn changes_after(&self, revision: u64) -> impl Iterator<Item = Write<'_>> {
        let history = self.store.history();
        let start = history.partition_point(|change| change.version.number() <= Some(revision));
        history.range(start..).map(|change| Write {
            id: &change.key,
            revision: change.version.number().unwrap_or_default(),
            before: change.before.as_ref().map(|object| object.body.0.value()),
            after: change.after.as_ref().map(|object| object.body.0.value()),
        })
    }

    /// Forgets all history, so that a watch or a paged list that is behind gets a 410.
    pub(crate) fn compact(&mut self) {
        self.keep_history(0);
    }

    pub(super) fn keep_history(&mut self, changes: usize) {
        self.follow_changes();
        (self.store).compact_oldest(self.store.history().len().saturating_sub(changes));
    }

    /// The ID of an object of a built-in kind at cluster scope.
    pub(super) fn cluster_id(&self, api_version: &str, kind: &str, name: &str) -> Id {
        let resource = self.catalog.find_kind(api_version, kind);
        resource.expect("a built-in kind").collection.id(None, name)
    }
}

fn check_supported(resource: &Resource) -> Result<()> {
    (resource.unsupported).map_or(Ok(()), |cause| Err(Problem::Unsupported(cause.to_owned())))
}

fn check_path(resource: &Resource, request: &Request) -> Result<()> {
    let verb = request.verb;
    match (resource.namespaced, &request.namespace, verb) {
        (true, Some(_), _) | (false, None, _) | (true, None, Verb::List | Verb::Watch) => {}
        (true, None, Verb::Create | Verb::DeleteCollection) if resource.definition().is_none() => {
            return Err(Problem::not_allowed());
        }
        _ => return Err(Problem::no_such_path()),
    }
    match (request.subresource.as_deref(), verb) {
        (None, Verb::DeleteCollection) if resource.builtin_kind() == Some("Namespace") => {
            Err(Problem::not_allowed())
        }
        (None, _) => Ok(()),
        (Some(name), _) if !resource.has(name.split('/').next().unwrap_or(name)) => {
            Err(Problem::no_such_path())
        }
        (Some("status" | "scale"), Verb::Get | Verb::Update | Verb::Patch | Verb::Apply)
        | (Some("finalize"), Verb::Update) => Ok(()),
        (Some("status" | "scale" | "finalize"), _) => Err(Problem::not_allowed()),
        (Some(name), _) => Err(Problem::Unsupported(format!(
            "the subresource {name} is not served"
        ))),
    }
}
