//! The requests, and what the API server does with them.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use tenure::backend::ErrorKind;
use tenure::backend::server::Refusal;
use tenure::machine::Visit;
use tenure::owners::machine::{self, Census, Change, Id, Kinds, Lookup, Types, Write, wire};

use super::spell::{self, Edit, Request, Small};
use super::{A, Kind, Lists, Model, Replica, Site, Timing, Uid, judge};
use crate::owners::spec::{Body, Cluster, Deed, Object};
use crate::{Actor, Way, World};

/// The way in which a discovery leaves Widgets out, though they are served.
pub(super) const OMITTING: Way = 1;

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) enum Call {
    LookUp(#[visit(skip)] Lookup<Small>),
    Rediscover(#[visit(skip)] Lookup<Small>),
    /// With the lists that are left, or `None` before discovery, and what the earlier ones gave.
    List(
        Census<Small>,
        Option<Lists>,
        BTreeMap<Id<Small>, machine::Object<Small>>,
    ),
    Write(Request, Write<Small>),
    Reread(Write<Small>),
    /// A's controller reads A, before it adopts this state of a child.
    ReadOwner(Object),
    Adopt(Request),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) enum Reply {
    Found(Option<Object>),
    Discovered(#[visit(skip)] Kinds<Small>),
    /// With the lists that are left.
    Listed(Vec<Object>, Lists),
    Done,
    Refused(#[visit(skip)] ErrorKind),
}

impl Call {
    /// The object whose turn lasts until this is answered, or `None` for the census.
    pub(super) fn job(&self) -> Option<Uid> {
        match self {
            Self::LookUp(lookup) | Self::Rediscover(lookup) => Some(lookup.dependent.uid),
            Self::Write(_, write) | Self::Reread(write) => {
                (!matches!(write.change, Change::Unblock(_))).then_some(write.id.uid)
            }
            Self::List(..) | Self::ReadOwner(_) | Self::Adopt(_) => None,
        }
    }

    /// Whether it is a write that can never land.
    pub(super) fn is_doomed(&self, cluster: &Cluster) -> bool {
        let (Self::Write(request, _) | Self::Adopt(request)) = self else {
            return false;
        };
        let current = cluster.server.get(&request.name).map(|it| &it.version);
        (request.preconditions.version.as_ref()).is_some_and(|version| current != Some(version))
    }
}

impl Model {
    pub(super) fn answer(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: &Call,
        way: Way,
    ) -> Reply {
        let cluster = &world.state.cluster;
        let replica = || &world.state.replicas[actor.index()];
        let shows_widgets = cluster.widgets_served && way != OMITTING;
        let fresh = || self.catalog(replica(), shows_widgets, self.has_beta, cluster);
        match call {
            Call::LookUp(Lookup { owner, at, .. }) => {
                self.get(cluster, replica(), &owner.id, Small::text(at))
            }
            Call::Rediscover(_) => Reply::Discovered(fresh().kinds()),
            Call::Reread(write) => {
                let kind = write.object.payload.1.site.kind.real();
                self.get(cluster, replica(), &write.id, kind.api_version())
            }
            Call::ReadOwner(_) => Reply::Found(cluster.server.get(&A).cloned()),
            Call::List(census, left, _) => {
                let plan =
                    || (self.conduct).lists(census, &self.known(replica(), cluster), &fresh());
                let listed = (left.clone().or_else(plan))
                    .and_then(|lists| self.list(cluster, census, lists));
                listed.unwrap_or(Reply::Refused(ErrorKind::NotServed))
            }
            Call::Adopt(request) => apply(&mut world.state.cluster, request),
            Call::Write(request, _) => {
                let marks =
                    (cluster.server.get(&request.name)).map(|it| deeds(cluster, it, &request.edit));
                let reply = apply(&mut world.state.cluster, request);
                let marks = marks.into_iter().flatten().filter(|_| reply == Reply::Done);
                marks.for_each(|mark| world.mark(mark));
                reply
            }
        }
    }

    fn get(
        &self,
        cluster: &Cluster,
        replica: &Replica,
        id: &Id<Small>,
        api_version: &str,
    ) -> Reply {
        let catalog = self.known(replica, cluster);
        let key = wire::key(id);
        let site = (catalog.find(api_version, Small::text(&id.kind)))
            .map(|it| Site::of(it, key.namespace()));
        let Some(site) = site.ok().filter(|site| cluster.serves(site.kind)) else {
            return Reply::Refused(ErrorKind::NotServed);
        };
        let object = spell::name(key.name()).and_then(|name| cluster.server.get(&name));
        let is_apart =
            self.has_beta && site.kind == Kind::Widget && !api_version.ends_with("beta1");
        Reply::Found(
            object
                .filter(|it| it.body.site == site && !is_apart)
                .cloned(),
        )
    }

    /// Serves the first of the lists, or all at once where answers do not lag.
    fn list(&self, cluster: &Cluster, census: &Census<Small>, mut lists: Lists) -> Option<Reply> {
        lists.retain(|list| cluster.sites.iter().any(|site| site.kind == list.kind));
        let at_once = if self.timing < Timing::StaleAnswers {
            lists.len()
        } else {
            lists.len().min(1)
        };
        let (now, left) = lists.split_at(at_once);
        let fails = |kind: Kind| self.unlistable == Some(kind) || !cluster.serves(kind);
        let is_listed = |it: &&Object| {
            let Site { kind, namespace } = it.body.site;
            now.iter()
                .any(|list| list.kind == kind && [None, namespace].contains(&list.namespace))
                && wire::names_any::<Small>(&spell::read(it).0, |uid| {
                    census.subjects().any(|it| it == uid)
                })
        };
        let objects = cluster.objects().filter(is_listed).cloned();
        (!now.iter().any(|list| fails(list.kind)))
            .then(|| Reply::Listed(objects.collect(), left.into()))
    }
}

fn apply(
    cluster: &mut Cluster,
    Request {
        name,
        preconditions,
        edit,
    }: &Request,
) -> Reply {
    let landed = match edit {
        Edit::Delete(policy) => cluster.delete(*name, preconditions, *policy),
        Edit::Owners(owners) => {
            cluster.update(*name, preconditions, |it| it.references.clone_from(owners))
        }
        Edit::Finalizers(policy, held) => cluster.update(*name, preconditions, |it| {
            (it.policy, it.held) = (*policy, *held)
        }),
    };
    match landed {
        Ok(()) => Reply::Done,
        Err(Refusal::NotFound) => Reply::Refused(ErrorKind::NotFound),
        Err(Refusal::Conflict) => Reply::Refused(ErrorKind::Conflict),
        Err(_) => Reply::Refused(ErrorKind::Invalid),
    }
}

/// What the rules say of an edit, were it to land on this object.
fn deeds(cluster: &Cluster, object: &Object, edit: &Edit) -> Vec<&'static str> {
    let (body, mut marks) = (&object.body, Vec::new());
    let mut note = |deed: Deed| marks.extend(judge(cluster, deed));
    match *edit {
        Edit::Delete(policy) => note(Deed::Deletes(body, policy)),
        Edit::Finalizers(policy, held) => note(Deed::Finalizes(
            body,
            &Body {
                policy,
                held,
                ..body.clone()
            },
        )),
        Edit::Owners(ref owners) => {
            let changed = body.references.iter().filter(|it| !owners.contains(it));
            let (unblocked, lost): (SmallVec<[_; 2]>, SmallVec<[_; 2]>) = changed
                .copied()
                .partition(|it| owners.iter().any(|new| new.owner == it.owner));
            unblocked
                .iter()
                .for_each(|it| note(Deed::Unblocks(body, it)));
            if !lost.is_empty() {
                note(Deed::Strips(object, &lost));
            }
        }
    }
    marks
}
