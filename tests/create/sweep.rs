//! The sweep.

use std::sync::{Arc, Mutex};

use tenure::backend::memory::{Fault, Verb};
use tenure::create::memory::Call;
use tenure::create::{Collector, Error, Outcome, Reason, Report};
use tokio::time::sleep;

use crate::fixture::*;

async fn round(rig: &Rig) -> Result<Report, Error> {
    Collector::builder(&rig.creator)
        .build()
        .unwrap()
        .round()
        .await
}

#[tokio::test(start_paused = true)]
async fn a_send_that_lands_after_the_grace_period_makes_a_brief_duplicate() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::LandLate(5 * GRACE));
    let id = rig.ready("a").await;
    sleep(3 * GRACE).await;
    let report = round(&rig).await.unwrap();
    assert_eq!(
        report.to_string(),
        "2 resources: 1 deleted (duplicate), 1 kept (recorded)"
    );
    assert_eq!(rig.ids(), [id]);
}

#[tokio::test(start_paused = true)]
async fn each_resource_has_its_own_outcome_and_reason() {
    let rig = Rig::new(TAGS);
    let gone = rig.abandon("gone").await;
    let renamed = rig.abandon("old").await;
    rig.add("new", &[(EXTERNAL_NAME, renamed.as_str())]);
    rig.cloud.inject(Call::Create, 2, Fault::LoseReply);
    for name in ["open", "paused"] {
        rig.add(name, &[]);
        rig.step(name).await;
    }
    rig.annotate("paused", PAUSED, Some("true"));
    let [.., open, paused] = <[_; 4]>::try_from(rig.ids()).unwrap();
    let retagged = |name: &str, value: &str| {
        let mut tags = rig.cloud.resources().remove(0).tags;
        tags.insert(name.into(), value.into());
        rig.cloud.insert(tags, "vpc-1".into())
    };
    let malformed = retagged("tenure.dev/attempt", "first");
    let strangers = [
        retagged("tenure.dev/cluster", "other"),
        retagged("tenure.dev/kind", "Other"),
    ];

    let report = round(&rig).await.unwrap();
    for (id, outcome) in [
        (&gone, Outcome::Deleted(Reason::OwnerGone)),
        (&renamed, Outcome::Kept(Reason::Recorded)),
        (&open, Outcome::Kept(Reason::Adoptable)),
        (&paused, Outcome::Kept(Reason::Paused)),
        (&malformed, Outcome::Kept(Reason::MalformedTags)),
    ] {
        assert_eq!(report.outcome(id), Some(outcome));
    }
    assert_eq!(strangers.map(|id| report.outcome(&id)), [None, None]);
    assert_eq!(rig.ids().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_retained_resource_is_kept_though_the_listing_shows_its_old_tags() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[(POLICY, "orphan")]);
    let id = rig.ready("a").await;
    sleep(GRACE).await;
    rig.finalize("a").await;
    rig.cloud.set_lag(GRACE);
    let sweep = Collector::builder(&rig.creator).delete_unowned(SECOND, 1);
    let sweep = sweep.build().unwrap();
    for reason in [Reason::Unowned, Reason::NoLongerTagged] {
        assert_eq!(sweep.round().await.unwrap().outcome(&id), kept(reason));
        sleep(SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_is_taken_over_during_the_wait_is_kept() {
    let rig = Rig::new(TAGS);
    let id = rig.abandon("old").await;
    let take_over = async {
        sleep(GRACE / 2).await;
        rig.add("new", &[(EXTERNAL_NAME, id.as_str())]);
    };
    let (report, ()) = tokio::join!(round(&rig), take_over);
    assert_eq!(
        report.unwrap().outcome(&id),
        Some(Outcome::Kept(Reason::Recorded))
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_or_a_dry_run_deletes_nothing() {
    let rig = Rig::new(TAGS);
    let id = rig.abandon("a").await;
    rig.tables.faults().inject(Verb::List, 1, Fault::LoseReply);
    round(&rig).await.unwrap_err();
    rig.cloud.inject(Call::List, 1, Fault::LoseReply);
    round(&rig).await.unwrap_err();
    rig.tables.faults().inject(Verb::Get, 1, Fault::LoseReply);
    assert_eq!(round(&rig).await.unwrap().count(Outcome::Failed), 1);
    rig.cloud.inject(Call::Read, 1, Fault::LoseReply);
    assert_eq!(round(&rig).await.unwrap().count(Outcome::Failed), 1);

    let dry = Collector::builder(&rig.creator)
        .dry_run(true)
        .build()
        .unwrap();
    let outcome = dry.round().await.unwrap().outcome(&id);
    assert_eq!(outcome, Some(Outcome::WouldDelete(Reason::OwnerGone)));
    assert_eq!(rig.ids(), [id]);
}

#[tokio::test(start_paused = true)]
async fn a_started_collector_outlasts_failures_and_its_observers_panics() {
    let rig = Rig::new(TAGS);
    rig.cloud.inject(Call::List, 1, Fault::LoseReply);
    let rounds = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&rounds);
    let collector = Collector::builder(&rig.creator).on_round(move |result| {
        seen.lock().unwrap().push(result.is_ok());
        panic!("the observer is broken");
    });
    let collector = collector.start().unwrap();
    sleep(GRACE).await;
    rig.abandon("a").await;
    sleep(24 * GRACE).await;
    assert_eq!(*rounds.lock().unwrap(), [false, true, true]);
    assert_eq!(rig.ids(), []);
    collector.shutdown().await;
    assert!(matches!(collector.round().await, Err(Error::ShutDown)));
}

#[tokio::test(start_paused = true)]
async fn unowned_resources_are_deleted_only_if_asked_after_their_age_and_a_few_at_a_time() {
    let rig = Rig::new(TAGS);
    let mut backups = Vec::new();
    for name in ["restored", "b", "c", "d"] {
        rig.add(name, &[]);
        rig.ready(name).await;
        backups.push(rig.force_out(name));
    }
    let sweep = Collector::builder(&rig.creator).delete_unowned(100 * GRACE, 2);
    let (sweep, mut left) = (sweep.build().unwrap(), Vec::new());
    for round in 0..4 {
        sweep.round().await.unwrap();
        left.push(rig.ids().len());
        if round == 1 {
            rig.copy(&backups[0], "restored");
        }
        sleep(60 * GRACE).await;
    }
    assert_eq!(left, [4, 4, 3, 1]);
    assert_eq!(vec![rig.ready("restored").await], rig.ids());
}
