//! Taking and releasing locks.

use std::time::Duration;

use tenure::backend::ErrorKind;
use tenure::backend::kv::Write;
use tenure::backend::memory::{Fault, KvStore, Verb};
use tenure::locks::{Config, Error, Locker};
use tokio::time::{Instant, timeout};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn waiters_get_the_lock_in_order_with_rising_tokens() {
    let store = KvStore::new();
    let ((a, _), (b, _)) = (client(&store, "a"), client(&store, "b"));
    let mut guard = a.lock("x", LONG).await.unwrap();
    let waiters = [
        queue_for(&b, "x").await,
        queue_for(&a, "x").await,
        queue_for(&b, "x").await,
    ];
    for waiter in waiters {
        pass(100).await;
        assert!(!waiter.is_finished() && !guard.is_lost());
        let (token, unlocked) = (guard.token(), Instant::now());
        guard.unlock().await.unwrap();
        guard = waiter.await.unwrap().unwrap();
        assert!(guard.token() > token);
        assert_eq!(unlocked.elapsed(), Duration::ZERO);
    }
}

#[tokio::test(start_paused = true)]
async fn a_free_lock_costs_two_writes_and_an_idle_locker_only_renews() {
    let store = KvStore::new();
    let (a, link) = client(&store, "a");
    pass(100).await;
    assert_eq!(link.requests().total(), 0);
    a.lock("x", LONG).await.unwrap().unlock().await.unwrap();
    pass(100).await;
    let verbs = [
        Verb::Grant,
        Verb::Create,
        Verb::Delete,
        Verb::Get,
        Verb::List,
        Verb::Renew,
    ];
    assert_eq!(
        verbs.map(|verb| link.requests().count(verb)),
        [1, 1, 1, 0, 0, 11]
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_under_a_longer_name_blocks_the_shorter_one() {
    let store = KvStore::new();
    let (a, _) = client(&store, "a");
    let inner = a.lock("x/y", LONG).await.unwrap();
    assert!(a.lock("x", seconds(1)).await.is_err());
    drop(a.lock("xy", seconds(1)).await.unwrap());
    drop(inner);
    drop(a.lock("x", seconds(1)).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_deadline_names_the_cause_and_leaves_no_key() {
    let store = KvStore::new();
    let ((a, _), (b, link)) = (client(&store, "a"), client(&store, "b"));
    let _held = a.lock("x", Duration::MAX).await.unwrap();
    let error = b.lock("x", seconds(3)).await.unwrap_err();
    assert!(
        matches!(
            error,
            Error::TimedOut {
                last_error: None,
                ..
            }
        ),
        "{error}"
    );
    pass(1).await;
    assert_eq!(keys(&store, "x/"), ["x/1-1"]);

    link.faults().disconnect();
    let error = b.lock("y", seconds(3)).await.unwrap_err().to_string();
    assert!(
        error.contains("\"y\"") && error.contains("Unavailable"),
        "{error}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_cancel_at_any_moment_leaves_no_key() {
    let faults = [
        Fault::Delay(seconds(0)),
        Fault::LoseReply,
        Fault::LandLate(seconds(30)),
        Fault::Delay(seconds(30)),
    ];
    for fault in faults {
        for millis in (0..600).step_by(25) {
            let store = KvStore::new();
            let (a, link) = client(&store, "a");
            link.faults().set_latency(Duration::from_millis(100));
            link.faults().inject(Verb::Create, 1, fault);
            drop(timeout(Duration::from_millis(millis), a.lock("x", LONG)).await);
            pass(45).await;
            assert_eq!(keys(&store, ""), [""; 0], "{fault:?} at {millis} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_put_that_lands_after_the_unlock_is_swept() {
    let store = KvStore::new();
    let (a, link) = client(&store, "a");
    link.faults()
        .inject(Verb::Create, 1, Fault::LandLate(seconds(101)));
    a.lock("x", LONG).await.unwrap().unlock().await.unwrap();
    let kept = a.lock("y", LONG).await.unwrap();
    pass(102).await;
    assert_eq!(keys(&store, ""), ["x/1-1", "y/1-2"]);
    pass(10).await;
    assert_eq!(keys(&store, ""), ["y/1-2"]);
    assert!(!kept.is_lost());
}

#[tokio::test(start_paused = true)]
async fn a_waiter_whose_lease_or_key_is_taken_queues_again() {
    let store = KvStore::new();
    let ((a, _), (b, _)) = (client(&store, "a"), client(&store, "b"));
    let held = a.lock("x", LONG).await.unwrap();
    let waiter = queue_for(&b, "x").await;
    store.expire(lease_of(&store, "x/2-1"));
    pass(15).await;
    assert_eq!(keys(&store, "x/"), ["x/1-1", "x/3-1"]);

    write(&store, Write::Delete("x/3-1".into())).await;
    drop(held);
    waiter
        .await
        .unwrap()
        .unwrap()
        .put("data", "b")
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_waiter_outlasts_watches_that_are_compacted_cut_or_silent() {
    let store = KvStore::new();
    let ((a, _), (b, link)) = (client(&store, "a"), client(&store, "b"));
    for trouble in ["compacted", "cut", "silent"] {
        let held = a.lock("x", LONG).await.unwrap();
        match trouble {
            "compacted" => link
                .faults()
                .inject(Verb::Watch, 1, Fault::Delay(seconds(2))),
            _ => link.faults().set_watch_lag(Duration::MAX),
        }
        let waiter = queue_for(&b, "x").await;
        held.unlock().await.unwrap();
        match trouble {
            "compacted" => store.compact(),
            "cut" => link.faults().cut_watches(),
            _ => {}
        }
        let patience = seconds(if trouble == "silent" { 10 } else { 2 });
        drop(
            timeout(patience, waiter)
                .await
                .expect(trouble)
                .unwrap()
                .unwrap(),
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_keeps_failing_is_retried_ever_more_slowly() {
    let store = KvStore::new();
    let (a, link) = client(&store, "a");
    link.faults()
        .inject(Verb::Watch, usize::MAX, Fault::LoseRequest);
    let _held = a.lock("x", LONG).await.unwrap();
    pass(100).await;
    assert!((20..50).contains(&link.requests().count(Verb::Watch)));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_reaches_the_caller_and_a_throttle_is_waited_out() {
    let store = KvStore::new();
    let (a, link) = client(&store, "a");
    for verb in [Verb::Grant, Verb::Create] {
        link.faults()
            .inject(verb, usize::MAX, Fault::Reject(ErrorKind::Forbidden));
        let error = a.lock("x", LONG).await.unwrap_err();
        assert!(matches!(error, Error::Backend(error) if error.kind() == ErrorKind::Forbidden));
        pass(60).await;
        assert_eq!(link.requests().count(verb), 1);
        link.faults().heal();
    }
    link.faults()
        .inject(Verb::Create, 1, Fault::Throttle(seconds(7)));
    let started = Instant::now();
    let held = a.lock("x", LONG).await.unwrap();
    assert_eq!(started.elapsed(), seconds(7));

    link.faults()
        .inject(Verb::Delete, 3, Fault::Reject(ErrorKind::Forbidden));
    assert!(matches!(held.unlock().await, Err(Error::Backend(_))));
    pass(5).await;
    assert_eq!(keys(&store, ""), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn requests_in_flight_are_bounded() {
    let store = KvStore::new();
    let (a, link) = client_with(&store, "a", Config::default().with_concurrency(4));
    link.faults()
        .inject(Verb::Create, usize::MAX, Fault::Delay(seconds(1)));
    let started = Instant::now();
    let locks = (0..20).map(|name| a.lock(name.to_string(), LONG));
    let held = futures_util::future::try_join_all(locks).await.unwrap();
    assert_eq!((held.len(), started.elapsed()), (20, seconds(5)));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_frees_the_locks_and_tells_every_caller() {
    let store = KvStore::new();
    let (a, _) = client(&store, "a");
    let mut held = a.lock("x", LONG).await.unwrap();
    let waiter = queue_for(&a, "x").await;
    a.shutdown().await;
    assert_eq!(keys(&store, ""), [""; 0]);
    held.lost().await;
    assert_eq!(held.put("data", "a").await, Err(Error::ShutDown));
    assert_eq!(waiter.await.unwrap().unwrap_err(), Error::ShutDown);
    assert_eq!(a.lock("x", LONG).await.unwrap_err(), Error::ShutDown);
}

#[tokio::test(start_paused = true)]
async fn a_guard_keeps_its_locker_running() {
    let store = KvStore::new();
    let (a, link) = client(&store, "a");
    let mut held = a.lock("x", LONG).await.unwrap();
    drop(a);
    pass(100).await;
    held.put("data", "a").await.unwrap();
    drop(held);
    pass(1).await;
    assert_eq!(keys(&store, ""), ["data"]);
    assert_eq!(link.requests().count(Verb::Revoke), 1);
}

#[tokio::test(start_paused = true)]
async fn bad_settings_and_names_are_refused() {
    let (config, zero) = (Config::default, Duration::ZERO);
    for (field, config) in [
        ("lease", config().with_lease(Duration::from_millis(999))),
        ("lease", config().with_lease(Duration::MAX)),
        ("recheck", config().with_recheck(zero)),
        ("max_hold", config().with_max_hold(zero)),
        ("max_hold", config().with_max_hold(Duration::from_nanos(1))),
        ("interval", config().with_interval(zero)),
        ("request_timeout", config().with_request_timeout(zero)),
        ("concurrency", config().with_concurrency(0)),
        (
            "backoff.first",
            config().with_backoff(tenure::Backoff::new(zero, zero)),
        ),
    ] {
        let locker = Locker::builder(KvStore::new(), "a").config(config).start();
        assert_eq!(locker.unwrap_err().field(), field);
    }
    assert_eq!(
        Locker::builder(KvStore::new(), "")
            .start()
            .unwrap_err()
            .field(),
        "holder"
    );

    let most = config()
        .with_recheck(Duration::MAX)
        .with_request_timeout(Duration::MAX);
    let (a, _) = client_with(&KvStore::new(), "a", most.with_concurrency(usize::MAX));
    assert!(matches!(a.lock("", LONG).await, Err(Error::BadName { .. })));
    a.lock([0xff, 0], LONG)
        .await
        .unwrap()
        .unlock()
        .await
        .unwrap();
}

#[test]
fn a_config_survives_serde() {
    let read = |json: &str| serde_json::from_str::<Config>(json);
    let config = Config::default()
        .with_lease(seconds(10))
        .with_max_hold(seconds(90));
    assert_eq!(
        read(r#"{"lease": "10s", "max_hold": "1m30s"}"#).unwrap(),
        config
    );
    assert_eq!(
        read(&serde_json::to_string(&config).unwrap()).unwrap(),
        config
    );
    assert!(read(r#"{"ttl": "10s"}"#).is_err());
}
