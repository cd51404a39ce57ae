//! `process::exit` in a controller ends the whole test, with no word and perhaps with status 0.
//!
//! It cannot be stopped. But it drops the locals of its thread, and not those of its stack, so a
//! run that is still marked as playing then can say what happened, and make it a failure.

use std::cell::RefCell;
use std::io::{self, Write};

/// The faults so far of the run that this thread is playing, if it is playing one.
struct Faults(RefCell<Option<Vec<String>>>);

thread_local! {
    static FAULTS: Faults = const { Faults(RefCell::new(None)) };
}

impl Drop for Faults {
    fn drop(&mut self) {
        let Some(faults) = self.0.get_mut() else {
            return;
        };
        let when = match faults.is_empty() {
            true => "with no fault".to_owned(),
            false => format!("after this: {}", faults.join("; ")),
        };
        _ = writeln!(
            io::stderr(),
            "\nA simulated program has called `process::exit`, {when}.\nThat ends the whole test. \
             Return from the function instead, or keep the request from failing with `.spare(..)`."
        );
        std::process::abort();
    }
}

/// Marks this thread as playing a run, until it is dropped.
pub(super) struct Playing(());

impl Playing {
    pub(super) fn begin() -> Self {
        FAULTS.with(|faults| faults.0.replace(Some(Vec::new())));
        Self(())
    }

    pub(super) fn note(&self, fault: &str) {
        FAULTS.with(|faults| (faults.0.borrow_mut().as_mut()).map(|all| all.push(fault.into())));
    }
}

impl Drop for Playing {
    fn drop(&mut self) {
        FAULTS.with(|faults| faults.0.take());
    }
}
