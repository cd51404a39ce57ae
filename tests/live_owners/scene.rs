//! A test's objects on the shared cluster, and the collectors that it runs on them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, ObjectMeta, Patch,
    PropagationPolicy,
};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};
use tenure_testbed::{Access, Cluster, Process, eventually};
use tokio::sync::{Mutex, MutexGuard};

/// Another controller's finalizer.
pub const HOLD: &str = "test.tenure.dev/hold";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    pub namespaced: bool,
}

pub const MAP: Kind = Kind::namespaced("", "ConfigMap");
pub const SECRET: Kind = Kind::namespaced("", "Secret");
pub const EVENT: Kind = Kind::namespaced("", "Event");
pub const ROLE: Kind = Kind {
    namespaced: false,
    ..Kind::namespaced("rbac.authorization.k8s.io", "ClusterRole")
};
pub const CRD: Kind = Kind {
    namespaced: false,
    ..Kind::namespaced("apiextensions.k8s.io", "CustomResourceDefinition")
};

impl Kind {
    pub const fn namespaced(group: &'static str, name: &'static str) -> Self {
        Self {
            group,
            name,
            namespaced: true,
        }
    }

    pub fn resource(self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, "v1", self.name))
    }

    /// A reference to an object of this kind that never was.
    pub fn nobody(self) -> OwnerReference {
        let uid = format!("00000000-0000-4000-8000-{:012x}", fastrand::u64(..1 << 48));
        OwnerReference {
            api_version: self.resource().api_version,
            kind: self.name.to_owned(),
            name: "nobody".to_owned(),
            uid,
            ..OwnerReference::default()
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Collector {
    Ours,
    Upstream,
}

/// Two namespaces, on a cluster that no other test uses meanwhile: a collector acts on all of it.
pub struct Scene {
    pub cluster: &'static Cluster,
    pub client: Client,
    pub home: String,
    pub abroad: String,
    _turn: MutexGuard<'static, ()>,
}

/// An object that a test has created.
#[derive(Clone)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    api: Api<DynamicObject>,
}

impl Scene {
    pub async fn new() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let cluster = Cluster::shared().await;
        Self {
            cluster,
            client: cluster.client().await,
            home: cluster.namespace().await,
            abroad: cluster.namespace().await,
            _turn: turn,
        }
    }

    /// Starts a collector, and waits until it is at work. Ours has only the documented rights.
    pub async fn start(&self, collector: Collector) -> Process {
        match collector {
            Collector::Ours => self.start_as(collector, &self.documented(0).await).await,
            Collector::Upstream => self.start_as(collector, self.cluster.admin()).await,
        }
    }

    pub async fn start_as(&self, collector: Collector, user: &Access) -> Process {
        let process = match collector {
            Collector::Ours => user.example("owner_gc", &[]),
            Collector::Upstream => {
                let kubeconfig = format!("--kubeconfig={}", user.kubeconfig().display());
                let flags = [&kubeconfig, "--kube-api-qps=1000", "--kube-api-burst=1000"];
                self.cluster.controller_manager("garbagecollector", &flags)
            }
        };
        self.see_garbage_go().await;
        process
    }

    /// A user with one of the roles in the docs: the first collects, and the second only looks.
    pub async fn documented(&self, role: usize) -> Access {
        let roles = tenure_testbed::documented_rbac(include_str!("../../docs/owners.md"));
        let role = roles.split("---\n").nth(role).expect("a documented role");
        self.cluster.limited_to(role).await
    }

    /// Waits for new garbage to go. By then a collector has had its turn at what came before.
    pub async fn see_garbage_go(&self) {
        let name = format!("canary-{}", fastrand::u32(..));
        self.add(MAP, &name, &[MAP.nobody()]).await.goes().await;
    }

    /// Installs the CRD of a kind.
    pub async fn install(&self, kind: Kind) -> Item {
        let plural = kind.resource().plural;
        let name = format!("{plural}.{}", kind.group);
        let schema = json!({"openAPIV3Schema": {"type": "object"}});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": CRD.name,
            "metadata": {"name": name},
            "spec": {
                "group": kind.group,
                "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": kind.name, "plural": plural},
                "versions": [
                    {"name": "v1", "served": true, "storage": true, "schema": schema},
                    {"name": "v1beta1", "served": true, "storage": false, "schema": schema},
                ],
            },
        });
        self.cluster.apply(&crd.to_string()).await;
        let api = self.api(CRD, "");
        Item::of(CRD, &api.get(&name).await.unwrap(), api)
    }

    pub fn api(&self, kind: Kind, namespace: &str) -> Api<DynamicObject> {
        match kind.namespaced && !namespace.is_empty() {
            true => Api::namespaced_with(self.client.clone(), namespace, &kind.resource()),
            false => Api::all_with(self.client.clone(), &kind.resource()),
        }
    }

    pub async fn add(&self, kind: Kind, name: &str, owners: &[OwnerReference]) -> Item {
        self.add_in(&self.home, kind, name, owners).await
    }

    /// The name gets the scene's as a prefix, since all scenes share the cluster scope.
    pub async fn add_in(
        &self,
        namespace: &str,
        kind: Kind,
        name: &str,
        owners: &[OwnerReference],
    ) -> Item {
        let mut object = DynamicObject::new(&format!("{}.{name}", self.home), &kind.resource());
        object.data = match kind {
            EVENT => json!({"involvedObject": {"namespace": namespace}}),
            _ => json!({}),
        };
        object.metadata.owner_references = Some(owners.to_vec());
        (object.labels_mut()).insert("scene".to_owned(), self.home.clone());
        let api = self.api(kind, namespace);
        let created = api.create(&Default::default(), &object).await.unwrap();
        Item::of(kind, &created, api)
    }

    /// The scene's objects of these kinds, by UID.
    pub async fn objects(&self, kinds: &[Kind]) -> BTreeMap<String, ObjectMeta> {
        let ours = ListParams::default().labels(&format!("scene={}", self.home));
        let mut objects = BTreeMap::new();
        for &kind in kinds {
            let list = self.api(kind, "").list_metadata(&ours).await.unwrap();
            objects.extend(list.into_iter().map(|it| (it.uid().unwrap(), it.metadata)));
        }
        objects
    }

    /// Waits for the event `OwnerRefInvalidNamespace` about an object, and gives its namespace.
    pub async fn warning_about(&self, item: &Item) -> String {
        let about = format!(
            "type=Warning,reason=OwnerRefInvalidNamespace,involvedObject.uid={}",
            item.uid
        );
        let (events, about) = (self.api(EVENT, ""), ListParams::default().fields(&about));
        let first = async || events.list(&about).await.unwrap().items.pop()?.namespace();
        tenure_testbed::eventually_some(&format!("an event about {}", item.name), first).await
    }
}

