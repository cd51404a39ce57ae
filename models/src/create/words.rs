//! The sentences of a story.

use tenure::backend::server::Stored;
use tenure::create::Policy;
use tenure::create::machine::Health;
use tenure::create::machine::reconcile::{Outcome, Polled, Stop};

use super::spec::{Act, Object, Place, Resource, State};
use super::upstream::crossplane;
use super::world::{Ask, Call, Id, Look, Reply, Text};

pub const KEEPS: &str = "the sweep keeps a resource";
pub const STOPS: &str = "stops with a message";

/// The witness that an outcome is.
pub fn report(outcome: &Outcome<Id>) -> &'static str {
    match outcome {
        Outcome::Ready(_) => "reports ready",
        Outcome::Creating | Outcome::Overdue => "reports creating",
        Outcome::Busy(_) => "reports pending",
        Outcome::Deleting => "reports deleting",
        Outcome::Finalized => "reports finalized",
        Outcome::Paused => "reports paused",
        Outcome::Halted(..) => STOPS,
        Outcome::Advanced | Outcome::Stale | Outcome::Failed => "reports nothing",
    }
}

/// The outcomes that the answer before them does not already tell.
pub fn outcome(outcome: &Outcome<Id>) -> Option<String> {
    let cause = match outcome {
        Outcome::Ready(id) => return Some(format!("reports that {id} is ready")),
        Outcome::Creating => return Some("waits for the grace period".into()),
        Outcome::Halted(cause, _) => cause,
        _ => return None,
    };
    Some(match cause {
        Stop::Unknown => "halts: a person must check what the attempt created".into(),
        Stop::Missing(id) => format!("halts: {id} is missing"),
        Stop::Unnamed => "halts: there is nothing to observe".into(),
        Stop::Held(..) => "halts: another object holds the resource".into(),
        Stop::Unreadable(_) => "halts: an object that cannot be read may hold the resource".into(),
        Stop::Foreign(id) => format!("halts: {id} belongs to another cluster"),
        Stop::Leftover(id) => format!("halts: {id} is left from an earlier object"),
        Stop::Ambiguous(one, other) => format!("halts: {one} and {other} both have its tags"),
        Stop::Swept(id) => format!("halts: the sweep may be deleting {id}"),
        Stop::Broken(id) => format!("halts: {id} has failed"),
    })
}

pub fn act(act: Act, id: Option<Id>) -> String {
    let id = id.unwrap_or_default();
    let at = |place| {
        if place == Place::Staging {
            "in the staging cluster"
        } else {
            "under the name twin"
        }
    };
    let words = match act {
        Act::Copy(place) => {
            return format!("copies the object with its annotations, {}", at(place));
        }
        Act::Twin(place) => {
            return format!(
                "creates an object with the external name {id}, {}",
                at(place)
            );
        }
        Act::Remove => return format!("deletes {id} at the provider"),
        Act::Fail => return format!("sees {id} fail"),
        Act::Clone => return format!("has the provider copy {id} with its tags"),
        Act::Delete => "deletes the object",
        Act::DeleteSecond => "deletes the second object",
        Act::Reuse => "creates a new object under the same name",
        Act::Edit => "changes the object's spec",
        Act::Orphan => "sets the policy to orphan",
        Act::Observe => "sets the policy to observe",
        Act::Pause => "pauses the object",
        Act::Strip => "removes the finalizer by hand",
        Act::Unname => "removes the external name",
        Act::Confirm => "confirms that the resource is gone",
        Act::Replace => "replaces the object with its plain manifest",
        Act::ForceOut => "loses the object, in spite of its finalizer",
        Act::Restore => "restores the object, with a new UID",
        Act::BackUp => "takes a backup",
        Act::Garble => "edits the object so that it does not decode",
        Act::Scramble => "lets a later release write the record",
        Act::Squat => "creates a resource of their own under the chosen name",
        Act::Grant => "grants the right to remove tags",
    };
    words.into()
}

pub fn call(call: &Call) -> String {
    match call {
        Call::Patch(patch) => crossplane::words(&patch.text).unwrap_or_else(|| write(&patch.text)),
        Call::Get(_) => "read the object".into(),
        Call::Census(..) => "list the objects".into(),
        Call::Prepare(id) => format!("prepare {id} for use"),
        Call::Provider(ask) | Call::Sweep(_, ask) => match ask {
            Ask::Create(it) if it.params == 0 => "create a resource".into(),
            Ask::Create(_) => "create a resource, to the changed spec".into(),
            Ask::Find(_) => "look for the object's resources".into(),
            Ask::Read(id) => format!("describe {id}"),
            Ask::Poll(id) => format!("poll the operation that makes {id}"),
            Ask::Delete(id) => format!("delete {id}"),
            Ask::Untag(id, names) => match &names[..] {
                [name] => format!("remove the tag {name} from {id}"),
                _ => format!("remove all our tags from {id}"),
            },
        },
    }
}

