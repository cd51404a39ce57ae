//! Runs the selected checks, several at once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tenure_models::{Check, CheckKind, Report};

use crate::args::Args;
use crate::progress::Progress;
use crate::selection::Selection;
use crate::{loom, simulation};

const REDRAW: Duration = Duration::from_millis(200);

enum Job<'a> {
    /// One job for every protocol, since they share a build.
    Loom(&'a loom::Source),
    /// One job too, since each uses every core.
    Simulations(&'a loom::Source),
    Search(&'a Check),
}

enum Update {
    Started(String),
    Finished(Box<Report>),
}

pub(crate) fn all(
    selection: &Selection,
    source: Option<&loom::Source>,
    args: &Args,
) -> Vec<Report> {
    let mut checks: Vec<_> = selection.checks.iter().collect();
    // The long jobs go first, so that the short ones fill the gaps at the end.
    checks.sort_by_key(|check| check.kind() != CheckKind::Model);
    let loom = source.filter(|_| !selection.loom.is_empty()).map(Job::Loom);
    let jobs: Vec<_> = loom
        .into_iter()
        .chain(source.map(Job::Simulations))
        .chain(checks.into_iter().map(Job::Search))
        .collect();

    let mut progress = Progress::new(selection.len());
    let limits = progress.adapt(args.limits());
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = |updates: mpsc::Sender<Update>| {
        let perform = |name: String, check: &dyn Fn() -> Report| {
            if args.fail_fast && failed.load(Relaxed) {
                return;
            }
            _ = updates.send(Update::Started(name));
            let report = check();
            failed.fetch_or(!report.ok, Relaxed);
            _ = updates.send(Update::Finished(Box::new(report)));
        };
        while let Some(job) = jobs.get(next.fetch_add(1, Relaxed)) {
            match job {
                Job::Search(check) => {
                    perform(check.name().to_owned(), &|| check.run_within(&limits))
                }
                Job::Simulations(source) => selection.simulations.iter().for_each(|protocol| {
                    let run = || simulation::run(source, protocol, args.deep);
                    perform(simulation::name(protocol), &run);
                }),
                Job::Loom(source) => (selection.loom.iter())
                    .for_each(|protocol| perform(loom::name(protocol), &|| source.run(protocol))),
            }
        }
    };

    let (sender, updates) = mpsc::channel();
    let mut reports = Vec::new();
    thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, args.jobs().min(jobs.len())) {
            scope.spawn(|| work(sender));
        }
        loop {
            match updates.recv_timeout(REDRAW) {
                Ok(Update::Started(name)) => progress.started(name),
                Ok(Update::Finished(report)) => {
                    progress.finished(&report);
                    reports.push(*report);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return progress.clear(),
            }
            progress.draw(limits.visited());
        }
    });
    reports
}
