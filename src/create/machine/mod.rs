//! The decisions of the create protocol. One machine reconciles an object, one judges a tagged
//! resource for the sweep, and [`wire`] translates between them and what is stored.
//!
//! `I` is the provider's ID for a resource, and `P` the parameters of a create.

pub mod reconcile;
pub mod sweep;
pub mod wire;

use serde::{Deserialize, Serialize};

use super::{Abilities, Policy};
use crate::machine::{Time, Visit};
use crate::{Uid, Version};

/// Numbers an object's attempts from one. Zero stands for none.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Attempt(pub u64);

/// Whose resource this is. The token, the name and the tags all derive from it.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct Stamp {
    pub uid: Uid,
    #[visit(skip)]
    pub attempt: Attempt,
}

/// All that the protocol stores on an object.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Record<I, P> {
    /// After a restore its UID is that of the earlier object, since tags cannot be rewritten.
    pub stamp: Stamp,
    pub stage: Stage<I, P>,
    /// The ID is a name that the user chose, so a stranger's resource may come to have it.
    pub chosen: bool,
    /// How many resources in a row were given up before they were handed over.
    pub given_up: u8,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Stage<I, P> {
    /// The attempt created nothing, and never will.
    Closed,
    Open(Open<P>),
    Bound(Bound<I>),
}

/// Create may have been sent `sends` times, the last of them no earlier than `at`.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Open<P> {
    pub sends: u32,
    pub at: Time,
    /// Every set of parameters that the token may have come with, the next to try first.
    #[visit(skip)]
    pub frozen: Vec<P>,
    /// How many replays in a row the provider has refused.
    pub refusals: u8,
}

/// The resource is `id`. It existed by `at`, and no send was recorded after that.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Bound<I> {
    #[visit(skip)]
    pub id: I,
    pub at: Time,
    /// The decision to delete it has been committed.
    pub condemned: bool,
    pub handover: Handover,
    /// When reads began to miss it.
    pub missed: Option<Time>,
    /// The provider's operation that is still making it.
    #[visit(skip)]
    pub operation: Option<I>,
}

/// How far a resource is from being reported ready, which needs its pending tag removed.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize, Visit)]
#[serde(rename_all = "lowercase")]
pub enum Handover {
    /// This record's own attempt made it, so nobody has been told of it.
    Due,
    /// It was found or named, so somebody may have been told.
    Inherited,
    /// Removing the tag has failed since then.
    Refused(Time),
    /// Removing the tag has been accepted since then, and it still shows.
    Ignored(Time),
    /// It is ready with the tag on, since this provider does not remove tags.
    Waived,
    #[default]
    Done,
}

/// An object as a reconcile sees it.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct View<I, P> {
    pub uid: Uid,
    pub version: Version,
    pub deleting: bool,
    pub finalizer: bool,
    pub paused: bool,
    /// Another of the object's resources needs this one, and has not gone yet.
    pub needed: bool,
    #[visit(skip)]
    pub policy: Policy,
    pub may_create: bool,
    /// What can be relied on: an attempt that was sent without tags cannot be found by them.
    #[visit(skip)]
    pub abilities: Abilities,
    pub record: Record<I, P>,
    /// The record was written on an object with another UID, and restored or copied.
    pub inherited: bool,
    /// The external name: a copy of the recorded ID, or else a person's word.
    #[visit(skip)]
    pub named: Option<I>,
    /// The external name is Crossplane's default, which does not say that a resource exists.
    pub named_by_default: bool,
    /// The ID that the next send asks for, where the user chooses it.
    #[visit(skip)]
    pub chosen_id: Option<I>,
    /// A person's word that the current attempt has no resource.
    pub confirmed_absent: bool,
}

/// What a read showed of a resource. It may be out of date.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Sight<I> {
    #[visit(skip)]
    pub id: I,
    pub tags: Tagging,
    pub health: Health,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Tagging {
    None,
    /// The tags name another scope.
    Foreign,
    Ours(Stamp, Mark),
}

/// Which of two tags a resource still has.
///
/// A reconcile removes the pending tag, and reports the resource only once it reads `Told`. The
/// sweep removes the attempt tag, and deletes only once it reads `Doomed`. Tags never come back, so
/// no resource is ever in both states, however old a read is.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Mark {
    /// It has both.
    Pending,
    /// The pending tag went first, or it never had one.
    Told,
    /// The attempt tag went first.
    Doomed,
    /// Both went, and nothing tells which was first.
    Contested,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Health {
    Ready,
    Busy,
    Failed,
}

/// An object, read consistently, as far as it may have a claim on a resource.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Holder<I> {
    pub uid: Uid,
    pub paused: bool,
    /// It has the name that the resource's tags give.
    pub namesake: bool,
    /// It will neither take a resource nor delete one, unless it is changed first.
    pub passive: bool,
    /// Its record is of another account, which may yet be this one under another name.
    pub elsewhere: bool,
    /// Its last attempt asked for a name that the user chose, as the next is likely to.
    pub chosen: bool,
    /// Its record and its external name give these.
    #[visit(skip)]
    pub names: Vec<I>,
    /// `None` if the object or its record cannot be read.
    pub standing: Option<(Stamp, Standing)>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Standing {
    Closed,
    Open,
    /// Its open attempt came with a restore or a copy, and it may never take that over.
    Inherited,
    /// It has its resource, and looks for no other.
    Bound,
}

impl<I> Holder<I> {
    /// Whether resources that are tagged with this UID were made for it.
    fn descends_from(&self, uid: &Uid) -> bool {
        self.uid == *uid || (self.standing.as_ref()).is_some_and(|(stamp, _)| stamp.uid == *uid)
    }

    fn has_own_record(&self) -> bool {
        (self.standing.as_ref()).is_some_and(|(it, _)| it.uid == self.uid && it.attempt.0 > 0)
    }

    fn is_bound(&self) -> bool {
        matches!(self.standing, Some((_, Standing::Bound)))
    }

    /// Whether nothing tells which resource it holds.
    fn may_hold_any(&self) -> bool {
        self.standing.is_none() && self.names.is_empty()
    }
}

impl<I> Sight<I> {
    fn stamp(&self) -> Option<&Stamp> {
        match &self.tags {
            Tagging::Ours(stamp, _) => Some(stamp),
            Tagging::None | Tagging::Foreign => None,
        }
    }

    fn mark(&self) -> Option<Mark> {
        match self.tags {
            Tagging::Ours(_, mark) => Some(mark),
            Tagging::None | Tagging::Foreign => None,
        }
    }

    fn is_for(&self, uid: &Uid) -> bool {
        self.stamp().is_some_and(|stamp| stamp.uid == *uid)
    }
}

impl Handover {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Waived | Self::Done)
    }
}
