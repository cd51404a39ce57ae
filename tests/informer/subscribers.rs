use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tenure::Version;
use tenure::backend::Patch;
use tenure::backend::memory::Verb;
use tenure::informer::{Config, Error, Event, Informer};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_is_waiting_sees_every_event_of_a_burst() {
    let server = Server::with(&[]);
    let (_informer, events) = synced(server.builder()).await;
    server.set("a", 1);
    server.set("a", 2);
    server.delete("a");
    let events = events.map(in_words).take_until(settle());
    assert_eq!(events.collect::<Vec<_>>().await, ["+a1", "a1>2", "-a2"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_subscribers_events_merge_and_keep_their_places() {
    let server = Server::with(&["a", "b"]);
    let (_informer, mut events) = synced(server.builder()).await;
    server.delete("b");
    server.set("gone", 1);
    server.set("a", 2);
    server.set("c", 1);
    for size in 3..=5 {
        server.delete("b");
        for name in ["a", "b", "c"] {
            server.set(name, size);
        }
    }
    server.delete("gone");
    moment().await;
    assert_eq!(told(&mut events), "-b1 +b5 a1>5 +c5");
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_that_never_reads_holds_no_state_in_between() {
    let server = Server::with(&["a"]);
    let (informer, _events) = synced(server.builder()).await;
    let mut states = Vec::new();
    for size in 2..50 {
        server.set("a", size);
        server.delete(&format!("b{}", size - 1));
        server.set(&format!("b{size}"), 1);
        moment().await;
        states.extend(informer.list().iter().map(Arc::downgrade));
    }
    assert_eq!(states.iter().filter(|it| it.strong_count() > 0).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_late_subscriber_gets_a_replay_and_then_the_changes() {
    let server = Server::with(&["a"]);
    let (informer, _) = synced(server.builder()).await;
    let mut late = informer.subscribe();
    server.set("b", 1);
    moment().await;
    assert_eq!(told(&mut late), "+a1 synced +b1");
}

#[tokio::test(start_paused = true)]
async fn a_resync_repeats_the_store_even_while_the_server_is_away() {
    let server = Server::with(&["a"]);
    let config = Config::default().with_resync(Duration::from_secs(30));
    let (_informer, mut events) = synced(server.builder().config(config)).await;
    server.api.faults().disconnect();
    settle().await;
    let events = waiting(&mut events);
    assert!(matches!(&events[..], [Event::Updated { old, new }] if Arc::ptr_eq(old, new)));
    assert_eq!(server.api.requests().count(Verb::List), 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_leaves_the_selector_is_deleted_and_may_return() {
    let server = Server::with(&["a"]);
    let builder = Informer::builder(server.api.clone().with_labels("!hidden"));
    let (_informer, mut events) = synced(builder).await;
    for (label, expected) in [(Some("yes"), "-a1"), (None, "+a1")] {
        let patch = Patch::default().label("hidden", label);
        server.api.direct().patch(&key("a"), &patch).unwrap();
        moment().await;
        assert_eq!(told(&mut events), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_fails_waits_and_ends_subscriptions_once_they_are_read() {
    let informer = Server::with(&["a"]).builder().start().unwrap();
    let events = informer.subscribe();
    informer.wait_for_sync().await.unwrap();
    let far = Version::from("1000");
    let (waited, ()) = tokio::join!(informer.wait_for_version(&far), informer.shutdown());
    assert_eq!(waited, Err(Error::ShutDown));
    for events in [events, informer.subscribe()] {
        let events: Vec<_> = events.map(in_words).collect().await;
        assert_eq!(events, ["+a1", "synced"]);
    }
}

#[tokio::test(start_paused = true)]
async fn it_runs_until_the_last_handle_or_subscription_is_dropped() {
    let server = Server::with(&[]);
    let (informer, mut events) = synced(server.builder()).await;
    drop(informer);
    server.set("a", 1);
    moment().await;
    assert_eq!(told(&mut events), "+a1");
    drop(events);
    let before = server.api.requests();
    server.api.faults().cut_watches();
    settle().await;
    assert_eq!(server.api.requests(), before);
}
