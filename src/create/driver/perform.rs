//! Sends the request for one effect, and turns its answer into the next input.

use std::borrow::Cow;
use std::time::Duration;

use serde::Deserialize;

use super::{Params, Run};
use crate::backend::{self, Api, ErrorKind, Patch, Preconditions};
use crate::create::creator::Account;
use crate::create::error::guarded;
use crate::create::machine::reconcile::{Effect, Input, Made, Polled, Removal};
use crate::create::machine::wire::Query;
use crate::create::machine::{Stage, Stamp};
use crate::create::{Creator, Error, ExternalId, Found, Phase, Provider, ProviderError, Request};
use crate::{Object, Panic, Uid};

type Answer = Result<Input<ExternalId, Params>, Error>;

impl<A: Api, P: Provider> Run<'_, A, P> {
    pub(super) async fn perform(&mut self, effect: Effect<ExternalId, Params>) -> Answer {
        let (shared, wire) = (&*self.creator.shared, &self.creator.account.wire);
        let limit = shared.config.request_timeout;
        match effect {
            Effect::Write(preconditions, record) => {
                let (limit, reason) = match &record.stage {
                    Stage::Open(open) if open.sends == 1 => {
                        (shared.config.intent_timeout(), "new-attempt")
                    }
                    Stage::Open(_) => (shared.config.intent_timeout(), "replay"),
                    _ => (limit, ""),
                };
                self.send_reason = reason;
                let now = shared.api.clock().now();
                let patch = wire.write(&*self.object, &record, &self.desired.naming, now);
                let patch = patch.map_err(|problem| Error::record(&*self.object, problem))?;
                self.patch(&preconditions, &patch, limit).await
            }
            Effect::Release(preconditions) => {
                let patch = wire.release(&*self.object);
                self.patch(&preconditions, &patch, limit).await
            }
            Effect::Reread => {
                self.reread = true;
                let key = self.object.key();
                let Some(current) = backend::Error::within(limit, shared.api.get(&key)).await?
                else {
                    return Ok(Input::Current(None));
                };
                self.object = Cow::Owned(current);
                Ok(Input::Current(Some(self.view()?)))
            }
            Effect::Census(id, uid) => self.census(id.as_ref(), uid.as_ref()).await,
            Effect::Create(stamp, params) => self.create(&stamp, params).await,
            Effect::Find(stamp) => self.find(&stamp, false).await,
            Effect::Search(stamp) => self.find(&stamp, true).await,
            Effect::Read(id) => self.read(&id).await,
            Effect::Poll(operation) => {
                self.pass_details_on().await;
                let provider = &self.creator.account.provider;
                let poll = async { provider.poll_operation(operation.as_str()).await };
                Ok(Input::Polled(
                    match guarded("poll_operation", limit, poll).await? {
                        Phase::Pending | Phase::Deleting => Polled::Running,
                        Phase::Ready => Polled::Done,
                        Phase::Failed(cause) => {
                            self.failure = Some(cause);
                            Polled::Failed
                        }
                    },
                ))
            }
            Effect::Announce(id) => self.prepare(&id).await.map(|()| Input::Accepted),
            Effect::Delete(id) => self.delete(id).await,
            Effect::DeleteDuplicate(id) => {
                self.creator.delete(&id, "duplicate").await?;
                Ok(Input::Accepted)
            }
            Effect::Untag(id, removal) => match self.creator.untag(&id, removal).await {
                // The machine waits, and then does without.
                Err(error) if removal == Removal::HandOver && error.retry_after().is_none() => {
                    tracing::warn!(%id, %error, "the pending tag could not be removed");
                    Ok(error.as_input())
                }
                result => result.map(|()| Input::Accepted),
            },
            Effect::Done(_) => Ok(Input::Failed),
        }
    }

    async fn patch(&mut self, unchanged: &Preconditions, patch: &Patch, limit: Duration) -> Answer {
        let key = self.object.key();
        let request = self.creator.shared.api.patch(&key, unchanged, patch);
        match backend::Error::within(limit, request).await {
            Ok(object) => {
                self.object = Cow::Owned(object);
                Ok(Input::Written(self.object.version()))
            }
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {
                Ok(Input::Conflict)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn census(&mut self, id: Option<&ExternalId>, uid: Option<&Uid>) -> Answer {
        let found = self.found.iter().find(|found| Some(&found.id) == id);
        let owner = found.and_then(|found| self.creator.account.wire.owner(&found.tags));
        let Some(census) = self.creator.census_after(&self.object).await? else {
            return Ok(Input::Conflict);
        };
        let mut holders = census.about(id, uid);
        if let Some(owner) = &owner {
            self.creator
                .add_namesake(census.real_key(owner), &mut holders)
                .await?;
        }
        let named = |uid: &Uid| Some((uid.clone(), census.key_of(uid).or(owner.as_ref())?.clone()));
        self.holders = Vec::from_iter(holders.iter().filter_map(|holder| named(&holder.uid)));
        Ok(Input::Holders(holders))
    }

    async fn create(&mut self, stamp: &Stamp, params: Params) -> Answer {
        let Account { provider, wire } = &*self.creator.account;
        // The caller's own value may have fields that JSON leaves out.
        let params = match &self.desired.params {
            Some(current) if self.params()?.as_ref() == Some(&params) => current.clone(),
            _ => P::Params::deserialize(params).map_err(|error| {
                let problem = format!("the parameters in its record do not parse: {error}");
                Error::record(&*self.object, problem)
            })?,
        };
        let identity = wire.identity(&*self.object, stamp);
        let request = Request::new(identity, params, self.desired.secrets.clone());
        let receipt = request.receipt.clone();
        let (attempt, reason) = (stamp.attempt.0, self.send_reason);
        tracing::info!(attempt, reason, "creating a resource");
        let create = async {
            let id = provider.create(request).await?;
            if id.as_str().is_empty() {
                return Err(ProviderError::unknown("it returned an empty ID"));
            }
            Ok(id)
        };
        let id = guarded("create", self.creator.shared.config.request_timeout, create).await?;
        tracing::info!(%id, attempt, reason, "created a resource");
        let (operation, details) = receipt.take();
        self.memory.details = (!details.is_empty()).then(|| (id.clone(), details));
        self.memory.deleting = None;
        let operation = operation.map(ExternalId::from);
        Ok(Input::Created(Made { id, operation }))
    }

    async fn find(&mut self, stamp: &Stamp, is_new: bool) -> Answer {
        let Account { provider, wire } = &*self.creator.account;
        let limit = self.creator.shared.config.request_timeout;
        let queries = wire.queries(
            &*self.object,
            stamp,
            &self.desired.naming,
            self.by_tags,
            is_new,
        );
        let mut sights = Vec::new();
        self.found.clear();
        for query in queries {
            let shown = match &query {
                Query::List(tags) => {
                    guarded("list", limit, async { provider.list(tags).await }).await?
                }
                Query::Read(name, _) => Vec::from_iter(self.creator.read(name).await?),
            };
            shown
                .iter()
                .for_each(|found| wire.note(&mut sights, &query, found));
            self.found.extend(shown);
        }
        Ok(Input::Found(sights))
    }

    async fn read(&mut self, id: &ExternalId) -> Answer {
        self.pass_details_on().await;
        let found = self.creator.read(id).await?;
        if found.as_ref().is_some_and(|it| it.phase == Phase::Deleting) {
            self.memory.deleting = Some((id.clone(), self.creator.shared.api.clock().now()));
        }
        let sight = found.as_ref().map(|it| self.creator.account.wire.sight(it));
        self.found = Vec::from_iter(found);
        Ok(Input::Seen(sight))
    }

    /// Details live only in memory, so they do not wait until the resource is ready. If this fails
    /// the pass goes on, since the cause may be that the resource has failed.
    async fn pass_details_on(&mut self) {
        let recorded = self.object.annotation(self.creator.shared.annotation);
        let id = self.memory.details.as_ref().map(|(id, _)| id.clone());
        if let Some(id) =
            id.filter(|id| recorded == Some(id.as_str()) && !self.object.is_deleting())
            && let Err(error) = self.prepare(&id).await
        {
            tracing::warn!(%id, %error, "the details of a create are not stored yet");
        }
    }

    /// Gives the author's code its turn, at most once in a reconcile.
    async fn prepare(&mut self, id: &ExternalId) -> Result<(), Error> {
        let shared = &self.creator.shared;
        let Some(prepare) = &shared.before_ready else {
            return Ok(());
        };
        if let Some((_, result)) = self.prepared.as_ref().filter(|(of, _)| of == id) {
            return result.clone();
        }
        let details = self.memory.details.clone().filter(|(of, _)| of == id);
        let details = details.map(|(_, details)| details).unwrap_or_default();
        let object = self.object.clone().into_owned();
        let call = async { prepare(object, id.clone(), details).await };
        let call = Panic::catch_async("before_ready", call);
        let result = match tokio::time::timeout(shared.config.request_timeout, call).await {
            Ok(Ok(result)) => result.map_err(Error::BeforeReady),
            Ok(Err(panic)) => Err(panic.into()),
            Err(late) => Err(Error::BeforeReady(late.into())),
        };
        self.memory
            .details
            .take_if(|(of, _)| of == id && result.is_ok());
        self.prepared = Some((id.clone(), result.clone()));
        result
    }

    /// A delete that was accepted is sent again only after a grace period with no sign of progress.
    async fn delete(&mut self, id: ExternalId) -> Answer {
        let shared = &self.creator.shared;
        let now = shared.api.clock().now();
        let is_under_way = |(of, at): &(_, _)| *of == id && now.since(*at) < shared.config.grace;
        if !self.memory.deleting.as_ref().is_some_and(is_under_way) {
            let reason = if self.object.is_deleting() {
                "object-deleted"
            } else {
                "failed"
            };
            self.creator.delete(&id, reason).await?;
            self.memory.deleting = Some((id, now));
        }
        Ok(Input::Accepted)
    }
}

impl<A: Api, P: Provider> Creator<A, P> {
    pub(in crate::create) async fn read(
        &self,
        id: &ExternalId,
    ) -> Result<Option<Found<P::Resource>>, Error> {
        let read = async { self.account.provider.read(id).await };
        guarded("read", self.shared.config.request_timeout, read).await
    }

    pub(in crate::create) async fn delete(
        &self,
        id: &ExternalId,
        reason: &'static str,
    ) -> Result<(), Error> {
        tracing::info!(%id, reason, "deleting a resource");
        let delete = async { self.account.provider.delete(id).await };
        guarded("delete", self.shared.config.request_timeout, delete).await
    }

    pub(in crate::create) async fn untag(
        &self,
        id: &ExternalId,
        removal: Removal,
    ) -> Result<(), Error> {
        if removal == Removal::Retain {
            tracing::info!(%id, reason = "orphaned", "retaining a resource");
        }
        let names = self.account.wire.tags_to_remove(removal);
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let untag = async { self.account.provider.untag(id, &names).await };
        guarded("untag", self.shared.config.request_timeout, untag).await
    }
}
