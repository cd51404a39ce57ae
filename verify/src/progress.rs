//! Progress on standard error: one changing line on a terminal, and plain lines elsewhere.

use std::io::{IsTerminal, stderr};
use std::time::Duration;

use tenure_models::{Limits, Report};

use crate::output::{grouped, verdict};

const ERASE_LINE: &str = "\r\x1b[2K";
/// A line that wraps cannot be erased.
const WIDTH: usize = 78;

pub(crate) struct Progress {
    on_terminal: bool,
    total: usize,
    done: usize,
    running: Vec<String>,
}

impl Progress {
    pub(crate) fn new(total: usize) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self {
            on_terminal: stderr().is_terminal() && !is_dumb,
            total,
            done: 0,
            running: Vec::new(),
        }
    }

    /// A search's own progress lines would break up the changing one.
    pub(crate) fn adapt(&self, limits: Limits) -> Limits {
        match self.on_terminal {
            true => limits.on_progress(Duration::MAX, |_, _| ()),
            false => limits,
        }
    }

    pub(crate) fn started(&mut self, name: String) {
        self.running.push(name);
    }

    pub(crate) fn finished(&mut self, report: &Report) {
        self.done += 1;
        self.running.retain(|name| *name != report.name);
        if !self.on_terminal || !report.ok {
            self.clear();
            let (done, total, verdict) = (self.done, self.total, verdict(report));
            eprintln!(
                "[{done}/{total}] {}: {verdict} ({:.1} s)",
                report.name, report.seconds
            );
        }
    }

    pub(crate) fn draw(&self, states: usize) {
        if self.on_terminal {
            let (done, total, running) = (self.done, self.total, self.running.join(", "));
            let line = format!("[{done}/{total}] {} states; {running}", grouped(states));
            eprint!("{ERASE_LINE}{line:.WIDTH$}");
        }
    }

    pub(crate) fn clear(&self) {
        if self.on_terminal {
            eprint!("{ERASE_LINE}");
        }
    }
}
