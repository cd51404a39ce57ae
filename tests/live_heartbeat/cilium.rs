//! Cilium's objects. `benches/identity_scale_down.rs` uses these too.
#![allow(dead_code, reason = "each user takes a part")]

use serde_json::{Value, json};
use tenure::backend::kube::Api;
use tenure::backend::{Api as _, Kind, ListRequest, Preconditions, Propagation, Source};
use tenure::{Key, Object, Resource};

pub const CRDS: &str = include_str!("crds.yaml");
pub const MARK: &str = "io.cilium.heartbeat";

pub type Json = Resource<Value>;

pub struct Cilium {
    pub identities: Api<Json>,
    pub endpoints: Api<Json>,
    pub slices: Api<Json>,
}

impl Cilium {
    pub fn new(client: &kube::Client) -> Self {
        let api = |kind, plural| Api::dynamic(client.clone(), &kind, plural);
        let identity = Kind::cluster("cilium.io/v2", "CiliumIdentity");
        let endpoint = Kind::namespaced("cilium.io/v2", "CiliumEndpoint");
        let slice = Kind::cluster("cilium.io/v2alpha1", "CiliumEndpointSlice");
        Self {
            identities: api(identity, "ciliumidentities"),
            endpoints: api(endpoint, "ciliumendpoints"),
            slices: api(slice, "ciliumendpointslices"),
        }
    }

    pub async fn add_identity(&self, id: u32, mark: Option<&str>) -> Json {
        let labels = json!({"security-labels": {"k8s:app": format!("app-{id}")}});
        let mut identity = Json::new(&Key::cluster(&id.to_string()), labels);
        let mark = mark.map(|mark| (MARK.to_owned(), mark.to_owned()));
        identity.metadata.annotations.extend(mark);
        self.identities.create(&identity).await.unwrap()
    }

    pub async fn add_endpoint(&self, name: &str, status: Value) -> Json {
        let endpoint = Json::new(&Key::namespaced("default", name), json!({"status": status}));
        self.endpoints.create(&endpoint).await.unwrap()
    }

    pub async fn identity(&self, id: u32) -> Option<Json> {
        let key = Key::cluster(&id.to_string());
        self.identities.get(&key).await.unwrap()
    }

    pub async fn ids(&self) -> Vec<u32> {
        let identities = all(&self.identities).await;
        let mut ids = Vec::from_iter(identities.iter().map(|it| it.name().parse().unwrap()));
        ids.sort_unstable();
        ids
    }
}

/// An endpoint's status.
pub fn using(id: u32) -> Value {
    json!({"state": "ready", "identity": {"id": id, "labels": [format!("k8s:app=app-{id}")]}})
}

pub async fn all<S: Source>(source: &S) -> Vec<S::Object> {
    let page = source.list(ListRequest::new(0, None)).await.unwrap();
    page.items.into_iter().map(Result::unwrap).collect()
}

pub async fn remove(api: &Api<Json>, key: &Key) {
    let always = Preconditions::default();
    (api.delete(key, &always, Propagation::Unspecified).await).unwrap();
}
