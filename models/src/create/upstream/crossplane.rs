//! The part of Crossplane's managed reconciler that creates, as it stood at three points.
//!
//! It observes the resource that the external name gives, and creates one if there is none.

use serde_json::{Value, json};
use tenure::backend::Preconditions;
use tenure::backend::server::Stored;
use tenure::create::machine::Attempt;
use tenure::create::machine::reconcile::{Outcome, Stop};
use tenure::machine::Time;

use super::{Next, create, patch, step};
use crate::create::spec::Object;
use crate::create::world::{Answer, Ask, Call, RECORD, Reply, Seam, Setting, Text, World};
use crate::{Actor, NOW, TICK};

/// Whether "pending" is later than both outcomes. The comparison is stored, since old times all
/// look alike here.
const PENDING: &str = "pending is latest";
const SUCCEEDED: &str = "succeeded";
const FAILED: &str = "failed";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Crossplane {
    /// provider-aws 0.18: it writes nothing before Create.
    V018,
    /// It writes "create pending" conditionally before Create, and has no grace period.
    PendingOnly,
    /// With the grace period. Its annotations hold whole seconds.
    Today,
    /// As today, if no two annotations ever bore the same time.
    TodayWithDistinctTimes,
}

pub fn is_pending(text: &Text) -> bool {
    text.annotation(PENDING).is_some_and(|it| it == "true")
}

/// What one of its patches does.
pub fn words(patch: &Text) -> Option<String> {
    Some(
        match (
            patch.annotation(SUCCEEDED).and(patch.named),
            patch.annotation(FAILED),
        ) {
            (Some(id), _) => format!("write {id} as the external name"),
            (_, Some(_)) => "write \"create failed\"".into(),
            _ if patch.annotation(PENDING)? == "true" => "write \"create pending\"".into(),
            _ => "write \"create pending\", in the same second as the last outcome".into(),
        },
    )
}

fn time(object: &Stored<Object>, name: &str) -> Option<Time> {
    object.body.text.annotation(name)?.parse().ok()
}

fn note(annotations: Value) -> Text {
    Text::new(json!({"annotations": annotations, "finalizers": [RECORD]}))
}

impl Crossplane {
    fn announce(self, setting: &Setting, object: &Stored<Object>) -> Next {
        let is_latest =
            self != Self::Today || time(object, SUCCEEDED).max(time(object, FAILED)) < Some(NOW);
        Ok(match self {
            Self::V018 => create(setting, object, 1),
            _ => patch(
                object,
                object.unchanged(),
                note(json!({PENDING: is_latest.to_string()})),
            ),
        })
    }
}

impl Seam for Crossplane {
    fn begin(&self, setting: &Setting, world: &mut World, actor: Actor) -> bool {
        step(setting, world, actor, None, |object| {
            match object.body.text.named {
                _ if is_pending(&object.body.text) => {
                    Err(Outcome::Halted(Stop::Unknown, Attempt(1)))
                }
                Some(id) => Ok(Call::Provider(Ask::Read(id))),
                None => self.announce(setting, object),
            }
        })
    }

    fn resume(
        &self,
        setting: &Setting,
        world: &mut World,
        actor: Actor,
        call: &Call,
        answer: &Answer,
    ) -> bool {
        step(setting, world, actor, Some(answer), |object| {
            let outcome = |annotations| {
                Ok(patch(
                    object,
                    Preconditions::uid(object.uid.clone()),
                    note(annotations),
                ))
            };
            let has_grace = matches!(self, Self::Today | Self::TodayWithDistinctTimes);
            let is_recent =
                has_grace && time(object, SUCCEEDED).is_some_and(|at| NOW.since(at) < TICK);
            match (call, answer) {
                (_, Ok(Reply::Shown(looks, _))) => match looks.first() {
                    Some(look) => Err(Outcome::Ready(look.id)),
                    None if is_recent => Err(Outcome::Creating),
                    None => self.announce(setting, object),
                },
                (_, Ok(Reply::Created(id, _))) => {
                    // The record is only for the rules, which ask what an object holds.
                    let record = json!({"uid": object.uid, "id": id.to_string()}).to_string();
                    outcome(
                        json!({"crossplane.io/external-name": id.to_string(), SUCCEEDED: NOW, PENDING: null, RECORD: record}),
                    )
                }
                // Any error is recorded as a failure, even one that leaves the outcome unknown.
                (Call::Provider(Ask::Create(_)), _) => outcome(json!({FAILED: NOW, PENDING: null})),
                (Call::Patch(it), Ok(Reply::Written(_))) if it.unchanged.version.is_some() => {
                    Ok(create(setting, object, 1))
                }
                // The outcome is critical, so its write is retried.
                (Call::Patch(it), Err(_)) if it.unchanged.version.is_none() => Ok(call.clone()),
                _ => Err(Outcome::Advanced),
            }
        })
    }
}
