//! Paged lists, watches and streaming lists.

use futures_util::StreamExt;
use tenure::backend::{
    ErrorKind, ListRequest, Patch, Propagation, Source, WatchEvent, WatchRequest,
};
use tenure::{Object, Resource};
use tokio::time::Instant;

use crate::fixture::{HOUR, cause, key, kind, next, setup, watch, widget};

#[tokio::test]
async fn later_pages_show_the_moment_of_the_first_until_it_is_compacted() {
    let (cluster, api) = setup();
    let objects = ["a", "b", "d"].map(|name| api.direct().create(&widget(name)).unwrap());
    let first = api.list(ListRequest::new(1, None)).await.unwrap();
    api.direct()
        .delete(&key("b"), Propagation::Background)
        .unwrap();
    api.direct().create(&widget("c")).unwrap();
    api.direct()
        .patch(&key("d"), &Patch::status(1.into()))
        .unwrap();

    let request = ListRequest::new(2, first.next);
    let rest = api.list(request.clone()).await.unwrap();
    assert_eq!([first.items, rest.items].concat(), objects.map(Ok));
    assert_eq!((rest.version, rest.next), (first.version, None));
    cluster.compact();
    assert_eq!(cause(api.list(request).await), Some(ErrorKind::Expired));
}

#[tokio::test(start_paused = true)]
async fn a_watch_follows_its_selector_and_ends_with_a_bookmark_past_what_it_skipped() {
    let (_, api) = setup();
    let (direct, start) = (api.direct(), Instant::now());
    let mut events = watch(&api.with_labels("on")).await;
    direct.create(&widget("a")).unwrap();
    direct
        .patch(&key("a"), &Patch::default().label("on", Some("")))
        .unwrap();
    let left = direct
        .patch(&key("a"), &Patch::default().label("on", None))
        .unwrap();
    direct.delete(&key("a"), Propagation::Background).unwrap();

    assert_eq!(next(&mut events).await, "applied a");
    let Some(Ok(WatchEvent::Deleted(Ok(last)))) = events.next().await else {
        panic!("no delete");
    };
    assert_eq!(
        (last.label("on"), last.version()),
        (Some(""), left.version())
    );
    assert_eq!(
        events.next().await,
        Some(Ok(WatchEvent::Bookmark(direct.version())))
    );
    assert_eq!(start.elapsed(), HOUR);
    assert_eq!(next(&mut events).await, "end");
}

#[tokio::test(start_paused = true)]
async fn a_waiting_watch_wakes_at_a_write() {
    let (_, api) = setup();
    let (mut events, start) = (watch(&api).await, Instant::now());
    let waiting = tokio::spawn(async move { next(&mut events).await });
    tokio::time::sleep(HOUR / 2).await;
    api.direct().create(&widget("a")).unwrap();
    assert_eq!(waiting.await.unwrap(), "applied a");
    assert_eq!(start.elapsed(), HOUR / 2);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_list_sends_its_moment_then_the_marker_then_changes() {
    let (cluster, api) = setup();
    let version = api.direct().create(&widget("a")).unwrap().version();
    let request = WatchRequest::new(None, HOUR);
    let mut events = api.watch(request.clone()).await.unwrap();
    api.direct()
        .delete(&key("a"), Propagation::Background)
        .unwrap();
    assert_eq!(next(&mut events).await, "applied a");
    assert_eq!(events.next().await, Some(Ok(WatchEvent::ListEnd(version))));
    assert_eq!(next(&mut events).await, "deleted a");

    cluster.set_streaming_lists(false);
    assert_eq!(cause(api.watch(request).await), Some(ErrorKind::Invalid));
}

#[tokio::test(start_paused = true)]
async fn only_a_watch_that_falls_out_of_the_history_expires() {
    let (cluster, api) = setup();
    cluster.set_history_limit(2);
    let mut behind = watch(&api).await;
    api.direct().create(&widget("a")).unwrap();
    let mut within = watch(&api).await;
    api.direct().create(&widget("b")).unwrap();
    api.direct().create(&widget("c")).unwrap();
    assert_eq!(
        [next(&mut behind).await, next(&mut behind).await],
        ["Expired", "end"]
    );
    assert_eq!(
        [next(&mut within).await, next(&mut within).await],
        ["applied b", "applied c"]
    );
    cluster.compact();
    api.direct().create(&widget("d")).unwrap();
    assert_eq!(next(&mut within).await, "applied d");
}

#[tokio::test(start_paused = true)]
async fn a_watch_from_ahead_of_the_server_is_silent() {
    let (_, api) = setup();
    let mut events = api
        .watch(WatchRequest::new(Some("99".into()), HOUR))
        .await
        .unwrap();
    api.direct().create(&widget("a")).unwrap();
    assert_eq!(next(&mut events).await, "end");
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_objects_are_watched_and_paged() {
    const COUNT: usize = 100_000;
    let api = setup().0.api::<Resource>(&kind());
    let direct = api.direct();
    let events = api
        .watch(WatchRequest::new(Some(direct.version()), HOUR))
        .await;
    for index in 0..COUNT {
        direct
            .create(&Resource::new(&key(&index.to_string()), ()))
            .unwrap();
    }
    assert_eq!(events.unwrap().map(Result::unwrap).count().await, COUNT);
    let (mut listed, mut after) = (0, None);
    for _ in 0..COUNT / 100 {
        let page = api.list(ListRequest::new(100, after)).await.unwrap();
        (listed, after) = (listed + page.items.len(), page.next);
    }
    assert_eq!((listed, after), (COUNT, None));
}
