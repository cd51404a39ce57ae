//! Finds a kind's scope and path from its name.

use http::{Method, Request};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;
use kube::client::Body;
use serde::de::DeserializeOwned;

use super::transport::{Call, OBJECT_LIMIT, escape};
use crate::backend::{Error, ErrorKind, Kind};

/// `/api/v1` or `/apis/apps/v1`.
pub(super) fn group_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

pub(super) fn discovering(what: &str) -> Call {
    Call {
        method: Method::GET,
        description: format!("discover {what}"),
        name: None,
    }
}

pub(super) async fn read<T: DeserializeOwned>(
    client: &Client,
    call: &Call,
    path: &str,
) -> Result<T, Error> {
    let body = call.send(client, Request::get(path), Vec::new()).await?;
    decode(call, body).await
}

pub(super) async fn decode<T: DeserializeOwned>(call: &Call, body: Body) -> Result<T, Error> {
    serde_json::from_slice(&call.read(body, OBJECT_LIMIT).await?)
        .map_err(|error| call.error(ErrorKind::Undecodable, error))
}

/// The kind that is written as `text`, and its plural.
pub(super) async fn resolve(client: &Client, text: &str) -> Result<(Kind, String), Error> {
    let call = discovering(text);
    let well_formed = text.split('/').count() <= 3 && text.split('/').all(|part| !part.is_empty());
    let Some((api_version, name)) = text.rsplit_once('/').filter(|_| well_formed) else {
        let problem = "a kind is written like v1/ConfigMap or apps/v1/Deployment";
        return Err(call.error(ErrorKind::Invalid, problem));
    };
    let group: APIResourceList = read(client, &call, &group_path(api_version)).await?;
    // A subresource, such as `pods/status`, has its parent's kind.
    let resources = || (group.resources.iter()).filter(|resource| !resource.name.contains('/'));
    let Some(resource) = resources().find(|resource| resource.kind == name) else {
        let kinds: Vec<_> = resources().map(|resource| resource.kind.as_str()).collect();
        let problem = format!(
            "the kind is not served; {api_version} has {}",
            kinds.join(", ")
        );
        return Err(call.error(ErrorKind::NotServed, problem));
    };
    let kind = if resource.namespaced {
        Kind::namespaced(api_version, name)
    } else {
        Kind::cluster(api_version, name)
    };
    Ok((kind, resource.name.clone()))
}
