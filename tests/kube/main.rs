//! The kube backend against a scripted HTTP server, for what a real one does not do on demand.
#![cfg(feature = "kube")]

mod contract;
mod failures;
mod mock;
mod replies;
