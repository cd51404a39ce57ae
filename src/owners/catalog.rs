//! The kinds that a cluster serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Config;
use super::machine::{Scope, Scopes};
use super::objects::{Real, kind_name};
use crate::backend::{Cluster, Discovery, Error, ErrorKind, ListRequest, Served, Source};

/// What discovery showed, with the kinds that it left out but that are not known to be gone.
#[derive(Clone, Debug, Default)]
pub(super) struct Catalog {
    pub(super) discovery: Discovery,
    /// By API version and [`kind_name`].
    kinds: BTreeMap<(Arc<str>, Arc<str>), Served>,
}

impl Catalog {
    /// Runs discovery afresh.
    ///
    /// A server that has just started, or whose aggregated API is down, leaves kinds out. To take
    /// that for their removal would hide their objects, so only a kind's own 404 removes it.
    pub(super) async fn refreshed(
        &self,
        cluster: &impl Cluster,
        config: &Config,
    ) -> Result<Self, Error> {
        let discovery = Error::within(config.request_timeout, cluster.discover()).await?;
        let entry = |served: &Served| {
            let name = (served.kind.api_version().into(), kind_name(&served.kind));
            (name, served.clone())
        };
        // Where two resources have one kind, the one that is collected comes last, and so wins.
        let (collectable, others) = discovery
            .kinds
            .iter()
            .partition::<Vec<_>, _>(|it| it.collectable);
        let mut kinds: BTreeMap<_, _> = others.into_iter().chain(collectable).map(entry).collect();
        for (name, known) in &self.kinds {
            let replaced =
                |((_, kind), served): (&(_, _), &Served)| served.collectable && *kind == name.1;
            if !known.collectable || kinds.contains_key(name) || kinds.iter().any(replaced) {
                continue;
            }
            let api = cluster.metadata(known, None);
            let probe = api.list(ListRequest::new(1, None));
            let probe = Error::within(config.request_timeout, probe).await;
            if !probe.is_err_and(|error| error.kind() == ErrorKind::NotServed) {
                kinds.insert(name.clone(), known.clone());
            }
        }
        Ok(Self { discovery, kinds })
    }

    pub(super) fn has_same_kinds(&self, other: &Self) -> bool {
        self.kinds == other.kinds
    }

    pub(super) fn find(&self, api_version: &Arc<str>, kind: &Arc<str>) -> Result<&Served, Error> {
        let served = self.kinds.get(&(api_version.clone(), kind.clone()));
        served.ok_or_else(|| {
            let name = kind.rsplit('/').next().unwrap_or(kind);
            let message = format!("{api_version}/{name} is not served");
            Error::new(ErrorKind::NotServed, message)
        })
    }

    /// The kinds whose objects are collected.
    pub(super) fn covered<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a Served> {
        (self.kinds.values()).filter(|served| served.collectable && !config.ignores(&served.kind))
    }

    /// The APIs that could not be described, and so may hide kinds.
    pub(super) fn gaps<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a Error> {
        let failures = self.discovery.failures.iter();
        failures.filter_map(|(group, error)| (!config.ignores_group(group)).then_some(error))
    }

    pub(super) fn scopes(&self) -> Scopes<Real> {
        let scope = |served: &Served| match served.kind.is_namespaced() {
            true => Scope::Namespaced,
            false => Scope::Cluster,
        };
        let kinds = self.kinds.iter();
        kinds
            .map(|(name, served)| (name.clone(), scope(served)))
            .collect()
    }
}
