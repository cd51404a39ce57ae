//! Puts steps, requests and objects into a story's words.

use tenure::backend::{ErrorKind, Propagation};
use tenure::owners::machine::{Id, Types};

use super::spec::{Object, Reference, Spelling, State, Step};
use super::world::spell::{Edit, Request, Small, letter};
use super::world::{ADOPTER, Call, Kind, Model, NAMES, Reply, Site, Timing};
use crate::World;

/// "A", or "the new A" for an object that reuses the name.
fn who(uid: u8) -> String {
    format!(
        "{}{}",
        if uid < NAMES { "" } else { "the new " },
        letter(uid)
    )
}

fn place(kind: &str, name: &str, namespace: Option<&str>) -> String {
    match namespace {
        Some(namespace) => format!("{kind} {name} in namespace {namespace}"),
        None => format!("{kind} {name}"),
    }
}

fn address(id: &Id<Small>) -> String {
    let kind = Small::text(&id.kind).rsplit('/').next().unwrap_or_default();
    place(
        kind,
        Small::text(&id.name),
        id.namespace.as_ref().map(Small::text),
    )
}

fn site(uid: u8, site: Site) -> String {
    place(site.kind.real().name(), letter(uid), site.namespace())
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
    let remark = match reference.spelling {
        Spelling::Malformed => " (malformed)",
        Spelling::LowerCaseKind => " (with its kind in lower case)",
        Spelling::RetiredVersion => " (at an API version that is not served)",
        Spelling::WrongName => " (under a wrong name)",
        Spelling::Plain if reference.kind == Kind::Gadget => " (of a kind that is not served)",
        Spelling::Plain if !reference.blocks => " (not blocking)",
        Spelling::Plain => "",
    };
    format!("{}{remark}", who(reference.owner))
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

fn condition(object: &Object) -> &'static str {
    match object.body.policy {
        _ if !object.deleting => "",
        Propagation::Foreground => "is in foreground deletion, and ",
        Propagation::Orphan => "is being deleted with the orphan policy, and ",
        _ => "is terminating, and ",
    }
}

fn policy(policy: Propagation) -> &'static str {
    match policy {
        Propagation::Foreground => "in the foreground",
        Propagation::Orphan => "with the orphan policy",
        _ => "in the background",
    }
}

pub(super) fn object(object: &Object) -> String {
    let body = &object.body;
    let new = if body.uid < NAMES { "" } else { "the new " };
    let held = if body.held {
        "has another controller's finalizer, and "
    } else {
        ""
    };
    format!(
        "{new}{} {}{held}{}",
        site(body.uid, body.site),
        condition(object),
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
    let current = |state: &State, name| {
        state
            .cluster
            .server
            .get(&name)
            .map_or(name, |it| it.body.uid)
    };
    let who_acts = match step {
        Step::Turn(actor, _)
        | Step::Watch(actor, ..)
        | Step::Discover(actor)
        | Step::Rewatch(actor)
        | Step::Rewind(actor, _) => actor.name(),
        Step::LetGo(_) | Step::Touch(_) => "another controller",
        Step::Adopt => ADOPTER.name(),
        _ => "a user",
    };
    world.say(who_acts, |state| match step {
        Step::Turn(_, None) => "starts a census of dependents".to_owned(),
        Step::Turn(_, Some(uid)) => format!("takes up {}", who(uid)),
        Step::Watch(actor, name, skip) => {
            match state.replicas[actor.index()]
                .cache
                .unseen(&name)
                .nth(skip)
                .flatten()
            {
                Some(it) => {
                    let (condition, owners) = (condition(it), owners(&it.body.references));
                    format!(
                        "sees in its watch that {} {condition}{owners}",
                        who(it.body.uid)
                    )
                }
                None => format!("sees in its watch that {} is gone", letter(name)),
            }
        }
        Step::Discover(actor)
            if state.cluster.widgets_served && state.replicas[actor.index()].knows_widgets =>
        {
            "discovers that Widgets are served at v1beta1 too".to_owned()
        }
        Step::Discover(_) if state.cluster.widgets_served => "discovers the kind Widget".to_owned(),
        Step::Discover(_) => "discovers that the kind Widget is gone".to_owned(),
        Step::Rewatch(_) => "starts its watch of Widgets over".to_owned(),
        Step::Touch(name) => format!("writes the status of {}", letter(name)),
        Step::Adopt => "looks for a child to adopt, with a cache that shows A as live".to_owned(),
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
                .map(|it| it.body.references[position].owner);
            format!(
                "removes {}'s reference to {}",
                letter(name),
                who(owner.unwrap_or(name))
            )
        }
        Step::Create(uid) => {
            let at = state.cluster.site(uid);
            let crd = if state.cluster.serves(at.kind) {
                ""
            } else {
                "installs a CRD, and "
            };
            let new = if uid < NAMES { "" } else { "a new " };
            format!("{crd}creates {new}{}", site(uid, at))
        }
        Step::RemoveCrd => "deletes the CRD of Widgets, and so every Widget".to_owned(),
    });
}

pub(super) fn call(call: &Call) -> String {
    match call {
        Call::Rediscover(_) => "say which kinds it serves".to_owned(),
        Call::LookUp(lookup) => format!(
            "get {}, which {} names",
            address(&lookup.owner.id),
            who(lookup.dependent.uid)
        ),
        Call::Reread(write) => format!("get {} afresh", address(&write.id)),
        Call::ReadOwner(_) => "get A".to_owned(),
        Call::List(census, left, _) => {
            let subjects = list(census.subjects().copied().map(who), "");
            match left {
                None => format!("list the dependents of {subjects}"),
                Some(_) => format!("list another kind, for the dependents of {subjects}"),
            }
        }
        Call::Write(request, write) => {
            self::request(request, &who(write.id.uid), write.object.policy)
        }
        Call::Adopt(request) => {
            self::request(request, letter(request.name), Propagation::Background)
        }
    }
}

fn request(request: &Request, object: &str, finalizer: Propagation) -> String {
    let what = match &request.edit {
        Edit::Delete(how) => format!("delete {object} {}", policy(*how)),
        Edit::Owners(references) => format!("patch {object} so that it {}", owners(references)),
        Edit::Finalizers(..) if finalizer == Propagation::Orphan => {
            format!("remove the finalizer orphan from {object}")
        }
        Edit::Finalizers(..) => format!("remove the finalizer foregroundDeletion from {object}"),
    };
    match (&request.preconditions.uid, &request.preconditions.version) {
        (_, Some(_)) => format!("{what}, if it is unchanged"),
        (Some(_), None) => format!("{what}, if it has the same UID"),
        (None, None) => format!("{what}, by name"),
    }
}

pub(super) fn reply(reply: &Reply) -> String {
    match reply {
        Reply::Found(None) => "not found".to_owned(),
        Reply::Found(Some(it)) if !it.deleting => format!("here is {}", who(it.body.uid)),
        Reply::Found(Some(it)) => format!("{} {}still exists", who(it.body.uid), condition(it)),
        Reply::Listed(objects, _) => list(objects.iter().map(|it| who(it.body.uid)), "none"),
        Reply::Discovered(_) => "here they are".to_owned(),
        Reply::Done => "done".to_owned(),
        Reply::Refused(ErrorKind::NotServed) => "refused, since a kind cannot be read".to_owned(),
        Reply::Refused(_) => "refused, since it has changed, or is gone".to_owned(),
    }
}
