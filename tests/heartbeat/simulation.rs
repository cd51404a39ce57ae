//! Whole drivers under random schedules of faults, crashes and cancellations, past the models'
//! bounds and against their properties.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tenure::heartbeat::{Collector, Config, Guard, Holder, Outcome, Reason};
use tenure::{Backoff, Clock, Key, Object, Resource, Uid};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::fixture::*;

const KEYS: usize = 50;
const HOLDERS: usize = 3;
const ACTORS: usize = HOLDERS + 2;
/// Past the request timeout, so that a write can land after it was given up.
const LONGEST_DELAY: Duration = Duration::from_secs(4);
const SETTLING: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
enum Step {
    Acquire {
        holder: usize,
        key: usize,
        cancel_after: Option<Duration>,
        /// `None` holds it to the end.
        hold: Option<Duration>,
    },
    Crash(usize),
    /// Each request of an actor has a fault with this probability.
    Faults(usize, f64),
    Disconnect(usize),
    LagWatches(usize, Duration),
    Heal(usize),
    Compact,
}

fn millis(most: u64) -> impl Strategy<Value = Duration> {
    (0..most).prop_map(Duration::from_millis)
}

fn step() -> impl Strategy<Value = Step> {
    // A few keys get much of the traffic, so that acquires meet deletes.
    let key = prop_oneof![0..4usize, 0..KEYS];
    let cancel_after = prop::option::weighted(0.3, millis(800));
    let hold = prop::option::weighted(0.95, prop_oneof![millis(100), millis(6000)]);
    let acquire = (0..HOLDERS, key, cancel_after, hold);
    prop_oneof![
        30 => acquire.prop_map(|(holder, key, cancel_after, hold)| {
            Step::Acquire { holder, key, cancel_after, hold }
        }),
        2 => (0..ACTORS).prop_map(Step::Crash),
        4 => (0..ACTORS, 0.05..0.5).prop_map(|(actor, chance)| Step::Faults(actor, chance)),
        1 => (0..ACTORS).prop_map(Step::Disconnect),
        1 => (0..HOLDERS, millis(10_000)).prop_map(|(actor, lag)| Step::LagWatches(actor, lag)),
        3 => (0..ACTORS).prop_map(Step::Heal),
        1 => Just(Step::Compact),
    ]
}

/// The timeout is far below every delay, so that safety cannot rest on it.
fn config() -> Config {
    Config::default()
        .with_interval(SECOND / 2)
        .with_timeout(Duration::from_millis(1))
        .with_rate_limit(20, SECOND)
        .with_page_size(16)
        .with_request_timeout(3 * SECOND)
        .with_backoff(Backoff::new(SECOND / 10, 2 * SECOND))
}

/// What the callers know, and what has gone wrong.
#[derive(Default)]
struct Ledger {
    guards: Vec<(usize, Key, Uid)>,
    waiting: usize,
    violations: Vec<String>,
    witnesses: Witnesses,
}

#[derive(Clone, Copy, Debug, Default)]
struct Witnesses {
    cancelled: usize,
    shared: usize,
    deleted: usize,
    overtaken: usize,
    failed: usize,
}

type Shared = Arc<Mutex<Ledger>>;

/// Keeps the ledger true however its caller ends.
struct Caller {
    ledger: Shared,
    holder: usize,
    guard: Option<Guard<Resource>>,
}

impl Caller {
    fn waiting(ledger: &Shared, holder: usize) -> Self {
        ledger.lock().unwrap().waiting += 1;
        Self {
            ledger: Arc::clone(ledger),
            holder,
            guard: None,
        }
    }

    fn take(&mut self, guard: Guard<Resource>, present: Option<Uid>) {
        let (mut ledger, key, uid) = (self.ledger.lock().unwrap(), guard.key(), guard.uid());
        if present.as_ref() != Some(&uid) {
            (ledger.violations).push(format!("{key} was granted as {uid}, and is {present:?}"));
        }
        let shared = (ledger.guards.iter()).any(|held| held.0 != self.holder && held.1 == *key);
        ledger.witnesses.shared += usize::from(shared);
        ledger.waiting -= 1;
        ledger.guards.push((self.holder, key.clone(), uid));
        self.guard = Some(guard);
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        let mut ledger = self.ledger.lock().unwrap();
        match &self.guard {
            None => ledger.waiting -= 1,
            Some(guard) => {
                let entry = (self.holder, guard.key().clone(), guard.uid());
                let index = ledger.guards.iter().position(|held| *held == entry);
                ledger.guards.swap_remove(index.unwrap());
            }
        }
    }
}

struct Process {
    link: Link,
    holder: Option<Holder<Resource>>,
    _collector: Option<Collector>,
    callers: JoinSet<()>,
}

struct World {
    link: Link,
    ledger: Shared,
    processes: Vec<Process>,
}

impl World {
    fn new() -> Self {
        let mut world = Self {
            link: Link::new(),
            ledger: Shared::default(),
            processes: Vec::new(),
        };
        for pool in 0..KEYS {
            world.link.add_pool(&key(pool));
        }
        let ledger = Arc::clone(&world.ledger);
        world.link.cluster.on_change(move |change| {
            if *change.kind() != pool_kind() || change.after::<Resource>().is_some() {
                return;
            }
            let mut ledger = ledger.lock().unwrap();
            if ledger.guards.iter().any(|(_, key, _)| key == change.key()) {
                (ledger.violations).push(format!("{} was deleted in use", change.key()));
            }
        });
        world.processes = (0..ACTORS).map(|actor| world.start(actor)).collect();
        world
    }

