//! Breaks stale locks in etcd, in Cilium's and etcd's key layouts and in this library's.
//!
//! ```text
//! lock_gc --endpoints http://127.0.0.1:2379 --prefix cilium/state/identities/v1/locks/
//! ```
//!
//! Its etcd role needs to read and write the prefix, and for a dry run only to read it.

mod support;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use clap::builder::NonEmptyStringValueParser;
use tenure::backend::ErrorKind;
use tenure::backend::etcd::Etcd;
use tenure::backend::etcd::client::{Certificate, ConnectOptions, Identity, TlsOptions};
use tenure::locks::{self, Collector, Config};
use tokio::sync::mpsc;

const PATIENCE: Duration = Duration::from_secs(10);

/// Breaks each lock under a prefix that one acquisition has owned for too long.
///
/// It cannot tell a leak from a long hold, so every client under the prefix must fence its writes.
/// Cilium does. `etcdctl lock` and etcd's elections do not.
#[derive(Parser)]
struct Arguments {
    /// etcd's client URLs, separated by commas
    #[arg(long, value_name = "URL", required = true, value_delimiter = ',')]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    endpoints: Vec<String>,
    /// Where the locks are; a `/` is added if it does not end in one
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    prefix: String,
    /// How long one acquisition may own a lock
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = tenure::parse_duration)]
    max_hold: Duration,
    /// Log the locks that would be broken, and break none
    #[arg(long)]
    dry_run: bool,
    /// The authority that signed the servers' certificates, as PEM
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
    /// The client's certificate, as PEM
    #[arg(long, value_name = "FILE", requires_all = ["key", "cacert"])]
    cert: Option<PathBuf>,
    /// The client's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// The etcd user to log in as
    #[arg(long, value_name = "NAME", requires = "password_file")]
    user: Option<String>,
    /// A file whose first line is that user's password
    #[arg(long, value_name = "FILE", requires = "user")]
    password_file: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    support::run(collect(Arguments::parse())).await
}

async fn collect(arguments: Arguments) -> Result<(), support::Error> {
    let mut stop = std::pin::pin!(support::stop_signal()?);
    let connecting = Etcd::connect(&arguments.endpoints, options(&arguments)?);
    let etcd = tokio::select! {
        () = &mut stop => return Ok(()),
        etcd = tokio::time::timeout(PATIENCE, connecting) => {
            etcd.map_err(|_| format!("etcd did not answer within {PATIENCE:?}"))??
        }
    };

    let Arguments {
        prefix,
        max_hold,
        dry_run,
        ..
    } = arguments;
    let (refusals, mut refused) = mpsc::channel(1);
    let collector = Collector::builder(etcd, prefix.clone())
        .config(
            Config::default()
                .with_max_hold(max_hold)
                .with_dry_run(dry_run),
        )
        .on_round(move |round| {
            // An outage passes, but a missing permission needs a person.
            if let Err(locks::Error::Backend(error)) = round
                && error.kind() == ErrorKind::Forbidden
            {
                refusals.try_send(error.clone()).ok();
            }
        })
        .start()?;
    tracing::info!(prefix, ?max_hold, dry_run, "collecting stale locks");

    let result = tokio::select! {
        () = stop => Ok(()),
        Some(error) = refused.recv() => Err(format!("cannot read {prefix:?}: {error}").into()),
    };
    collector.shutdown().await;
    result
}

fn options(arguments: &Arguments) -> Result<ConnectOptions, support::Error> {
    let mut options = ConnectOptions::new().with_connect_timeout(PATIENCE);
    if let Some(authority) = &arguments.cacert {
        let mut tls = TlsOptions::new().ca_certificate(Certificate::from_pem(read(authority)?));
        if let (Some(cert), Some(key)) = (&arguments.cert, &arguments.key) {
            tls = tls.identity(Identity::from_pem(read(cert)?, read(key)?));
        }
        options = options.with_tls(tls);
    } else if arguments
        .endpoints
        .iter()
        .any(|url| url.starts_with("https://"))
    {
        return Err("an https endpoint needs --cacert".into());
    }
    if let (Some(user), Some(file)) = (&arguments.user, &arguments.password_file) {
        options = options.with_user(user, read(file)?.lines().next().unwrap_or_default());
    }
    Ok(options)
}

fn read(file: &Path) -> Result<String, support::Error> {
    let text =
        std::fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
