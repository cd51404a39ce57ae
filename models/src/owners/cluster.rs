//! What really exists, and what the properties must remember of its past.
//!
//! Nothing here calls the machine: this is the specification's own reading of a reference.

use tenure::Uid;
use tenure::backend::server::{self, Refusal, Server, Stored};
use tenure::backend::{Preconditions, Propagation};
use tenure::machine::{Visit, Visitor};
use tenure::owners::machine::{Address, Flaw, Object, Phase};

use super::graphs::*;

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Body {
    pub(super) references: References,
    /// `Foreground` and `Orphan` stand for their finalizers.
    pub(super) policy: Propagation,
    /// Whether it has another controller's finalizer.
    pub(super) held: bool,
}

impl server::Body for Body {
    fn has_finalizers(&self) -> bool {
        self.held || self.policy != Propagation::Background
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        self.policy = propagation;
    }
}

impl Visit for Body {
    fn visit(&mut self, _: &mut dyn Visitor) {}
}

/// A set of (dependent, owner) pairs of UIDs.
pub(super) type Edges = u64;

pub(super) fn edge(dependent: u8, owner: u8) -> Edges {
    1 << (dependent * 8 + owner)
}

pub(super) fn edges_from(dependent: u8) -> Edges {
    0xff << (dependent * 8)
}

