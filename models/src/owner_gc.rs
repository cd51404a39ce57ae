//! The production collector of `tenure::owners`, for a server that shows it each change at once.

use std::collections::VecDeque;
use std::sync::Arc;

use tenure::backend::{Kind, Patch, Preconditions, Propagation};
use tenure::controller::Request;
use tenure::machine::Machine;
use tenure::owners::machine::{
    Address, Change, Collector, Effect, Id, Input, Object, Phase, Reference, Scope, Types, Write,
};
use tenure::{Key, Metadata, OwnerReference, Uid};

use crate::NOW;

#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
enum Real {}

impl Types for Real {
    type Name = Arc<str>;
    type Uid = Uid;
    type Payload = Arc<(Kind, Metadata)>;
}

#[derive(Clone, Debug)]
pub(crate) struct OwnerGc {
    machine: Collector<Real>,
    effects: VecDeque<Effect<Real>>,
}

impl Default for OwnerGc {
    fn default() -> Self {
        Self {
            machine: Collector::new(1024),
            effects: VecDeque::new(),
        }
    }
}

impl OwnerGc {
    /// Tells it of every kind that is served.
    pub(crate) fn discover(&mut self, kinds: impl Iterator<Item = Kind>) {
        let scopes = kinds.map(|kind| {
            let scope = if kind.is_namespaced() {
                Scope::Namespaced
            } else {
                Scope::Cluster
            };
            (
                (
                    kind.api_version().into(),
                    name(kind.api_version(), kind.name()),
                ),
                scope,
            )
        });
        self.feed(Input::Discovered(Arc::new(scopes.collect())));
    }

    /// Tells it of an object's latest state, or of its last.
    pub(crate) fn observe(&mut self, kind: &Kind, metadata: Metadata, exists: bool) {
        let id = Id {
            uid: metadata.uid.clone(),
            kind: name(kind.api_version(), kind.name()),
            namespace: metadata.namespace.as_deref().map(Arc::from),
            name: metadata.name.as_str().into(),
        };
        if !exists {
            let api_version = kind.api_version().into();
            return self.feed(Input::Gone(Address { id, api_version }));
        }
        let has = |name| metadata.finalizers.iter().any(|other| other == name);
        let policy = match (has("orphan"), has("foregroundDeletion")) {
            (true, _) => Propagation::Orphan,
            (_, true) => Propagation::Foreground,
            _ => Propagation::Background,
        };
        let reference = |owner: &OwnerReference| Reference {
            api_version: owner.api_version.as_str().into(),
            kind: name(&owner.api_version, &owner.kind),
            name: owner.name.as_str().into(),
            uid: owner.uid.clone(),
            blocks: owner.block_owner_deletion == Some(true),
            malformed: owner.uid.is_empty(),
        };
        let object = Object {
            version: metadata.resource_version.clone(),
            phase: Phase::of(metadata.deletion_timestamp.is_some(), policy),
            policy,
            references: metadata.owner_references.iter().map(reference).collect(),
            payload: Arc::new((kind.clone(), metadata)),
        };
        self.feed(Input::Seen(id, object));
    }

    /// The next write that it would make. Its graph is the truth, and so answers its reads.
    pub(crate) fn next_write(&mut self) -> Option<Request> {
        loop {
            let graph = self.machine.graph();
            let input = match self.effects.pop_front()? {
                Effect::Wake(job) => Input::Turn(job),
                Effect::LookUp(lookup) => {
                    let id = &lookup.owner.id;
                    let found = graph.get(id).map(|owner| (id.uid.clone(), owner.phase));
                    Input::Found(lookup, Ok(found))
                }
                Effect::List(census) => Input::Listed(census, Ok(graph.objects().clone())),
                Effect::Write(write) => return Some(request(&write)),
                Effect::Retry(_) | Effect::Report(..) => continue,
            };
            self.feed(input);
        }
    }

    fn feed(&mut self, input: Input<Real>) {
        let mut effects = Vec::new();
        self.machine.handle(NOW, input, &mut effects);
        self.effects.extend(effects);
    }
}

fn name(api_version: &str, kind: &str) -> Arc<str> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    [group, kind].join("/").into()
}

fn request(write: &Write<Real>) -> Request {
    let (kind, mut metadata) = (write.payload.0.clone(), write.payload.1.clone());
    let key = Key::new(write.id.namespace.as_deref(), &write.id.name);
    let unchanged = Preconditions::new(write.id.uid.clone(), write.version.clone());
    let owners = &mut metadata.owner_references;
    match &write.change {
        Change::Collect(policy) => return Request::Delete(kind, key, unchanged, *policy),
        Change::Cascade => return Request::Delete(kind, key, unchanged, Propagation::Foreground),
        Change::Strip(positions) => positions
            .iter()
            .rev()
            .for_each(|it| drop(owners.remove(it.0))),
        Change::Unblock(positions) => {
            (positions.iter()).for_each(|at| owners[*at].block_owner_deletion = Some(false));
        }
        Change::Release(_) => {
            (metadata.finalizers).retain(|it| it != "orphan" && it != "foregroundDeletion");
        }
    }
    let patch = Patch::default()
        .owners(owners)
        .finalizers(&metadata.finalizers);
    Request::Patch(kind, key, unchanged, patch)
}
