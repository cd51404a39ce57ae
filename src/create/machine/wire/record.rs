//! The record and the other annotations on an object.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Id, Identity, Naming, Rights, Wire, crossplane, tags};
use crate::backend::Patch;
use crate::create::machine::{Attempt, Bound, Handover, Open, Record, Stage, Stamp, View};
use crate::create::{Abilities, TagStyle};
use crate::machine::Time;
use crate::{Object, Uid};

const FORMAT: u64 = 1;
/// The four sets that a record may hold must fit in the 256 KiB that Kubernetes allows for all of
/// an object's annotations.
const MOST_PARAMS_BYTES: usize = 48 << 10;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

/// Each field with a default is one that the first release neither wrote nor reads.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Document {
    version: u64,
    pub(super) uid: Uid,
    attempt: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    scope: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) account: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    origin: Option<Uid>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) chosen: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    given_up: u8,
    #[serde(flatten)]
    pub(super) stage: StoredStage,
}

#[derive(Deserialize, Serialize)]
#[serde(tag = "stage", rename_all = "lowercase")]
pub(super) enum StoredStage {
    Closed,
    Open {
        sends: u32,
        at: Time,
        token: String,
        /// Crossplane's pending annotation was written too, so its absence is a person's doing.
        crossplane: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        params: Value,
        #[serde(default, skip_serializing_if = "is_default")]
        others: Vec<Value>,
        #[serde(default, skip_serializing_if = "is_default")]
        refusals: u8,
        #[serde(flatten)]
        terms: Terms,
    },
    Bound {
        id: String,
        at: Time,
        condemned: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        handover: Handover,
        #[serde(default, skip_serializing_if = "is_default")]
        missed: Option<Time>,
        #[serde(default, skip_serializing_if = "is_default")]
        operation: Option<String>,
    },
}

/// What every send of one attempt has in common.
#[derive(Deserialize, Serialize)]
pub(super) struct Terms {
    abilities: Abilities,
    /// The value of the pending tag.
    #[serde(default, skip_serializing_if = "is_default")]
    pending: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    name: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    style: TagStyle,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Document {
    pub(super) fn stamp(&self) -> Stamp {
        Stamp {
            uid: self.origin.as_ref().unwrap_or(&self.uid).clone(),
            attempt: Attempt(self.attempt),
        }
    }
}

impl Wire {
    /// An object as a reconcile sees it, or why it cannot be trusted.
    pub fn view<I: Id, P: DeserializeOwned>(
        &self,
        object: &impl Object,
        rights: Rights,
        naming: &Naming,
    ) -> Result<View<I, P>, String> {
        let (uid, version) = (object.uid(), object.version());
        if uid.is_empty() || version.is_empty() {
            return Err("the object has no UID or version: pass it as the server gave it".into());
        }
        let has = |finalizer| object.finalizers().contains(finalizer);
        let mut view = View {
            record: Record {
                stamp: unrecorded(&uid),
                stage: Stage::Closed,
                chosen: false,
                given_up: 0,
            },
            uid,
            version,
            deleting: object.is_deleting(),
            finalizer: object.finalizers().iter().any(|name| self.is_ours(name)),
            paused: self.is_paused(object, rights)?,
            needed: self.needed_by.iter().any(has),
            policy: rights.policy,
            may_create: rights.create,
            abilities: self.abilities,
            inherited: false,
            named: self.external_name(object).map(I::from),
            named_by_default: false,
            chosen_id: match naming {
                Naming::Chosen(name) if self.abilities.name => Some(I::from(name)),
                _ => None,
            },
            confirmed_absent: false,
        };
        match self.document(object)? {
            Some(document) => self.fill(&mut view, object, document)?,
            None => {
                view.named_by_default = self.crossplane && crossplane::is_named_by_default(object);
            }
        }
        let confirmed = object.annotation(&self.keys.confirm_absent);
        let confirmed = confirmed.and_then(|text| text.trim().parse().ok());
        view.confirmed_absent |= confirmed == Some(view.record.stamp.attempt.0);
        Ok(view)
    }

