use std::fmt;

use super::ExternalId;
use crate::Key;

/// Why an object halted. It prints as advice for a person.
///
/// In each variant `annotation` is the annotation that takes a resource's ID, and `confirm` the one
/// that takes `attempt`, to say that the object has no resource and is to get a new one.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are alike in every variant")]
pub enum Halt {
    /// A create got no answer, and the provider has no way to tell what came of it.
    #[non_exhaustive]
    UnknownOutcome {
        attempt: u64,
        annotation: &'static str,
        confirm: &'static str,
    },
    /// The resource was removed from outside, or the one that a person named does not show.
    #[non_exhaustive]
    Missing {
        id: ExternalId,
        /// The number of the attempt that made it, or zero if none did.
        attempt: u64,
        confirm: &'static str,
    },
    /// The object has no external name, and its policy lets nothing be created.
    #[non_exhaustive]
    Unnamed { annotation: &'static str },
    /// Another object holds the resource.
    #[non_exhaustive]
    Held {
        /// `None` if the other object has not recorded it yet.
        id: Option<ExternalId>,
        holder: Key,
        annotation: &'static str,
        /// The annotation that holds the record, which is also the finalizer.
        record: &'static str,
    },
    /// Another object, or its record, cannot be read, and so it may hold the resource.
    #[non_exhaustive]
    Unreadable { other: Key },
    /// The resource has the tags of another cluster or kind.
    #[non_exhaustive]
    Foreign {
        id: ExternalId,
        /// Its object and its scope, in words.
        owner: String,
    },
    /// A resource that was made for an earlier object of the same name still exists.
    #[non_exhaustive]
    Leftover {
        id: ExternalId,
        annotation: &'static str,
        confirm: &'static str,
    },
    /// The record is lost, and more than one resource has the object's tags.
    #[non_exhaustive]
    Ambiguous {
        ids: [ExternalId; 2],
        annotation: &'static str,
    },
    /// The sweep took the resource for one that nobody wanted, and may be deleting it.
    #[non_exhaustive]
    Swept {
        id: ExternalId,
        attempt: u64,
        confirm: &'static str,
    },
    /// The provider says that the resource, or the operation that was making it, has failed.
    #[non_exhaustive]
    ResourceFailed {
        id: ExternalId,
        /// In the provider's words.
        cause: String,
        attempt: u64,
        confirm: &'static str,
    },
}

impl Halt {
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::UnknownOutcome { .. } => "UnknownOutcome",
            Self::Missing { .. } => "Missing",
            Self::Unnamed { .. } => "Unnamed",
            Self::Held { .. } => "Held",
            Self::Unreadable { .. } => "Unreadable",
            Self::Foreign { .. } => "Foreign",
            Self::Leftover { .. } => "Leftover",
            Self::Ambiguous { .. } => "Ambiguous",
            Self::Swept { .. } => "Swept",
            Self::ResourceFailed { .. } => "ResourceFailed",
        }
    }
}

impl fmt::Display for Halt {
    #[rustfmt::skip]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownOutcome { attempt, annotation, confirm } => write!(f,
                "attempt {attempt} may have created a resource: look in the provider, then \
                 annotate the object with {annotation}=ID if it did, or {confirm}={attempt} if not"),
            Self::Missing { id, attempt, confirm } => write!(f,
                "{id} does not exist: to create another, unless the policy is to observe, \
                 annotate the object with {confirm}={attempt}"),
            Self::Unnamed { annotation } => write!(f,
                "nothing to observe: annotate the object with {annotation}=ID"),
            Self::Held { id, holder, annotation, record } => write!(f,
                "{} belongs to {holder}: to give this object a resource of its own, remove \
                 {annotation}, and {record} from both the annotations and the finalizers",
                id.as_ref().map_or("the resource in its record", ExternalId::as_str)),
            Self::Unreadable { other } => write!(f,
                "{other} cannot be read, and so may hold this object's resource: mend or remove it"),
            Self::Foreign { id, owner } => write!(f,
                "{id} belongs to {owner}: to move it here, orphan it there or remove its tenure tags"),
            Self::Leftover { id, annotation, confirm } => write!(f,
                "{id} was made for an earlier object of this name: annotate this one with \
                 {annotation}={id} to take it over, or with {confirm}=0 to create another"),
            Self::Ambiguous { ids: [one, other], annotation } => write!(f,
                "{one} and {other} both have this object's tags: annotate it with {annotation}=ID \
                 to say which is its resource"),
            Self::Swept { id, attempt, confirm } => write!(f,
                "the sweep may be deleting {id}: annotate the object with {confirm}={attempt} to \
                 create another, or if {id} stays, remove its tenure tags to use it"),
            Self::ResourceFailed { id, cause, attempt, confirm } => write!(f,
                "{id} has failed: {cause}: repair it in the provider, or delete it there and \
                 annotate the object with {confirm}={attempt} to create another"),
        }
    }
}
