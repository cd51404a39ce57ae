//! Whole drivers under random schedules of faults, crashes and cancellations, past the models'
//! bounds and against their properties.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tenure::backend::ErrorKind;
use tenure::backend::memory::{Cluster, Fault};
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Collector, Config, ExternalId};
use tenure::informer::Informer;
use tenure::{Backoff, Object, Resource};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::fixture::*;

const KEYS: usize = 50;
const REPLICAS: usize = 5;
/// The longest of each delay: the intent's write, the send, and the lag of reads.
const DELAY: Duration = Duration::from_secs(9);
const SETTLING: Duration = Duration::from_secs(200);

#[derive(Clone, Debug)]
enum Step {
    Add {
        key: usize,
        orphan: bool,
    },
    Delete(usize),
    Crash(usize),
    /// The replica gives up on each reconcile after so many milliseconds.
    Impatience(usize, u64),
    ApiFaults(usize, f64),
    LagWatch(usize, Duration),
    Heal(usize),
    CloudFault(Call, Fault),
    CloudLag(Duration),
}

fn step(longest: Duration) -> impl Strategy<Value = Step> {
    let delay = || (0..longest.as_millis() as u64).prop_map(Duration::from_millis);
    // A few keys get much of the traffic, so that deletes meet creates.
    let key = || prop_oneof![0..4usize, 0..KEYS];
    let call = prop::sample::select(&[
        Call::Create,
        Call::Create,
        Call::Create,
        Call::Read,
        Call::Delete,
        Call::List,
        Call::Untag,
    ]);
    let fault = prop_oneof![
        Just(Fault::Reject(ErrorKind::Conflict)),
        Just(Fault::LoseRequest),
        Just(Fault::LoseReply),
        Just(Fault::Hang),
        delay().prop_map(Fault::LandLate),
        delay().prop_map(Fault::Delay),
        delay().prop_map(Fault::DelayReply),
    ];
    prop_oneof![
        12 => (key(), prop::bool::weighted(0.2)).prop_map(|(key, orphan)| Step::Add { key, orphan }),
        6 => key().prop_map(Step::Delete),
        3 => (0..REPLICAS).prop_map(Step::Crash),
        1 => (0..REPLICAS, 0..3000u64).prop_map(|(who, limit)| Step::Impatience(who, limit)),
        2 => (0..REPLICAS, 0.05..0.5).prop_map(|(who, chance)| Step::ApiFaults(who, chance)),
        2 => (0..REPLICAS, delay()).prop_map(|(who, lag)| Step::LagWatch(who, lag * 5)),
        2 => (0..REPLICAS).prop_map(Step::Heal),
        14 => (call, fault).prop_map(|(call, fault)| Step::CloudFault(call, fault)),
        2 => delay().prop_map(Step::CloudLag),
    ]
}

/// A row of the table of promises.
#[derive(Clone, Copy, Debug)]
struct Row {
    abilities: Abilities,
    /// Delays and lag fit in the grace period.
    bounded: bool,
}

/// Each resource is made with its object's UID as its parameter.
struct World {
    row: Row,
    cluster: Cluster,
    user: Rig,
    replicas: Vec<(Cluster, JoinSet<()>)>,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    /// The UIDs of the objects that went with their resources, and of those that left them.
    finalized: BTreeSet<String>,
    orphaned: BTreeSet<String>,
    /// The recorded resources of live objects, and of orphaned ones where that is promised.
    kept: BTreeSet<ExternalId>,
    violations: Vec<String>,
    duplicates: usize,
}

fn owners(cloud: &Cloud) -> Vec<String> {
    Vec::from_iter(cloud.resources().into_iter().map(|found| found.resource))
}

fn recorded(object: &Resource) -> Option<ExternalId> {
    object.annotation(EXTERNAL_NAME).map(ExternalId::from)
}

