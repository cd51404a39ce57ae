//! Heartbeat GC. Start with `spec.rs`, which is the whole specification.

mod checks;
#[rustfmt::skip]
mod spec;
mod upstream;
mod weaken;
mod words;
mod world;

pub(crate) use checks::checks;

type World = crate::World<weaken::Checked>;
