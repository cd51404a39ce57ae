//! Expands the world's compact values for the production translation, and remembers its answers.

use internment::Intern;
use serde_json::json;
use tenure::backend::server::Stored;
use tenure::backend::{Patch, Undecodable};
use tenure::create::machine::reconcile::Removal;
use tenure::create::machine::sweep::Sweep;
use tenure::create::machine::wire::{self, Census, Identity, Listed, Naming, Query, Rights, Wire};
use tenure::create::machine::{Health, Holder, Record, Sight, Stamp, View};
use tenure::create::{Abilities, Found, Phase, Policy, Scope, TagStyle};
use tenure::machine::Time;
use tenure::{Key, Uid};

use super::cloud::Look;
use super::text::DEPENDENT;
use super::{Id, Text, memo};
use crate::NOW;
use crate::create::spec::{Object, Place};

pub const CHOSEN_NAME: &str = "orders";

pub type Queries = Intern<Vec<Query<Id>>>;
type Seen = Stored<Object>;

/// How one controller is set up.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Dialect {
    pub abilities: Abilities,
    pub staging: bool,
    pub account: Option<&'static str>,
    pub crossplane: bool,
    pub style: TagStyle,
    pub naming: Intern<Naming>,
}

impl Place {
    pub fn key(self) -> Key {
        Key::namespaced(
            "default",
            if self == Self::Second {
                "twin"
            } else {
                "main.v1"
            },
        )
    }
}

fn expand(stored: &Seen) -> tenure::Resource {
    let mut object = tenure::Resource::new(&stored.body.place.key(), ());
    let text =
        serde_json::from_value::<tenure::Metadata>(stored.body.text.json()).unwrap_or_default();
    let metadata = &mut object.metadata;
    (metadata.annotations, metadata.finalizers) = (text.annotations, text.finalizers);
    (metadata.uid, metadata.resource_version) = (stored.uid.clone(), stored.version.clone());
    metadata.deletion_timestamp = stored.deleting.then_some(NOW);
    object
}

fn found(look: Look) -> Found<()> {
    Found::new(look.id.to_string(), (*look.tags).clone(), ()).with_phase(match look.health {
        Health::Ready => Phase::Ready,
        Health::Busy => Phase::Pending,
        Health::Failed => Phase::Failed("out of capacity".into()),
    })
}

fn compact(patch: &Patch) -> Text {
    Text::new(patch.document()["metadata"].clone())
}

impl Dialect {
    fn wire(self) -> Wire {
        let cluster = if self.staging {
            "staging"
        } else {
            "production"
        };
        Wire {
            crossplane: self.crossplane,
            style: self.style,
            account: self.account.map(Into::into),
            needed_by: vec![DEPENDENT.into()],
            ..Wire::new(Scope::new(cluster, "Table"), self.abilities)
        }
    }

    /// With Crossplane's annotations, a person sets the policy in Crossplane's words.
    fn rights(self, object: &Object) -> Result<Rights, String> {
        let spec = match object.policy {
            policy if !self.crossplane => return Ok(policy.into()),
            Policy::Manage if object.params == 0 => json!({"deletionPolicy": "Delete"}),
            Policy::Manage => {
                json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Create", "Delete"]})
            }
            Policy::Orphan if object.params == 0 => json!({"deletionPolicy": "Orphan"}),
            Policy::Orphan => json!({"managementPolicies": ["Observe", "Create"]}),
            _ => json!({"managementPolicies": ["Observe"]}),
        };
        wire::rights(&json!({ "spec": spec }))
    }

    pub fn view(self, object: &Seen) -> Result<View<Id, u8>, String> {
        memo!((Dialect, Seen) => Result<View<Id, u8>, String>, (self, object.clone()), {
            self.rights(&object.body).and_then(|rights| self.wire().view(&expand(object), rights, &self.naming))
        })
    }

    pub fn write(self, object: &Seen, record: Record<Id, u8>) -> Result<Text, String> {
        memo!((Dialect, Seen, Record<Id, u8>) => Result<Text, String>, (self, object.clone(), record.clone()), {
            self.wire().write(&expand(object), &record, &self.naming, NOW).map(|it| compact(&it))
        })
    }

    pub fn release(self, object: &Seen) -> Text {
        memo!((Dialect, Seen) => Text, (self, object.clone()), compact(&self.wire().release(&expand(object))))
    }

