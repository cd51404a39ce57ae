//! Performs the effects of one reconcile.

use std::borrow::Cow;
use std::time::Duration;

use super::creator::Shared;
use super::error::guarded;
use super::machine::reconcile::{Effect, Input, Outcome, Reconciler, Reply, Rules};
use super::machine::{Record, Sight, Stage, Stamp, View};
use super::scope::TAG_NAMES;
use super::{Abilities, Error, ExternalId, Halt, Provider, ProviderError, State, Status};
use crate::backend::{self, Api, ErrorKind, Patch, Preconditions};
use crate::machine::{Machine, Time};
use crate::{Object, Panic, Uid};

/// Ends a reconcile that another writer keeps beating, so that it gives up its permit.
const MOST_EFFECTS: usize = 32;

/// What one reconcile of a key leaves for the next.
#[derive(Debug, Default)]
pub(super) struct Memory {
    reply: Option<Reply<ExternalId>>,
    setback: Option<Setback>,
}

/// Failures in a row. A rejected create writes to the object, which triggers a reconcile at once,
/// so the delay before the next send is enforced here and not left to the caller.
#[derive(Debug)]
struct Setback {
    uid: Uid,
    count: u32,
    until: Time,
    error: Error,
}

type Reaction<P> = Input<ExternalId, <P as Provider>::Params>;
type Viewed<P> = (View<ExternalId, <P as Provider>::Params>, Abilities);

struct Run<'a, A: Api, P: Provider> {
    shared: &'a Shared<A, P>,
    /// The object as last seen, which is what the machine's next write is conditional on.
    object: Cow<'a, A::Object>,
    /// The object has been changed by another, so the caller's parameters may be out of date.
    reread: bool,
    abilities: Abilities,
    send_reason: &'static str,
    resource: Option<P::Resource>,
    error: Option<Error>,
}

pub(super) async fn reconcile<A: Api, P: Provider>(
    shared: &Shared<A, P>,
    object: &A::Object,
    params: P::Params,
) -> Status<P::Resource> {
    let (config, clock) = (&shared.config, shared.api.clock());
    let long_ago = clock.now() - config.poll_interval;
    let wanted = |memory: &Memory| {
        memory.reply.is_some()
            || memory
                .setback
                .as_ref()
                .is_some_and(|last| last.until > long_ago)
    };
    let mut turn = match shared.slots.enter(object.key(), wanted).await {
        Ok(turn) => turn,
        Err(error) => {
            return Status {
                state: State::Failed(error),
                requeue_after: None,
            };
        }
    };
    let memory = turn.kept.get_or_insert_default();
    memory.setback.take_if(|last| last.uid != object.uid());
    let mut run = Run {
        shared,
        object: Cow::Borrowed(object),
        reread: false,
        abilities: shared.codec.abilities,
        send_reason: "",
        resource: None,
        error: None,
    };
    let state = run.passes(memory, params).await;
    let now = clock.now();
    let (state, requeue_after) = match state {
        Ok(state @ (State::Ready { .. } | State::Halted(_))) => {
            memory.setback = None;
            (state, Some(config.poll_interval))
        }
        Ok(state @ (State::Finalized | State::Paused)) => {
            memory.setback = None;
            (state, None)
        }
        Ok(State::Failed(error)) => {
            let left = memory.setback.as_ref().map(|last| last.until.since(now));
            (State::Failed(error), left)
        }
        Ok(state) => (state, Some(config.check_interval)),
        Err(error) => {
            let count = memory
                .setback
                .as_ref()
                .map_or(1, |last| last.count.saturating_add(1));
            let delay = config
                .backoff
                .delay(count)
                .max(error.retry_after().unwrap_or_default());
            tracing::warn!(%error, retry_in = ?delay, "reconcile failed");
            let (uid, until) = (object.uid(), now + delay);
            memory.setback = Some(Setback {
                uid,
                count,
                until,
                error: error.clone(),
            });
            (State::Failed(error), Some(delay))
        }
    };
    turn.kept
        .take_if(|memory| memory.reply.is_none() && memory.setback.is_none());
    Status {
        state,
        requeue_after,
    }
}