impl World {
    fn new(row: Row) -> Self {
        let cluster = Cluster::new();
        let config = Config::default()
            .with_sweep_interval(GRACE / 2)
            .with_request_timeout(DELAY)
            .with_backoff(Backoff::new(SECOND, 4 * SECOND));
        let user = Rig::on(cluster.api(&kind()), Cloud::new(row.abilities), config);
        let ledger = Arc::<Mutex<Ledger>>::default();
        let (shared, cloud) = (Arc::clone(&ledger), user.cloud.clone());
        cluster.on_change(move |change| {
            let after = change.after::<Resource>();
            let gone = after.is_none();
            let object = after.or_else(|| change.before()).unwrap().unwrap();
            let (uid, orphan) = (
                object.uid().to_string(),
                object.annotation(POLICY).is_some(),
            );
            let mut ledger = shared.lock().unwrap();
            match recorded(&object) {
                Some(id) if (orphan && row.bounded) || !object.is_deleting() => {
                    _ = ledger.kept.insert(id)
                }
                Some(id) => _ = ledger.kept.remove(&id),
                None => {}
            }
            if gone && orphan {
                ledger.orphaned.insert(uid);
            } else if gone {
                if row.bounded && owners(&cloud).contains(&uid) {
                    ledger
                        .violations
                        .push(format!("{uid} went before its resource"));
                }
                ledger.finalized.insert(uid);
            }
        });
        let replicas = (0..REPLICAS)
            .map(|_| (cluster.connect(), JoinSet::new()))
            .collect();
        let mut world = Self {
            row,
            cluster,
            user,
            replicas,
            ledger,
        };
        (0..REPLICAS).for_each(|who| world.restart(who, Duration::MAX));
        world
    }

    fn restart(&mut self, who: usize, patience: Duration) {
        let (link, tasks) = &mut self.replicas[who];
        let (tables, has_tags) = (link.api(&kind()), self.row.abilities.tags);
        let creator = self.user.replica_on(tables.clone()).creator;
        *tasks = JoinSet::new();
        tasks.spawn(async move {
            let _sweep = has_tags.then(|| Collector::builder(&creator).start().unwrap());
            let cache = Informer::builder(tables).start().unwrap();
            loop {
                let objects = cache.list();
                let reconciles = objects.iter().map(|object| {
                    timeout(
                        patience,
                        creator.reconcile(object, object.uid().to_string()),
                    )
                });
                join_all(reconciles).await;
                sleep(3 * SECOND + SECOND / 7 * who as u32).await;
            }
        });
    }

    fn take(&mut self, step: Step, seed: u64) {
        let faults = |who: usize| self.replicas[who].0.faults();
        match step {
            Step::Add { key, orphan } if self.user.get(&key.to_string()).is_none() => {
                let annotations = [(POLICY, "orphan")];
                self.user
                    .add(&key.to_string(), &annotations[..usize::from(orphan)]);
            }
            Step::Delete(key) if self.user.get(&key.to_string()).is_some() => {
                self.user.delete(&key.to_string());
            }
            Step::Add { .. } | Step::Delete(_) => {}
            Step::Crash(who) => self.restart(who, Duration::MAX),
            Step::Impatience(who, limit) => self.restart(who, Duration::from_millis(limit)),
            Step::ApiFaults(who, chance) => faults(who).randomize(seed, chance, DELAY),
            Step::LagWatch(who, lag) => faults(who).set_watch_lag(lag),
            Step::Heal(who) => faults(who).heal(),
            Step::CloudFault(call, fault) => self.user.cloud.inject(call, 1, fault),
            Step::CloudLag(lag) => self.user.cloud.set_lag(lag),
        }
    }

    /// Lets time pass, and checks safety twice a second.
    async fn pass(&self, time: Duration) {
        for _ in 0..=time.as_millis() / 500 {
            sleep(time.min(SECOND / 2)).await;
            let (mut ledger, owners) = (self.ledger.lock().unwrap(), owners(&self.user.cloud));
            assert_eq!(ledger.violations, [""; 0], "gone means gone");
            let ids = BTreeSet::from_iter(self.user.ids());
            assert!(
                ledger.kept.is_subset(&ids),
                "never the recorded one, and retained means kept"
            );
            let distinct = BTreeSet::from_iter(owners.iter().cloned());
            ledger.duplicates += owners.len() - distinct.len();
            if self.row.bounded {
                assert_eq!(ledger.duplicates, 0, "never two");
                assert!(ledger.finalized.is_disjoint(&distinct), "gone means gone");
            }
        }
    }

