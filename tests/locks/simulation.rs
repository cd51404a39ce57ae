//! The real drivers under random faults, crashes and cancellations, at sizes past the models'.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use tenure::backend::kv::server::Server;
use tenure::backend::kv::{Compare, Entry, Revision, Txn, Write};
use tenure::backend::memory::KvStore;
use tenure::locks::{Batch, Collector, Config, Error, Locker};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

const NAMES: usize = 50;
const ACTORS: usize = 5;
const MAX_HOLD: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
enum Event {
    /// It pauses between its read and its write, and is cancelled when its patience runs out.
    Allocate {
        name: usize,
        pause: Duration,
        patience: Duration,
    },
    Crash,
    Disconnect,
    Reconnect,
    Expire,
    Compact,
    /// Another kind of client leaks a lock. It happens only if something collects.
    Leak(usize),
}

#[derive(Clone, Debug)]
struct Schedule {
    seed: u64,
    collectors: usize,
    /// A delay, an actor, and what then happens to it.
    events: Vec<(Duration, usize, Event)>,
}

fn schedules() -> impl Strategy<Value = Schedule> {
    let up_to = |millis: u64| (0..millis).prop_map(Duration::from_millis);
    let name = || prop_oneof![0..5usize, 0..NAMES];
    let pause = prop_oneof![3 => up_to(500), 1 => up_to(60_000)];
    let patience = prop_oneof![up_to(300), up_to(20_000), Just(LONG), Just(LONG)];
    let event = prop_oneof![
        40 => (name(), pause, patience).prop_map(|(name, pause, patience)| Event::Allocate { name, pause, patience }),
        1 => Just(Event::Crash),
        1 => Just(Event::Disconnect),
        4 => Just(Event::Reconnect),
        1 => Just(Event::Expire),
        1 => Just(Event::Compact),
        1 => name().prop_map(Event::Leak),
    ];
    let events = prop::collection::vec((up_to(2000), 0..ACTORS, event), 0..250);
    (any::<u64>(), 0..3usize, events).prop_map(|(seed, collectors, events)| Schedule {
        seed,
        collectors,
        events,
    })
}

/// Every fifth name lies under the one before it.
fn lock_name(name: usize) -> String {
    match name % 5 {
        4 => format!("locks/{}/inner", name - 1),
        _ => format!("locks/{name}"),
    }
}

/// Judges each transaction by what the store really holds.
#[derive(Default)]
struct Referee {
    owning_since: BTreeMap<Revision, Instant>,
    held: BTreeSet<Vec<u8>>,
    /// What callers were told the ID of each name is.
    answers: BTreeMap<usize, BTreeSet<Vec<u8>>>,
    violations: Vec<String>,
    seen: BTreeSet<&'static str>,
}

type Shared = Arc<Mutex<Referee>>;

impl Referee {
    fn observe(&mut self, store: &Server<Vec<u8>, Vec<u8>>, txn: Option<&Txn>) {
        let owns = |entry: &&Entry| {
            let queue = &entry.key[..=entry.key.iter().rposition(|byte| *byte == b'/').unwrap()];
            store
                .list(&queue.to_vec())
                .all(|other| other.created >= entry.created)
        };
        let owners: Vec<_> = store.list(&"locks/".into()).filter(owns).collect();
        for owner in &owners {
            self.owning_since
                .entry(owner.created)
                .or_insert_with(Instant::now);
        }
        let Some(txn) = txn.filter(|txn| !txn.writes.is_empty()) else {
            return;
        };
        let lands = store.clone().txn(txn).is_ok_and(|reply| reply.succeeded);
        let is_break = matches!(txn.when[..], [Compare::Modified(..)]);
        match (&txn.writes[..], lands) {
            ([Write::Put(_, token, None), Write::Put(published, ..)], true) => {
                self.seen.insert("a write lands");
                let is_writer = |owner: &&Entry| owner.created.to_string().as_bytes() == token;
                self.require(owners.iter().any(is_writer), "fenced", published);
                self.require(
                    store.get(published).is_none(),
                    "no double create",
                    published,
                );
            }
            ([Write::Put(.., None), ..], false) => _ = self.seen.insert("a write is refused"),
            ([Write::Delete(key)], true) if is_break => {
                self.seen.insert("a lock is broken");
                let since = store
                    .get(key)
                    .and_then(|entry| self.owning_since.get(&entry.created));
                let is_stale = since.is_some_and(|since| since.elapsed() >= MAX_HOLD);
                self.require(is_stale, "only the stale one", key);
            }
            ([Write::Delete(key)], true) => {
                self.seen.insert(if txn.when.is_empty() {
                    "a stray key is removed"
                } else {
                    "an unlock lands"
                });
                self.require(!self.held.contains(key), "only the stale one", key);
            }
            _ => {}
        }
    }

    fn require(&mut self, holds: bool, property: &str, key: &[u8]) {
        if !holds {
            self.violations
                .push(format!("{property}: {}", key.escape_ascii()));
        }
    }
}

/// Tells the referee that a key is held, until it is dropped.
struct Holding(Shared, Vec<u8>);

impl Drop for Holding {
    fn drop(&mut self) {
        self.0.lock().unwrap().held.remove(&self.1);
    }
}

