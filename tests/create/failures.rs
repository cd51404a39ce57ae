//! Errors, panics, bad records and bad settings.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tenure::backend::ErrorKind;
use tenure::backend::memory::{Fault, Verb};
use tenure::create::memory::{Call, Cloud};
use tenure::create::*;
use tenure::machine::Failure;
use tenure::{Backoff, Resource};
use tokio::time::{Instant, sleep};

use crate::fixture::*;
use crate::quirky::Quirky;

#[tokio::test(start_paused = true)]
async fn a_panic_an_unclassified_error_and_an_empty_id_are_unknown_outcomes() {
    type Answer = Result<ExternalId, ProviderError>;
    fn if_odd(request: &Request<String>, real: Answer, odd: fn() -> Answer) -> Answer {
        if request.tags["tenure.dev/name"] == "odd" {
            odd()
        } else {
            real
        }
    }
    let provider = || Quirky::new(NAME);
    let providers = [
        (
            provider().after(|it, real| if_odd(it, real, || panic!("the SDK is broken"))),
            "the SDK is broken",
        ),
        (
            provider()
                .after(|it, real| if_odd(it, real, || Err(std::io::Error::other("reset").into()))),
            "reset",
        ),
        (
            provider().after(|it, real| if_odd(it, real, || Ok("".into()))),
            "empty ID",
        ),
    ];
    for (provider, words) in providers {
        let rig = Rig::with(provider, Config::default());
        rig.add("odd", &[]);
        rig.add("plain", &[]);
        let (odd, plain) = tokio::join!(rig.step("odd"), rig.step("plain"));
        assert_state(&odd, "Failed", words);
        assert_eq!(plain.reason(), "Ready");
        rig.ready("odd").await;
        assert_eq!(rig.cloud.cloud.calls(Call::Create), 2);
    }
    let unclassified = ProviderError::from(std::io::Error::other("reset"));
    assert_eq!(unclassified.failure(), Failure::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_the_policy_stops_one_object() {
    let rig = Rig::new(TAGS);
    rig.add("odd", &[(POLICY, "panic")]);
    rig.add("plain", &[]);
    assert_state(&rig.step("odd").await, "Failed", "the policy is broken");
    assert_eq!(vec![rig.ready("plain").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn a_rejected_create_waits_out_its_delay_however_often_it_is_triggered() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::Throttle(7 * SECOND));
    for _ in 0..7 {
        assert_state(&rig.step("a").await, "Failed", "throttled");
        sleep(SECOND).await;
    }
    assert_eq!(rig.cloud.calls(Call::Create), 1);
    assert_eq!(rig.step("a").await.reason(), "Ready");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_unless_its_intent_is_known_to_be_recorded() {
    let forbidden = Fault::Reject(ErrorKind::Forbidden);
    for fault in [Fault::LoseReply, forbidden, Fault::DelayReply(2 * GRACE)] {
        let config = Config::default().with_request_timeout(10 * GRACE);
        let rig = Rig::configured(TAGS, config);
        rig.add("a", &[]);
        rig.tables.faults().inject(Verb::Patch, 1, fault);
        assert_eq!(rig.step("a").await.reason(), "Failed", "{fault:?}");
        assert_eq!(rig.cloud.calls(Call::Create), 0);
        assert_eq!(vec![rig.ready("a").await], rig.ids());
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_could_not_be_recorded_is_held_until_it_is() {
    let rig = Rig::new(Abilities::NONE);
    rig.add("a", &[]);
    let faults = rig.tables.faults();
    faults.inject(Verb::Patch, 1, Fault::Delay(Duration::ZERO));
    faults.inject(Verb::Patch, 5, Fault::LoseRequest);
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_is_not_absence() {
    let config = Config::default().with_on_missing(OnMissing::Recreate);
    let rig = Rig::configured(TAGS, config);
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    rig.cloud
        .inject(Call::Read, usize::MAX, Fault::Reject(ErrorKind::NotFound));
    assert_state(&rig.settle("a").await, "Failed", "read failed");
    assert_eq!(rig.ids(), [id]);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_cannot_be_trusted_stops_its_object_with_the_cause() {
    type Damage = fn(&str) -> Option<String>;
    let damages: [(Damage, &str); 6] = [
        (|_| Some(String::new()), "does not parse"),
        (|text| Some(text[..text.len() / 2].into()), "does not parse"),
        (
            |text| Some(text.replace("bound", "melted")),
            "does not parse",
        ),
        (|_| Some(r#"{"version":2}"#.into()), "format version 2"),
        (|text| Some(text.replace("resource-1", "")), "empty ID"),
        (|_| None, "its record is lost"),
    ];
    for (damage, words) in damages {
        let rig = Rig::new(TAGS);
        rig.add("a", &[]);
        let id = rig.ready("a").await;
        let record = damage(&rig.annotation("a", RECORD).unwrap());
        rig.annotate("a", RECORD, record.as_deref());
        rig.annotate("a", EXTERNAL_NAME, None);
        assert_state(&rig.settle("a").await, "Failed", words);
        rig.delete("a");
        assert_state(&rig.settle("a").await, "Failed", words);
        let sweep = Collector::builder(&rig.creator).build().unwrap();
        assert_eq!(
            sweep.round().await.unwrap().outcome(&id),
            Some(Outcome::Failed)
        );
        assert_eq!(rig.ids(), [id]);

        rig.add("b", &[]);
        rig.ready("b").await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_edited_external_name_is_not_followed() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.ready("a").await;
    let theirs = rig.cloud.insert(Tags::new(), "theirs".into());
    rig.annotate("a", EXTERNAL_NAME, Some(theirs.as_str()));
    rig.delete("a");
    assert_state(&rig.settle("a").await, "Failed", "put the name back");
    assert_eq!(rig.ids().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_open_attempt_keeps_the_scope_and_abilities_that_it_was_sent_with() {
    let rig = Rig::new(Abilities::NONE);
    let object = rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
    rig.step("a").await;

    let upgraded = Rig::on(rig.tables.clone(), Cloud::new(TAGS), Config::default());
    assert_eq!(upgraded.settle("a").await.reason(), "UnknownOutcome");

    let moved = Creator::builder(
        rig.tables.clone(),
        rig.cloud.clone(),
        Scope::new("new", "T"),
    );
    let (moved, current) = (moved.build().unwrap(), rig.get("a").unwrap());
    assert_ne!(current, object);
    let status = moved.reconcile(&current, "vpc-1".into()).await;
    assert_state(&status.state, "Failed", "restore the earlier scope");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_no_server_gave_is_refused() {
    let rig = Rig::new(TAGS);
    let object = Resource::new(&key("a"), ());
    let status = rig.creator.reconcile(&object, "vpc-1".into()).await;
    assert_state(&status.state, "Failed", "no UID");
}

#[tokio::test(start_paused = true)]
async fn reconciles_are_bounded_and_one_key_has_one_at_a_time() {
    let rig = Rig::configured(TAGS, Config::default().with_concurrency(2));
    rig.cloud
        .inject(Call::Create, usize::MAX, Fault::Delay(SECOND));
    let names = ["a", "b", "c", "d", "e", "f"];
    names.iter().for_each(|name| _ = rig.add(name, &[]));
    let start = Instant::now();
    join_all(names.map(|name| rig.step(name))).await;
    assert_eq!(start.elapsed(), 3 * SECOND);

    rig.add("g", &[]);
    let states = join_all([rig.step("g"), rig.step("g")]).await;
    assert_eq!(
        Vec::from_iter(states.iter().map(State::reason)),
        ["Ready", "Stale"]
    );
    assert_eq!(rig.ids().len(), 7);
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_until_a_reply_is_recorded() {
    let rig = Rig::new(Abilities::NONE);
    rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::Delay(5 * SECOND));
    let stop = async {
        sleep(SECOND).await;
        rig.creator.shutdown().await;
        rig.annotation("a", EXTERNAL_NAME)
    };
    let (_, recorded) = tokio::join!(rig.step("a"), stop);
    assert_eq!(recorded.as_deref(), Some("resource-1"));
    assert!(matches!(
        rig.step("a").await,
        State::Failed(Error::ShutDown)
    ));
}

#[tokio::test(start_paused = true)]
async fn a_bad_setting_is_refused_by_name() {
    let (rig, base, zero) = (Rig::new(TOKEN), Config::default, Duration::ZERO);
    let builder = |scope| Creator::builder(rig.tables.clone(), rig.cloud.clone(), scope);
    for (field, config) in [
        ("grace", base().with_grace(zero)),
        ("check_interval", base().with_check_interval(zero)),
        ("poll_interval", base().with_poll_interval(zero)),
        ("sweep_interval", base().with_sweep_interval(zero)),
        ("concurrency", base().with_concurrency(0)),
        ("request_timeout", base().with_request_timeout(zero)),
        (
            "backoff.first",
            base().with_backoff(Backoff::new(zero, zero)),
        ),
    ] {
        let error = builder(scope()).config(config).build().unwrap_err();
        assert_eq!(error.field(), field);
    }
    for (field, scope) in [
        ("scope.cluster", Scope::new("", "T")),
        ("scope.kind", Scope::new("c", "a b")),
    ] {
        assert_eq!(builder(scope).build().unwrap_err().field(), field);
    }
    let error = Collector::builder(&rig.creator).build().unwrap_err();
    assert_eq!(error.field(), "abilities.tags");
}

#[tokio::test(start_paused = true)]
async fn the_largest_settings_overflow_nothing() {
    let forever = Duration::MAX;
    let config = Config::default()
        .with_grace(forever)
        .with_check_interval(forever)
        .with_poll_interval(forever)
        .with_sweep_interval(forever)
        .with_concurrency(usize::MAX)
        .with_request_timeout(forever)
        .with_backoff(Backoff::new(forever, forever));
    let rig = Rig::configured(TAGS, config);
    rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
    assert_eq!(rig.step("a").await.reason(), "Failed");
    assert_eq!(rig.step("a").await.reason(), "Ready");
    let sweep = Collector::builder(&rig.creator).start().unwrap();
    assert_eq!(sweep.round().await.unwrap().entries().len(), 1);
    sweep.shutdown().await;
}

#[test]
fn settings_are_read_with_defaults_and_without_typos() {
    let read = serde_json::from_value::<Config>;
    let config = read(json!({"grace": "5m", "on_missing": "recreate"})).unwrap();
    let expected = Config::default().with_grace(300 * SECOND);
    assert_eq!(config, expected.with_on_missing(OnMissing::Recreate));
    assert_eq!(read(json!(config)).unwrap(), config);
    let error = read(json!({"grase": "1m"})).unwrap_err().to_string();
    assert!(error.contains("grase"), "{error}");
}
