//! A hash table of values that carry their own keys, so that no key is allocated or hashed twice.
#![allow(missing_docs)]

use std::hash::{Hash, Hasher};

use educe::Educe;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::machine::{Visit, Visitor};

/// A value that has a key.
pub trait Keyed {
    type Part: Ord + ?Sized;

    /// The namespace and the name.
    fn key(&self) -> [&Self::Part; 2];
    /// Equal for equal keys.
    fn key_hash(&self) -> u64;

    /// Compares hashes first, which follows no pointer.
    fn has_key_of(&self, other: &impl Keyed<Part = Self::Part>) -> bool {
        self.key_hash() == other.key_hash() && self.key() == other.key()
    }
}

/// At most one value a key. Equality and hash ignore the order.
#[derive(Clone, Debug, Educe)]
#[educe(Default)]
pub struct Table<T>(HashTable<T>);

impl<T: Visit> Visit for Table<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.0.iter_mut().for_each(|held| held.visit(visitor));
    }
}

impl<T: Keyed> Table<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }

    pub fn get(&self, key: &impl Keyed<Part = T::Part>) -> Option<&T> {
        self.0.find(key.key_hash(), |held| held.has_key_of(key))
    }

    /// A value with this hash. It follows no pointer, so another key is possible.
    pub(super) fn guess(&self, hash: u64) -> Option<&T> {
        self.0.find(hash, |held| held.key_hash() == hash)
    }

    /// A value with this hash that `is` accepts.
    pub(super) fn find_mut(&mut self, hash: u64, is: impl Fn(&T) -> bool) -> Option<&mut T> {
        (self.0).find_mut(hash, |held| held.key_hash() == hash && is(held))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }

    pub(super) fn get_mut(&mut self, key: &impl Keyed<Part = T::Part>) -> Option<&mut T> {
        self.0.find_mut(key.key_hash(), |held| held.has_key_of(key))
    }

    /// Takes the place of the value that had the key.
    pub(super) fn insert(&mut self, value: T) {
        match self.get_mut(&value) {
            Some(held) => *held = value,
            None => drop(self.0.insert_unique(value.key_hash(), value, T::key_hash)),
        }
    }

    pub(super) fn remove(&mut self, key: &impl Keyed<Part = T::Part>) -> Option<T> {
        let entry = (self.0).find_entry(key.key_hash(), |held| held.has_key_of(key));
        Some(entry.ok()?.remove().0)
    }

    /// Removes the values that match, and returns them in order of key.
    pub(super) fn take_sorted(&mut self, matches: impl Fn(&T) -> bool) -> Vec<T> {
        let mut taken: Vec<T> = self.0.extract_if(|held| matches(held)).collect();
        taken.sort_unstable_by(|left, right| left.key().cmp(&right.key()));
        taken
    }
}

impl<T: Keyed + PartialEq> PartialEq for Table<T> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().all(|held| other.get(held) == Some(held))
    }
}

impl<T: Keyed + Eq> Eq for Table<T> {}

impl<T: Keyed + Hash> Hash for Table<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut sorted: SmallVec<[&T; 4]> = self.iter().collect();
        sorted.sort_unstable_by_key(|held| held.key());
        sorted.hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::informer::machine::{Op, Payload, Queue};
    use crate::{Uid, Version};

    /// A key and a value. Every hash collides.
    impl Keyed for (u8, u32) {
        type Part = u8;

        fn key(&self) -> [&u8; 2] {
            [&0, &self.0]
        }

        fn key_hash(&self) -> u64 {
            7
        }
    }

    impl Payload for (u8, u32) {
        fn uid(&self) -> Uid {
            match self.1 {
                0 => Uid::default(),
                number => Uid::from_number(number.into()),
            }
        }

        fn version(&self) -> Version {
            Version::from_number(2)
        }
    }

    #[test]
    fn a_relist_does_not_take_an_item_for_another_with_its_hash_and_version() {
        for (held, other) in [((1, 10), (2, 20)), ((1, 0), (2, 0))] {
            let mut queue = Queue::<_, (u8, u32)>::default();
            queue.push(Op::Apply(Ok(held)), Ok);
            let confirmed = [held, other].map(|it| queue.confirm(&it, &it.uid(), &it.version()));
            assert_eq!(confirmed, [true, false]);
        }
    }

    #[test]
    fn keys_whose_hashes_collide_stay_apart() {
        let (mut table, mut reversed) = (Table::default(), Table::default());
        for value in [(2, 20), (1, 10), (2, 21)] {
            table.insert(value);
        }
        reversed.insert((1, 10));
        assert_ne!(reversed, table);
        reversed.insert((2, 21));
        assert_eq!(reversed, table);
        assert_eq!(table.remove(&(3, 0)), None);
        assert_eq!(table.take_sorted(|_| true), [(1, 10), (2, 21)]);
    }
}
