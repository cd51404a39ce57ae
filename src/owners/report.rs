use std::fmt;

use super::Error;
use super::machine::wire::Snapshot;
use super::machine::{Change, Flaw, Phase, Standing};
use crate::backend::Kind;
use crate::{Key, Object, OwnerReference, Uid};

/// What a collector did to one object, or why it did nothing. It prints as one line.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The object's kind.
    pub kind: Kind,
    /// Where it lives.
    pub key: Key,
    /// Its UID.
    pub uid: Uid,
    /// What was done.
    pub outcome: Outcome,
    /// Why.
    pub reason: Reason,
    /// The references that the reason is about.
    pub owners: Vec<OwnerReference>,
    /// The request that failed, if one did. It is tried again.
    pub error: Option<Error>,
    /// Whether this is a dry run, in which nothing was in fact written.
    pub dry_run: bool,
}

/// What was done to an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was deleted. Finalizers may hold it still.
    Deleted,
    /// Some of its references were removed.
    Stripped,
    /// One of its references no longer blocks.
    Unblocked,
    /// Its finalizer `foregroundDeletion` or `orphan` was removed.
    Finalized,
    /// Nothing was done on this account.
    Kept,
    /// A write failed, or got no answer and may have landed.
    Failed,
}

/// Why an object was, or was not, changed.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// All of its owners are gone.
    OwnersGone,
    /// Its owners are in foreground deletion, or gone.
    OwnerInForeground,
    /// An owner is being deleted with the orphan policy.
    Orphaned,
    /// These owners are gone or going, and another reference keeps it.
    OtherOwnerRemains,
    /// It is in a cycle of objects in foreground deletion that wait for one another.
    Cycle,
    /// No dependent blocks its foreground deletion any longer.
    DependentsGone,
    /// No dependent names it any longer.
    DependentsOrphaned,
    /// Its finalizer stays, since its dependents could not all be read.
    DependentsUnread,
    /// An owner could not be looked up.
    LookupFailed,
    /// An owner's kind is not served.
    NotServed,
    /// A reference cannot name any object.
    MalformedReference,
    /// It is at cluster scope and names a namespaced kind, so it is never collected.
    NamespacedOwner,
    /// An owner is in another namespace, and so counts as absent.
    OwnerInOtherNamespace,
    /// Others write it so often that a conditional write has lost the race. It is tried again.
    Busy,
}

impl Outcome {
    fn label(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Stripped => "stripped",
            Self::Unblocked => "unblocked",
            Self::Finalized => "finalized",
            Self::Kept => "kept",
            Self::Failed => "failed",
        }
    }
}

impl Reason {
    /// Its name in logs and metrics, and its words in a report.
    fn texts(self) -> (&'static str, &'static str) {
        match self {
            Self::OwnersGone => ("owners-gone", "its owners are gone"),
            Self::OwnerInForeground => {
                ("owner-in-foreground", "an owner is in foreground deletion")
            }
            Self::Orphaned => ("orphaned", "an owner is deleted with the orphan policy"),
            Self::OtherOwnerRemains => (
                "other-owner-remains",
                "another reference keeps it, and these owners are gone or going",
            ),
            Self::Cycle => ("cycle", "it is in a cycle of foreground deletions"),
            Self::DependentsGone => ("dependents-gone", "no dependent blocks it"),
            Self::DependentsOrphaned => ("dependents-orphaned", "no dependent names it"),
            Self::DependentsUnread => (
                "dependents-unread",
                "its finalizer stays until its dependents can be read",
            ),
            Self::LookupFailed => ("lookup-failed", "an owner could not be looked up"),
            Self::NotServed => ("not-served", "an owner's kind is not served"),
            Self::MalformedReference => ("malformed-reference", "a reference is malformed"),
            Self::NamespacedOwner => (
                "namespaced-owner",
                "it is at cluster scope and names a namespaced owner",
            ),
            Self::OwnerInOtherNamespace => (
                "owner-in-other-namespace",
                "an owner is in another namespace, and counts as absent",
            ),
            Self::Busy => (
                "busy",
                "others write it faster than it can be read and written",
            ),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.texts().1)
    }
}

