//! A first-in, first-out queue with one place a key.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use educe::Educe;
use hashbrown::HashTable;

use super::table::Keyed;
use crate::machine::Visit;

/// A line of this capacity or less is not worth shrinking.
const SMALL: usize = 1024;

/// Its memory follows the number of values that wait, however many have come and gone.
#[derive(Clone, Debug, Educe, Visit)]
#[educe(Default)]
pub(super) struct Line<T> {
    /// A value that leaves early leaves a gap. The first place is never one.
    places: VecDeque<Option<T>>,
    /// The number of the first place.
    first: usize,
    /// Each value's hash, and the number of its place.
    #[visit(skip)]
    index: HashTable<(u64, usize)>,
}

impl<T> Line<T> {
    pub(super) fn first(&self) -> Option<&T> {
        self.places.front()?.as_ref()
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        self.places.iter().flatten()
    }
}

impl<T: Keyed> Line<T> {
    /// Puts a value last, unless its key has a place: that then gets what `merge` makes of the two.
    pub(super) fn merge(&mut self, value: T, merge: impl FnOnce(T, T) -> Option<T>) {
        let hash = value.key_hash();
        let same_key = |&(_, number): &(u64, usize)| {
            let held = self.places[number.wrapping_sub(self.first)].as_ref();
            held.is_some_and(|held| held.has_key_of(&value))
        };
        let Ok(entry) = self.index.find_entry(hash, same_key) else {
            return self.push(value);
        };
        let place = &mut self.places[entry.get().1.wrapping_sub(self.first)];
        *place = place.take().and_then(|held| merge(held, value));
        if place.is_none() {
            entry.remove();
            self.tidy();
        }
    }

    /// Gives the first value to `serve`. What that hands back stays first.
    pub(super) fn serve_first<R>(&mut self, serve: impl FnOnce(T) -> (R, Option<T>)) -> Option<R> {
        let place = self.places.front_mut()?;
        let value = place.take()?;
        let hash = value.key_hash();
        let (result, rest) = serve(value);
        *place = rest;
        if place.is_none() {
            if let Ok(entry) = self.index.find_entry(hash, |it| it.1 == self.first) {
                entry.remove();
            }
            self.tidy();
        }
        Some(result)
    }

    fn push(&mut self, value: T) {
        let entry = (value.key_hash(), self.first.wrapping_add(self.places.len()));
        self.index.insert_unique(entry.0, entry, |it| it.0);
        self.places.push_back(Some(value));
    }

    fn tidy(&mut self) {
        while let Some(None) = self.places.front() {
            self.places.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        let waiting = self.index.len();
        if self.places.len() > 2 * waiting || self.places.capacity() > SMALL.max(8 * waiting) {
            let values = std::mem::take(self).places.into_iter().flatten();
            values.for_each(|value| self.push(value));
        }
    }
}

impl<T: PartialEq> PartialEq for Line<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<T: Eq> Eq for Line<T> {}

impl<T: Hash> Hash for Line<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.index.len());
        self.iter().for_each(|value| value.hash(state));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_order_of_a_plain_list_in_at_most_twice_the_places() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut line, mut plain) = (Line::default(), Vec::new());
        for step in 0..20_000_u32 {
            let value = (random.u8(..12), step);
            let kept = random.bool().then_some(value);
            if random.u8(..10) == 0 {
                let first = (!plain.is_empty()).then(|| plain.remove(0));
                assert_eq!(line.serve_first(|first| (first, None)), first);
            } else {
                line.merge(value, |_, _| kept);
                match plain.iter().position(|held: &(u8, u32)| held.0 == value.0) {
                    Some(place) => drop(plain.splice(place..=place, kept)),
                    None => plain.push(value),
                }
            }
            assert!(line.iter().eq(&plain));
            assert!(line.places.len() <= 2 * plain.len());
        }
    }
}
