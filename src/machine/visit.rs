//! Lets a model renumber the IDs and age the times in a state, so that a loop in the protocol is
//! a loop in the state graph.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use smallvec::SmallVec;

use super::{Failure, Time};

/// Numbers that are compared with one another, and with no others.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Series {
    /// Resource versions, and etcd's revisions.
    Version,
    /// Objects' UIDs.
    Uid,
    /// What pairs a reply with its request.
    Request,
    /// Attempts to create something.
    Attempt,
    /// Values that only have to differ from all earlier ones.
    Nonce,
    /// etcd's leases.
    Lease,
}

impl Series {
    #[doc(hidden)]
    pub const ALL: [Self; 6] = [
        Self::Version,
        Self::Uid,
        Self::Request,
        Self::Attempt,
        Self::Nonce,
        Self::Lease,
    ];
}

/// What a model passes to [`Visit::visit`].
pub trait Visitor {
    /// A number that was issued. Zero stands for none, and is never renumbered.
    fn number(&mut self, series: Series, value: &mut u64);
    /// The number that is issued next.
    fn counter(&mut self, series: Series, next: &mut u64);
    /// A position among the numbers, which means something only where their order is kept.
    fn cursor(&mut self, series: Series, position: &mut u64);
    /// A time, which grows older as the model's clock ticks.
    fn time(&mut self, time: &mut Time);
}

/// Shows a [`Visitor`] every ID and time in a value, in a fixed order.
///
/// A machine that is model-checked needs it. For one that holds no version and no time,
/// `impl Visit for MyMachine {}` is enough.
pub trait Visit {
    /// Calls `visit` on each field that holds an ID or a time.
    fn visit(&mut self, _visitor: &mut dyn Visitor) {}
}

impl Visit for Time {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        visitor.time(self);
    }
}

macro_rules! nothing_to_visit {
    ($($plain:ty),*) => {$(
        impl Visit for $plain {
            fn visit(&mut self, _: &mut dyn Visitor) {}
        }
    )*};
}

nothing_to_visit!((), bool, char, u8, Failure);

macro_rules! visit_each {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        impl<$($generics)*> Visit for $collection {
            fn visit(&mut self, visitor: &mut dyn Visitor) {
                self.iter_mut().for_each(|item| item.visit(visitor));
            }
        }
    )*};
}

visit_each!(
    [T: Visit] Option<T>,
    [T: Visit] Vec<T>,
    [T: Visit] VecDeque<T>,
    [T: Visit, const N: usize] [T; N],
    [T: Visit, const N: usize] SmallVec<[T; N]>
);

impl<T: Visit + Clone> Visit for std::sync::Arc<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        Self::make_mut(self).visit(visitor);
    }
}

impl<T: Visit, E: Visit> Visit for Result<T, E> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Ok(value) => value.visit(visitor),
            Err(error) => error.visit(visitor),
        }
    }
}

impl<A: Visit, B: Visit> Visit for (A, B) {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.0.visit(visitor);
        self.1.visit(visitor);
    }
}

/// Visits the values alone: a map whose keys hold IDs must be rebuilt by its owner.
impl<K, V: Visit> Visit for BTreeMap<K, V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.values_mut().for_each(|value| value.visit(visitor));
    }
}

impl<T: Visit + Ord> Visit for BTreeSet<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        let visited = |mut item: T| {
            item.visit(visitor);
            item
        };
        *self = std::mem::take(self).into_iter().map(visited).collect();
    }
}
