//! The sentences of a story.

use tenure::backend::server::Stored;
use tenure::create::Policy;
use tenure::create::machine::reconcile::Outcome;
use tenure::create::machine::{Record, Sight, Stage};

use super::cloud::{Id, Resource};
use super::crossplane::Note;
use super::object::Object;
use super::servers::Reply;
use super::setting::Setting;
use super::state::{Call, Effect, Input, State};

pub(super) fn call(setting: &Setting, call: &Call) -> String {
    let effect = match call {
        Call::Ours(effect, _) => effect,
        Call::SweepRead(id) => return format!("reread the tags of resource {id}"),
        Call::SweepDelete(id) => return format!("delete resource {id}"),
        Call::Annotate(write) => {
            return match write.note {
                Note::Pending { is_latest: true } => "write \"create pending\"".into(),
                Note::Pending { .. } => {
                    "write \"create pending\", in the same second as the last outcome".into()
                }
                Note::Succeeded(id, _) => format!("write resource {id} as the external name"),
                Note::Failed(_) => "write \"create failed\"".into(),
            };
        }
    };
    match effect {
        Effect::Write(_, Record { attempt, stage }) => match stage {
            Stage::Closed => format!("close attempt {}", attempt.0),
            Stage::Open { sends: 1, .. } => format!("record the intent of attempt {}", attempt.0),
            Stage::Open { .. } => format!("record a replay of attempt {}", attempt.0),
            Stage::Bound {
                id,
                condemned: false,
                ..
            } => format!("record resource {id}"),
            Stage::Bound { id, .. } => format!("record that resource {id} is to be deleted"),
        },
        Effect::Release(_) => "remove the finalizer".into(),
        Effect::Reread => "read the object".into(),
        Effect::Create(..) if setting.upstream.is_some() => "create a resource".into(),
        Effect::Create(stamp, 0) => format!("create a resource for attempt {}", stamp.attempt.0),
        Effect::Create(stamp, _) => {
            format!(
                "create a resource for attempt {}, to the changed spec",
                stamp.attempt.0
            )
        }
        Effect::Find(stamp) => format!("look for the resources of attempt {}", stamp.attempt.0),
        Effect::Read(id) => format!("describe resource {id}"),
        Effect::Delete(id) => format!("delete resource {id}"),
        Effect::DeleteDuplicate(id) => format!("delete resource {id} as a duplicate"),
        Effect::Untag(id) => format!("untag resource {id}"),
        Effect::Done(_) => "do nothing".into(),
    }
}

pub(super) fn reply(Reply { input, lagging }: &Reply) -> String {
    let answer = match input {
        Input::Written(_) => "written".into(),
        Input::Conflict => "conflict".into(),
        Input::Current(None) | Input::Seen(Sight::Absent) => "not found".into(),
        Input::Current(Some(view)) | Input::Begin(view, _) => record(&view.record),
        Input::Created(id) => format!("resource {id}"),
        Input::Rejected => "that token came with other parameters".into(),
        Input::Failed => "that name is in use".into(),
        Input::Found(ids) if ids.is_empty() => "none".into(),
        Input::Found(ids) => {
            Vec::from_iter(ids.iter().map(|id| format!("resource {id}"))).join(" and ")
        }
        Input::Seen(Sight::Tagged) => "it exists, with the tags".into(),
        Input::Seen(Sight::Untagged) => "it exists".into(),
        Input::Accepted if *lagging => "not found".into(),
        Input::Accepted => "accepted".into(),
    };
    if *lagging {
        format!("{answer} (a lagging read)")
    } else {
        answer
    }
}

/// The outcomes that the answer before them does not already tell.
pub(super) fn outcome(outcome: &Outcome<Id>) -> Option<&'static str> {
    match outcome {
        Outcome::Creating => Some("waits for the grace period"),
        Outcome::Unknown(_) => Some("halts: a person must check what the attempt created"),
        Outcome::Missing(..) => Some("halts: the resource is missing"),
        Outcome::Unnamed => Some("halts: there is nothing to observe"),
        _ => None,
    }
}

fn record(Record { attempt, stage }: &Record<Id, u8>) -> String {
    match stage {
        Stage::Closed if attempt.0 == 0 => "no external name".into(),
        Stage::Closed => format!("attempt {} is closed", attempt.0),
        Stage::Open { .. } => format!("attempt {} is open", attempt.0),
        Stage::Bound { id, .. } => format!("it records resource {id}"),
    }
}

pub(super) fn object(Stored { deleting, body, .. }: &Stored<Object>) -> String {
    let head = match body.named {
        Some(id) => format!("its external name is resource {id}"),
        None => record(&body.record),
    };
    let crossplane = body.crossplane;
    with_notes(
        head,
        &[
            (crossplane.pending_is_latest, "create pending"),
            (
                !crossplane.pending_is_latest && crossplane.failed > crossplane.succeeded,
                "create failed",
            ),
            (body.confirmed_absent, "confirmed to have no resource"),
            (body.policy == Policy::Orphan, "policy orphan"),
            (body.policy == Policy::Observe, "policy observe"),
            (body.paused, "paused"),
            (*deleting, "being deleted"),
        ],
    )
}

pub(super) fn state(state: &State) -> Vec<String> {
    let resource = |it: &Resource| {
        let fate = if it.exists() { "exists" } else { "is gone" };
        let inherited = state
            .object()
            .is_some_and(|object| object.uid != it.stamp.uid);
        with_notes(
            format!("resource {} {fate}", it.id),
            &[
                (inherited, "made for another object"),
                (it.retained, "to be kept"),
                (it.deleted, "deleted by the controller"),
                (it.removed_from_outside, "deleted from outside"),
            ],
        )
    };
    let first = state.object().map_or("the object is gone".into(), |it| {
        format!("the object: {}", object(it))
    });
    let mut facts = vec![first];
    facts.extend(state.cloud.resources.iter().map(resource));
    if state.cloud.resources.is_empty() {
        facts.push("the provider has no resource".into());
    }
    facts
}

fn with_notes(head: String, notes: &[(bool, &str)]) -> String {
    let notes = notes.iter().filter(|(applies, _)| *applies);
    notes.fold(head, |text, (_, note)| format!("{text}, {note}"))
}
