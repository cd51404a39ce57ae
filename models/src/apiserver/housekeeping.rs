//! What a control plane does of its own accord, one write at a time: it collects objects whose
//! owners are gone, and empties namespaces and CRDs that are being deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use tenure::Metadata;
use tenure::backend::server::merge;
use tenure::backend::{Kind, Propagation};
use tenure::controller::Request;
use tenure::machine::Time;

use super::builtin::kinds::{DEFINITION, NAMESPACE_FINALIZER};
use super::catalog::{Catalog, Id, Resource};
use super::definitions;
use super::delete::Options;
use super::json::Json;
use super::state::Core;
use super::write::Order;
use crate::owner_gc::OwnerGc;

const MANAGER: &str = "kube-controller-manager";

/// Which part of the control plane wrote.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Chore {
    OwnerGc,
    Namespace,
    Definition,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Housekeeping {
    collector: OwnerGc,
    /// The changes up to this revision have been seen.
    seen: u64,
    /// The namespaces and CRDs that are being deleted.
    emptying: BTreeSet<Id>,
}

impl Core {
    /// Makes the control plane's next write, unless it is at rest.
    pub(crate) fn housekeep(&mut self, now: Time) -> Option<Chore> {
        self.follow_changes();
        let revision = self.revision();
        while let Some(request) = self.housekeeping.collector.next_write() {
            self.collect(&request, now);
            if self.revision() != revision {
                return Some(Chore::OwnerGc);
            }
        }
        let emptying = self.housekeeping.emptying.clone();
        emptying.iter().find_map(|id| {
            let chore = self.empty(id, now);
            chore.filter(|_| self.revision() != revision)
        })
    }

    pub(super) fn follow_changes(&mut self) {
        if self.housekeeping.seen == self.revision() {
            return;
        }
        let mut state = std::mem::take(&mut self.housekeeping);
        for write in self.changes_after(state.seen) {
            let (id, Some(last)) = (write.id, write.after.or(write.before)) else {
                continue;
            };
            let is_container = matches!(
                (id.group(), id.kind()),
                ("", "Namespace") | ("apiextensions.k8s.io", DEFINITION)
            );
            if is_container {
                state.collector.discover(kinds(&self.catalog));
                match write.after.map(|it| it.at("metadata.deletionTimestamp")) {
                    Some(Value::String(_)) => state.emptying.insert(id.clone()),
                    _ => state.emptying.remove(id),
                };
            }
            // Events are neither owners nor dependents.
            if (id.group(), id.kind()) != ("", "Event")
                && let Ok(metadata) = Metadata::deserialize(&last["metadata"])
            {
                let kind = kind(
                    last["apiVersion"].text(),
                    id.kind(),
                    id.namespace().is_some(),
                );
                state
                    .collector
                    .observe(&kind, metadata, write.after.is_some());
            }
        }
        state.seen = self.revision();
        self.housekeeping = state;
    }

    fn collect(&mut self, request: &Request, now: Time) -> Option<()> {
        let (kind, key) = request.target();
        let resource = self.resource_of(kind.group(), kind.name())?;
        let id = resource.collection.id(key.namespace(), key.name());
        let order = Order::internal(&resource, key.namespace(), MANAGER, now);
        match request {
            Request::Delete(_, _, preconditions, propagation) => {
                let options = Options {
                    preconditions: preconditions.clone(),
                    propagation: *propagation,
                    grace_seconds: None,
                };
                self.delete(&order, &id, &options).ok().map(drop)
            }
            Request::Patch(_, _, preconditions, patch) => {
                self.store.matching(&id, preconditions).ok()?;
                self.edit(&order, &id, |object| merge(object, patch.document()))
            }
            _ => None,
        }
    }

    /// Deletes one object of a namespace or a CRD, or lets that go once it has none.
    fn empty(&mut self, container: &Id, now: Time) -> Option<Chore> {
        let object = self.get(container)?;
        let collection = (container.kind() == DEFINITION).then(|| definitions::collection(object));
        let (chore, list, finalizer, subresource) = match collection {
            Some(_) => (
                Chore::Definition,
                "metadata.finalizers",
                definitions::FINALIZER,
                "",
            ),
            None => (
                Chore::Namespace,
                "spec.finalizers",
                NAMESPACE_FINALIZER,
                "finalize",
            ),
        };
        let mut finalizers = object.at(list).items().to_vec();
        finalizers.retain(|name| name != finalizer);
        let mut contents = (self.store.objects().iter())
            .filter(|(id, _)| match &collection {
                Some(collection) => id.collection == *collection,
                None => id.namespace() == Some(container.name()),
            })
            .peekable();
        if contents.peek().is_none() {
            let resource = self.resource_of(container.group(), container.kind())?;
            let mut order = Order::internal(&resource, None, MANAGER, now);
            order.writer.subresource = subresource;
            self.edit(&order, container, |object| object.put(list, finalizers))?;
            return Some(chore);
        }
        let id = contents.find(|(_, object)| !object.deleting)?.0.clone();
        let resource = self.resource_of(id.group(), id.kind())?;
        let options = Options {
            propagation: Propagation::Background,
            ..Options::default()
        };
        let order = Order::internal(&resource, id.namespace(), MANAGER, now);
        self.delete(&order, &id, &options).ok().map(|_| chore)
    }

    fn edit(&mut self, order: &Order<'_>, id: &Id, edit: impl FnOnce(&mut Value)) -> Option<()> {
        let old = self.store.get(id)?.clone();
        let mut new = Value::clone(old.body.0.value());
        new["apiVersion"] = order.writer.resource.api_version.clone().into();
        edit(&mut new);
        self.update(order, id, &old, new).ok().map(drop)
    }

    /// The version at which a kind is stored, or else any that is served.
    fn resource_of(&self, group: &str, kind: &str) -> Option<Arc<Resource>> {
        let versions = (self.catalog.all())
            .filter(|it| it.kind() == kind && it.group == group && it.unsupported.is_none());
        versions
            .max_by_key(|it| it.api_version == it.stored_as)
            .cloned()
    }
}

fn kinds(catalog: &Catalog) -> impl Iterator<Item = Kind> {
    (catalog.all())
        .map(|resource| kind(&resource.api_version, resource.kind(), resource.namespaced))
}

fn kind(api_version: &str, name: &str, namespaced: bool) -> Kind {
    match namespaced {
        true => Kind::namespaced(api_version, name),
        false => Kind::cluster(api_version, name),
    }
}
