//! One round of the collector at 1,000 objects and 100,000 references, and at ten times that.
//!
//! The objects are in the memory backend. The references are decoded from JSON a page at a time,
//! as they are from a real server, so that the memory measured is the collector's.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use peak_alloc::PeakAlloc;
use tenure::backend::memory::Cluster;
use tenure::backend::{
    ContinueToken, Error, ErrorKind, Kind, ListRequest, Page, Source, Watch, WatchRequest,
};
use tenure::heartbeat::{self, Collector, Config, Outcome, Reason};
use tenure::{Key, Resource, Version};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const SIZES: [usize; 2] = [1_000, 10_000];
const REFERENCES_PER_OBJECT: usize = 100;
const PAGE: usize = 500;
const SAMPLES: usize = 9;
const TARGET: f64 = 12.0;

/// References to the objects numbered below `used`, in a scattered order.
#[derive(Clone)]
struct Leases {
    count: usize,
    used: usize,
    pages: Arc<AtomicU64>,
}

impl Source for Leases {
    type Object = Resource;

    fn describe(&self) -> String {
        "example.com/v1/PoolLease".to_owned()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<Resource>, Error> {
        self.pages.fetch_add(1, Ordering::Relaxed);
        let start = (request.after).map_or(0, |token| token.as_str().parse().unwrap());
        let end = self.count.min(start + request.limit as usize);
        let items = (start..end).map(|lease| {
            // A prime step reaches every object.
            let pool = lease * 7919 % self.used;
            let json = format!(
                r#"{{"metadata":{{"namespace":"default","name":"lease-{lease:07}",
                "annotations":{{"tenure.dev/holds":"pool-{pool:05}"}}}}}}"#
            );
            Ok(serde_json::from_str(&json).unwrap())
        });
        let next = (end < self.count).then(|| ContinueToken::new(end.to_string()));
        Ok(Page::new(items.collect(), Version::from("1"), next))
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<Resource>, Error> {
        Err(Error::new(ErrorKind::Invalid, "a collector only lists"))
    }
}

struct Sample {
    time: Duration,
    peak_bytes: usize,
    calls: u64,
}

/// Half of the garbage is due to be marked, and half to be deleted.
async fn round(objects: usize, garbage: usize) -> Sample {
    let cluster = Cluster::new();
    cluster.set_history_limit(0);
    let pools = cluster.api::<Resource>(&Kind::cluster("example.com/v1", "Pool"));
    for number in 0..objects {
        let mut pool = Resource::new(&Key::cluster(&format!("pool-{number:05}")), ());
        if number >= objects - garbage / 2 {
            let (mark, long_ago) = ("tenure.dev/heartbeat", "2020-01-01T00:00:00Z");
            (pool.metadata.annotations).insert(mark.into(), long_ago.into());
        }
        pools.direct().create(&pool).unwrap();
    }
    let leases = Leases {
        count: objects * REFERENCES_PER_OBJECT,
        used: objects - garbage,
        pages: Arc::default(),
    };
    let collector = Collector::builder(pools, leases.clone(), heartbeat::target);
    let config = Config::default().with_page_size(PAGE as u32);
    let collector = collector.config(config).build().unwrap();

    HEAP.reset_peak_usage();
    let (before, start) = (HEAP.current_usage(), Instant::now());
    let report = collector.round().await.unwrap();
    let sample = Sample {
        time: start.elapsed(),
        peak_bytes: HEAP.peak_usage() - before,
        calls: cluster.requests().total() + leases.pages.load(Ordering::Relaxed),
    };
    assert_eq!(report.count(Outcome::Deleted), garbage / 2);
    assert_eq!(report.count(Outcome::Kept(Reason::Marked)), garbage / 2);
    assert_eq!(sample.calls as usize, pages(objects) + garbage);
    sample
}

fn pages(objects: usize) -> usize {
    objects.div_ceil(PAGE) + (objects * REFERENCES_PER_OBJECT).div_ceil(PAGE)
}

/// The sizes take turns, and each is timed over the same work, so that noise hits both alike.
async fn compare(garbage_percent: usize) {
    let garbage = |objects| objects * garbage_percent / 100;
    let mut samples = SIZES.map(|_| Vec::new());
    for _ in 0..SAMPLES {
        for (objects, samples) in SIZES.into_iter().zip(&mut samples) {
            let rounds = SIZES[1] / objects;
            let mut sample = round(objects, garbage(objects)).await;
            for _ in 1..rounds {
                sample.time += round(objects, garbage(objects)).await.time;
            }
            sample.time /= rounds as u32;
            samples.push(sample);
        }
    }
    let [small, large] = samples.map(|mut samples| {
        samples.sort_by_key(|sample| sample.time);
        samples.swap_remove(SAMPLES / 2)
    });
    println!("A round with {garbage_percent}% garbage (median of {SAMPLES}):");
    for (objects, sample) in SIZES.into_iter().zip([&small, &large]) {
        println!(
            "  {objects:>6} objects, {:>7} references: {:>6.1} ms, peak heap {:>5.2} MiB, \
             {} calls = {} pages + {} garbage",
            objects * REFERENCES_PER_OBJECT,
            sample.time.as_secs_f64() * 1e3,
            sample.peak_bytes as f64 / f64::from(1 << 20),
            sample.calls,
            pages(objects),
            garbage(objects),
        );
    }
    let time = large.time.div_duration_f64(small.time);
    let memory = large.peak_bytes as f64 / small.peak_bytes as f64;
    println!(
        "  ten times the size: {time:.1}x the time, {memory:.1}x the memory (target: at most {TARGET}x)"
    );
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    compare(0).await;
    compare(10).await;
}
