//! The simulation itself: its traps, its search, outside systems and stories.

#[path = "../gallery/operator.rs"]
mod operator;
mod outside;
mod search;
mod stories;
mod traps;

use std::sync::Arc;

use kube::Client;
use operator::{Operator, Result, Site, Step, apply, page, script};
use tenure_models::{Report, Simulation};

/// A simulation of this reconcile, in which the user creates one site.
fn reconciling<F>(
    reconcile: impl Fn(Arc<Site>, Client) -> F + Clone + Send + Sync + 'static,
) -> Simulation
where
    F: Future<Output = Result> + Send + 'static,
{
    sites().controller(move |client| Operator::new(client).run(reconcile.clone()))
}

fn sites() -> Simulation {
    (Simulation::new("sites").crd::<Site>()).user(script(&[Step::Create("hello", 1)]))
}

async fn publish(site: Arc<Site>, client: Client) -> Result {
    apply(&client, &page(&site, &kube::ResourceExt::name_any(&*site))).await
}

#[track_caller]
fn passes(simulation: &Simulation) -> Report {
    let report = simulation.run();
    assert!(report.ok && report.complete, "{report}");
    report
}

#[track_caller]
fn fails(simulation: &Simulation, words: &[&str]) -> Report {
    let report = simulation.run();
    let text = report.to_string();
    assert!(!report.ok, "{text}");
    for words in words {
        assert!(text.contains(words), "{words:?} is not in:\n{text}");
    }
    report
}
