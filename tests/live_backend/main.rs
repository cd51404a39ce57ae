//! The kube backend on a real API server, and the likeness of the pure server to it.
#![cfg(feature = "kube")]

mod conformance;
mod fixture;
mod reads;
mod script;
mod testbed;
mod writes;
