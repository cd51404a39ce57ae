//! Carries the machine's effects out on a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use super::catalog::Catalog;
use super::machine::{Address, Census, Phase, Write};
use super::objects::{self, Id, Object, Real, Request, Snapshot};
use super::{Config, Report};
use crate::backend::{
    Api, Cluster, Error, ErrorKind, ListRequest, Patch, Preconditions, Served, Source, Warning,
};
use crate::{Object as _, Resource, Uid};

/// How many kinds are listed at once.
const PARALLEL_LISTS: usize = 4;
/// Past so many namespaces, one list of all is cheaper than one of each.
const MOST_NAMESPACES: usize = 3;

/// A cluster, with what was last discovered of it.
pub(super) struct Requests<C> {
    pub(super) cluster: C,
    pub(super) config: Config,
    pub(super) catalog: Catalog,
}

impl<C: Cluster> Requests<C> {
    pub(super) async fn discover(&self) -> Result<Catalog, Error> {
        self.catalog.refreshed(&self.cluster, &self.config).await
    }

    pub(super) async fn look_up(
        &self,
        Address { id, api_version }: &Address<Real>,
    ) -> Result<Option<(Uid, Phase)>, Error> {
        let served = self.catalog.find(api_version, &id.kind)?;
        let api = self.cluster.metadata(served, None);
        let found = self.within(api.get(&objects::key(id))).await?;
        Ok(found.map(|owner| (owner.uid(), objects::phase(&owner))))
    }

    pub(super) async fn write(&self, write: &Write<Real>) -> Result<(), Error> {
        let api_version = write.payload.kind.api_version().into();
        let served = self.catalog.find(&api_version, &write.id.kind)?;
        let (api, key) = (self.cluster.metadata(served, None), objects::key(&write.id));
        let preconditions = Preconditions::new(write.id.uid.clone(), write.version.clone());
        let patch = match write.payload.request(&write.change) {
            Request::Delete(policy) => {
                return self.within(api.delete(&key, &preconditions, policy)).await;
            }
            Request::Owners(owners) => Patch::default().owners(&owners),
            Request::Finalizers(finalizers) => Patch::default().finalizers(&finalizers),
        };
        let patched = self.within(api.patch(&key, &preconditions, &patch));
        patched.await.map(drop)
    }

    /// Lists the objects that name one of the census's owners, in the kinds of a fresh `catalog`.
    pub(super) async fn list_dependents(
        &self,
        catalog: &Catalog,
        census: &Census<Real>,
    ) -> Result<BTreeMap<Id, Object>, Error> {
        if let Some(error) = catalog.gaps(&self.config).next() {
            return Err(error.clone());
        }
        let uids: HashSet<_> = census.owners.keys().map(|id| &id.uid).collect();
        let wanted = |object: &Resource| {
            (object.metadata.owner_references.iter()).any(|owner| uids.contains(&owner.uid))
        };
        // A namespaced owner has dependents in its own namespace alone.
        let namespaces = census.owners.keys().map(|id| id.namespace.as_deref());
        let namespaces: Option<BTreeSet<_>> = namespaces.collect();
        let mut lists = Vec::new();
        for served in catalog.covered(&self.config) {
            match &namespaces {
                Some(_) if !served.kind.is_namespaced() => {}
                Some(few) if few.len() <= MOST_NAMESPACES => {
                    lists.extend(
                        few.iter()
                            .map(|name| self.list(served, Some(name), &wanted)),
                    );
                }
                _ => lists.push(self.list(served, None, &wanted)),
            }
        }
        let listed = stream::iter(lists).buffer_unordered(PARALLEL_LISTS);
        let listed: Vec<_> = listed.try_collect().await?;
        let entry = |object: Snapshot| (object.id(), object.into_object());
        Ok(listed.into_iter().flatten().map(entry).collect())
    }

    /// The `wanted` objects of one whole, consistent list.
    pub(super) async fn list(
        &self,
        served: &Served,
        namespace: Option<&str>,
        wanted: &(impl Fn(&Resource) -> bool + Sync),
    ) -> Result<Vec<Snapshot>, Error> {
        let api = self.cluster.metadata(served, namespace);
        let (mut found, mut after) = (Vec::new(), None);
        loop {
            let request = ListRequest::new(self.config.page_size, after);
            let page = self.within(api.list(request)).await?;
            for item in page.items {
                let mut object = item.map_err(|error| {
                    Error::new(ErrorKind::Undecodable, format!("{} {error}", served.kind))
                })?;
                if wanted(&object) {
                    objects::trim(&mut object);
                    found.push(Snapshot::new(&served.kind, Arc::new(object)));
                }
            }
            after = page.next;
            if after.is_none() {
                return Ok(found);
            }
        }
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
