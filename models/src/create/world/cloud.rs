//! The provider: what really exists, and what lagging reads may show of it.

use internment::Intern;
use smallvec::{SmallVec, smallvec};
use tenure::create::Tags;
use tenure::create::machine::Health;
use tenure::create::machine::reconcile::Polled;
use tenure::create::machine::wire::{Identity, Query};
use tenure::machine::{Time, Visit};

use super::setting::{Birth, Untag};
use super::wire::Queries;
use super::{Id, Reply, Setting, memo};
use crate::create::spec::{Assume, Resource};
use crate::{NOW, Way};

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub struct Cloud {
    /// Every resource that was ever made.
    #[visit(skip)]
    pub resources: Vec<Resource>,
    /// When reads last fell behind.
    changed: Option<Time>,
    /// It has begun to refuse the first parameters.
    pub refuses: bool,
    /// Faults have kept a tag on for a whole grace period, so by [`Assume::Untag`] removals go on failing.
    pub keeps_tags: bool,
    /// Removing tags has begun to work.
    pub granted: bool,
}

/// A resource as a read shows it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Look {
    pub id: Id,
    pub tags: Intern<Tags>,
    pub health: Health,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Trail {
    token: Option<(Id, u8)>,
    /// Oldest first. A read may show any from `oldest` on, and a sweep's listing any at all.
    looks: SmallVec<[Option<Look>; 4]>,
    oldest: u8,
    /// What it shows once the operation that makes it has ended.
    unborn: Option<Look>,
}

