//! Reads the flags, and runs the operator.

use std::time::Duration;

use clap::Parser;
use postgres_operator::postgres::Postgres;
use postgres_operator::{Error, operator};
use tenure::create::Config;

/// Keeps a role and a database for each Database object, on the server that POSTGRES_URL names.
#[derive(Parser)]
struct Flags {
    /// This cluster's name in tags. No two clusters that share a server may share a name
    #[arg(long)]
    cluster: String,
    /// How long a request may take, and how long after that "not found" is not believed
    #[arg(long, default_value = "10s", value_parser = tenure::parse_duration)]
    grace: Duration,
}

#[tokio::main]
async fn main() {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    if let Err(error) = run(Flags::parse()).await {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

async fn run(Flags { cluster, grace }: Flags) -> Result<(), Error> {
    let url = std::env::var("POSTGRES_URL").map_err(|error| format!("POSTGRES_URL: {error}"))?;
    let server = Postgres::open(&url, grace).await;
    let server = server.map_err(|error| format!("POSTGRES_URL: {error}"))?;
    let client = tenure::backend::kube::client_without_retries(kube::Config::infer().await?)?;
    let config = Config::default().with_grace(grace).with_request_timeout(grace);
    operator::run(client, server, &cluster, config).await
}
