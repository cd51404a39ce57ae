//! A controller acts on a view from the past.

use std::sync::Arc;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::operator::Step::{Create, Delete, Edit};
use crate::operator::*;
use crate::{DELETES_NO_MORE, ENDS_THE_SAME, Twin, exhibit};

/// Its lists allow any version, as client-go's do, so a restart can take it back in time.
fn cached(client: Client) -> Operator {
    let mut watch = watcher::Config::default().any_semantic();
    // kube asks for any version only if it does not page.
    watch.page_size = None;
    Operator {
        watch,
        ..Operator::new(client)
    }
}

/// Stands for a volume: making it again does not bring back what it held.
fn volume(name: &str) -> Secret {
    Secret {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            ..ObjectMeta::default()
        },
        ..Secret::default()
    }
}

async fn is_current(client: &Client, site: &Site) -> Result<bool> {
    let current = api::<Site>(client).get_opt(&site.name_any()).await?;
    Ok(current.is_some_and(|current| current.resource_version() == site.resource_version()))
}

#[test]
fn the_cleanup_of_an_earlier_site_deletes_the_volume_of_a_later_one() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        if twin == Twin::Fixed && !is_current(&client, &site).await? {
            return Ok(());
        }
        if is_deleted(&site) {
            delete_if_present::<Secret>(&client, "blog-data").await?;
            return set_finalizers(&client, &site, &[]).await;
        }
        set_finalizers(&client, &site, &[FINALIZER]).await?;
        create_if_absent(&client, &volume("blog-data")).await
    }
    let words = "Secret default/blog-data (#2) has been deleted";
    exhibit("namesake", DELETES_NO_MORE, words, |simulation, twin| {
        simulation
            .controller(move |client| cached(client).run(move |s, c| reconcile(s, c, twin)))
            .user(script(&[Create("old", 1), Delete, Create("new", 1)]))
    });
}

#[test]
fn an_old_size_deletes_the_volume_of_a_new_replica() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        let wanted: Vec<_> = (0..site.spec.replicas)
            .map(|n| format!("blog-{n}"))
            .collect();
        let found = api::<Secret>(&client).list(&Default::default()).await?;
        for name in found.iter().map(ResourceExt::name_any) {
            if !wanted.contains(&name)
                && (twin == Twin::Buggy || is_current(&client, &site).await?)
            {
                delete_if_present::<Secret>(&client, &name).await?;
            }
        }
        for name in &wanted {
            create_if_absent(&client, &volume(name)).await?;
        }
        Ok(())
    }
    let words = "Secret default/blog-1 has been deleted";
    exhibit("scale-down", DELETES_NO_MORE, words, |simulation, twin| {
        simulation
            .controller(move |client| cached(client).run(move |s, c| reconcile(s, c, twin)))
            .user(script(&[Create("hello", 1), Edit("hello", 2)]))
    });
}

#[test]
fn children_are_counted_in_a_cache_that_lags() {
    async fn reconcile(
        site: Arc<Site>,
        client: Client,
        cache: Store<Secret>,
        twin: Twin,
    ) -> Result {
        let _ = cache.wait_until_ready().await;
        for number in cache.len()..site.spec.replicas as usize {
            let mut worker = volume(&format!("worker-{number}"));
            if twin == Twin::Buggy {
                worker.metadata.name = None;
                worker.metadata.generate_name = Some("worker-".into());
            }
            create_if_absent(&client, &worker).await?;
        }
        set_status(&client, &site, json!({ "ready": true })).await
    }
    async fn main(client: Client, twin: Twin) {
        let (cache, writer) = reflector::store();
        let events = watcher(api::<Secret>(&client), Default::default()).default_backoff();
        tokio::spawn(events.reflect(writer).for_each(|_| async {}));
        (Operator::new(client).run(move |s, c| reconcile(s, c, cache.clone(), twin))).await;
    }
    let words = "is one too many";
    exhibit("counting", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| main(client, twin))
            .user(script(&[Create("hello", 1)]))
    });
}

#[test]
fn a_late_write_of_old_text_is_never_put_right() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        // The status spares the buggy twin a write, so it never looks at the page again.
        if twin == Twin::Fixed || status(&site).note != site.spec.text {
            apply::<ConfigMap>(&client, &page(&site, "blog")).await?;
        }
        set_status(&client, &site, json!({ "note": site.spec.text })).await
    }
    let words = r#"data.text is "old", and with no fault it is "new""#;
    exhibit("late-write", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| Operator::new(client).run(move |s, c| reconcile(s, c, twin)))
            .user(|user| async move {
                apply(&user.client(), &site("blog", "old", 1))
                    .await
                    .unwrap();
                tokio::time::sleep(std::time::Duration::from_secs(10)).await;
                apply(&user.client(), &site("blog", "new", 1))
                    .await
                    .unwrap();
            })
    });
}
