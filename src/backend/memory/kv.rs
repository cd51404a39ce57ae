use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::watch::sleep_until;
use super::{Faults, Requests, Verb, wire};
use crate::Clock;
use crate::backend::kv::server::{Refusal, Server};
use crate::backend::kv::{Entry, LeaseId, Reply, Revision, Store, Txn, Write};
use crate::backend::{Error, ErrorKind, Kind};
use crate::sync::Monitor;

type Rules = Server<Vec<u8>, Vec<u8>>;
type Observer = Box<dyn FnMut(&Rules, Option<&Txn>) + Send>;

/// One connection to an etcd in this process. Its leases follow tokio's clock.
///
/// A clone shares the connection, with its faults and its counts. [`KvStore::connect`] opens
/// another. Faults are aimed by these verbs:
///
/// | verb | request |
/// | --- | --- |
/// | [`Create`](Verb::Create) | a transaction that puts a key under a lease, as taking a lock does |
/// | [`Patch`](Verb::Patch) | one that puts other keys |
/// | [`Delete`](Verb::Delete) | one that only deletes |
/// | [`Get`](Verb::Get) | one that only reads |
/// | [`List`](Verb::List) | the keys under a prefix or a lease |
/// | [`Watch`](Verb::Watch) | a wait for a deletion |
/// | [`Grant`](Verb::Grant), [`Renew`](Verb::Renew), [`Revoke`](Verb::Revoke) | a lease |
#[derive(Clone)]
pub struct KvStore {
    world: Arc<Monitor<World>>,
    connection: Arc<Monitor<Connection>>,
    /// What the connection's counts and messages call its requests' target.
    kind: Kind,
    clock: Clock,
}

#[derive(Default)]
struct World {
    server: Rules,
    /// Each lease's time, and when it ends. It is ended by the first request or watch to notice.
    leases: BTreeMap<LeaseId, (Duration, Option<Instant>)>,
    granted: u64,
    observers: Vec<Observer>,
}

impl KvStore {
    /// An empty store. Its clock starts at the present second, and then follows tokio's.
    pub fn new() -> Self {
        Self {
            world: Arc::default(),
            connection: Arc::default(),
            kind: Kind::cluster("etcd", "keys"),
            clock: Clock::starting_at(Clock::system().now().whole_seconds()),
        }
    }

    /// Another connection to the same keys, with faults and counts of its own.
    #[must_use]
    pub fn connect(&self) -> Self {
        Self {
            connection: Arc::default(),
            ..self.clone()
        }
    }

    /// The faults of this connection.
    pub fn faults(&self) -> Faults {
        Faults::new(Arc::clone(&self.connection), None)
    }

    /// The requests sent on this connection so far.
    pub fn requests(&self) -> Requests {
        self.connection.read(|connection| connection.requests(None))
    }

    /// The entries under a prefix, for a test's assertions. No fault affects this.
    pub fn entries(&self, prefix: impl AsRef<[u8]>) -> Vec<Entry> {
        let prefix = prefix.as_ref().to_vec();
        self.access(None, |world| world.server.list(&prefix).cloned().collect())
    }

    /// Ends a lease now, as if its time had run out.
    pub fn expire(&self, lease: LeaseId) {
        self.access(None, |world| world.end(lease).ok());
    }

    /// Forgets all history. A watch that is opened at an earlier revision fails with
    /// [`Expired`](ErrorKind::Expired).
    pub fn compact(&self) {
        self.access(None, |world| world.server.compact());
    }

    /// Shows `observer` the store as each request finds it, with the transaction if it is one.
    #[doc(hidden)]
    pub fn observe(&self, observer: impl FnMut(&Rules, Option<&Txn>) + Send + 'static) {
        self.world
            .update(|world| world.observers.push(Box::new(observer)));
    }

    fn access<T>(&self, txn: Option<&Txn>, serve: impl FnOnce(&mut World) -> T) -> T {
        self.world.update(|world| {
            world.end_overdue_leases();
            (world.observers.iter_mut()).for_each(|observer| observer(&world.server, txn));
            serve(world)
        })
    }

    async fn send<T: Send + 'static>(
        &self,
        verb: Verb,
        serve: impl FnOnce(&mut World) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Error> {
        let serve = move |store: &Self| store.access(None, serve).map_err(refused);
        wire::send(&self.connection, &self.kind, verb, self, serve).await
    }

    /// Waits for the deletion at the server.
    async fn happened(&self, key: &Vec<u8>, seen: Revision) {
        let lease_end = |world: &mut World| {
            let lease = world.server.get(key)?.lease?;
            world.leases.get(&lease)?.1
        };
        loop {
            let end = self.access(None, lease_end);
            let changed = self.world.wait(|world| {
                let deleted = world.server.deleted_since(key, seen);
                (deleted || lease_end(world) != end).then_some(deleted)
            });
            tokio::select! {
                biased;
                deleted = changed => if deleted { return },
                () = sleep_until(end) => {}
            }
        }
    }

