use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use tenure::backend::kube::Api;
use tenure::backend::{Api as _, ListRequest, Preconditions, Propagation, Source};
use tenure::create::memory::Cloud;
use tenure::create::{Config, Creator, Scope};
use tenure::{Key, Object};
use tenure_testbed::{Cluster, eventually_some};
use tokio::sync::watch;
use tokio::task::JoinSet;

pub const EXTERNAL_NAME: &str = "tenure.dev/external-name";

/// Resources' IDs by the names of their objects.
pub type Records = BTreeMap<String, String>;

/// ConfigMaps in a namespace of their own, reached past every fault.
pub struct Objects {
    api: Api<ConfigMap>,
    namespace: String,
}

impl Objects {
    pub async fn new(cluster: &Cluster) -> Self {
        let namespace = cluster.namespace().await;
        let api = Api::new(cluster.client().await).in_namespace(&namespace);
        Self { api, namespace }
    }

    pub fn kube_api(&self, client: Client) -> kube::Api<ConfigMap> {
        kube::Api::namespaced(client, &self.namespace)
    }

    pub async fn add(&self, prefix: &str, count: usize) {
        let add = async |number| {
            let mut object = ConfigMap::default();
            object.metadata.name = Some(format!("{prefix}-{number}"));
            self.api.create(&object).await.unwrap();
        };
        stream::iter(0..count).for_each_concurrent(16, add).await;
    }

    pub async fn delete(&self, name: &str) {
        let (key, any) = (
            Key::namespaced(&self.namespace, name),
            Preconditions::default(),
        );
        self.api
            .delete(&key, &any, Propagation::Background)
            .await
            .unwrap();
    }

    /// Waits until there are `count` objects, and each records a resource.
    pub async fn settled(&self, count: usize) -> Records {
        eventually_some(&format!("{count} objects record a resource"), async || {
            let page = self.api.list(ListRequest::new(0, None)).await.ok()?;
            let records = page.items.iter().flatten().map(|object| {
                let id = object.annotation(EXTERNAL_NAME)?;
                Some((object.name().to_owned(), id.to_owned()))
            });
            records
                .collect::<Option<Records>>()
                .filter(|records| records.len() == count)
        })
        .await
    }
}

/// Checks that the recorded resources are all that exist. Each was made with its object's name.
#[track_caller]
pub fn assert_exactly(cloud: &Cloud, records: &Records) {
    let resources = cloud.resources().into_iter();
    let mut found: Vec<_> = resources
        .map(|found| (found.resource, found.id.to_string()))
        .collect();
    found.sort();
    assert_eq!(found, Vec::from_iter(records.clone()));
}

pub fn creator(client: Client, cloud: &Cloud, config: Config) -> Creator<Api<ConfigMap>, Cloud> {
    let scope = Scope::new("testbed", "ConfigMap");
    let builder = Creator::builder(Api::new(client), cloud.clone(), scope);
    builder.config(config).build().unwrap()
}

/// kube-rs controllers, which stop when this is dropped.
#[derive(Default)]
pub struct Replicas {
    tasks: JoinSet<()>,
    /// How many reconciles ended in each state.
    states: watch::Sender<BTreeMap<&'static str, usize>>,
}

impl Replicas {
    /// Starts a controller whose whole reconcile is one call of the creator.
    pub fn start(
        &mut self,
        watched: kube::Api<ConfigMap>,
        creator: Creator<Api<ConfigMap>, Cloud>,
    ) {
        let states = self.states.clone();
        self.start_with(watched, move |object| {
            let (creator, states) = (creator.clone(), states.clone());
            async move {
                let status = creator.reconcile(&object, object.name().to_owned()).await;
                states.send_modify(|states| *states.entry(status.state.reason()).or_default() += 1);
                status.requeue_after
            }
        });
    }

    /// Starts a controller with any reconcile, which says when to requeue.
    pub fn start_with<F: Future<Output = Option<Duration>> + Send + 'static>(
        &mut self,
        watched: kube::Api<ConfigMap>,
        reconcile: impl Fn(Arc<ConfigMap>) -> F + Send + 'static,
    ) {
        let reconcile = move |object, _| {
            let delay = reconcile(object);
            async {
                Ok::<_, Infallible>(
                    delay
                        .await
                        .map_or_else(Action::await_change, Action::requeue),
                )
            }
        };
        let results = Controller::new(watched, watcher::Config::default())
            .with_config(controller::Config::default().concurrency(16))
            .run(reconcile, |_, never, _| match *never {}, Arc::new(()));
        self.tasks.spawn(results.for_each(|_| async {}));
    }

    /// How many reconciles have ended in the state that has this reason.
    pub fn count(&self, reason: &str) -> usize {
        self.states.borrow().get(reason).copied().unwrap_or(0)
    }
}
