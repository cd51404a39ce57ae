//! Serves requests and outside calls, each with its faults.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::actors::USER;
use super::points::{Arrival, hash};
use super::time::{Deed, When};
use super::{Author, Manner, Run, Stop};
use crate::apiserver::{Reply, Request, Verb, failure};
use crate::simulation::checks::{Breach, IS_SERVED};
use crate::simulation::fault::Fault;
use crate::simulation::outside::{Call, CallError};
use crate::simulation::process::{Message, Replier, streamed, whole};
use crate::simulation::story;

pub(super) enum Ask {
    Request(Box<Request>, Option<Replier>),
    Call(Call),
}

pub(super) struct Waiting {
    pub(super) at: Duration,
    pub(super) who: usize,
    /// Such as "request to get Secret default/a".
    what: String,
    /// The same with no generated or random name.
    steady: String,
    ask: Ask,
}

impl Waiting {
    fn request(&self) -> Option<&Request> {
        match &self.ask {
            Ask::Request(request, _) => Some(request),
            Ask::Call(_) => None,
        }
    }

    fn is_write(&self) -> bool {
        match &self.ask {
            Ask::Request(request, _) => request.verb.is_write(),
            Ask::Call(call) => call.is_write,
        }
    }

    fn is_watch(&self) -> bool {
        (self.request()).is_some_and(|request| request.verb == Verb::Watch)
    }

    /// Tasks send in hash order, so those of one moment are served in sorted order.
    fn rank(&self) -> impl Ord + '_ {
        // The user's are served as they were sent.
        let text = (self.who != USER).then_some((&self.steady, &self.what, self.request()));
        (self.at, self.who, text)
    }

    /// Tells the caller of a failure. The request itself can still be served.
    fn fail(&mut self, error: CallError) {
        match &mut self.ask {
            Ask::Call(call) => _ = call.reply.take().map(|reply| reply.send(Err(error))),
            Ask::Request(_, reply) => {
                let message = "Internal error occurred: a simulated fault";
                let answer = match error {
                    CallError::Refused => Ok(whole(failure(500, "InternalError", message))),
                    CallError::Unknown => Err(io::ErrorKind::ConnectionReset.into()),
                };
                _ = reply.take().map(|reply| reply.send(answer));
            }
        }
    }
}

