//! Each incident's faults, against the real driver.

use tenure::backend::ErrorKind;
use tenure::backend::memory::Fault;
use tenure::create::Config;
use tenure::create::memory::Call;
use tenure::{Backoff, create::State};
use tokio::time::{sleep, timeout};

use crate::fixture::*;

/// The process dies while Create is under way.
async fn crash_in_create(rig: &Rig, fault: Fault) {
    rig.cloud.inject(Call::Create, 1, fault);
    let calls = rig.cloud.calls(Call::Create);
    timeout(SECOND / 10, rig.step("a")).await.unwrap_err();
    assert_eq!(rig.cloud.calls(Call::Create), calls + 1);
}

#[tokio::test(start_paused = true)]
async fn stale_cache() {
    let rig = Rig::new(TAGS);
    let cached = rig.add("a", &[]);
    let id = rig.ready("a").await;
    let status = rig.creator.reconcile(&cached, "vpc-1".into()).await;
    assert!(matches!(status.state, State::Stale));
    assert_eq!(rig.ids(), [id]);
}

#[tokio::test(start_paused = true)]
async fn lagging_describe() {
    let config = Config::default().with_on_missing(tenure::create::OnMissing::Recreate);
    let rig = Rig::configured(TAGS, config);
    rig.cloud.set_lag(GRACE - SECOND);
    rig.add("a", &[]);
    assert_eq!(rig.step("a").await.reason(), "Creating");
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn lost_reply() {
    for abilities in ABLE {
        let rig = Rig::new(abilities);
        rig.cloud.set_lag(GRACE / 2);
        rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
        rig.add("a", &[]);
        assert_eq!(vec![rig.ready("a").await], rig.ids(), "{abilities:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn same_second() {
    let brief = Backoff::new(SECOND / 100, SECOND / 100);
    let config = Config::default().with_crossplane(true).with_backoff(brief);
    let rig = Rig::configured(TAGS, config);
    rig.cloud.set_lag(GRACE / 2);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::Reject(ErrorKind::Unavailable));
    assert_eq!(rig.step("a").await.reason(), "Failed");
    let failed = rig.annotation("a", "crossplane.io/external-create-failed");
    sleep(SECOND / 10).await;
    crash_in_create(&rig, Fault::DelayReply(SECOND)).await;
    assert!(failed.is_some());
    assert_eq!(
        rig.annotation("a", "crossplane.io/external-create-pending"),
        failed
    );
    assert_eq!(vec![rig.replica().ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn crash_halts() {
    for abilities in ABLE {
        for fault in [
            Fault::Hang,
            Fault::DelayReply(SECOND),
            Fault::Delay(GRACE / 2),
        ] {
            let rig = Rig::new(abilities);
            rig.add("a", &[]);
            crash_in_create(&rig, fault).await;
            let id = rig.replica().ready("a").await;
            sleep(GRACE).await;
            assert_eq!(rig.ids(), [id], "{abilities:?}, {fault:?}");
        }
    }
}
