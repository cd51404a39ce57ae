use std::num::NonZeroUsize;

use clap::{Parser, Subcommand};
use tenure_models::Limits;

const DEFAULT_CAP: usize = 5_000_000;
const DEEP_CAP: usize = 25_000_000;

/// Checks the tenure protocols: every model, incident, safeguard and loom test.
///
/// Exit status: 0 if every check gave its expected result, 1 if one did not or was incomplete,
/// and 2 for a wrong call.
#[derive(Debug, Parser)]
#[command(name = "tenure-verify", version)]
pub(crate) struct Args {
    /// Protocols or single checks to run, such as `informer` or `create/lost-reply` [default: all]
    #[arg(value_name = "NAME")]
    pub(crate) names: Vec<String>,
    /// Use larger bounds, and run the drivers' simulations too
    #[arg(long, global = true)]
    pub(crate) deep: bool,
    /// Skip the loom tests
    #[arg(long, global = true)]
    pub(crate) no_loom: bool,
    /// Print the report as JSON on standard output
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Stop a search as incomplete past this many states [default: 5000000, or 25000000 with --deep]
    #[arg(long, global = true, value_name = "N")]
    max_states: Option<NonZeroUsize>,
    /// Stop each search at its first violation, and the run at its first unexpected result
    #[arg(long, global = true)]
    pub(crate) fail_fast: bool,
    /// Checks to run at once [default: the cores, up to 4]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Show a line for each check, and the bounds, assumptions and properties of a named one
    List {
        /// Protocols or single checks [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Tell a check's shortest counterexample as a story
    Explain {
        /// A check, such as `create/lost-reply`
        name: String,
        /// Print a Mermaid sequence diagram
        #[arg(long, conflicts_with = "json")]
        mermaid: bool,
    },
    /// Browse a check's states in Stateright's Explorer, on 127.0.0.1
    Explore {
        /// A check, such as `create/lost-reply`
        name: String,
        /// The port, or 0 for any free one
        #[arg(long, default_value_t = 3000)]
        port: u16,
    },
}

impl Args {
    pub(crate) fn limits(&self) -> Limits {
        let cap = if self.deep { DEEP_CAP } else { DEFAULT_CAP };
        Limits::default()
            .max_states(self.max_states.map_or(cap, NonZeroUsize::get))
            .fail_fast(self.fail_fast)
    }

    /// Each job holds a whole state graph, so more cores than this would only cost memory.
    pub(crate) fn jobs(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.jobs.map_or_else(|| cores().min(4), NonZeroUsize::get)
    }
}
