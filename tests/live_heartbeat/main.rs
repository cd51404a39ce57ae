//! Heartbeat GC and the example `identity_gc`, on a real API server.
#![cfg(feature = "kube")]

mod cilium;
mod faults;
mod fixture;
mod identity_gc;
mod pools;
