//! The locks protocol on a real etcd.
#![cfg(feature = "etcd")]

mod conformance;
mod faults;
mod lock_gc;
mod members;
mod support;
mod tls;
