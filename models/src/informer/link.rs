//! Lists and watches, between the API server and the reflector.

use std::fmt;
use std::ops::Bound;

use tenure::Version;
use tenure::backend::ErrorKind;
use tenure::backend::server::Refusal;
use tenure::informer::machine::Effect;
use tenure::machine::{Failure, Machine, Visit, Visitor};

use super::object::{Input, Object, Quality, Request, Server, Token, in_words, number};
use super::pipeline::Pipeline;
use super::scenario::{INFORMER, Informer, SERVER, State, Step};
use super::setup::{Trouble, Weakness};
use super::spec::{LIST_BREAKS, NO_WASTE, RESUMED, STREAMED, WHOLE_LISTS};
use crate::{NOW, Steps, World};

/// The server's end of the watch.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Watch {
    Closed,
    /// It is sending a streaming list.
    Listing(Token),
    /// It has sent every change up to this version.
    Open(Version),
    /// Nothing more will arrive. It holds the request that would carry on from here.
    Dead(Request),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) enum Answer {
    Page(Option<Object>, Version, Option<Token>),
    Streaming(Token),
    Refused(ErrorKind),
}

impl Watch {
    fn continuation(&self) -> Request {
        match self {
            Self::Open(cursor) => Request::Watch(Some(cursor.clone())),
            Self::Dead(request) => request.clone(),
            Self::Listing(_) | Self::Closed => Request::Watch(None),
        }
    }
}

fn kind_of(refusal: Refusal) -> ErrorKind {
    match refusal {
        Refusal::VersionTooLarge => ErrorKind::VersionTooLarge,
        _ => ErrorKind::Expired,
    }
}

fn status(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::Expired => "410 Gone",
        ErrorKind::VersionTooLarge => "the version is too large",
        ErrorKind::Forbidden => "403 Forbidden",
        _ => "it has no streaming lists",
    }
}

/// The object at a token, and the token of the one after it.
fn page(server: &Server, at: &Token) -> Result<(Option<Object>, Option<Token>), Refusal> {
    let mut objects = (server.list(&at.version, Bound::Included(&at.from))?).map(Object::read);
    let token = |next: Object| Token {
        version: at.version.clone(),
        from: next.key,
    };
    Ok((objects.next(), objects.next().map(token)))
}

impl<P: Pipeline> Informer<P> {
    pub(super) fn watch_steps(&self, state: &State<P>, steps: &mut Steps<Step>) {
        match &state.watch {
            Watch::Closed => return,
            Watch::Dead(_) if self.setup.has(Weakness::NoDeadline) => return,
            Watch::Dead(_) => return steps.fair(Step::Deadline),
            Watch::Listing(_) => steps.fair(Step::Receive),
            Watch::Open(cursor) => {
                if *cursor != state.server.version() {
                    steps.fair(Step::Receive);
                    if self.setup.has(Weakness::LossyWatch) {
                        steps.fault(Step::LoseEvent);
                    }
                }
                if self.setup.troubles.contains(&Trouble::Cut) {
                    steps.free(Step::End);
                }
            }
        }
        if self.setup.streaming {
            steps.free(Step::Bookmark);
        }
    }

    /// Answers a list from the moment `behind` changes ago.
    pub(super) fn answer(&self, state: &State<P>, call: &Request, behind: usize) -> Answer {
        let server = &state.server;
        let moment = server.history().iter().nth_back(behind);
        let version = moment.map_or_else(|| server.version(), |change| change.version.clone());
        let mut at = Token { version, from: 0 };
        match call {
            Request::List(None) => {}
            Request::List(Some(token))
                if self.setup.has(Weakness::ReplacementToken) && page(server, token).is_err() =>
            {
                at.from = token.from;
            }
            Request::List(Some(token)) => at = token.clone(),
            _ if state.server_streams => return Answer::Streaming(at),
            _ => return Answer::Refused(ErrorKind::Invalid),
        }
        match page(server, &at) {
            Ok((object, next)) => Answer::Page(object, at.version, next),
            Err(refusal) => Answer::Refused(kind_of(refusal)),
        }
    }

    pub(super) fn receive_answer(
        &self,
        world: &mut World<Self>,
        call: Request,
        outcome: Result<Answer, Failure>,
    ) {
        match outcome {
            Ok(Answer::Streaming(token)) => world.state.watch = Watch::Listing(token),
            Ok(Answer::Page(object, version, next)) => {
                self.receive_page(world, object, version, next);
            }
            Ok(Answer::Refused(ErrorKind::Invalid)) if self.setup.has(Weakness::NoFallback) => {
                world.send(INFORMER, call);
            }
            Ok(Answer::Refused(kind)) => self.fail(world, &call, kind),
            Err(Failure::Rejected) => self.fail(world, &call, ErrorKind::Unavailable),
            Err(Failure::Unknown) => self.fail(world, &call, ErrorKind::Unknown),
        }
    }