    pub fn identity(self, object: &Seen, stamp: &Stamp) -> Intern<Identity> {
        memo!((Dialect, Seen, Stamp) => Intern<Identity>, (self, object.clone(), stamp.clone()), {
            Intern::new(self.wire().identity(&expand(object), stamp))
        })
    }

    pub fn queries(self, object: &Seen, stamp: &Stamp, is_new: bool) -> Queries {
        memo!((Dialect, Seen, Stamp, bool) => Queries, (self, object.clone(), stamp.clone(), is_new), {
            let by_tags = self.view(object).is_ok_and(|view| view.abilities.tags);
            Intern::new(self.wire().queries(&expand(object), stamp, &self.naming, by_tags, is_new))
        })
    }

    pub fn sights(self, queries: Queries, looks: &[Look]) -> Vec<Sight<Id>> {
        memo!((Dialect, Queries, Vec<Look>) => Vec<Sight<Id>>, (self, queries, looks.to_vec()), {
            let mut sights = Vec::new();
            for query in queries.iter() {
                for look in looks.iter().filter(|look| look.answers(query)) {
                    self.wire().note(&mut sights, query, &found(*look));
                }
            }
            sights
        })
    }

    pub fn sight(self, look: Look) -> Sight<Id> {
        memo!((Dialect, Look) => Sight<Id>, (self, look), self.wire().sight(&found(look)))
    }

    pub fn tags_to_remove(self, removal: Removal) -> Intern<Vec<String>> {
        memo!((Dialect, Removal) => Intern<Vec<String>>, (self, removal), Intern::new(self.wire().tags_to_remove(removal)))
    }

    pub fn owner(self, look: Look) -> Option<Intern<Key>> {
        memo!((Dialect, Look) => Option<Intern<Key>>, (self, look), self.wire().owner(&look.tags).map(Intern::new))
    }

    /// The sweep's judgement of a resource in its listing, unless it is none of ours.
    pub fn listed(self, look: Look, now: Time) -> Option<Sweep<Id>> {
        memo!((Dialect, Look, Time) => Option<Sweep<Id>>, (self, look, now), {
            match self.wire().listed(&found(look), now) {
                Listed::Case(_, machine) => Some(machine),
                Listed::Stranger | Listed::Malformed => None,
            }
        })
    }

    fn count(self, objects: &[Seen]) -> Census<Id> {
        let (mut census, wire) = (Census::default(), self.wire());
        for it in objects {
            let (key, version) = (it.body.place.key(), it.version.clone());
            match self.holder(it) {
                Some(holder) => census.add(&wire, key, version, holder),
                None => census
                    .add_undecodable(&wire, Undecodable::new(key, it.uid.clone(), version, "")),
            }
        }
        census
    }

    /// What a list of the objects says about a resource, or about those of a UID.
    pub fn census(self, objects: &[Seen], id: Option<Id>, uid: Option<&Uid>) -> Vec<Holder<Id>> {
        memo!((Dialect, Vec<Seen>, Option<Id>, Option<Uid>) => Vec<Holder<Id>>, (self, objects.to_vec(), id, uid.cloned()), {
            self.count(objects).about(id.as_ref(), uid)
        })
    }

    /// `None` if the object does not decode.
    pub fn holder(self, object: &Seen) -> Option<Holder<Id>> {
        memo!((Dialect, Seen) => Option<Holder<Id>>, (self, object.clone()), {
            let rights = self.rights(&object.body).ok().filter(|_| object.body.decodes);
            rights.map(|rights| self.wire().holder(&expand(object), rights))
        })
    }

    /// Adds the object that has this name. Reading it fails if it does not decode.
    pub fn add_namesake(
        self,
        objects: &[Seen],
        owner: Option<Intern<Key>>,
        holders: &mut Vec<Holder<Id>>,
    ) -> Option<()> {
        let Some(owner) = owner else {
            return Some(());
        };
        let place = memo!((Dialect, Vec<Seen>, Intern<Key>) => Option<usize>, (self, objects.to_vec(), owner), {
            let census = self.count(objects);
            objects.iter().position(|it| *census.real_key(&owner) == it.body.place.key())
        });
        if let Some(object) = place.map(|place| &objects[place]) {
            self.holder(object)?.join(holders);
        }
        Some(())
    }
}