/// The documented allocation. It draws from few IDs, so that names collide on them.
async fn allocate(
    locker: &Locker<KvStore>,
    name: usize,
    pause: Duration,
    referee: &Shared,
) -> Result<Vec<u8>, Error> {
    let mut guard = locker.lock(lock_name(name), LONG * 10).await?;
    referee.lock().unwrap().held.insert(guard.key().into());
    let _holding = Holding(Arc::clone(referee), guard.key().into());
    let published = format!("id-of/{name}");
    let found = guard.get(&*published).await?;
    sleep(pause).await;
    if let Some(id) = found {
        return Ok(id);
    }
    for id in guard.token().get() % 64.. {
        let batch = Batch::new().create(format!("taken/{id}"), guard.token().to_string());
        match guard.write(batch.put(&*published, id.to_string())).await {
            Err(Error::Exists) => {}
            result => return result.map(|()| id.to_string().into()),
        }
    }
    unreachable!("some ID is free")
}

struct Actor {
    locker: Locker<KvStore>,
    link: KvStore,
    tasks: JoinSet<()>,
}

fn make_flaky(link: &KvStore, seed: u64) {
    link.faults().heal();
    link.faults().set_latency(Duration::from_millis(40));
    link.faults().randomize(seed, 0.15, seconds(30));
}

impl Actor {
    fn start(store: &KvStore, seed: u64) -> Self {
        let (locker, link) = client(store, "actor");
        make_flaky(&link, seed);
        Self {
            locker,
            link,
            tasks: JoinSet::new(),
        }
    }

    fn allocate(&mut self, name: usize, pause: Duration, patience: Duration, referee: Shared) {
        let locker = self.locker.clone();
        self.tasks.spawn(async move {
            let result = timeout(patience, allocate(&locker, name, pause, &referee)).await;
            let mut referee = referee.lock().unwrap();
            match result {
                Ok(Ok(id)) => _ = referee.answers.entry(name).or_default().insert(id),
                Ok(Err(_)) => {}
                Err(_) => referee.require(patience < LONG, "no leak", lock_name(name).as_bytes()),
            }
        });
    }
}

async fn run(schedule: Schedule) -> Result<BTreeSet<&'static str>, TestCaseError> {
    fastrand::seed(schedule.seed);
    let (store, referee) = (KvStore::new(), Shared::default());
    let observer = Arc::clone(&referee);
    store.observe(move |store, txn| observer.lock().unwrap().observe(store, txn));
    let seed = || fastrand::u64(..);
    let mut actors: Vec<_> = (0..ACTORS).map(|_| Actor::start(&store, seed())).collect();
    let collector = |_| {
        let (link, config) = (store.connect(), Config::default().with_max_hold(MAX_HOLD));
        make_flaky(&link, seed());
        Collector::builder(link, "locks/")
            .config(config)
            .start()
            .unwrap()
    };
    let collectors: Vec<_> = (0..schedule.collectors).map(collector).collect();

    for (delay, index, event) in schedule.events {
        sleep(delay).await;
        let actor = &mut actors[index];
        match event {
            Event::Allocate {
                name,
                pause,
                patience,
            } => actor.allocate(name, pause, patience, Arc::clone(&referee)),
            Event::Crash => {
                actor.link.faults().disconnect();
                *actor = Actor::start(&store, seed());
            }
            Event::Disconnect => actor.link.faults().disconnect(),
            Event::Reconnect => make_flaky(&actor.link, seed()),
            Event::Expire => {
                let lease = fastrand::choice(store.entries("locks/")).and_then(|entry| entry.lease);
                lease.into_iter().for_each(|lease| store.expire(lease));
            }
            Event::Compact => store.compact(),
            Event::Leak(name) if !collectors.is_empty() => _ = leak(&store, &lock_name(name)).await,
            Event::Leak(_) => {}
        }
    }

    actors.iter().for_each(|actor| actor.link.faults().heal());
    for actor in &mut actors {
        std::mem::take(&mut actor.tasks).join_all().await;
    }
    // The lockers still renew their leases, so a key that they forgot would stay.
    pass(400).await;
    prop_assert_eq!(keys(&store, "locks/"), [""; 0], "no leak");
    let published = store.entries("id-of/");
    let referee = std::mem::take(&mut *referee.lock().unwrap());
    prop_assert_eq!(referee.violations, [""; 0]);
    prop_assert!(
        referee.answers.values().all(|ids| ids.len() == 1),
        "no double create"
    );
    let ids: BTreeSet<_> = published.iter().map(|entry| &entry.value).collect();
    prop_assert_eq!(ids.len(), published.len(), "two names share an ID");
    Ok(referee.seen)
}

#[test]
fn the_four_properties_hold() {
    let config = ProptestConfig {
        cases: 24,
        max_shrink_iters: 100,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let seen = Mutex::new(BTreeSet::new());
    let result = runner.run(&schedules(), |schedule| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let witnessed = runtime.block_on(run(schedule))?;
        seen.lock().unwrap().extend(witnessed);
        Ok(())
    });
    result.unwrap();
    let seen = seen.into_inner().unwrap();
    assert_eq!(seen.len(), 5, "too little happened: {seen:?}");
}
