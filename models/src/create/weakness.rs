//! Ways to take one safeguard away from the production machines, from outside: each changes what
//! a machine is shown, or what becomes of its requests.

use tenure::backend::Preconditions;
use tenure::backend::server::Stored;
use tenure::create::machine::{Record, Sight, Stage};

use super::cloud::Id;
use super::object::Object;
use super::servers::Reply;
use super::setting::Setting;
use super::state::{Call, Effect, Input, View};
use crate::{Actor, World};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Weakness {
    NoFinalizer,
    UnconditionalIntent,
    UnconditionalWinner,
    UnconditionalRelease,
    IgnoresUid,
    NoGrace,
    GraceNotRestarted,
    UnknownAsRejected,
    UncountedSends,
    ReplyForgotten,
    ThawedParams,
    TokenWithoutUid,
    TokenForgotten,
    AdoptsAnyAttempt,
    NoSecondLook,
    TrustsAcceptedDelete,
    TrustsDeleteNotFound,
    UnsettledAttempt,
    UncommittedDelete,
    LateOrphan,
    StripsRetained,
    NoUntag,
    SweepReadsCache,
    SweepIgnoresOpenAttempt,
    SweepDoesNotWait,
    SweepDoesNotReread,
    SweepsEveryCluster,
}

impl Setting {
    pub(super) fn tamper_with_view(&self, mut view: View) -> View {
        match (self.weakness, &mut view.record.stage) {
            (Some(Weakness::ThawedParams), Stage::Open { frozen, .. }) => *frozen = None,
            (Some(Weakness::UncountedSends), Stage::Open { sends, .. }) => *sends = 0,
            (Some(Weakness::UncommittedDelete), Stage::Bound { condemned, .. }) => {
                *condemned = true
            }
            (Some(Weakness::UnsettledAttempt), stage @ Stage::Open { .. }) if view.deleting => {
                *stage = Stage::Closed;
            }
            _ => {}
        }
        view
    }

    pub(super) fn tamper_with_owner(&self, mut view: View) -> View {
        if self.is(Weakness::SweepIgnoresOpenAttempt) && view.named.is_none() {
            view.record.stage = Stage::Closed;
        }
        view
    }

    pub(super) fn tamper_with_write(
        &self,
        before: Option<&Stored<Object>>,
        unchanged: &Preconditions,
        record: &Record<Id, u8>,
    ) -> (Preconditions, Record<Id, u8>) {
        let (mut unchanged, mut record) = (unchanged.clone(), record.clone());
        match (self.weakness, &mut record.stage) {
            (Some(Weakness::UnconditionalIntent), Stage::Open { .. })
            | (Some(Weakness::UnconditionalWinner), Stage::Bound { .. }) => {
                unchanged.version = None
            }
            (Some(Weakness::IgnoresUid), _) => unchanged.uid = None,
            (Some(Weakness::GraceNotRestarted), Stage::Open { at, .. }) => {
                if let Some(Stage::Open { at: first, .. }) = before.map(|it| &it.body.record.stage)
                {
                    *at = *first;
                }
            }
            _ => {}
        }
        (unchanged, record)
    }

    pub(super) fn tamper_with_release(&self, unchanged: &Preconditions) -> Preconditions {
        if self.is(Weakness::UnconditionalRelease) {
            Preconditions::default()
        } else {
            unchanged.clone()
        }
    }

    /// The machine's input, or `None` if something else was done in its place.
    pub(super) fn tamper_with_reply(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: &Call,
        Reply { input, lagging }: Reply,
    ) -> Option<Input> {
        let Some(weakness) = self.weakness else {
            return Some(input);
        };
        let is_bound = world
            .state
            .object()
            .is_some_and(|object| object.body.bound().is_some());
        Some(match (weakness, call, input) {
            (
                Weakness::TrustsAcceptedDelete | Weakness::TrustsDeleteNotFound,
                Call::Ours(Effect::Delete(_), _),
                _,
            ) if lagging == (weakness == Weakness::TrustsDeleteNotFound) => {
                world.send(
                    actor,
                    Call::Ours(Effect::Release(Preconditions::default()), None),
                );
                return None;
            }
            (Weakness::IgnoresUid, _, Input::Current(Some(mut view))) => {
                // The held reply is for the first object, which made the first resource.
                view.uid = world.state.cloud.resources.first()?.stamp.uid.clone();
                Input::Current(Some(view))
            }
            (Weakness::NoSecondLook, _, Input::Found(_)) if is_bound => Input::Found(Vec::new()),
            (Weakness::NoUntag, Call::Ours(..), Input::Seen(Sight::Tagged)) => {
                Input::Seen(Sight::Untagged)
            }
            (Weakness::SweepDoesNotReread, Call::SweepRead(_), _) => Input::Seen(Sight::Tagged),
            (_, _, input) => input,
        })
    }
}
