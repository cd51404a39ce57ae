use std::marker::PhantomData;

use super::{Op, Payload, version_of};
use crate::Version;
use crate::backend::ErrorKind;
use crate::machine::{Machine, Time, Visit};

/// After so many watches stall at one version, only a list can get past what they stall on.
const MOST_STALLS: u8 = 3;

/// Lists, watches and backs off, with one request under way at a time.
///
/// `V` is an object, `R` the report of one that cannot be read, and `T` a continue token. Give it
/// [`Input::Ready`] first, and then whatever comes of its last [`Request`].
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Reflector<V, R, T> {
    pub(in crate::informer) position: Position<T>,
    streaming: Streaming,
    payloads: PhantomData<fn(V, R)>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::informer) enum Position<T> {
    /// In a streaming list. If it breaks off, the next list is paged.
    Streaming,
    /// In a paged list, at its start or after a token. `again` if the last one lost its place.
    Paging { after: Option<T>, again: bool },
    /// Two paged lists have lost their place, as all do whose pages outlast the server's history
    /// (kubernetes#98541). If one reply is too much for the server too, the next list is streamed.
    Unpaged,
    /// Everything up to the cursor has been received, and so many watches have stalled there.
    Watching { cursor: Version, stalls: u8 },
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
enum Streaming {
    Preferred,
    LastResort,
    Refused,
}

#[derive(Clone, Debug)]
pub enum Input<V, R, T> {
    /// The start, or the end of a back-off.
    Ready,
    Page {
        items: Vec<Result<V, R>>,
        version: Version,
        next: Option<T>,
    },
    Applied(Result<V, R>),
    Deleted(Result<V, R>),
    Bookmark(Version),
    ListEnd(Version),
    /// The server ended the watch.
    Ended {
        at_once: bool,
    },
    /// The watch opened, and then failed in a way that may pass, or may be due to its next event.
    Stalled,
    /// The list or the watch failed otherwise, or passed its deadline.
    Failed(ErrorKind),
}

#[derive(Clone, Debug)]
pub enum Effect<V, R, T> {
    Push(Op<V, R>),
    /// Drop the request that is under way, and make this one.
    Request(Request<T>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Request<T> {
    /// A page of a consistent list.
    List(Option<T>),
    /// A consistent list in one reply.
    ListUnpaged,
    /// The changes after a version, or with `None` a streaming list.
    Watch(Option<Version>),
    /// Report the failure, wait, and say [`Input::Ready`].
    BackOff,
}

impl<T> Position<T> {
    const FIRST_PAGE: Self = Self::Paging {
        after: None,
        again: false,
    };

    fn start(streaming: Streaming) -> Self {
        match streaming {
            Streaming::Preferred => Self::Streaming,
            Streaming::LastResort | Streaming::Refused => Self::FIRST_PAGE,
        }
    }
}

impl<V: Payload, R: Payload, T: Clone> Reflector<V, R, T> {
    pub fn new(prefers_streaming: bool) -> Self {
        let streaming = match prefers_streaming {
            true => Streaming::Preferred,
            false => Streaming::LastResort,
        };
        Self {
            position: Position::start(streaming),
            streaming,
            payloads: PhantomData,
        }
    }

    fn resume(&self, effects: &mut Vec<Effect<V, R, T>>) {
        let request = match &self.position {
            Position::Streaming => Request::Watch(None),
            Position::Paging { after, .. } => Request::List(after.clone()),
            Position::Unpaged => Request::ListUnpaged,
            Position::Watching { cursor, .. } => Request::Watch(Some(cursor.clone())),
        };
        if let Request::Watch(None) | Request::List(None) | Request::ListUnpaged = request {
            effects.push(Effect::Push(Op::BeginList));
        }
        effects.push(Effect::Request(request));
    }

    fn end_list(&mut self, cursor: Version, effects: &mut Vec<Effect<V, R, T>>) {
        effects.push(Effect::Push(Op::EndList));
        effects.push(Effect::Push(Op::Reach(cursor.clone())));
        self.position = Position::Watching { cursor, stalls: 0 };
    }

    /// A streaming list sends its objects in no order of version, so they move no cursor.
    fn advance(&mut self, version: Version, effects: &mut Vec<Effect<V, R, T>>) {
        if let Position::Watching { cursor, stalls } = &mut self.position
            && *cursor != version
        {
            (*cursor, *stalls) = (version.clone(), 0);
            effects.push(Effect::Push(Op::Reach(version)));
        }
    }

    fn stall(&mut self, effects: &mut Vec<Effect<V, R, T>>) {
        if let Position::Watching { stalls, .. } = &mut self.position {
            *stalls += 1;
            if *stalls == MOST_STALLS {
                self.position = Position::start(self.streaming);
                return effects.push(Effect::Request(Request::BackOff));
            }
        }
        self.fail(ErrorKind::Unknown, effects);
    }

    fn fail(&mut self, kind: ErrorKind, effects: &mut Vec<Effect<V, R, T>>) {
        use ErrorKind::{Expired, Invalid, Unavailable, Undecodable, Unknown};

        self.position = match (&self.position, kind) {
            (Position::Streaming, Invalid) => {
                (self.position, self.streaming) = (Position::FIRST_PAGE, Streaming::Refused);
                return self.resume(effects);
            }
            (Position::Unpaged, Unavailable | Unknown | Undecodable)
                if self.streaming != Streaming::Refused =>
            {
                Position::Streaming
            }
            (Position::Streaming | Position::Unpaged, _) => Position::FIRST_PAGE,
            (position, Unavailable | Unknown) => position.clone(),
            (Position::Paging { after, again }, Expired | Undecodable) if after.is_some() => {
                match again {
                    true => Position::Unpaged,
                    false => Position::Paging {
                        after: None,
                        again: true,
                    },
                }
            }
            (Position::Paging { .. }, _) => Position::FIRST_PAGE,
            (Position::Watching { .. }, _) => Position::start(self.streaming),
        };
        effects.push(Effect::Request(Request::BackOff));
    }
}

impl<V: Payload, R: Payload, T: Clone> Machine for Reflector<V, R, T> {
    type Input = Input<V, R, T>;
    type Effect = Effect<V, R, T>;

    fn handle(&mut self, _: Time, input: Self::Input, effects: &mut Vec<Self::Effect>) {
        match input {
            Input::Page {
                items,
                version,
                next,
            } => {
                effects.extend(items.into_iter().map(Op::Apply).map(Effect::Push));
                let again = matches!(self.position, Position::Paging { again: true, .. });
                match next {
                    None => self.end_list(version, effects),
                    after => self.position = Position::Paging { after, again },
                }
                self.resume(effects);
            }
            Input::Applied(item) => {
                let version = version_of(&item);
                effects.push(Effect::Push(Op::Apply(item)));
                self.advance(version, effects);
            }
            Input::Deleted(item) => {
                let version = version_of(&item);
                effects.push(Effect::Push(Op::Delete(item)));
                self.advance(version, effects);
            }
            Input::Bookmark(version) => self.advance(version, effects),
            Input::ListEnd(version) => self.end_list(version, effects),
            // A server may take a streaming list for a plain watch, and never mark its end.
            Input::Ended { .. } if matches!(self.position, Position::Streaming) => {
                self.fail(ErrorKind::Invalid, effects);
            }
            Input::Ready | Input::Ended { at_once: false } => self.resume(effects),
            Input::Stalled | Input::Ended { at_once: true } => self.stall(effects),
            Input::Failed(kind) => self.fail(kind, effects),
        }
    }
}
