//! The informer beside kube-runtime's reflector, on the same objects in the same run.
//!
//! ```text
//! cargo bench --features kube --bench informer [events | relist | never_reads]
//! ```

mod caches;
mod objects;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caches::{Cache, Kube, Tenure};
use criterion::{Criterion, SamplingMode, Throughput};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use objects::{Collection, OBJECTS, Order, Sample};

/// The objects in a page, and the events that arrive together.
const CHUNK: usize = 500;

/// The time that `work` takes, less what this thread spends waiting for a core.
fn timed(work: impl FnOnce()) -> Duration {
    let waited = || {
        let line = std::fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        line.split(' ')
            .nth(1)?
            .parse()
            .ok()
            .map(Duration::from_nanos)
    };
    let (before, start) = (waited(), Instant::now());
    work();
    let (after, elapsed) = (waited(), start.elapsed());
    elapsed.saturating_sub(
        after
            .unwrap_or_default()
            .saturating_sub(before.unwrap_or_default()),
    )
}

/// A cache that has synced with a collection.
struct Rig<K, C> {
    collection: Collection<K>,
    cache: C,
}

impl<K: Sample, C: Cache<K>> Rig<K, C> {
    fn new() -> Self {
        let mut rig = Self {
            collection: Collection::new(),
            cache: C::new(),
        };
        rig.relist();
        rig
    }

    /// A relist in which a tenth of the objects have changed.
    fn relist(&mut self) -> Duration {
        self.collection.change_a_tenth();
        self.cache.begin_list();
        let version = self.collection.version;
        let pages = self.collection.pages(CHUNK);
        let time = (pages.map(|(page, is_last)| self.cache.page(page, is_last, version))).sum();
        assert_eq!(self.cache.len(), OBJECTS);
        time
    }

    /// As many events as there are objects.
    fn events(&mut self, order: Order) -> Duration {
        let chunk = |_| {
            let changes = self.collection.changes(CHUNK, order);
            self.cache.watch(changes, self.collection.version)
        };
        (0..OBJECTS / CHUNK).map(chunk).sum()
    }

    /// The longest that one lookup takes during a relist. A busy machine only ever adds to it, so
    /// this is the least of three relists.
    fn longest_stall(&mut self) -> Duration {
        let relist = |_| {
            let (read, done) = (self.cache.reader(), &AtomicBool::new(false));
            std::thread::scope(|scope| {
                let reader = scope.spawn(move || {
                    let mut longest = Duration::ZERO;
                    while !done.load(Ordering::Relaxed) {
                        longest = longest.max(timed(|| assert!(read())));
                    }
                    longest
                });
                self.relist();
                done.store(true, Ordering::Relaxed);
                reader.join().unwrap()
            })
        };
        (0..3).map(relist).min().unwrap()
    }
}

/// Gives criterion ten samples of `round`, and returns their median and the rig, unless the
/// benchmark is filtered out.
fn measure<K: Sample, C: Cache<K>>(
    criterion: &mut Criterion,
    (scenario, side): (&str, &str),
    round: impl Fn(&mut Rig<K, C>) -> Duration,
) -> Option<(Duration, Rig<K, C>)> {
    let mut group = criterion.benchmark_group(format!("{scenario}/{}", K::kind(&())));
    group.sampling_mode(SamplingMode::Flat);
    group.throughput(Throughput::Elements(OBJECTS as u64));
    let (mut rig, mut times) = (None, Vec::new());
    group.bench_function(side, |bencher| {
        let rig = rig.get_or_insert_with(Rig::new);
        bencher.iter_custom(|rounds| {
            let rounds = (0..rounds).map(|_| round(rig));
            rounds.inspect(|time| times.push(*time)).sum()
        });
    });
    times.sort();
    Some((*times.get(times.len() / 2)?, rig?))
}

fn events<K: Sample>(criterion: &mut Criterion, order: Order) -> Option<String> {
    let scenario = &*format!("events/{order:?}");
    let ours = measure::<K, Tenure<K>>(criterion, (scenario, "tenure"), |rig| rig.events(order));
    let ours = ours.map(|it| it.0);
    let theirs = measure::<K, Kube<K>>(criterion, (scenario, "kube"), |rig| rig.events(order));
    let theirs = theirs.map(|it| it.0);
    let rate = |time: Duration| OBJECTS as f64 / time.as_secs_f64() / 1e6;
    let (ours, theirs) = (rate(ours?), rate(theirs?));
    Some(format!(
        "events, {order:?}, {}: {ours:.2}M/s against kube's {theirs:.2}M/s: {:.2} times its rate",
        K::kind(&()),
        ours / theirs
    ))
}

fn relist<K: Sample>(criterion: &mut Criterion) -> Option<String> {
    let ours = measure(criterion, ("relist", "tenure"), Rig::<K, Tenure<K>>::relist)
        .map(|(time, mut rig)| (time, rig.longest_stall()));
    let theirs = measure(criterion, ("relist", "kube"), Rig::<K, Kube<K>>::relist)
        .map(|(time, mut rig)| (time, rig.longest_stall()));
    let ((ours, our_stall), (theirs, their_stall)) = (ours?, theirs?);
    Some(format!(
        "relist, {}: {ours:.0?} against kube's {theirs:.0?}: {:.2} times as fast; \
         a reader's longest stall is {our_stall:.2?} against {their_stall:.0?}",
        K::kind(&()),
        theirs.div_duration_f64(ours)
    ))
}

fn resident_mebibytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|it| it.strip_prefix("VmRSS:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? / 1024.0)
}

/// The worst case: the subscriber has read the first list, so its backlog keeps each key's old state.
fn never_reads() -> Option<String> {
    let mut rig = Rig::<ConfigMap, Tenure<ConfigMap>>::new();
    rig.cache.reads = false;
    let synced = resident_mebibytes()?;
    let mut after = |millions: usize| {
        (0..millions * 1_000_000 / OBJECTS).for_each(|_| _ = rig.events(Order::Sequential));
        resident_mebibytes()
    };
    let (one, ten) = (after(1)?, after(9)?);
    Some(format!(
        "a subscriber that never reads: {synced:.0} MiB once synced, {one:.0} MiB after 1M \
         events, {ten:.0} MiB after 10M: {:.2} times that after 1M",
        ten / one
    ))
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(1))
        .configure_from_args();
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let mut filters = arguments.iter().filter(|it| !it.starts_with('-'));
    let measures_memory = arguments.iter().any(|it| it == "--bench")
        && filters.all(|filter| "never_reads".contains(filter.as_str()));
    // Memory comes first, while the allocator holds nothing that it could reuse.
    let lines = [
        measures_memory.then(never_reads).flatten(),
        events::<ConfigMap>(&mut criterion, Order::Sequential),
        events::<ConfigMap>(&mut criterion, Order::Random),
        relist::<ConfigMap>(&mut criterion),
        events::<Pod>(&mut criterion, Order::Sequential),
        events::<Pod>(&mut criterion, Order::Random),
        relist::<Pod>(&mut criterion),
    ];
    (lines.into_iter().flatten()).for_each(|line| println!("{line}"));
}
