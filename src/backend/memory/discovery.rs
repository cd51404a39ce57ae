//! The cluster as a whole, for owner-reference collection.

use super::{Api, Cluster};
use crate::backend::{self, Discovery, Error, Kind, Served, Warning};
use crate::{Clock, Resource};

impl Cluster {
    fn discovery(&self) -> Discovery {
        let served = |kind: Kind| {
            let resource = format!("{}s", kind.name().to_lowercase());
            Served::new(kind, resource, true)
        };
        Discovery::new(self.kinds().into_iter().map(served).collect(), Vec::new())
    }
}

/// Faults do not affect discovery. Events are objects of the kind `v1/Event`.
impl backend::Cluster for Cluster {
    type Api = Api<Resource>;

    async fn discover(&self) -> Result<Discovery, Error> {
        Ok(self.discovery())
    }

    async fn changed(&self, known: &Discovery) {
        let changes = &self.world.kind_changes;
        loop {
            let seen = changes.read(|count| *count);
            if self.discovery() != *known {
                return;
            }
            changes.wait(|count| (*count != seen).then_some(())).await;
        }
    }

    fn metadata(&self, served: &Served, namespace: Option<&str>) -> Api<Resource> {
        (self.api(&served.kind)).in_namespace(namespace.unwrap_or_default())
    }

    async fn warn(&self, warning: &Warning) -> Result<(), Error> {
        (warning.create(&self.api(&Kind::namespaced("v1", "Event")))).await
    }

    fn clock(&self) -> Clock {
        self.clock
    }
}
