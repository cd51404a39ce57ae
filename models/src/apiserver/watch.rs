//! A watch is a cursor into the server's history, which its holder advances.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Value, json};
use tenure::Version;
use tenure::backend::server::Document;

use super::catalog::Id;
use super::json::Json;
use super::read::{MATCH, named_version};
use super::request::Request;
use super::state::Core;
use super::status::{Problem, Result, encode, status};
use super::view::View;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub(crate) kind: EventKind,
    pub(crate) id: Option<Id>,
    pub(crate) revision: u64,
    /// It shows the state at the start of the watch, and no change.
    pub(crate) initial: bool,
    /// JSON, and the end of the line.
    pub(crate) line: Bytes,
}

#[derive(Clone, Debug)]
pub(crate) struct Watch {
    view: Arc<View>,
    initial: VecDeque<(Id, Document)>,
    /// A streaming list is yet to send the bookmark that ends its initial events.
    owes_bookmark: bool,
    allows_bookmarks: bool,
    /// Every change up to this revision has been sent.
    cursor: u64,
    has_failed: bool,
}

/// The next change that a watch selects.
enum Upcoming<'a> {
    Change(EventKind, &'a Id, u64, &'a Document),
    Expired,
}

impl Watch {
    /// Opens a watch. One that begins with the present state takes that from the revision `at`.
    pub(super) fn open(core: &Core, view: View, request: &Request, at: u64) -> Result<Self> {
        let version = named_version(request)?.filter(|version| *version > 0);
        let is_streaming = request.parameter("sendInitialEvents").is_some();
        if request.parameter(MATCH) != is_streaming.then_some("NotOlderThan") {
            let message = format!("sendInitialEvents and {MATCH}=NotOlderThan need each other");
            return Err(Problem::new(422, "Invalid", message));
        }
        let sends_state = match is_streaming {
            true => request.flag("sendInitialEvents"),
            false => version.is_none(),
        };
        let mut initial = VecDeque::new();
        if sends_state {
            core.reached(&view, request)?;
            let selected = core.selected(&view, at, &view.start)?;
            initial.extend(selected.map(|(id, document)| (id.clone(), document.clone())));
        }
        let allows_bookmarks = request.flag("allowWatchBookmarks");
        Ok(Self {
            view: Arc::new(view),
            initial,
            owes_bookmark: is_streaming && sends_state && allows_bookmarks,
            allows_bookmarks,
            cursor: version.filter(|_| !sends_state).unwrap_or(at),
            has_failed: false,
        })
    }

    fn upcoming<'a>(&self, core: &'a Core) -> Option<Upcoming<'a>> {
        if self.cursor >= core.revision() {
            return None;
        }
        let Ok(changes) = core.store.changes_after(&Version::from_number(self.cursor)) else {
            return Some(Upcoming::Expired);
        };
        let mut changes = changes.filter(|change| change.key.is_under(&self.view.start));
        changes.find_map(|change| {
            let [before, after] = [&change.before, &change.after].map(|object| {
                let document = object.as_ref().map(|object| &object.body.0);
                document.filter(|document| self.view.selects(document))
            });
            let (kind, document) = match (before, after) {
                (None, after) => (EventKind::Added, after?),
                (Some(_), Some(after)) => (EventKind::Modified, after),
                (Some(before), None) => (EventKind::Deleted, before),
            };
            Some(Upcoming::Change(
                kind,
                &change.key,
                change.version.number()?,
                document,
            ))
        })
    }

    /// Whether [`Watch::next`] would give an event.
    pub(crate) fn is_ready(&self, core: &Core) -> bool {
        !self.has_failed
            && (!self.initial.is_empty() || self.owes_bookmark || self.upcoming(core).is_some())
    }

    pub(crate) fn peek(&self, core: &Core) -> Option<Event> {
        let event = |kind, id: Option<&Id>, revision, object: &Value| Event {
            kind,
            id: id.cloned(),
            revision,
            initial: !self.initial.is_empty() || self.owes_bookmark,
            line: line(kind, object),
        };
        if self.has_failed {
            return None;
        }
        if let Some((id, document)) = self.initial.front() {
            let object = self.view.show(document.value());
            return Some(event(EventKind::Added, Some(id), self.cursor, &object));
        }
        if self.owes_bookmark {
            let mut bookmark = self.marker(self.cursor);
            bookmark["metadata"]["annotations"] = json!({"k8s.io/initial-events-end": "true"});
            return Some(event(EventKind::Bookmark, None, self.cursor, &bookmark));
        }
        Some(match self.upcoming(core)? {
            Upcoming::Expired => event(EventKind::Error, None, self.cursor, &self.expiry()),
            Upcoming::Change(kind, id, revision, document) => {
                let mut object = self.view.show(document.value());
                if kind == EventKind::Deleted {
                    (object.to_mut()).put("metadata.resourceVersion", revision.to_string());
                }
                event(kind, Some(id), revision, &object)
            }
        })
    }

    pub(crate) fn next(&mut self, core: &Core) -> Option<Event> {
        let Some(event) = self.peek(core) else {
            self.cursor = self.cursor.max(core.revision());
            return None;
        };
        if event.initial && self.initial.pop_front().is_none() {
            self.owes_bookmark = false;
        }
        self.cursor = event.revision;
        self.has_failed = event.kind == EventKind::Error;
        Some(event)
    }

    /// A bookmark for as far as the watch has come, if the client allows one.
    pub(crate) fn bookmark(&self, core: &Core) -> Option<Bytes> {
        let is_started = self.initial.is_empty() && !self.owes_bookmark;
        let revision = match self.is_ready(core) {
            true => self.cursor,
            false => self.cursor.max(core.revision()),
        };
        (self.allows_bookmarks && is_started && !self.has_failed)
            .then(|| line(EventKind::Bookmark, &self.marker(revision)))
    }

    /// Whether it starts from a version, and needs the change of this revision or an earlier one.
    #[cfg(feature = "simulation")]
    pub(crate) fn resumes_before(&self, revision: u64) -> bool {
        self.initial.is_empty() && !self.owes_bookmark && self.cursor < revision
    }

    /// Ends the watch, and gives the line that says 410.
    pub(crate) fn expire(&mut self) -> Bytes {
        self.has_failed = true;
        line(EventKind::Error, &self.expiry())
    }

    /// Whether the server would close the stream now.
    pub(crate) fn has_ended(&self, core: &Core) -> bool {
        let resource = &self.view.resource;
        let is_gone = || {
            let served = core
                .catalog
                .find_kind(&resource.api_version, resource.kind());
            served.is_none_or(|served| !Arc::ptr_eq(served, resource))
        };
        self.has_failed || (resource.definition().is_some() && is_gone() && !self.is_ready(core))
    }

    fn marker(&self, revision: u64) -> Value {
        let (api_version, kind) = self.view.type_names();
        let metadata = json!({"resourceVersion": revision.to_string()});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    fn expiry(&self) -> Value {
        let message = format!("too old resource version: {}", self.cursor);
        status(410, "Expired", &message)
    }
}

fn line(kind: EventKind, object: &Value) -> Bytes {
    #[derive(Serialize)]
    struct Line<'a> {
        r#type: EventKind,
        object: &'a Value,
    }
    let mut line = encode(&Line {
        r#type: kind,
        object,
    });
    line.push(b'\n');
    line.into()
}
