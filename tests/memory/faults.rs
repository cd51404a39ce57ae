//! Each fault does what it says, and only where it is aimed.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{Api as _, ErrorKind, Kind, ListRequest, Source};
use tenure::{Clock, Object};
use tokio::time::{Instant, sleep, timeout};

use crate::fixture::{HOUR, Json, SECOND, cause, key, kind, names, next, setup, watch, widget};

#[tokio::test(start_paused = true)]
async fn each_fault_has_its_reply_and_its_effect() {
    use ErrorKind::{Forbidden, Unavailable, Unknown};
    // The fault, the reply and its second, and the second in which the write lands.
    for (fault, reply, replied, landed) in [
        (Fault::Reject(Forbidden), Some(Forbidden), 0, None),
        (Fault::Throttle(HOUR), Some(Unavailable), 0, None),
        (Fault::LoseRequest, Some(Unknown), 0, None),
        (Fault::LoseReply, Some(Unknown), 0, Some(0)),
        (Fault::LandLate(SECOND * 5), Some(Unknown), 0, Some(5)),
        (Fault::Delay(SECOND * 5), None, 5, Some(5)),
        (Fault::DelayReply(SECOND * 5), None, 5, Some(0)),
    ] {
        let (cluster, api) = setup();
        let (start, (record, recorded)) = (Instant::now(), std::sync::mpsc::channel());
        cluster.on_change(move |_| record.send(start.elapsed().as_secs()).unwrap());
        api.faults().inject(Verb::Create, 1, fault);
        let result = api.create(&widget("a")).await;
        let retry_after = result.as_ref().err().and_then(|error| error.retry_after());
        assert_eq!(
            retry_after,
            (fault == Fault::Throttle(HOUR)).then_some(HOUR)
        );
        assert_eq!(
            (cause(result), start.elapsed().as_secs()),
            (reply, replied),
            "{fault:?}"
        );
        sleep(HOUR).await;
        assert_eq!(recorded.try_recv().ok(), landed, "{fault:?}");
        api.create(&widget("b")).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_on_its_way_outlives_its_sender_and_a_hung_one_never_lands() {
    let (_, api) = setup();
    api.faults()
        .inject(Verb::Create, 1, Fault::Delay(SECOND * 5));
    api.faults().inject(Verb::Create, 1, Fault::Hang);
    timeout(SECOND, api.create(&widget("delayed")))
        .await
        .unwrap_err();
    timeout(SECOND, api.create(&widget("hung")))
        .await
        .unwrap_err();
    api.faults().set_latency(SECOND * 4);
    timeout(SECOND, api.create(&widget("slow")))
        .await
        .unwrap_err();
    assert_eq!(names(&api), [""; 0]);
    sleep(HOUR).await;
    assert_eq!(names(&api), ["delayed", "slow"]);
}

#[tokio::test(start_paused = true)]
async fn faults_and_counts_belong_to_a_verb_a_kind_and_a_connection() {
    let (cluster, api) = setup();
    let other_kind = cluster.api::<Json>(&Kind::namespaced("v1", "Other"));
    let other_client = cluster.connect().api::<Json>(&kind());
    let get = async |api: &tenure::backend::memory::Api<Json>| cause(api.get(&key("a")).await);
    api.faults().inject(Verb::Get, 2, Fault::LoseRequest);
    api.create(&widget("a")).await.unwrap();
    assert!(api.direct().get(&key("a")).is_ok());
    assert_eq!(
        [get(&other_kind).await, get(&other_client).await],
        [None; 2]
    );
    let unknown = Some(ErrorKind::Unknown);
    assert_eq!(
        [get(&api).await, get(&api.clone()).await, get(&api).await],
        [unknown, unknown, None]
    );

    let requests = api.requests();
    assert_eq!(
        (
            requests.count(Verb::Get),
            requests.writes(),
            requests.total()
        ),
        (3, 1, 4)
    );
    assert_eq!(
        (cluster.requests().total(), other_client.requests().total()),
        (5, 1)
    );

    cluster
        .faults()
        .inject(Verb::Get, usize::MAX, Fault::LoseRequest);
    api.faults().inject(Verb::Get, usize::MAX, Fault::Hang);
    assert_eq!(
        [get(&other_kind).await, get(&other_client).await],
        [unknown, None]
    );
    cluster.faults().heal();
    assert_eq!([get(&other_kind).await, get(&api).await], [None; 2]);
    assert_eq!(api.requests().total(), 5);
}

#[tokio::test(start_paused = true)]
async fn one_watch_lags_while_another_does_not_and_lag_does_not_add_up() {
    let (cluster, api) = setup();
    let slow = cluster.connect().api(&kind());
    let (mut prompt, mut lagging, start) = (watch(&api).await, watch(&slow).await, Instant::now());
    slow.faults().set_watch_lag(SECOND * 10);
    api.direct().create(&widget("a")).unwrap();
    sleep(SECOND).await;
    api.direct().create(&widget("b")).unwrap();
    assert_eq!(
        (next(&mut prompt).await, start.elapsed()),
        ("applied a".into(), SECOND)
    );
    assert_eq!(
        (next(&mut lagging).await, start.elapsed()),
        ("applied a".into(), SECOND * 10)
    );
    assert_eq!(
        (next(&mut lagging).await, start.elapsed()),
        ("applied b".into(), SECOND * 11)
    );
}

#[tokio::test(start_paused = true)]
async fn a_dead_watch_is_silent_past_its_timeout_until_it_heals() {
    let (_, api) = setup();
    let mut events = watch(&api).await;
    api.faults().set_watch_lag(Duration::MAX);
    api.direct().create(&widget("a")).unwrap();
    let mut waiting =
        tokio::spawn(async move { [next(&mut events).await, next(&mut events).await] });
    timeout(HOUR * 2, &mut waiting).await.unwrap_err();
    api.direct().create(&widget("too-late")).unwrap();
    api.faults().heal();
    assert_eq!(waiting.await.unwrap(), ["applied a", "end"]);
}

#[tokio::test(start_paused = true)]
async fn a_cut_ends_open_watches_and_a_disconnection_refuses_requests_too() {
    let (cluster, api) = setup();
    let mut events = watch(&api).await;
    api.direct().create(&widget("a")).unwrap();
    cluster.faults().cut_watches();
    assert_eq!(
        [next(&mut events).await, next(&mut events).await],
        ["Unknown", "end"]
    );

    let mut events = watch(&api).await;
    api.faults().disconnect();
    assert_eq!(
        cause(api.list(ListRequest::new(0, None)).await),
        Some(ErrorKind::Unavailable)
    );
    api.faults().heal();
    assert_eq!(next(&mut events).await, "Unknown");
    api.create(&widget("b")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn random_faults_follow_their_seed_and_never_misreport_an_outcome() {
    let run = async |seed| {
        let (cluster, api) = setup();
        let mut events = watch(&api).await;
        cluster.faults().randomize(seed, 0.5, SECOND);
        let mut replies = Vec::new();
        for index in 0..200 {
            replies.push(cause(api.create(&widget(&index.to_string())).await));
        }
        sleep(SECOND * 2).await;
        let stored = api.direct().list().unwrap();
        let exists = |index: usize| {
            stored
                .iter()
                .any(|object| object.name() == index.to_string())
        };
        let last = futures_util::StreamExt::collect::<Vec<_>>(&mut events)
            .await
            .pop();
        assert_eq!(cause(last.unwrap()), Some(ErrorKind::Unknown));
        let outcomes = replies.iter().enumerate();
        outcomes
            .map(|(index, reply)| format!("{reply:?} {}", exists(index)))
            .collect::<Vec<_>>()
    };
    let outcomes = run(1).await;
    assert_eq!(outcomes, run(1).await);
    assert_ne!(outcomes, run(2).await);
    let possible = [
        "None true",
        "Some(Unavailable) false",
        "Some(Unknown) false",
        "Some(Unknown) true",
    ];
    assert_eq!(
        BTreeSet::from_iter(outcomes),
        possible.map(String::from).into()
    );
}

#[tokio::test(start_paused = true)]
async fn clocks_follow_tokio_s_and_may_be_skewed() {
    let (cluster, api) = setup();
    let start = api.clock().now();
    let skewed = cluster
        .connect()
        .with_clock(Clock::starting_at(start + SECOND));
    sleep(HOUR).await;
    assert_eq!(api.clock().now(), start + HOUR);
    assert_eq!(
        skewed.api::<Json>(&kind()).clock().now(),
        start + HOUR + SECOND
    );
}