pub(super) fn edges_to(owner: u8) -> Edges {
    0x0101_0101_0101_0101 << owner
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Past {
    /// The objects that have been in foreground deletion, by UID.
    pub(super) foreground: u8,
    /// The objects that have been deleted with the orphan policy.
    pub(super) orphaning: u8,
    /// The references that were there when their owner was deleted with the orphan policy.
    pub(super) spared: Edges,
    /// The references that have blocked ever since their owner's foreground deletion.
    pub(super) blocking: Edges,
    /// The blocking references that have been on a cycle of objects in foreground deletion.
    pub(super) on_cycle: Edges,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Cluster {
    pub(super) server: Server<Name, Body>,
    pub(super) sites: smallvec::SmallVec<[Site; NAMES as usize]>,
    pub(super) widgets_served: bool,
    pub(super) past: Past,
}

pub(super) fn uid(object: &Stored<Body>) -> u8 {
    object.uid.number().map_or(0, |number| number as u8 - 1)
}

pub(super) fn server_uid(uid: u8) -> Uid {
    Uid::from_number(u64::from(uid) + 1)
}

pub(super) fn phase(object: &Stored<Body>) -> Phase {
    match (object.deleting, object.body.policy) {
        (false, _) => Phase::Live,
        (true, Propagation::Foreground) => Phase::Foreground,
        (true, Propagation::Orphan) => Phase::Orphaning,
        (true, _) => Phase::Terminating,
    }
}

/// The object as a driver hands it to the machine.
pub(super) fn as_read(object: &Stored<Body>) -> Object<Small> {
    Object {
        version: object.version.clone(),
        phase: Phase::of(object.deleting, object.body.policy),
        policy: object.body.policy,
        references: object.body.references.clone(),
        payload: (),
    }
}

impl Cluster {
    pub(super) fn new(graph: &Graph) -> Self {
        let mut cluster = Self {
            server: Server::default(),
            sites: graph.objects.iter().map(|plan| plan.site).collect(),
            widgets_served: false,
            past: Past::default(),
        };
        for (name, plan) in (0..).zip(&graph.objects).filter(|(_, plan)| !plan.later) {
            cluster.create(name, plan);
        }
        cluster
    }

    pub(super) fn site(&self, uid: u8) -> Site {
        self.sites[usize::from(uid % NAMES)]
    }

    pub(super) fn id(&self, uid: u8) -> Id {
        let Site { kind, namespace } = self.site(uid);
        let name = uid % NAMES;
        Id {
            uid,
            kind,
            namespace,
            name,
        }
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Stored<Body>> {
        self.server.objects().values()
    }

    pub(super) fn by_uid(&self, wanted: u8) -> Option<&Stored<Body>> {
        (self.server.get(&(wanted % NAMES))).filter(|object| uid(object) == wanted)
    }

    pub(super) fn serves(&self, kind: u8) -> bool {
        kind != WIDGET || self.widgets_served
    }

    /// Whatever has the address's kind, namespace and name.
    pub(super) fn at(&self, Address { id, .. }: &Address<Small>) -> Option<&Stored<Body>> {
        let site = self.sites.get(usize::from(id.name))?;
        let here = (site.kind, site.namespace) == (id.kind, id.namespace);
        self.server.get(&id.name).filter(|_| here)
    }

    /// The owner that a reference validly names, if it exists.
    pub(super) fn owner(&self, dependent: u8, reference: &Reference) -> Option<&Stored<Body>> {
        let site = self.site(reference.uid);
        let valid = !reference.malformed
            && (reference.kind, reference.name) == (site.kind, reference.uid % NAMES)
            && (site.namespace.is_none() || site.namespace == self.site(dependent).namespace);
        self.by_uid(reference.uid).filter(|_| valid)
    }

    /// What keeps a reference from ever being resolved.
    pub(super) fn flaw(&self, dependent: u8, reference: &Reference) -> Option<Flaw> {
        if reference.malformed {
            Some(Flaw::Malformed)
        } else if reference.api_version != SERVED_VERSION {
            Some(Flaw::NotServed)
        } else if self.site(dependent).namespace.is_none() && reference.kind != NODE {
            Some(Flaw::NamespacedOwner)
        } else {
            None
        }
    }

    pub(super) fn resolves(&self, dependent: u8, reference: &Reference) -> bool {
        self.flaw(dependent, reference).is_none() && self.serves(reference.kind)
    }

    /// The valid references to owners that exist, of those that pass a test.
    fn edges(&self, test: impl Fn(&Stored<Body>, &Reference) -> bool) -> Edges {
        let mut edges = 0;
        for object in self.objects() {
            for reference in &object.body.references {
                if self.owner(uid(object), reference).is_some() && test(object, reference) {
                    edges |= edge(uid(object), reference.uid);
                }
            }
        }
        edges
    }

    pub(super) fn create(&mut self, uid: u8, plan: &Plan) {
        let body = Body {
            references: plan.references.clone(),
            policy: plan.policy,
            held: plan.held,
        };
        self.widgets_served |= plan.site.kind == WIDGET;
        _ = self.server.create_as(uid % NAMES, server_uid(uid), body);
    }

    pub(super) fn update(
        &mut self,
        name: Name,
        preconditions: &Preconditions,
        edit: impl FnOnce(&mut Body),
    ) -> Result<(), Refusal> {
        self.server.update(&name, preconditions, edit)?;
        self.remember();
        Ok(())
    }

    pub(super) fn delete(
        &mut self,
        name: Name,
        preconditions: &Preconditions,
        policy: Propagation,
    ) -> Result<(), Refusal> {
        let before = self.server.get(&name).ok_or(Refusal::NotFound)?;
        let (owner, was) = (uid(before), phase(before));
        self.server.delete(&name, preconditions, policy)?;
        if policy == Propagation::Foreground && was != Phase::Foreground {
            self.past.foreground |= 1 << owner;
            self.past.blocking |= self.edges(|_, it| it.blocks) & edges_to(owner);
        }
        if policy == Propagation::Orphan && was != Phase::Orphaning {
            self.past.orphaning |= 1 << owner;
            self.past.spared |= self.edges(|_, _| true) & edges_to(owner);
        }
        self.remember();
        Ok(())
    }

    /// Brings the past up to date after a write, and forgets what can no longer matter.
    fn remember(&mut self) {
        let (mut exist, mut named, mut marked_blocking) = (0, 0, 0);
        for object in self.objects() {
            exist |= 1 << uid(object);
            for reference in &object.body.references {
                let this = edge(uid(object), reference.uid);
                named |= this;
                marked_blocking |= if reference.blocks { this } else { 0 };
            }
        }
        let blocking = self.edges(|_, reference| reference.blocks);
        let waits = self.edges(|it, reference| reference.blocks && phase(it) == Phase::Foreground);
        let past = &mut self.past;
        past.foreground &= exist;
        past.orphaning &= exist;
        past.spared &= named;
        past.blocking &= blocking;
        // An unblock may land after the cycle's other member has gone.
        past.on_cycle = (past.on_cycle | on_cycles(waits)) & marked_blocking;
    }
}

/// The edges from whose end there is a way back to their start.
fn on_cycles(edges: Edges) -> Edges {
    let pairs = || {
        (0..64u8)
            .filter(|bit| edges >> bit & 1 == 1)
            .map(|bit| (bit / 8, bit % 8))
    };
    let mut reach = edges;
    for _ in 0..NAMES {
        for (from, to) in pairs() {
            reach |= (reach >> (to * 8) & 0xff) << (from * 8);
        }
    }
    let closed = pairs().filter(|(from, to)| reach & edge(*to, *from) != 0);
    closed.fold(0, |all, (from, to)| all | edge(from, to))
}

impl Visit for Cluster {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.server.visit(visitor);
    }
}
