//! How far the search goes, who takes part, and the author's own checks.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::wait::await_condition;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde_json::json;
use tenure_models::Simulation;

use crate::operator::Step::{Create, Delete};
use crate::operator::*;
use crate::{fails, passes, publish, reconciling, sites};

/// A controller that gives up after this many failed tries.
fn giving_up(tries: usize) -> Simulation {
    sites().controller(move |client: Client| async move {
        let page = page(&site("blog", "hello", 1), "blog");
        for _ in 0..tries {
            if apply(&client, &page).await.is_ok() {
                break;
            }
        }
        std::future::pending::<()>().await;
    })
}

#[test]
fn a_bug_that_takes_three_faults_is_found_with_three_and_no_fewer() {
    let runs = [1, 2].map(|faults| passes(&giving_up(3).faults(faults)).states);
    assert!(runs[0] < runs[1]);
    let report = fails(&giving_up(3).faults(3), &["is missing"]);
    assert!(report.complete);
    assert_eq!(report.stories[0].to_string().matches("FAULT").count(), 3);
}

#[test]
fn the_search_stops_at_the_fewest_faults_that_fail() {
    let report = fails(&giving_up(1).faults(3), &["is missing"]);
    assert!(!report.complete);
    assert_eq!(report.states, giving_up(1).run().states);
}

#[test]
fn the_random_mode_goes_beyond_and_its_seed_decides() {
    let simulation = giving_up(3).threads(1).random(7, Duration::from_secs(600));
    let [first, second] =
        [(); 2].map(|()| fails(&simulation, &["at random from seed 7", "is missing"]));
    assert_eq!(first.to_string(), second.to_string());
    fails(
        &simulation.replay(first.stories[0].replay().unwrap()),
        &["is missing"],
    );
    passes(&reconciling(publish).random(7, Duration::from_millis(300)));
}

#[test]
fn the_report_is_the_same_on_any_number_of_threads() {
    let report = |threads| giving_up(2).faults(2).threads(threads).run().to_string();
    assert_eq!(report(1), report(4));
}

#[test]
fn a_search_that_is_cut_short_is_not_complete() {
    let report = fails(
        &reconciling(publish).time_limit(Duration::ZERO),
        &["cut short"],
    );
    assert!(!report.complete && report.stories.is_empty());
}

#[test]
fn a_controller_that_takes_other_steps_in_each_run_is_not_complete() {
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let simulation = sites().controller(|client| async move {
        let name = format!("start-{}", STARTS.fetch_add(1, Relaxed));
        _ = api::<ConfigMap>(&client).get_opt(&name).await;
        Operator::new(client).run(publish).await;
    });
    assert!(!fails(&simulation, &["could not be replayed"]).complete);
}

#[test]
fn two_runs_with_no_fault_that_end_differently_are_not_complete() {
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let simulation = sites().controller(|client| async move {
        if STARTS.fetch_add(1, Relaxed) == 0 {
            _ = apply(&client, &page(&site("once", "", 1), "once")).await;
        }
        Operator::new(client).run(publish).await;
    });
    assert!(
        !fails(
            &simulation,
            &["differ in whether ConfigMap default/once exists"]
        )
        .complete
    );
}

#[test]
fn a_run_that_fails_only_when_it_is_played_again_leaves_the_search_incomplete() {
    static STARTS: AtomicUsize = AtomicUsize::new(0);
    let simulation = sites().controller(|client| async move {
        assert!(STARTS.fetch_add(1, Relaxed) < 2);
        Operator::new(client).run(publish).await;
    });
    assert!(!fails(&simulation, &["when it was played again"]).complete);
}

/// Marks each site ready once its page exists.
async fn kubelet(client: Client) -> Result {
    let mut pages = watcher(api::<ConfigMap>(&client), Default::default())
        .applied_objects()
        .boxed();
    while let Some(page) = pages
        .try_next()
        .await
        .map_err(|_| Error::Other("no watch"))?
    {
        let site = api::<Site>(&client).get(&page.name_any()).await?;
        set_status(&client, &site, json!({ "ready": true })).await?;
    }
    Ok(())
}

fn is_ready(site: Option<&Site>) -> bool {
    site.is_some_and(|site| status(site).ready)
}

#[test]
fn a_stand_in_meets_no_fault_and_a_second_controller_does() {
    let ready =
        reconciling(publish).at_end("ready", |cluster| is_ready(cluster.get("blog").as_ref()));
    fails(
        &ready,
        &["\"ready\" is broken", "This happens with no fault."],
    );
    let strict = async |client| kubelet(client).await.unwrap();
    passes(&ready.clone().stand_in("the kubelet", strict));
    passes(&ready.clone().controller(kubelet));
    let words = ["FAULT: the prober's request", "the prober panics"];
    fails(&ready.named_controller("the prober", strict), &words);
}

