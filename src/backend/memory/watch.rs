//! A watch is a cursor into its kind's history, so one that is not read holds nothing.

use std::future::pending;

use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::Direct;
use super::connection::Weather;
use super::selector::Selector;
use super::table::{Entry, Table};
use crate::backend::server::{Body, Change, Document, Stored, decode};
use crate::backend::{Error, ErrorKind, Watch, WatchEvent, WatchRequest};
use crate::sync::atomic::Ordering;
use crate::{Key, Object, Version};

struct Watcher<K> {
    direct: Direct<K>,
    selector: Selector,
    cursor: Version,
    /// What is left of a streaming list.
    listing: Option<std::vec::IntoIter<Entry>>,
    opened: Instant,
    ends: Option<Instant>,
    cuts: u64,
    /// Whether the cursor is past the last event sent, so that a closing bookmark is of use.
    skipped: bool,
    ended: bool,
}

/// What the server sends next.
enum Next {
    Listed,
    Change(Box<Change<Key, Document>>),
    End,
}

pub(super) fn open<K: Object + DeserializeOwned>(
    direct: &Direct<K>,
    request: WatchRequest,
) -> Result<Watch<K>, Error> {
    let selector = direct.scope.parse()?;
    let cluster = &direct.cluster;
    let (cursor, listing) = direct.table.read(|table| {
        table.check_served()?;
        if let Some(version) = request.after {
            return Ok((version, None));
        }
        if !cluster.world.streaming_lists.load(Ordering::Relaxed) {
            let message = format!("{} has no streaming lists", table.kind);
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        let version = table.server.version();
        let entries = table.list(&selector, &version, None, usize::MAX)?;
        Ok((version, Some(entries.into_iter())))
    })?;
    let opened = Instant::now();
    let watcher = Watcher {
        direct: direct.clone(),
        selector,
        cursor,
        listing,
        opened,
        ends: opened.checked_add(request.timeout),
        cuts: (cluster.connection).read(|connection| connection.weather(&direct.kind).cuts),
        skipped: false,
        ended: false,
    };
    let events = futures_util::stream::try_unfold(watcher, |mut watcher| async move {
        Ok(watcher.event().await?.map(|event| (event, watcher)))
    });
    Ok(Box::pin(futures_util::StreamExt::fuse(events)))
}

impl<K: DeserializeOwned> Watcher<K> {
    async fn event(&mut self) -> Result<Option<WatchEvent<K>>, Error> {
        loop {
            tokio::task::coop::consume_budget().await;
            if self.ended {
                return Ok(None);
            }
            let event = match self.arrival().await? {
                Next::Listed => Some(self.listed()),
                Next::Change(change) => self.changed(*change)?,
                Next::End => {
                    self.ended = true;
                    self.skipped
                        .then(|| WatchEvent::Bookmark(self.cursor.clone()))
                }
            };
            if event.is_some() {
                return Ok(event);
            }
        }
    }

    /// Waits until the next thing that the server sends has come through the connection.
    async fn arrival(&self) -> Result<Next, Error> {
        let Direct {
            cluster,
            kind,
            table,
            ..
        } = &self.direct;
        loop {
            let weather = cluster.connection.read(|link| link.weather(kind));
            if weather.cuts != self.cuts || weather.disconnected {
                return Err(self.cut());
            }
            let (next, sent) = table.read(|table| self.peek(table))?;
            let due = sent.and_then(|sent| sent.checked_add(weather.lag));
            if due.is_some_and(|due| due <= Instant::now()) {
                return Ok(next);
            }
            let differs = |now: Weather| (now != weather).then_some(());
            let overtaken = |table: &mut Table| match self.peek(table) {
                Ok((_, now)) if now == sent => None,
                _ => Some(()),
            };
            tokio::select! {
                biased;
                () = cluster.connection.wait(|link| differs(link.weather(kind))) => {}
                () = table.wait(overtaken) => {}
                () = sleep_until(due) => {}
            }
        }
    }

    /// What the server sends next if nothing else happens, and when.
    fn peek(&self, table: &Table) -> Result<(Next, Option<Instant>), Error> {
        if self.listing.is_some() {
            return Ok((Next::Listed, Some(self.opened)));
        }
        // A real server does not refuse a version that is ahead of it: it stays silent.
        if self.cursor > table.server.version() {
            return table.check_served().map(|()| (Next::End, self.ends));
        }
        let mut changes = table
            .server
            .changes_after(&self.cursor)
            .map_err(|refusal| {
                table.refused(format_args!("at version {}", self.cursor), refusal)
            })?;
        let behind = changes.size_hint().0;
        let Some(change) = changes.next() else {
            return table.check_served().map(|()| (Next::End, self.ends));
        };
        let made = table.times[table.times.len() - behind];
        if self.ends.is_some_and(|ends| made > ends) {
            return Ok((Next::End, self.ends));
        }
        Ok((Next::Change(Box::new(change.clone())), Some(made)))
    }

    fn listed(&mut self) -> WatchEvent<K> {
        if let Some((key, object)) = self.listing.as_mut().and_then(Iterator::next) {
            return WatchEvent::Applied(decode(&key, &object));
        }
        self.listing = None;
        WatchEvent::ListEnd(self.cursor.clone())
    }

    fn changed(&mut self, change: Change<Key, Document>) -> Result<Option<WatchEvent<K>>, Error> {
        let Direct { cluster, kind, .. } = &self.direct;
        let Change {
            key,
            version,
            before,
            after,
        } = change;
        self.cursor = version.clone();
        let selected = |object: &Stored<Document>| {
            self.selector.covers(&key) && self.selector.matches(&object.body)
        };
        let event = match (before.filter(selected), after.filter(selected)) {
            (_, Some(object)) => WatchEvent::Applied(decode(&key, &object)),
            (Some(mut last), None) => {
                last.body.stamp(&last.uid, &version);
                last.version = version;
                WatchEvent::Deleted(decode(&key, &last))
            }
            (None, None) => {
                self.skipped = true;
                return Ok(None);
            }
        };
        self.skipped = false;
        if cluster.connection.update(|link| link.cuts_by_chance(kind)) {
            return Err(self.cut());
        }
        Ok(Some(event))
    }

    fn cut(&self) -> Error {
        let message = format!("the watch of {} was cut (injected)", self.direct.kind);
        Error::new(ErrorKind::Unknown, message)
    }
}

pub(super) async fn sleep_until(due: Option<Instant>) {
    match due {
        Some(due) => tokio::time::sleep_until(due).await,
        None => pending().await,
    }
}
