//! What every object of the kind holds or claims, from one consistent list.

use std::collections::BTreeMap;

use super::record::{StoredStage, unrecorded};
use super::{Id, Rights, Wire};
use crate::backend::Undecodable;
use crate::create::Policy;
use crate::create::machine::{Holder, Standing};
use crate::{Key, Object, Uid, Version};

#[derive(Clone, Debug, educe::Educe)]
#[educe(Default)]
pub struct Census<I> {
    objects: Vec<(Key, Version, Holder<I>)>,
    by_id: BTreeMap<I, Vec<usize>>,
    by_uid: BTreeMap<Uid, Vec<usize>>,
    by_key: BTreeMap<Key, usize>,
    /// The real names of objects whose tags may give another.
    by_tagged_key: BTreeMap<Key, Key>,
    /// One object that may hold any resource. More would change no decision.
    unreadable: Option<usize>,
}

impl Wire {
    /// An object that does not decode exists all the same, and may hold anything.
    pub fn undecodable<I>(uid: Uid) -> Holder<I> {
        Holder {
            uid,
            paused: false,
            namesake: false,
            passive: false,
            elsewhere: false,
            chosen: false,
            names: Vec::new(),
            standing: None,
        }
    }

    pub fn holder<I: Id>(&self, object: &impl Object, rights: Rights) -> Holder<I> {
        let mut holder = Self::undecodable(object.uid());
        holder.names.extend(self.external_name(object).map(I::from));
        let Ok(document) = self.document(object) else {
            return holder;
        };
        holder.paused = self.is_paused(object, rights).unwrap_or(true);
        let (mut stamp, mut standing) = (unrecorded(&holder.uid), Standing::Closed);
        let mut is_managing = false;
        if let Some(document) = document {
            is_managing = document.uid == holder.uid;
            (stamp, holder.chosen) = (document.stamp(), document.chosen);
            match &document.stage {
                StoredStage::Closed => is_managing = false,
                StoredStage::Open { .. } if is_managing => standing = Standing::Open,
                StoredStage::Open { .. } => standing = Standing::Inherited,
                StoredStage::Bound { id, .. } => {
                    holder.names.push(I::from(id));
                    holder.names.dedup();
                    standing = Standing::Bound;
                }
            }
            let accounts = document.account.as_ref().zip(self.account.as_ref());
            holder.elsewhere = accounts.is_some_and(|(theirs, ours)| theirs != ours);
        }
        let is_finalized = !object.finalizers().iter().any(|name| self.is_ours(name));
        holder.passive |= object.is_deleting() && is_finalized;
        holder.passive |= rights.policy == Policy::Observe && !is_managing;
        holder.standing = Some((stamp, standing));
        holder
    }
}

impl<I: Id> Census<I> {
    pub fn add(&mut self, wire: &Wire, key: Key, version: Version, holder: Holder<I>) {
        let tagged = Some(wire.shortened(&key)).filter(|tagged| *tagged != key);
        (self.by_tagged_key).extend(tagged.map(|tagged| (tagged, key.clone())));
        let place = self.objects.len();
        for id in &holder.names {
            self.by_id.entry(id.clone()).or_default().push(place);
        }
        let origin = holder.standing.as_ref().map(|(stamp, _)| &stamp.uid);
        for uid in [&holder.uid].into_iter().chain(origin) {
            self.by_uid.entry(uid.clone()).or_default().push(place);
        }
        if holder.may_hold_any() {
            self.unreadable.get_or_insert(place);
        }
        self.by_key.insert(key.clone(), place);
        self.objects.push((key, version, holder));
    }

    pub fn add_undecodable(&mut self, wire: &Wire, object: Undecodable) {
        self.add(
            wire,
            object.key,
            object.version,
            Wire::undecodable(object.uid),
        );
    }

    /// The name of the object that tags give as `owner`.
    pub fn real_key<'a>(&'a self, owner: &'a Key) -> &'a Key {
        let is_real = self.by_key.contains_key(owner);
        (self.by_tagged_key.get(owner).filter(|_| !is_real)).unwrap_or(owner)
    }

    pub fn size(&self) -> usize {
        self.objects.len()
    }

    /// Whether it was taken while the object was just as it is, and so after its claim was made.
    pub fn shows(&self, object: &impl Object) -> bool {
        let place = self.by_key.get(&object.key());
        place.is_some_and(|place| self.objects[*place].1 == object.version())
    }

    pub fn key_of(&self, uid: &Uid) -> Option<&Key> {
        let mut objects = self.by_uid.get(uid)?.iter().map(|it| &self.objects[*it]);
        Some(&objects.find(|(.., holder)| holder.uid == *uid)?.0)
    }

    /// The objects that may have a claim on a resource with this ID, or tagged with this UID.
    pub fn about(&self, id: Option<&I>, uid: Option<&Uid>) -> Vec<Holder<I>> {
        let by_id = id.and_then(|id| self.by_id.get(id));
        let by_uid = uid.and_then(|uid| self.by_uid.get(uid));
        let places = by_id.into_iter().chain(by_uid).flatten();
        let mut places = Vec::from_iter(places.chain(&self.unreadable));
        places.sort();
        places.dedup();
        Vec::from_iter(places.into_iter().map(|it| self.objects[*it].2.clone()))
    }
}

impl<I> Holder<I> {
    /// Adds the object that a resource's tags name. It is read by itself, since a list may be
    /// limited to a namespace or a selector.
    pub fn join(self, holders: &mut Vec<Self>) {
        holders.retain(|other| other.uid != self.uid);
        holders.push(Self {
            namesake: true,
            ..self
        });
    }
}
