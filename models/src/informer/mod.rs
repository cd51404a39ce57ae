//! The checks of the informer protocol. Start with `spec.rs`.

mod checks;
#[rustfmt::skip]
mod spec;
mod upstream;
mod weaken;
mod words;
mod world;

pub(crate) use checks::checks;
