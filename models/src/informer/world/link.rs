//! Lists and watches, between the API server and the reflector.

use std::ops::Bound;
use std::time::Duration;

use tenure::Version;
use tenure::backend::server::Refusal;
use tenure::backend::{ErrorKind, Page, WatchEvent, WatchRequest};
use tenure::informer::machine::Effect;
use tenure::informer::machine::wire::{self, Call, Limits};
use tenure::machine::{Failure, Machine, Visit};

use super::object::{Input, OTHER_KIND, Object, Objects, Request, Server, Token, number, payload};
use super::{World, judge, note};
use crate::NOW;
use crate::informer::spec::{Event, Heard, Reaction, Record, State, Trouble};
use crate::informer::words::{INFORMER, SERVER, status};

const LONG: Duration = Duration::from_secs(60);
const LIMITS: Limits = Limits {
    page_size: 1,
    request_timeout: LONG,
    watch_timeout: LONG,
};

/// The ways of listing that work.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Lists {
    /// If not, pages outlast the history, so every token has expired by the time it is used.
    pub paged: bool,
    /// If not, one reply for everything times out.
    pub unpaged: bool,
    /// If not, a streaming list is refused.
    pub streamed: bool,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Ending {
    InternalError,
    BrokenConnection,
    CleanEnd,
}

