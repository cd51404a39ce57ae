//! What a model says about itself. The world and the checker do the rest.

mod bounds;
mod property;
mod route;
mod steps;

use std::fmt::Debug;
use std::hash::Hash;

use tenure::machine::{Failure, Visit};

pub use bounds::{Bounds, Fault, Numbering};
pub(crate) use property::Condition;
pub use property::Property;
pub use route::{Actor, Route};
pub(crate) use steps::Cost;
pub use steps::{Steps, Way};

use crate::{Flight, World};

/// Part of a model's state. Its `Hash` must cover all that its `Eq` compares, as a derived one does.
pub trait Value: Clone + Debug + Eq + Hash + Send + Sync + Visit + 'static {}

impl<T: Clone + Debug + Eq + Hash + Send + Sync + Visit + 'static> Value for T {}

/// Machines, the servers that they call, and what must be true of them.
///
/// A request goes through [`World::send`], [`serve`](Self::serve) and [`receive`](Self::receive),
/// and the world puts every delay and fault between them. All else that can happen is one of the
/// scenario's own [`steps`](Self::steps).
pub trait Scenario: Sized + Send + Sync + 'static {
    /// The servers, the machines and whatever the properties need to remember.
    type State: Value;
    /// A request to a server.
    type Call: Value;
    /// A server's answer, which may be a refusal.
    type Reply: Value;
    /// Something that can happen, such as "the cache of replica 1 catches up". Fairness is keyed
    /// on it, so it holds no version, UID or time.
    type Step: Clone + Debug + Eq + Hash + Send + Sync + 'static;

    /// The faults, the sizes and the assumptions.
    fn bounds(&self) -> Bounds;

    /// What must be true.
    fn properties(&self) -> Vec<Property<Self>>;

    /// The processes that are started, and that [`Fault::Crash`] can strike.
    fn actors(&self) -> Vec<Actor>;

    /// Every state in which a run can begin.
    fn initial(&self) -> Vec<Self::State>;

    /// Starts a process, at first and after each crash.
    fn start(&self, _world: &mut World<Self>, _actor: Actor) {}

    /// Wipes a process's memory. The world has already abandoned its requests.
    fn crash(&self, world: &mut World<Self>, actor: Actor);

    /// Lists what can happen now, besides what happens to requests and time.
    fn steps(&self, world: &World<Self>, steps: &mut Steps<Self::Step>);

    /// Takes a step, and tells of it with [`World::say`].
    fn take(&self, world: &mut World<Self>, step: Self::Step);

    /// Where a request goes, and whether it writes.
    fn route(&self, call: &Self::Call) -> Route;

    /// Lists the ways in which a server can answer, such as a fresh read and a stale one. With
    /// none, the request waits.
    fn ways(&self, _world: &World<Self>, _flight: &Flight<Self>, ways: &mut Steps<Way>) {
        ways.fair(0);
    }

    /// Carries a request out on its server. Its sender may have given up, or died.
    fn serve(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: &Self::Call,
        way: Way,
    ) -> Self::Reply;

    /// Gives a request's outcome to its sender.
    fn receive(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        call: Self::Call,
        outcome: Result<Self::Reply, Failure>,
    );

    /// Whether nothing is overdue. An assumption that bounds a delay holds time back here.
    fn time_may_pass(&self, _world: &World<Self>) -> bool {
        true
    }

    /// Runs after every step, to forget what can no longer matter.
    fn tidy(&self, _world: &mut World<Self>) {}

    /// Ends the sentence "replica 1 asks the API server to …".
    fn describe_call(&self, call: &Self::Call) -> String;

    /// Ends the sentence "the API server answers: …".
    fn describe_reply(&self, call: &Self::Call, reply: &Self::Reply) -> String;

    /// The facts that matter about a state, a line each. A story opens and ends with them.
    fn describe(&self, world: &World<Self>) -> Vec<String>;
}
