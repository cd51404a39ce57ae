//! The annotations and the finalizer on an object.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::machine::{Attempt, Record, Stage, Stamp, View};
use super::{Abilities, Error, ExternalId, Policy, Scope};
use crate::backend::Patch;
use crate::machine::Time;
use crate::{Object, Uid};

const FORMAT: u64 = 1;
const FINALIZER: &str = "tenure.dev/create";
const RECORD: &str = "tenure.dev/create";
const EXTERNAL_NAME: &str = "tenure.dev/external-name";
const PAUSED: &str = "tenure.dev/paused";
pub(super) const CONFIRM_ABSENT: &str = "tenure.dev/confirm-absent";

mod crossplane {
    pub(super) const FINALIZER: &str = "finalizer.managedresource.crossplane.io";
    pub(super) const EXTERNAL_NAME: &str = "crossplane.io/external-name";
    pub(super) const PENDING: &str = "crossplane.io/external-create-pending";
    pub(super) const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
    pub(super) const FAILED: &str = "crossplane.io/external-create-failed";
    pub(super) const PAUSED: &str = "crossplane.io/paused";
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize, Serialize)]
struct Document {
    version: u64,
    uid: Uid,
    attempt: u64,
    #[serde(flatten)]
    stage: StoredStage,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "stage", rename_all = "lowercase")]
enum StoredStage {
    Closed,
    Open {
        sends: u32,
        at: Time,
        token: String,
        abilities: Abilities,
        /// Crossplane's pending annotation was written too, so its absence is a person's doing.
        crossplane: bool,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        params: Value,
    },
    Bound {
        id: ExternalId,
        at: Time,
        condemned: bool,
    },
}

/// Translates between an object and the machines' view of it.
#[derive(Debug)]
pub(super) struct Codec {
    pub(super) scope: Scope,
    pub(super) abilities: Abilities,
    pub(super) crossplane: bool,
}

impl Codec {
    /// The view, and the abilities that can be relied on: an open attempt that was sent without
    /// tags cannot be found by them, whatever the provider offers today.
    pub(super) fn read<P: DeserializeOwned>(
        &self,
        object: &impl Object,
        policy: Policy,
    ) -> Result<(View<ExternalId, P>, Abilities), Error> {
        let view = self.view(object, policy);
        view.map_err(|problem| Error::Record {
            key: object.key(),
            problem,
        })
    }

    fn view<P: DeserializeOwned>(
        &self,
        object: &impl Object,
        policy: Policy,
    ) -> Result<(View<ExternalId, P>, Abilities), String> {
        let (uid, version) = (object.uid(), object.version());
        if uid.is_empty() || version.is_empty() {
            return Err("the object has no UID or version: pass it as the server gave it".into());
        }
        let named = self.external_name(object);
        let (attempt, stage) = match object.annotation(RECORD) {
            Some(text) => self.parse(text, &uid)?,
            None => {
                self.check_unrecorded(object, named.is_some())?;
                (Attempt(0), StoredStage::Closed)
            }
        };
        let confirmed = object
            .annotation(CONFIRM_ABSENT)
            .and_then(|text| text.parse().ok());
        let mut confirmed_absent = confirmed == Some(attempt.0);
        let mut usable = self.abilities;
        let stage = match stage {
            StoredStage::Closed => Stage::Closed,
            StoredStage::Open {
                sends,
                at,
                token,
                abilities,
                crossplane,
                params,
            } => {
                if token
                    != self.scope.token(&Stamp {
                        uid: uid.clone(),
                        attempt,
                    })
                {
                    let scope = &self.scope;
                    return Err(format!(
                        "its open attempt was not made in {scope:?}: restore the earlier scope"
                    ));
                }
                usable = usable.shared_with(abilities);
                confirmed_absent |= crossplane && object.annotation(crossplane::PENDING).is_none();
                let frozen = usable.token.then(|| P::deserialize(params)).transpose();
                let frozen = frozen
                    .map_err(|error| format!("the parameters in {RECORD} do not parse: {error}"))?;
                Stage::Open { sends, at, frozen }
            }
            StoredStage::Bound { id, at, condemned } => {
                if let Some(named) = named.as_ref().filter(|named| **named != id) {
                    return Err(format!(
                        "its external name is {named}, but its resource is {id}: put the name back, \
                         or remove {RECORD} to give up {id}"
                    ));
                }
                Stage::Bound { id, at, condemned }
            }
        };
        let is_true = |name| object.annotation(name) == Some("true");
        let view = View {
            uid,
            version,
            deleting: object.is_deleting(),
            finalizer: object.finalizers().iter().any(|name| self.is_ours(name)),
            paused: is_true(PAUSED) || (self.crossplane && is_true(crossplane::PAUSED)),
            policy,
            record: Record { attempt, stage },
            named,
            confirmed_absent,
        };
        Ok((view, usable))
    }