    fn start(&self, actor: usize) -> Process {
        let skewed = Clock::starting_at(self.link.cluster.clock().now() + SECOND * actor as u32);
        let link = Link::over(self.link.cluster.connect().with_clock(skewed));
        link.faults().set_latency(latency(actor));
        let holder = (actor < HOLDERS).then(|| {
            let holder = link.holder_builder(&format!("holder-{actor}"));
            holder.config(config()).start().unwrap()
        });
        let ledger = Arc::clone(&self.ledger);
        let collector = (actor >= HOLDERS).then(|| {
            let collector = link.collector_builder().on_round(move |result| {
                let Ok(report) = result else { return };
                let witnesses = &mut ledger.lock().unwrap().witnesses;
                witnesses.deleted += report.count(Outcome::Deleted);
                witnesses.overtaken += report.count(Outcome::Kept(Reason::Changed));
                witnesses.failed += report.count(Outcome::Failed);
            });
            collector.config(config()).start().unwrap()
        });
        Process {
            link,
            holder,
            _collector: collector,
            callers: JoinSet::new(),
        }
    }

    async fn take(&mut self, step: Step, seed: u64) {
        let faults = |actor: usize| self.processes[actor].link.faults();
        match step {
            Step::Acquire {
                holder,
                key: pool,
                cancel_after,
                hold,
            } => self.acquire(holder, key(pool), cancel_after, hold),
            Step::Crash(actor) => {
                faults(actor).disconnect();
                self.processes[actor].callers.shutdown().await;
                self.processes[actor] = self.start(actor);
            }
            Step::Faults(actor, chance) => faults(actor).randomize(seed, chance, LONGEST_DELAY),
            Step::Disconnect(actor) => faults(actor).disconnect(),
            Step::LagWatches(actor, lag) => faults(actor).set_watch_lag(lag),
            Step::Heal(actor) => {
                faults(actor).heal();
                faults(actor).set_latency(latency(actor));
            }
            Step::Compact => self.link.cluster.compact(),
        }
    }

    fn acquire(
        &mut self,
        actor: usize,
        key: Key,
        cancel_after: Option<Duration>,
        hold: Option<Duration>,
    ) {
        let (process, link) = (&mut self.processes[actor], self.link.clone());
        let holder = process.holder.clone().unwrap();
        let mut caller = Caller::waiting(&self.ledger, actor);
        process.callers.spawn(async move {
            let patience = cancel_after.unwrap_or(Duration::MAX);
            match timeout(patience, holder.acquire(key.clone())).await {
                Ok(Ok(guard)) => {
                    caller.take(guard, link.uid(&key));
                    sleep(hold.unwrap_or(Duration::MAX)).await;
                }
                Ok(Err(error)) => {
                    let violation = format!("{key} was refused: {error}");
                    caller.ledger.lock().unwrap().violations.push(violation);
                }
                Err(_) => caller.ledger.lock().unwrap().witnesses.cancelled += 1,
            }
        });
    }

    /// Exactly what is held exists, unmarked and with one reference from each of its holders.
    fn assert_settled(&self) {
        let (guards, waiting, violations) = {
            let ledger = self.ledger.lock().unwrap();
            let guards = BTreeSet::from_iter(ledger.guards.clone());
            (guards, ledger.waiting, ledger.violations.clone())
        };
        assert_eq!(violations, [""; 0], "in use means present");
        assert_eq!(waiting, 0, "acquire finishes");
        let held = BTreeSet::from_iter(
            guards
                .iter()
                .map(|(_, key, uid)| (key.clone(), uid.clone())),
        );
        let pools = self.link.pools.direct().list().unwrap();
        let present = BTreeSet::from_iter(pools.iter().map(|pool| (pool.key(), pool.uid())));
        assert_eq!(present, held, "no leak, and one per key");
        assert!(pools.iter().all(|pool| pool.annotation(MARK).is_none()));
        let mut wanted = Vec::from_iter(guards.into_iter().map(|(_, key, _)| key));
        wanted.sort();
        assert_eq!(self.link.targets(), wanted, "no leaked reference");
    }

    fn writes(&self) -> u64 {
        let links = self.processes.iter().map(|process| &process.link);
        links.map(|link| link.cluster.requests().writes()).sum()
    }
}

/// Collectors are the slower, so that a whole acquire fits between two of their requests.
fn latency(actor: usize) -> Duration {
    Duration::from_millis([20, 60, 150, 300, 700][actor])
}

async fn simulate(seed: u64, schedule: Vec<(Duration, Step)>) -> Witnesses {
    fastrand::seed(seed);
    let mut world = World::new();
    for (index, (pause, step)) in schedule.into_iter().enumerate() {
        sleep(pause).await;
        world.take(step, seed ^ index as u64).await;
    }
    for actor in 0..ACTORS {
        world.take(Step::Heal(actor), seed).await;
    }
    sleep(SETTLING).await;
    world.assert_settled();

    for process in &mut world.processes {
        process.callers.shutdown().await;
    }
    sleep(SETTLING).await;
    let writes = world.writes();
    sleep(SETTLING).await;
    world.assert_settled();
    world.link.assert_empty();
    assert_eq!(world.writes(), writes, "what is gone stays gone");
    crate::log::take();
    world.ledger.lock().unwrap().witnesses
}

#[test]
fn the_properties_hold_under_random_schedules() {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(16, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(26514),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..ProptestConfig::default()
    });
    let schedule = prop::collection::vec((millis(600), step()), 1..400);
    let totals = Cell::new([0; 5]);
    let result = runner.run(&(any::<u64>(), schedule), |(seed, schedule)| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let it = runtime.block_on(simulate(seed, schedule));
        let counts = [it.cancelled, it.shared, it.deleted, it.overtaken, it.failed];
        totals.update(|totals| std::array::from_fn(|index| totals[index] + counts[index]));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(!totals.get().contains(&0), "too tame: {:?}", totals.get());
}
