//! kube's own runtime, and ours, on the server.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Event as CoreEvent};
use kube::api::{Api, ListParams, Patch, PatchParams, WatchEvent, WatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::{finalizer, watcher};
use kube::{Discovery, Resource, ResourceExt};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::fixture::{Widget, WidgetSpec, blocking, code, contents, map, start};

type Apis = (Api<Widget>, Api<ConfigMap>);
type Failure = finalizer::Error<kube::Error>;

async fn reconcile(widget: Arc<Widget>, apis: Arc<Apis>) -> Result<Action, Failure> {
    let (widgets, maps) = &*apis;
    let act = async |event| {
        if let finalizer::Event::<Widget>::Apply(widget) = event {
            let (name, params) = (widget.name_any(), PatchParams::apply("widgets").force());
            let mut child = map(&name, [blocking(&*widget)]);
            child.data = Some([("size".to_owned(), widget.spec.size.to_string())].into());
            maps.patch(&name, &params, &Patch::Apply(child)).await?;
            let status = Patch::Apply(json!({
                "apiVersion": "example.com/v1",
                "kind": "Widget",
                "status": {"seen": widget.metadata.generation},
            }));
            widgets.patch_status(&name, &params, &status).await?;
        }
        Ok(Action::requeue(Duration::from_secs(60)))
    };
    finalizer(widgets, "example.com/widgets", widget, act).await
}

#[tokio::test(start_paused = true)]
async fn a_controller_converges_rests_and_cleans_up() {
    let paged = watcher::Config::default().page_size(1);
    for config in [paged, watcher::Config::default().streaming_lists()] {
        let (server, widgets, maps) = start();
        for name in ["a", "b"] {
            server
                .add(&Widget::new(name, WidgetSpec { size: 1 }))
                .unwrap();
        }
        let controller = Controller::new(widgets.clone(), config.clone())
            .owns(maps.clone(), config)
            .run(
                reconcile,
                |_, _, _| Action::requeue(Duration::from_secs(1)),
                Arc::new((widgets.clone(), maps.clone())),
            );
        let task = tokio::spawn(controller.for_each(async |_| {}));
        let rest = || sleep(Duration::from_secs(400));
        rest().await;
        let grow = Patch::Merge(json!({"spec": {"size": 2}}));
        (widgets.patch("a", &Default::default(), &grow).await).unwrap();
        rest().await;
        assert_eq!(maps.get("a").await.unwrap().data.unwrap()["size"], "2");
        assert_eq!(widgets.get("a").await.unwrap().status.unwrap().seen, 2);

        let before = server.objects();
        rest().await;
        assert_eq!(server.objects(), before);

        widgets.delete("a", &Default::default()).await.unwrap();
        rest().await;
        let kept = ["ConfigMap default/b", "Widget default/b"];
        assert_eq!(contents(&server), kept);
        assert_eq!(server.unsupported(), [""; 0]);
        task.abort();
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_watch_sends_bookmarks_and_ends_on_time() {
    let (_server, _, maps) = start();
    let (start, params) = (Instant::now(), WatchParams::default().timeout(150));
    let watch = maps.watch(&params, "0").await.unwrap();
    let events: Vec<_> = watch.try_collect().await.unwrap();
    assert!(matches!(
        events[..],
        [WatchEvent::Bookmark(_), WatchEvent::Bookmark(_)]
    ));
    assert_eq!(start.elapsed().as_secs(), 150);
}

#[tokio::test]
async fn compaction_expires_watches_and_pages() {
    let (server, _, maps) = start();
    (["a", "b"].iter()).for_each(|name| server.add(&map(name, [])).unwrap());
    let params = ListParams::default().limit(1);
    let page = maps.list(&params).await.unwrap().metadata;
    server.add(&map("c", [])).unwrap();
    server.compact();

    let next = params.continue_token(&page.continue_.unwrap());
    assert_eq!(code(maps.list(&next).await), 410);
    let version = page.resource_version.unwrap();
    let watch = maps.watch(&Default::default(), &version).await.unwrap();
    let events: Vec<_> = watch.try_collect().await.unwrap();
    assert!(matches!(&events[..], [WatchEvent::Error(status)] if status.code == 410));
}

#[tokio::test]
async fn a_watch_ends_with_its_crd() {
    let (server, widgets, _) = start();
    server
        .add(&Widget::new("a", WidgetSpec::default()))
        .unwrap();
    let mut watch = pin!(widgets.watch(&Default::default(), "0").await.unwrap());
    let delete = http::Request::delete(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com",
    );
    let client = server.client();
    (client.request_text(delete.body(Vec::new()).unwrap()).await).unwrap();
    assert!(matches!(watch.next().await, Some(Ok(WatchEvent::Added(_)))));
    assert!(matches!(
        watch.next().await,
        Some(Ok(WatchEvent::Deleted(_)))
    ));
    assert!(watch.next().await.is_none());
}

#[tokio::test]
async fn a_recorded_event_shows_in_the_core_group() {
    let (server, _, maps) = start();
    let map = maps
        .create(&Default::default(), &map("a", []))
        .await
        .unwrap();
    let recorder = Recorder::new(server.client(), "tests".into());
    let event = Event {
        type_: EventType::Normal,
        reason: "Painted".to_owned(),
        note: Some("It is red".to_owned()),
        action: "Paint".to_owned(),
        secondary: None,
    };
    for _ in 0..2 {
        recorder
            .publish(&event, &map.object_ref(&()))
            .await
            .unwrap();
    }
    let events = Api::<CoreEvent>::all(server.client());
    let about_it = ListParams::default().fields("involvedObject.name=a");
    let [event] = &events.list(&about_it).await.unwrap().items[..] else {
        panic!("not one event");
    };
    assert_eq!(event.message.as_deref(), Some("It is red"));
    assert_eq!(event.series.as_ref().unwrap().count, Some(2));
}

#[tokio::test]
async fn both_forms_of_discovery_show_a_crd() {
    let (server, ..) = start();
    let plain = Discovery::new(server.client()).run().await;
    let aggregated = Discovery::new(server.client()).run_aggregated().await;
    for discovery in [plain.unwrap(), aggregated.unwrap()] {
        let group = discovery.get("example.com").unwrap();
        let (resource, capabilities) = group.recommended_kind("Widget").unwrap();
        assert_eq!(resource.plural, "widgets");
        assert_eq!(capabilities.subresources.len(), 1);
        assert!(discovery.get("").unwrap().recommended_kind("Pod").is_some());
    }
}
