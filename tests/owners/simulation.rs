//! Five collectors and fifty names, under random users, faults and restarts.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};
use tenure::backend::Propagation;
use tenure::owners::{Collector, Config};

use crate::oracle::Oracle;
use crate::world::*;

const NAMES: usize = 50;
const COLLECTORS: usize = 5;

/// Owners, each as its distance from the dependent and whether it blocks. Near ones make cycles.
type Owners = Vec<(usize, bool)>;

#[derive(Clone, Debug)]
enum Step {
    Delete(usize, Propagation),
    SetOwners(usize, Owners),
    Recreate(usize, Owners),
    Restart(usize),
    Lag {
        collector: usize,
        name: usize,
        millis: u64,
    },
    Compact,
    Wait(u64),
}

fn owners() -> impl Strategy<Value = Owners> {
    let distance = prop_oneof![6 => NAMES - 2..NAMES + 3, 1 => 0..NAMES];
    prop::collection::vec((distance, prop::bool::weighted(0.8)), 0..3)
}

fn step() -> impl Strategy<Value = Step> {
    use Propagation::*;
    let policy = prop::sample::select(vec![Background, Foreground, Foreground, Orphan]);
    prop_oneof![
        4 => (0..NAMES, policy).prop_map(|(name, policy)| Step::Delete(name, policy)),
        5 => (0..NAMES, owners()).prop_map(|(name, owners)| Step::SetOwners(name, owners)),
        4 => (0..NAMES, owners()).prop_map(|(name, owners)| Step::Recreate(name, owners)),
        1 => (0..COLLECTORS).prop_map(Step::Restart),
        2 => (0..COLLECTORS, 0..NAMES, 0..5000u64)
            .prop_map(|(collector, name, millis)| Step::Lag { collector, name, millis }),
        1 => Just(Step::Compact),
        4 => prop_oneof![0..50u64, 0..2000u64].prop_map(Step::Wait),
    ]
}

struct Simulation {
    world: World,
    items: Vec<Item>,
    /// Each on a connection of its own.
    collectors: Vec<(World, Collector)>,
}

fn start(connection: &World) -> Collector {
    connection.start_with(Config::default().with_absent_capacity(4).with_page_size(20))
}

impl Simulation {
    fn create(&self, name: usize) -> Item {
        let namespace = if name < 35 { "shop" } else { "test" };
        let kind = if name < 6 {
            nodes()
        } else {
            [maps, secrets, widgets][name % 3]()
        };
        let item = self.world.add_in(namespace, kind, &format!("n{name}"), &[]);
        match name % 10 {
            3 => item.with_finalizer(HOLD),
            7 => item.with_finalizer("orphan"),
            _ => item,
        }
    }

    fn set_owners(&self, name: usize, owners: &Owners) {
        let reference = |&(distance, blocks): &(usize, bool)| {
            let owner = &self.items[(name + distance) % NAMES];
            if blocks {
                owner.blocking()
            } else {
                owner.loose()
            }
        };
        let mut references: Vec<_> = owners.iter().map(reference).collect();
        references.dedup_by_key(|it| it.uid.clone());
        if !self.items[name].is_gone() {
            self.items[name].set_owners(&references);
        }
    }

    fn take(&mut self, step: &Step) {
        match *step {
            Step::Delete(name, policy) if self.items[name].is_live() => {
                self.items[name].delete(policy)
            }
            Step::Delete(name, _) if !self.items[name].is_gone() => self.items[name].let_go(),
            Step::SetOwners(name, ref owners) => self.set_owners(name, owners),
            Step::Recreate(name, ref owners) if self.items[name].is_gone() => {
                self.items[name] = self.create(name);
                self.set_owners(name, owners);
            }
            Step::Restart(index) => {
                let count = self.collectors.len();
                let (connection, collector) = &mut self.collectors[index % count];
                *collector = start(connection);
            }
            Step::Lag {
                collector,
                name,
                millis,
            } => {
                let (connection, _) = &self.collectors[collector % self.collectors.len()];
                connection
                    .faults(&self.items[name].kind)
                    .set_watch_lag(Duration::from_millis(millis));
            }
            Step::Compact => self.world.cluster.compact(),
            _ => {}
        }
    }
}

async fn simulate(
    seed: u64,
    collectors: usize,
    graph: &[Owners],
    steps: &[Step],
) -> (Vec<String>, usize) {
    fastrand::seed(seed);
    let oracle = Arc::new(Mutex::new(Oracle::default()));
    let user_acts = |acts| oracle.lock().unwrap().user_acts = acts;
    let mut simulation = Simulation {
        world: World::new(),
        items: Vec::new(),
        collectors: Vec::new(),
    };
    let observer = oracle.clone();
    (simulation.world.cluster).on_change(move |change| observer.lock().unwrap().observe(change));
    user_acts(true);
    simulation.items = (0..NAMES).map(|name| simulation.create(name)).collect();
    for (name, owners) in graph.iter().enumerate() {
        simulation.set_owners(name, owners);
    }
    for index in 0..collectors as u64 {
        let mut connection = World::default();
        connection.cluster = simulation.world.cluster.connect();
        let faults = connection.cluster.faults();
        faults.randomize(seed ^ index, 0.05, Duration::from_secs(3));
        faults.set_latency(Duration::from_millis(20));
        let collector = start(&connection);
        simulation.collectors.push((connection, collector));
    }
    for step in steps {
        simulation.take(step);
        if let Step::Wait(millis) = step {
            user_acts(false);
            tokio::time::sleep(Duration::from_millis(*millis)).await;
            user_acts(true);
        }
    }
    for (connection, _) in &simulation.collectors {
        connection.cluster.faults().heal();
    }
    let left = simulation.items.iter().filter(|item| !item.is_gone());
    left.for_each(Item::let_go);
    user_acts(false);
    settle().await;
    let mut oracle = oracle.lock().unwrap();
    oracle.conclude();
    (oracle.violations.clone(), oracle.collected)
}

proptest! {
    #![proptest_config(Cases {
        cases: std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(88_097),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Cases::default()
    })]

    #[test]
    fn all_five_properties_hold(
        seed: u64,
        collectors in prop_oneof![Just(1), Just(COLLECTORS)],
        graph in prop::collection::vec(owners(), NAMES),
        steps in prop::collection::vec(step(), 120),
    ) {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let (violations, collected) = runtime.block_on(simulate(seed, collectors, &graph, &steps));
        prop_assert_eq!(violations, Vec::<String>::new());
        prop_assume!(collected > 0);
    }
}
