//! Collects the CiliumIdentities that no endpoint uses, with Cilium's annotation and flags. Any
//! number of replicas may run at once.
//!
//! ```text
//! cargo run --features kube --example identity_gc -- --dry-run
//! ```
//!
//! Its RBAC, and what it assumes of Cilium's agents, are in `docs/heartbeat.md`.

mod support;

use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgAction, Parser, value_parser};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tenure::backend::kube::Api;
use tenure::backend::{
    Cluster, Error, ErrorKind, Kind, ListRequest, Page, Source, Watch, WatchRequest,
};
use tenure::heartbeat::{Collector, Config};
use tenure::{Key, Object, Resource, parse_duration};

const MARK: &str = "io.cilium.heartbeat";

/// Deletes the CiliumIdentities that no endpoint uses.
#[derive(Parser)]
struct Flags {
    /// The pause between rounds, or 0 to collect nothing
    #[arg(long, default_value = "15m", value_parser = interval, allow_hyphen_values = true)]
    identity_gc_interval: Duration,
    /// How long an unused identity stays marked before it is deleted
    #[arg(long, default_value = "30m", value_parser = positive_duration, allow_hyphen_values = true)]
    identity_heartbeat_timeout: Duration,
    /// The span of time that the rate limit counts deletes in
    #[arg(long, default_value = "1m", value_parser = positive_duration, allow_hyphen_values = true)]
    identity_gc_rate_interval: Duration,
    /// The most deletes that this replica sends in that span
    #[arg(long, default_value_t = 2500, value_parser = value_parser!(u32).range(1..), allow_hyphen_values = true)]
    identity_gc_rate_limit: u32,
    /// Fail a round if the cluster has no CiliumEndpointSlices. Those that it has count either way
    #[arg(
        long,
        action = ArgAction::Set,
        num_args = 0..=1,
        default_value_t = false,
        default_missing_value = "true",
        value_name = "BOOL",
    )]
    enable_cilium_endpoint_slice: bool,
    /// Log what would be marked and deleted, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Serve Prometheus metrics here, such as 127.0.0.1:9963, or :9963 for every interface
    #[arg(long, value_parser = listen_address)]
    metrics_address: Option<SocketAddr>,
}

#[derive(Clone, Deserialize)]
struct Endpoint {
    status: Option<EndpointStatus>,
}

/// Its own `id` numbers the endpoint on its node, and names no identity.
#[derive(Clone, Deserialize)]
struct EndpointStatus {
    identity: Option<IdentityUse>,
}

#[derive(Clone, Deserialize)]
struct EndpointSlice {
    endpoints: Option<Vec<IdentityUse>>,
}

#[derive(Clone, Deserialize)]
struct IdentityUse {
    id: Option<i64>,
}

impl IdentityUse {
    fn key(&self) -> Option<Key> {
        self.id.map(|id| Key::cluster(&id.to_string()))
    }
}

fn used_by_endpoint(endpoint: &Resource<Endpoint>) -> Option<Key> {
    endpoint.body.status.as_ref()?.identity.as_ref()?.key()
}

fn used_by_slice(slice: &Resource<EndpointSlice>) -> Vec<Key> {
    let endpoints = slice.body.endpoints.iter().flatten();
    endpoints.filter_map(IdentityUse::key).collect()
}

/// A kind that a cluster may lack, as Cilium can run without endpoints or without slices.
#[derive(Clone)]
struct Optional<K> {
    client: kube::Client,
    api: Api<K>,
    /// The flag that says that the cluster has it, if that is set.
    required_by: Option<&'static str>,
}

impl<K> Optional<K> {
    fn new(
        client: &kube::Client,
        kind: &Kind,
        plural: &str,
        required_by: Option<&'static str>,
    ) -> Self {
        Self {
            client: client.clone(),
            api: Api::dynamic(client.clone(), kind, plural),
            required_by,
        }
    }

