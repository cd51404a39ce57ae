use std::sync::Arc;

use educe::Educe;
use tokio::sync::Semaphore;
use tracing::Instrument;

use super::builder::{BeforeReady, PolicyOf};
use super::census::Recent;
use super::driver::{self, Memory};
use super::machine::wire::Wire;
use super::turns::Turns;
use super::{Config, CreatorBuilder, Desired, Provider, Reconciled, Scope, Status};
use crate::Object;
use crate::backend::Api;

/// Keeps one external resource for each object that it is given.
///
/// It runs no task: call [`reconcile`](Self::reconcile) when an object changes, and when the last
/// call said to. Any number of replicas may do so at once.
#[derive(Educe)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
pub struct Creator<A: Api, P> {
    #[educe(Debug(ignore))]
    pub(super) shared: Arc<Shared<A>>,
    pub(super) account: Arc<Account<P>>,
}

/// What a creator's accounts have in common.
pub(super) struct Shared<A: Api> {
    pub(super) api: A,
    pub(super) config: Config,
    pub(super) policy: Option<PolicyOf<A::Object>>,
    pub(super) before_ready: Option<BeforeReady<A::Object>>,
    pub(super) annotation: &'static str,
    pub(super) confirm: &'static str,
    pub(super) record: &'static str,
    pub(super) turns: Turns<Memory>,
    pub(super) censuses: Turns<Recent>,
    pub(super) permits: Semaphore,
}

#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub(super) struct Account<P> {
    #[educe(Debug(ignore))]
    pub(super) provider: P,
    pub(super) wire: Wire,
}

impl<A: Api, P: Provider> Creator<A, P> {
    /// Starts on a creator for the objects of `api` and the resources of `provider`.
    pub fn builder(api: A, provider: P, scope: Scope) -> CreatorBuilder<A, P> {
        CreatorBuilder::new(api, provider, scope)
    }

    /// The same creator with another provider, for an object that has credentials or a region of
    /// its own. It is cheap enough to call in each reconcile. Give each account a
    /// [`Collector`](super::Collector).
    ///
    /// `account` says where the provider's resources live, such as `123456789012/eu-west-1`. It is
    /// recorded with the resource, and an object that later asks for another stops with an error.
    pub fn in_account<Q: Provider>(
        &self,
        account: impl Into<String>,
        provider: Q,
    ) -> Creator<A, Q> {
        let wire = Wire {
            abilities: provider.abilities(),
            account: Some(account.into()),
            ..self.account.wire.clone()
        };
        Creator {
            shared: Arc::clone(&self.shared),
            account: Arc::new(Account { provider, wire }),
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
        self.run(object, Desired::new(params)).await.0
    }

    /// Like [`reconcile`](Self::reconcile), with a name or secrets as well as parameters. It also
    /// gives back the object as it last wrote it.
    pub async fn reconcile_to(
        &self,
        object: &A::Object,
        desired: Desired<P::Params>,
    ) -> Reconciled<A::Object, P::Resource> {
        let (status, newer) = self.run(object, desired).await;
        Reconciled {
            object: newer.unwrap_or_else(|| object.clone()),
            state: status.state,
            requeue_after: status.requeue_after,
        }
    }

    /// Waits for the reconciles under way, so that their replies are recorded. Later ones fail with
    /// [`Error::ShutDown`](super::Error::ShutDown).
    pub async fn shutdown(&self) {
        self.shared.turns.close().await;
    }

    async fn run(
        &self,
        object: &A::Object,
        desired: Desired<P::Params>,
    ) -> (Status<P::Resource>, Option<A::Object>) {
        let span = tracing::info_span!("create", object = %object.key());
        // Waiting here, before any intent is recorded, takes nothing from the grace period.
        let _permit = self.shared.permits.acquire().await;
        let result = driver::reconcile(self, object, desired)
            .instrument(span)
            .await;
        metrics::counter!("tenure_create_reconciles_total", "state" => result.0.state.reason())
            .increment(1);
        result
    }
}
