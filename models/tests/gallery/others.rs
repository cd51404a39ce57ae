//! Errors, loops and races.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::runtime::controller::Action;
use serde_json::json;
use tenure::Clock;

use crate::operator::Step::Create;
use crate::operator::*;
use crate::{ENDS_THE_SAME, Twin, exhibit};

#[test]
fn a_failed_reconcile_is_never_tried_again() {
    let words = "ConfigMap default/blog is missing";
    exhibit("no-retry", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| {
                let mut operator = Operator::new(client);
                if twin == Twin::Buggy {
                    operator.after_error = Action::await_change();
                }
                operator
                    .run(|site, client| async move { apply(&client, &page(&site, "blog")).await })
            })
            .user(script(&[Create("hello", 1)]))
    });
}

#[test]
fn any_error_is_taken_for_not_found() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        let pages = api::<ConfigMap>(&client);
        let settings = match twin {
            Twin::Buggy => pages.get("settings").await.ok(),
            Twin::Fixed => pages.get_opt("settings").await?,
        };
        match settings {
            Some(_) => apply(&client, &page(&site, "blog")).await,
            None => delete_if_present::<ConfigMap>(&client, "blog").await,
        }
    }
    let settings = json!({ "apiVersion": "v1", "kind": "ConfigMap",
                           "metadata": { "namespace": "default", "name": "settings" } });
    exhibit(
        "error-as-absence",
        crate::DELETES_NO_MORE,
        "fails with a 500",
        |simulation, twin| {
            simulation
                .given(&settings)
                .controller(move |client| {
                    Operator::new(client).run(move |s, c| reconcile(s, c, twin))
                })
                .user(script(&[Create("hello", 1)]))
        },
    );
}

#[test]
fn a_time_in_the_status_triggers_the_next_reconcile() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        if twin == Twin::Fixed && status(&site).ready {
            return Ok(());
        }
        let now = Clock::system().now();
        set_status(&client, &site, json!({ "ready": true, "note": now })).await
    }
    let words = "has sent its request to patch the status of Site default/blog";
    exhibit(
        "self-trigger",
        "comes to rest",
        words,
        |simulation, twin| {
            simulation
                .controller(move |client| {
                    Operator::new(client).run(move |s, c| reconcile(s, c, twin))
                })
                .user(script(&[Create("hello", 1)]))
        },
    );
}

#[test]
fn the_status_is_unwrapped_before_it_exists() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        if api::<ConfigMap>(&client).get_opt("blog").await?.is_none() {
            apply(&client, &page(&site, "blog")).await?;
        } else if twin == Twin::Buggy && site.status.as_ref().unwrap().ready {
            return Ok(());
        }
        set_status(&client, &site, json!({ "ready": true })).await
    }
    exhibit(
        "unwrap",
        "does not panic",
        "others.rs",
        |simulation, twin| {
            simulation
                .controller(move |client| {
                    Operator::new(client).run(move |s, c| reconcile(s, c, twin))
                })
                .user(script(&[Create("hello", 1)]))
        },
    );
}

#[test]
fn two_replicas_both_look_and_then_both_create() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        let pages = api::<ConfigMap>(&client).list(&Default::default()).await?;
        if pages.items.is_empty() {
            let name = if twin == Twin::Buggy { "blog-" } else { "blog" };
            create_if_absent(&client, &page(&site, name)).await?;
        }
        Ok(())
    }
    exhibit(
        "race",
        "one page",
        "replica 2 creates",
        |simulation, twin| {
            simulation
                .controller(move |client| {
                    Operator::new(client).run(move |s, c| reconcile(s, c, twin))
                })
                .replicas(2)
                .user(script(&[Create("hello", 1)]))
                .always("one page", |cluster| cluster.list::<ConfigMap>().len() <= 1)
        },
    );
}
