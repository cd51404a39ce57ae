//! What goes into a controller's machine, and what comes out.
// Boxing the objects would burden every pattern that a user writes.
#![allow(clippy::large_enum_variant)]

use std::sync::Arc;

use serde_json::{Map, Value};

use crate::backend::{Kind, Patch, Preconditions, Propagation};
use crate::machine::{Failure, Time, Visit, Visitor};
use crate::{Key, Object, Resource, Uid};

/// An object of any kind: its metadata, and its other fields as JSON.
pub type Document = Resource<Map<String, Value>>;

impl Document {
    /// An object that is yet to be created, with only a name.
    pub fn empty(key: &Key) -> Self {
        Self::new(key, Map::new())
    }
}

/// What a controller's machine is told.
///
/// Watches lag, each object on its own, and may skip states: an object that comes and goes may
/// never be seen. After a restart, what exists is applied again, and what was deleted meanwhile is
/// never mentioned.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// An object of a watched kind was added or changed.
    Applied(Kind, Arc<Document>),
    /// An object that was applied is gone. A name that is reused is deleted, and then applied.
    Deleted(Kind, Key, Uid),
    /// Every object that the kind had at the start has been applied, unless it has gone since.
    Synced(Kind),
    /// A request has ended. Requests run at once, and end in any order.
    Answered(Request, Outcome),
}

/// What a controller's machine asks for. Each is sent once.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
#[non_exhaustive]
pub enum Request {
    /// Reads an object from the server, never from a cache.
    Get(Kind, Key),
    /// Creates an object.
    Create(Kind, Document),
    /// Changes some fields of an object.
    Patch(Kind, Key, Preconditions, #[visit(skip)] Patch),
    /// Deletes an object. One with finalizers stays, marked as deleting.
    Delete(Kind, Key, Preconditions, #[visit(skip)] Propagation),
    /// Sends nothing, and is answered at this time or later: a reminder to look at an object.
    Requeue(Kind, Key, Time),
}

/// How a [`Request`] ended.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
#[non_exhaustive]
pub enum Outcome {
    /// The object as it was read, created or patched.
    Object(Document),
    /// The delete was accepted, or the time has come.
    Done,
    /// The object does not exist.
    NotFound,
    /// An object of that name exists.
    AlreadyExists,
    /// A precondition does not hold.
    Conflict,
    /// Anything else. It comes after a backoff, so the machine may ask again at once.
    Failed(Failure),
}

impl Request {
    /// The kind and the key of the object that it is about.
    pub fn target(&self) -> (&Kind, Key) {
        match self {
            Self::Create(kind, object) => (kind, object.key()),
            Self::Get(kind, key)
            | Self::Patch(kind, key, ..)
            | Self::Delete(kind, key, ..)
            | Self::Requeue(kind, key, _) => (kind, key.clone()),
        }
    }
}

impl Visit for Document {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.metadata.uid.visit(visitor);
        self.metadata.resource_version.visit(visitor);
    }
}
