//! A controller has to see a state that it may never be shown.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::controller::Action;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};

use crate::operator::Step::{Create, Delete, Edit};
use crate::operator::*;
use crate::{ENDS_THE_SAME, Twin, exhibit};

type Memory<T> = Arc<Mutex<BTreeMap<String, T>>>;

#[test]
fn the_cleanup_waits_for_a_delete_event() {
    async fn main(client: Client, twin: Twin) -> Result {
        let mut events = watcher(api::<Site>(&client), Default::default())
            .default_backoff()
            .boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(site) | watcher::Event::InitApply(site)) => {
                    let mut page = page(&site, &site.name_any());
                    if twin == Twin::Buggy {
                        page.metadata.owner_references = None;
                    }
                    apply(&client, &page).await?;
                }
                Ok(watcher::Event::Delete(site)) if twin == Twin::Buggy => {
                    delete_if_present::<ConfigMap>(&client, &site.name_any()).await?;
                }
                _ => {}
            }
        }
        Ok(())
    }
    let words = "ConfigMap default/blog exists, and with no fault it does not";
    exhibit("delete-event", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| main(client, twin))
            .user(script(&[Create("hello", 1), Delete]))
    });
}

#[test]
fn only_memory_knows_the_page_of_the_earlier_text() {
    async fn reconcile(
        site: Arc<Site>,
        client: Client,
        last: Memory<String>,
        twin: Twin,
    ) -> Result {
        let name = format!("blog-{}", site.spec.text);
        apply(&client, &page(&site, &name)).await?;
        let earlier: Vec<_> = if twin == Twin::Buggy {
            last.lock()
                .unwrap()
                .get(&site.name_any())
                .cloned()
                .into_iter()
                .collect()
        } else {
            let pages = api::<ConfigMap>(&client).list(&Default::default()).await?;
            pages.iter().map(ResourceExt::name_any).collect()
        };
        for earlier in earlier.iter().filter(|earlier| **earlier != name) {
            delete_if_present::<ConfigMap>(&client, earlier).await?;
        }
        last.lock().unwrap().insert(site.name_any(), name);
        Ok(())
    }
    let words = "ConfigMap default/blog-old exists, and with no fault it does not";
    exhibit("rename", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| {
                let last = Memory::default();
                Operator::new(client).run(move |s, c| reconcile(s, c, last.clone(), twin))
            })
            .user(script(&[Create("old", 1), Edit("new", 1)]))
    });
}

#[test]
fn a_site_that_was_replaced_unseen_counts_as_done() {
    async fn main(client: Client, twin: Twin) -> Result {
        let mut done = BTreeMap::new();
        let mut events = watcher(api::<Site>(&client), Default::default())
            .default_backoff()
            .boxed();
        while let Some(event) = events.next().await {
            let key = |site: &Site| match twin {
                Twin::Buggy => site.metadata.name.clone(),
                Twin::Fixed => site.uid(),
            };
            match event {
                Ok(watcher::Event::Apply(site) | watcher::Event::InitApply(site)) => {
                    let generation = site.metadata.generation;
                    if done.insert(key(&site), generation) != Some(generation) {
                        apply(&client, &page(&site, "blog")).await?;
                    }
                }
                Ok(watcher::Event::Delete(site)) => _ = done.remove(&key(&site)),
                _ => {}
            }
        }
        Ok(())
    }
    let words = "the user creates Site default/blog (#2)";
    exhibit("replaced", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| main(client, twin))
            .user(script(&[Create("old", 1), Delete, Create("new", 1)]))
    });
}

#[test]
fn scaling_down_removes_only_one_replica_for_each_edit() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        let replicas = site.spec.replicas;
        for number in 0..replicas {
            apply(&client, &page(&site, &format!("blog-{number}"))).await?;
        }
        let end = if twin == Twin::Buggy { replicas + 1 } else { 3 };
        for number in replicas..end {
            delete_if_present::<ConfigMap>(&client, &format!("blog-{number}")).await?;
        }
        Ok(())
    }
    let words = "ConfigMap default/blog-2 exists, and with no fault it does not";
    exhibit("skipped-size", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| Operator::new(client).run(move |s, c| reconcile(s, c, twin)))
            .user(script(&[
                Create("hello", 3),
                Edit("hello", 2),
                Edit("hello", 1),
            ]))
    });
}

/// kube's `owns` hears of no delete that happens while its watch is broken.
#[test]
fn a_child_that_was_deleted_unseen_is_never_made_again() {
    exhibit(
        "unseen-child",
        ENDS_THE_SAME,
        "410 Gone",
        |simulation, twin| {
            simulation
                .controller(move |client| {
                    let mut operator = Operator::new(client);
                    if twin == Twin::Fixed {
                        operator.after_success = Action::requeue(Duration::from_mins(5));
                    }
                    operator.run(|site, client| async move {
                        apply(&client, &page(&site, "blog")).await
                    })
                })
                .user(|user| async move {
                    create(&user.client(), &site("blog", "hello", 1))
                        .await
                        .unwrap();
                    user.settle().await;
                    delete_if_present::<ConfigMap>(&user.client(), "blog")
                        .await
                        .unwrap();
                })
        },
    );
}
