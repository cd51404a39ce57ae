use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Abilities, ExternalId, Found, Phase, ProviderError, Request, Tags};

/// One kind of external resource.
///
/// **Each call sends its request at most once**, so turn the client's own retries off: a rejection
/// can hide an earlier send that landed. If you cannot, report every error of
/// [`create`](Self::create) as unknown, and claim only a token or a name.
///
/// Reads may lag, and may go back in time, for up to the grace period.
pub trait Provider: Send + Sync + 'static {
    /// What a create needs. With a token it is stored in an annotation until the resource is
    /// recorded, so pass secrets through [`Desired::secret`](super::Desired::secret).
    type Params: Clone + Serialize + DeserializeOwned + Send + Sync + 'static;
    /// What a read tells about a resource. [`State::Ready`](super::State::Ready) hands it back.
    type Resource: Send + 'static;

    /// What the provider offers, which decides [what is guaranteed](super#guarantees).
    fn abilities(&self) -> Abilities;

    /// Creates a resource with the request's token, name or tags, as claimed, and returns its ID.
    fn create(
        &self,
        request: Request<Self::Params>,
    ) -> impl Future<Output = Result<ExternalId, ProviderError>> + Send;

    /// Reads a resource. One that is being deleted still exists, and one that lingers in a final
    /// "deleted" state does not. `None` is only for the provider's own "not found".
    fn read(
        &self,
        id: &ExternalId,
    ) -> impl Future<Output = Result<Option<Found<Self::Resource>>, ProviderError>> + Send;

    /// Asks for a resource to be deleted. It may be asked again, and "not found" is `Ok`.
    fn delete(&self, id: &ExternalId) -> impl Future<Output = Result<(), ProviderError>> + Send;

    /// Every resource, from all pages, that has all of `tags`. Required with
    /// [`Abilities::with_tags`].
    fn list(
        &self,
        tags: &Tags,
    ) -> impl Future<Output = Result<Vec<Found<Self::Resource>>, ProviderError>> + Send {
        let _ = tags;
        async {
            Err(ProviderError::rejected(
                "`Provider::list` is not implemented",
            ))
        }
    }

    /// Removes the tags of these names from a resource, in one request, and keeps all others.
    ///
    /// Without it a resource takes a grace period longer to become ready, an object cannot orphan
    /// its resource, and the sweep reports the duplicates that it would delete.
    fn untag(
        &self,
        id: &ExternalId,
        names: &[&str],
    ) -> impl Future<Output = Result<(), ProviderError>> + Send {
        let _ = (id, names);
        async {
            Err(ProviderError::rejected(
                "`Provider::untag` is not implemented",
            ))
        }
    }

    /// Asks after an [operation](super::Receipt::set_operation) that a create began. Until it has
    /// ended, "not found" is not believed. [`Phase::Ready`] means that it succeeded, and is also the
    /// answer for one that the provider has forgotten.
    fn poll_operation(
        &self,
        operation: &str,
    ) -> impl Future<Output = Result<Phase, ProviderError>> + Send {
        let _ = operation;
        async {
            Err(ProviderError::rejected(
                "`Provider::poll_operation` is not implemented",
            ))
        }
    }
}