/// A request to the provider.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Ask {
    Create(Create),
    Find(#[visit(skip)] Queries),
    Read(Id),
    Poll(Id),
    Delete(Id),
    Untag(Id, #[visit(skip)] Intern<Vec<String>>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Create {
    #[visit(skip)]
    pub identity: Intern<Identity>,
    pub params: u8,
    pub life: u8,
    /// When it was decided on, for the bound D.
    pub intent: Option<Time>,
}

impl Look {
    pub fn answers(self, query: &Query<Id>) -> bool {
        match query {
            Query::List(tags) => tags
                .iter()
                .all(|(name, value)| self.tags.get(name) == Some(value)),
            Query::Read(id, _) => self.id == *id,
        }
    }
}

impl Trail {
    pub fn now(&self) -> Option<Look> {
        self.ago(0)
    }

    pub fn ago(&self, changes: usize) -> Option<Look> {
        *self.looks.iter().rev().nth(changes)?
    }

    pub fn changes(&self) -> usize {
        self.looks.len()
    }

    pub fn is_tagged(&self) -> bool {
        self.now().is_some_and(|look| !look.tags.is_empty())
    }

    pub fn is_pending(&self) -> bool {
        (self.now()).is_some_and(|look| look.tags.keys().any(|name| name.ends_with("pending")))
    }

    pub fn is_being_made(&self) -> bool {
        self.unborn.is_some() || self.now().is_some_and(|look| look.health == Health::Busy)
    }

    fn showable(&self) -> &[Option<Look>] {
        &self.looks[usize::from(self.oldest)..]
    }
}

impl Ask {
    /// Whether a read asks about this resource.
    fn covers(&self, look: Look) -> bool {
        match self {
            Self::Read(id) => look.id == *id,
            Self::Find(queries) => {
                memo!((Queries, Look) => bool, (*queries, look), queries.iter().any(|query| look.answers(query)))
            }
            _ => false,
        }
    }

    pub fn target(&self) -> Option<Id> {
        match self {
            Self::Delete(id) | Self::Untag(id, _) => Some(*id),
            _ => None,
        }
    }
}

impl Cloud {
    /// The place of the live resource that has this ID.
    pub fn live(&self, id: Id) -> Option<usize> {
        (self.resources.iter()).position(|it| it.id == id && it.exists)
    }

    pub fn add(&mut self, name: Option<Id>, tags: Intern<Tags>, life: Option<u8>) -> &mut Resource {
        let place = self.resources.len();
        let id = name.unwrap_or_else(
            || memo!(usize => Id, place, Id::from(&*format!("resource {}", place + 1))),
        );
        let health = Health::Ready;
        let looks = smallvec![None, Some(Look { id, tags, health })];
        self.changed = Some(NOW);
        self.resources.push(Resource {
            id,
            trail: Trail {
                looks,
                ..Trail::default()
            },
            life,
            exists: true,
            ..Resource::default()
        });
        &mut self.resources[place]
    }

    fn show(&mut self, place: usize, look: Option<Look>) {
        let trail = &mut self.resources[place].trail;
        if trail.now() != look {
            trail.looks.push(look);
            self.changed = Some(NOW);
        }
    }

    pub fn remove(&mut self, place: usize) {
        let resource = &mut self.resources[place];
        (resource.exists, resource.trail.unborn) = (false, None);
        self.show(place, None);
    }

    /// Ends the making of a resource. An operation that fails leaves nothing.
    pub fn finish(&mut self, place: usize, health: Health) {
        let resource = &mut self.resources[place];
        resource.failed = health == Health::Failed;
        match resource.trail.unborn.take() {
            Some(_) if resource.failed => self.remove(place),
            unborn => {
                let look = unborn.or(resource.trail.now());
                self.show(place, look.map(|look| Look { health, ..look }));
            }
        }
    }

    pub fn lags(&self) -> bool {
        self.changed.is_some()
    }

    pub fn catch_up(&mut self) {
        self.changed = None;
        for Resource { trail, exists, .. } in &mut self.resources {
            if !*exists {
                trail.looks = smallvec![None];
            }
            trail.oldest = trail.looks.len() as u8 - 1;
        }
    }

    pub fn keep_within(&mut self, setting: &Setting) {
        match self.changed {
            Some(_) if !setting.lags => self.catch_up(),
            Some(_) if !setting.assumes(Assume::Lag) => self.changed = Some(NOW),
            Some(changed) if changed < NOW => self.catch_up(),
            _ => {}
        }
    }

    fn covered(&self, ask: &Ask) -> impl Iterator<Item = &[Option<Look>]> {
        let showable = self.resources.iter().map(|it| it.trail.showable());
        showable.filter(|looks| looks.iter().flatten().any(|look| ask.covers(*look)))
    }

    /// How many ways there are to answer. Each resource lags on its own, and way zero is the truth.
    /// A delete or an untag that lags does not find a new resource.
    pub fn ways(&self, ask: &Ask) -> Way {
        let ways = match ask.target().and_then(|id| self.live(id)) {
            _ if !self.lags() => 1,
            Some(place) => 1 + usize::from(self.resources[place].trail.showable()[0].is_none()),
            None => self.covered(ask).map(<[_]>::len).product(),
        };
        Way::try_from(ways).expect("few resources lag at once")
    }

    pub fn serve(&mut self, setting: &Setting, ask: &Ask, way: Way, by_sweep: bool) -> Reply {
        let place = ask.target().and_then(|id| self.live(id));
        let place = place.filter(|place| way == 0 && self.resources[*place].trail.unborn.is_none());
        match (ask, place) {
            (Ask::Create(create), _) => return self.create(setting, create),
            (Ask::Find(_) | Ask::Read(_), _) => {
                let (mut digits, mut shown) = (usize::from(way), Vec::new());
                for looks in self.covered(ask) {
                    shown.extend(
                        looks[looks.len() - 1 - digits % looks.len()].filter(|it| ask.covers(*it)),
                    );
                    digits /= looks.len();
                }
                return Reply::Shown(shown, way != 0);
            }
            (Ask::Poll(id), _) => {
                return Reply::Polled(match self.resources.iter().rfind(|it| it.id == *id) {
                    Some(it) if it.trail.unborn.is_some() => Polled::Running,
                    Some(it) if it.failed => Polled::Failed,
                    _ => Polled::Done,
                });
            }
            (Ask::Untag(..), _)
                if (setting.untag == Untag::Refused || self.keeps_tags) && !self.granted =>
            {
                return Reply::Refused("not allowed");
            }
            (Ask::Untag(..), _) if setting.untag == Untag::Ignored && !self.granted => {}
            (Ask::Untag(_, names), Some(place)) => {
                let resource = &mut self.resources[place];
                resource.swept |= by_sweep;
                let look = resource.trail.now().map(|look| {
                    let tags = memo!((Intern<Tags>, Intern<Vec<String>>) => Intern<Tags>, (look.tags, *names), {
                        let mut tags = (*look.tags).clone();
                        tags.retain(|name, _| !names.contains(name));
                        Intern::new(tags)
                    });
                    Look { tags, ..look }
                });
                self.show(place, look);
            }
            (Ask::Delete(_), Some(place)) => self.resources[place].deleted = true,
            (Ask::Delete(_) | Ask::Untag(..), None) => {}
        }
        Reply::Accepted(way != 0)
    }

    fn create(&mut self, setting: &Setting, create: &Create) -> Reply {
        let (abilities, identity) = (setting.abilities, create.identity);
        let (token, name, tags) = memo!(Intern<Identity> => (Id, Id, Intern<Tags>), identity, {
            (Id::from(&*identity.token), Id::from(&*identity.name), Intern::new(identity.tags.clone()))
        });
        let created = |id| Reply::Created(id, setting.birth == Birth::Operation);
        let remembers = |it: &Resource| it.exists || setting.assumes(Assume::Token);
        let mut earlier = self.resources.iter().filter(|it| remembers(it));
        match earlier.find_map(|it| Some((it, it.trail.token.filter(|it| it.0 == token)?.1))) {
            Some((first, _)) if !first.exists && setting.refusing => {
                return Reply::Refused("that token is spent");
            }
            Some((first, params)) if params == create.params => return created(first.id),
            Some(_) => return Reply::Refused("that token came with other parameters"),
            None if self.refuses && create.params == 0 => {
                return Reply::Refused("those parameters are invalid");
            }
            None if abilities.name && self.live(name).is_some() => return Reply::InUse,
            None => {}
        }
        let tags = if abilities.tags {
            tags
        } else {
            Intern::default()
        };
        let resource = self.add(abilities.name.then_some(name), tags, Some(create.life));
        let trail = &mut resource.trail;
        trail.token = abilities.token.then_some((token, create.params));
        match (setting.birth, &mut trail.looks[1]) {
            (Birth::Busy, Some(look)) => look.health = Health::Busy,
            (Birth::Operation, _) => trail.unborn = trail.looks.pop().flatten(),
            _ => {}
        }
        created(resource.id)
    }
}
