//! Lets a model renumber the IDs and age the times in a state, so that a loop in the protocol is
//! a loop in the state graph.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::Time;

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
/// A machine that is model-checked needs it. Derive it: the derived impl visits every field, so a
/// new one cannot be forgotten. Numbers, strings and durations have nothing to show, and a map
/// shows its values alone.
///
/// ```
/// use tenure::machine::{Time, Visit};
///
/// #[derive(Visit)]
/// struct Reaper<K> {
///     idle_since: std::collections::BTreeMap<K, (tenure::Version, Time)>,
///     #[visit(counter = Request)]
///     next_request: u64,
///     #[visit(skip)]
///     address: std::net::Ipv4Addr,
/// }
/// ```
///
/// | attribute | effect |
/// | --- | --- |
/// | `#[visit(skip)]` | Leaves the field out. Its type needs no `Visit`. |
/// | `#[visit(number = Version)]` | Shows a `u64` as a number of that [`Series`]. `counter` and `cursor` work alike. |
/// | `#[visit(with = path)]` | Calls `path(&mut field, visitor)`. |
/// | `#[visit(bound = "T: Visit")]` | On a generic type, replaces the inferred bounds, which are that each visited field has `Visit`. A recursive type needs it. |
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
        impl Visit for $plain {}
    )*};
}

nothing_to_visit!(u8, u16, u32, u64, u128, usize);
nothing_to_visit!(i8, i16, i32, i64, i128, isize);
nothing_to_visit!((), bool, char, Duration, std::convert::Infallible);
nothing_to_visit!(&str, str, String, Arc<str>);

impl<T: ?Sized> Visit for PhantomData<T> {}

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
    [T: Visit] [T],
    [T: Visit] Vec<T>,
    [T: Visit] VecDeque<T>,
    [T: Visit, const N: usize] [T; N],
    [T: Visit, const N: usize] SmallVec<[T; N]>
);

impl<T: Visit + ?Sized> Visit for Box<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        T::visit(self, visitor);
    }
}

impl<T: Visit + Clone> Visit for Arc<T> {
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

macro_rules! visit_tuple {
    ($($item:ident $index:tt),*) => {
        impl<$($item: Visit),*> Visit for ($($item,)*) {
            fn visit(&mut self, visitor: &mut dyn Visitor) {
                $(self.$index.visit(visitor);)*
            }
        }
    };
}

visit_tuple!(A 0, B 1);
visit_tuple!(A 0, B 1, C 2);
visit_tuple!(A 0, B 1, C 2, D 3);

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::Visit;

    impl Visitor for Vec<String> {
        fn number(&mut self, series: Series, value: &mut u64) {
            self.push(format!("number {series:?} {value}"));
        }

        fn counter(&mut self, series: Series, next: &mut u64) {
            self.push(format!("counter {series:?} {next}"));
        }

        fn cursor(&mut self, series: Series, position: &mut u64) {
            self.push(format!("cursor {series:?} {position}"));
        }

        fn time(&mut self, time: &mut Time) {
            self.push(format!("time {time}"));
        }
    }

    fn shown(mut value: impl Visit) -> Vec<String> {
        let mut seen = Vec::new();
        value.visit(&mut seen);
        seen
    }

    #[derive(Visit)]
    struct Id(#[visit(number = Uid)] u64);

    #[derive(Eq, Ord, PartialEq, PartialOrd)]
    struct Opaque;

    #[test]
    fn a_derived_impl_shows_each_field_in_order_unless_it_is_skipped() {
        fn twice(id: &mut Id, visitor: &mut dyn Visitor) {
            id.visit(visitor);
            id.visit(visitor);
        }
        #[derive(Visit)]
        struct All(
            u64,
            #[visit(skip)] Id,
            #[visit(counter = Request)] u64,
            #[visit(cursor = Version)] u64,
            #[visit(with = twice)] Id,
            (String, Box<Id>, Time),
        );
        let last = (String::new(), Box::new(Id(6)), Time::UNIX_EPOCH);
        let expected = [
            "counter Request 3",
            "cursor Version 4",
            "number Uid 5",
            "number Uid 5",
            "number Uid 6",
            "time 1970-01-01T00:00:00Z",
        ];
        assert_eq!(shown(All(1, Id(2), 3, 4, Id(5), last)), expected);
    }

    #[test]
    fn only_the_visited_fields_of_a_generic_type_need_the_trait() {
        #[derive(Visit)]
        enum Either<K, I: Iterator> {
            Map(BTreeMap<K, Id>, #[visit(skip)] K),
            Item { item: I::Item },
        }
        type Subject = Either<Opaque, std::iter::Empty<Id>>;
        let map = Subject::Map([(Opaque, Id(1))].into(), Opaque);
        let shown = shown([map, Subject::Item { item: Id(2) }]);
        assert_eq!(shown, ["number Uid 1", "number Uid 2"]);
    }

    #[test]
    fn a_recursive_type_states_its_bounds() {
        #[derive(Visit)]
        #[visit(bound = "T: Visit")]
        struct Tree<T>(T, Vec<Tree<T>>);
        let tree = Tree(Id(1), vec![Tree(Id(2), Vec::new())]);
        assert_eq!(shown(tree), ["number Uid 1", "number Uid 2"]);
    }
}
