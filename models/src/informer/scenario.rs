//! The informer's world: its state, and everything that can happen in it.

use smallvec::SmallVec;
use tenure::Version;
use tenure::backend::{Preconditions, Propagation};
use tenure::machine::{Failure, Series, Time, Visit, Visitor};

use super::link::{Answer, Watch};
use super::object::{
    Contents, Input, Object, Op, Quality, Queue, Reflector, Request, Server, Store, in_words, name,
};
use super::observer::{Record, Subscriber};
use super::pipeline::Pipeline;
use super::setup::{Pace, Setup, Trouble, Weakness};
use super::spec;
use crate::{Actor, Bounds, Flight, Property, Route, Scenario, Steps, Way, World};

pub(super) const INFORMER: Actor = Actor::new(0, "the informer");
pub(super) const SERVER: &str = "the API server";

pub(super) struct Informer<P> {
    pub(super) setup: Setup,
    pub(super) pipeline: P,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct State<P> {
    pub(super) server: Server,
    pub(super) server_streams: bool,
    /// What a restore would bring back.
    pub(super) backup: Option<Server>,
    /// There was a restore, and no whole list since.
    pub(super) restored: bool,
    pub(super) watch: Watch,
    pub(super) reflector: Reflector,
    pub(super) pipeline: P,
    pub(super) store: Store,
    pub(super) subscribers: SmallVec<[Subscriber; 2]>,
    pub(super) record: Record,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Step {
    /// The user creates or updates the object of this key.
    Write(u8, Quality),
    Delete(u8),
    Recreate(u8),
    /// The watch brings its next event, or its error.
    Receive,
    Bookmark,
    /// The server ends the watch at its timeout.
    End,
    /// The client's own deadline passes.
    Deadline,
    LoseEvent,
    Trouble(Trouble),
    /// The oldest delta goes from the queue to the store.
    Work,
    Join(usize),
    Read(usize),
}

impl Informer<Queue> {
    /// The production machines.
    pub(super) fn ours(setup: Setup) -> Self {
        let pipeline = Queue::default();
        Self { setup, pipeline }
    }
}

impl<P: Pipeline> Informer<P> {
    fn user_steps(&self, state: &State<P>, steps: &mut Steps<Step>) {
        if state.restored && !self.setup.has(Weakness::UnnoticedRestore) {
            return;
        }
        for key in 0..self.setup.keys {
            steps.user(Step::Write(key, Quality::Sound));
            if self.setup.unreadable {
                steps.user(Step::Write(key, Quality::FailsDecoder));
                steps.user(Step::Write(key, Quality::FailsTransform));
            }
            if state.server.get(&key).is_some() {
                steps.user(Step::Delete(key));
                steps.user(Step::Recreate(key));
            }
        }
    }

    fn write(world: &mut World<Self>, key: u8, quality: Quality) {
        let (server, contents) = (&mut world.state.server, Contents::new(quality));
        let (verb, written) = match server.get(&key) {
            None => ("creates", server.create(key, contents)),
            Some(_) => {
                let edit = |body: &mut Contents| *body = contents;
                (
                    "updates",
                    server.update(&key, &Preconditions::default(), edit),
                )
            }
        };
        let written = written.map(|stored| Object::read((&key, &stored)));
        world.say("a user", |_| format!("{verb} {}", in_words(written)));
    }

    fn delete(world: &mut World<Self>, key: u8) {
        let any = Preconditions::default();
        let _ = (world.state.server).delete(&key, &any, Propagation::Unspecified);
        world.say("a user", |_| format!("deletes {}", name(key)));
    }

    fn suffer(&self, world: &mut World<Self>, trouble: Trouble) {
        match trouble {
            Trouble::Compaction => {
                world.state.server.compact_oldest(usize::MAX);
                world.say(SERVER, |_| "compacts its history");
            }
            Trouble::Restore => {
                let state = &mut world.state;
                state.server = state.backup.take().expect("a restore needs a backup");
                state.restored = true;
                world.say(SERVER, |state| {
                    format!("is restored to version {}", state.server.version())
                });
            }
            Trouble::Resync => {
                world.say(INFORMER, |_| "resyncs");
                let state = &mut world.state;
                state.record.resynced = true;
                state.pipeline.receive(Op::Resync, &state.store);
                let mut twice = state.pipeline.clone();
                twice.receive(Op::Resync, &state.store);
                if twice != state.pipeline {
                    world.mark(spec::NO_WASTE);
                }
            }
            Trouble::Cut | Trouble::DeadConnection | Trouble::Denial | Trouble::EarlyEnd => {
                self.break_watch(world, trouble);
            }
        }
    }
}

impl<P: Pipeline> Scenario for Informer<P> {
    type State = State<P>;
    type Call = Request;
    type Reply = Answer;
    type Step = Step;

    fn bounds(&self) -> Bounds {
        self.setup.bounds()
    }

    fn properties(&self) -> Vec<Property<Self>> {
        spec::properties(&self.setup)
    }

    fn actors(&self) -> Vec<Actor> {
        vec![INFORMER]
    }

    /// The server starts with one object or with two.
    fn initial(&self) -> Vec<State<P>> {
        let setup = &self.setup;
        let subscriber = |pace: &Pace| {
            let mut subscriber = Subscriber::default();
            subscriber.backlog = (*pace != Pace::Late).then(|| Store::default().replay());
            subscriber
        };
        let (mut server, mut states) = (Server::default(), Vec::new());
        for key in 0..2 {
            let _ = server.create(key, Contents::new(Quality::Sound));
            for server_streams in [false, true]
                .into_iter()
                .filter(|it| setup.streaming || !it)
            {
                states.push(State {
                    server: server.clone(),
                    server_streams,
                    backup: (setup.troubles.contains(&Trouble::Restore)).then(|| server.clone()),
                    restored: false,
                    watch: Watch::Closed,
                    reflector: Reflector::new(setup.streaming),
                    pipeline: self.pipeline.clone(),
                    store: Store::default(),
                    subscribers: setup.subscribers.iter().map(subscriber).collect(),
                    record: Record::default(),
                });
            }
        }
        states
    }

    fn start(&self, world: &mut World<Self>, _: Actor) {
        self.feed(world, Input::Ready);
        self.hurry(world);
    }

    /// An informer keeps nothing, so one that restarts is a new one, with new subscribers.
    fn crash(&self, _: &mut World<Self>, _: Actor) {}

    fn steps(&self, world: &World<Self>, steps: &mut Steps<Step>) {
        let state = &world.state;
        self.watch_steps(state, steps);
        if state.pipeline.has_work() {
            steps.fair(Step::Work);
        }
        for (index, subscriber) in state.subscribers.iter().enumerate() {
            match &subscriber.backlog {
                None => steps.free(Step::Join(index)),
                Some(backlog) if backlog.clone().pop().is_some() => steps.fair(Step::Read(index)),
                Some(_) => {}
            }
        }
        self.user_steps(state, steps);
        for &trouble in self.setup.troubles {
            let possible = match trouble {
                Trouble::Compaction => !state.server.history().is_empty(),
                Trouble::Restore => state.backup.is_some(),
                Trouble::Resync => true,
                Trouble::EarlyEnd => matches!(state.watch, Watch::Listing(_)),
                Trouble::Cut | Trouble::Denial | Trouble::DeadConnection => {
                    matches!(state.watch, Watch::Listing(_) | Watch::Open(_))
                }
            };
            if possible {
                steps.fault(Step::Trouble(trouble));
            }
        }
    }

    fn take(&self, world: &mut World<Self>, step: Step) {
        match step {
            Step::Write(key, quality) => Self::write(world, key, quality),
            Step::Delete(key) => Self::delete(world, key),
            Step::Recreate(key) => {
                Self::delete(world, key);
                Self::write(world, key, Quality::Sound);
            }
            Step::Receive => self.receive_event(world),
            Step::Bookmark => self.receive_bookmark(world),
            Step::End => self.end_watch(world),
            Step::Deadline => self.pass_deadline(world),
            Step::LoseEvent => Self::lose_event(world),
            Step::Trouble(trouble) => self.suffer(world, trouble),
            Step::Work => self.work(world),
            Step::Join(index) => self.join(world, index),
            Step::Read(index) => drop(self.read(world, index)),
        }
        self.hurry(world);
    }

    fn route(&self, _: &Request) -> Route {
        Route::read(SERVER).prompt()
    }

    fn ways(&self, world: &World<Self>, flight: &Flight<Self>, ways: &mut Steps<Way>) {
        ways.fair(0);
        if self.setup.has(Weakness::ListAtZero) && *flight.call() == Request::List(None) {
            (1..world.state.server.history().len() as Way).for_each(|behind| ways.free(behind));
        }
    }

    fn serve(&self, world: &mut World<Self>, _: Actor, call: &Request, behind: Way) -> Answer {
        self.answer(&world.state, call, behind.into())
    }

    fn receive(
        &self,
        world: &mut World<Self>,
        _: Actor,
        call: Request,
        outcome: Result<Answer, Failure>,
    ) {
        self.receive_answer(world, call, outcome);
        self.hurry(world);
    }

    fn tidy(&self, world: &mut World<Self>) {
        let state = &mut world.state;
        if !self.setup.has(Weakness::ListAtZero) && !self.setup.has(Weakness::ResumeFromItem) {
            let cursors = numbers_in(Series::Version, |visitor| {
                state.reflector.visit(visitor);
                state.watch.visit(visitor);
            });
            let oldest = cursors.into_iter().min().unwrap_or(u64::MAX);
            state.server.compact(&Version::from_number(oldest));
        }
        let uids = numbers_in(Series::Uid, |visitor| {
            state.pipeline.visit(visitor);
            state.store.visit(visitor);
            state.subscribers.visit(visitor);
        });
        (state.record.received).retain(|it| uids.contains(&it.0.uid.into()));
        if let Some(first_list) = &mut state.record.first_list
            && state.subscribers.iter().all(|it| it.synced)
        {
            first_list.clear();
        }
    }

    fn describe_call(&self, call: &Request) -> String {
        match call {
            Request::List(None) => "list".to_owned(),
            Request::List(Some(_)) => "send the next page".to_owned(),
            Request::Watch(_) | Request::BackOff => "stream a list".to_owned(),
        }
    }

    fn describe_reply(&self, _: &Request, answer: &Answer) -> String {
        answer.to_string()
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        let state = &world.state;
        let on_server = in_words(state.server.objects().iter().map(Object::read));
        let in_store = in_words(state.store.objects.iter().copied());
        let mut facts = vec![
            format!("the server has {on_server}"),
            format!("the store has {in_store}"),
        ];
        if !state.store.unreadable.is_empty() {
            let reported = in_words(state.store.unreadable.iter().copied());
            facts.push(format!("the store reports {reported}"));
        }
        for (index, subscriber) in state.subscribers.iter().enumerate() {
            let known = in_words(subscriber.told.into_iter().flatten());
            facts.push(format!("{} knows of {known}", self.subscriber(index)));
        }
        facts
    }
}

/// The numbers of one series in whatever `visit` shows.
fn numbers_in(series: Series, visit: impl FnOnce(&mut dyn Visitor)) -> SmallVec<[u64; 16]> {
    struct Gatherer(Series, SmallVec<[u64; 16]>);

    impl Visitor for Gatherer {
        fn number(&mut self, series: Series, value: &mut u64) {
            self.1.extend((series == self.0).then_some(*value));
        }

        fn counter(&mut self, _: Series, _: &mut u64) {}

        fn cursor(&mut self, _: Series, _: &mut u64) {}

        fn time(&mut self, _: &mut Time) {}
    }

    let mut gatherer = Gatherer(series, SmallVec::new());
    visit(&mut gatherer);
    gatherer.1
}

impl<P: Visit> Visit for State<P> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.server.visit(visitor);
        self.backup.visit(visitor);
        self.watch.visit(visitor);
        self.reflector.visit(visitor);
        self.pipeline.visit(visitor);
        self.store.visit(visitor);
        self.subscribers.visit(visitor);
        self.record.visit(visitor);
    }
}
