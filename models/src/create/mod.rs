//! Create with a grace period: one external resource for each object, for its whole life. Begin
//! with `spec.rs`.

mod checks;
#[rustfmt::skip]
mod spec;
mod upstream;
mod weaken;
mod words;
mod world;

pub(crate) use checks::checks;
