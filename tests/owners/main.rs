//! The collector on the memory backend, in virtual time.

mod adoption;
mod busy;
mod costs;
mod deletion;
mod discovery;
mod dry_run;
mod faults;
mod incidents;
mod invalid;
#[cfg(feature = "kube")]
mod kube_discovery;
mod operation;
mod oracle;
mod scale;
mod simulation;
mod spellings;
mod teardown;
mod world;