    /// Reads that lag without bound can hide a resource until its object has gone. It may hold data,
    /// so it is left to a person.
    async fn remove_strays(&self) {
        let report = self.user.sweep().await;
        let mut ledger = self.ledger.lock().unwrap();
        for found in self.user.cloud.resources() {
            let has_gone =
                (ledger.finalized.union(&ledger.orphaned)).any(|it| *it == found.resource);
            if has_gone && report.strays().any(|it| it.id == found.id) {
                assert!(!found.tags.contains_key(PENDING_TAG), "{found:?}");
                ledger.kept.remove(&found.id);
                self.user.cloud.remove(&found.id);
            }
        }
    }

    /// No leak, and converges.
    fn assert_settled(&self) {
        let objects = self
            .cluster
            .api::<Resource>(&kind())
            .direct()
            .list()
            .unwrap();
        for object in &objects {
            let settled = !object.is_deleting() && recorded(object).is_some();
            assert!(settled, "{object:?} has not converged");
        }
        let ledger = self.ledger.lock().unwrap();
        for found in self.user.cloud.resources() {
            let retained = found.tags.is_empty() && ledger.orphaned.contains(&found.resource);
            assert!(
                retained || ledger.kept.contains(&found.id),
                "{found:?} has leaked"
            );
        }
    }
}

/// Gives how many objects were finalized and orphaned, and how often a duplicate was seen.
async fn simulate(row: Row, seed: u64, schedule: Vec<(u64, Step)>) -> [usize; 3] {
    fastrand::seed(seed);
    let mut world = World::new(row);
    for (index, (pause, step)) in schedule.into_iter().enumerate() {
        world.pass(Duration::from_millis(pause)).await;
        world.take(step, seed ^ index as u64);
    }
    world.user.cloud.heal();
    for who in 0..REPLICAS {
        world.take(Step::Heal(who), seed);
        world.take(Step::Crash(who), seed);
    }
    world.pass(SETTLING).await;
    if !row.bounded {
        world.remove_strays().await;
        world.pass(SETTLING).await;
    }
    if row.abilities != Abilities::NONE {
        world.assert_settled();
    }
    crate::log::take();
    let ledger = world.ledger.lock().unwrap();
    [
        ledger.finalized.len(),
        ledger.orphaned.len(),
        ledger.duplicates,
    ]
}

fn check(abilities: Abilities, bounded: bool) {
    let mut runner = TestRunner::new(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(3, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(802),
        failure_persistence: None,
        max_shrink_iters: 5,
        ..ProptestConfig::default()
    });
    let step = step(if bounded { DELAY } else { 3 * GRACE });
    let schedule = prop::collection::vec((0..1500u64, step), 100..400);
    let totals = std::cell::Cell::new([0; 3]);
    let result = runner.run(&(any::<u64>(), schedule), |(seed, schedule)| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let counts = runtime.block_on(simulate(Row { abilities, bounded }, seed, schedule));
        totals.update(|totals| std::array::from_fn(|index| totals[index] + counts[index]));
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
    let [finalized, orphaned, duplicates] = totals.get();
    let hostile = finalized > 0
        && (orphaned > 0 || abilities == Abilities::NONE)
        && (bounded || duplicates > 0);
    assert!(hostile, "too tame: {:?}", totals.get());
}

#[test]
fn the_properties_hold_with_a_token() {
    check(TOKEN, true);
}

#[test]
fn the_properties_hold_with_a_name() {
    check(NAME, true);
}

#[test]
fn the_properties_hold_with_tags() {
    check(TAGS, true);
}

#[test]
fn with_tags_and_no_bound_on_time_a_duplicate_is_brief() {
    check(TAGS, false);
}

#[test]
fn with_no_abilities_there_are_never_two() {
    check(Abilities::NONE, true);
}