impl<A: Api, P: Provider> Run<'_, A, P> {
    /// Runs the machine until it gets no further. `Ok(State::Failed)` repeats an earlier failure
    /// whose delay has yet to pass.
    async fn passes(
        &mut self,
        memory: &mut Memory,
        params: P::Params,
    ) -> Result<State<P::Resource>, Error> {
        let clock = self.shared.api.clock();
        let mut effects = Vec::with_capacity(1);
        let (mut machine, mut input) = self.begin(memory, &params)?;
        for _ in 0..MOST_EFFECTS {
            let now = clock.now();
            machine.handle(now, input, &mut effects);
            memory.reply = machine.reply().cloned();
            input = match (effects.pop(), &memory.setback) {
                (
                    Some(Effect::Write(
                        _,
                        Record {
                            stage: Stage::Open { .. },
                            ..
                        },
                    )),
                    Some(last),
                ) if now < last.until => {
                    return Ok(State::Failed(last.error.clone()));
                }
                (Some(Effect::Done(Outcome::Advanced)), _)
                    if self.error.is_none() && !self.reread =>
                {
                    (machine, input) = self.begin(memory, &params)?;
                    input
                }
                (Some(Effect::Done(outcome)), _) => return self.state(outcome),
                (Some(effect), _) => self.perform(effect).await.unwrap_or_else(|error| {
                    let input = if error.is_rejection() {
                        Input::Rejected
                    } else {
                        Input::Failed
                    };
                    self.error = Some(error);
                    input
                }),
                (None, _) => break,
            };
        }
        Ok(State::Stale)
    }

    #[allow(clippy::type_complexity)]
    fn begin(
        &mut self,
        memory: &Memory,
        params: &P::Params,
    ) -> Result<(Reconciler<ExternalId, P::Params>, Reaction<P>), Error> {
        let (view, abilities) = self.view()?;
        self.abilities = abilities;
        let config = &self.shared.config;
        let rules = Rules {
            abilities,
            grace: config.grace,
            on_missing: config.on_missing,
        };
        Ok((
            Reconciler::new(rules, memory.reply.clone()),
            Input::Begin(view, params.clone()),
        ))
    }

    fn view(&self) -> Result<Viewed<P>, Error> {
        let policy = Panic::catch("the policy", || (self.shared.policy)(&self.object))?;
        self.shared.codec.read(&*self.object, policy)
    }

    async fn perform(
        &mut self,
        effect: Effect<ExternalId, P::Params>,
    ) -> Result<Reaction<P>, Error> {
        let Shared {
            api,
            provider,
            config,
            codec,
            ..
        } = self.shared;
        let limit = config.request_timeout;
        match effect {
            Effect::Write(preconditions, record) => {
                let (limit, reason) = match record.stage {
                    // No send may follow an intent whose grace period has already passed.
                    Stage::Open { sends: 1, .. } => (limit.min(config.grace), "new-attempt"),
                    Stage::Open { .. } => (limit.min(config.grace), "replay"),
                    _ => (limit, ""),
                };
                self.send_reason = reason;
                let patch =
                    codec.write(&*self.object, record, self.abilities, api.clock().now())?;
                self.patch(&preconditions, &patch, limit).await
            }
            Effect::Release(preconditions) => {
                self.patch(&preconditions, &codec.release(&*self.object), limit)
                    .await
            }
            Effect::Reread => {
                self.reread = true;
                let current = backend::Error::within(limit, api.get(&self.object.key())).await?;
                let Some(current) = current else {
                    return Ok(Input::Current(None));
                };
                self.object = Cow::Owned(current);
                Ok(Input::Current(Some(self.view()?.0)))
            }
            Effect::Create(stamp, params) => self.create(&stamp, params).await.map(Input::Created),
            Effect::Find(stamp) => self.find(&stamp).await.map(Input::Found),
            Effect::Read(id) => {
                let found = guarded("read", limit, async { provider.read(&id).await }).await?;
                let sight = match &found {
                    None => Sight::Absent,
                    Some(found) if codec.scope.covers(&found.tags) => Sight::Tagged,
                    Some(_) => Sight::Untagged,
                };
                self.resource = found.map(|found| found.resource);
                Ok(Input::Seen(sight))
            }
            Effect::Delete(id) => self
                .shared
                .delete(&id, "object-deleted")
                .await
                .map(|()| Input::Accepted),
            Effect::DeleteDuplicate(id) => self
                .shared
                .delete(&id, "duplicate")
                .await
                .map(|()| Input::Accepted),
            Effect::Untag(id) => {
                tracing::info!(%id, reason = "orphaned", "retaining a resource");
                guarded("untag", limit, async {
                    provider.untag(&id, &TAG_NAMES).await
                })
                .await?;
                Ok(Input::Accepted)
            }
            Effect::Done(_) => Ok(Input::Failed),
        }
    }

    async fn patch(
        &mut self,
        preconditions: &Preconditions,
        patch: &Patch,
        limit: Duration,
    ) -> Result<Reaction<P>, Error> {
        let key = self.object.key();
        match backend::Error::within(limit, self.shared.api.patch(&key, preconditions, patch)).await
        {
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

    async fn create(&mut self, stamp: &Stamp, params: P::Params) -> Result<ExternalId, Error> {
        let Shared {
            provider,
            config,
            codec,
            ..
        } = self.shared;
        let request = codec.scope.request(&self.object.key(), stamp, params);
        let (attempt, reason) = (stamp.attempt.0, self.send_reason);
        tracing::info!(attempt, reason, "creating a resource");
        let create = async {
            let id = provider.create(request).await?;
            if id.as_str().is_empty() {
                return Err(ProviderError::unknown("it returned an empty ID"));
            }
            Ok(id)
        };
        let id = guarded("create", config.request_timeout, create).await?;
        tracing::info!(%id, attempt, reason, "created a resource");
        Ok(id)
    }

    async fn find(&mut self, stamp: &Stamp) -> Result<Vec<ExternalId>, Error> {
        let Shared {
            provider,
            config,
            codec,
            ..
        } = self.shared;
        let limit = config.request_timeout;
        if self.abilities.tags {
            let tags = codec.scope.attempt_tags(stamp);
            let listed = guarded("list", limit, async { provider.list(&tags).await }).await?;
            // A provider that ignores the filter must not get a stranger's resource adopted.
            let ours = listed.into_iter().filter(|found| found.has(&tags));
            Ok(ours.map(|found| found.id).collect())
        } else {
            let name = codec.scope.name(stamp).into();
            let found = guarded("read", limit, async { provider.read(&name).await }).await?;
            Ok(found.into_iter().map(|found| found.id).collect())
        }
    }

    fn state(&mut self, outcome: Outcome<ExternalId>) -> Result<State<P::Resource>, Error> {
        let annotation = self.shared.codec.name_annotation();
        Ok(match (outcome, self.error.take(), self.resource.take()) {
            (Outcome::Finalized, ..) => State::Finalized,
            (_, Some(error), _) => return Err(error),
            (Outcome::Ready(id), _, Some(resource)) => State::Ready { id, resource },
            (Outcome::Paused, ..) => State::Paused,
            (Outcome::Creating, ..) => State::Creating,
            (Outcome::Deleting, ..) => State::Deleting,
            (Outcome::Unknown(attempt), ..) => State::Halted(Halt::UnknownOutcome {
                attempt: attempt.0,
                annotation,
            }),
            (Outcome::Missing(id, attempt), ..) => State::Halted(Halt::Missing {
                id,
                attempt: attempt.0,
            }),
            (Outcome::Unnamed, ..) => State::Halted(Halt::Unnamed { annotation }),
            (Outcome::Advanced | Outcome::Stale | Outcome::Failed | Outcome::Ready(_), ..) => {
                State::Stale
            }
        })
    }
}

impl<A: Api, P: Provider> Shared<A, P> {
    pub(super) async fn delete(&self, id: &ExternalId, reason: &'static str) -> Result<(), Error> {
        tracing::info!(%id, reason, "deleting a resource");
        let delete = async { self.provider.delete(id).await };
        guarded("delete", self.config.request_timeout, delete).await
    }
}
