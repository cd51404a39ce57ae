//! Puts a pass's outcome in the author's terms.

use super::Run;
use crate::Object;
use crate::backend::Api;
use crate::create::machine::Attempt;
use crate::create::machine::reconcile::{Outcome, Stop};
use crate::create::{Error, ExternalId, Halt, Phase, Provider, State, Status};

impl<A: Api, P: Provider> Run<'_, A, P> {
    pub(super) fn status(
        &mut self,
        outcome: Outcome<ExternalId>,
    ) -> Result<Status<P::Resource>, Error> {
        let config = &self.creator.shared.config;
        let (soon, later) = (Some(config.check_interval), Some(config.poll_interval));
        if let Some(error) = self.error.take().filter(|_| outcome != Outcome::Finalized) {
            return Err(error);
        }
        if let Outcome::Ready(_) | Outcome::Finalized = outcome {
            self.memory.details = None;
        }
        if let Outcome::Ready(_) | Outcome::Finalized | Outcome::Paused | Outcome::Halted(..) =
            outcome
        {
            self.memory.setback = None;
        }
        let (state, requeue_after) = match outcome {
            Outcome::Ready(id) => match self.found.pop().map(|found| found.resource) {
                Some(resource) => (State::Ready { id, resource }, later),
                None => (State::Stale, soon),
            },
            Outcome::Halted(stop, attempt) => (State::Halted(self.halt(stop, attempt)), later),
            Outcome::Finalized => (State::Finalized, None),
            Outcome::Paused => (State::Paused, None),
            Outcome::Creating => (State::Creating, soon),
            Outcome::Overdue => (State::Creating, soon.max(later.min(Some(config.grace / 2)))),
            Outcome::Busy(id) => (State::Pending { id }, soon),
            Outcome::Deleting => (State::Deleting, soon),
            Outcome::Advanced | Outcome::Stale | Outcome::Failed => (State::Stale, soon),
        };
        Ok(Status::new(state, requeue_after))
    }

    #[rustfmt::skip]
    fn halt(&mut self, stop: Stop<ExternalId>, Attempt(attempt): Attempt) -> Halt {
        let (shared, wire) = (&self.creator.shared, &self.creator.account.wire);
        let (annotation, confirm, record) = (shared.annotation, shared.confirm, shared.record);
        let found = self.found.pop();
        let key_of = |uid| {
            let holder = self.holders.iter().find(|(other, _)| *other == uid);
            holder.map_or_else(|| self.object.key(), |(_, key)| key.clone())
        };
        match stop {
            Stop::Unknown => Halt::UnknownOutcome { attempt, annotation, confirm },
            Stop::Missing(id) => Halt::Missing { id, attempt, confirm },
            Stop::Unnamed => Halt::Unnamed { annotation },
            Stop::Leftover(id) => Halt::Leftover { id, annotation, confirm },
            Stop::Ambiguous(one, other) => Halt::Ambiguous { ids: [one, other], annotation },
            Stop::Swept(id) => Halt::Swept { id, attempt, confirm },
            Stop::Held(id, uid) => Halt::Held { id, holder: key_of(uid), annotation, record },
            Stop::Unreadable(uid) => Halt::Unreadable { other: key_of(uid) },
            Stop::Foreign(id) => {
                let tags = found.map(|found| found.tags).unwrap_or_default();
                let [cluster, kind] = wire.scope_of(&tags);
                let key = wire.owner(&tags).map_or("an object".into(), |key| key.to_string());
                Halt::Foreign { id, owner: format!("{key}, a {kind} in the cluster {cluster}") }
            }
            Stop::Broken(id) => {
                let cause = match found.map(|found| found.phase) {
                    Some(Phase::Failed(cause)) => cause,
                    _ => self.failure.take().unwrap_or_default(),
                };
                Halt::ResourceFailed { id, cause, attempt, confirm }
            }
        }
    }
}
