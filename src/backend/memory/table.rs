//! The objects of one kind: the pure server, with its refusals put into words.

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Bound;

use tokio::time::Instant;

use super::selector::Selector;
use crate::backend::draft::Draft;
use crate::backend::server::{Document, Generation, Refusal, Rules, Server, Stored};
use crate::backend::{Error, ErrorKind, Kind, Patch, Preconditions, Propagation};
use crate::machine::Time;
use crate::{Key, Uid, Version};

pub(super) type Entry = (Key, Stored<Document>);

#[derive(Debug)]
pub(super) struct Table {
    pub(super) kind: Kind,
    pub(super) served: bool,
    pub(super) rules: Rules,
    pub(super) server: Server<Key, Document>,
    /// When each change in the server's history was made.
    pub(super) times: VecDeque<Instant>,
}

impl Table {
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            served: true,
            rules: Rules {
                generation: Generation::Content,
                ..Rules::default()
            },
            server: Server::default(),
            times: VecDeque::new(),
        }
    }

    pub(super) fn check_served(&self) -> Result<(), Error> {
        if self.served {
            return Ok(());
        }
        let message = format!("{} is not served", self.kind);
        Err(Error::new(ErrorKind::NotServed, message))
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<&Stored<Document>>, Error> {
        self.kind.validate(key)?;
        self.check_served()?;
        Ok(self.server.get(key))
    }

    /// At most `limit` of the selected objects after the key `after`, as they were at `version`.
    pub(super) fn list(
        &self,
        selector: &Selector,
        version: &Version,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<Entry>, Error> {
        self.check_served()?;
        let before_all = Key::new(selector.namespace.as_deref(), "");
        let start = Bound::Excluded(after.unwrap_or(&before_all));
        let objects = (self.server.list(version, start))
            .map_err(|refusal| self.refused(format_args!("at version {version}"), refusal))?;
        Ok(objects
            .take_while(|(key, _)| selector.covers(key))
            .filter(|(_, object)| selector.matches(&object.body))
            .take(limit)
            .map(|(key, object)| (key.clone(), object.clone()))
            .collect())
    }

    pub(super) fn create(&mut self, draft: Draft, number: u64, now: Time) -> Result<Entry, Error> {
        self.check_served()?;
        let Draft { mut key, mut json } = draft;
        if json["metadata"]["name"] != key.name() {
            key = Key::new(key.namespace(), &format!("{}{number:05x}", key.name()));
            json["metadata"]["name"] = key.name().into();
        }
        let document = Document::created(json, self.rules, now)
            .map_err(|problem| self.invalid(&key, &problem))?;
        let created = (self.server).create_as(key.clone(), Uid::from_number(number), document);
        let created = created.map_err(|refusal| self.refused(&key, refusal))?;
        Ok((key, created))
    }

    pub(super) fn patch(
        &mut self,
        key: &Key,
        preconditions: &Preconditions,
        patch: &Patch,
    ) -> Result<Stored<Document>, Error> {
        preconditions.validate(key)?;
        patch.validate(key)?;
        self.get(key)?;
        // On the wire, preconditions are these two fields of the patch.
        let in_patch = |field| patch.document()["metadata"][field].as_str();
        let mut preconditions = preconditions.clone();
        preconditions.uid = (preconditions.uid).or(in_patch("uid").map(Uid::from));
        preconditions.version =
            (preconditions.version).or(in_patch("resourceVersion").map(Version::from));
        let old = self.server.matching(key, &preconditions);
        let old = old.map_err(|refusal| self.refused(key, refusal))?;
        let new =
            (old.body.patched(patch, self.rules)).map_err(|problem| self.invalid(key, &problem))?;
        let updated = self.server.update(key, &preconditions, |body| *body = new);
        updated.map_err(|refusal| self.refused(key, refusal))
    }

    pub(super) fn delete(
        &mut self,
        key: &Key,
        preconditions: &Preconditions,
        propagation: Propagation,
        now: Time,
    ) -> Result<(), Error> {
        preconditions.validate(key)?;
        self.get(key)?;
        let prepare = |body: &mut Document| body.begin_deletion(propagation, now);
        let deleted = self.server.delete_with(key, preconditions, prepare);
        (deleted.map(drop)).map_err(|refusal| self.refused(key, refusal))
    }

    /// Keeps only the newest `limit` changes.
    pub(super) fn trim(&mut self, limit: usize) {
        let excess = self.times.len().saturating_sub(limit);
        self.times.drain(..excess);
        self.server.compact_oldest(excess);
    }

    pub(super) fn refused(&self, subject: impl Display, refusal: Refusal) -> Error {
        let (kind, problem) = match refusal {
            Refusal::NotFound => (ErrorKind::NotFound, "does not exist"),
            Refusal::AlreadyExists => (ErrorKind::AlreadyExists, "already exists"),
            Refusal::Conflict => (ErrorKind::Conflict, "has another UID or version"),
            Refusal::FinalizerTooLate => (
                ErrorKind::Invalid,
                "is being deleted, and takes no new finalizer",
            ),
            Refusal::Expired => (ErrorKind::Expired, "has been compacted away"),
            Refusal::VersionTooLarge => (ErrorKind::VersionTooLarge, "is ahead of the server"),
        };
        Error::new(kind, format!("{} {subject} {problem}", self.kind))
    }

    fn invalid(&self, key: &Key, problem: &str) -> Error {
        let message = format!("{} {key} is invalid: {problem}", self.kind);
        Error::new(ErrorKind::Invalid, message)
    }
}