fn write(patch: &Text) -> String {
    let attempt = patch.attempt;
    match (patch.bound, patch.sends, patch.handover.as_deref()) {
        _ if patch.written_on.is_empty() => "remove the finalizer".into(),
        (None, 0, _) => format!("close attempt {attempt}"),
        (None, 1, _) => format!("record the intent of attempt {attempt}"),
        (None, ..) => format!("record a replay of attempt {attempt}"),
        (Some(id), ..) if patch.condemned => format!("record that {id} is to be deleted"),
        (Some(id), ..) if patch.missed => format!("record that reads miss {id}"),
        (Some(id), _, None) => format!("record {id}"),
        (Some(id), _, Some(handover)) => format!("record {id} (handover: {handover})"),
    }
}

fn look(look: &Look) -> String {
    let has = |tag| look.tags.keys().any(|name| name.ends_with(tag));
    let notes = [
        (look.tags.is_empty(), "with no tags"),
        (has("pending"), "with the pending tag"),
        (has("uid") && !has("attempt"), "without the attempt tag"),
        (look.health == Health::Busy, "not ready yet"),
        (look.health == Health::Failed, "failed"),
    ];
    with_notes(look.id.to_string(), &notes)
}

pub fn reply(reply: &Reply) -> String {
    let words = match reply {
        Reply::Objects(all) => return objects(all),
        Reply::Created(id, _) => return id.to_string(),
        Reply::Shown(looks, lags) => {
            let shown = Vec::from_iter(looks.iter().map(look)).join(" and ");
            let shown = if looks.is_empty() {
                "not found"
            } else {
                &shown
            };
            return format!("{shown}{}", if *lags { " (a lagging read)" } else { "" });
        }
        Reply::Written(_) => "written",
        Reply::Conflict => "conflict",
        Reply::Polled(Polled::Running) => "it is running",
        Reply::Polled(Polled::Done) => "it is done",
        Reply::Polled(Polled::Failed) => "it has failed",
        Reply::Accepted(true) => "not found (a lagging read)",
        Reply::Accepted(false) => "accepted",
        Reply::Refused(cause) => cause,
        Reply::InUse => "that name is in use",
    };
    words.into()
}

pub fn object(
    Stored {
        uid,
        deleting,
        body,
        ..
    }: &Stored<Object>,
) -> String {
    let text = &body.text;
    let head = match (text.bound, text.named) {
        (Some(id), _) => format!("it records {id}"),
        (None, Some(id)) => format!("its external name is {id}"),
        _ if text.sends > 0 => format!("attempt {} is open", text.attempt),
        _ if text.attempt > 0 => format!("attempt {} is closed", text.attempt),
        _ => "no external name".into(),
    };
    let notes = [
        (
            !text.written_on.is_empty() && text.written_on != *uid,
            "in a record from another UID",
        ),
        (crossplane::is_pending(text), "create pending"),
        (text.confirmed, "confirmed to have no resource"),
        (body.policy == Policy::Orphan, "policy orphan"),
        (body.policy == Policy::Observe, "policy observe"),
        (text.paused, "paused"),
        (!body.is_readable(), "unreadable"),
        (*deleting, "being deleted"),
    ];
    with_notes(head, &notes)
}

fn placed(it: &Stored<Object>) -> String {
    let name = match it.body.place {
        Place::First => "the object",
        Place::Second => "twin",
        Place::Staging => "staging's object",
    };
    format!("{name}: {}", object(it))
}

pub fn objects(all: &[Stored<Object>]) -> String {
    match all {
        [] => "none".into(),
        [one] if one.body.place == Place::First => object(one),
        _ => Vec::from_iter(all.iter().map(placed)).join("; "),
    }
}

pub fn state(state: &State) -> Vec<String> {
    let resource = |it: &Resource| {
        let notes = [
            (it.told, "once reported ready"),
            (it.retained, "to be kept"),
            (it.reported, "named in the sweep's report"),
            (it.deleted, "deleted by the controller"),
            (it.removed_from_outside, "deleted from outside"),
        ];
        with_notes(
            format!("{} {}", it.id, if it.exists { "exists" } else { "is gone" }),
            &notes,
        )
    };
    let mut facts = Vec::from_iter(state.first().is_none().then(|| "the object is gone".into()));
    facts.extend(
        state
            .objects()
            .map(placed)
            .chain(state.resources().map(resource)),
    );
    facts.extend(
        state
            .resources()
            .next()
            .is_none()
            .then(|| "the provider has no resource".into()),
    );
    facts
}

fn with_notes(head: String, notes: &[(bool, &str)]) -> String {
    let notes = notes.iter().filter(|(applies, _)| *applies);
    notes.fold(head, |text, (_, note)| format!("{text}, {note}"))
}
