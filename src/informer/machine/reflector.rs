use std::marker::PhantomData;

use super::{Op, Payload};
use crate::Version;
use crate::backend::ErrorKind;
use crate::machine::{Machine, Time};

/// Lists, watches and backs off, with one request under way at a time.
///
/// `V` is an object, `R` the report of one that cannot be read, and `T` a continue token. Give it
/// [`Input::Ready`] first, and then whatever comes of its last [`Request`].
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Reflector<V, R, T> {
    pub(in crate::informer) position: Position<T>,
    may_stream: bool,
    payloads: PhantomData<fn(V, R)>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(in crate::informer) enum Position<T> {
    /// In a streaming list. If it breaks off, the next list is paged.
    Streaming,
    /// In a paged list, at its start or after a token.
    Paging(Option<T>),
    /// Everything up to this version has been received.
    Watching(Version),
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
    Ended,
    /// The list or the watch failed, or passed its deadline.
    Failed(ErrorKind),
}

#[derive(Clone, Debug)]
pub enum Effect<V, R, T> {
    Push(Op<V, R>),
    /// Drop the request that is under way, and make this one.
    Request(Request<T>),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Request<T> {
    /// A page of a consistent list.
    List(Option<T>),
    /// The changes after a version, or with `None` a streaming list.
    Watch(Option<Version>),
    /// Report the failure, wait, and say [`Input::Ready`].
    BackOff,
}

impl<V: Payload, R: Payload, T: Clone> Reflector<V, R, T> {
    pub fn new(may_stream: bool) -> Self {
        Self {
            position: Self::start(may_stream),
            may_stream,
            payloads: PhantomData,
        }
    }

    fn start(may_stream: bool) -> Position<T> {
        if may_stream {
            Position::Streaming
        } else {
            Position::Paging(None)
        }
    }

    fn resume(&self, effects: &mut Vec<Effect<V, R, T>>) {
        if let Position::Streaming | Position::Paging(None) = self.position {
            effects.push(Effect::Push(Op::BeginList));
        }
        effects.push(Effect::Request(match &self.position {
            Position::Streaming => Request::Watch(None),
            Position::Paging(after) => Request::List(after.clone()),
            Position::Watching(cursor) => Request::Watch(Some(cursor.clone())),
        }));
    }

    fn end_list(&mut self, version: Version, effects: &mut Vec<Effect<V, R, T>>) {
        self.position = Position::Watching(version.clone());
        effects.push(Effect::Push(Op::EndList));
        effects.push(Effect::Push(Op::Reach(version)));
    }

    /// A streaming list sends its objects in no order of version, so they move no cursor.
    fn advance(&mut self, version: Version, effects: &mut Vec<Effect<V, R, T>>) {
        if let Position::Watching(cursor) = &mut self.position {
            cursor.clone_from(&version);
            effects.push(Effect::Push(Op::Reach(version)));
        }
    }

    fn fail(&mut self, kind: ErrorKind, effects: &mut Vec<Effect<V, R, T>>) {
        match (&self.position, kind) {
            (Position::Streaming, ErrorKind::Invalid) => {
                self.may_stream = false;
                self.position = Position::Paging(None);
                return self.resume(effects);
            }
            (Position::Streaming, _) => self.position = Position::Paging(None),
            (_, ErrorKind::Unavailable | ErrorKind::Unknown) => {}
            (Position::Paging(_), _) => self.position = Position::Paging(None),
            (Position::Watching(_), _) => self.position = Self::start(self.may_stream),
        }
        effects.push(Effect::Request(Request::BackOff));
    }
}

impl<V: Payload, R: Payload, T: Clone> Machine for Reflector<V, R, T> {
    type Input = Input<V, R, T>;
    type Effect = Effect<V, R, T>;

    fn handle(&mut self, _: Time, input: Self::Input, effects: &mut Vec<Self::Effect>) {
        let version_of = |item: &Result<V, R>| item.as_ref().map_or_else(R::version, V::version);
        match input {
            Input::Ready => self.resume(effects),
            Input::Page {
                items,
                version,
                next,
            } => {
                effects.extend(items.into_iter().map(Op::Apply).map(Effect::Push));
                match next {
                    Some(token) => self.position = Position::Paging(Some(token)),
                    None => self.end_list(version, effects),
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
            Input::Ended => match self.position {
                // A server may take a streaming list for a plain watch, and never mark its end.
                Position::Streaming => self.fail(ErrorKind::Invalid, effects),
                Position::Paging(_) | Position::Watching(_) => self.resume(effects),
            },
            Input::Failed(kind) => self.fail(kind, effects),
        }
    }
}
