//! Model-checks Kubernetes controllers in a hostile world, and tells each failure as a story.
//!
//! - A [`Scenario`] puts pure machines in a [`World`], where requests are delayed, lost, refused
//!   or land late, processes crash, and time passes.
//! - Its [`Bounds`] pick the faults, and its [`Property`]s say what must be true.
//! - A [`Check`] visits every state that the bounds allow, and gives a [`Report`] with a [`Story`]
//!   for each broken property.
//!
//! With the feature `simulation`, `Simulation` checks a kube-rs controller as it is: see the example
//! `secrets`. With `apiserver`, its API server in memory can be used alone.
//!
//! For a machine of your own, [`Controlled`] is a ready-made scenario: see the example
//! `tutorial`. [`checks`] gives the models of `tenure`'s own protocols, which are scenarios too.
//!
//! A pass is exhaustive within the bounds and assumptions. It is not a proof for all sizes.

#[cfg(feature = "apiserver")]
pub mod apiserver;
mod cache;
mod catalogue;
mod check;
mod checker;
mod controller;
mod owner_gc;
mod rule;
mod scenario;
#[cfg(feature = "simulation")]
pub mod simulation;
mod world;

#[cfg(feature = "create")]
mod create;
#[cfg(feature = "heartbeat")]
mod heartbeat;
#[cfg(feature = "informer")]
mod informer;
#[cfg(feature = "locks")]
mod locks;
#[cfg(feature = "owners")]
mod owners;

pub use catalogue::{Depth, checks};
pub use check::{Check, CheckKind, Limits, PropertyKind, PropertyReport, Report, Story};
pub use controller::{Cluster, Controlled, ControlledStep};
pub use scenario::{Actor, Bounds, Fault, Numbering, Property, Route, Scenario, Steps, Value, Way};
#[cfg(feature = "simulation")]
pub use simulation::Simulation;
pub use world::{Flight, NOW, TICK, World};
