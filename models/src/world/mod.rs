//! The hostile world, which every model shares: delayed, lost and late requests, crashes and time.

mod actions;
mod audit;
mod flight;
mod model;
mod narration;
mod narrowing;
mod renumber;
mod transition;

use std::hash::{Hash, Hasher};
use std::time::Duration;

use educe::Educe;
use tenure::machine::{Time, Visit};

pub use flight::Flight;
use flight::Stage;
pub(crate) use model::Hostile;
use narration::Remark;
pub(crate) use narration::{Line, Telling};
use narrowing::Narrowing;
pub(crate) use narrowing::Narrowings;

use crate::{Actor, Scenario};

/// The time in every state. When time passes, it is the timestamps in the state that grow older.
pub const NOW: Time = Time::UNIX_EPOCH;

/// How much time passes in one step.
pub const TICK: Duration = Duration::from_secs(1);

/// One state of a [`Scenario`], with the requests that are under way.
#[derive(Educe, Visit)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
#[visit(bound = "")]
pub struct World<S: Scenario> {
    /// The scenario's own part.
    pub state: S::State,
    flights: Vec<Flight<S>>,
    faults_left: u8,
    user_actions_left: u8,
    marks: Vec<&'static str>,
    /// Present only while a story is told, and no part of the state.
    #[educe(Clone(method(none)), Debug(ignore))]
    #[visit(skip)]
    remarks: Option<Vec<Remark<S::Call>>>,
}

fn none<T>(_: &Option<T>) -> Option<T> {
    None
}

impl<S: Scenario> World<S> {
    /// Sends a request. Unless the actor crashes or abandons it, its outcome comes to
    /// [`Scenario::receive`].
    pub fn send(&mut self, actor: Actor, call: S::Call) {
        self.remark(|| Remark::Asks(actor, call.clone()));
        self.flights.push(Flight::new(actor, call, Stage::Sent));
    }

    /// Stops waiting for some of an actor's requests, as when a future is dropped. The writes
    /// among them may still land.
    pub fn abandon(&mut self, actor: Actor, which: impl Fn(&S::Call) -> bool) {
        self.flights.retain_mut(|flight| {
            if flight.actor != actor || !which(&flight.call) {
                return true;
            }
            let answered = matches!(flight.stage, Stage::Answered(_));
            flight.stage = Stage::Abandoned;
            !answered
        });
    }

    /// Drops the abandoned writes that can no longer have an effect, such as one whose version has
    /// passed. It saves states.
    pub fn discard_abandoned(&mut self, harmless: impl Fn(&S::State, &S::Call) -> bool) {
        let state = &self.state;
        self.flights
            .retain(|flight| !(flight.is_abandoned() && harmless(state, &flight.call)));
    }

    /// The requests that are under way.
    pub fn flights(&self) -> &[Flight<S>] {
        &self.flights
    }

    /// Notes that something happened in this step, for a property or a witness to see.
    pub fn mark(&mut self, name: &'static str) {
        if let Err(place) = self.marks.binary_search(&name) {
            self.marks.insert(place, name);
        }
    }

    /// Whether the step that led here called [`mark`](Self::mark). Only a property may ask.
    pub fn marked(&self, name: &str) -> bool {
        self.marks.contains(&name)
    }

    /// Adds a sentence to the story: who, and then what they do. `what` runs only when a story is
    /// told.
    pub fn say<T: Into<String>>(
        &mut self,
        who: impl Into<&'static str>,
        what: impl FnOnce(&S::State) -> T,
    ) {
        if let Some(remarks) = &mut self.remarks {
            remarks.push(Remark::Line(Line::act(who.into(), what(&self.state))));
        }
    }

    fn remark(&mut self, remark: impl FnOnce() -> Remark<S::Call>) {
        if let Some(remarks) = &mut self.remarks {
            remarks.push(remark());
        }
    }

    fn identity(&self) -> (&S::State, &[Flight<S>], u8, u8, &[&'static str]) {
        (
            &self.state,
            &self.flights,
            self.faults_left,
            self.user_actions_left,
            &self.marks,
        )
    }
}

impl<S: Scenario> PartialEq for World<S> {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl<S: Scenario> Hash for World<S> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}
