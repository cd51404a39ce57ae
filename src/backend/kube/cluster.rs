//! The API server as a whole, for owner-reference collection.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT, ETAG, IF_NONE_MATCH};
use http::{Request, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource, APIResourceList};
use kube::Client;
use kube::core::discovery::v2::{ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery};
use serde::Deserialize;

use super::Api;
use super::discovery::{decode, discovering, group_path, read};
use crate::Resource;
use crate::backend::{Cluster, Discovery, Error, ErrorKind, Kind, Served, Warning};

const CORE: &str = "/api";
const NAMED: &str = "/apis";
/// How many API versions are described at once.
const PARALLEL_REQUESTS: usize = 8;
/// An aggregated API that hangs must not use up the deadline of the whole discovery.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);

impl Cluster for Client {
    type Api = Api<Resource>;

    async fn discover(&self) -> Result<Discovery, Error> {
        self.rediscover(&Discovery::default()).await
    }

    async fn rediscover(&self, known: &Discovery) -> Result<Discovery, Error> {
        let core = Error::within(GROUP_TIMEOUT, root(self, CORE, known));
        let (core, named) = join(core, root(self, NAMED, known)).await;
        // The core group has one version, which can be asked for whatever `/api` says.
        let core = core.unwrap_or(Root::Index(Vec::new()));
        let mut found = Found::default();
        for (path, root) in [(CORE, core), (NAMED, named?)] {
            match root {
                Root::Unchanged => found.keep(path, known),
                Root::Aggregated(groups, tag) => {
                    groups.into_iter().for_each(|group| found.add_group(group));
                    found.discovery.tags.extend(tag.map(|tag| (path, tag)));
                }
                Root::Index(_) if path == CORE => {
                    (found.describe(self, vec![(String::new(), "v1".to_owned())])).await;
                }
                Root::Index(groups) => found.describe(self, versions(groups)).await,
            }
        }
        Ok(found.discovery)
    }

    fn metadata(&self, served: &Served, namespace: Option<&str>) -> Api<Resource> {
        Api::<Resource>::dynamic(self.clone(), &served.kind, &served.resource)
            .in_namespace(namespace.unwrap_or_default())
            .metadata_only()
    }

    async fn warn(&self, warning: &Warning) -> Result<(), Error> {
        let events = Api::dynamic(self.clone(), &Kind::namespaced("v1", "Event"), "events");
        warning.create(&events).await
    }
}