    fn parse(&self, text: &str, uid: &Uid) -> Result<(Attempt, StoredStage), String> {
        let malformed = |error| format!("the annotation {RECORD} does not parse: {error}");
        let Header { version } = serde_json::from_str(text).map_err(malformed)?;
        if version != FORMAT {
            return Err(format!(
                "the annotation {RECORD} has format version {version}, and this controller reads \
                 only {FORMAT}"
            ));
        }
        let document: Document = serde_json::from_str(text).map_err(malformed)?;
        if document.uid != *uid {
            return Err(format!(
                "the annotation {RECORD} was copied or restored from the object with UID {}: \
                 remove it to take over the resource in {}, or remove both and the finalizer \
                 {FINALIZER} to create another",
                document.uid,
                self.name_annotation(),
            ));
        }
        if matches!(&document.stage, StoredStage::Bound { id, .. } if id.as_str().is_empty()) {
            return Err(format!("the annotation {RECORD} has an empty ID"));
        }
        Ok((Attempt(document.attempt), document.stage))
    }

    /// An object with no record must bear no trace of a create whose outcome is unknown.
    fn check_unrecorded(&self, object: &impl Object, named: bool) -> Result<(), String> {
        let name = self.name_annotation();
        if !named && object.finalizers().iter().any(|name| name == FINALIZER) {
            return Err(format!(
                "it has the finalizer {FINALIZER}, but its record is lost: look in the provider, \
                 then set {name} if there is a resource, or remove the finalizer if not"
            ));
        }
        let pending = object.annotation(crossplane::PENDING);
        let Some(pending) = pending.filter(|_| self.crossplane) else {
            return Ok(());
        };
        let time = |name| object.annotation(name)?.parse::<Time>().ok();
        let began = time(crossplane::PENDING);
        // A failure within the same second may belong to the create before. A success cannot,
        // since Crossplane waits out its grace period before it creates again.
        let failed = time(crossplane::FAILED) > began;
        let succeeded = named && time(crossplane::SUCCEEDED) >= began;
        if began.is_some() && (failed || succeeded) {
            return Ok(());
        }
        Err(format!(
            "Crossplane began a create at {pending} and recorded no resource: look in the \
             provider, set {name} if there is one, and then remove {}",
            crossplane::PENDING
        ))
    }

    pub(super) fn name_annotation(&self) -> &'static str {
        if self.crossplane {
            crossplane::EXTERNAL_NAME
        } else {
            EXTERNAL_NAME
        }
    }

    pub(super) fn external_name(&self, object: &impl Object) -> Option<ExternalId> {
        let name = object.annotation(self.name_annotation());
        name.filter(|name| !name.is_empty()).map(ExternalId::from)
    }

    /// Stores a record, and adds the finalizer unless the object has one.
    pub(super) fn write<P: Serialize>(
        &self,
        object: &impl Object,
        Record { attempt, stage }: Record<ExternalId, P>,
        abilities: Abilities,
        now: Time,
    ) -> Result<Patch, Error> {
        let unwritable = |error| Error::Record {
            key: object.key(),
            problem: format!("its parameters cannot be stored: {error}"),
        };
        let uid = object.uid();
        let (stage, name, moment) = match stage {
            Stage::Closed => (StoredStage::Closed, None, (crossplane::FAILED, now)),
            Stage::Open { sends, at, frozen } => {
                let stage = StoredStage::Open {
                    sends,
                    at,
                    token: self.scope.token(&Stamp {
                        uid: uid.clone(),
                        attempt,
                    }),
                    abilities,
                    crossplane: self.crossplane,
                    params: serde_json::to_value(frozen).map_err(unwritable)?,
                };
                (stage, None, (crossplane::PENDING, at))
            }
            Stage::Bound { id, at, condemned } => {
                let stage = StoredStage::Bound {
                    id: id.clone(),
                    at,
                    condemned,
                };
                (stage, Some(id), (crossplane::SUCCEEDED, at))
            }
        };
        let document = Document {
            version: FORMAT,
            uid,
            attempt: attempt.0,
            stage,
        };
        let text = serde_json::to_string(&document).map_err(unwritable)?;
        let mut patch = Patch::default().annotation(RECORD, Some(&text));
        // A person may have named a resource while a create was being rejected.
        if !matches!(document.stage, StoredStage::Closed) {
            let name = name.as_ref().map(ExternalId::as_str);
            patch = patch.annotation(self.name_annotation(), name);
        }
        if object.annotation(CONFIRM_ABSENT).is_some() {
            patch = patch.annotation(CONFIRM_ABSENT, None);
        }
        if self.crossplane {
            let (annotation, time) = moment;
            patch = (patch.annotation(crossplane::SUCCEEDED, None))
                .annotation(crossplane::FAILED, None)
                .annotation(annotation, Some(&time.whole_seconds().to_string()));
        }
        if !object.finalizers().iter().any(|name| self.is_ours(name)) {
            patch = patch.finalizers(&[object.finalizers(), &[FINALIZER.to_owned()]].concat());
        }
        Ok(patch)
    }

    pub(super) fn release(&self, object: &impl Object) -> Patch {
        let others = object
            .finalizers()
            .iter()
            .filter(|name| !self.is_ours(name));
        Patch::default().finalizers(&others.cloned().collect::<Vec<_>>())
    }

    fn is_ours(&self, finalizer: &str) -> bool {
        finalizer == FINALIZER || (self.crossplane && finalizer == crossplane::FINALIZER)
    }
}
