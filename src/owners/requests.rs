//! Sends what the machine and its wire translation ask for.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::machine::wire::{self, Action, Catalog, Real, Request, Snapshot};
use super::machine::{self, Write};
use super::{Config, Report, ignore};
use crate::backend::{
    Api, Cluster, Error, ErrorKind, Item, ListRequest, Served, Source, Warning, list_all,
};
use crate::{Resource, Version};

pub(super) type Id = machine::Id<Real>;
pub(super) type Object = machine::Object<Real>;

/// A cluster, with what was last discovered of it.
pub(super) struct Requests<C> {
    pub(super) cluster: C,
    pub(super) config: Config,
    pub(super) catalog: Catalog,
}

impl<C: Cluster> Requests<C> {
    pub(super) fn new(cluster: C, config: Config) -> Self {
        let catalog = Catalog::default();
        Self {
            cluster,
            config,
            catalog,
        }
    }

    pub(super) async fn discover(&self) -> Result<Catalog, Error> {
        let discovery = self
            .within(self.cluster.rediscover(&self.catalog.discovery))
            .await?;
        let mut probes = Vec::new();
        for served in self.catalog.left_out(&discovery) {
            let probe = self.probe(served, None).await;
            probes.push((served, probe.map(drop).map_err(|error| error.kind())));
        }
        let mut catalog = self.catalog.refreshed(discovery, &probes);
        catalog.ignored = ignore::resolve(&self.config.ignore, &catalog);
        Ok(catalog)
    }

    /// The version that a consistent list has now.
    pub(super) async fn probe(
        &self,
        served: &Served,
        namespace: Option<&str>,
    ) -> Result<Version, Error> {
        let api = self.cluster.metadata(served, namespace);
        Ok(self
            .within(api.list(ListRequest::new(1, None)))
            .await?
            .version)
    }

    /// Reads whatever has an object's name.
    pub(super) async fn get(&self, id: &Id, api_version: &str) -> Result<Option<Snapshot>, Error> {
        let served = self.catalog.find(api_version, &id.kind)?;
        let api = self.cluster.metadata(served, None);
        let found = self.within(api.get(&wire::key(id))).await?;
        Ok(found.map(|object| Snapshot::new(&served.kind, Arc::new(object))))
    }

    pub(super) async fn write(&self, write: &Write<Real>) -> Result<(), Error> {
        let Snapshot { kind, resource } = &write.object.payload;
        let served = self.catalog.find(kind.api_version(), &write.id.kind)?;
        let api = self.cluster.metadata(served, None);
        let Request {
            key,
            preconditions,
            action,
        } = wire::request(resource, &write.change);
        match action {
            Action::Delete(policy) => self.within(api.delete(&key, &preconditions, policy)).await,
            Action::Patch(patch) => {
                (self.within(api.patch(&key, &preconditions, &patch)).await).map(drop)
            }
        }
    }

    /// The `wanted` objects of one whole, consistent list.
    pub(super) async fn list(
        &self,
        served: &Served,
        namespace: Option<&str>,
        wanted: &(impl Fn(&Resource) -> bool + Sync),
    ) -> Result<Vec<Snapshot>, Error> {
        let api = self.cluster.metadata(served, namespace);
        let take = |found: &mut Vec<Snapshot>, item: Item<Resource>| {
            let mut object = item.map_err(|error| {
                Error::new(ErrorKind::Undecodable, format!("{} {error}", served.kind))
            })?;
            if wanted(&object) {
                wire::trim(&mut object);
                found.push(Snapshot::new(&served.kind, Arc::new(object)));
            }
            Ok(())
        };
        list_all(
            &api,
            self.config.page_size,
            self.config.request_timeout,
            take,
        )
        .await
    }

    /// Creates Kubernetes' event for a reference that crosses namespaces.
    pub(super) async fn warn(&self, report: &Report) -> Result<(), Error> {
        let owners = report.owners.iter().map(|owner| format!(" {}", owner.uid));
        let digest = Sha256::digest(report.uid.to_string() + &owners.collect::<String>());
        let warning = Warning::new(
            &format!("owner-ref.{digest:.20x}"),
            (&report.kind, &report.key, &report.uid),
            "OwnerRefInvalidNamespace",
            &report.explanation().to_string(),
            self.cluster.clock(),
        );
        self.within(self.cluster.warn(&warning)).await
    }

    async fn within<T>(&self, request: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        Error::within(self.config.request_timeout, request).await
    }
}
