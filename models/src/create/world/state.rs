//! The first states, ways to read a state, and the notes of what has really happened.

use serde_json::json;
use tenure::backend::Preconditions;
use tenure::backend::server::{Body, Server, Stored};
use tenure::create::Policy;
use tenure::create::machine::{Attempt, Stamp};

use super::{Cloud, Id, Replica, Setting, Start, Text};
use crate::create::spec::{Object, Place, Resource, State, holds};
use crate::create::upstream::first_release;

impl Object {
    pub fn new(setting: &Setting, place: Place, life: u8) -> Self {
        let mut text = Text::default().with_finalizers(false, setting.needed);
        if setting.crossplane {
            text = text.annotated(setting.name_annotation(), Some(place.key().name().into()));
        }
        Self {
            place,
            params: 0,
            policy: Policy::Manage,
            decodes: true,
            text,
            life,
            returns: 0,
        }
    }

    pub fn is_readable(&self) -> bool {
        self.decodes && !self.text.is_from_the_future
    }
}

impl Body for Object {
    fn has_finalizers(&self) -> bool {
        self.text.finalizer || self.text.needed
    }

    fn adds_finalizers_to(&self, old: &Self) -> bool {
        self.text.finalizer && !old.text.finalizer
    }
}

impl Setting {
    pub fn name_annotation(&self) -> &'static str {
        match self.crossplane {
            true => "crossplane.io/external-name",
            false => "tenure.dev/external-name",
        }
    }

    pub(super) fn first_states(&self) -> Vec<State> {
        let state = |policy, start| {
            let mut state = State {
                server: Server::default(),
                cloud: Cloud::default(),
                replicas: self.loops().map(|(_, place)| Replica::new(place)).collect(),
                cases: Vec::new(),
                backup: None,
                hasty: false,
                doubt: false,
            };
            let place = if start == Start::InStaging {
                Place::Staging
            } else {
                Place::First
            };
            let object = Object {
                policy,
                ..Object::new(self, place, 0)
            };
            if let Ok(object) = state.server.create(place, object)
                && !matches!(start, Start::New | Start::InStaging)
            {
                self.add_resource(&mut state, &object, start);
            }
            state.server.compact_oldest(usize::MAX);
            state
        };
        let mut states = vec![state(Policy::Manage, self.start)];
        if self.start == Start::Import {
            states.extend([
                state(Policy::Observe, Start::Import),
                state(Policy::Observe, Start::New),
            ]);
        }
        states
    }

    fn add_resource(&self, state: &mut State, object: &Stored<Object>, start: Start) {
        let uid = if start == Start::Named {
            "before the backup".into()
        } else {
            object.uid.clone()
        };
        let identity = self.dialect(false).identity(
            object,
            &Stamp {
                uid,
                attempt: Attempt(1),
            },
        );
        let tags = Some(identity.tags.clone()).filter(|_| start != Start::Import);
        let resource = state
            .cloud
            .add(None, tags.unwrap_or_default().into(), Some(0));
        (resource.told, resource.retained) = (true, true);
        let id = resource.id;
        state.cloud.catch_up();
        let patch = match start {
            Start::FirstRelease => first_release::bound(object, 1, id, false),
            _ => Text::new(json!({"annotations": {self.name_annotation(): id.to_string()}})),
        };
        state.edit(|object| object.text = object.text.patched(&patch));
    }
}

impl State {
    pub fn objects(&self) -> impl Iterator<Item = &Stored<Object>> {
        self.server.objects().values()
    }

    pub fn first(&self) -> Option<&Stored<Object>> {
        self.server.get(&Place::First)
    }

    /// The objects in the same cluster as this place.
    pub fn cluster_of(&self, place: Place) -> Vec<Stored<Object>> {
        let is_near =
            |it: &&Stored<Object>| (it.body.place == Place::Staging) == (place == Place::Staging);
        self.objects().filter(is_near).cloned().collect()
    }

    /// The object as a cache shows it that lacks so many of the latest changes.
    pub fn cached(&self, place: Place, behind: usize) -> Option<&Stored<Object>> {
        let mut changes = self
            .server
            .history()
            .iter()
            .rev()
            .filter(|it| it.key == place);
        match behind.checked_sub(1) {
            Some(skipped) => changes.nth(skipped)?.before.as_ref(),
            None => self.server.get(&place),
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.cloud.resources.iter()
    }

    pub fn live(&self) -> impl Iterator<Item = &Resource> {
        self.resources().filter(|it| it.exists)
    }

    /// Whether the last reconcile there stopped with a message.
    pub fn is_halted(&self, place: Place) -> bool {
        self.replicas
            .iter()
            .any(|it| it.place == place && it.halted)
    }

    pub fn edit(&mut self, edit: impl FnOnce(&mut Object)) {
        drop(
            self.server
                .update(&Place::First, &Preconditions::default(), edit),
        );
    }

    /// Notes something of the latest resource with this ID, other than a stranger's.
    pub fn note(&mut self, id: Id, note: impl FnOnce(&mut Resource)) {
        let is_strangers = |it: &Resource| it.life.is_none() && it.retained;
        self.cloud
            .resources
            .iter_mut()
            .rfind(|it| it.id == id && !is_strangers(it))
            .map(note);
    }

    /// Notes on each resource what its holder says of it, for after that has changed or gone.
    pub(super) fn remember(&mut self) {
        for place in [Place::First, Place::Second, Place::Staging] {
            let Some(object) = self.server.get(&place).cloned() else {
                continue;
            };
            let Some(id) = object.body.text.bound else {
                continue;
            };
            self.note(id, |it| {
                if holds(&object, it) {
                    let manages = object.body.policy == Policy::Manage;
                    it.recorded = true;
                    it.ordered |= object.deleting && manages;
                    it.retained = object.deleting && !manages;
                    it.forsaken &= !it.told;
                    it.reported = false;
                }
            });
        }
    }
}
