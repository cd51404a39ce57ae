//! Writes to the cluster, and keeps its record of the past.

use tenure::backend::server::{self, Refusal};
use tenure::backend::{Preconditions, Propagation};
use tenure::machine::Visit;

use crate::owners::spec::{Body, Cluster, Object, Reference, Spelling};

/// A name, and so a place for an object.
pub(in crate::owners) type Name = u8;
/// The first object at a name has the name as its UID, and the next has that plus [`NAMES`].
pub(in crate::owners) type Uid = u8;

pub(in crate::owners) const NAMES: u8 = 4;
pub(in crate::owners) const A: Name = 0;
pub(in crate::owners) const B: Name = 1;
pub(in crate::owners) const C: Name = 2;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[repr(u8)]
pub(in crate::owners) enum Kind {
    ConfigMap,
    Secret,
    /// The one kind at cluster scope.
    Node,
    /// A custom resource, which is served only once one is created.
    Widget,
    /// A custom resource that is never served.
    Gadget,
}

/// A kind and a namespace.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(in crate::owners) struct Site {
    pub(in crate::owners) kind: Kind,
    pub(in crate::owners) namespace: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) struct Uids(u8);

impl Uids {
    pub(in crate::owners) fn has(self, uid: Uid) -> bool {
        self.0 >> uid & 1 == 1
    }

    pub(super) fn set(&mut self, uid: Uid, member: bool) {
        self.0 = self.0 & !(1 << uid) | u8::from(member) << uid;
    }
}

/// A set of references, each as the UIDs of its dependent and its owner.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub(in crate::owners) struct Edges(u64);

impl Edges {
    const TO_FIRST: u64 = 0x0101_0101_0101_0101;

    pub(in crate::owners) fn has(self, dependent: Uid, owner: Uid) -> bool {
        self.0 >> (dependent * 8 + owner) & 1 == 1
    }

    pub(in crate::owners) fn any_from(self, dependent: Uid) -> bool {
        self.0 >> (dependent * 8) & 0xff != 0
    }

    pub(in crate::owners) fn any_to(self, owner: Uid) -> bool {
        self.0 & Self::TO_FIRST << owner != 0
    }

    pub(super) fn set(&mut self, dependent: Uid, owner: Uid, member: bool) {
        let bit = dependent * 8 + owner;
        self.0 = self.0 & !(1 << bit) | u64::from(member) << bit;
    }

    pub(super) fn remove_to(&mut self, owner: Uid) {
        self.0 &= !(Self::TO_FIRST << owner);
    }

    /// The edges from whose end there is a way back to their start.
    fn on_cycles(self) -> Self {
        let pairs = || {
            (0..64)
                .map(|bit| (bit / 8, bit % 8))
                .filter(|(from, to)| self.has(*from, *to))
        };
        let (mut reach, mut closed) = (self, Self::default());
        for _ in (0..NAMES).filter(|_| self.0 != 0) {
            pairs().for_each(|(from, to)| reach.0 |= (reach.0 >> (to * 8) & 0xff) << (from * 8));
        }
        pairs().for_each(|(from, to)| closed.set(from, to, reach.has(to, from)));
        closed
    }
}

impl Visit for Site {}
impl Visit for Body {}

impl server::Body for Body {
    fn has_finalizers(&self) -> bool {
        self.held || self.policy != Propagation::Background
    }

    fn set_propagation(&mut self, propagation: Propagation) {
        self.policy = propagation;
    }
}

impl Body {
    pub(in crate::owners) fn new(uid: Uid, site: Site) -> Self {
        Self {
            uid,
            site,
            references: Default::default(),
            policy: Propagation::Background,
            held: false,
        }
    }

    pub(in crate::owners) fn name(&self) -> Name {
        self.uid % NAMES
    }

    pub(in crate::owners) fn names(&self, owner: Uid) -> bool {
        self.references.iter().any(|it| it.owner == owner)
    }

    /// A blocking reference to this object.
    pub(in crate::owners) fn reference(&self) -> Reference {
        Reference {
            owner: self.uid,
            kind: self.site.kind,
            blocks: true,
            spelling: Spelling::Plain,
        }
    }
}

