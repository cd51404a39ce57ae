//! Replays a run, and puts each step into words.

use std::fmt;

use super::actions::Action;
use super::transition::Fidelity;
use super::{Flight, Hostile};
use crate::checker::Trace;
use crate::{Actor, Scenario, World};

/// One sentence of a story.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Line {
    Act {
        who: &'static str,
        what: String,
    },
    Message {
        from: &'static str,
        to: &'static str,
        is_reply: bool,
        /// What a diagram writes on the arrow.
        label: String,
        sentence: String,
    },
    Tick,
}

impl Line {
    pub(super) fn act(who: &'static str, what: impl Into<String>) -> Self {
        let what = what.into();
        Self::Act { who, what }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Act { who, what } if what.starts_with(['\'', ':', ',']) => {
                write!(f, "{who}{what}")
            }
            Self::Act { who, what } => write!(f, "{who} {what}"),
            Self::Message { sentence, .. } => f.write_str(sentence),
            Self::Tick => f.write_str("time passes"),
        }
    }
}

/// What a step noted. The world cannot describe a request, so that is left until the step ends.
pub(super) enum Remark<Call> {
    Line(Line),
    Asks(Actor, Call),
    Befalls(Actor, Call, Told),
}

pub(super) enum Told {
    Answered(String),
    Late(String),
    Delivered,
    Vanished,
    ReplyLost,
    TimedOut,
    Rejected,
    Resent,
}

/// A run in words.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Telling {
    pub(crate) at_first: Vec<String>,
    pub(crate) steps: Vec<Vec<Line>>,
    pub(crate) cycle: Vec<Vec<Line>>,
    pub(crate) at_last: Vec<String>,
}

/// Remembers the request that the last sentence was about, so that the next need not repeat it.
type Topic = Option<(Actor, String)>;

impl<S: Scenario> Hostile<S> {
    pub(crate) fn tell(&self, trace: &Trace<Action<S::Step>>) -> Telling {
        (self.replay(trace, Fidelity::Exact))
            .or_else(|| self.replay(trace, Fidelity::Finite))
            .unwrap_or_default()
    }

    fn replay(&self, trace: &Trace<Action<S::Step>>, fidelity: Fidelity) -> Option<Telling> {
        let state = self.scenario.initial().into_iter().nth(trace.initial)?;
        let mut world = self.begin(state, fidelity, true);
        let mut topic = None;
        let mut telling = Telling {
            at_first: self.scenario.describe(&world),
            steps: vec![self.lines(&mut world, &mut topic)],
            ..Telling::default()
        };
        let parts = [
            (&trace.prefix, &mut telling.steps),
            (&trace.cycle, &mut telling.cycle),
        ];
        for (actions, steps) in parts {
            for action in actions {
                let mut possible = Vec::new();
                self.possible(&world, &mut possible);
                possible.contains(action).then_some(())?;
                self.perform(&mut world, action.clone(), fidelity);
                let lines = self.lines(&mut world, &mut topic);
                match steps.last_mut() {
                    Some(last) if continues(&lines) => last.extend(lines.into_iter().skip(1)),
                    _ => steps.push(lines),
                }
            }
            steps.retain(|lines| !lines.is_empty());
            topic = None;
        }
        telling.at_last = self.scenario.describe(&world);
        Some(telling)
    }

    /// One step in words, and the state after it.
    pub(crate) fn preview(
        &self,
        world: &World<S>,
        action: Action<S::Step>,
    ) -> (Vec<Line>, World<S>) {
        let mut next = world.clone();
        next.remarks = Some(Vec::new());
        self.perform(&mut next, action, Fidelity::Finite);
        (self.lines(&mut next, &mut None), next)
    }

    /// A whole state in words.
    pub(crate) fn portray(&self, world: &World<S>) -> Vec<String> {
        let mut facts = self.scenario.describe(world);
        facts.extend(world.flights.iter().map(|flight| self.under_way(flight)));
        facts.push(format!(
            "left in the budgets: faults {}, user actions {}",
            world.faults_left, world.user_actions_left
        ));
        facts
    }

    fn under_way(&self, flight: &Flight<S>) -> String {
        let stage = match flight.reply() {
            Some(reply) => {
                let reply = self.scenario.describe_reply(&flight.call, reply);
                format!("answered: {reply}")
            }
            None if flight.is_abandoned() => "given up on, but may still land".to_owned(),
            None => "on its way".to_owned(),
        };
        let call = self.scenario.describe_call(&flight.call);
        format!("{}'s request to {call} is {stage}", flight.actor)
    }

    fn lines(&self, world: &mut World<S>, topic: &mut Topic) -> Vec<Line> {
        let remarks = world.remarks.replace(Vec::new()).unwrap_or_default();
        let remarks = remarks.into_iter();
        remarks.map(|remark| self.line(remark, topic)).collect()
    }

    fn line(&self, remark: Remark<S::Call>, topic: &mut Topic) -> Line {
        let (actor, call, told) = match remark {
            Remark::Line(line) => {
                *topic = None;
                return line;
            }
            Remark::Asks(actor, call) => (actor, call, None),
            Remark::Befalls(actor, call, told) => (actor, call, Some(told)),
        };
        let server = self.scenario.route(&call).server;
        let asked = self.scenario.describe_call(&call);
        let just_told = topic.replace((actor, asked.clone())) == Some((actor, asked.clone()));
        let (its, theirs) = if just_told {
            ("the request".to_owned(), "the request".to_owned())
        } else {
            (
                format!("its request to {asked}"),
                format!("{actor}'s request to {asked}"),
            )
        };
        let reply = |label, sentence| Line::Message {
            from: server,
            to: actor.name(),
            is_reply: true,
            label,
            sentence,
        };
        let act = |what| Line::act(actor.name(), what);
        match told {
            None => Line::Message {
                from: actor.name(),
                to: server,
                is_reply: false,
                sentence: format!("{actor} asks {server} to {asked}"),
                label: asked,
            },
            Some(Told::Answered(answer)) if just_told => {
                reply(answer.clone(), format!("{server} answers: {answer}"))
            }
            Some(Told::Answered(answer)) => {
                let sentence = format!("{server} answers {theirs}: {answer}");
                reply(answer, sentence)
            }
            Some(Told::Rejected) => reply(
                "turned away".to_owned(),
                format!("{server} turns {theirs} away"),
            ),
            Some(Told::Late(answer)) => {
                let what = format!("gets {actor}'s earlier request to {asked} after all: {answer}");
                Line::act(server, what)
            }
            Some(Told::Delivered) if just_told => act(AT_ONCE.to_owned()),
            Some(Told::Delivered) => act(format!("gets the answer to {its}")),
            Some(Told::Vanished) => act(format!("'s earlier request to {asked} never arrives")),
            Some(Told::ReplyLost) if just_told => act("never gets that answer".to_owned()),
            Some(Told::ReplyLost) => act(format!("never gets the answer to {its}")),
            Some(Told::TimedOut) => act(format!("times out on {its}")),
            Some(Told::Resent) => act(format!("'s client library repeats {its} on its own")),
        }
    }
}

const AT_ONCE: &str = "gets the answer";

/// An answer that arrives at once needs no sentence of its own.
fn continues(lines: &[Line]) -> bool {
    matches!(lines.first(), Some(Line::Act { what, .. }) if what == AT_ONCE)
}
