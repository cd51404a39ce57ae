//! Reads the objects that may have a claim on a resource, and what their specs allow.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::machine::Holder;
use super::machine::wire::{self, Census, Rights, Wire};
use super::{Creator, Error, ExternalId, Policy};
use crate::backend::{self, Api, list_all};
use crate::machine::Time;
use crate::{Key, Object, Panic};

const PAGE_SIZE: u32 = 500;
/// A census of more than a page is followed by this pause for each object. So the objects of a
/// large restore share a few lists, and do not each make one.
const PAUSE_PER_OBJECT: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct Recent {
    census: Arc<Census<ExternalId>>,
    until: Time,
}

impl<A: Api, P> Creator<A, P> {
    pub(super) async fn census(&self) -> Result<Census<ExternalId>, Error> {
        let (api, limit) = (&self.shared.api, self.shared.config.request_timeout);
        let wire = &self.account.wire;
        list_all(api, PAGE_SIZE, limit, |census: &mut Census<_>, item| {
            match item {
                Ok(object) => {
                    census.add(wire, object.key(), object.version(), self.holder(&object))
                }
                Err(object) => census.add_undecodable(wire, *object),
            }
            Ok(())
        })
        .await
    }

    /// A census that was taken after the object became as it is, or `None` if it is too soon for
    /// another.
    pub(super) async fn census_after(
        &self,
        object: &A::Object,
    ) -> Result<Option<Arc<Census<ExternalId>>>, Error> {
        let clock = self.shared.api.clock();
        let account = Key::cluster(self.account.wire.account.as_deref().unwrap_or_default());
        let is_recent = |recent: &Recent| clock.now() < recent.until;
        let mut turn = self.shared.censuses.enter(account, is_recent).await?;
        turn.kept.take_if(|recent| !is_recent(recent));
        if let Some(Recent { census, .. }) = &turn.kept {
            return Ok(census.shows(object).then(|| Arc::clone(census)));
        }
        let census = Arc::new(self.census().await?);
        let size = u32::try_from(census.size()).unwrap_or(u32::MAX);
        turn.kept = (size > PAGE_SIZE).then(|| Recent {
            census: Arc::clone(&census),
            until: clock.now() + PAUSE_PER_OBJECT * size,
        });
        Ok(Some(census))
    }

    /// Adds the object that a resource's tags name.
    pub(super) async fn add_namesake(
        &self,
        key: &Key,
        holders: &mut Vec<Holder<ExternalId>>,
    ) -> Result<(), Error> {
        let get = self.shared.api.get(key);
        if let Some(object) =
            backend::Error::within(self.shared.config.request_timeout, get).await?
        {
            self.holder(&object).join(holders);
        }
        Ok(())
    }

    fn holder(&self, object: &A::Object) -> Holder<ExternalId> {
        let rights = self.rights(object, None).unwrap_or(Policy::Manage.into());
        self.account.wire.holder(object, rights)
    }

    pub(super) fn obeys_crossplane(&self) -> bool {
        let Wire { crossplane, .. } = self.account.wire;
        crossplane && self.shared.policy.is_none()
    }

    /// `whole` is the object as the server has it, with the fields that its Rust type lacks.
    pub(super) fn rights(
        &self,
        object: &A::Object,
        whole: Option<&Value>,
    ) -> Result<Rights, Error> {
        if let Some(policy) = &self.shared.policy {
            return Ok(Panic::catch("the policy", || policy(object))?.into());
        }
        let json = self
            .obeys_crossplane()
            .then(|| self.shared.api.to_json(object));
        match whole.or(json.flatten().as_ref()) {
            Some(json) => wire::rights(json).map_err(|problem| Error::record(object, problem)),
            None => Ok(Policy::Manage.into()),
        }
    }
}