impl Run<'_> {
    pub(super) fn enqueue(&mut self, who: usize, at: Duration, message: Message) {
        let (what, steady, ask) = match message {
            Message::Settle(_) => return,
            Message::Call(call) => {
                let system = self.host.systems[call.system].system.name;
                let what = format!("call to the {system} to {}", call.what);
                let steady = self.ledger.steady_name(system, &what);
                (what, steady, Ask::Call(call))
            }
            Message::Request(request, reply) => {
                let kind = self.core.kind_of(&request).unwrap_or(&request.resource);
                // An Event's name holds the time.
                let name = request.name.as_deref().filter(|_| kind != "Event");
                let steady = name.map(|name| self.ledger.steady_name(kind, name));
                let what = format!("request to {}", story::request(&request, kind, name));
                let steady = story::request(&request, kind, steady.as_deref());
                (what, steady, Ask::Request(request, reply))
            }
        };
        let waiting = Waiting {
            at,
            who,
            what,
            steady,
            ask,
        };
        let place = (self.waiting).partition_point(|other| other.rank() <= waiting.rank());
        self.waiting.insert(place, waiting);
    }

    /// The places of the requests that can be served now, other than the user's.
    fn ready(&self) -> impl Iterator<Item = usize> {
        let sent = (self.waiting.iter().enumerate()).take_while(|(_, w)| w.at <= self.now);
        (sent.filter(|(_, waiting)| waiting.who != USER)).map(|(place, _)| place)
    }

    pub(super) fn serve_user(&mut self) -> Result<bool, Stop> {
        let place = self.waiting.iter().position(|waiting| waiting.who == USER);
        let Some(place) = place.filter(|_| !self.script.is_paused) else {
            return Ok(false);
        };
        // After a `settle` the controllers have had their turn.
        let has_acted = self.script.step == 0 || !self.record.answers[self.script.step].is_empty();
        let waiting = &self.waiting[place];
        if has_acted && waiting.is_write() && !self.script.is_hasty {
            match self.points.arrive(&waiting.what, &waiting.steady)? {
                Arrival::Struck(Fault::Pause) => {
                    self.strike("the user is slow, and the controllers act first");
                    (self.script.is_paused, self.script.is_hasty) = (true, true);
                    self.agenda.push((self.when_quiet(), Deed::ResumeUser));
                    return Ok(true);
                }
                Arrival::Struck(_) => return Err(Stop::Diverged),
                Arrival::Calm => self.points.offer(Fault::Pause),
                Arrival::Repeat => {}
            }
        }
        let waiting = self.waiting.remove(place);
        self.answer(waiting, true)?;
        Ok(true)
    }

    pub(super) fn serve(&mut self) -> Result<bool, Stop> {
        let Some(place) = self.ready().next() else {
            return Ok(false);
        };
        let waiting = self.waiting.remove(place);
        let who = waiting.who;
        self.count_repeat(who, &waiting.what)?;
        if !self.actors[who].meets_faults {
            self.answer(waiting, false)?;
            return Ok(true);
        }
        let arrival = (self.points).arrive((who, &waiting.what), (who, &waiting.steady))?;
        self.actors[who].points += usize::from(arrival != Arrival::Repeat);
        match arrival {
            Arrival::Repeat => self.answer(waiting, false)?,
            Arrival::Struck(fault) => self.mistreat(waiting, fault)?,
            Arrival::Calm => {
                self.offer_faults(&waiting);
                let is_write = waiting.is_write();
                self.answer(waiting, true)?;
                if is_write {
                    self.offer_crash(who, Fault::CrashAfter);
                }
            }
        }
        Ok(true)
    }

    fn offer_faults(&mut self, waiting: &Waiting) {
        self.offer_crash(waiting.who, Fault::CrashBefore);
        if !(self.simulation.spared.iter()).any(|words| waiting.what.contains(words)) {
            self.points.offer(Fault::Refuse);
            if waiting.is_write() {
                self.points.offer(Fault::LoseReply);
                self.points.offer(Fault::LandLate);
            }
        }
        let next = self.ready().next().map(|place| &self.waiting[place]);
        if let Some(is_write) = next.map(Waiting::is_write) {
            if is_write || waiting.is_write() {
                self.points.offer(Fault::Swap);
            }
            self.points.offer(Fault::Slow);
        }
        if !waiting.is_watch() {
            self.offer_haste(Fault::Hurry);
        }
    }

    /// A crash loses all that a process knows, so two with nothing changed between them are one.
    fn offer_crash(&mut self, who: usize, crash: Fault) {
        let others = self.points.passed() - self.actors[who].points;
        let others = if self.actors.len() > 2 { others } else { 0 };
        let faults = self.points.struck().len();
        if (self.crashes).insert(hash((who, self.changes, others, self.script.step, faults))) {
            self.points.offer(crash);
        }
    }

    fn mistreat(&mut self, mut waiting: Waiting, fault: Fault) -> Result<(), Stop> {
        let (who, what) = (waiting.who, waiting.what.clone());
        let name = self.actors[who].name;
        match fault {
            Fault::CrashBefore => {
                self.strike(format!("{name} crashes before its {what}"));
                self.crash(who);
            }
            Fault::CrashAfter => {
                self.perform(waiting, Author::Actor(who), true)?;
                self.strike(format!("{name} crashes right after its {what}"));
                self.crash(who);
            }
            Fault::Refuse => {
                let how = waiting
                    .request()
                    .map_or("is refused", |_| "fails with a 500");
                self.strike(format!("{name}'s {what} {how}"));
                waiting.fail(CallError::Refused);
                self.step(who)?;
            }
            Fault::LoseReply => {
                waiting.fail(CallError::Unknown);
                self.perform(waiting, Author::Actor(who), true)?;
                self.strike(format!("the reply to {name}'s {what} is lost"));
                self.step(who)?;
            }
            Fault::LandLate => {
                self.strike(format!(
                    "{name}'s {what} times out, but is still on its way"
                ));
                waiting.fail(CallError::Unknown);
                let when = When::At(self.now + self.simulation.delay);
                self.agenda.push((when, Deed::Land(waiting)));
                self.step(who)?;
            }
            Fault::Swap => {
                let place = self.ready().next().ok_or(Stop::Diverged)?;
                let other = self.waiting.remove(place);
                let (its, theirs) = (self.actors[other.who].name, &other.what);
                self.strike(format!("{its}'s {theirs} overtakes {name}'s {what}"));
                self.answer(other, true)?;
                self.answer(waiting, true)?;
            }
            Fault::Slow => {
                self.strike(format!(
                    "{name}'s {what} is slow, and all others overtake it"
                ));
                self.agenda.push((self.when_quiet(), Deed::Serve(waiting)));
            }
            Fault::Hurry => {
                self.strike(format!(
                    "the user goes on while {name}'s {what} is on its way"
                ));
                self.waiting.insert(0, waiting);
                self.hurry()?;
            }
            _ => return Err(Stop::Diverged),
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, waiting: Waiting, is_new: bool) -> Result<(), Stop> {
        let who = waiting.who;
        self.perform(waiting, Author::Actor(who), is_new)?;
        match self.replies.back() {
            Some((to, ..)) if *to == who => Ok(()),
            _ => self.step(who),
        }
    }

    pub(super) fn reply(&mut self) -> Result<bool, Stop> {
        let Some((who, reply, response)) = self.replies.pop_front() else {
            return Ok(false);
        };
        _ = reply.send(Ok(response));
        self.step(who)?;
        Ok(true)
    }

    /// Lets a request take effect, and replies. Its caller does not run yet.
    pub(super) fn perform(
        &mut self,
        waiting: Waiting,
        author: Author,
        is_new: bool,
    ) -> Result<(), Stop> {
        let (is_write, told) = (waiting.is_write(), self.steps.len());
        let Waiting { who, what, ask, .. } = waiting;
        let status = match ask {
            Ask::Request(request, reply) => self.handle(who, &request, reply)?,
            Ask::Call(call) => self.call(call)?,
        };
        if who == USER && is_write {
            // A delete is answered with either, by whether a finalizer holds the object.
            self.note_answer(if status == 202 { 200 } else { status });
        }
        self.record_writes(author)?;
        self.record_entries(Some(author))?;
        if self.steps.len() == told && (is_new || matches!(self.manner, Manner::Aloud)) {
            let is_late = matches!(author, Author::Late(_));
            let end = match status {
                400.. => format!("gets a {status}"),
                _ if is_write => "changes nothing that is compared".to_owned(),
                _ => "is answered".to_owned(),
            };
            let what = format!("'s {}{what} {end}", if is_late { "late " } else { "" });
            let matters = is_late || (status >= 400 && (is_write || status != 404));
            self.say(self.actors[who].name, what, !matters);
        }
        Ok(())
    }

    fn handle(
        &mut self,
        who: usize,
        request: &Request,
        reply: Option<Replier>,
    ) -> Result<u16, Stop> {
        let now = self.wall_clock();
        if !self.core.serves(request) {
            let name = format!("{}.{}/{}", request.resource, request.group, request.version);
            self.unknown_kinds.insert(name, request.clone());
        }
        let actor = &mut self.actors[who];
        if request.allows_stale() {
            actor.reads_any_version_of(&request.resource);
        }
        let answer = match actor.past.filter(|_| request.allows_stale()) {
            Some(revision) => self.core.handle_stale(request, revision, now),
            None => self.core.handle(request, now),
        };
        let response = match answer {
            Reply::Done(response) => whole(response),
            Reply::Watch(watch) => {
                let (lines, response) = streamed();
                self.open(who, request, watch, lines);
                response
            }
            Reply::Unsupported(what) => {
                let fact = format!("{} asks for what is not served: {what}", actor.name);
                return Err(Breach::of(IS_SERVED).symptom(what).fact(fact).into());
            }
        };
        let status = response.status().as_u16();
        match reply {
            Some(reply) if who != USER && self.core.revision() > self.recorded => {
                self.replies.push_back((who, reply, response));
            }
            _ => _ = reply.map(|reply| reply.send(Ok(response))),
        }
        Ok(status)
    }

    pub(super) fn unknown_kind(&self) -> Option<Breach> {
        let (name, _) = (self.unknown_kinds.iter()).find(|(_, asked)| !self.core.serves(asked))?;
        let breach = (Breach::of(IS_SERVED).symptom(name))
            .fact(format!("the server has no {name}, and has answered 404"))
            .advise("Add its definition with `.crd::<K>()` or `.given(..)`.");
        Some(breach)
    }

    /// The work runs in the user's process, which outlives all crashes.
    fn call(&mut self, call: Call) -> Result<u16, Stop> {
        let systems = Arc::clone(&self.host.systems);
        let mut work = Box::pin(async move {
            let output = call.work.await;
            systems[call.system].touch();
            _ = call.reply.map(|reply| reply.send(Ok(output)));
        });
        let is_under_way = self.user().enter(|| {
            let first = work.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            (first == Poll::Pending)
                .then(|| tokio::spawn(work))
                .is_some()
        });
        self.has_background_calls |=
            is_under_way.map_err(|panic| Stop::Failed(format!("an outside call {panic}")))?;
        Ok(200)
    }
}
