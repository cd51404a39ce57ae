//! A [`Provider`] as an outside system.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tenure::create::memory::Cloud;
use tenure::create::{Abilities, ExternalId, Found, Phase, Provider, ProviderError, Request, Tags};

use super::{CallError, Outside};

impl<P> Outside<Cloud<P>>
where
    P: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    /// A [`Cloud`] as the system "cloud". Give the handle to a [`Creator`](tenure::create::Creator)
    /// as its provider.
    ///
    /// Any other provider in memory works too, through [`with_view`](Self::with_view).
    pub fn cloud(abilities: Abilities) -> Self {
        let view = |cloud: &Cloud<P>| {
            let resources = cloud.resources().into_iter();
            let entry = |found: Found<P>| {
                let resource = json!({ "tags": found.tags, "resource": found.resource });
                (found.id, resource)
            };
            resources.map(entry).collect::<BTreeMap<_, _>>()
        };
        Self::with_view("cloud", move || Cloud::new(abilities), view).generated_keys()
    }
}

impl<P: Provider + Clone> Outside<P> {
    async fn forward<T: Send + 'static, F>(
        &self,
        what: String,
        is_write: bool,
        call: impl FnOnce(P) -> F,
    ) -> Result<T, ProviderError>
    where
        F: Future<Output = Result<T, ProviderError>> + Send + 'static,
    {
        let work = call(self.with(|provider| provider.clone()));
        match self.call(what, is_write, work).await {
            Ok(result) => result,
            Err(error @ CallError::Refused) => Err(ProviderError::rejected(error.to_string())),
            Err(error) => Err(ProviderError::unknown(error.to_string())),
        }
    }
}

fn owner(tags: &Tags) -> String {
    let names = [
        "tenure.dev/name",
        "tenure-name",
        "tenure.dev/uid",
        "tenure-uid",
    ];
    let name = names.into_iter().find_map(|name| tags.get(name));
    name.map_or_else(String::new, |name| format!(" for {name}"))
}

impl<P: Provider + Clone> Provider for Outside<P> {
    type Params = P::Params;
    type Resource = P::Resource;

    fn abilities(&self) -> Abilities {
        self.with(|provider| provider.abilities())
    }

    async fn create(&self, request: Request<P::Params>) -> Result<ExternalId, ProviderError> {
        let what = format!("create a resource{}", owner(&request.tags));
        (self.forward(what, true, |to| async move { to.create(request).await })).await
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<P::Resource>>, ProviderError> {
        let (what, id) = (format!("read {id}"), id.clone());
        (self.forward(what, false, |to| async move { to.read(&id).await })).await
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        let (what, id) = (format!("delete {id}"), id.clone());
        (self.forward(what, true, |to| async move { to.delete(&id).await })).await
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<P::Resource>>, ProviderError> {
        let (what, tags) = (format!("list the resources{}", owner(tags)), tags.clone());
        (self.forward(what, false, |to| async move { to.list(&tags).await })).await
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        let (what, id) = (format!("untag {id}"), id.clone());
        let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        let untag = |to: P| async move {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            to.untag(&id, &names).await
        };
        self.forward(what, true, untag).await
    }

    async fn poll_operation(&self, operation: &str) -> Result<Phase, ProviderError> {
        let (what, operation) = (format!("ask after {operation}"), operation.to_owned());
        let poll = |to: P| async move { to.poll_operation(&operation).await };
        self.forward(what, false, poll).await
    }
}
