//! Create, within a kube-rs controller on a real API server. The provider is in this process.
#![cfg(feature = "kube")]

mod delayed_watch;
mod faults;
mod fixture;
