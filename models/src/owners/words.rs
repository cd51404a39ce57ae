//! Puts steps, requests and objects into a story's words.

use tenure::backend::Propagation;
use tenure::owners::machine::{Change, Phase};

use super::cluster::{Body, phase, uid};
use super::graphs::{Id, NAMES, Reference, SERVED_VERSION};
use super::model::{Model, State, Step, Timing};
use super::replica::CENSUS;
use super::serve::{Call, Reply};
use crate::World;

const KINDS: [&str; 4] = ["ConfigMap", "Secret", "Node", "Widget"];
const NAMESPACES: [&str; 2] = ["shop", "test"];

fn letter(name: u8) -> char {
    char::from(b'A' + name % NAMES)
}

/// "A", or "the new A" for an object that reuses the name.
fn who(uid: u8) -> String {
    format!(
        "{}{}",
        if uid < NAMES { "" } else { "the new " },
        letter(uid)
    )
}

fn place(id: &Id) -> String {
    let (kind, name) = (KINDS[usize::from(id.kind)], letter(id.name));
    match id.namespace {
        Some(namespace) => format!(
            "{kind} {name} in namespace {}",
            NAMESPACES[usize::from(namespace)]
        ),
        None => format!("{kind} {name}"),
    }
}

fn list(items: impl IntoIterator<Item = String>, none: &str) -> String {
    let items: Vec<_> = items.into_iter().collect();
    if items.is_empty() {
        none.to_owned()
    } else {
        items.join(" and ")
    }
}

fn reference(reference: &Reference) -> String {
    let remark = if reference.malformed {
        " (malformed)"
    } else if reference.api_version != SERVED_VERSION {
        " (at an API version that is not served)"
    } else if reference.name != reference.uid % NAMES {
        " (under a wrong name)"
    } else if !reference.blocks {
        " (not blocking)"
    } else {
        ""
    };
    format!("{}{remark}", who(reference.uid))
}

fn owners(references: &[Reference]) -> String {
    match references {
        [] => "names no owner".to_owned(),
        [only] => format!("names {} as its owner", reference(only)),
        all => format!(
            "names {} as its owners",
            list(all.iter().map(reference), "")
        ),
    }
}

fn condition(phase: Phase) -> &'static str {
    match phase {
        Phase::Live => "",
        Phase::Terminating => "is terminating, and ",
        Phase::Foreground => "is in foreground deletion, and ",
        Phase::Orphaning => "is being deleted with the orphan policy, and ",
    }
}

fn policy(policy: Propagation) -> &'static str {
    match policy {
        Propagation::Foreground => "in the foreground",
        Propagation::Orphan => "with the orphan policy",
        _ => "in the background",
    }
}

pub(super) fn object(id: &Id, phase: Phase, body: &Body) -> String {
    let new = if id.uid < NAMES { "" } else { "the new " };
    let held = if body.held {
        "has another controller's finalizer, and "
    } else {
        ""
    };
    format!(
        "{new}{} {}{held}{}",
        place(id),
        condition(phase),
        owners(&body.references)
    )
}

pub(super) fn timing(timing: Timing) -> &'static str {
    match timing {
        Timing::SlowRequests => "requests race, and watches keep up",
        Timing::LaggingWatches => "watches lag",
        Timing::StaleAnswers => "watches and answers lag",
        Timing::ColdStart => "watches and answers lag, from empty caches",
    }
}

