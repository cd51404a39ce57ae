//! Decides whether a controller may adopt an object.

use crate::backend::{Kind, Patch, Preconditions};
use crate::{Object, OwnerReference};

/// What came of [`adopt`](crate::owners::adopt).
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
#[must_use = "the child may not be the owner's"]
pub enum Adoption<K> {
    /// The owner controls this state of the child: the patched one, or the given one if it did already.
    Adopted(K),
    /// The owner is gone, or is being deleted.
    OwnerGone,
    /// The child is being deleted.
    ChildGoing,
    /// Another object controls the child.
    Taken(OwnerReference),
}

/// The patch that makes `owner` the controller of `child`, or the outcome that needs none.
///
/// `current` is whatever had the owner's name in a consistent read that began after `child` was
/// read. If an orphan deletion has set that state of the child free, the read shows the deletion.
/// If it sets a later one free, the patch is refused.
pub fn adoption<O: Object, K: Object>(
    (kind, owner): (&Kind, &O),
    current: Option<&O>,
    child: &K,
) -> Result<(Preconditions, Patch), Adoption<K>> {
    if !current.is_some_and(|it| it.uid() == owner.uid() && !it.is_deleting()) {
        return Err(Adoption::OwnerGone);
    }
    let mut owners = child.owners();
    match owners.iter().find(|it| it.controller == Some(true)) {
        Some(it) if it.uid == owner.uid() => return Err(Adoption::Adopted(child.clone())),
        Some(other) => return Err(Adoption::Taken(other.clone())),
        None if child.is_deleting() => return Err(Adoption::ChildGoing),
        None => {}
    }
    let mut reference =
        OwnerReference::new(kind.api_version(), kind.name(), owner.name(), owner.uid());
    reference.controller = Some(true);
    owners.retain(|it| it.uid != reference.uid);
    owners.push(reference.blocking());
    Ok((
        Preconditions::unchanged(child),
        Patch::default().owners(&owners),
    ))
}
