//! Keeps a collection's objects in an informer, and prints a line of JSON for each event.
//!
//! ```text
//! cargo run --features kube --example mirror -- --resource v1/ConfigMap --namespace default
//! ```
//!
//! Its RBAC is in `docs/informer.md`.

mod support;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use futures_util::StreamExt;
use kube::api::DynamicObject;
use serde::Serialize;
use tenure::backend::kube::Api;
use tenure::informer::{Config, Event, Informer};
use tenure::parse_duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// Once so many lines wait for a slow reader, the informer starts to merge events.
const WAITING_LINES: usize = 4096;

/// Mirrors a collection, and prints a line of JSON for each event.
#[derive(Parser)]
struct Flags {
    /// The kind, such as v1/ConfigMap or apps/v1/Deployment
    #[arg(long, value_parser = kind)]
    resource: String,
    /// Mirror only this namespace
    #[arg(long, value_parser = support::namespace)]
    namespace: Option<String>,
    /// The most objects in a page of a list, or 0 for no paging
    #[arg(long, default_value_t = 500)]
    page_size: u32,
    /// How long each watch lasts. A dead connection is noticed 5 s after that
    #[arg(long, default_value = "5m", value_parser = watch_timeout)]
    watch_timeout: Duration,
}

fn kind(text: &str) -> Result<String, &'static str> {
    let parts: Vec<_> = text.split('/').collect();
    if !(2..=3).contains(&parts.len()) || parts.contains(&"") {
        return Err("a kind is written like v1/ConfigMap or apps/v1/Deployment");
    }
    Ok(text.to_owned())
}

fn watch_timeout(text: &str) -> Result<Duration, support::Error> {
    match parse_duration(text)? {
        timeout if timeout < Duration::from_secs(1) => Err("it must be at least 1s".into()),
        timeout => Ok(timeout),
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    event: &'static str,
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
}

impl From<Event<DynamicObject>> for Line {
    fn from(event: Event<DynamicObject>) -> Self {
        let metadata = event.object().map(|object| &object.metadata);
        Self {
            event: match event {
                Event::Added(_) => "added",
                Event::Updated { .. } => "updated",
                Event::Deleted { .. } => "deleted",
                Event::Synced => "synced",
                _ => "other",
            },
            namespace: metadata.and_then(|it| it.namespace.clone()),
            name: metadata.and_then(|it| it.name.clone()),
            uid: metadata.and_then(|it| it.uid.clone()),
            resource_version: metadata.and_then(|it| it.resource_version.clone()),
        }
    }
}

// On one thread, a relist reuses the very memory that it frees.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    support::run(run(Flags::parse())).await
}

async fn run(flags: Flags) -> Result<(), support::Error> {
    let stop = support::stop_signal()?;
    let (lines, mut waiting) = mpsc::channel(WAITING_LINES);
    let (finish, mut finished) = oneshot::channel();
    // A thread of its own, so that a full pipe holds up neither the watch nor a signal.
    std::thread::spawn(move || finish.send(print(&mut waiting)));
    let printed = tokio::select! {
        outcome = mirror(flags, lines) => outcome.map(|()| None)?,
        printed = &mut finished => printed.ok(),
        () = stop => None,
    };
    let printed = match printed {
        None => (timeout(Duration::from_secs(2), finished).await.ok()).and_then(Result::ok),
        printed => printed,
    };
    match printed {
        Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

async fn mirror(flags: Flags, lines: mpsc::Sender<Line>) -> Result<(), support::Error> {
    // A page on a dead connection is given up on as soon as a watch would be.
    let patience = flags.watch_timeout.min(Duration::from_secs(55)) + Duration::from_secs(5);
    let config = Config::default()
        .with_page_size(flags.page_size)
        .with_watch_timeout(flags.watch_timeout)
        .with_request_timeout(patience);
    let discovery = Api::<DynamicObject>::discover(support::client().await?, &flags.resource);
    let mut api = (timeout(patience, discovery).await)
        .map_err(|_| {
            format!(
                "--resource: the server did not say what {} is",
                flags.resource
            )
        })?
        .map_err(|error| format!("--resource: {error}"))?
        .without_managed_fields();
    if let Some(namespace) = flags.namespace.filter(|it| !it.is_empty()) {
        if !api.kind().is_namespaced() {
            tracing::warn!(
                "--namespace has no effect: {} has no namespaces",
                api.kind()
            );
        }
        api = api.in_namespace(&namespace);
    }
    let informer = Informer::builder(api).config(config).start()?;
    let mut events = informer.subscribe();
    while let Some(event) = events.next().await {
        if lines.send(event.into()).await.is_err() {
            return Ok(());
        }
    }
    informer.last_error().map_or(Ok(()), |it| Err(it.into()))
}

fn print(lines: &mut mpsc::Receiver<Line>) -> io::Result<()> {
    let mut output = io::stdout().lock();
    while let Some(line) = lines.blocking_recv() {
        writeln!(output, "{}", serde_json::to_string(&line)?)?;
        output.flush()?;
    }
    Ok(())
}
