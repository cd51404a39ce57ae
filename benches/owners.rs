//! Owner-reference collection at 10,000 and 100,000 objects, on the memory backend.
//!
//! ```text
//! cargo bench --bench owners [settled | background | foreground | orphan]
//! ```
//!
//! The objects are families of an owner and nine dependents. The clock is virtual and there is one
//! thread, so a time is the CPU time of the collector, its informers and the server together.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use tenure::backend::memory::{Cluster, Direct};
use tenure::backend::{Kind, Patch, Propagation};
use tenure::owners::Collector;
use tenure::{Key, Object, OwnerReference, Resource};

const SIZES: [usize; 2] = [10_000, 100_000];
const FAMILY: usize = 10;

/// What is timed: the deletion of every owner, or with `None` a start and a change to every object.
const CASES: [(&str, Option<Propagation>); 4] = [
    ("settled", None),
    ("background", Some(Propagation::Background)),
    ("foreground", Some(Propagation::Foreground)),
    ("orphan", Some(Propagation::Orphan)),
];

#[derive(Clone, Copy)]
struct Sample {
    time: Duration,
    writes: u64,
}

/// Leaves out the time that this thread spends waiting for a core, where Linux tells it.
struct Stopwatch(Instant, Duration);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now(), Self::waited().unwrap_or_default())
    }

    fn waited() -> Option<Duration> {
        let line = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        Some(Duration::from_nanos(line.split(' ').nth(1)?.parse().ok()?))
    }

    fn elapsed(&self) -> Duration {
        let waited = Self::waited().unwrap_or_default().saturating_sub(self.1);
        self.0.elapsed().saturating_sub(waited)
    }
}

struct Families {
    cluster: Cluster,
    owners: (Direct<Resource>, Vec<Key>),
    dependents: (Direct<Resource>, Vec<Key>),
}

impl Families {
    fn new(objects: usize) -> Self {
        let cluster = Cluster::new();
        // Every change of a case is made before the collector runs, and must not cost a relist.
        cluster.set_history_limit(2 * objects);
        let collection = |kind| (cluster.api(&Kind::namespaced("v1", kind)).direct(), vec![]);
        let (mut owners, mut dependents) = (collection("ConfigMap"), collection("Secret"));
        for family in 0..objects / FAMILY {
            let key = Key::namespaced("shop", &format!("owner-{family}"));
            let owner: Resource = owners.0.create(&Resource::new(&key, ())).unwrap();
            let reference = OwnerReference::new("v1", "ConfigMap", key.name(), owner.uid());
            for member in 1..FAMILY {
                let key = Key::namespaced("shop", &format!("dependent-{family}-{member}"));
                let mut dependent = Resource::new(&key, ());
                dependent.metadata.owner_references = vec![reference.clone().blocking()];
                dependents.0.create(&dependent).unwrap();
                dependents.1.push(key);
            }
            owners.1.push(key);
        }
        Self {
            cluster,
            owners,
            dependents,
        }
    }

    async fn run(&self, deletion: Option<Propagation>) -> Sample {
        let settle = || tokio::time::sleep(Duration::from_secs(20));
        let mut stopwatch = Stopwatch::start();
        let collector = Collector::start(self.cluster.clone()).unwrap();
        settle().await;
        if let Some(policy) = deletion {
            stopwatch = Stopwatch::start();
            for key in &self.owners.1 {
                self.owners.0.delete(key, policy).unwrap();
            }
        } else {
            let touch = Patch::default().label("touched", Some("yes"));
            for (direct, keys) in [&self.owners, &self.dependents] {
                keys.iter()
                    .for_each(|key| _ = direct.patch(key, &touch).unwrap());
            }
        }
        settle().await;
        let time = stopwatch.elapsed();
        collector.shutdown().await;

        let writes = self.cluster.requests().writes();
        let left = [&self.owners, &self.dependents].map(|(direct, _)| direct.list().unwrap().len());
        let (owners, dependents) = (self.owners.1.len(), self.dependents.1.len());
        match deletion {
            None => assert_eq!((left, writes), ([owners, dependents], 0)),
            Some(Propagation::Orphan) => assert_eq!(left, [0, dependents]),
            Some(_) => assert_eq!(left, [0, 0]),
        }
        Sample { time, writes }
    }
}

fn sample(objects: usize, deletion: Option<Propagation>) -> Sample {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { Families::new(objects).run(deletion).await })
}

/// The median at each size, unless a filter leaves one out.
fn measure(
    criterion: &mut Criterion,
    name: &str,
    deletion: Option<Propagation>,
) -> Option<[Sample; 2]> {
    let mut group = criterion.benchmark_group(format!("owners/{name}"));
    group.sampling_mode(SamplingMode::Flat);
    let [small, large] = SIZES.map(|objects| {
        let mut samples = Vec::new();
        group.throughput(Throughput::Elements(objects as u64));
        group.bench_function(BenchmarkId::from_parameter(objects), |bencher| {
            bencher.iter_custom(|runs| {
                let first = samples.len();
                samples.extend((0..runs).map(|_| sample(objects, deletion)));
                samples[first..].iter().map(|sample| sample.time).sum()
            });
        });
        samples.sort_by_key(|sample| sample.time);
        samples.get(samples.len() / 2).copied()
    });
    Some([small?, large?])
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(500))
        .configure_from_args();
    let results = CASES.map(|(name, deletion)| (name, measure(&mut criterion, name, deletion)));
    for (name, samples) in results {
        let Some([small, large]) = samples else {
            continue;
        };
        println!(
            "{name:<10}  {:.0?} at {}, {:.0?} at {}: {:.1} times (target: at most 12); {:.2} writes an object",
            small.time,
            SIZES[0],
            large.time,
            SIZES[1],
            large.time.div_duration_f64(small.time),
            large.writes as f64 / SIZES[1] as f64,
        );
    }
}
