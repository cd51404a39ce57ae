//! Reads the flags, and starts the controller and the sweep.

#[path = "../../support/mod.rs"]
mod support;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use futures_util::FutureExt;
use k8s_openapi::api::core::v1::Namespace;
use kube::CustomResourceExt;
use route_tables::crd::RouteTable;
use route_tables::{controller, ec2};
use tenure::backend::kube::Api;
use tenure::backend::{ListRequest, Source};
use tenure::create::{Collector, Config, Creator, Scope};
use tenure::parse_duration;

/// Keeps one EC2 route table for each RouteTable object (example.tenure.dev/v1).
///
/// It reads the usual kubeconfig, and the AWS SDK's usual settings: AWS_REGION, the credentials,
/// and AWS_ENDPOINT_URL.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// Print the CustomResourceDefinition, and exit
    #[arg(long)]
    print_crd: bool,
    /// How long after a create EC2's "not found" is not believed
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    grace: Duration,
    /// Rely on tags alone, and not on EC2's idempotency token
    #[arg(long)]
    no_client_token: bool,
    /// This cluster's name in tags. No two clusters may share one [default: the UID of kube-system]
    #[arg(long)]
    cluster: Option<String>,
    /// The pause between sweeps for tables that no object records
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    sweep_interval: Duration,
}

#[tokio::main]
async fn main() -> ExitCode {
    support::run(run(Flags::parse())).await
}

async fn run(flags: Flags) -> Result<(), support::Error> {
    if flags.print_crd {
        let crd = serde_json::to_string_pretty(&RouteTable::crd())?;
        return Ok(writeln!(std::io::stdout(), "{crd}")?);
    }
    let stop = support::stop_signal()?.shared();
    let (client, creator) = tokio::select! {
        connected = connect(flags) => connected?,
        () = stop.clone() => return Ok(()),
    };
    let sweep = Collector::builder(&creator).start()?;
    tracing::info!("watching RouteTable objects");
    controller::run(client, creator, stop).await;
    sweep.shutdown().await;
    Ok(())
}

async fn connect(
    flags: Flags,
) -> Result<(kube::Client, Creator<Api<RouteTable>, ec2::RouteTables>), support::Error> {
    let aws = ec2::client(aws_config::from_env()).await;
    aws.config()
        .region()
        .ok_or("there is no AWS region: set AWS_REGION")?;
    let client = support::client().await?;
    let objects = Api::<RouteTable>::new(client.clone());
    // A missing CRD or permission is better told now than retried for ever.
    objects.list(ListRequest::new(1, None)).await?;
    let cluster = match flags.cluster {
        Some(name) => name,
        None => {
            let system = kube::Api::<Namespace>::all(client.clone())
                .get("kube-system")
                .await?;
            system.metadata.uid.unwrap_or_default()
        }
    };
    let config = Config::default()
        .with_grace(flags.grace)
        .with_request_timeout(
            flags
                .grace
                .clamp(Duration::from_secs(5), Duration::from_secs(30)),
        )
        .with_check_interval((flags.grace / 4).min(Duration::from_secs(2)))
        .with_sweep_interval(flags.sweep_interval);
    let provider = ec2::RouteTables::new(aws, !flags.no_client_token);
    let scope = Scope::new(cluster, "RouteTable.example.tenure.dev");
    Ok((
        client,
        Creator::builder(objects, provider, scope)
            .config(config)
            .build()?,
    ))
}