    pub(super) fn is_paused(&self, object: &impl Object, rights: Rights) -> Result<bool, String> {
        let is_true = |name: &str| {
            let text = object.annotation(name).unwrap_or_default();
            match text.trim().to_ascii_lowercase().as_str() {
                "true" => Ok(true),
                "false" | "" => Ok(false),
                _ => Err(format!(
                    "the annotation {name} is {text:.40?}: set it to true or false"
                )),
            }
        };
        Ok(rights.paused
            || is_true(&self.keys.paused)?
            || (self.crossplane && is_true(crossplane::PAUSED)?))
    }

    fn fill<I: Id, P: DeserializeOwned>(
        &self,
        view: &mut View<I, P>,
        object: &impl Object,
        document: Document,
    ) -> Result<(), String> {
        let record = &self.keys.record;
        view.inherited = document.uid != view.uid;
        // A copy that is being deleted only lets go, so it does not matter whose its record is.
        if view.inherited && view.deleting {
            return Ok(());
        }
        self.check_place(&document, view.inherited)?;
        view.record = Record {
            stamp: document.stamp(),
            stage: Stage::Closed,
            chosen: document.chosen,
            given_up: document.given_up,
        };
        view.record.stage = match document.stage {
            StoredStage::Closed => Stage::Closed,
            StoredStage::Open {
                sends,
                at,
                crossplane,
                params,
                others,
                refusals,
                terms,
                ..
            } => {
                view.abilities = self.abilities.shared_with(terms.abilities);
                view.abilities.tags &= terms.style == self.style;
                // A resource that has a chosen name may be a stranger's.
                view.abilities.name &= !document.chosen;
                // A replay keeps the name that its attempt began with.
                if let (Some(id), Some(name)) = (&mut view.chosen_id, &terms.name) {
                    *id = I::from(name);
                }
                view.confirmed_absent =
                    crossplane && object.annotation(crossplane::PENDING).is_none();
                let frozen = [params].into_iter().chain(others);
                let frozen = frozen.filter(|_| view.abilities.token).map(P::deserialize);
                let frozen = (frozen.collect::<Result<_, _>>())
                    .map_err(|error| format!("the parameters in {record} do not parse: {error}"))?;
                Stage::Open(Open {
                    sends,
                    at,
                    frozen,
                    refusals,
                })
            }
            StoredStage::Bound {
                id,
                at,
                condemned,
                handover,
                missed,
                operation,
            } => {
                if let Some(named) = self.external_name(object).filter(|named| *named != id) {
                    return Err(format!(
                        "its external name is {named}, but its resource is {id}: put the name \
                         back, or remove {record} to give up {id}"
                    ));
                }
                Stage::Bound(Bound {
                    id: I::from(&id),
                    at,
                    condemned,
                    handover,
                    missed,
                    operation: operation.as_deref().map(I::from),
                })
            }
        };
        Ok(())
    }

    /// Elsewhere, the record's resource would seem to be missing, or its ID would be another's.
    fn check_place(&self, document: &Document, inherited: bool) -> Result<(), String> {
        let (record, name) = (&self.keys.record, self.name_annotation());
        let is_foreign = match (&document.scope, &document.stage) {
            (Some(scope), _) => *scope != self.scope.parts(),
            (None, StoredStage::Open { token, .. }) => {
                *token != self.scope.token(&document.stamp())
            }
            (None, _) => false,
        };
        if is_foreign {
            let ours = self.scope.parts();
            let theirs = (document.scope.as_ref()).map_or("another scope".into(), |scope| {
                format!("the scope {scope:?}")
            });
            return Err(match inherited {
                true => format!(
                    "it is a copy of an object in {theirs}, which holds its resource, and this is \
                     {ours:?}: to create another, remove {name}, and {record} from both the \
                     annotations and the finalizers"
                ),
                false => format!(
                    "its record was made in {theirs}, and this is {ours:?}: restore the earlier \
                     scope, or give each of its resources a slot"
                ),
            });
        }
        if document.account != self.account && !matches!(document.stage, StoredStage::Closed) {
            let words = |account: &Option<String>| match account {
                Some(account) => format!("the account {account:?}"),
                None => "the default account".into(),
            };
            return Err(format!(
                "its resource is in {}, but it now asks for {}: change it back, or remove \
                 {record} to take over the resource in {name} there",
                words(&document.account),
                words(&self.account)
            ));
        }
        Ok(())
    }

