//! The machines' impls that decide nothing.

use super::machine::{Keyed, Known, Position, Queue, Reflector, Waiting};
use crate::Version;

impl<V: Keyed, R: Keyed> Queue<V, R> {
    /// Whether `pop` would give nothing.
    pub fn is_empty(&self) -> bool {
        self.deltas.is_empty() && self.reached.is_none()
    }
}

impl<V: Keyed> Keyed for Known<V> {
    type Part = V::Part;

    fn key(&self) -> [&V::Part; 2] {
        self.newest.key()
    }

    fn key_hash(&self) -> u64 {
        self.newest.key_hash()
    }
}

impl<V: Keyed> Keyed for Waiting<V> {
    type Part = V::Part;

    fn key(&self) -> [&V::Part; 2] {
        self.change.subject().key()
    }

    fn key_hash(&self) -> u64 {
        self.change.subject().key_hash()
    }
}

impl<V, R, T> Reflector<V, R, T> {
    /// The version from which the next watch would resume.
    pub(super) fn cursor(&self) -> Option<&Version> {
        match &self.position {
            Position::Watching { cursor, .. } => Some(cursor),
            _ => None,
        }
    }
}
