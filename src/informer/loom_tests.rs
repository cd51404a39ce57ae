use std::future::poll_fn;
use std::sync::Arc;

use futures_util::FutureExt;
use loom::future::block_on;
use loom::thread;

use super::cached::Cached;
use super::index::Indexes;
use super::machine::{Change, Delta, News};
use super::shared::{Inbox, Shared};
use super::{DeltaQueue, Error, Event};
use crate::{Key, Object, Resource, Uid, Version};

fn object(name: &str) -> Resource {
    let mut object = Resource::new(&Key::cluster(name), ());
    object.metadata.uid = Uid::from(name);
    object.metadata.resource_version = Version::from_number(2);
    object
}

fn in_words(event: Event<Resource>) -> String {
    match event {
        Event::Added(object) => format!("+{}", object.name()),
        Event::Updated { new, .. } => format!("~{}", new.name()),
        Event::Deleted { object, .. } => format!("-{}", object.name()),
        Event::Synced => "synced".to_owned(),
    }
}

fn shared() -> Arc<Shared<Resource>> {
    Arc::new(Shared::new(Indexes::new([])))
}

/// Publishes one object and its version from another thread.
fn publish(shared: &Arc<Shared<Resource>>) -> thread::JoinHandle<usize> {
    let shared = Arc::clone(shared);
    let added = Change::Added(Cached::new(Arc::new(object("a"))));
    let mut deltas = vec![
        Delta::News(News::Changed(added)),
        Delta::News(News::Synced),
        Delta::Reached(Version::from_number(2)),
    ];
    thread::spawn(move || shared.publish(&mut deltas))
}

async fn next(inbox: &Inbox<Resource>) -> Option<String> {
    poll_fn(|context| inbox.poll_next(context))
        .await
        .map(in_words)
}

fn waiting(inbox: &Inbox<Resource>) -> Vec<String> {
    std::iter::from_fn(|| next(inbox).now_or_never().flatten()).collect()
}

#[test]
fn push_against_pop_against_replace_leaves_no_ghost() {
    loom::model(|| {
        let queue = DeltaQueue::new();
        queue.add(object("a"));
        let (pusher, replacer) = (queue.clone(), queue.clone());
        let push = thread::spawn(move || pusher.add(object("b")));
        let replace = thread::spawn(move || replacer.replace([object("c")]));
        let mut events: Vec<_> = queue.try_pop().into_iter().map(in_words).collect();
        push.join().unwrap();
        replace.join().unwrap();
        events.extend(std::iter::from_fn(|| queue.try_pop()).map(in_words));
        let events = events.join(" ");
        let orders = ["+a +b +c -a -b synced", "+a +c -a synced +b"];
        assert!(orders.contains(&events.as_str()), "{events}");
    });
}

#[test]
fn two_waiting_pops_share_one_push_and_a_close() {
    loom::model(|| {
        let queue = DeltaQueue::new();
        let pops = [(); 2].map(|()| {
            let queue = queue.clone();
            thread::spawn(move || block_on(queue.pop()).map(in_words))
        });
        queue.add(object("a"));
        queue.close();
        let popped = pops.into_iter().filter_map(|pop| pop.join().unwrap());
        assert_eq!(popped.collect::<Vec<_>>(), ["+a"]);
    });
}

#[test]
fn subscribe_against_publish_delivers_each_change_once() {
    loom::model(|| {
        let shared = shared();
        let publisher = publish(&shared);
        let inbox = shared.subscribe();
        let mut events = waiting(&inbox);
        publisher.join().unwrap();
        events.extend(waiting(&inbox));
        assert_eq!(events, ["+a", "synced"]);
    });
}

#[test]
fn a_waiting_subscriber_is_woken_and_finds_the_change_in_the_store() {
    loom::model(|| {
        let shared = shared();
        let inbox = shared.subscribe();
        let publisher = publish(&shared);
        assert_eq!(block_on(next(&inbox)).unwrap(), "+a");
        assert_eq!(shared.contents.read().store.objects.len(), 1);
        publisher.join().unwrap();
    });
}

#[test]
fn a_version_is_reached_only_once_every_backlog_has_it() {
    loom::model(|| {
        let shared = shared();
        let inbox = shared.subscribe();
        let publisher = publish(&shared);
        block_on(shared.wait(|status| status.reached.as_ref().map(|_| Ok(())))).unwrap();
        assert_eq!(waiting(&inbox), ["+a", "synced"]);
        publisher.join().unwrap();
    });
}

#[test]
fn shutdown_ends_a_wait_and_a_subscription_that_race_it() {
    loom::model(|| {
        let shared = shared();
        let (closer, waiter) = (Arc::clone(&shared), Arc::clone(&shared));
        let close = thread::spawn(move || closer.close());
        let wait = thread::spawn(move || block_on(waiter.wait(|_| None)));
        assert_eq!(block_on(next(&shared.subscribe())), None);
        assert_eq!(wait.join().unwrap(), Err(Error::ShutDown));
        close.join().unwrap();
    });
}
