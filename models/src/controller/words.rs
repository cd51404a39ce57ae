//! Objects, requests and inputs as a story tells them.

use tenure::backend::Kind;
use tenure::controller::{Document, Input, Outcome, Request};
use tenure::{Key, Object};

use crate::NOW;

fn named(kind: &Kind, key: &Key) -> String {
    format!("{} {key}", kind.name())
}

pub(super) fn request(request: &Request) -> String {
    let (kind, key) = request.target();
    let target = named(kind, &key);
    let unless_changed = |preconditions: &tenure::backend::Preconditions| match (
        &preconditions.uid,
        &preconditions.version,
    ) {
        (_, Some(_)) => ", if it is unchanged",
        (Some(_), None) => ", if it is the same object",
        (None, None) => "",
    };
    match request {
        Request::Create(..) => format!("create {target}"),
        Request::Patch(_, _, preconditions, patch) => {
            let condition = unless_changed(preconditions);
            format!("patch {target} with {}{condition}", patch.document())
        }
        Request::Delete(_, _, preconditions, _) => {
            format!("delete {target}{}", unless_changed(preconditions))
        }
        Request::Requeue(_, _, due) if *due > NOW => {
            format!("remind it of {target} in {:?}", due.since(NOW))
        }
        Request::Requeue(..) => format!("remind it of {target}"),
        _ => format!("read {target}"),
    }
}

pub(super) fn outcome(request: &Request, outcome: &Outcome) -> String {
    match (request, outcome) {
        (Request::Get(..), Outcome::Object(object)) => format!("it exists{}", details(object)),
        (Request::Requeue(..), _) => "it is time".to_owned(),
        (_, Outcome::Object(_) | Outcome::Done) => "done".to_owned(),
        (_, Outcome::NotFound) => "not found".to_owned(),
        (_, Outcome::AlreadyExists) => "it already exists".to_owned(),
        (_, Outcome::Conflict) => "conflict".to_owned(),
        _ => "the request is invalid".to_owned(),
    }
}

pub(super) fn deed(asked: &Request, answer: &Outcome) -> String {
    let words = request(asked);
    match (answer, words.split_once(' ')) {
        (Outcome::Object(_) | Outcome::Done, Some(("patch", rest))) => format!("patches {rest}"),
        (Outcome::Object(_) | Outcome::Done, Some((verb, rest))) => format!("{verb}s {rest}"),
        _ => format!("tries to {words}: {}", outcome(asked, answer)),
    }
}

pub(super) fn input(input: &Input) -> String {
    match input {
        Input::Applied(kind, object) => {
            format!("sees {}{}", named(kind, &object.key()), details(object))
        }
        Input::Deleted(kind, key, _) => format!("sees that {} is gone", named(kind, key)),
        Input::Synced(kind) => format!("has seen its first list of {}", kind.name()),
        _ => "gets an answer".to_owned(),
    }
}

pub(super) fn fact(kind: &Kind, object: &Document) -> String {
    format!("{} exists{}", named(kind, &object.key()), details(object))
}

fn details(object: &Document) -> String {
    let metadata = &object.metadata;
    let mut details = Vec::new();
    details.extend(object.is_deleting().then(|| "being deleted".to_owned()));
    details.extend(
        metadata
            .finalizers
            .iter()
            .map(|name| format!("finalizer {name}")),
    );
    let owners = metadata.owner_references.iter();
    details.extend(owners.map(|owner| format!("owned by {} {}", owner.kind, owner.name)));
    let pairs = metadata.labels.iter().chain(&metadata.annotations);
    details.extend(pairs.map(|(name, value)| format!("{name}={value}")));
    let fields =
        (object.body.iter()).filter(|(name, _)| !matches!(&***name, "apiVersion" | "kind"));
    details.extend(fields.map(|(name, value)| format!("{name} {value}")));
    if details.is_empty() {
        String::new()
    } else {
        format!(" ({})", details.join(", "))
    }
}
