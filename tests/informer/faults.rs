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
