//! Providers that are slower than the grace period, or that refuse a replay.

use std::time::Duration;

use tenure::backend::ErrorKind;
use tenure::backend::memory::Fault;
use tenure::create::memory::{Call, Cloud};
use tenure::create::*;
use tokio::time::{Instant, sleep, timeout};

use crate::fixture::*;
use crate::quirky::Quirky;

const HOUR: Duration = Duration::from_hours(1);

fn recreating() -> Config {
    Config::default().with_on_missing(OnMissing::Recreate)
}

#[tokio::test(start_paused = true)]
async fn one_missed_read_does_not_replace_a_healthy_resource() {
    for abilities in ABLE {
        let rig = Rig::configured(abilities, recreating());
        rig.add("a", &[]);
        let id = rig.ready("a").await;
        for _ in 0..2 {
            sleep(HOUR).await;
            rig.cloud.set_lag(100 * HOUR);
            rig.step("a").await;
            rig.cloud.heal();
            assert_eq!(rig.ready("a").await, id);
        }
        assert_eq!(rig.ids(), [id]);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_lag_past_the_grace_period_make_no_second_resource() {
    for abilities in ABLE {
        for lag in [35, 150] {
            let rig = Rig::configured(abilities, recreating());
            rig.cloud.set_lag(lag * SECOND);
            rig.add("a", &[]);
            assert_eq!(rig.run_for("a", HOUR).await.reason(), "Ready");
            assert_eq!(rig.cloud.calls(Call::Create), 1, "{abilities:?}, {lag} s");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn resources_that_never_show_are_not_made_without_end() {
    let rig = Rig::configured(TAGS, recreating());
    rig.cloud.set_lag(1000 * HOUR);
    rig.add("a", &[]);
    assert_eq!(rig.run_for("a", 4 * HOUR).await.reason(), "Missing");
    assert_eq!(rig.ids().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn replays_of_a_slow_create_wait_twice_as_long_each_time() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, usize::MAX, Fault::Delay(20 * GRACE));
    timeout(SECOND, rig.step("a")).await.unwrap_err();
    let rig = rig.replica();
    assert_eq!(rig.run_for("a", HOUR).await.reason(), "Ready");
    assert!((2..=5).contains(&rig.ids().len()), "{:?}", rig.ids());
    rig.sweep().await;
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn a_send_that_times_out_still_has_its_whole_grace_period() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::Delay(2 * GRACE - SECOND));
    assert_eq!(vec![rig.ready("a").await], rig.ids());
    assert_eq!(rig.cloud.calls(Call::Create), 1);
}

/// The first send gets no answer, and the provider then refuses its parameters.
async fn stuck_on_bad_parameters(all_unknown: bool) -> Rig<Quirky> {
    let refuse = |cloud: &Cloud, request: &mut Request<String>| {
        let is_refused = request.params == "vpc-1" && cloud.calls(Call::Create) > 0;
        is_refused.then(|| Err(ProviderError::rejected("no such VPC")))
    };
    let mut provider = Quirky::new(TOKEN).before(refuse);
    if all_unknown {
        provider = provider.after(|_, it| it.map_err(|it| ProviderError::unknown(it.to_string())));
    }
    provider.cloud.inject(Call::Create, 1, Fault::Hang);
    let rig = Rig::with(provider, Config::default());
    rig.add("a", &[]);
    assert_ne!(rig.run_for("a", HOUR).await.reason(), "Ready");
    rig
}

#[tokio::test(start_paused = true)]
async fn corrected_parameters_end_the_replays_of_refused_ones() {
    for all_unknown in [false, true] {
        let mut rig = stuck_on_bad_parameters(all_unknown).await;
        rig.params = "vpc-2".into();
        let start = Instant::now();
        rig.ready("a").await;
        assert!(start.elapsed() <= 4 * GRACE);
        let made = rig
            .cloud
            .cloud
            .resources()
            .into_iter()
            .map(|it| it.resource);
        assert_eq!(Vec::from_iter(made), ["vpc-2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_whose_parameters_are_refused_can_be_deleted() {
    stuck_on_bad_parameters(false).await.finalize("a").await;

    // Nothing that such a provider says shows that the token has no resource.
    let rig = stuck_on_bad_parameters(true).await;
    rig.delete("a");
    assert_ne!(rig.settle("a").await.reason(), "Finalized");
    rig.annotate("a", CONFIRM_ABSENT, Some("1"));
    assert_eq!(rig.settle("a").await.reason(), "Finalized");
}

#[tokio::test(start_paused = true)]
async fn a_spent_token_is_given_up() {
    for deletes in [false, true] {
        let rig = Rig::configured(TOKEN, recreating());
        rig.add("a", &[]);
        rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
        rig.step("a").await;
        rig.cloud.remove(&rig.ids()[0]);
        rig.cloud
            .inject(Call::Create, 3, Fault::Reject(ErrorKind::Conflict));
        match deletes {
            true => rig.finalize("a").await,
            false => assert_eq!(rig.run_for("a", HOUR).await.reason(), "Ready"),
        }
        assert_eq!(rig.ids().len(), usize::from(!deletes));
    }
}

#[tokio::test(start_paused = true)]
async fn throttled_replays_do_not_give_a_token_up() {
    let rig = Rig::configured(TOKEN, recreating());
    rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
    rig.cloud.inject(Call::Create, 5, Fault::Throttle(SECOND));
    assert_eq!(rig.run_for("a", HOUR).await.reason(), "Ready");
    assert_eq!(rig.ids().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn parameters_too_large_for_an_annotation_are_refused_before_any_send() {
    let mut rig = Rig::new(TOKEN);
    rig.params = "x".repeat(300 << 10);
    rig.add("a", &[]);
    assert_state(&rig.step("a").await, "Failed", "an annotation may hold");
    assert_eq!(
        (
            rig.tables.requests().writes(),
            rig.cloud.calls(Call::Create)
        ),
        (0, 0)
    );
}
