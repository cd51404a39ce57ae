use std::fmt;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tracing::Instrument;

use super::driver::{self, Memory};
use super::slots::Slots;
use super::stored::Codec;
use super::{Config, Policy, Provider, Scope, Status};
use crate::backend::Api;
use crate::{ConfigError, Object};

type PolicyOf<K> = Box<dyn Fn(&K) -> Policy + Send + Sync>;

/// Keeps one external resource for each object that it is given.
///
/// It runs no task: call [`reconcile`](Self::reconcile) when an object changes, and when the last
/// call said to. Any number of replicas may do so at once.
pub struct Creator<A: Api, P> {
    pub(super) shared: Arc<Shared<A, P>>,
}

pub(super) struct Shared<A: Api, P> {
    pub(super) api: A,
    pub(super) provider: P,
    pub(super) config: Config,
    pub(super) codec: Codec,
    pub(super) policy: PolicyOf<A::Object>,
    pub(super) slots: Slots<Memory>,
    permits: Semaphore,
}

/// Makes a [`Creator`].
#[must_use]
pub struct CreatorBuilder<A: Api, P> {
    api: A,
    provider: P,
    scope: Scope,
    config: Config,
    policy: PolicyOf<A::Object>,
}

impl<A: Api, P: Provider> Creator<A, P> {
    /// Starts on a creator for the objects of `api` and the resources of `provider`.
    pub fn builder(api: A, provider: P, scope: Scope) -> CreatorBuilder<A, P> {
        let policy = Box::new(|_: &A::Object| Policy::Manage);
        CreatorBuilder {
            api,
            provider,
            scope,
            config: Config::default(),
            policy,
        }
    }

    /// Takes an object as far as it can go now: creates, adopts, deletes or retains its resource.
    ///
    /// The object may come from a stale cache. `params` say what to create, if it comes to that;
    /// updating a resource that exists is up to the caller. A settled object costs one read of the
    /// provider and no request to the API server.
    ///
    /// It is safe to cancel, at the price of an unknown outcome if Create is under way.
    pub async fn reconcile(&self, object: &A::Object, params: P::Params) -> Status<P::Resource> {
        let span = tracing::info_span!("create", object = %object.key());
        // Waiting here, before any intent is recorded, takes nothing from the grace period.
        let _permit = self.shared.permits.acquire().await;
        let status = driver::reconcile(&self.shared, object, params)
            .instrument(span)
            .await;
        metrics::counter!("tenure_create_reconciles_total", "state" => status.state.reason())
            .increment(1);
        status
    }

    /// Waits for the reconciles under way, so that their replies are recorded. Later ones fail with
    /// [`Error::ShutDown`](super::Error::ShutDown).
    pub async fn shutdown(&self) {
        self.shared.slots.close().await;
    }
}

impl<A: Api, P: Provider> CreatorBuilder<A, P> {
    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Gives each object's policy, which must follow from the object alone. The default is
    /// [`Policy::Manage`] for all.
    pub fn policy(mut self, policy: impl Fn(&A::Object) -> Policy + Send + Sync + 'static) -> Self {
        self.policy = Box::new(policy);
        self
    }

    /// Checks the settings, and makes the creator.
    pub fn build(self) -> Result<Creator<A, P>, ConfigError> {
        let Self {
            api,
            provider,
            scope,
            config,
            policy,
        } = self;
        config.validate()?;
        scope.validate()?;
        let shared = Shared {
            codec: Codec {
                scope,
                abilities: provider.abilities(),
                crossplane: config.crossplane,
            },
            permits: Semaphore::new(config.concurrency.min(Semaphore::MAX_PERMITS)),
            slots: Slots::new(),
            api,
            provider,
            config,
            policy,
        };
        Ok(Creator {
            shared: Arc::new(shared),
        })
    }
}

impl<A: Api, P> Clone for Creator<A, P> {
    fn clone(&self) -> Self {
        Self {
            shared: Arc::clone(&self.shared),
        }
    }
}

impl<A: Api, P> fmt::Debug for Creator<A, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Creator"))
            .field("scope", &self.shared.codec.scope)
            .field("abilities", &self.shared.codec.abilities)
            .finish_non_exhaustive()
    }
}

impl<A: Api, P> fmt::Debug for CreatorBuilder<A, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("CreatorBuilder").field("scope", &self.scope)).finish_non_exhaustive()
    }
}