    /// The record, or `None` if nothing on the object tells of a create.
    pub(super) fn document(&self, object: &impl Object) -> Result<Option<Document>, String> {
        let record = &self.keys.record;
        let Some(text) = object.annotation(record) else {
            return self.check_unrecorded(object).map(|()| None);
        };
        let malformed = |error| format!("the annotation {record} does not parse: {error}");
        let Header { version } = serde_json::from_str(text).map_err(malformed)?;
        if version != FORMAT {
            return Err(format!(
                "the annotation {record} has format version {version}, and this controller reads \
                 only {FORMAT}"
            ));
        }
        let document: Document = serde_json::from_str(text).map_err(malformed)?;
        if matches!(&document.stage, StoredStage::Bound { id, .. } if id.is_empty()) {
            return Err(format!("the annotation {record} has an empty ID"));
        }
        Ok(Some(document))
    }

    fn check_unrecorded(&self, object: &impl Object) -> Result<(), String> {
        let (record, name) = (&self.keys.record, self.name_annotation());
        let named = self.external_name(object).is_some();
        if let Some(former) = &self.keys.former_record
            && object.annotation(former).is_some()
        {
            return Err(format!(
                "its record is in {former}, and this controller uses {record}: rename its \
                 annotations and its finalizer"
            ));
        }
        let mut slotless = self.keys.slotless_records.iter();
        if let Some(slotless) = slotless.find(|name| object.annotation(name).is_some()) {
            return Err(format!(
                "it has a record in {slotless}, from a creator with no slot: leave that creator \
                 without one, and call `beside_slotless` on the builders of further slots"
            ));
        }
        if !named && object.finalizers().contains(record) {
            return Err(format!(
                "it has the finalizer {record}, but its record is lost: look in the provider, \
                 then set {name} if there is a resource, or remove the finalizer if not"
            ));
        }
        match self.crossplane {
            true => crossplane::check_outcome(object, named),
            false => Ok(()),
        }
    }

    pub fn name_annotation(&self) -> &str {
        match self.crossplane {
            true => crossplane::EXTERNAL_NAME,
            false => &self.keys.external_name,
        }
    }

