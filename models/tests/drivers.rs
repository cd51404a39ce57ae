//! The drivers of `tenure`, on the kube backend, in a simulation.
//!
//! The models check the machines. These check what is left: the code that waits, sends and retries.
//! `cargo test` runs them with one fault. `cargo verify --deep` runs them with two, and reads the
//! reports that they print.

#[path = "gallery/operator.rs"]
mod operator;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::DeleteParams;
use kube::{Client, ResourceExt};
use operator::Step::{Create, Delete, Edit};
use operator::{Site, api, page, script, site};
use tenure::backend::kube::Api;
use tenure::backend::{Cluster as _, Kind};
use tenure::create::memory::Cloud;
use tenure::create::{self, Abilities, Creator, Scope};
use tenure::heartbeat::{self, Guard, Holder};
use tenure::informer::{Event, Informer};
use tenure::{Key, Resource, owners};
use tenure_models::Simulation;
use tenure_models::apiserver::ApiServer;
use tenure_models::simulation::{DefaultCheck, Outside};
use tokio::time::sleep;

const SECOND: Duration = Duration::from_secs(1);

fn simulation(protocol: &str) -> Simulation {
    Simulation::new(format!("{protocol}/simulation")).crd::<Site>()
}

fn check(simulation: Simulation) {
    let asked = std::env::var("TENURE_VERIFY_FAULTS").map(|faults| faults.parse().unwrap());
    let report = simulation.faults(*asked.as_ref().unwrap_or(&1)).run();
    if asked.is_ok() {
        println!("\n{}", serde_json::to_string(&report).unwrap());
    }
    assert!(report.ok && report.complete, "{report}");
}

/// What a process has in memory, for a check to look at.
type Memory = Outside<BTreeMap<String, String>>;

fn memory() -> Memory {
    Outside::with_view("memory", BTreeMap::new, |_| ())
}

/// Empties a [`Memory`] when its process ends.
struct Volatile(Memory);

impl Drop for Volatile {
    fn drop(&mut self) {
        self.0.with(BTreeMap::clear);
    }
}

#[test]
fn informer() {
    fn summary(site: &Site) -> String {
        format!("{:?} {}", site.uid(), site.spec.text)
    }
    async fn main(client: Client, told: Volatile) {
        let informer = Informer::builder(Api::<Site>::new(client)).start().unwrap();
        let mut events = informer.subscribe();
        while let Some(event) = events.next().await {
            told.0.with(|told| match event {
                Event::Added(new) => assert_eq!(told.insert(new.name_any(), summary(&new)), None),
                Event::Updated { old, new, .. } => {
                    assert_eq!(old.uid(), new.uid());
                    assert!(told.insert(new.name_any(), summary(&new)).is_some());
                }
                Event::Deleted { object, .. } => assert!(told.remove(&object.name_any()).is_some()),
                _ => {}
            });
        }
    }
    let (told, checked) = (memory(), memory());
    let steps = &[Create("a", 1), Edit("b", 1), Delete, Create("c", 1), Delete];
    check(
        simulation("informer")
            .outside(&told)
            // A relist treats its first item apart, so the script's site must not be that one.
            .given(&site("about", "", 1))
            .controller(move |client| main(client, Volatile(told.clone())))
            .user(script(steps))
            .horizon(120 * SECOND)
            .without(DefaultCheck::DidSomething)
            .at_rest("a subscriber's map equals the server", move |cluster| {
                let sites = cluster.list::<Site>();
                let sites = sites.iter().map(|site| (site.name_any(), summary(site)));
                checked.with(|told| *told == sites.collect())
            }),
    );
}

#[test]
fn heartbeat() {
    fn apis(client: &Client) -> (Api<Resource>, Api<Resource>) {
        let of = |kind, plural| Api::dynamic(client.clone(), &Kind::namespaced("v1", kind), plural);
        (of("ConfigMap", "configmaps"), of("Secret", "secrets"))
    }
    fn config() -> heartbeat::Config {
        (heartbeat::Config::default().with_interval(30 * SECOND)).with_timeout(30 * SECOND)
    }
    /// Holds the ConfigMap `pool` while a site exists.
    async fn worker(client: Client, held: Volatile) {
        let (pools, references) = apis(&client);
        let blank = |_: &Key| Resource::default();
        let me = Key::namespaced("default", "worker");
        let holder = Holder::builder(me, pools, blank, references, blank).config(config());
        let holder = holder.start().unwrap();
        let sites = Informer::builder(Api::<Site>::new(client)).start().unwrap();
        let (mut events, mut guard) = (sites.subscribe(), None::<Guard<_>>);
        while events.next().await.is_some() {
            if sites.is_empty() {
                held.0.with(BTreeMap::clear);
                guard = None;
            } else if guard.is_none() {
                let pool = holder
                    .acquire(Key::namespaced("default", "pool"))
                    .await
                    .unwrap();
                (held.0).with(|held| held.insert("pool".into(), pool.uid().to_string()));
                guard = Some(pool);
            }
        }
    }
    async fn collector(client: Client) {
        let (pools, references) = apis(&client);
        let collector = heartbeat::Collector::builder(pools, references, heartbeat::target);
        let _collector = collector.config(config()).start().unwrap();
        std::future::pending().await
    }
    let (held, checked) = (memory(), memory());
    check(
        simulation("heartbeat")
            .outside(&held)
            .named_controller("the worker", move |client| {
                worker(client, Volatile(held.clone()))
            })
            .named_controller("the collector", collector)
            .user(|user| async move {
                // The second site comes just after the collector has deleted the first one's pool,
                // and is still there if that delete lands late.
                for (lives, pause) in [(10, 60), (30, 0)] {
                    operator::create(&user.client(), &site("blog", "", 1))
                        .await
                        .unwrap();
                    sleep(lives * SECOND).await;
                    operator::delete_if_present::<Site>(&user.client(), "blog")
                        .await
                        .unwrap();
                    sleep(pause * SECOND).await;
                }
            })
            .horizon(100 * SECOND)
            .always("in use means present", move |cluster| {
                let pool = cluster.get::<ConfigMap>("pool").and_then(|pool| pool.uid());
                checked.with(|held| held.values().all(|uid| pool.as_ref() == Some(uid)))
            })
            .at_end("no leak", |cluster| {
                cluster.list::<ConfigMap>().is_empty() && cluster.list::<Secret>().is_empty()
            }),
    );
}

