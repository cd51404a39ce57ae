//! All five protocols, two replicas of each, on real servers under a seeded schedule of faults.
//!
//! The observer judges etcd's own history. See "The soak" in docs/testing.md.
#![cfg(all(feature = "kube", feature = "etcd"))]

mod faults;
mod observer;
mod places;
mod replica;
mod rig;
mod user;

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use places::Protocol;
use replica::Build;
use rig::Rig;

/// Faults between two rests, at which everything must settle.
const SPELL: u64 = 500;

/// Each run has a dozen processes, so two at once would starve each other.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

fn setting(name: &str, default: u64) -> u64 {
    let Some(text) = std::env::var_os(name) else {
        return default;
    };
    let text = text.to_string_lossy();
    (text.trim().parse()).unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}"))
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn nothing_is_leaked_doubled_or_wrongly_deleted() {
    if replica::run_if_asked().await {
        return;
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let (faults, seed) = (setting("SOAK_FAULTS", 150), setting("SOAK_SEED", 1));
    let mut rig = Rig::start(seed, Build::Sound).await;
    let start = Instant::now();

    // A spell without faults, so that the first measure is of processes that have done some work.
    rig.work_for(Duration::from_secs(5)).await;
    rig.rest().await;
    let first = rig.footprints();
    while rig.faults_so_far() < faults {
        rig.suffer(SPELL.min(faults - rig.faults_so_far())).await;
        rig.rest().await;
        println!("{} faults in {:.0?}", rig.faults_so_far(), start.elapsed());
    }

    // A short run on a busy machine may need more faults to meet every case.
    for _ in 0..10 {
        if !rig.observer().never_seen().is_empty() {
            rig.suffer(50).await;
            rig.rest().await;
        }
    }

    println!("{}", rig.summary());
    for (first, last) in first.iter().zip(rig.footprints()) {
        println!("at the start, {first}; at the end, {last}");
    }
    let idle = rig.observer().never_seen();
    assert!(idle.is_empty(), "the run proves nothing about {idle:?}");
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn the_observer_catches_a_bug_in_each_protocol() {
    let _turn = ONE_AT_A_TIME.lock().await;
    let mut rig = Rig::start(setting("SOAK_SEED", 1), Build::Planted).await;
    let mut uncaught = Vec::from(Protocol::ALL);
    let start = Instant::now();
    while !uncaught.is_empty() {
        assert!(start.elapsed().as_secs() < 240, "{uncaught:?} went unseen");
        rig.work_for(Duration::from_secs(1)).await;
        let findings = rig.observer().findings();
        uncaught.retain(|&protocol| {
            let expected = replica::rule_that_the_planted_bug_breaks(protocol);
            let mut findings = findings.iter();
            let caught = findings.find(|it| it.protocol == protocol && it.rule == expected);
            caught.inspect(|it| println!("caught {it}")).is_none()
        });
    }
}
