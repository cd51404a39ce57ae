//! Each incident's faults, against the real driver. Its queue holds a delta for no longer than a
//! batch, so here the events wait in a backlog; `delta_queue.rs` has them wait in the queue.

use std::time::Duration;

use futures_util::StreamExt;
use tenure::Object;
use tenure::informer::Event;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn ghost_in_queue() {
    let server = Server::with(&[]);
    let (informer, mut events) = synced(server.builder()).await;
    let version = server.set("a", 1).version();
    informer.wait_for_version(&version).await.unwrap();
    server.in_a_gap(|| server.delete("a"));
    settle().await;
    assert!(informer.is_empty());
    assert_eq!(told(&mut events), "");
}

#[tokio::test(start_paused = true)]
async fn stale_tombstone_and_transform_on_pop() {
    let server = Server::with(&["a"]);
    let (informer, mut events) = synced(server.builder().transform(count_transforms)).await;
    let version = server.set("a", 2).version();
    informer.wait_for_version(&version).await.unwrap();
    server.in_a_gap(|| server.delete("a"));
    settle().await;
    let [Event::Deleted { object, inferred }] = &waiting(&mut events)[..] else {
        panic!("not one delete");
    };
    assert_eq!(
        (object.body.size, object.body.transforms, inferred),
        (2, 1, &true)
    );
}

#[tokio::test(start_paused = true)]
async fn recreate_as_update() {
    let server = Server::with(&["a"]);
    let (_informer, mut events) = synced(server.builder()).await;
    server.in_a_gap(|| {
        server.delete("a");
        server.set("a", 2);
    });
    settle().await;
    assert_eq!(told(&mut events), "?a1 +a2");
}

#[tokio::test(start_paused = true)]
async fn silent_relist() {
    let server = Server::with(&["a", "b", "c"]);
    let (_informer, mut events) = synced(server.builder()).await;
    server.in_a_gap(|| ["c", "a"].into_iter().for_each(|name| server.delete(name)));
    settle().await;
    assert_eq!(told(&mut events), "?a1 ?c1");
}

#[tokio::test(start_paused = true)]
async fn notify_before_swap() {
    let names = ["a", "b", "c"];
    let server = Server::with(&names);
    let (informer, mut events) = synced(server.builder()).await;
    server.in_a_gap(|| _ = names.map(|name| server.set(name, 2)));
    server.api.faults().set_latency(Duration::from_secs(1));
    for name in names {
        let event = events.next().await.unwrap();
        assert_eq!(informer.get(&key(name)).as_ref(), event.object());
        assert_eq!(in_words(event), format!("{name}1>2"));
    }
}
