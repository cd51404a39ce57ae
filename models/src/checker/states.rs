//! The set of states, keyed on their whole contents and not on a fingerprint.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::graph::Node;

/// Keeps what `Hash` writes in place of hashing it. That is a compact, prefix-free encoding.
struct Encoder<'a>(&'a mut Vec<u8>);

impl Hasher for Encoder<'_> {
    fn finish(&self) -> u64 {
        FixedState::default().hash_one(&self.0)
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn write_u8(&mut self, value: u8) {
        self.0.push(value);
    }

    fn write_u32(&mut self, value: u32) {
        self.write_u64(value.into());
    }

    fn write_u64(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn write_usize(&mut self, value: usize) {
        self.write_u64(value as u64);
    }

    fn write_i64(&mut self, value: i64) {
        self.write_u64(((value << 1) ^ (value >> 63)) as u64);
    }
}

pub(crate) fn encode(state: &impl Hash, bytes: &mut Vec<u8>) {
    state.hash(&mut Encoder(bytes));
}

#[derive(Default)]
pub(super) struct States {
    /// Every state's encoding, end to end.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Each node with part of its hash, so that the table grows without reading `bytes`.
    table: HashTable<(Node, u32)>,
}

impl States {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The size of the newest state.
    pub(super) fn last_bytes(&self) -> usize {
        let before = self.ends.len().checked_sub(2);
        self.bytes.len() - before.map_or(0, |index| self.ends[index])
    }

    /// The state's node, and whether it is new.
    pub(super) fn intern(&mut self, state: &impl Hash) -> (Node, bool) {
        let start = self.bytes.len();
        encode(state, &mut self.bytes);
        let (bytes, ends) = (&self.bytes, &self.ends);
        let encoding = &bytes[start..];
        let short = FixedState::default().hash_one(encoding) as u32;
        let spread = |short: u32| u64::from(short) << 32 | u64::from(short);
        let is_same = |&(node, other): &(Node, u32)| {
            let index = node as usize;
            let begin = || index.checked_sub(1).map_or(0, |before| ends[before]);
            other == short && bytes[begin()..ends[index]] == *encoding
        };
        match (self.table).entry(spread(short), is_same, |&(_, short)| spread(short)) {
            Entry::Occupied(known) => {
                self.bytes.truncate(start);
                (known.get().0, false)
            }
            Entry::Vacant(place) => {
                let node = self.ends.len() as Node;
                place.insert((node, short));
                self.ends.push(self.bytes.len());
                (node, true)
            }
        }
    }
}
