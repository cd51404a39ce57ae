//! Requests that fail.

use std::time::Duration;

use tenure::backend::ErrorKind;
use tenure::backend::Propagation::{Background, Foreground, Orphan};
use tenure::backend::memory::{Fault, Verb};
use tenure::owners::{Config, Outcome, Reason};

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_lookup_that_fails_deletes_nothing_until_it_works() {
    use ErrorKind::*;
    let rejections = [Forbidden, NotServed, Unavailable, Invalid, Undecodable].map(Fault::Reject);
    for fault in rejections
        .into_iter()
        .chain([Fault::LoseReply, Fault::Hang])
    {
        let world = World::new();
        let dependent = world.add(secrets(), "b", &[world.departed("a")]);
        world.faults(&maps()).inject(Verb::Get, usize::MAX, fault);
        let _collector = world.start();
        settle().await;
        assert_eq!(world.cluster.requests().writes(), 0, "{fault:?}");
        assert_eq!(
            world.said_of(&dependent),
            [(Outcome::Kept, Reason::LookupFailed)]
        );
        assert!(world.reports()[0].error.is_some());
        assert!(world.cluster.requests().count(Verb::Get) < 16, "no backoff");
        world.cluster.faults().heal();
        settle().await;
        assert!(dependent.is_gone());
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_given_up_soon_after_the_watch_timeout() {
    let world = World::new();
    world.cluster.faults().set_watch_lag(Duration::MAX);
    let _collector =
        world.start_with(Config::default().with_watch_timeout(Duration::from_secs(90)));
    settle().await;
    let watched = world.cluster.api::<tenure::Resource>(&maps()).requests();
    assert_eq!(watched.count(Verb::Watch), 2);
}

#[tokio::test(start_paused = true)]
async fn a_write_that_fails_is_reported_and_retried() {
    for fault in [
        Fault::Reject(ErrorKind::Forbidden),
        Fault::LoseRequest,
        Fault::Hang,
    ] {
        let world = World::new();
        let dependent = world.add(secrets(), "b", &[world.departed("a")]);
        world.faults(&secrets()).inject(Verb::Delete, 1, fault);
        let _collector = world.start();
        settle().await;
        let said = [Outcome::Failed, Outcome::Deleted].map(|it| (it, Reason::OwnersGone));
        assert_eq!(world.said_of(&dependent), said);
    }
}

#[tokio::test(start_paused = true)]
async fn retry_after_holds_up_one_object_even_if_it_changes() {
    let world = World::new();
    let gone = world.departed("a");
    let throttled = world.add(secrets(), "b", std::slice::from_ref(&gone));
    let other = world.add(maps(), "c", &[gone]);
    let throttle = Fault::Throttle(Duration::from_secs(60));
    world.faults(&secrets()).inject(Verb::Delete, 1, throttle);
    let _collector = world.synced().await;
    assert!(other.is_gone());
    throttled.patch(&tenure::backend::Patch::default().label("touched", Some("yes")));
    tokio::time::sleep(Duration::from_secs(59)).await;
    assert!(throttled.is_live());
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(throttled.is_gone());
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_cannot_be_listed_delays_finalizers_visibly_and_nothing_else() {
    let world = World::new();
    let hidden_owner = world.add(secrets(), "hidden-owner", &[]);
    let child = world.add(maps(), "child", &[hidden_owner.loose()]);
    let [waiting, orphaning] = ["waiting", "orphaning"].map(|name| world.add(maps(), name, &[]));
    let hidden_child = world.add(secrets(), "hidden-child", &[orphaning.loose()]);
    let forbidden = Fault::Reject(ErrorKind::Forbidden);
    world
        .faults(&secrets())
        .inject(Verb::List, usize::MAX, forbidden);
    let collector = world.synced().await;
    assert!(
        collector
            .last_error()
            .unwrap()
            .to_string()
            .contains("v1/Secret")
    );

    hidden_owner.delete(Background);
    waiting.delete(Foreground);
    orphaning.delete(Orphan);
    settle().await;
    assert!(child.is_gone());
    for owner in [&waiting, &orphaning] {
        assert!(!owner.is_gone());
        assert_eq!(
            world.said_of(owner)[0],
            (Outcome::Kept, Reason::DependentsUnread)
        );
    }
    assert!(
        world
            .reports()
            .last()
            .unwrap()
            .to_string()
            .contains("v1/Secret")
    );

    world.cluster.faults().heal();
    settle().await;
    assert!(waiting.is_gone() && orphaning.is_gone());
    assert_eq!(hidden_child.owners(), []);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_ignored_is_neither_collected_nor_waited_for() {
    for ignored in [["Secret", "*.example.com"], ["secrets", "Widget"]] {
        let world = World::new();
        let owner = world.add(maps(), "a", &[]);
        let secret = world.add(secrets(), "b", &[owner.blocking()]);
        let widget = world.add(widgets(), "c", &[owner.blocking()]);
        let _collector = world.start_with(Config::default().with_ignore(ignored));
        owner.delete(Foreground);
        settle().await;
        assert!(owner.is_gone() && secret.is_live() && widget.is_live());
    }
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_comes_and_goes_while_the_watches_are_down_leaks_nothing() {
    let world = World::new();
    let _collector = world.synced().await;
    world.faults(&maps()).set_watch_lag(Duration::MAX);
    let owner = world.add(maps(), "a", &[]);
    let dependent = world.add(secrets(), "b", &[owner.loose()]);
    moment().await;
    owner.delete(Background);
    world.cluster.compact();
    world.cluster.faults().cut_watches();
    world.cluster.faults().heal();
    settle().await;
    assert!(dependent.is_gone());
}
