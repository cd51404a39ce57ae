//! `cargo verify`: runs, lists and explains the checks of the `tenure` protocols.

mod args;
mod loom;
#[cfg(test)]
mod mutants;
mod output;
mod progress;
mod run;
mod selection;
mod simulation;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use tenure_models::{Check, Depth, Report};

use args::{Args, Command};
use selection::{Selection, UnknownName};

// A search allocates for every state, and spends much of its time on that with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Only a search finds which requests a world answers at once or spares, so `list NAME` begins one.
const GLANCE: usize = 20_000;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    UnknownName(#[from] UnknownName),
    #[error("{0}")]
    WrongCall(&'static str),
    #[error("cannot serve the Explorer on port {0}: {1}")]
    Explorer(u16, io::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}

fn main() -> ExitCode {
    match execute(&Args::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(if matches!(error, Error::Output(_)) {
                1
            } else {
                2
            })
        }
    }
}

/// Whether every check gave its expected result.
fn execute(args: &Args) -> Result<bool, Error> {
    let all = tenure_models::checks(if args.deep {
        Depth::Deep
    } else {
        Depth::Default
    });
    match &args.command {
        None => verify(Selection::of(all, &args.names, args.deep)?, args),
        Some(_) if !args.names.is_empty() => {
            Err(Error::WrongCall("give the names after the command"))
        }
        Some(Command::List { names }) => {
            let selection = Selection::of(all, names, args.deep)?;
            let outline = |check: &Check| {
                let mut outline = check.outline();
                if names.contains(&outline.name) {
                    outline.assumptions = check
                        .run_within(&args.limits().max_states(GLANCE))
                        .assumptions;
                }
                outline
            };
            let mut outlines: Vec<_> = selection.checks.iter().map(outline).collect();
            let loom = selection.loom.iter().filter(|_| !args.no_loom);
            outlines.extend(loom.map(|protocol| loom::outline(protocol)));
            let simulations = selection.simulations.iter();
            outlines.extend(simulations.map(|protocol| simulation::outline(protocol, args.deep)));
            selection.sort(&mut outlines);
            print(&if args.json {
                output::json(&outlines)
            } else {
                output::list(&outlines, names)
            })?;
            Ok(true)
        }
        Some(Command::Explain { name, mermaid }) => {
            let check = selection::one(all, name)?;
            let report = if args.json {
                check.run_within(&args.limits())
            } else {
                check.explain(&args.limits())
            };
            let stories = report.stories.iter();
            print(&if args.json {
                output::json(std::slice::from_ref(&report))
            } else if *mermaid && stories.len() > 0 {
                stories
                    .map(|story| story.mermaid())
                    .collect::<Vec<_>>()
                    .join("\n")
            } else {
                report.to_string()
            })?;
            Ok(report.ok)
        }
        Some(Command::Explore { name, port }) => {
            let ready =
                |port| eprintln!("Exploring {name} at http://127.0.0.1:{port}; Ctrl-C stops.");
            let check = selection::one(all, name)?;
            (check.explore(*port, ready)).map_err(|error| Error::Explorer(*port, error))?;
            Ok(true)
        }
    }
}

fn verify(mut selection: Selection, args: &Args) -> Result<bool, Error> {
    let source = loom::Source::find();
    let lacks_source = source.is_none() && !args.no_loom && !selection.loom.is_empty();
    if args.no_loom || lacks_source {
        selection.loom.clear();
    }
    let cannot_simulate =
        source.is_none() && !std::mem::take(&mut selection.simulations).is_empty();
    if selection.is_empty() {
        return Err(Error::WrongCall(if cannot_simulate {
            simulation::NEEDS_SOURCE
        } else if lacks_source {
            loom::NEEDS_SOURCE
        } else {
            "--no-loom leaves nothing to check"
        }));
    }
    let started = std::time::Instant::now();
    let mut reports: Vec<Report> = run::all(&selection, source.as_ref(), args);
    selection.sort(&mut reports);
    let summary = output::summary(&reports, started.elapsed());
    if args.json {
        eprint!("{summary}");
        print(&output::json(&reports))?;
    } else {
        print(&summary)?;
    }
    if lacks_source {
        eprintln!("No loom test ran: {}.", loom::NEEDS_SOURCE);
    }
    if cannot_simulate {
        eprintln!("No simulation ran: {}.", simulation::NEEDS_SOURCE);
    }
    Ok(reports.iter().all(|report| report.ok))
}

/// A reader that leaves early, such as `head`, is no error.
fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