/// What `/api` or `/apis` answers.
enum Root {
    Unchanged,
    /// Every resource, and the document's `ETag`.
    Aggregated(Vec<APIGroupDiscovery>, Option<String>),
    /// The groups alone, from a server that has no aggregated discovery.
    Index(Vec<APIGroup>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RootDocument {
    kind: String,
    items: Option<Vec<APIGroupDiscovery>>,
    groups: Option<Vec<APIGroup>>,
}

async fn root(client: &Client, path: &str, known: &Discovery) -> Result<Root, Error> {
    let (call, known_tag) = (discovering(path), known.tags.get(path));
    let mut request = Request::get(path).header(ACCEPT, ACCEPT_AGGREGATED_DISCOVERY_V2);
    if let Some(tag) = known_tag {
        request = request.header(IF_NONE_MATCH, tag);
    }
    let response = call.respond(client, request, Vec::new()).await?;
    if response.status() == StatusCode::NOT_MODIFIED && known_tag.is_some() {
        return Ok(Root::Unchanged);
    }
    let tag = (response.headers().get(ETAG)).and_then(|tag| Some(tag.to_str().ok()?.to_owned()));
    let document: RootDocument = decode(&call, call.accept(response).await?).await?;
    match &*document.kind {
        "APIGroupDiscoveryList" => Ok(Root::Aggregated(document.items.unwrap_or_default(), tag)),
        "APIGroupList" | "" => Ok(Root::Index(document.groups.unwrap_or_default())),
        other => Err(call.error(ErrorKind::Undecodable, format_args!("got a {other}"))),
    }
}

/// Each group with each of its API versions, the preferred one first.
fn versions(groups: Vec<APIGroup>) -> Vec<(String, String)> {
    let mut versions = Vec::new();
    for mut group in groups {
        let preferred = group.preferred_version;
        (group.versions).sort_by_key(|version| Some(version) != preferred.as_ref());
        let named = group.versions.into_iter();
        versions.extend(named.map(|version| (group.name.clone(), version.group_version)));
    }
    versions
}

/// A discovery that is being put together. A group's preferred version must come first.
#[derive(Default)]
struct Found {
    discovery: Discovery,
    /// The groups and kinds that have a collectable version.
    covered: BTreeSet<(String, String)>,
}

impl Found {
    /// Takes over the part of `known` that was read from a path.
    fn keep(&mut self, path: &'static str, known: &Discovery) {
        let is_part = |group: &str| group.is_empty() == (path == CORE);
        let kinds = known.kinds.iter().filter(|it| is_part(it.kind.group()));
        let failures = known.failures.iter().filter(|(group, _)| is_part(group));
        self.discovery.kinds.extend(kinds.cloned());
        self.discovery.failures.extend(failures.cloned());
        (self.discovery.tags).extend(known.tags.get(path).map(|tag| (path, tag.clone())));
    }

    fn add_group(&mut self, group: APIGroupDiscovery) {
        let name = group.metadata.and_then(|it| it.name).unwrap_or_default();
        for version in group.versions {
            let api_version = format!("{name}/{}", version.version.unwrap_or_default());
            let api_version = api_version.trim_start_matches('/');
            if version.freshness.as_deref() == Some("Stale") {
                let problem = "the server cannot reach this API; see its APIService";
                let error =
                    discovering(&group_path(api_version)).error(ErrorKind::Unavailable, problem);
                self.discovery.failures.push((name.clone(), error));
                continue;
            }
            let resources = version.resources.into_iter().filter_map(|it| {
                Some(APIResource {
                    name: it.resource?,
                    kind: it.response_kind?.kind.filter(|kind| !kind.is_empty())?,
                    namespaced: it.scope.as_deref() == Some("Namespaced"),
                    singular_name: it.singular_resource.unwrap_or_default(),
                    short_names: Some(it.short_names),
                    verbs: it.verbs,
                    ..APIResource::default()
                })
            });
            resources.for_each(|resource| self.add(api_version, resource));
        }
    }

    /// Asks for the resources of each group's API version.
    async fn describe(&mut self, client: &Client, versions: Vec<(String, String)>) {
        let describe = |(group, api_version): (String, String)| async move {
            let path = group_path(&api_version);
            let call = discovering(&path);
            let list = read::<APIResourceList>(client, &call, &path);
            let list = Error::within(GROUP_TIMEOUT, list).await;
            (group, api_version, list)
        };
        let mut lists = (stream::iter(versions).map(describe)).buffered(PARALLEL_REQUESTS);
        while let Some((group, api_version, list)) = lists.next().await {
            match list {
                Ok(list) => (list.resources.into_iter()).for_each(|it| self.add(&api_version, it)),
                Err(error) => self.discovery.failures.push((group, error)),
            }
        }
    }

    fn add(&mut self, api_version: &str, resource: APIResource) {
        // A subresource, such as `pods/status`, has its parent's kind.
        if resource.name.contains('/') {
            return;
        }
        let kind = match resource.namespaced {
            true => Kind::namespaced(api_version, &resource.kind),
            false => Kind::cluster(api_version, &resource.kind),
        };
        let allows = |verb: &&str| resource.verbs.iter().any(|other| other == verb);
        let collectable = ["list", "watch", "delete"].iter().all(allows)
            && (self.covered).insert((kind.group().to_owned(), resource.kind));
        let mut served = Served::new(kind, resource.name, collectable);
        served.aliases = resource.short_names.unwrap_or_default();
        (served.aliases).extend(Some(resource.singular_name).filter(|name| !name.is_empty()));
        self.discovery.kinds.push(served);
    }
}
