//! What the gallery's controllers share: a custom resource, and the usual `main` around a reconcile.

// The gallery and the tests of the simulation each use a part.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tenure_models::simulation::{CallError, User};

pub const FINALIZER: &str = "example.com/cleanup";

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Site", namespaced)]
#[kube(status = "SiteStatus")]
#[serde(default)]
pub struct SiteSpec {
    pub text: String,
    pub replicas: u32,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct SiteStatus {
    pub ready: bool,
    pub note: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("{0}")]
    Other(&'static str),
}

pub type Result<T = ()> = std::result::Result<T, Error>;
type Reconcile = Box<dyn Fn(Arc<Site>) -> BoxFuture<'static, Result> + Send + Sync>;

/// A `kube::runtime::Controller` of Sites, with the settings that the cases vary.
pub struct Operator {
    pub client: Client,
    pub watch: watcher::Config,
    pub after_success: Action,
    pub after_error: Action,
}

impl Operator {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            watch: watcher::Config::default(),
            after_success: Action::await_change(),
            after_error: Action::requeue(Duration::from_secs(5)),
        }
    }

    pub async fn run<F>(self, reconcile: impl Fn(Arc<Site>, Client) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result> + Send + 'static,
    {
        let client = self.client.clone();
        // Boxed, so that kube's runtime is compiled once for all cases.
        (self.run_boxed(Box::new(move |site| {
            reconcile(site, client.clone()).boxed()
        })))
        .await;
    }

    async fn run_boxed(self, reconcile: Reconcile) {
        Controller::new(api::<Site>(&self.client), self.watch.clone())
            .owns(api::<ConfigMap>(&self.client), self.watch.clone())
            .shutdown_on_signal()
            .run(
                move |site, this: Arc<Self>| {
                    reconcile(site).map(move |result| result.map(|()| this.after_success.clone()))
                },
                |_, error, this| {
                    tracing::warn!(%error, "the reconcile failed");
                    this.after_error.clone()
                },
                Arc::new(self),
            )
            .for_each(|_| async {})
            .await;
    }
}

pub trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Serialize
{
}

impl<K> Namespaced for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Serialize
{
}

pub fn api<K: Namespaced>(client: &Client) -> Api<K> {
    Api::default_namespaced(client.clone())
}

/// A ConfigMap with the site's text, which goes when the site does. A name that ends in `-` is the
/// start of a generated one.
pub fn page(site: &Site, name: &str) -> ConfigMap {
    let is_generated = name.ends_with('-');
    ConfigMap {
        metadata: ObjectMeta {
            name: (!is_generated).then(|| name.to_owned()),
            generate_name: is_generated.then(|| name.to_owned()),
            owner_references: site.controller_owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        data: Some(BTreeMap::from([("text".into(), site.spec.text.clone())])),
        ..ConfigMap::default()
    }
}

pub async fn apply<K: Namespaced>(client: &Client, object: &K) -> Result {
    let params = PatchParams::apply("gallery").force();
    (api::<K>(client).patch(&object.name_any(), &params, &Patch::Apply(object))).await?;
    Ok(())
}

pub async fn create<K: Namespaced>(client: &Client, object: &K) -> Result<K> {
    Ok(api(client).create(&Default::default(), object).await?)
}

pub async fn create_if_absent<K: Namespaced>(client: &Client, object: &K) -> Result {
    match create(client, object).await {
        Err(Error::Kube(kube::Error::Api(status))) if status.code == 409 => Ok(()),
        result => result.map(drop),
    }
}

pub async fn delete_if_present<K: Namespaced>(client: &Client, name: &str) -> Result {
    match api::<K>(client).delete(name, &Default::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

pub fn status(site: &Site) -> SiteStatus {
    site.status.clone().unwrap_or_default()
}

/// The UID keeps a late write off a later site of the same name.
pub async fn set_status(client: &Client, site: &Site, status: Value) -> Result {
    let patch = Patch::Merge(json!({ "metadata": { "uid": site.uid() }, "status": status }));
    (api::<Site>(client).patch_status(&site.name_any(), &Default::default(), &patch)).await?;
    Ok(())
}

pub fn is_deleted(site: &Site) -> bool {
    site.metadata.deletion_timestamp.is_some()
}

pub async fn set_finalizers(client: &Client, site: &Site, finalizers: &[&str]) -> Result {
    if site.finalizers() != finalizers {
        let metadata =
            json!({ "resourceVersion": site.resource_version(), "finalizers": finalizers });
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        (api::<Site>(client).patch(&site.name_any(), &Default::default(), &patch)).await?;
    }
    Ok(())
}

/// What a user does to the site `blog`. Each step waits for the controller to rest.
#[derive(Clone, Copy)]
pub enum Step {
    Create(&'static str, u32),
    Edit(&'static str, u32),
    Delete,
}

pub fn site(name: &str, text: &str, replicas: u32) -> Site {
    let text = text.to_owned();
    Site::new(name, SiteSpec { text, replicas })
}

pub fn script(steps: &'static [Step]) -> impl Fn(User) -> BoxFuture<'static, ()> + Send + Sync {
    move |user| play(user, steps).boxed()
}

async fn play(user: User, steps: &[Step]) {
    let sites = api::<Site>(&user.client());
    for step in steps {
        match *step {
            Step::Create(text, replicas) => {
                let site = site("blog", text, replicas);
                sites.create(&Default::default(), &site).await.unwrap();
            }
            Step::Edit(text, replicas) => {
                let patch = Patch::Merge(json!({ "spec": { "text": text, "replicas": replicas } }));
                sites
                    .patch("blog", &Default::default(), &patch)
                    .await
                    .unwrap();
            }
            Step::Delete => _ = sites.delete("blog", &Default::default()).await.unwrap(),
        }
        user.settle().await;
    }
}
