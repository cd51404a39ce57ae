//! The list and watch contract.

use std::time::Duration;

use tenure::backend::ErrorKind;
use tenure::backend::memory::{Fault, Verb};
use tenure::informer::{Config, Error, Informer};
use tokio::time::sleep;

use crate::support::*;

const PASS: Fault = Fault::Delay(Duration::ZERO);

fn failure(informer: &Informer<Widget>) -> Option<ErrorKind> {
    match informer.last_error()? {
        Error::Backend(error) => Some(error.kind()),
        other => panic!("{other}"),
    }
}

fn streaming() -> Config {
    Config::default().with_streaming_list(true)
}

#[tokio::test(start_paused = true)]
async fn a_cut_watch_resumes_with_backoff_and_no_list() {
    let server = Server::with(&["a"]);
    let (informer, mut events) = synced(server.builder()).await;
    server.api.faults().disconnect();
    server.delete("a");
    settle().await;
    assert_eq!(failure(&informer), Some(ErrorKind::Unavailable));
    assert!((7..=12).contains(&server.api.requests().count(Verb::Watch)));
    server.api.faults().heal();
    settle().await;
    assert_eq!(
        (told(&mut events), failure(&informer)),
        ("-a1".into(), None)
    );
    assert_eq!(server.api.requests().count(Verb::List), 1);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured() {
    let server = Server::with(&[]);
    let throttle = Fault::Throttle(Duration::from_secs(50));
    server.api.faults().inject(Verb::List, 1, throttle);
    let informer = server.builder().start().unwrap();
    sleep(Duration::from_secs(49)).await;
    assert_eq!(server.api.requests().total(), 1);
    sleep(Duration::from_secs(2)).await;
    assert!(informer.is_synced());
}

#[tokio::test(start_paused = true)]
async fn a_dead_connection_is_noticed_soon_after_the_watch_timeout() {
    let server = Server::with(&[]);
    let config = Config::default().with_watch_timeout(Duration::from_secs(60));
    let (_informer, _) = synced(server.builder().config(config)).await;
    server.api.faults().set_watch_lag(Duration::MAX);
    sleep(Duration::from_secs(66)).await;
    assert_eq!(server.errors(), ["the watch is silent past its timeout"]);
    assert_eq!(server.api.requests().count(Verb::Watch), 2);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_times_out_is_renewed_without_an_error() {
    let server = Server::with(&[]);
    let config = Config::default().with_watch_timeout(Duration::from_secs(1));
    let (_informer, _) = synced(server.builder().config(config)).await;
    settle().await;
    assert!(server.errors().is_empty());
    assert!((99..=102).contains(&server.api.requests().count(Verb::Watch)));
}

#[tokio::test(start_paused = true)]
async fn a_page_that_hangs_is_asked_for_again() {
    let server = Server::with(&["a", "b"]);
    server.api.faults().inject(Verb::List, 1, PASS);
    server.api.faults().inject(Verb::List, 1, Fault::Hang);
    let (informer, _) = synced(server.builder()).await;
    assert_eq!(
        (informer.len(), server.api.requests().count(Verb::List)),
        (2, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_that_breaks_off_deletes_nothing() {
    let server = Server::with(&["a", "b", "c", "d"]);
    let (informer, mut events) = synced(server.builder()).await;
    server.in_a_gap(|| server.delete("a"));
    let faults = server.api.faults();
    faults.inject(Verb::List, 1, PASS);
    faults.inject(Verb::List, usize::MAX, Fault::Reject(ErrorKind::Expired));
    settle().await;
    assert_eq!((informer.len(), told(&mut events)), (4, String::new()));
    faults.heal();
    settle().await;
    assert_eq!(told(&mut events), "?a1");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_reported_and_is_not_an_empty_list() {
    for kind in [ErrorKind::Forbidden, ErrorKind::NotServed] {
        let server = Server::with(&["a"]);
        (server.api.faults()).inject(Verb::List, usize::MAX, Fault::Reject(kind));
        let informer = server.builder().start().unwrap();
        settle().await;
        assert_eq!(
            (informer.is_synced(), failure(&informer)),
            (false, Some(kind))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn good_lists_do_not_reset_the_backoff_of_a_forbidden_watch() {
    let server = Server::with(&[]);
    let forbidden = Fault::Reject(ErrorKind::Forbidden);
    (server.api.faults()).inject(Verb::Watch, usize::MAX, forbidden);
    let _informer = server.builder().start().unwrap();
    settle().await;
    assert!((7..=12).contains(&server.api.requests().count(Verb::List)));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_is_too_large_means_a_relist() {
    let server = Server::with(&["a"]);
    let (_informer, _) = synced(server.builder()).await;
    let faults = server.api.faults();
    faults.inject(Verb::Watch, 1, Fault::Reject(ErrorKind::VersionTooLarge));
    faults.cut_watches();
    settle().await;
    assert_eq!(server.api.requests().count(Verb::List), 2);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_relist_infers_deletes_and_needs_no_page() {
    let server = Server::with(&["a", "b"]);
    let (_informer, mut events) = synced(server.builder().config(streaming())).await;
    server.in_a_gap(|| server.delete("a"));
    settle().await;
    assert_eq!(told(&mut events), "?a1");
    assert_eq!(server.api.requests().count(Verb::List), 0);
}

#[tokio::test(start_paused = true)]
async fn a_server_without_streaming_lists_is_paged_and_no_error_is_reported() {
    let server = Server::with(&["a"]);
    server.cluster.set_streaming_lists(false);
    let (informer, _) = synced(server.builder().config(streaming())).await;
    assert_eq!((informer.len(), server.errors().len()), (1, 0));
}

/// kubernetes#98541: twenty pages of 20 s each, and a history that is compacted every 5 minutes.
#[tokio::test(start_paused = true)]
async fn a_list_whose_pages_outlast_the_history_is_read_in_one_reply() {
    let server = Server::with(&[]);
    (0..200).for_each(|number| _ = server.set(&number.to_string(), 1));
    server.api.faults().set_latency(Duration::from_secs(20));
    let config = Config::default().with_page_size(10);
    let informer = server.builder().config(config).start().unwrap();
    for size in 2..4 {
        sleep(Duration::from_secs(300)).await;
        assert!(!informer.is_synced());
        server.set("0", size);
        server.cluster.compact();
    }
    settle().await;
    assert_eq!((informer.is_synced(), informer.len()), (true, 200));
}

#[tokio::test(start_paused = true)]
async fn an_unpaged_list_gets_longer_than_a_page_and_then_gives_way_to_a_stream() {
    for (seconds, timeouts) in [(400, 0), (700, 1)] {
        let server = Server::with(&["a", "b"]);
        let expired = Fault::Reject(ErrorKind::Expired);
        let slow = Fault::Delay(Duration::from_secs(seconds));
        for fault in [PASS, expired, PASS, expired, slow] {
            server.api.faults().inject(Verb::List, 1, fault);
        }
        let (informer, _) = synced(server.builder()).await;
        assert_eq!(
            (informer.len(), server.api.requests().count(Verb::List)),
            (2, 5)
        );
        assert_eq!(server.errors().len(), 2 + timeouts);
    }
}

#[tokio::test(start_paused = true)]
async fn idle_connections_that_are_cut_cost_no_list() {
    let server = Server::with(&["a"]);
    let (_informer, _) = synced(server.builder()).await;
    for _ in 0..10 {
        settle().await;
        server.api.faults().cut_watches();
    }
    assert_eq!(server.api.requests().count(Verb::List), 1);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_not_believed_past_ten_minutes() {
    let server = Server::with(&[]);
    (server.api.faults()).inject(Verb::List, 1, Fault::Throttle(Duration::MAX));
    let informer = server.builder().start().unwrap();
    sleep(Duration::from_secs(601)).await;
    assert!(informer.is_synced());
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_object_that_takes_a_name_deletes_the_one_that_had_it() {
    // Size 2 fails the transform.
    let unreadable: [fn(&Server); 2] = [|it| it.corrupt("a"), |_| {}];
    for spoil in unreadable {
        let server = Server::with(&["a"]);
        let builder = server.builder().transform(|widget| match widget.body.size {
            2 => Err("too large".into()),
            _ => Ok(()),
        });
        let (informer, mut events) = synced(builder).await;
        server.in_a_gap(|| {
            server.delete("a");
            server.set("a", 2);
            spoil(&server);
        });
        settle().await;
        assert_eq!((informer.len(), &*told(&mut events)), (0, "?a1"));
        assert!(matches!(
            informer.try_get(&key("a")),
            Err(Error::Undecodable(_))
        ));
        server.set("a", 3);
        moment().await;
        assert_eq!(told(&mut events), "+a3");
    }
}