impl Item {
    fn of(kind: Kind, object: &DynamicObject, api: Api<DynamicObject>) -> Self {
        Self {
            kind,
            name: object.name_any(),
            uid: object.uid().unwrap(),
            api,
        }
    }

    pub fn loose(&self) -> OwnerReference {
        OwnerReference {
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..self.kind.nobody()
        }
    }

    pub fn blocking(&self) -> OwnerReference {
        OwnerReference {
            block_owner_deletion: Some(true),
            ..self.loose()
        }
    }

    pub async fn get(&self) -> Option<ObjectMeta> {
        let object = self.api.get_opt(&self.name).await.unwrap();
        object.map(|object| object.metadata)
    }

    pub async fn exists(&self) -> bool {
        self.get().await.is_some()
    }

    pub async fn is_live(&self) -> bool {
        (self.get().await).is_some_and(|it| it.deletion_timestamp.is_none())
    }

    pub async fn owners(&self) -> Vec<OwnerReference> {
        let metadata = self.get().await.expect("an object that exists");
        metadata.owner_references.unwrap_or_default()
    }

    pub async fn goes(&self) {
        let what = format!("{} {} goes", self.kind.name, self.name);
        eventually(&what, async || !self.exists().await).await;
    }

    pub async fn delete(&self, policy: PropagationPolicy) {
        let options = DeleteParams {
            propagation_policy: Some(policy),
            ..DeleteParams::default()
        };
        self.api.delete(&self.name, &options).await.unwrap();
    }

    pub async fn set_owners(&self, owners: &[OwnerReference]) {
        self.patch(json!({"ownerReferences": owners}))
            .await
            .unwrap();
    }

    pub async fn hold(&self) {
        self.patch(json!({"finalizers": [HOLD]})).await.unwrap();
    }

    /// Removes the finalizer [`HOLD`], and no other.
    pub async fn let_go(&self) {
        eventually("the finalizer is removed", async || {
            let Some(metadata) = self.get().await else {
                return true;
            };
            let mut finalizers = metadata.finalizers.unwrap_or_default();
            finalizers.retain(|name| name != HOLD);
            let version = metadata.resource_version;
            let patch = json!({"resourceVersion": version, "finalizers": finalizers});
            self.patch(patch).await.is_ok()
        })
        .await;
    }

    async fn patch(&self, metadata: Value) -> kube::Result<DynamicObject> {
        let patch = Patch::Merge(json!({ "metadata": metadata }));
        (self.api.patch(&self.name, &Default::default(), &patch)).await
    }
}
