//! The same steps on the pure server, through the memory backend, and on the real one. A difference
//! is a bug in ours.

use std::cell::RefCell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tenure::backend::memory;
use tenure_testbed::Cluster;
use tokio::runtime::Runtime;

use crate::fixture::{CONFIG_MAP, Space, WIDGET, cached, uncached};
use crate::script::{Player, SELECTOR, Step, steps};

/// Gives the transcript on which both agree.
async fn compare(cluster: &Cluster, kind: &str, steps: &[Step]) -> Result<String, TestCaseError> {
    let Space { api, namespace } = Space::new(cluster, kind).await;
    let memory = memory::Cluster::new();
    let model = memory.api(api.kind()).in_namespace(&namespace);
    let mut real = Player::new(api.clone(), api.with_labels(SELECTOR), &namespace).await;
    let mut ours = Player::new(model.clone(), model.with_labels(SELECTOR), &namespace).await;
    let whole_history = [false, true].map(|selected| Step::Watch {
        lists_back: steps.len(),
        selected,
    });
    let mut transcript = String::new();
    for step in steps.iter().chain(&whole_history) {
        let (expected, found) = (real.play(step).await, ours.play(step).await);
        transcript += &format!("{step:?}: {expected}\n");
        prop_assert!(
            expected == found,
            "the real server:\n{transcript}\nbut ours ends: {found}"
        );
        if let Step::Compact = step {
            cluster.etcd().compact().await;
            memory.compact();
        }
    }
    Ok(transcript)
}

fn conforms(runtime: &Runtime, cluster: &Cluster, kind: &str, with_compaction: bool) {
    // PROPTEST_CASES and PROPTEST_RNG_SEED ask for a longer or another search.
    let mut config = Config {
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 32;
    }
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let transcripts = RefCell::new(String::new());
    let result = TestRunner::new(config).run(&steps(kind == WIDGET, with_compaction), |steps| {
        *transcripts.borrow_mut() += &runtime.block_on(compare(cluster, kind, &steps))?;
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));

    let outcomes = [
        "NotFound",
        "AlreadyExists",
        "Conflict",
        "Invalid",
        "deleting=true",
        "more=true",
        "removed",
    ];
    for outcome in outcomes
        .into_iter()
        .chain(with_compaction.then_some("Expired"))
    {
        assert!(
            transcripts.borrow().contains(outcome),
            "no sequence led to {outcome}"
        );
    }
}

#[test]
#[ignore = "needs servers: run tests/live"]
fn a_built_in_kind_with_the_watch_cache() {
    let runtime = Runtime::new().unwrap();
    conforms(&runtime, runtime.block_on(cached()), CONFIG_MAP, false);
}

#[test]
#[ignore = "needs servers: run tests/live"]
fn a_custom_kind_with_the_watch_cache() {
    let runtime = Runtime::new().unwrap();
    conforms(&runtime, runtime.block_on(cached()), WIDGET, false);
}

#[test]
#[ignore = "needs servers: run tests/live"]
fn a_built_in_kind_with_compaction() {
    let runtime = Runtime::new().unwrap();
    conforms(&runtime, &runtime.block_on(uncached()), CONFIG_MAP, true);
}

#[test]
#[ignore = "needs servers: run tests/live"]
fn a_custom_kind_with_compaction() {
    let runtime = Runtime::new().unwrap();
    conforms(&runtime, &runtime.block_on(uncached()), WIDGET, true);
}