    pub(super) fn external_name<'a>(&self, object: &'a impl Object) -> Option<&'a str> {
        let name = object.annotation(self.name_annotation()).map(str::trim);
        name.filter(|name| !name.is_empty())
    }

    /// Stores a record, and adds the finalizer unless the object has one.
    pub fn write<I: Id, P: Serialize>(
        &self,
        object: &impl Object,
        record: &Record<I, P>,
        naming: &Naming,
        now: Time,
    ) -> Result<Patch, String> {
        let (keys, uid) = (&self.keys, object.uid());
        let (mut patch, name) = (Patch::default(), self.name_annotation());
        let (stage, moment) = match &record.stage {
            // A person may have named a resource while a create was being rejected.
            Stage::Closed => (StoredStage::Closed, (crossplane::FAILED, now)),
            Stage::Open(open) => {
                patch = patch.annotation(name, None);
                let stage = self.open(object, &record.stamp, open, naming)?;
                (stage, (crossplane::PENDING, open.at))
            }
            Stage::Bound(bound) => {
                let id = bound.id.to_string();
                patch = patch.annotation(name, Some(&id));
                let stage = StoredStage::Bound {
                    id,
                    at: bound.at,
                    condemned: bound.condemned,
                    handover: bound.handover,
                    missed: bound.missed,
                    operation: bound.operation.as_ref().map(I::to_string),
                };
                (stage, (crossplane::SUCCEEDED, bound.at))
            }
        };
        let document = Document {
            version: FORMAT,
            origin: Some(record.stamp.uid.clone()).filter(|origin| *origin != uid),
            uid,
            attempt: record.stamp.attempt.0,
            scope: Some(self.scope.parts()),
            account: self.account.clone(),
            chosen: record.chosen,
            given_up: record.given_up,
            stage,
        };
        let text = serde_json::to_string(&document).map_err(unstorable)?;
        patch = patch.annotation(&keys.record, Some(&text));
        if object.annotation(&keys.confirm_absent).is_some() {
            patch = patch.annotation(&keys.confirm_absent, None);
        }
        if self.crossplane {
            patch = crossplane::note(patch, moment.0, moment.1);
        }
        if !object.finalizers().iter().any(|name| self.is_ours(name)) {
            let ours = std::slice::from_ref(&keys.record);
            patch = patch.finalizers(&[object.finalizers(), ours].concat());
        }
        Ok(patch)
    }

    fn open<P: Serialize>(
        &self,
        object: &impl Object,
        stamp: &Stamp,
        open: &Open<P>,
        naming: &Naming,
    ) -> Result<StoredStage, String> {
        let stored = |params| {
            let value = serde_json::to_value(params).map_err(unstorable)?;
            match value.to_string().len() {
                size if size > MOST_PARAMS_BYTES => Err(format!(
                    "its parameters are {size} bytes as JSON, and an annotation may hold \
                     {MOST_PARAMS_BYTES}: refer to large content by name"
                )),
                _ => Ok(value),
            }
        };
        let mut frozen = open.frozen.iter().map(stored);
        let terms = match self.terms(object, stamp) {
            Some(terms) => terms,
            None if matches!(naming, Naming::Chosen(_)) && !self.abilities.tags => {
                return Err(
                    "only tags can tell that a resource with a chosen name is its own, \
                            and the provider has none: choose a prefix instead"
                        .into(),
                );
            }
            None => Terms {
                abilities: self.abilities,
                pending: Some(tags::day(open.at)),
                name: (*naming != Naming::Derived).then(|| self.name(stamp, naming)),
                style: self.style,
            },
        };
        Ok(StoredStage::Open {
            sends: open.sends,
            at: open.at,
            token: self.scope.token(stamp),
            crossplane: self.crossplane,
            params: frozen.next().transpose()?.unwrap_or_default(),
            others: frozen.collect::<Result<_, _>>()?,
            refusals: open.refusals,
            terms,
        })
    }

    /// Those of this attempt, if the object has it open.
    fn terms(&self, object: &impl Object, stamp: &Stamp) -> Option<Terms> {
        let document = self.document(object).ok()??;
        let is_same = document.stamp() == *stamp;
        match document.stage {
            StoredStage::Open { terms, .. } if is_same => Some(terms),
            _ => None,
        }
    }

    /// The name of an open attempt's resource, if the author had a say in it.
    pub(super) fn recorded_name(&self, object: &impl Object, stamp: &Stamp) -> Option<String> {
        self.terms(object, stamp)?.name
    }

    /// What a send of Create carries, for the object as the intent's write left it.
    pub fn identity(&self, object: &impl Object, stamp: &Stamp) -> Identity {
        let terms = self.terms(object, stamp);
        let (pending, name) = terms.map_or((None, None), |terms| (terms.pending, terms.name));
        Identity {
            token: self.scope.token(stamp),
            name: name.unwrap_or_else(|| self.name(stamp, &Naming::Derived)),
            tags: self.tags(&object.key(), stamp, pending),
        }
    }

    /// Removes the finalizer.
    pub fn release(&self, object: &impl Object) -> Patch {
        let others = (object.finalizers().iter()).filter(|name| !self.is_ours(name));
        Patch::default().finalizers(&Vec::from_iter(others.cloned()))
    }

    pub(super) fn is_ours(&self, finalizer: &str) -> bool {
        finalizer == self.keys.record || (self.crossplane && finalizer == crossplane::FINALIZER)
    }
}

pub(super) fn unrecorded(uid: &Uid) -> Stamp {
    Stamp {
        uid: uid.clone(),
        attempt: Attempt(0),
    }
}

fn unstorable(error: serde_json::Error) -> String {
    format!("its parameters cannot be stored: {error}")
}