#[test]
fn create() {
    async fn main(client: Client, cloud: Outside<Cloud>) {
        let sites = Api::<Site>::new(client);
        let config = (create::Config::default().with_check_interval(15 * SECOND))
            .with_sweep_interval(60 * SECOND);
        let creator = Creator::builder(sites.clone(), cloud, Scope::new("test", "Site"));
        let creator = creator.config(config).build().unwrap();
        let _sweep = create::Collector::builder(&creator).start().unwrap();
        let informer = Informer::builder(sites).start().unwrap();
        let mut events = informer.subscribe();
        loop {
            let mut wait = 3600 * SECOND;
            if let Some(site) = informer.get(&Key::namespaced("default", "blog")) {
                let status = creator.reconcile(&site, site.spec.text.clone()).await;
                wait = status.requeue_after.unwrap_or(wait);
            }
            _ = tokio::time::timeout(wait, events.next()).await;
        }
    }
    let cloud = Outside::<Cloud>::cloud(Abilities::NONE.with_tags());
    let resources = {
        let cloud = cloud.clone();
        move || cloud.with(|cloud| cloud.resources().len())
    };
    let at_rest = resources.clone();
    check(
        simulation("create")
            .outside(&cloud)
            .controller(move |client| main(client, cloud.clone()))
            .user(script(&[Create("vpc-1", 1), Delete]))
            .horizon(150 * SECOND)
            .always("never two", move |_| resources() <= 1)
            .at_rest("no leak", move |cluster| {
                at_rest() == cluster.list::<Site>().len()
            }),
    );
}

#[test]
fn owners() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let served = runtime.block_on(async { ApiServer::new().client().discover().await.unwrap() });
    // Each further kind would add only a list and a watch like the others.
    let others = (served.kinds.iter().map(|served| &served.kind))
        .filter(|kind| kind.name() != "ConfigMap")
        .map(|kind| match kind.group() {
            "" => kind.name().to_owned(),
            group => format!("*.{group}"),
        });
    let config =
        (owners::Config::default().with_ignore(others)).with_discovery_interval(600 * SECOND);
    let main = move |client| {
        let builder = owners::Collector::builder(client).config(config.clone());
        async move {
            let _collector = builder.start().unwrap();
            std::future::pending::<()>().await;
        }
    };
    check(
        simulation("owners")
            .without_garbage_collector()
            .controller(main)
            .user(|user| async move {
                let client = user.client();
                let policies = [
                    ("collected", DeleteParams::foreground()),
                    ("orphaned", DeleteParams::orphan()),
                    ("adopted", DeleteParams::background()),
                ];
                let mut pages = Vec::new();
                for (name, _) in &policies {
                    let owner = operator::create(&client, &site(name, "", 1)).await.unwrap();
                    pages.push(
                        operator::create(&client, &page(&owner, name))
                            .await
                            .unwrap(),
                    );
                }
                for (name, policy) in &policies {
                    user.settle().await;
                    _ = api::<Site>(&client).delete(name, policy).await.unwrap();
                }
                // If the collector has not deleted the last page yet, it must not any more.
                sleep(5 * SECOND).await;
                let mut adopted = pages.pop().unwrap();
                adopted.metadata.owner_references = None;
                adopted.metadata.resource_version = None;
                if api(&client)
                    .replace("adopted", &Default::default(), &adopted)
                    .await
                    .is_err()
                {
                    adopted.metadata.uid = None;
                    operator::create(&client, &adopted).await.unwrap();
                }
            })
            .horizon(120 * SECOND)
            .without(DefaultCheck::DeletesNoMore)
            .always("owned means kept", |cluster| {
                let is_kept = |site: &Site| cluster.get::<ConfigMap>(&site.name_any()).is_some();
                let sites = cluster.list::<Site>();
                cluster.get::<ConfigMap>("adopted").is_none()
                    || sites
                        .iter()
                        .all(|site| operator::is_deleted(site) || is_kept(site))
            })
            .at_end("no leak, and orphans survive", |cluster| {
                let names = Vec::from_iter(
                    cluster
                        .list::<ConfigMap>()
                        .iter()
                        .map(ResourceExt::name_any),
                );
                assert_eq!(names, ["adopted", "orphaned"]);
            }),
    );
}
