//! The provider in memory, with the quirks of real ones.

use std::sync::{Arc, Mutex};

use tenure::create::memory::Cloud;
use tenure::create::*;

type Create = Result<ExternalId, ProviderError>;
type Before = dyn Fn(&Cloud, &mut Request<String>) -> Option<Create> + Send + Sync;

#[derive(Clone)]
pub struct Quirky {
    pub cloud: Cloud,
    /// It may change a create, or answer in the cloud's place.
    before: Arc<Before>,
    /// It may change the cloud's answer to a create.
    after: fn(&Request<String>, Create) -> Create,
    pub operation: Arc<Mutex<Phase>>,
    /// Deletes are accepted and counted, and take effect only when the test removes the resource.
    pub slow_deletes: Option<Arc<Mutex<usize>>>,
}

impl Quirky {
    pub fn new(abilities: Abilities) -> Self {
        Self {
            cloud: Cloud::new(abilities),
            before: Arc::new(|_, _| None),
            after: |_, answer| answer,
            operation: Arc::default(),
            slow_deletes: None,
        }
    }

    pub fn before(
        self,
        before: impl Fn(&Cloud, &mut Request<String>) -> Option<Create> + Send + Sync + 'static,
    ) -> Self {
        let before = Arc::new(before);
        Self { before, ..self }
    }

    pub fn after(self, after: fn(&Request<String>, Create) -> Create) -> Self {
        Self { after, ..self }
    }

    /// It keeps only the first 63 characters of a tag's value.
    pub fn cutting_tags() -> Self {
        Self::new(Abilities::NONE.with_tags()).before(|_, request| {
            request
                .tags
                .values_mut()
                .for_each(|value| value.truncate(63));
            None
        })
    }
}

impl Provider for Quirky {
    type Params = String;
    type Resource = String;

    fn abilities(&self) -> Abilities {
        self.cloud.abilities()
    }

    async fn create(&self, mut request: Request<String>) -> Create {
        let answer = match (self.before)(&self.cloud, &mut request) {
            Some(answer) => answer,
            None => self.cloud.create(request.clone()).await,
        };
        (self.after)(&request, answer)
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<String>>, ProviderError> {
        self.cloud.read(id).await
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        let Some(count) = &self.slow_deletes else {
            return self.cloud.delete(id).await;
        };
        *count.lock().unwrap() += 1;
        self.cloud.set_phase(id, Phase::Deleting);
        Ok(())
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<String>>, ProviderError> {
        self.cloud.list(tags).await
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        self.cloud.untag(id, names).await
    }

    async fn poll_operation(&self, _: &str) -> Result<Phase, ProviderError> {
        Ok(self.operation.lock().unwrap().clone())
    }
}
