//! The API server as a whole, for owner-reference collection.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResourceList};
use kube::Client;

use super::Api;
use super::discovery::{discovering, group_path, read};
use crate::Resource;
use crate::backend::{Cluster, Discovery, Error, Kind, Served, Warning};

/// How many API versions are described at once.
const PARALLEL_REQUESTS: usize = 8;
/// An aggregated API that hangs must not use up the deadline of the whole discovery.
const GROUP_TIMEOUT: Duration = Duration::from_secs(10);

impl Cluster for Client {
    type Api = Api<Resource>;

    async fn discover(&self) -> Result<Discovery, Error> {
        let groups: APIGroupList = read(self, &discovering("/apis"), "/apis").await?;
        let mut versions = vec![(String::new(), "v1".to_owned())];
        for mut group in groups.groups {
            let preferred = group.preferred_version;
            (group.versions).sort_by_key(|version| Some(version) != preferred.as_ref());
            let named = group.versions.into_iter();
            versions.extend(named.map(|version| (group.name.clone(), version.group_version)));
        }
        let describe = |(group, api_version): (String, String)| async move {
            let path = group_path(&api_version);
            let call = discovering(&path);
            let list = read::<APIResourceList>(self, &call, &path);
            (group, api_version, Error::within(GROUP_TIMEOUT, list).await)
        };
        let mut lists = (stream::iter(versions).map(describe)).buffered(PARALLEL_REQUESTS);

        let mut discovery = Discovery::default();
        let mut covered = BTreeSet::new();
        while let Some((group, api_version, list)) = lists.next().await {
            let resources = match list {
                Ok(list) => list.resources,
                Err(error) => {
                    discovery.failures.push((group, error));
                    continue;
                }
            };
            // A subresource, such as `pods/status`, has its parent's kind.
            for resource in resources.into_iter().filter(|it| !it.name.contains('/')) {
                let allows = |verb: &&str| resource.verbs.iter().any(|other| other == verb);
                let collectable = ["list", "watch", "delete"].iter().all(allows)
                    && covered.insert((group.clone(), resource.kind.clone()));
                let kind = match resource.namespaced {
                    true => Kind::namespaced(&api_version, &resource.kind),
                    false => Kind::cluster(&api_version, &resource.kind),
                };
                (discovery.kinds).push(Served::new(kind, resource.name, collectable));
            }
        }
        Ok(discovery)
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