    fn receive_page(
        &self,
        world: &mut World<Self>,
        mut object: Option<Object>,
        mut version: Version,
        next: Option<Token>,
    ) {
        if next.is_none() {
            Self::note_whole_list(&mut world.state, &version);
        }
        if self.setup.has(Weakness::SkipUndecodable) {
            object.take_if(|it| it.quality == Quality::FailsDecoder);
        }
        if let Some(object) = object {
            world.state.record.receive(object, false);
            if self.setup.has(Weakness::ResumeFromItem) {
                version = Version::from_number(object.version.into());
            }
        }
        let is_whole = next.is_none();
        let input = Input::Page {
            items: object.map(Object::decode).into_iter().collect(),
            version,
            next,
        };
        if is_whole {
            self.feed(world, input);
        } else {
            self.feed_harmless(world, input);
        }
    }

    fn note_whole_list(state: &mut State<P>, version: &Version) {
        let listed = (state.server.list(version, Bound::Unbounded).into_iter()).flatten();
        let readable = listed.map(Object::read).filter(|it| it.is_sound());
        (state.record.first_list).get_or_insert_with(|| readable.collect());
        state.restored = false;
    }

    pub(super) fn receive_event(&self, world: &mut World<Self>) {
        let outcome = match world.state.watch.clone() {
            Watch::Listing(token) => self.receive_listed(world, token),
            Watch::Open(cursor) => self.receive_change(world, &cursor),
            Watch::Closed | Watch::Dead(_) => Ok(()),
        };
        if let Err(refusal) = outcome {
            self.refuse_watch(world, kind_of(refusal));
        }
    }

    fn receive_listed(&self, world: &mut World<Self>, mut at: Token) -> Result<(), Refusal> {
        let Some(object) = page(&world.state.server, &at)?.0 else {
            world.say(SERVER, |_| "marks the end of the streaming list");
            world.mark(STREAMED);
            Self::note_whole_list(&mut world.state, &at.version);
            world.state.watch = Watch::Open(at.version.clone());
            self.feed(world, Input::ListEnd(at.version));
            return Ok(());
        };
        world.say(SERVER, |_| format!("streams {object}"));
        at.from = object.key + 1;
        world.state.watch = Watch::Listing(at);
        world.state.record.receive(object, false);
        self.feed_harmless(world, Input::Applied(object.decode()));
        Ok(())
    }

    fn receive_change(&self, world: &mut World<Self>, cursor: &Version) -> Result<(), Refusal> {
        let Some(change) = world.state.server.changes_after(cursor)?.next().cloned() else {
            return Ok(());
        };
        let is_delete = change.after.is_none();
        let stored = (change.after.or(change.before)).expect("a change has an object");
        let mut object = Object::read((&change.key, &stored));
        object.version = number(&change.version);
        world.state.watch = Watch::Open(change.version);
        world.state.record.receive(object, is_delete);
        let (what, input) = if is_delete {
            ("the delete of ", Input::Deleted(object.decode()))
        } else {
            ("", Input::Applied(object.decode()))
        };
        world.say(INFORMER, |_| format!("'s watch brings {what}{object}"));
        self.feed(world, input);
        Ok(())
    }

    pub(super) fn lose_event(world: &mut World<Self>) {
        let state = &mut world.state;
        if let Watch::Open(cursor) = &mut state.watch
            && let Ok(mut changes) = state.server.changes_after(cursor)
            && let Some(change) = changes.next()
        {
            *cursor = change.version.clone();
        }
        world.say(SERVER, |_| "leaves the next change out of the watch");
    }

    pub(super) fn receive_bookmark(&self, world: &mut World<Self>) {
        let input = match world.state.watch.clone() {
            Watch::Listing(at) if self.setup.has(Weakness::AnyBookmarkEndsList) => {
                Input::ListEnd(at.version)
            }
            Watch::Listing(Token { version, .. }) | Watch::Open(version) => {
                Input::Bookmark(version)
            }
            Watch::Closed | Watch::Dead(_) => return,
        };
        world.say(SERVER, |_| "sends a plain bookmark");
        self.feed_harmless(world, input);
    }

    pub(super) fn end_watch(&self, world: &mut World<Self>) {
        world.say(SERVER, |_| "ends the watch");
        let continuation = world.state.watch.continuation();
        let (_, next) = self.feed_harmless(world, Input::Ended);
        let expected = match continuation {
            Request::Watch(None) => Request::List(None),
            continuation => continuation,
        };
        if next != Some(expected) {
            world.mark(NO_WASTE);
        }
    }

    pub(super) fn pass_deadline(&self, world: &mut World<Self>) {
        world.say(INFORMER, |_| "gives up on the silent watch");
        self.fail(world, &world.state.watch.continuation(), ErrorKind::Unknown);
    }

