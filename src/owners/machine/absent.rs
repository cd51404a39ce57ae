use std::collections::{BTreeSet, VecDeque};

use super::{Address, Types};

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