pub(super) fn server_uid(uid: Uid) -> tenure::Uid {
    tenure::Uid::from_number(u64::from(uid) + 1)
}

impl Cluster {
    pub(in crate::owners) fn site(&self, uid: Uid) -> Site {
        self.sites[usize::from(uid % NAMES)]
    }

    pub(in crate::owners) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.server.objects().values()
    }

    pub(in crate::owners) fn by_uid(&self, uid: Uid) -> Option<&Object> {
        (self.server.get(&(uid % NAMES))).filter(|object| object.body.uid == uid)
    }

    pub(in crate::owners) fn serves(&self, kind: Kind) -> bool {
        kind != Kind::Gadget && (kind != Kind::Widget || self.widgets_served)
    }

    /// The references that pass a test.
    fn edges(&self, test: impl Fn(&Object, &Reference) -> bool) -> Edges {
        let mut edges = Edges::default();
        for object in self.objects() {
            let passing = object.body.references.iter().filter(|it| test(object, it));
            passing.for_each(|it| edges.set(object.body.uid, it.owner, true));
        }
        edges
    }

    fn blocks(&self, object: &Object, reference: &Reference) -> bool {
        reference.blocks && self.owner(&object.body, reference).is_some()
    }

    pub(super) fn create(&mut self, body: Body) {
        self.widgets_served |= body.site.kind == Kind::Widget;
        _ = self
            .server
            .create_as(body.name(), server_uid(body.uid), body);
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

    /// Gives an object a new version. The server skips a write that changes nothing, so this makes
    /// one that no watch sees, and undoes it.
    pub(super) fn touch(&mut self, name: Name) {
        for _ in 0..2 {
            self.server.compact_oldest(usize::MAX);
            _ = (self.server).update(&name, &Preconditions::default(), |body| body.uid ^= NAMES);
        }
    }

    pub(super) fn delete(
        &mut self,
        name: Name,
        preconditions: &Preconditions,
        policy: Propagation,
    ) -> Result<(), Refusal> {
        let uid = self.server.get(&name).ok_or(Refusal::NotFound)?.body.uid;
        self.server.delete(&name, preconditions, policy)?;
        if policy == Propagation::Foreground && !self.foreground.has(uid) {
            self.foreground.set(uid, true);
            let blocking = self.edges(|it, to| to.owner == uid && self.blocks(it, to));
            self.beneath.0 |= self
                .edges(|it, to| blocking.any_from(to.owner) && self.blocks(it, to))
                .0;
            self.blocking.0 |= blocking.0;
        }
        if policy == Propagation::Orphan && !self.orphaning.has(uid) {
            self.orphaning.set(uid, true);
            self.spared.0 |= self
                .edges(|it, to| to.owner == uid && self.owner(&it.body, to).is_some())
                .0;
        }
        self.remember();
        Ok(())
    }

    /// Brings the past up to date after a write, and forgets what can no longer matter.
    fn remember(&mut self) {
        for uid in 0..2 * NAMES {
            if self.by_uid(uid).is_none() {
                self.foreground.set(uid, false);
            }
        }
        let blocking = self.edges(|it, to| self.blocks(it, to));
        self.blocking.0 &= blocking.0;
        self.beneath.0 &= self.edges(|_, to| self.blocking.any_from(to.owner)).0 & blocking.0;
        let waits = |it: &Object| it.deleting && it.body.policy == Propagation::Foreground;
        let cycles = self
            .edges(|it, to| waits(it) && self.blocks(it, to))
            .on_cycles();
        // An unblock may land after the cycle's other member has gone.
        self.on_cycle.0 = (self.on_cycle.0 | cycles.0) & self.edges(|_, to| to.blocks).0;
    }

    /// Forgets the orphan deletions that no reference can bring up again, unless a controller adopts.
    pub(super) fn forget_the_freed(&mut self, unborn: &[Body]) {
        let named = self.edges(|_, _| true);
        self.spared.0 &= named.0;
        for uid in 0..2 * NAMES {
            let is_named = || named.any_to(uid) || unborn.iter().any(|it| it.names(uid));
            if self.orphaning.has(uid) && self.by_uid(uid).is_none() && !is_named() {
                self.orphaning.set(uid, false);
            }
        }
    }
}
