//! A reconcile stops between two writes, and the next one does not finish the job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt};
use serde_json::json;
use tenure_models::simulation::Outside;

use crate::operator::Step::{Create, Delete};
use crate::operator::*;
use crate::{ENDS_THE_SAME, Twin, exhibit};

type Databases = Outside<BTreeSet<String>>;

async fn create_database(server: &Databases, site: &Site) -> Result {
    let name = site.name_any();
    (server.write(format!("create {name}"), |all| all.insert(name))).await?;
    Ok(())
}

/// Tells whether it existed.
async fn drop_database(server: &Databases, site: &Site) -> Result<bool> {
    let name = site.name_any();
    Ok((server.write(format!("drop {name}"), move |all| all.remove(&name))).await?)
}

#[test]
fn the_status_says_ready_before_the_work_is_done() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        if status(&site).ready {
            return Ok(());
        }
        if twin == Twin::Buggy {
            set_status(&client, &site, json!({ "ready": true })).await?;
            apply(&client, &page(&site, "blog")).await
        } else {
            apply(&client, &page(&site, "blog")).await?;
            set_status(&client, &site, json!({ "ready": true })).await
        }
    }
    let words = "ConfigMap default/blog is missing";
    exhibit("early-status", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| Operator::new(client).run(move |s, c| reconcile(s, c, twin)))
            .user(script(&[Create("hello", 1), Delete]))
    });
}

#[test]
fn one_child_is_taken_as_the_sign_of_both() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        let first = api::<ConfigMap>(&client).get_opt("blog-html").await?;
        if twin == Twin::Fixed || first.is_none() {
            create_if_absent(&client, &page(&site, "blog-html")).await?;
            create_if_absent(&client, &page(&site, "blog-feed")).await?;
        }
        Ok(())
    }
    let words = "ConfigMap default/blog-feed is missing";
    exhibit("one-for-both", ENDS_THE_SAME, words, |simulation, twin| {
        simulation
            .controller(move |client| Operator::new(client).run(move |s, c| reconcile(s, c, twin)))
            .user(script(&[Create("hello", 1)]))
    });
}

#[test]
fn a_generated_name_is_recorded_after_the_create() {
    async fn reconcile(site: Arc<Site>, client: Client, twin: Twin) -> Result {
        if !status(&site).note.is_empty() {
            return Ok(());
        }
        let name = if twin == Twin::Buggy {
            create(&client, &page(&site, "blog-")).await?.name_any()
        } else {
            let name = format!("blog-{}", site.uid().unwrap_or_default());
            create_if_absent(&client, &page(&site, &name)).await?;
            name
        };
        set_status(&client, &site, json!({ "note": name })).await
    }
    let words = "is one too many";
    exhibit(
        "generated-name",
        ENDS_THE_SAME,
        words,
        |simulation, twin| {
            simulation
                .controller(move |client| {
                    Operator::new(client).run(move |s, c| reconcile(s, c, twin))
                })
                .user(script(&[Create("hello", 1), Delete]))
        },
    );
}

fn exhibit_with_databases<F>(
    name: &str,
    check: &str,
    words: &str,
    reconcile: fn(Arc<Site>, Client, Databases, Twin) -> F,
) where
    F: Future<Output = Result> + Send + 'static,
{
    exhibit(name, check, words, |simulation, twin| {
        let server = Databases::new("database server", BTreeSet::new);
        simulation
            .outside(&server)
            .controller(move |client| {
                let server = server.clone();
                Operator::new(client).run(move |s, c| reconcile(s, c, server.clone(), twin))
            })
            .user(script(&[Create("hello", 1), Delete]))
            // No finalizer can wait for a create that lands after the drop. See `tenure::create`.
            .delay(std::time::Duration::from_secs(1))
    });
}

#[test]
fn the_finalizer_is_added_after_the_database() {
    async fn reconcile(site: Arc<Site>, client: Client, server: Databases, twin: Twin) -> Result {
        if is_deleted(&site) {
            drop_database(&server, &site).await?;
            set_finalizers(&client, &site, &[]).await
        } else if twin == Twin::Buggy {
            create_database(&server, &site).await?;
            set_finalizers(&client, &site, &[FINALIZER]).await
        } else {
            set_finalizers(&client, &site, &[FINALIZER]).await?;
            create_database(&server, &site).await
        }
    }
    let words = "blog in the database server exists, and with no fault it does not";
    exhibit_with_databases("late-finalizer", ENDS_THE_SAME, words, reconcile);
}

#[test]
fn the_finalizer_is_removed_before_the_cleanup() {
    async fn reconcile(site: Arc<Site>, client: Client, server: Databases, twin: Twin) -> Result {
        if !is_deleted(&site) {
            set_finalizers(&client, &site, &[FINALIZER]).await?;
            create_database(&server, &site).await
        } else if twin == Twin::Buggy {
            set_finalizers(&client, &site, &[]).await?;
            drop_database(&server, &site).await.map(drop)
        } else {
            drop_database(&server, &site).await?;
            set_finalizers(&client, &site, &[]).await
        }
    }
    let words = "blog in the database server exists, and with no fault it does not";
    exhibit_with_databases("early-release", ENDS_THE_SAME, words, reconcile);
}

#[test]
fn the_cleanup_cannot_be_done_twice() {
    async fn reconcile(site: Arc<Site>, client: Client, server: Databases, twin: Twin) -> Result {
        if !is_deleted(&site) {
            set_finalizers(&client, &site, &[FINALIZER]).await?;
            return create_database(&server, &site).await;
        }
        if !drop_database(&server, &site).await? && twin == Twin::Buggy {
            return Err(Error::Other("the database does not exist"));
        }
        set_finalizers(&client, &site, &[]).await
    }
    let words = "Site default/blog";
    exhibit_with_databases("cleanup-once", "deletion finishes", words, reconcile);
}

#[test]
fn a_password_is_set_before_it_is_stored() {
    type Roles = Outside<BTreeMap<String, String>>;
    async fn reconcile(site: Arc<Site>, client: Client, roles: Roles, twin: Twin) -> Result {
        let stored = api::<ConfigMap>(&client).get_opt("login").await?;
        let mut login = page(&site, "login");
        login.data = Some([("password".into(), fastrand::u64(..).to_string())].into());
        let create_role = async |login: &ConfigMap| {
            let password = password(login);
            let create =
                |all: &mut BTreeMap<_, _>| _ = all.entry("blog".into()).or_insert(password);
            roles
                .write("create the role blog unless it exists", create)
                .await
        };
        match (stored, twin) {
            (Some(stored), _) => create_role(&stored).await?,
            (None, Twin::Buggy) => {
                create_role(&login).await?;
                create(&client, &login).await?;
            }
            (None, Twin::Fixed) => create_role(&create(&client, &login).await?).await?,
        }
        Ok(())
    }
    fn password(login: &ConfigMap) -> String {
        login.data.as_ref().unwrap()["password"].clone()
    }
    exhibit(
        "password",
        "the password works",
        "FAULT",
        |simulation, twin| {
            let roles = Roles::new("database", BTreeMap::new);
            let checked = roles.clone();
            simulation
                .outside(&roles)
                .controller(move |client| {
                    let roles = roles.clone();
                    Operator::new(client).run(move |s, c| reconcile(s, c, roles.clone(), twin))
                })
                .user(script(&[Create("hello", 1)]))
                .at_rest("the password works", move |cluster| {
                    let stored = cluster.get("login").map(|login| password(&login));
                    stored == checked.with(|all| all.get("blog").cloned())
                })
        },
    );
}