/// The server's end of the watch.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Watch {
    Closed,
    /// It is sending a streaming list.
    Listing(Token),
    /// It has sent every change up to this version.
    Open(Version),
    /// Nothing more will arrive. It holds the request that would carry on from here.
    Dead(Request),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Answer {
    Page(Objects, Version, Option<Token>),
    Streaming(Token),
    Refused(#[visit(skip)] ErrorKind),
}

impl Watch {
    pub fn carry_on(&self) -> Request {
        match self {
            Self::Open(cursor) => Request::Watch(Some(cursor.clone())),
            Self::Dead(request) => request.clone(),
            Self::Listing(_) | Self::Closed => Request::Watch(None),
        }
    }
}

impl Record {
    fn receive(&mut self, object: Object, is_final: bool) {
        if object.is_sound() {
            self.received.retain(|it| it.0.uid != object.uid);
            self.received.push((object, is_final));
            self.received.sort_by_key(|it| (it.0.key, it.0.version));
        }
    }
}

fn kind_of(refusal: Refusal) -> ErrorKind {
    match refusal {
        Refusal::VersionTooLarge => ErrorKind::VersionTooLarge,
        _ => ErrorKind::Expired,
    }
}

/// The objects of a list from a token on.
pub fn rest(server: &Server, at: &Token) -> Result<Objects, ErrorKind> {
    let objects = server.list(&at.version, Bound::Included(&at.from));
    let ours = objects.map_err(kind_of)?.filter(|it| *it.0 != OTHER_KIND);
    Ok(ours.map(Object::read).collect())
}

/// The change that an open watch sends next, and whether it is a delete.
pub fn next_change(state: &State) -> Result<Option<(Object, bool)>, ErrorKind> {
    let Watch::Open(cursor) = &state.watch else {
        return Ok(None);
    };
    let change = state.server.changes_after(cursor).map_err(kind_of)?.next();
    Ok(change.and_then(|change| {
        let stored = change.after.as_ref().or(change.before.as_ref())?;
        let mut object = Object::read((&change.key, stored));
        object.version = number(&change.version);
        Some((object, change.after.is_none()))
    }))
}

pub fn serve(state: &mut State, request: &Request) -> Answer {
    let start = Token::start(state.server.version());
    let request = match LIMITS.call(request.clone()) {
        Call::List { request, .. } => request,
        _ if state.lists.streamed => return Answer::Streaming(start),
        _ => return Answer::Refused(ErrorKind::Invalid),
    };
    if request.after.is_some() && !state.lists.paged {
        return Answer::Refused(ErrorKind::Expired);
    }
    if request.limit == 0 && !state.lists.unpaged {
        return Answer::Refused(ErrorKind::Unavailable);
    }
    let Token { version, from } = request.after.map_or(start, Token::from);
    let token = |from| Token {
        version: version.clone(),
        from,
    };
    let mut objects = match rest(&state.server, &token(from)) {
        Ok(objects) => objects,
        Err(kind) => return Answer::Refused(kind),
    };
    let limit = request.limit as usize;
    let next = objects
        .get(limit)
        .filter(|_| limit > 0)
        .map(|it| token(it.key));
    match next {
        Some(_) => objects.truncate(limit),
        None => note_whole_list(state, &version),
    }
    Answer::Page(objects, version, next)
}

fn note_whole_list(state: &mut State, version: &Version) {
    let mut listed = rest(&state.server, &Token::start(version.clone())).unwrap_or_default();
    listed.retain(|it| it.is_sound());
    state.record.first_list.get_or_insert(listed);
    (state.record.expiries, state.restored) = (0, false);
}

pub fn receive(world: &mut World, request: Request, reply: Result<Answer, Failure>) {
    let State {
        record, pipeline, ..
    } = &mut world.state;
    let kind = match reply {
        Ok(Answer::Streaming(token)) => return world.state.watch = Watch::Listing(token),
        Ok(Answer::Page(mut objects, version, next)) => {
            objects.iter().for_each(|it| record.receive(*it, false));
            // A source may or may not leave out what is held. Here the first key is always decoded.
            objects.retain(|it| it.key == 0 || !pipeline.confirm(it));
            let heard = match next {
                Some(_) => Heard::PartOfListOrBookmark,
                None => Heard::EndOfList,
            };
            let items = objects.into_iter().map(Object::decode).collect();
            let input = wire::page(Page::new(items, version, next.map(Into::into)), payload);
            return react(
                world,
                &heard,
                input.unwrap_or_else(|it| Input::Failed(it.kind())),
            );
        }
        Ok(Answer::Refused(kind)) => kind,
        Err(Failure::Rejected) => ErrorKind::Unavailable,
        Err(Failure::Unknown) => ErrorKind::Unknown,
    };
    record.expiries = (record.expiries + u8::from(kind == ErrorKind::Expired)).min(2);
    record.streaming_refused |= kind == ErrorKind::Invalid;
    react(world, &Heard::Failure(kind, request), Input::Failed(kind));
}

pub fn receive_event(world: &mut World) {
    let sent = match world.state.watch.clone() {
        Watch::Listing(at) => stream(world, at),
        _ => send_change(world),
    };
    if let Err(kind) = sent {
        fail_watch(world, kind);
    }
}

fn stream(world: &mut World, mut at: Token) -> Result<(), ErrorKind> {
    let Some(&object) = rest(&world.state.server, &at)?.first() else {
        world.say(SERVER, |_| "marks the end of the streaming list");
        note_whole_list(&mut world.state, &at.version);
        world.state.watch = Watch::Open(at.version.clone());
        send(world, &Heard::EndOfList, WatchEvent::ListEnd(at.version));
        return Ok(());
    };
    world.say(SERVER, |_| format!("streams {object}"));
    at.from = object.key + 1;
    world.state.watch = Watch::Listing(at);
    world.state.record.receive(object, false);
    send(
        world,
        &Heard::PartOfListOrBookmark,
        WatchEvent::Applied(object.decode()),
    );
    Ok(())
}

fn send_change(world: &mut World) -> Result<(), ErrorKind> {
    let Some((object, is_delete)) = next_change(&world.state)? else {
        return Ok(());
    };
    let version = Version::from_number(object.version.into());
    if let Some((bad, ending)) = world.state.bad_event.clone()
        && bad == version
    {
        stall(world, ending);
        return Ok(());
    }
    world.state.watch = Watch::Open(version);
    world.state.record.stalls = 0;
    if object.key == OTHER_KIND {
        receive_bookmark(world);
        return Ok(());
    }
    world.state.record.receive(object, is_delete);
    let (what, event) = match is_delete {
        true => ("the delete of ", WatchEvent::Deleted(object.decode())),
        false => ("", WatchEvent::Applied(object.decode())),
    };
    world.say(INFORMER, |_| format!("'s watch brings {what}{object}"));
    send(world, &Heard::Change, event);
    Ok(())
}

fn stall(world: &mut World, ending: Ending) {
    let (what, error, lasted) = match ending {
        Ending::InternalError => ("fails with a 500", Some(ErrorKind::Unavailable), LONG),
        Ending::BrokenConnection => ("breaks", Some(ErrorKind::Unknown), Duration::ZERO),
        Ending::CleanEnd => ("ends", None, Duration::ZERO),
    };
    world.say(INFORMER, |_| format!("'s watch {what} at that event"));
    world.state.record.stalls = (world.state.record.stalls + 1).min(4);
    let heard = Heard::Failure(ErrorKind::Unknown, world.state.watch.carry_on());
    react(world, &heard, LIMITS.closed(error, lasted));
}

pub fn receive_bookmark(world: &mut World) {
    if let Watch::Listing(Token { version, .. }) | Watch::Open(version) = world.state.watch.clone()
    {
        world.say(SERVER, |_| "sends a plain bookmark");
        send(
            world,
            &Heard::PartOfListOrBookmark,
            WatchEvent::Bookmark(version),
        );
    }
}

pub fn end_watch(world: &mut World) {
    world.say(SERVER, |_| "ends the watch");
    let heard = match world.state.watch.carry_on() {
        streaming @ Request::Watch(None) => {
            world.state.record.streaming_refused = true;
            Heard::Failure(ErrorKind::Invalid, streaming)
        }
        carry_on => Heard::Timeout(carry_on),
    };
    react(world, &heard, LIMITS.closed(None, LONG));
}

pub fn pass_deadline(world: &mut World) {
    world.say(INFORMER, |_| "gives up on the silent watch");
    close(world, ErrorKind::Unknown);
}

pub fn suffer(world: &mut World, trouble: Trouble) {
    let next = next_change(&world.state).ok().flatten();
    let next = next.map(|(object, _)| Version::from_number(object.version.into()));
    match (trouble, next) {
        (Trouble::DeadConnection, _) => {
            world.say(INFORMER, |_| "'s connection dies without a word");
            world.state.watch = Watch::Dead(world.state.watch.carry_on());
        }
        (Trouble::Denial, _) => fail_watch(world, ErrorKind::Forbidden),
        (Trouble::EarlyEnd, _) => end_watch(world),
        (Trouble::BadEvent(ending), Some(version)) => {
            world.say(SERVER, |_| {
                format!("cannot send the event of version {version}")
            });
            world.state.bad_event = Some((version, ending));
        }
        (Trouble::LostEvent, Some(version)) => {
            world.say(SERVER, |_| "leaves the next change out of the watch");
            world.state.watch = Watch::Open(version);
        }
        _ => {
            world.say(INFORMER, |_| "'s watch breaks");
            close(world, ErrorKind::Unknown);
        }
    }
}

fn fail_watch(world: &mut World, kind: ErrorKind) {
    world.say(SERVER, |_| format!("fails the watch: {}", status(kind)));
    close(world, kind);
}

/// Fails a watch that has lasted.
fn close(world: &mut World, kind: ErrorKind) {
    let heard = Heard::Failure(kind, world.state.watch.carry_on());
    react(world, &heard, LIMITS.closed(Some(kind), LONG));
}

pub fn send(world: &mut World, heard: &Heard, event: WatchEvent<Object>) {
    let input = wire::event(event, payload);
    react(
        world,
        heard,
        input.unwrap_or_else(|it| Input::Failed(it.kind())),
    );
}

/// Gives the reflector an input, and carries out its effects as the driver does.
pub fn react(world: &mut World, heard: &Heard, input: Input) {
    let state = &mut world.state;
    let before = &state.pipeline.outlook(&state.store);
    let mut next = handle(state, input);
    let backed_off = next == Some(Request::BackOff);
    if backed_off {
        state.watch = Watch::Closed;
        next = handle(state, Input::Ready);
    }
    let event = Event::Reacted(Reaction {
        heard,
        before,
        after: &state.pipeline.outlook(&state.store),
        backed_off,
        next: next.as_ref(),
    });
    note(world, judge(&world.state, &event));
    let Some(next) = next else { return };
    match LIMITS.call(next.clone()) {
        Call::BackOff => {}
        Call::Watch {
            request:
                WatchRequest {
                    after: Some(cursor),
                    ..
                },
            ..
        } => {
            world.say(INFORMER, |_| format!("watches from version {cursor}"));
            world.state.watch = Watch::Open(cursor);
        }
        Call::List { .. } | Call::Watch { .. } => {
            (world.state.watch, world.state.record.stalls) = (Watch::Closed, 0);
            world.send(INFORMER, next);
        }
    }
}

fn handle(state: &mut State, input: Input) -> Option<Request> {
    let (mut effects, mut next) = (Vec::new(), None);
    state.reflector.handle(NOW, input, &mut effects);
    for effect in effects {
        match effect {
            Effect::Push(op) => state.pipeline.receive(op, &state.store),
            Effect::Request(request) => next = Some(request),
        }
    }
    next
}