    /// Waits until what the server sends now is as old as the connection's lag.
    async fn arrival(&self) {
        let sent = Instant::now();
        loop {
            let lag = self.connection.read(|link| link.weather(&self.kind).lag);
            let differs =
                |link: &mut Connection| (link.weather(&self.kind).lag != lag).then_some(());
            tokio::select! {
                biased;
                () = self.connection.wait(differs) => {}
                () = sleep(lag.saturating_sub(sent.elapsed())) => return,
            }
        }
    }
}

impl World {
    fn end(&mut self, lease: LeaseId) -> Result<(), Refusal> {
        self.leases.remove(&lease);
        self.server.revoke(lease)
    }

    fn end_overdue_leases(&mut self) {
        let now = Instant::now();
        self.leases.retain(|lease, (_, end)| {
            let overdue = end.is_some_and(|end| end <= now);
            !(overdue && self.server.revoke(*lease).is_ok())
        });
    }
}

impl Store for KvStore {
    async fn txn(&self, txn: Txn) -> Result<Reply, Error> {
        let verbs = txn.writes.iter().map(|write| match write {
            Write::Put(.., Some(_)) => Verb::Create,
            Write::Put(.., None) => Verb::Patch,
            Write::Delete(_) => Verb::Delete,
        });
        let verb = verbs.min().unwrap_or(Verb::Get);
        let serve = move |store: &Self| {
            let reply = store.access(Some(&txn), |world| world.server.txn(&txn));
            reply.map_err(refused)
        };
        wire::send(&self.connection, &self.kind, verb, self, serve).await
    }

    async fn list(&self, prefix: &[u8]) -> Result<Vec<Entry>, Error> {
        let prefix = prefix.to_vec();
        let list = move |world: &mut World| Ok(world.server.list(&prefix).cloned().collect());
        self.send(Verb::List, list).await
    }

    async fn deleted(&self, key: &[u8], seen: Revision) -> Result<(), Error> {
        let cuts = self.connection.read(|link| link.weather(&self.kind).cuts);
        let open = move |world: &mut World| world.server.open_watch(seen);
        self.send(Verb::Watch, open).await?;
        let cut = |link: &mut Connection| (link.weather(&self.kind).cuts != cuts).then_some(());
        let event = async {
            self.happened(&key.to_vec(), seen).await;
            self.arrival().await;
            !self
                .connection
                .update(|link| link.cuts_by_chance(&self.kind))
        };
        let arrived = tokio::select! {
            biased;
            () = self.connection.wait(cut) => false,
            arrived = event => arrived,
        };
        let was_cut = || Error::new(ErrorKind::Unknown, "the watch was cut (injected)");
        arrived.then_some(()).ok_or_else(was_cut)
    }

    async fn grant(&self, ttl: Duration) -> Result<LeaseId, Error> {
        let grant = move |world: &mut World| {
            world.granted += 1;
            let lease = LeaseId::new(world.granted);
            world.server.grant(lease);
            world
                .leases
                .insert(lease, (ttl, Instant::now().checked_add(ttl)));
            Ok(lease)
        };
        self.send(Verb::Grant, grant).await
    }

    async fn renew(&self, lease: LeaseId) -> Result<(), Error> {
        let renew = move |world: &mut World| {
            let (ttl, end) = world.leases.get_mut(&lease).ok_or(Refusal::NoLease)?;
            *end = Instant::now().checked_add(*ttl);
            Ok(())
        };
        self.send(Verb::Renew, renew).await
    }

    async fn revoke(&self, lease: LeaseId) -> Result<(), Error> {
        self.send(Verb::Revoke, move |world| world.end(lease)).await
    }

    async fn leased_keys(&self, lease: LeaseId) -> Result<Vec<Vec<u8>>, Error> {
        (self.send(Verb::List, move |world| world.server.leased_keys(lease))).await
    }

    fn clock(&self) -> Clock {
        self.clock
    }
}

impl Default for KvStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for KvStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let revision = self.world.read(|world| world.server.revision());
        (f.debug_struct("KvStore").field("revision", &revision)).finish_non_exhaustive()
    }
}

fn refused(refusal: Refusal) -> Error {
    let kind = match refusal {
        Refusal::NoLease => ErrorKind::NotFound,
        Refusal::DuplicateKey | Refusal::TooLarge => ErrorKind::Invalid,
        Refusal::Compacted => ErrorKind::Expired,
    };
    Error::new(kind, refusal.to_string())
}