    pub(super) fn break_watch(&self, world: &mut World<Self>, trouble: Trouble) {
        let continuation = world.state.watch.continuation();
        match trouble {
            Trouble::DeadConnection => {
                world.say(INFORMER, |_| "'s connection dies without a word");
                world.state.watch = Watch::Dead(continuation);
            }
            Trouble::Denial => self.refuse_watch(world, ErrorKind::Forbidden),
            Trouble::EarlyEnd => self.end_watch(world),
            _ => {
                world.say(INFORMER, |_| "'s watch breaks");
                self.fail(world, &continuation, ErrorKind::Unavailable);
            }
        }
    }

    fn refuse_watch(&self, world: &mut World<Self>, kind: ErrorKind) {
        world.say(SERVER, |_| format!("fails the watch: {}", status(kind)));
        self.fail(world, &world.state.watch.continuation(), kind);
    }

    /// Tells the reflector of a failure. `continuation` would carry on where that struck.
    fn fail(&self, world: &mut World<Self>, continuation: &Request, kind: ErrorKind) {
        let input = match (self.setup.weakness, kind, continuation) {
            (Some(Weakness::ExpiryIsPassing), ErrorKind::Expired, _)
            | (Some(Weakness::TooLargeIsPassing), ErrorKind::VersionTooLarge, _) => {
                Input::Failed(ErrorKind::Unavailable)
            }
            (Some(Weakness::BrokenListIsWhole), _, Request::List(Some(token))) => Input::Page {
                items: Vec::new(),
                version: token.version.clone(),
                next: None,
            },
            _ => Input::Failed(kind),
        };
        let is_streaming = *continuation == Request::Watch(None);
        if matches!(continuation, Request::List(Some(_))) || is_streaming {
            world.mark(LIST_BREAKS);
        }
        let is_refusal = kind == ErrorKind::Invalid;
        world.state.record.streaming_refused |= is_refusal;
        let (backed_off, next) = self.feed_harmless(world, input);
        let is_passing = matches!(kind, ErrorKind::Unavailable | ErrorKind::Unknown);
        if is_passing && !is_streaming {
            let resumed = next.as_ref() == Some(continuation);
            world.mark(if resumed { RESUMED } else { NO_WASTE });
        }
        if backed_off == is_refusal {
            world.mark(NO_WASTE);
        }
    }

    /// As [`Self::feed`], for an input that is neither a delete nor the end of a whole list.
    fn feed_harmless(&self, world: &mut World<Self>, input: Input) -> (bool, Option<Request>) {
        let before = world.state.pipeline.outlook(&world.state.store);
        let outcome = self.feed(world, input);
        let after = world.state.pipeline.outlook(&world.state.store);
        if (before.objects.iter()).any(|it| after.objects.get(it).is_none()) {
            world.mark(WHOLE_LISTS);
        }
        outcome
    }

    /// Does what the driver does with an input. Returns whether the reflector backed off, and its
    /// next request. A back-off ends at once, since the next answer may take any time.
    pub(super) fn feed(&self, world: &mut World<Self>, input: Input) -> (bool, Option<Request>) {
        let mut next = Self::handle(&mut world.state, input);
        let backed_off = next == Some(Request::BackOff);
        if backed_off {
            world.state.watch = Watch::Closed;
            next = Self::handle(&mut world.state, Input::Ready);
        }
        match next.clone() {
            None | Some(Request::BackOff) => {}
            Some(Request::Watch(Some(cursor))) => {
                world.say(INFORMER, |_| format!("watches from version {cursor}"));
                world.state.watch = Watch::Open(cursor);
            }
            Some(call) => {
                if call == Request::Watch(None) && world.state.record.streaming_refused {
                    world.mark(NO_WASTE);
                }
                world.state.watch = Watch::Closed;
                world.send(INFORMER, call);
            }
        }
        (backed_off, next)
    }

    fn handle(state: &mut State<P>, input: Input) -> Option<Request> {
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
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Page(object, version, next) => {
                let rest = next.as_ref().map_or("that is all", |_| "there is more");
                write!(f, "{}; as of version {version}, {rest}", in_words(*object))
            }
            Self::Streaming(at) => write!(f, "it will, as of version {}", at.version),
            Self::Refused(kind) => f.write_str(status(*kind)),
        }
    }
}

impl Visit for Watch {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Closed => {}
            Self::Listing(token) => token.visit(visitor),
            Self::Open(cursor) => cursor.visit(visitor),
            Self::Dead(request) => request.visit(visitor),
        }
    }
}

/// Lists are answered promptly, so no state holds an answer.
impl Visit for Answer {
    fn visit(&mut self, _: &mut dyn Visitor) {}
}
