use std::collections::{BTreeSet, VecDeque};

use super::{Address, Id, Reference, Types};

/// Owners that were looked up and not found, or seen deleted. A UID never comes back, so an entry stays true.
///
/// It is true of its own coordinates alone: the same UID may well exist in another namespace.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Absent<T: Types> {
    addresses: BTreeSet<Address<T>>,
    oldest_first: VecDeque<Address<T>>,
    capacity: usize,
}

impl<T: Types> Absent<T> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            addresses: BTreeSet::new(),
            oldest_first: VecDeque::new(),
            capacity,
        }
    }

    pub fn addresses(&self) -> &BTreeSet<Address<T>> {
        &self.addresses
    }

    /// Whether a watch has shown the deletion of the owner that a reference names.
    pub(super) fn saw_deleted(&self, reference: &Reference<T>, dependent: &Id<T>) -> bool {
        let first = Address::everywhere(Id::first_with(&reference.uid));
        let mut same_uid =
            (self.addresses.range(&first..)).take_while(|it| it.id.uid == reference.uid);
        same_uid.any(|it| it.api_version == first.api_version && reference.names(&it.id, dependent))
    }

    pub(super) fn insert(&mut self, address: &Address<T>) {
        if self.addresses.insert(address.clone()) {
            self.oldest_first.push_back(address.clone());
        }
        let excess = self.oldest_first.len().saturating_sub(self.capacity);
        for oldest in self.oldest_first.drain(..excess) {
            self.addresses.remove(&oldest);
        }
    }
}

impl<T: Types> Address<T> {
    /// The object at every API version.
    pub fn everywhere(id: Id<T>) -> Self {
        let api_version = T::Name::default();
        Self { id, api_version }
    }
}
