//! Finds a kind's scope and path from its name.

use http::{Method, Request};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::Client;

use super::transport::{Call, escape};
use crate::backend::{Error, ErrorKind, Kind};

/// `/api/v1` or `/apis/apps/v1`.
pub(super) fn group_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", escape(group), escape(version)),
        None => format!("/api/{}", escape(api_version)),
    }
}

/// The kind that is written as `text`, and its plural.
pub(super) async fn resolve(client: &Client, text: &str) -> Result<(Kind, String), Error> {
    let call = Call {
        method: Method::GET,
        description: format!("discover {text}"),
        name: None,
    };
    let well_formed = text.split('/').count() <= 3 && text.split('/').all(|part| !part.is_empty());
    let Some((api_version, name)) = text.rsplit_once('/').filter(|_| well_formed) else {
        let problem = "a kind is written like v1/ConfigMap or apps/v1/Deployment";
        return Err(call.error(ErrorKind::Invalid, problem));
    };
    let request = Request::get(group_path(api_version));
    let body = call
        .read(call.send(client, request, Vec::new()).await?)
        .await?;
    let group: APIResourceList =
        serde_json::from_slice(&body).map_err(|error| call.error(ErrorKind::Undecodable, error))?;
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
