//! The Kubernetes object, and what people do to it and to its resource.

use tenure::backend::server::{Body, Stored};
use tenure::backend::{Preconditions, Propagation};
use tenure::create::Policy;
use tenure::create::machine::{Attempt, Record, Sight, Stage};
use tenure::machine::{Visit, Visitor};

use super::cloud::Id;
use super::crossplane::Annotations;
use super::setting::Setting;
use super::state::{State, View};
use super::weakness::Weakness;
use crate::World;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Object {
    pub(super) spec: u8,
    pub(super) policy: Policy,
    pub(super) paused: bool,
    pub(super) finalizer: bool,
    pub(super) record: Record<Id, u8>,
    /// An external name that a person or Crossplane wrote.
    pub(super) named: Option<Id>,
    /// A person has removed the copy of the recorded ID from the external name.
    unnamed: bool,
    pub(super) confirmed_absent: bool,
    pub(super) crossplane: Annotations,
}

impl Object {
    pub(super) fn new(policy: Policy) -> Self {
        Self {
            spec: 0,
            policy,
            paused: false,
            finalizer: false,
            record: Record {
                attempt: Attempt(0),
                stage: Stage::Closed,
            },
            named: None,
            unnamed: false,
            confirmed_absent: false,
            crossplane: Annotations::default(),
        }
    }

    pub(super) fn bound(&self) -> Option<Id> {
        match self.record.stage {
            Stage::Bound { id, .. } => Some(id),
            _ => None,
        }
    }

    pub(super) fn is_open(&self) -> bool {
        matches!(self.record.stage, Stage::Open { .. })
    }
}

pub(super) fn view(stored: &Stored<Object>) -> View {
    let object = &stored.body;
    View {
        uid: stored.uid.clone(),
        version: stored.version.clone(),
        deleting: stored.deleting,
        finalizer: object.finalizer,
        paused: object.paused,
        policy: object.policy,
        record: object.record.clone(),
        named: object.named.or(object.bound().filter(|_| !object.unnamed)),
        confirmed_absent: object.confirmed_absent,
    }
}

impl Body for Object {
    fn has_finalizers(&self) -> bool {
        self.finalizer
    }
}

impl Visit for Object {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.record.visit(visitor);
        self.crossplane.visit(visitor);
    }
}

/// Something that a person may do at any moment.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Act {
    Delete,
    /// Makes a new object under the name of one that has gone.
    Reuse,
    Edit,
    Orphan,
    Observe,
    Pause,
    /// Removes the finalizer.
    Strip,
    /// Deletes a resource at the provider.
    Remove,
    /// Confirms that the recorded resource is gone.
    Confirm,
    /// Removes the external name, and leaves the record.
    Unname,
}

impl Act {
    pub(super) fn is_possible(self, setting: &Setting, state: &State) -> bool {
        let Some(Stored { deleting, body, .. }) = state.object() else {
            return self == Self::Reuse;
        };
        let committed = matches!(
            body.record.stage,
            Stage::Bound {
                condemned: true,
                ..
            }
        );
        let may_strip_retained = setting.is(Weakness::StripsRetained);
        match self {
            Self::Delete => !deleting,
            Self::Reuse => false,
            Self::Edit => !deleting && body.spec == 0,
            Self::Orphan | Self::Observe => {
                body.policy == Policy::Manage
                    && (!committed || setting.is(Weakness::LateOrphan))
                    && (!state.stripped || may_strip_retained)
            }
            Self::Pause => !body.paused,
            Self::Strip => body.finalizer && (body.policy == Policy::Manage || may_strip_retained),
            Self::Unname => body.bound().is_some() && !body.unnamed,
            Self::Remove => state
                .cloud
                .resources
                .iter()
                .any(|resource| resource.exists()),
            Self::Confirm => body
                .bound()
                .is_some_and(|id| state.cloud.live(id).is_none()),
        }
    }

    pub(super) fn perform(self, world: &mut World<Setting>) {
        let state = &mut world.state;
        let any = Preconditions::default();
        let mut removed = 0;
        match self {
            Self::Delete => drop(state.server.delete(&(), &any, Propagation::Unspecified)),
            Self::Reuse => drop(state.server.create((), Object::new(Policy::Manage))),
            Self::Edit => state.edit(|object| object.spec = 1),
            Self::Orphan => state.edit(|object| object.policy = Policy::Orphan),
            Self::Observe => state.edit(|object| object.policy = Policy::Observe),
            Self::Pause => state.edit(|object| object.paused = true),
            Self::Confirm => state.edit(|object| object.confirmed_absent = true),
            Self::Unname => state.edit(|object| object.unnamed = true),
            Self::Strip => {
                state.stripped = true;
                state.edit(|object| object.finalizer = false);
            }
            Self::Remove => {
                let cloud = &mut state.cloud;
                if let Some(place) = cloud
                    .resources
                    .iter()
                    .position(|resource| resource.exists())
                {
                    cloud.resources[place].removed_from_outside = true;
                    removed = cloud.resources[place].id;
                    cloud.change(place, Sight::Absent);
                }
            }
        }
        world.say("a user", |_| match self {
            Self::Delete => "deletes the object".to_owned(),
            Self::Reuse => "creates a new object under the same name".to_owned(),
            Self::Edit => "changes the object's spec".to_owned(),
            Self::Orphan => "sets the policy to orphan".to_owned(),
            Self::Observe => "sets the policy to observe".to_owned(),
            Self::Pause => "pauses the object".to_owned(),
            Self::Unname => "removes the external name".to_owned(),
            Self::Strip => "removes the finalizer by hand".to_owned(),
            Self::Remove => format!("deletes resource {removed} at the provider"),
            Self::Confirm => "confirms that the resource is gone".to_owned(),
        });
    }
}

/// A person looks in the provider, and writes on the halted object what they found.
pub(super) fn answer_halt(world: &mut World<Setting>) {
    let state = &mut world.state;
    let found = state.object().and_then(|object| {
        let mut ours = state
            .cloud
            .resources
            .iter()
            .filter(|it| it.stamp.uid == object.uid);
        ours.find(|resource| resource.exists())
            .map(|resource| resource.id)
    });
    state.edit(|object| (object.named, object.confirmed_absent) = (found, found.is_none()));
    world.say("a user", |_| match found {
        Some(id) => format!("finds resource {id}, and writes it as the external name"),
        None => "finds no resource, and confirms that on the object".to_owned(),
    });
}
