//! How long a search takes, and how much memory, for one object that is created, edited and deleted.
//!
//! `cargo bench -p tenure-models --features simulation` tries single faults, pairs and then random
//! runs. With `--profile dev` it tries only single faults, as a plain `cargo test` would.

#[path = "../tests/gallery/operator.rs"]
mod operator;

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use operator::Step::{Create, Delete, Edit};
use operator::*;
use peak_alloc::PeakAlloc;
use serde_json::json;
use tenure_models::Simulation;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// A finalizer, a child and a status.
async fn reconcile(site: Arc<Site>, client: Client) -> Result {
    if is_deleted(&site) {
        return set_finalizers(&client, &site, &[]).await;
    }
    set_finalizers(&client, &site, &[FINALIZER]).await?;
    apply(&client, &page(&site, "blog")).await?;
    set_status(
        &client,
        &site,
        json!({ "ready": true, "note": site.spec.text }),
    )
    .await
}

fn main() {
    let simulation = Simulation::new("benchmark")
        .crd::<Site>()
        .controller(|client| Operator::new(client).run(reconcile))
        .user(script(&[Create("old", 1), Edit("new", 1), Delete]));
    let searches = [
        ("single faults", simulation.clone()),
        ("pairs", simulation.clone().faults(2)),
        ("random", simulation.random(1, Duration::from_secs(3))),
    ];
    println!("search            runs  seconds  runs a second  peak heap in MiB");
    for (name, simulation) in searches
        .iter()
        .take(if cfg!(debug_assertions) { 1 } else { 3 })
    {
        HEAP.reset_peak_usage();
        let report = simulation.run();
        assert!(report.ok && report.complete, "{report}");
        let (runs, seconds, heap) = (report.states, report.seconds, HEAP.peak_usage_as_mb());
        let rate = runs as f64 / seconds;
        println!("{name:13} {runs:8} {seconds:8.2} {rate:14.0} {heap:17.2}");
    }
}