impl Report {
    pub(super) fn kept(object: &Snapshot, reason: Reason) -> Self {
        Self {
            kind: object.kind.clone(),
            key: object.resource.key(),
            uid: object.resource.uid(),
            outcome: Outcome::Kept,
            reason,
            owners: Vec::new(),
            error: None,
            dry_run: false,
        }
    }

    pub(super) fn flaw(object: &Snapshot, position: usize, flaw: Flaw) -> Self {
        let reason = match flaw {
            Flaw::Malformed => Reason::MalformedReference,
            Flaw::NotServed => Reason::NotServed,
            Flaw::NamespacedOwner => Reason::NamespacedOwner,
            Flaw::OtherNamespace => Reason::OwnerInOtherNamespace,
        };
        Self {
            owners: references_at(object, [position]),
            ..Self::kept(object, reason)
        }
    }

    pub(super) fn change(object: &Snapshot, change: &Change) -> Self {
        let all = || object.resource.owners();
        let (outcome, reason, owners) = match change {
            Change::Collect(_) => (Outcome::Deleted, Reason::OwnersGone, all()),
            Change::Cascade(_) => (Outcome::Deleted, Reason::OwnerInForeground, all()),
            Change::Strip(stripped) => {
                let orphaned = stripped.iter().any(|(_, s)| *s == Standing::Orphaning);
                let reason = match orphaned {
                    true => Reason::Orphaned,
                    false => Reason::OtherOwnerRemains,
                };
                let positions = stripped.iter().map(|(position, _)| *position);
                (Outcome::Stripped, reason, references_at(object, positions))
            }
            Change::Unblock(positions) => {
                let owners = references_at(object, positions.iter().copied());
                (Outcome::Unblocked, Reason::Cycle, owners)
            }
            Change::Release(Phase::Orphaning) => {
                (Outcome::Finalized, Reason::DependentsOrphaned, Vec::new())
            }
            Change::Release(_) => (Outcome::Finalized, Reason::DependentsGone, Vec::new()),
        };
        Self {
            outcome,
            owners,
            ..Self::kept(object, reason)
        }
    }

    pub(super) fn with_error(mut self, error: impl Into<Error>) -> Self {
        self.error = Some(error.into());
        self
    }

    /// The reason, with the owners and the error.
    pub(super) fn explanation(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "{}", self.reason)?;
            for (index, owner) in self.owners.iter().enumerate() {
                let before = if index == 0 { " (" } else { ", " };
                let (version, kind) = (owner.api_version.escape_debug(), owner.kind.escape_debug());
                write!(f, "{before}{version}/{kind} {}", owner.name.escape_debug())?;
            }
            if !self.owners.is_empty() {
                f.write_str(")")?;
            }
            self.error
                .iter()
                .try_for_each(|error| write!(f, ": {error}"))
        })
    }

    /// Logs it and counts it.
    pub(super) fn record(&self) {
        let (outcome, (reason, _)) = (self.outcome.label(), self.reason.texts());
        let Self { uid, dry_run, .. } = self;
        match self.outcome {
            Outcome::Kept | Outcome::Failed => tracing::warn!(%uid, outcome, reason, "{self}"),
            _ => tracing::info!(%uid, outcome, reason, dry_run, "{self}"),
        }
        let dry_run = if *dry_run { "true" } else { "false" };
        metrics::counter!(
            "tenure_owners_reports_total",
            "outcome" => outcome, "reason" => reason, "dry_run" => dry_run
        )
        .increment(1);
    }
}

fn references_at(
    object: &Snapshot,
    positions: impl IntoIterator<Item = usize>,
) -> Vec<OwnerReference> {
    let at = |position| object.references().get(position).cloned();
    positions.into_iter().filter_map(at).collect()
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (self.outcome, self.dry_run) {
            (Outcome::Deleted, false) => "deleted",
            (Outcome::Deleted, true) => "would delete",
            (Outcome::Stripped, false) => "stripped references from",
            (Outcome::Stripped, true) => "would strip references from",
            (Outcome::Unblocked, false) => "unblocked a reference of",
            (Outcome::Unblocked, true) => "would unblock a reference of",
            (Outcome::Finalized, false) => "finalized",
            (Outcome::Finalized, true) => "would finalize",
            (Outcome::Kept, _) => "noted",
            (Outcome::Failed, _) => "failed to write",
        };
        write!(
            f,
            "{verb} {} {}: {}",
            self.kind,
            self.key,
            self.explanation()
        )
    }
}
