use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Api, ObjectMeta};
use kube::{CustomResource, CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenure_models::apiserver::ApiServer;

#[derive(Clone, CustomResource, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
#[kube(status = "WidgetStatus")]
pub struct WidgetSpec {
    pub size: u32,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
pub struct WidgetStatus {
    pub seen: i64,
}

pub fn start() -> (ApiServer, Api<Widget>, Api<ConfigMap>) {
    let server = ApiServer::new();
    server.add(&Widget::crd()).unwrap();
    let widgets = Api::default_namespaced(server.client());
    let maps = Api::default_namespaced(server.client());
    (server, widgets, maps)
}

pub fn map(name: &str, owners: impl IntoIterator<Item = OwnerReference>) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            owner_references: Some(owners.into_iter().collect()),
            ..ObjectMeta::default()
        },
        ..ConfigMap::default()
    }
}

pub fn blocking(owner: &impl Resource<DynamicType = ()>) -> OwnerReference {
    OwnerReference {
        block_owner_deletion: Some(true),
        ..owner.owner_ref(&()).unwrap()
    }
}

/// The objects in namespaces.
pub fn contents(server: &ApiServer) -> Vec<String> {
    let ids = server.objects().into_iter().map(|(id, _)| id);
    let namespaced = ids.filter(|id| id.namespace().is_some());
    namespaced.map(|id| id.to_string()).collect()
}

pub fn code<T: std::fmt::Debug>(result: kube::Result<T>) -> u16 {
    match result {
        Err(kube::Error::Api(status)) => status.code,
        other => panic!("not a refusal: {other:?}"),
    }
}
