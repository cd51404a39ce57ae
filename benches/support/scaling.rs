//! Compares one piece of work at 10,000 and 100,000 objects.
//!
//! The clock is virtual and there is one thread, so the time and the memory are those of the
//! protocol and the memory backend together.

use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const SIZES: [usize; 2] = [10_000, 100_000];

#[derive(Clone, Copy)]
pub struct Sample {
    time: Duration,
    peak_bytes: usize,
    writes: u64,
}

pub struct Meter(Instant);

impl Meter {
    pub fn start() -> Self {
        HEAP.reset_peak_usage();
        Self(Instant::now())
    }

    pub fn restart_clock(&mut self) {
        self.0 = Instant::now();
    }

    pub fn stop(self, writes: u64) -> Sample {
        Sample {
            time: self.0.elapsed(),
            peak_bytes: HEAP.peak_usage(),
            writes,
        }
    }
}

/// Runs each case at both sizes, and prints the ratios of the medians.
pub fn compare<Case: Copy>(
    protocol: &str,
    cases: &[(&str, Case)],
    run: impl AsyncFn(usize, Case) -> Sample,
) {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(1))
        .measurement_time(Duration::from_millis(500))
        .configure_from_args();
    let mut lines = Vec::new();
    for &(name, case) in cases {
        let sample = |objects| {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().start_paused(true).build().unwrap();
            runtime.block_on(run(objects, case))
        };
        let Some([small, large]) = medians(&mut criterion, format!("{protocol}/{name}"), sample)
        else {
            continue;
        };
        lines.push(format!(
            "{name:<10}  {:.0?} and {:.0?}: {:.1}x the time, {:.1}x the memory; {:.2} writes an object",
            small.time,
            large.time,
            large.time.div_duration_f64(small.time),
            large.peak_bytes as f64 / small.peak_bytes as f64,
            large.writes as f64 / SIZES[1] as f64,
        ));
    }
    println!(
        "At {SIZES:?} objects (target: at most 12x):\n{}",
        lines.join("\n")
    );
}

/// `None` if a filter leaves a size out.
fn medians(
    criterion: &mut Criterion,
    name: String,
    sample: impl Fn(usize) -> Sample,
) -> Option<[Sample; 2]> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    let [small, large] = SIZES.map(|objects| {
        let mut samples = Vec::new();
        group.throughput(Throughput::Elements(objects as u64));
        group.bench_function(BenchmarkId::from_parameter(objects), |bencher| {
            bencher.iter_custom(|runs| {
                let first = samples.len();
                samples.extend((0..runs).map(|_| sample(objects)));
                samples[first..].iter().map(|sample| sample.time).sum()
            });
        });
        samples.sort_by_key(|sample| sample.time);
        samples.get(samples.len() / 2).copied()
    });
    Some([small?, large?])
}
