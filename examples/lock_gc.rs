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
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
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
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = max_hold)]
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
            etcd.map_err(|_| format!("etcd did not answer within {PATIENCE:?}"))?
        }
    };
    let etcd = etcd.map_err(|error| match error.kind() {
        ErrorKind::Invalid => format!("--endpoints: {error}"),
        ErrorKind::Forbidden => format!("--user and --password-file: {error}"),
        _ => error.to_string(),
    })?;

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

fn max_hold(text: &str) -> Result<Duration, support::Error> {
    match tenure::parse_duration(text)? {
        limit if limit < Duration::from_millis(1) => Err("must be at least 1ms".into()),
        limit => Ok(limit),
    }
}

fn options(arguments: &Arguments) -> Result<ConnectOptions, support::Error> {
    let mut options = ConnectOptions::new().with_connect_timeout(PATIENCE);
    let is_https = |url: &String| url.trim().starts_with("https://");
    if let Some(file) = &arguments.cacert {
        let mut tls = TlsOptions::new().ca_certificate(read("--cacert", file, authority)?);
        if let (Some(cert), Some(key)) = (&arguments.cert, &arguments.key) {
            let (cert, chain) = read("--cert", cert, |pem| {
                Ok((pem.to_owned(), certificates(pem)?))
            })?;
            tls = tls.identity(read("--key", key, |pem| identity(&cert, chain, pem))?);
        }
        options = options.with_tls(tls);
    } else if arguments.endpoints.iter().any(is_https) {
        return Err("an https endpoint needs --cacert".into());
    }
    if let (Some(user), Some(file)) = (&arguments.user, &arguments.password_file) {
        let first_line = |text: &str| Ok(text.lines().next().unwrap_or_default().to_owned());
        options = options.with_user(user, read("--password-file", file, first_line)?);
    }
    Ok(options)
}

/// Reads and parses the file of a flag. An error names both.
fn read<T>(
    flag: &str,
    file: &Path,
    parse: impl FnOnce(&str) -> Result<T, support::Error>,
) -> Result<T, support::Error> {
    let text = std::fs::read_to_string(file).map_err(support::Error::from);
    let parsed = text.and_then(|text| parse(text.trim_start_matches('\u{feff}')));
    parsed.map_err(|error| format!("{flag} {}: {error}", file.display()).into())
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, support::Error> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?;
    let (valid, _) = RootCertStore::empty().add_parsable_certificates(found.clone());
    match valid {
        0 => Err("it holds no certificate in PEM".into()),
        _ => Ok(found),
    }
}

/// The client would skip what it cannot parse, trust nobody, and retry for ever.
fn authority(pem: &str) -> Result<Certificate, support::Error> {
    certificates(pem).map(|_| Certificate::from_pem(pem))
}

fn identity(
    cert: &str,
    chain: Vec<CertificateDer<'static>>,
    pem: &str,
) -> Result<Identity, support::Error> {
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes());
    let key = key.map_err(|_| "it holds no unencrypted private key in PEM")?;
    let key = rustls::crypto::ring::sign::any_supported_type(&key)?;
    let matched = CertifiedKey::new(chain, key).keys_match();
    matched.map_err(|error| format!("it does not go with --cert: {error}"))?;
    Ok(Identity::from_pem(cert, pem))
}
