//! What a pass is told, what it asks for, and how it ends.

use crate::backend::Preconditions;
use crate::create::machine::{Attempt, Holder, Record, Sight, Stamp, View};
use crate::machine::Visit;
use crate::{Uid, Version};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Input<I, P> {
    /// Starts a pass, and drops any that is under way. With no parameters, nothing new is created.
    Begin(View<I, P>, #[visit(skip)] Option<P>),
    Written(Version),
    /// The object has changed or gone.
    Conflict,
    /// The object, read consistently.
    Current(Option<View<I, P>>),
    Holders(Vec<Holder<I>>),
    Created(#[visit(skip)] Made<I>),
    Found(Vec<Sight<I>>),
    Seen(Option<Sight<I>>),
    Polled(Polled),
    /// The request was taken. For a Delete or an Untag, only a read tells what came of it.
    Accepted,
    /// The request had no effect, and never will.
    Rejected,
    /// The same, but the provider only asks for patience.
    Throttled,
    /// Any other outcome. The request may have landed, or may land later.
    Failed,
}

/// Create's answer.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Made<I> {
    pub id: I,
    pub operation: Option<I>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Polled {
    Running,
    Done,
    Failed,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Effect<I, P> {
    /// Stores the record and the finalizer together.
    Write(Preconditions, Record<I, P>),
    /// Removes the finalizer.
    Release(Preconditions),
    Reread,
    /// Lists, consistently, the objects that may have a claim on this resource, or on those that
    /// are tagged with this UID.
    Census(#[visit(skip)] Option<I>, Option<Uid>),
    Create(Stamp, #[visit(skip)] P),
    /// Looks for the resources that were made for a UID.
    Find(Stamp),
    /// The same before a new attempt, and for those of earlier objects of the same name too.
    Search(Stamp),
    Read(#[visit(skip)] I),
    Poll(#[visit(skip)] I),
    /// Gives the author's code its turn before the first report that the resource is ready.
    Announce(#[visit(skip)] I),
    Delete(#[visit(skip)] I),
    /// Deletes a resource of the attempt that lost to the recorded one.
    DeleteDuplicate(#[visit(skip)] I),
    Untag(#[visit(skip)] I, Removal),
    Done(Outcome<I>),
}

/// Which tags to remove, and so why.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Removal {
    /// The pending tag.
    HandOver,
    /// The attempt tag.
    Doom,
    /// All of them.
    Retain,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Outcome<I> {
    /// The record moved on, and another pass can go further.
    Advanced,
    Stale,
    Failed,
    Paused,
    Creating,
    /// The same, in a wait that is longer than the grace period.
    Overdue,
    /// The resource exists, and the provider is still at work on it.
    Busy(#[visit(skip)] I),
    Ready(#[visit(skip)] I),
    Deleting,
    Finalized,
    /// It waits for a person, whose answer quotes this attempt.
    Halted(Stop<I>, #[visit(skip)] Attempt),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Stop<I> {
    /// Nothing can tell whether the attempt created a resource.
    Unknown,
    /// The resource does not show, and is not to be made again.
    Missing(#[visit(skip)] I),
    /// There is no external name, and nothing may be created.
    Unnamed,
    /// The object with this UID holds the resource, or is to.
    Held(#[visit(skip)] Option<I>, Uid),
    /// The object with this UID cannot be read, and so may hold the resource.
    Unreadable(Uid),
    /// The resource has another scope's tags.
    Foreign(#[visit(skip)] I),
    /// The resource was made for an earlier object of the same name.
    Leftover(#[visit(skip)] I),
    /// Either of these may be the object's resource.
    Ambiguous(#[visit(skip)] I, #[visit(skip)] I),
    /// The sweep may be deleting the resource.
    Swept(#[visit(skip)] I),
    /// The provider says that the resource has failed.
    Broken(#[visit(skip)] I),
}
