//! The collector's requests, and what the API server does with them.

use std::collections::BTreeMap;

use tenure::backend::{Preconditions, Propagation};
use tenure::machine::{Visit, Visitor};
use tenure::owners::machine::{Address, Census, Change, Lookup, Object, Phase};

use super::cluster::{Cluster, as_read, server_uid, uid};
use super::graphs::{Id, KINDS, References, SERVED_VERSION, Small, WIDGET};
use super::model::{Model, Timing};
use super::properties::judge;
use super::replica::{CENSUS, Replica};
use super::safeguards::Weakness;
use crate::{Actor, World};

pub(super) type Objects = BTreeMap<Id, Object<Small>>;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Call {
    LookUp(Lookup<Small>),
    List {
        census: Census<Small>,
        /// The set of kinds that are yet to be listed, or `None` before discovery.
        kinds: Option<u8>,
        listed: Objects,
    },
    Write {
        id: Id,
        preconditions: Preconditions,
        change: Change,
        /// The whole list that a patch of references sets.
        references: References,
    },
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Reply {
    Found(Option<(u8, Phase)>),
    Listed { objects: Objects, kinds_left: u8 },
    Done,
    Refused(&'static str),
}

impl Call {
    /// The job whose turn lasts until this is answered.
    pub(super) fn job(&self) -> u8 {
        match self {
            Self::LookUp(lookup) => lookup.dependent.uid,
            Self::List { .. }
            | Self::Write {
                change: Change::Unblock(_),
                ..
            } => CENSUS,
            Self::Write { id, .. } => id.uid,
        }
    }

    /// Whether it is a write that can never land.
    pub(super) fn is_doomed(&self, cluster: &Cluster) -> bool {
        let Self::Write {
            id, preconditions, ..
        } = self
        else {
            return false;
        };
        let current = cluster.server.get(&id.name).map(|object| &object.version);
        preconditions
            .version
            .as_ref()
            .is_some_and(|version| current != Some(version))
    }
}

impl Model {
    /// The request for a write that was decided on an object with these references.
    pub(super) fn write(
        &self,
        write: tenure::owners::machine::Write<Small>,
        mut references: References,
    ) -> Call {
        let mut preconditions = Preconditions::new(server_uid(write.id.uid), write.version.clone());
        let deletes = matches!(write.change, Change::Collect(_) | Change::Cascade);
        let unconditional = match self.weakness {
            Some(Weakness::DeleteAnyVersion | Weakness::DeleteByName) => deletes,
            Some(Weakness::PatchAnyVersion) => !deletes,
            _ => write.version.is_empty(),
        };
        preconditions.version.take_if(|_| unconditional);
        preconditions
            .uid
            .take_if(|_| deletes && self.is(Weakness::DeleteByName));
        match &write.change {
            Change::Strip(stripped) => {
                let mut positions = 0..;
                references.retain(|_| {
                    positions
                        .next()
                        .is_some_and(|at| stripped.iter().all(|it| it.0 != at))
                });
            }
            Change::Unblock(positions) => {
                for (_, reference) in (0..)
                    .zip(&mut references)
                    .filter(|(at, _)| positions.contains(at))
                {
                    reference.blocks = false;
                }
            }
            _ => references.clear(),
        }
        Call::Write {
            id: write.id,
            preconditions,
            change: write.change,
            references,
        }
    }

    pub(super) fn answer(&self, world: &mut World<Self>, actor: Actor, call: &Call) -> Reply {
        let (cluster, replica) = (&world.state.cluster, &world.state.replicas[actor.index()]);
        let (name, preconditions, change, references) = match call {
            Call::LookUp(lookup) => return self.look_up(cluster, replica, &lookup.owner),
            Call::List { census, kinds, .. } => return self.list(cluster, replica, census, *kinds),
            Call::Write {
                id,
                preconditions,
                change,
                references,
            } => (id.name, preconditions, change, references),
        };
        let mut marks = Vec::new();
        if let Some(object) = cluster.server.get(&name) {
            judge(cluster, object, change, references, |mark| marks.push(mark));
        }
        let cluster = &mut world.state.cluster;
        let landed = match change {
            Change::Collect(policy) => cluster.delete(name, preconditions, *policy),
            Change::Cascade => cluster.delete(name, preconditions, Propagation::Foreground),
            Change::Release(_) => cluster.update(name, preconditions, |body| {
                body.policy = Propagation::Background
            }),
            _ => cluster.update(name, preconditions, |body| {
                body.references = references.clone()
            }),
        };
        if landed.is_err() {
            return Reply::Refused("it has changed, or is gone");
        }
        marks.into_iter().for_each(|mark| world.mark(mark));
        Reply::Done
    }

    fn look_up(&self, cluster: &Cluster, replica: &Replica, owner: &Address<Small>) -> Reply {
        let found = cluster
            .at(owner)
            .map(|object| (uid(object), as_read(object).phase));
        let served = cluster.serves(owner.id.kind) && owner.api_version == SERVED_VERSION;
        let uid_absent =
            || (replica.absent().into_iter().flatten()).any(|it| it.id.uid == owner.id.uid);
        Reply::Found(match self.weakness {
            Some(Weakness::UnservedIsAbsence) if !served => None,
            _ if !served => return Reply::Refused("that kind is not served"),
            Some(Weakness::LookupFromCache) => {
                (replica.cache().get(&owner.id)).map(|it| (owner.id.uid, it.phase))
            }
            Some(Weakness::LookupByName) => found.map(|(_, phase)| (owner.id.uid, phase)),
            Some(Weakness::AbsenceByUid) if uid_absent() => None,
            _ => found,
        })
    }

    fn list(
        &self,
        cluster: &Cluster,
        replica: &Replica,
        census: &Census<Small>,
        kinds: Option<u8>,
    ) -> Reply {
        let discovered = |kind: &u8| match self.weakness {
            Some(Weakness::StaleDiscovery) => *kind != WIDGET || replica.knows_widgets,
            Some(Weakness::SkipUnlistable) => self.unlistable != Some(*kind),
            _ => cluster.serves(*kind),
        };
        let in_use = |kind: &u8| cluster.sites.iter().any(|site| site.kind == *kind);
        let kinds = kinds.unwrap_or_else(|| {
            (KINDS.into_iter().filter(discovered).filter(in_use))
                .fold(0, |all, kind| all | 1 << kind)
        });
        let kinds_left = match self.timing < Timing::StaleAnswers {
            true => 0,
            false => kinds & kinds.wrapping_sub(1),
        };
        let now = |kind: u8| (kinds ^ kinds_left) & (1 << kind) != 0;
        if self.unlistable.is_some_and(now) || (now(WIDGET) && !cluster.widgets_served) {
            return Reply::Refused("a kind cannot be listed");
        }
        let mut objects: Objects = match self.is(Weakness::CensusFromCache) {
            true => replica.cache().clone(),
            false => cluster
                .objects()
                .map(|it| (cluster.id(uid(it)), as_read(it)))
                .collect(),
        };
        let counted = |uid| census.owners.keys().any(|owner| owner.uid == uid);
        objects.retain(|id, object| {
            now(id.kind) && object.references.iter().any(|it| counted(it.uid))
        });
        Reply::Listed {
            objects,
            kinds_left,
        }
    }
}

impl Visit for Call {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::LookUp(_) => {}
            Self::List { census, listed, .. } => {
                census.visit(visitor);
                listed.visit(visitor);
            }
            Self::Write { preconditions, .. } => preconditions.visit(visitor),
        }
    }
}

impl Visit for Reply {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        if let Self::Listed { objects, .. } = self {
            objects.visit(visitor);
        }
    }
}
