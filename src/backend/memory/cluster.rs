use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::connection::Connection;
use super::table::Table;
use super::{Api, Change, Direct, Faults, Requests};
use crate::Clock;
use crate::backend::Kind;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::sync::{Monitor, Mutex};

const DEFAULT_HISTORY_LIMIT: usize = 100_000;

/// One connection to an API server in this process.
///
/// A clone shares the connection, with its faults and its counts. [`Cluster::connect`] opens another.
#[derive(Clone)]
pub struct Cluster {
    pub(super) world: Arc<World>,
    pub(super) connection: Arc<Monitor<Connection>>,
    pub(super) clock: Clock,
}

/// What all connections share.
pub(super) struct World {
    pub(super) clock: Clock,
    pub(super) streaming_lists: AtomicBool,
    /// Counts the changes to the kinds that are served.
    pub(super) kind_changes: Monitor<u64>,
    tables: Mutex<BTreeMap<Kind, Arc<Monitor<Table>>>>,
    /// Held from before a write until it has been observed, so that observers see one order.
    writer: Mutex<Writer>,
}

type Observer = Box<dyn FnMut(&Change) + Send>;

struct Writer {
    observers: Vec<Observer>,
    history_limit: usize,
    writes: u64,
}

impl Cluster {
    /// An empty cluster. Its clock starts at the present second, and then follows tokio's.
    pub fn new() -> Self {
        let clock = Clock::starting_at(Clock::system().now().whole_seconds());
        let world = World {
            clock,
            streaming_lists: AtomicBool::new(true),
            kind_changes: Monitor::default(),
            tables: Mutex::default(),
            writer: Mutex::new(Writer {
                observers: Vec::new(),
                history_limit: DEFAULT_HISTORY_LIMIT,
                writes: 0,
            }),
        };
        Self {
            world: Arc::new(world),
            connection: Arc::default(),
            clock,
        }
    }

    /// Another connection to the same objects, with faults and counts of its own.
    #[must_use]
    pub fn connect(&self) -> Self {
        Self {
            connection: Arc::default(),
            ..self.clone()
        }
    }

    /// Gives the users of this handle a clock that differs from the server's.
    #[must_use]
    pub fn with_clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// The clock that this handle's users read.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The objects of a kind, in all namespaces, as values of `K`. This adds a kind that the cluster
    /// has never had, but not one that was removed.
    pub fn api<K>(&self, kind: &Kind) -> Api<K> {
        Api::new(Direct::new(self.clone(), kind.clone(), self.table(kind)))
    }

    /// Serves a kind, as creating its CRD does.
    pub fn add_kind(&self, kind: &Kind) {
        self.table(kind).update(|table| table.served = true);
        self.world.kind_changes.update(|count| *count += 1);
    }

    /// Gives a kind a status subresource, as `subresources.status` in its CRD does. From then on
    /// only [`Patch::status`](crate::backend::Patch::status) writes `status`: a create or a merge
    /// patch ignores it.
    pub fn separate_status(&self, kind: &Kind) {
        (self.table(kind)).update(|table| table.rules.separate_status = true);
    }

    /// Stops serving a kind and removes its objects, whatever their finalizers. Requests for it then
    /// fail with [`NotServed`](crate::backend::ErrorKind::NotServed).
    pub fn remove_kind(&self, kind: &Kind) {
        self.world.write(&self.table(kind), |table, _| {
            table.served = false;
            table.server.remove_all();
        });
        self.world.kind_changes.update(|count| *count += 1);
    }

    /// The kinds that are served, in order. Faults do not affect this.
    pub fn kinds(&self) -> Vec<Kind> {
        let tables = self.world.tables.lock();
        let served = (tables.iter()).filter(|(_, table)| table.read(|table| table.served));
        served.map(|(kind, _)| kind.clone()).collect()
    }

    /// The faults of this connection, for all kinds.
    pub fn faults(&self) -> Faults {
        Faults::new(Arc::clone(&self.connection), None)
    }

    /// The requests sent on this connection so far.
    pub fn requests(&self) -> Requests {
        self.connection.read(|connection| connection.requests(None))
    }

    /// Forgets all history. Every watch and paged list that is behind fails with
    /// [`Expired`](crate::backend::ErrorKind::Expired).
    pub fn compact(&self) {
        for table in self.world.tables.lock().values() {
            table.update(|table| table.trim(0));
        }
    }

    /// Sets how many changes each kind remembers, from its next write on. The default is 100,000.
    pub fn set_history_limit(&self, changes: usize) {
        self.world.writer.lock().history_limit = changes;
    }

    /// Sets whether the server offers streaming lists. By default it does.
    pub fn set_streaming_lists(&self, offered: bool) {
        self.world.streaming_lists.store(offered, Ordering::Relaxed);
    }

    /// Calls `observer` with every change from now on, of any kind and by any connection, in order.
    ///
    /// It runs within the write, before the next can begin. So it may read the cluster through
    /// [`Direct`], and must not write to it or configure it. Its panic unwinds into the writer, which
    /// may be a background task: record what is wrong, and assert in the test.
    pub fn on_change(&self, observer: impl FnMut(&Change) + Send + 'static) {
        self.world.writer.lock().observers.push(Box::new(observer));
    }

    fn table(&self, kind: &Kind) -> Arc<Monitor<Table>> {
        let new = || {
            self.world.kind_changes.update(|count| *count += 1);
            Arc::new(Monitor::new(Table::new(kind.clone())))
        };
        let mut tables = self.world.tables.lock();
        Arc::clone(tables.entry(kind.clone()).or_insert_with(new))
    }
}

impl World {
    /// Runs `write` with a number that no other write gets, and publishes what it changed.
    pub(super) fn write<R>(
        &self,
        table: &Monitor<Table>,
        write: impl FnOnce(&mut Table, u64) -> R,
    ) -> R {
        let mut writer = self.writer.lock();
        writer.writes += 1;
        let mut changes = Vec::new();
        let result = table.update(|table| {
            let result = write(table, writer.writes);
            let history = table.server.history();
            if !writer.observers.is_empty() {
                changes.extend(history.range(table.times.len()..).map(|change| Change {
                    kind: table.kind.clone(),
                    change: change.clone(),
                }));
            }
            table.times.resize(history.len(), Instant::now());
            table.trim(writer.history_limit);
            result
        });
        for change in &changes {
            (writer.observers.iter_mut()).for_each(|observer| observer(change));
        }
        result
    }
}

impl Default for Cluster {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Cluster").field("kinds", &self.kinds())).finish_non_exhaustive()
    }
}
