//! The locks protocol on the memory backend, in virtual time.

mod collector;
mod guard;
mod incidents;
mod locker;
mod simulation;
mod support;