/// Tells of a step that is about to be taken.
pub(super) fn tell(world: &mut World<Model>, step: Step) {
    let current = |state: &State, name| state.cluster.server.get(&name).map_or(name, uid);
    let who_acts = match step {
        Step::Turn(actor, _)
        | Step::Watch(actor, ..)
        | Step::Discover(actor)
        | Step::Rewatch(actor, _)
        | Step::Rewind(actor, _) => actor.name(),
        Step::LetGo(_) => "another controller",
        _ => "a user",
    };
    world.say(who_acts, |state| match step {
        Step::Turn(_, CENSUS) => "starts a census of dependents".to_owned(),
        Step::Turn(_, uid) => format!("takes up {}", who(uid)),
        Step::Watch(actor, name, merged) => {
            match &state.replicas[actor.index()].unseen[usize::from(name)][merged] {
                Some(it) => {
                    let (condition, owners) = (condition(phase(it)), owners(&it.body.references));
                    format!(
                        "sees in its watch that {} {condition}{owners}",
                        who(uid(it))
                    )
                }
                None => format!("sees in its watch that {} is gone", letter(name)),
            }
        }
        Step::Discover(_) if state.cluster.widgets_served => "discovers the kind Widget".to_owned(),
        Step::Discover(_) => "discovers that the kind Widget is gone".to_owned(),
        Step::Rewatch(_, kind) => format!("starts its watch of {}s over", KINDS[usize::from(kind)]),
        Step::Rewind(_, name) => format!(
            "sees the first state of {} in its watch again",
            letter(name)
        ),
        Step::LetGo(name) => format!("removes its finalizer from {}", letter(name)),
        Step::Delete(name, how) => format!("deletes {} {}", who(current(state, name)), policy(how)),
        Step::AddReference(name, owner) => {
            format!(
                "makes {} an owner of {}",
                who(current(state, owner)),
                who(current(state, name))
            )
        }
        Step::RemoveReference(name, position) => {
            let owner = state
                .cluster
                .server
                .get(&name)
                .map(|it| it.body.references[position].uid);
            format!(
                "removes {}'s reference to {}",
                letter(name),
                who(owner.unwrap_or(name))
            )
        }
        Step::Create(uid) => {
            let id = state.cluster.id(uid);
            let crd = if state.cluster.serves(id.kind) {
                ""
            } else {
                "installs a CRD, and "
            };
            let new = if uid < NAMES { "" } else { "a new " };
            format!("{crd}creates {new}{}", place(&id))
        }
        Step::RemoveCrd => "deletes the CRD of Widgets, and so every Widget".to_owned(),
    });
}

pub(super) fn call(call: &Call) -> String {
    match call {
        Call::LookUp(lookup) => {
            format!(
                "get {}, which {} names",
                place(&lookup.owner.id),
                who(lookup.dependent.uid)
            )
        }
        Call::List { census, kinds, .. } => {
            let owners = list(census.owners.keys().map(|id| who(id.uid)), "");
            match kinds {
                None => format!("list the dependents of {owners}"),
                Some(_) => format!("list another kind, for the dependents of {owners}"),
            }
        }
        Call::Write {
            id,
            preconditions,
            change,
            references,
        } => {
            let object = who(id.uid);
            let what = match change {
                Change::Collect(how) => format!("delete {object} {}", policy(*how)),
                Change::Cascade => format!("delete {object} in the foreground"),
                Change::Release(Phase::Orphaning) => {
                    format!("remove the finalizer orphan from {object}")
                }
                Change::Release(_) => {
                    format!("remove the finalizer foregroundDeletion from {object}")
                }
                Change::Strip(_) | Change::Unblock(_) => {
                    format!("patch {object} so that it {}", owners(references))
                }
            };
            match (&preconditions.uid, &preconditions.version) {
                (_, Some(_)) => format!("{what}, if it is unchanged"),
                (Some(_), None) => format!("{what}, if it has the same UID"),
                (None, None) => format!("{what}, by name"),
            }
        }
    }
}

pub(super) fn reply(reply: &Reply) -> String {
    match reply {
        Reply::Found(None) => "not found".to_owned(),
        Reply::Found(Some((uid, Phase::Live))) => format!("here is {}", who(*uid)),
        Reply::Found(Some((uid, phase))) => {
            format!("{} {}still exists", who(*uid), condition(*phase))
        }
        Reply::Listed { objects, .. } => list(objects.keys().map(|id| who(id.uid)), "none"),
        Reply::Done => "done".to_owned(),
        Reply::Refused(why) => format!("refused, since {why}"),
    }
}
