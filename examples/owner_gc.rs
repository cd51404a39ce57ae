//! Collects by owner reference on an API server that has no kube-controller-manager.
//!
//! ```text
//! cargo run --features kube --example owner_gc -- --dry-run
//! cargo run --features kube --example owner_gc -- --graph | dot -Tsvg > owners.svg
//! ```
//!
//! Its RBAC is in `docs/owners.md`.

mod support;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use tenure::owners::{Collector, Config, Graph};

/// Deletes each object whose owners are all gone, and finishes foreground and orphan deletions.
///
/// It watches the metadata of every kind that the server in the usual kubeconfig serves.
#[derive(Parser)]
struct Flags {
    /// Log what would go and why, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the ownership graph as DOT, and exit
    #[arg(long)]
    graph: bool,
    /// Kinds to leave alone, as kubectl spells them (secrets, Job, cm, jobs.batch) or as *.GROUP,
    /// separated by commas
    #[arg(long, value_name = "KIND", value_delimiter = ',')]
    ignore: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    support::run(run(Flags::parse())).await
}

async fn run(flags: Flags) -> Result<(), support::Error> {
    let config = Config::default()
        .with_dry_run(flags.dry_run)
        .with_ignore(flags.ignore);
    match flags.graph {
        true => print_graph(config).await,
        false => collect(config).await,
    }
}

async fn collect(config: Config) -> Result<(), support::Error> {
    let stop = support::stop_signal()?;
    let collector = Collector::builder(support::client().await?)
        .config(config)
        .start()?;
    let work = async {
        collector.wait_for_sync().await?;
        tracing::info!("collecting");
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        () = stop => Ok(()),
    };
    collector.shutdown().await;
    outcome
}

/// A graph that lacks some kinds is still printed, and is a failure.
async fn print_graph(config: Config) -> Result<(), support::Error> {
    let graph = Graph::read(support::client().await?, config).await?;
    if let Err(error) = write!(io::stdout().lock(), "{graph}")
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(format!("cannot write to standard output: {error}").into());
    }
    for error in graph.errors() {
        tracing::warn!(%error, "left out of the graph");
    }
    match graph.errors().len() {
        0 => Ok(()),
        count => Err(format!("the graph is incomplete: {count} of its reads failed").into()),
    }
}
