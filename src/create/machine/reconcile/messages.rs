//! What a pass is told, what it asks for, and how it ends.

use crate::Version;
use crate::backend::Preconditions;
use crate::create::machine::{Attempt, Record, Sight, Stamp, View};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<I, P> {
    /// Starts a pass, and drops any that is under way.
    Begin(View<I, P>, P),
    Written(Version),
    /// The object has changed or gone.
    Conflict,
    /// The object, read consistently.
    Current(Option<View<I, P>>),
    Created(I),
    /// This send of Create had no effect, and never will.
    Rejected,
    Found(Vec<I>),
    Seen(Sight),
    /// The provider took a Delete or an Untag. Only a read tells what came of it.
    Accepted,
    /// Any other outcome. The request may have landed, or may land later.
    Failed,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<I, P> {
    /// Stores the record and the finalizer together.
    Write(Preconditions, Record<I, P>),
    /// Removes the finalizer.
    Release(Preconditions),
    Reread,
    Create(Stamp, P),
    /// Looks for an attempt's resources by their tags or name.
    Find(Stamp),
    Read(I),
    Delete(I),
    /// Deletes a resource of the attempt that lost to the recorded one.
    DeleteDuplicate(I),
    Untag(I),
    Done(Outcome<I>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Outcome<I> {
    /// The record moved on, and another pass can go further.
    Advanced,
    Stale,
    Failed,
    Paused,
    Creating,
    Ready(I),
    Deleting,
    Finalized,
    /// Halted: nothing can tell whether the attempt created a resource.
    Unknown(Attempt),
    /// Halted: the resource is gone, and is not to be made again.
    Missing(I, Attempt),
    /// Halted: there is no external name to observe.
    Unnamed,
}
