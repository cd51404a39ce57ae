use std::fmt;

/// Why a round kept or deleted a resource.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// Kept: an object records it.
    Recorded,
    /// Kept: its owner may yet record it.
    Adoptable,
    /// Kept: its owner is paused.
    Paused,
    /// Kept: on a second look it had been retained or deleted.
    NoLongerTagged,
    /// Kept: its tags do not name an owner and an attempt.
    MalformedTags,
    /// Deleted: it was never ready, and its owner has recorded another or closed the attempt.
    Duplicate,
    /// Deleted: it was never ready, and its owner no longer exists.
    OwnerGone,
    /// Kept: it may have been ready, and its owner does not exist. It is deleted only through
    /// [`delete_unowned`](super::CollectorBuilder::delete_unowned).
    Unowned,
    /// Kept: it may have been ready, and its owner lives but does not record it. A copy that the
    /// provider made with its tags, such as a snapshot, is one of these.
    Unrecorded,
    /// Kept: some object cannot be read, and may hold it.
    Undecodable,
    /// Kept: the provider did not remove a tag, so its tags do not tell whether it was ever ready.
    CannotUntag,
}

impl Reason {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::Adoptable => "adoptable",
            Self::Paused => "paused",
            Self::NoLongerTagged => "no-longer-tagged",
            Self::MalformedTags => "malformed-tags",
            Self::Duplicate => "duplicate",
            Self::OwnerGone => "owner-gone",
            Self::Unowned => "unowned",
            Self::Unrecorded => "unrecorded",
            Self::Undecodable => "undecodable",
            Self::CannotUntag => "cannot-untag",
        }
    }

    /// Whether a resource that is kept for this reason is one of a report's
    /// [strays](super::Report::strays).
    pub fn needs_a_person(self) -> bool {
        use Reason::{CannotUntag, MalformedTags, Undecodable, Unowned, Unrecorded};
        matches!(
            self,
            Unowned | Unrecorded | Undecodable | CannotUntag | MalformedTags
        )
    }
}

/// The word that logs and metrics use, such as `owner-gone`.
impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.label())
    }
}
