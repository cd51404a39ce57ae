//! The sentences of the stories.

use std::fmt;

use tenure::backend::ErrorKind;

use super::spec::{State, Trouble};
use super::world::object::{Notice, Object, Quality, Request, keys};
use super::world::{Answer, Ending, Pace};
use crate::Actor;

pub(super) const INFORMER: Actor = Actor::new(0, "the informer");
pub(super) const SERVER: &str = "the API server";

pub(super) fn name(key: u8) -> char {
    char::from(b'a' + key)
}

/// Such as "a (UID 1, version 2) and b (UID 2, version 3)".
pub(super) fn in_words(objects: impl IntoIterator<Item = Object>) -> String {
    let each: Vec<_> = objects.into_iter().map(|it| it.to_string()).collect();
    if each.is_empty() {
        return "nothing".to_owned();
    }
    each.join(" and ")
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flaw = match self.quality {
            Quality::Sound => "",
            Quality::FailsDecoder => ", undecodable",
            Quality::FailsTransform => ", refused by the transform",
        };
        let Self { uid, version, .. } = self;
        write!(f, "{} (UID {uid}, version {version}{flaw})", name(self.key))
    }
}

pub(super) fn notice(notice: &Notice) -> String {
    let flaw = |object: &Object| match object.transforms {
        0 => ", never transformed",
        1 => "",
        _ => ", transformed twice",
    };
    match notice {
        Notice::Added(new) => format!("added {new}{}", flaw(new)),
        Notice::Updated { old, new } => format!("updated {old} to {new}{}", flaw(new)),
        Notice::Deleted(tombstone) => {
            let how = if tombstone.inferred { ", inferred" } else { "" };
            format!("deleted {}{how}{}", tombstone.last, flaw(&tombstone.last))
        }
        Notice::Synced => "synced".to_owned(),
    }
}

pub(super) fn subscriber(pace: Pace) -> &'static str {
    match pace {
        Pace::Prompt => "the subscriber",
        Pace::Slow => "the slow subscriber",
        Pace::Late => "the late subscriber",
    }
}

pub(super) fn request(request: &Request) -> &'static str {
    match request {
        Request::List(None) => "list",
        Request::List(Some(_)) => "send the next page",
        Request::ListUnpaged => "list in one reply",
        Request::Watch(_) | Request::BackOff => "stream a list",
    }
}

pub(super) fn answer(answer: &Answer) -> String {
    match answer {
        Answer::Page(objects, version, next) => {
            let rest = next.as_ref().map_or("that is all", |_| "there is more");
            format!(
                "{}; as of version {version}, {rest}",
                in_words(objects.clone())
            )
        }
        Answer::Streaming(at) => format!("it will, as of version {}", at.version),
        Answer::Refused(kind) => status(*kind).to_owned(),
    }
}

pub(super) fn status(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Expired => "410 Gone",
        ErrorKind::VersionTooLarge => "the version is too large",
        ErrorKind::Forbidden => "403 Forbidden",
        ErrorKind::Unavailable => "504 Gateway Timeout",
        _ => "it has no streaming lists",
    }
}

pub(super) fn trouble(trouble: &Trouble) -> &'static str {
    match trouble {
        Trouble::Compaction => "compaction",
        Trouble::Cut => "cut link",
        Trouble::DeadConnection => "dead connection",
        Trouble::Denial => "403",
        Trouble::EarlyEnd => "streaming list ended early",
        Trouble::BadEvent(Ending::InternalError) => "an event that always gives a 500",
        Trouble::BadEvent(Ending::BrokenConnection) => "an event that always breaks the link",
        Trouble::BadEvent(Ending::CleanEnd) => "an event that always ends the watch",
        Trouble::Restore => "restore of etcd",
        Trouble::Resync => "resync",
        Trouble::OtherKind => "a write to another kind",
        Trouble::LostEvent => "lost event",
    }
}

pub(super) fn facts(
    State {
        server,
        store,
        subscribers,
        ..
    }: &State,
) -> Vec<String> {
    let on_server = in_words(keys().filter_map(|key| Object::on(server, key)));
    let in_store = in_words(store.objects.iter().copied());
    let mut facts = vec![
        format!("the server has {on_server}"),
        format!("the store has {in_store}"),
    ];
    if !store.unreadable.is_empty() {
        let reported = in_words(store.unreadable.iter().copied());
        facts.push(format!("the store reports {reported}"));
    }
    for it in subscribers {
        let known = in_words(it.told.into_iter().flatten());
        facts.push(format!("{} knows of {known}", subscriber(it.pace)));
    }
    facts
}
