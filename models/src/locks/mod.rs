//! Clients that lock in etcd, and collectors that break their locks. Start with `spec.rs`.

mod checks;
#[rustfmt::skip]
mod spec;
mod upstream;
mod weaken;
mod words;
mod world;

pub(crate) use checks::checks;
