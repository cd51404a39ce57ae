//! The production collector of `tenure::owners`, for a server that shows it each change at once.

use std::collections::VecDeque;
use std::sync::Arc;

use tenure::backend::{Discovery, Kind, Served};
use tenure::controller::Request;
use tenure::machine::Machine;
use tenure::owners::machine::wire::{self, Action, Catalog, Real, Snapshot};
use tenure::owners::machine::{Collector, Effect, Input, Job, Kinds, Write};
use tenure::{Metadata, Resource};

use crate::NOW;

#[derive(Clone, Debug)]
pub(crate) struct OwnerGc {
    machine: Collector<Real>,
    kinds: Arc<Kinds<Real>>,
    effects: VecDeque<Effect<Real>>,
}

impl Default for OwnerGc {
    fn default() -> Self {
        Self {
            machine: Collector::new(1024),
            kinds: Arc::default(),
            effects: VecDeque::new(),
        }
    }
}

impl OwnerGc {
    /// Tells it of every kind that is served.
    pub(crate) fn discover(&mut self, kinds: impl Iterator<Item = Kind>) {
        // With no version preferred, any answers for one that is not served.
        let served = kinds.map(|kind| Served::new(kind, "", false)).collect();
        let catalog = Catalog::default().refreshed(Discovery::new(served, Vec::new()), &[]);
        self.kinds = Arc::new(catalog.kinds());
        self.feed(Input::Discovered(Arc::clone(&self.kinds)));
    }

    /// Tells it of an object's latest state, or of its last.
    pub(crate) fn observe(&mut self, kind: &Kind, metadata: Metadata, exists: bool) {
        let mut resource = Resource::default();
        resource.metadata = metadata;
        let (id, object) = Snapshot::new(kind, Arc::new(resource)).into_entry();
        if !exists {
            return self.feed(Input::Gone(id));
        }
        // There are no retries here, and this change may have spoilt a write that was waiting.
        if object.phase.is_finalizing() || !object.references.is_empty() {
            let jobs = [Job::Object(id.clone()), Job::Census];
            self.effects.extend(jobs.map(Effect::Wake));
        }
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
                Effect::Rediscover(lookup) => Input::Rediscovered(lookup, (*self.kinds).clone()),
                Effect::List(census) => Input::Listed(census, Ok(graph.objects().clone())),
                Effect::Write(write) => return Some(request(&write)),
                Effect::Retry(_) | Effect::Report(..) | Effect::Busy(_) | Effect::Reread(_) => {
                    continue;
                }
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

fn request(write: &Write<Real>) -> Request {
    let Snapshot { kind, resource } = write.object.payload.clone();
    let wire::Request {
        key,
        preconditions,
        action,
    } = wire::request(&resource, &write.change);
    match action {
        Action::Delete(policy) => Request::Delete(kind, key, preconditions, policy),
        Action::Patch(patch) => Request::Patch(kind, key, preconditions, patch),
    }
}
