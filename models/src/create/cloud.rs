//! The provider: what really exists, and what lagging reads may show of it.

use tenure::create::machine::{Sight, Stamp};
use tenure::machine::{Time, Visit, Visitor};

use super::setting::{Lag, Setting};
use super::weakness::Weakness;
use crate::{NOW, Way};

/// A resource's ID. Where the caller picks the name, an attempt's resources share one.
pub(super) type Id = u8;

const SIGHTS: [Sight; 3] = [Sight::Absent, Sight::Tagged, Sight::Untagged];

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Cloud {
    /// Every resource that was ever made.
    pub(super) resources: Vec<Resource>,
    /// When reads last fell behind.
    changed: Option<Time>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Resource {
    pub(super) id: Id,
    pub(super) stamp: Stamp,
    params: u8,
    pub(super) sight: Sight,
    /// Which of [`SIGHTS`] it had, that a read may still show.
    earlier: [bool; 3],
    /// The provider accepted a delete of it, which takes effect later.
    pub(super) deleted: bool,
    pub(super) removed_from_outside: bool,
    /// Its object has recorded it.
    pub(super) recorded: bool,
    /// It was orphaned on purpose, or was never ours.
    pub(super) retained: bool,
}

impl Resource {
    pub(super) fn exists(&self) -> bool {
        self.sight != Sight::Absent
    }

    /// Whether a read may not show it yet.
    pub(super) fn is_new(&self) -> bool {
        self.earlier[0]
    }
}

impl Cloud {
    /// Makes a resource that reads have long shown, and that is not ours to delete.
    pub(super) fn add_stranger(&mut self, stamp: Stamp, sight: Sight) -> Id {
        let id = self.add(None, stamp, 0);
        let resource = &mut self.resources[usize::from(id) - 1];
        (resource.sight, resource.retained) = (sight, true);
        id
    }

    /// `None` if the token came with other parameters, or the name is in use.
    pub(super) fn create(&mut self, setting: &Setting, stamp: &Stamp, params: u8) -> Option<Id> {
        let abilities = setting.abilities;
        let by_name = setting.is(Weakness::TokenWithoutUid);
        let mut earlier = self.resources.iter().rev().filter(|other| {
            other.stamp.attempt == stamp.attempt && (by_name || other.stamp.uid == stamp.uid)
        });
        let name = match earlier.next() {
            Some(first)
                if abilities.token && (first.exists() || !setting.is(Weakness::TokenForgotten)) =>
            {
                return (first.params == params).then_some(first.id);
            }
            Some(last) if abilities.name && last.exists() => return None,
            last => last.filter(|_| abilities.name).map(|last| last.id),
        };
        let id = self.add(
            name,
            stamp.clone(),
            if abilities.token { params } else { 0 },
        );
        let sight = if abilities.tags {
            Sight::Tagged
        } else {
            Sight::Untagged
        };
        self.change(self.resources.len() - 1, sight);
        Some(id)
    }

    fn add(&mut self, name: Option<Id>, stamp: Stamp, params: u8) -> Id {
        let id = name.unwrap_or(self.resources.len() as Id + 1);
        self.resources.push(Resource {
            id,
            stamp,
            params,
            sight: Sight::Absent,
            earlier: [false; 3],
            deleted: false,
            removed_from_outside: false,
            recorded: false,
            retained: false,
        });
        id
    }

    /// The place of the live resource that has this ID.
    pub(super) fn live(&self, id: Id) -> Option<usize> {
        (self.resources.iter()).position(|resource| resource.id == id && resource.exists())
    }

    pub(super) fn change(&mut self, place: usize, sight: Sight) {
        let resource = &mut self.resources[place];
        if resource.sight != sight {
            resource.earlier[resource.sight as usize] = true;
            resource.sight = sight;
            self.changed = Some(NOW);
        }
    }

    pub(super) fn lags(&self) -> bool {
        self.changed.is_some()
    }

    pub(super) fn catch_up(&mut self) {
        self.changed = None;
        for resource in &mut self.resources {
            resource.earlier = [false; 3];
        }
    }

    pub(super) fn keep_within(&mut self, lag: Lag) {
        match lag {
            Lag::Bounded if self.changed == Some(NOW) => {}
            Lag::Unbounded => self.changed = self.changed.map(|_| NOW),
            Lag::None | Lag::Bounded => self.catch_up(),
        }
    }

    /// The ways to answer a read of some resources, each of which lags on its own. A way has two
    /// bits for each of the first four: zero for the truth, or else one of [`SIGHTS`].
    pub(super) fn ways(&self, which: impl Fn(&Resource) -> bool) -> Vec<Way> {
        let mut ways = vec![0];
        for (place, resource) in self
            .resources
            .iter()
            .filter(|r| which(r))
            .take(4)
            .enumerate()
        {
            let before = ways.len();
            for sight in (0..3).filter(|sight| resource.earlier[usize::from(*sight)]) {
                for index in 0..before {
                    ways.push(ways[index] | (sight + 1) << (2 * place));
                }
            }
        }
        ways
    }

    /// The resources that a read shows.
    pub(super) fn shown(&self, way: Way, which: impl Fn(&Resource) -> bool) -> Vec<(Id, Sight)> {
        let mut digits = way;
        let mut shown = Vec::new();
        for resource in self.resources.iter().filter(|resource| which(resource)) {
            let earlier = (digits & 3)
                .checked_sub(1)
                .map(|index| SIGHTS[usize::from(index)]);
            shown.push((resource.id, earlier.unwrap_or(resource.sight)));
            digits >>= 2;
        }
        shown.retain(|(_, sight)| *sight != Sight::Absent);
        shown
    }
}

impl Visit for Cloud {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.changed.visit(visitor);
        for resource in &mut self.resources {
            resource.stamp.visit(visitor);
        }
    }
}