    /// Only discovery can say that the kind is absent: a 404 may mean that this version of it is,
    /// and a 403 comes before a 404.
    async fn explain(&self, refusal: Error) -> Error {
        let unknown = |error| Error::new(ErrorKind::Unavailable, format!("{refusal}; {error}"));
        let (ours, found) = match self.client.discover().await {
            Ok(found) => (self.api.kind(), found),
            Err(error) => return unknown(error),
        };
        if let Some((_, error)) =
            (found.failures.into_iter()).find(|(group, _)| group == ours.group())
        {
            return unknown(error);
        }
        let is_ours = |kind: &&Kind| kind.group() == ours.group() && kind.name() == ours.name();
        let (kind, cause) = match (
            found.kinds.iter().map(|it| &it.kind).find(is_ours),
            self.required_by,
        ) {
            (Some(served), _) => (
                ErrorKind::Invalid,
                format!("{refusal}; the cluster serves {served}"),
            ),
            (None, Some(flag)) => (
                ErrorKind::Invalid,
                format!("{flag} is set, but {ours} is not served"),
            ),
            (None, None) => (ErrorKind::NotServed, format!("{ours} is not served")),
        };
        tracing::debug!("{cause}");
        Error::new(kind, cause)
    }
}

impl<K: Object + DeserializeOwned> Source for Optional<K> {
    type Object = K;

    fn describe(&self) -> String {
        self.api.describe()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<K>, Error> {
        match self.api.list(request).await {
            Err(error) if matches!(error.kind(), ErrorKind::NotServed | ErrorKind::Forbidden) => {
                Err(self.explain(error).await)
            }
            page => page,
        }
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<K>, Error> {
        self.api.watch(request).await
    }
}

fn interval(text: &str) -> Result<Duration, support::Error> {
    match parse_duration(text)? {
        Duration::ZERO => Ok(Duration::ZERO),
        _ => positive_duration(text),
    }
}

/// No request is quicker than a millisecond, so less is a slip such as `30ns` for `30s`.
fn positive_duration(text: &str) -> Result<Duration, support::Error> {
    let duration = Some(parse_duration(text)?).filter(|it| it.as_millis() > 0);
    Ok(duration.ok_or("must be at least 1ms")?)
}

fn listen_address(text: &str) -> Result<SocketAddr, support::Error> {
    let host = if text.starts_with(':') { "0.0.0.0" } else { "" };
    let mut addresses = format!("{host}{text}").to_socket_addrs()?;
    Ok(addresses.next().ok_or("the host has no address")?)
}

fn start(client: kube::Client, flags: &Flags) -> Result<Collector, support::Error> {
    let config = Config::default()
        .with_annotation(MARK)
        .with_interval(flags.identity_gc_interval)
        .with_timeout(flags.identity_heartbeat_timeout)
        .with_rate_limit(
            flags.identity_gc_rate_limit,
            flags.identity_gc_rate_interval,
        )
        .with_dry_run(flags.dry_run);

    let kind = Kind::cluster("cilium.io/v2", "CiliumIdentity");
    let identities = Api::<Resource>::dynamic(client.clone(), &kind, "ciliumidentities");
    let kind = Kind::namespaced("cilium.io/v2", "CiliumEndpoint");
    let endpoints = Optional::new(&client, &kind, "ciliumendpoints", None);
    let kind = Kind::cluster("cilium.io/v2alpha1", "CiliumEndpointSlice");
    let flag = (flags.enable_cilium_endpoint_slice).then_some("--enable-cilium-endpoint-slice");
    let slices = Optional::new(&client, &kind, "ciliumendpointslices", flag);
    // Slices trail the endpoints, so they are read as well as those, and after them.
    let collector = Collector::builder(identities.metadata_only(), endpoints, used_by_endpoint)
        .references(slices, used_by_slice)
        .optional_sources();
    Ok(collector.config(config).start()?)
}

async fn collect(flags: Flags) -> Result<(), support::Error> {
    let stop = support::stop_signal()?;
    if let Some(address) = flags.metrics_address {
        let exporter = PrometheusBuilder::new().with_http_listener(address);
        (exporter.install()).map_err(|error| format!("--metrics-address {address}: {error}"))?;
    }
    // Exiting would make a Deployment start it again and again.
    if flags.identity_gc_interval.is_zero() {
        tracing::info!("collection is disabled, since --identity-gc-interval is 0");
        stop.await;
        return Ok(());
    }
    let collector = start(support::client().await?, &flags)?;
    stop.await;
    collector.shutdown().await;
    Ok(())
}

#[tokio::main]
async fn main() -> ExitCode {
    support::run(collect(Flags::parse())).await
}
