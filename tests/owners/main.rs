//! The collector on the memory backend, in virtual time.

mod deletion;
mod discovery;
mod dry_run;
mod faults;
mod incidents;
mod invalid;
mod operation;
mod oracle;
mod scale;
mod simulation;
mod teardown;
mod world;
