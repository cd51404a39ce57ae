//! Our own release 7f83499, for a provider with tags and objects under `Manage`.
//!
//! It takes an object with no record for a new one, believes any external name, and sweeps whatever
//! its owner does not record.

use serde_json::{Value, json};
use tenure::backend::server::Stored;
use tenure::create::machine::reconcile::{Outcome, Stop};
use tenure::create::machine::{Attempt, Tagging};
use tenure::machine::{Failure, Time};

use super::{Next, create, patch, stamp, step};
use crate::create::spec::Object;
use crate::create::world::{
    Answer, Ask, Call, Id, RECORD, Reply, SWEEP, Seam, Setting, Text, World,
};
use crate::{Actor, NOW, TICK};

/// Who still runs it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum FirstRelease {
    Everyone,
    SecondReplica,
    SecondReplicaAndSweep,
}

fn record(object: &Stored<Object>, attempt: u64, id: Option<Id>, mut stage: Value) -> Text {
    (stage["version"], stage["uid"], stage["attempt"]) =
        (json!(1), json!(object.uid), json!(attempt));
    let annotations =
        json!({RECORD: stage.to_string(), "tenure.dev/external-name": id.map(|id| id.to_string())});
    Text::new(json!({"annotations": annotations, "finalizers": [RECORD]}))
}

pub fn bound(object: &Stored<Object>, attempt: u64, id: Id, condemned: bool) -> Text {
    let stage = json!({"stage": "bound", "id": id.to_string(), "at": NOW, "condemned": condemned});
    record(object, attempt, Some(id), stage)
}

fn write(object: &Stored<Object>, text: Text) -> Next {
    Ok(patch(object, object.unchanged(), text))
}

fn bind(object: &Stored<Object>, id: Id, condemned: bool) -> Next {
    write(
        object,
        bound(object, object.body.text.attempt, id, condemned),
    )
}

fn open(setting: &Setting, object: &Stored<Object>, attempt: u64, sends: u32) -> Next {
    let token = &setting
        .dialect(false)
        .identity(object, &stamp(object, attempt))
        .token;
    let stage = json!({"stage": "open", "sends": sends, "at": NOW, "token": token, "abilities": setting.abilities, "crossplane": false});
    write(object, record(object, attempt, None, stage))
}

fn release(object: &Stored<Object>) -> Next {
    write(object, Text::new(json!({"finalizers": []})))
}

fn is_recent(object: &Stored<Object>) -> bool {
    let record = object.body.text.annotation(RECORD).unwrap_or_default();
    let at = serde_json::from_str::<Value>(&record)
        .ok()
        .and_then(|it| it["at"].as_str()?.parse::<Time>().ok());
    at.is_some_and(|at| NOW.since(at) < TICK)
}

impl FirstRelease {
    fn runs_on(self, actor: Actor) -> bool {
        self == Self::Everyone || actor.index() == 1
    }
}

impl Seam for FirstRelease {
    fn begin(&self, setting: &Setting, world: &mut World, actor: Actor) -> bool {
        self.runs_on(actor)
            && step(setting, world, actor, None, |object| {
                let text = &object.body.text;
                match (text.bound, text.named) {
                    _ if !text.written_on.is_empty() && text.written_on != object.uid => {
                        Err(Outcome::Halted(Stop::Unknown, Attempt(0)))
                    }
                    (Some(id), _) if object.deleting && !text.condemned => bind(object, id, true),
                    // The real one goes on at once, but believes no "not found" from so early a look.
                    _ if (text.sends > 0 || object.deleting) && is_recent(object) => {
                        Err(Outcome::Creating)
                    }
                    (Some(id), _) if object.deleting => Ok(Call::Provider(Ask::Delete(id))),
                    (Some(id), _) => Ok(Call::Provider(Ask::Read(id))),
                    _ if text.sends > 0 => Ok(Call::Provider(Ask::Find(
                        setting
                            .dialect(false)
                            .queries(object, &stamp(object, text.attempt), false),
                    ))),
                    (_, Some(id)) => bind(object, id, false),
                    _ if object.deleting => release(object),
                    _ => open(setting, object, text.attempt + 1, 1),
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
        self.runs_on(actor)
            && step(setting, world, actor, Some(answer), |object| {
                let text = &object.body.text;
                match (call, answer) {
                    (Call::Patch(it), Ok(Reply::Written(_))) if it.text.sends > 0 => {
                        Ok(create(setting, object, text.attempt))
                    }
                    (_, Ok(Reply::Created(id, _))) => bind(object, *id, false),
                    (Call::Provider(Ask::Create(_)), Err(Failure::Rejected)) if text.sends == 1 => {
                        write(
                            object,
                            record(object, text.attempt, None, json!({"stage": "closed"})),
                        )
                    }
                    (Call::Provider(Ask::Find(_)), Ok(Reply::Shown(looks, _))) => {
                        let is_its_own = |look| matches!(setting.dialect(false).sight(look).tags, Tagging::Ours(it, _) if it == stamp(object, text.attempt));
                        match looks.iter().find(|look| is_its_own(**look)) {
                            Some(look) => bind(object, look.id, false),
                            None if object.deleting => release(object),
                            None => open(setting, object, text.attempt, 2),
                        }
                    }
                    (Call::Provider(Ask::Delete(id)), _) => Ok(Call::Provider(Ask::Read(*id))),
                    (_, Ok(Reply::Shown(looks, _))) => match looks.first() {
                        Some(look) if !object.deleting => Err(Outcome::Ready(look.id)),
                        None if object.deleting => release(object),
                        _ => Err(Outcome::Stale),
                    },
                    _ => Err(Outcome::Advanced),
                }
            })
    }

    fn sweep(&self, setting: &Setting, world: &mut World, place: usize) -> bool {
        if *self == Self::SecondReplica {
            return false;
        }
        let (state, resource) = (&world.state, &world.state.cloud.resources[place]);
        let (id, look) = (resource.id, resource.trail.now());
        let Some(Tagging::Ours(stamp, _)) =
            look.map(|look| setting.dialect(false).sight(look).tags)
        else {
            return true;
        };
        let cause = match state.first() {
            Some(it) if it.body.text.names(id) => {
                world.mark(crate::create::words::KEEPS);
                return true;
            }
            Some(it) if it.uid == stamp.uid => {
                let (attempt, is_open) = (it.body.text.attempt, it.body.text.sends > 0);
                if stamp.attempt.0 > attempt || (is_open && stamp.attempt.0 == attempt) {
                    return true;
                }
                "its object records another"
            }
            _ => "its object does not exist, and a grace period later still does not",
        };
        world.say(SWEEP, |_| {
            format!("has listed {id} by its tags, and finds that {cause}")
        });
        world.send(SWEEP, Call::Sweep(place, Ask::Delete(id)));
        true
    }
}