#[test]
fn replicas_share_one_clock() {
    let ticks = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&ticks);
    let ticking = move |seconds: u64| {
        let seen = Arc::clone(&seen);
        move |client: Client| {
            let seen = Arc::clone(&seen);
            async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                _ = apply(&client, &page(&site("", "", 1), &format!("at-{seconds}"))).await;
                seen.lock().unwrap().push(seconds);
                std::future::pending::<()>().await;
            }
        }
    };
    let simulation = sites()
        .controller(ticking(301))
        .controller(ticking(300))
        .replicas(2);
    passes(&simulation.faults(0));
    assert_eq!(ticks.lock().unwrap()[..3], [300, 300, 301]);
}

#[test]
fn each_check_of_your_own_runs_at_its_moments() {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let noting = |moment: &'static str| {
        let seen = Arc::clone(&seen);
        move |cluster: &tenure_models::simulation::Cluster<'_>| {
            let counts = (
                cluster.list::<Site>().len(),
                cluster.list::<ConfigMap>().len(),
            );
            seen.lock().unwrap().insert((moment, counts));
        }
    };
    let simulation = (reconciling(publish).user(script(&[Create("hello", 1), Delete])))
        .always("always", noting("always"))
        .at_rest("at rest", noting("at rest"))
        .at_end("at end", noting("at end"));
    passes(&simulation.faults(0));
    let always = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|counts| ("always", counts));
    let others = [("at end", (0, 0)), ("at rest", (0, 0)), ("at rest", (1, 1))];
    assert_eq!(
        *seen.lock().unwrap(),
        always.into_iter().chain(others).collect()
    );
}

#[test]
fn a_check_tells_its_error_or_its_panic() {
    let simulation = reconciling(publish);
    fails(
        &simulation.clone().at_rest("mine", |_| Err("no luck")),
        &["  - no luck"],
    );
    let asserting = simulation.at_end("mine", |cluster| {
        assert_eq!(cluster.list::<Site>().len(), 7)
    });
    fails(&asserting, &["the check panics at", "right: 7"]);
}

#[test]
fn a_script_may_assert_after_it_settles() {
    let expecting = |simulation: Simulation| {
        simulation.user(|user| async move {
            create(&user.client(), &site("blog", "hello", 1))
                .await
                .unwrap();
            user.settle().await;
            let pages = api::<ConfigMap>(&user.client());
            pages.get("blog").await.expect("the page");
            delete_if_present::<Site>(&user.client(), "blog")
                .await
                .unwrap();
        })
    };
    let report = passes(&expecting(reconciling(publish)));
    assert!(report.bounds.contains("left out"), "{report}");
    fails(
        &expecting(reconciling(|_, _| async { Ok(()) })),
        &["the user panics", "the page"],
    );
}

#[test]
fn a_script_may_sleep_and_wait_for_a_condition() {
    let waiting = reconciling(publish).user(|user| async move {
        tokio::time::sleep(Duration::from_hours(1)).await;
        create(&user.client(), &site("blog", "hello", 1))
            .await
            .unwrap();
        await_condition(api(&user.client()), "blog", is_ready)
            .await
            .unwrap();
    });
    passes(&waiting.clone().stand_in("the kubelet", kubelet));
    fails(
        &waiting,
        &["\"the script finishes\" is broken", "not in `settle`"],
    );
}

#[test]
fn a_wrong_call_is_named() {
    let good = reconciling(publish);
    fails(&sites(), &["add a `controller`"]);
    fails(&sites().replicas(2), &["`replicas` must come after"]);
    fails(
        &good.clone().replicas(0),
        &["`replicas` must be at least 1"],
    );
    fails(&good.clone().spare(" "), &["`spare`"]);
    fails(&good.clone().threads(0), &["`threads`"]);
    fails(&good.clone().horizon(Duration::MAX), &["`horizon`"]);
    fails(
        &good.clone().given(&json!({ "kind": "Nothing" })),
        &["`given` or `crd` is refused"],
    );
    fails(
        &good.clone().replay("other@no-fault"),
        &["does not begin with \"sites@\""],
    );
    fails(&good.clone().replay("sites@1.burn.0"), &["names no fault"]);
    fails(&good.replay("sites@1.refuse.0"), &["could not be replayed"]);
}
