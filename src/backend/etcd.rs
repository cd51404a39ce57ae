//! A [`Store`] on a real etcd, through the crate `etcd-client`.
//!
//! The endpoints, TLS and authentication are those of the client that it is given.
//!
//! ```no_run
//! use tenure::backend::etcd::Etcd;
//! use tenure::backend::etcd::client::{Certificate, ConnectOptions, TlsOptions};
//!
//! # async fn connect() -> Result<(), Box<dyn std::error::Error>> {
//! let authority = Certificate::from_pem(std::fs::read("ca.pem")?);
//! let options = ConnectOptions::new()
//!     .with_tls(TlsOptions::new().ca_certificate(authority))
//!     .with_user("agent", std::env::var("ETCD_PASSWORD")?);
//! let etcd = Etcd::connect(&["https://127.0.0.1:2379"], options).await?;
//! # Ok(())
//! # }
//! ```

use std::io;
use std::sync::Arc;
use std::time::Duration;

use educe::Educe;
pub use etcd_client as client;
use etcd_client::{
    Client, CompareOp, ConnectOptions, GetOptions, KeyValue, LeaseTimeToLiveOptions, PutOptions,
    ResponseHeader, SortOrder, SortTarget, TxnOp, TxnOpResponse, WatchFilterType, WatchOptions,
};

use super::kv::{Compare, Entry, LeaseId, Read, Reply, Revision, Store, Txn, Write};
use super::{Error, ErrorKind};
use crate::runtime::Turns;
use crate::sync::Mutex;

const PAGE_SIZE: i64 = 1000;

/// A script that sets up a role changes etcd's users and roles several times in a row.
const LOGINS_FOR_ONE_REQUEST: usize = 3;

// etcd hangs up on pings less than 5 s apart. Together these are well within the default lease.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to an etcd cluster. Clones share it.
///
/// Every change to etcd's users or roles outdates its JWTs. A request that is refused for that
/// has had no effect, so it is sent again after a new login.
#[derive(Clone, Educe)]
#[educe(Debug)]
pub struct Etcd {
    #[educe(Debug(ignore))]
    client: Client,
    #[educe(Debug(ignore))]
    logins: Arc<Logins>,
}

/// Lets the requests that find one token outdated share one login, which costs etcd a bcrypt.
#[derive(Default)]
struct Logins {
    turns: Turns,
    count: Mutex<u64>,
}

impl Etcd {
    /// Connects with `options`, of which it overrides three. [`Etcd::new`] overrides none.
    ///
    /// - An expired token is renewed.
    /// - A member that has no leader refuses requests and ends watches, so that they move to another.
    /// - A connection that is in use and has been silent for 15 s, despite a ping, is replaced.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Invalid`] for an endpoint that is not `[http:// or https://]HOST[:PORT]`, and
    /// whatever a login meets.
    pub async fn connect(
        endpoints: &[impl AsRef<str>],
        options: ConnectOptions,
    ) -> Result<Self, Error> {
        let options = options
            .with_auto_token_refresh(true)
            .with_require_leader(true)
            .with_keep_alive(PING_INTERVAL, PING_TIMEOUT)
            .with_keep_alive_while_idle(false);
        let endpoints = endpoints.iter().map(|url| endpoint(url.as_ref()));
        let endpoints = endpoints.collect::<Result<Vec<_>, _>>()?;
        let client = Client::connect(endpoints, Some(options)).await;
        client.map(Self::new).map_err(failed("connect"))
    }

    /// Uses a client as it is.
    pub fn new(client: Client) -> Self {
        let logins = Arc::default();
        Self { client, logins }
    }

    /// The client, for requests of your own.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A page may be larger than gRPC's default limit of 4 MiB.
    fn kv(&self) -> etcd_client::KvClient {
        self.client
            .kv_client()
            .max_decoding_message_size(usize::MAX)
    }

    fn leases(&self) -> etcd_client::LeaseClient {
        self.client.lease_client()
    }

    async fn send<T, F: Future<Output = Result<T, etcd_client::Error>>>(
        &self,
        name: &'static str,
        request: impl Fn() -> F,
    ) -> Result<T, Error> {
        for _ in 0..LOGINS_FOR_ONE_REQUEST {
            let logins = *self.logins.count.lock();
            match request().await {
                Err(etcd_client::Error::GRpcStatus(status)) if is_outdated(status.message()) => {}
                result => return result.map_err(failed(name)),
            }
            self.log_in_after(logins).await?;
        }
        request().await.map_err(failed(name))
    }

    async fn log_in_after(&self, logins: u64) -> Result<(), Error> {
        let _turn = self.logins.turns.take().await;
        if *self.logins.count.lock() == logins {
            let login = self.client.refresh_token().await.map_err(failed("log in"));
            // Whatever became of the login, the request that needed it was refused.
            login.map_err(|error| match error.kind() {
                ErrorKind::Unknown => Error::new(ErrorKind::Unavailable, error.to_string()),
                _ => error,
            })?;
            *self.logins.count.lock() += 1;
        }
        Ok(())
    }
}

impl Store for Etcd {
    async fn txn(&self, txn: Txn) -> Result<Reply, Error> {
        let read = txn.read.into_iter().map(read_op);
        let then = read.chain(txn.writes.into_iter().map(write_op));
        let request = etcd_client::Txn::new()
            .when(txn.when.into_iter().map(compare).collect::<Vec<_>>())
            .and_then(then.collect::<Vec<_>>())
            .or_else(txn.otherwise.into_iter().map(read_op).collect::<Vec<_>>());
        let txn = || async { self.kv().txn(request.clone()).await };
        let response = self.send("txn", txn).await?;
        let found = match response.op_responses().first_mut() {
            Some(TxnOpResponse::Get(read)) => read.take_kvs().pop().map(entry),
            _ => None,
        };
        Ok(Reply {
            succeeded: response.succeeded(),
            revision: revision(revision_of(response.header())?),
            found,
        })
    }

    async fn list(&self, prefix: &[u8]) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::<Entry>::new();
        // Zero asks for the latest revision, and the first page says which that was.
        let mut at = 0;
        loop {
            let from = match entries.last() {
                Some(last) => [&last.key[..], &[0]].concat(),
                None if prefix.is_empty() => vec![0],
                None => prefix.to_vec(),
            };
            let options = GetOptions::new().with_range(end_of(prefix));
            let options = options.with_limit(PAGE_SIZE).with_revision(at);
            let get = || async { self.kv().get(from.clone(), Some(options.clone())).await };
            let mut page = self.send("list", get).await?;
            if at == 0 {
                at = revision_of(page.header())?;
            }
            entries.extend(page.take_kvs().into_iter().map(entry));
            if !page.more() {
                return Ok(entries);
            }
        }
    }

    async fn deleted(&self, key: &[u8], seen: Revision) -> Result<(), Error> {
        // Not from the revision after: etcd 3.4.16 and others drop a deletion at the very revision
        // of a compaction, and tell a watch that starts there nothing.
        let options = WatchOptions::new()
            .with_start_revision(seen.get().cast_signed())
            .with_filters([WatchFilterType::NoPut]);
        let watch = || async {
            self.client
                .watch_client()
                .watch(key, Some(options.clone()))
                .await
        };
        let mut watch = self.send("watch", watch).await?;
        while let Some(response) = watch.message().await.map_err(failed("watch"))? {
            if !response.events().is_empty() {
                return Ok(());
            }
            if response.compact_revision() != 0 {
                let message = format!("etcd watch: revision {seen} has been compacted away");
                return Err(Error::new(ErrorKind::Expired, message));
            }
            if response.canceled() {
                let reason = response.cancel_reason();
                let message = format!("etcd watch: it was cancelled: {reason}");
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            "etcd watch: it was closed",
        ))
    }

    async fn grant(&self, ttl: Duration) -> Result<LeaseId, Error> {
        let seconds = i64::try_from(ttl.as_nanos().div_ceil(1_000_000_000)).unwrap_or(i64::MAX);
        let grant = || async { self.leases().grant(seconds, None).await };
        Ok(lease(self.send("grant", grant).await?.id()))
    }

    async fn renew(&self, lease: LeaseId) -> Result<(), Error> {
        // Opening the stream sends one renewal, and waits for its answer.
        let renew = || async { self.leases().keep_alive(number(lease)).await };
        self.send("renew", renew).await.map(drop)
    }

    async fn revoke(&self, lease: LeaseId) -> Result<(), Error> {
        let revoke = || async { self.leases().revoke(number(lease)).await };
        self.send("revoke", revoke).await.map(drop)
    }

    async fn leased_keys(&self, lease: LeaseId) -> Result<Vec<Vec<u8>>, Error> {
        let options = || Some(LeaseTimeToLiveOptions::new().with_keys());
        let read = || async { self.leases().time_to_live(number(lease), options()).await };
        let response = self.send("read a lease", read).await?;
        if response.granted_ttl() == 0 {
            let message = format!("etcd has no lease {lease}");
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(response.keys().to_vec())
    }
}

/// etcd-client takes an unknown scheme for a host, and a bad port for port 80.
fn endpoint(url: &str) -> Result<&str, Error> {
    let url = url.trim();
    let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
    let address = rest.split('/').next().unwrap_or_default();
    let (host, port) = match address.rsplit_once(':') {
        Some(parts) if !address.ends_with(']') => parts,
        _ => (address, "80"),
    };
    if matches!(scheme, "http" | "https") && !host.is_empty() && port.parse::<u16>().is_ok() {
        return Ok(url);
    }
    let message = format!("{url:?} is not like http://HOST:PORT or https://HOST:PORT");
    Err(Error::new(ErrorKind::Invalid, message))
}

fn compare(compare: Compare) -> etcd_client::Compare {
    use etcd_client::Compare as Theirs;
    // A missing key compares as revision 0, which must not pass for one that exists.
    let exists_at = |at: Revision| at.get().max(1).cast_signed();
    match compare {
        Compare::Absent(key) => Theirs::create_revision(key, CompareOp::Equal, 0),
        Compare::Created(key, at) => Theirs::create_revision(key, CompareOp::Equal, exists_at(at)),
        Compare::Modified(key, at) => Theirs::mod_revision(key, CompareOp::Equal, exists_at(at)),
    }
}

fn read_op(read: Read) -> TxnOp {
    match read {
        Read::Key(key) => TxnOp::get(key, None),
        Read::Newest { prefix, before } => {
            // Zero means no bound, and no key is created at revision 1.
            let latest = before.map_or(0, |before| before.get().max(2).cast_signed() - 1);
            let options = GetOptions::new()
                .with_prefix()
                .with_max_create_revision(latest)
                .with_sort(SortTarget::Create, SortOrder::Descend)
                .with_limit(1);
            TxnOp::get(prefix, Some(options))
        }
    }
}

fn write_op(write: Write) -> TxnOp {
    match write {
        Write::Put(key, value, lease) => {
            let options = lease.map(|lease| PutOptions::new().with_lease(number(lease)));
            TxnOp::put(key, value, options)
        }
        Write::Delete(key) => TxnOp::delete(key, None),
    }
}

fn entry(stored: KeyValue) -> Entry {
    let (created, modified) = (stored.create_revision(), stored.mod_revision());
    let lease = (stored.lease() != 0).then(|| lease(stored.lease()));
    let (key, value) = stored.into_key_value();
    Entry {
        key,
        value,
        created: revision(created),
        modified: revision(modified),
        lease,
    }
}

/// The first key after all that start with `prefix`. To etcd, a zero byte means no end.
fn end_of(prefix: &[u8]) -> Vec<u8> {
    match prefix.iter().rposition(|byte| *byte < u8::MAX) {
        Some(last) => [&prefix[..last], &[prefix[last] + 1]].concat(),
        None => vec![0],
    }
}

fn revision(number: i64) -> Revision {
    Revision::new(number.cast_unsigned())
}

fn lease(number: i64) -> LeaseId {
    LeaseId::new(number.cast_unsigned())
}

fn number(lease: LeaseId) -> i64 {
    lease.get().cast_signed()
}

fn revision_of(header: Option<&ResponseHeader>) -> Result<i64, Error> {
    let missing = || Error::new(ErrorKind::Undecodable, "etcd's reply has no header");
    header.map(ResponseHeader::revision).ok_or_else(missing)
}

/// Only what etcd is known to refuse before or instead of applying counts as a rejection. Above all,
/// `Unavailable` is also its code for a proposal that timed out and may yet be committed.
fn failed(request: &'static str) -> impl Fn(etcd_client::Error) -> Error {
    use etcd_client::Error as Theirs;
    move |error| {
        let (mut kind, mut cause) = match &error {
            Theirs::GRpcStatus(status) => {
                let kind = kind_of(status.code().into(), status.message());
                (kind, status.message().to_owned())
            }
            Theirs::LeaseKeepAliveError(cause) if cause == "lease not found" => {
                (ErrorKind::NotFound, cause.clone())
            }
            Theirs::InvalidArgs(_) | Theirs::InvalidUri(_) => {
                (ErrorKind::Invalid, error.to_string())
            }
            _ => (ErrorKind::Unknown, error.to_string()),
        };
        let source = match &error {
            Theirs::GRpcStatus(status) => std::error::Error::source(status),
            Theirs::TransportError(transport) => std::error::Error::source(transport),
            _ => None,
        };
        if let Some(root) = std::iter::successors(source, |error| error.source()).last() {
            cause = format!("{cause}: {root}");
            // Nothing was sent, so a member that is down puts no write in doubt.
            let io_kind = root.downcast_ref().map(io::Error::kind);
            if io_kind == Some(io::ErrorKind::ConnectionRefused) {
                kind = ErrorKind::Unavailable;
            }
        }
        Error::new(kind, format!("etcd {request}: {cause}"))
    }
}

/// The first is how etcd 3.4 says it.
fn is_outdated(message: &str) -> bool {
    message.ends_with("revision in header is old")
        || message.ends_with("revision of auth store is old")
}

fn kind_of(grpc_code: i32, message: &str) -> ErrorKind {
    const INVALID_ARGUMENT: i32 = 3;
    const PERMISSION_DENIED: i32 = 7;
    const UNAUTHENTICATED: i32 = 16;
    match (grpc_code, message.strip_prefix("etcdserver: ")) {
        (_, Some("requested lease not found")) => ErrorKind::NotFound,
        (_, Some("mvcc: required revision has been compacted")) => ErrorKind::Expired,
        _ if is_outdated(message) => ErrorKind::Unavailable,
        (_, Some("too many requests")) => ErrorKind::Unavailable,
        (PERMISSION_DENIED | UNAUTHENTICATED, _) => ErrorKind::Forbidden,
        (_, Some("user name is empty" | "authentication failed, invalid user ID or password")) => {
            ErrorKind::Forbidden
        }
        (INVALID_ARGUMENT, _) | (_, Some("too large lease TTL")) => ErrorKind::Invalid,
        _ => ErrorKind::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outdated_token_is_a_passing_refusal_in_each_release_of_etcd() {
        for (code, message) in [
            (2, "auth: revision in header is old"),
            (3, "etcdserver: revision of auth store is old"),
        ] {
            assert!(is_outdated(message));
            assert_eq!(kind_of(code, message), ErrorKind::Unavailable);
        }
    }

    #[test]
    fn an_endpoint_has_a_known_scheme_a_host_and_a_valid_port() {
        for good in [
            "etcd",
            "etcd:2379",
            " https://etcd:2379/ ",
            "http://[::1]",
            "[::1]:2379",
        ] {
            assert_eq!(endpoint(good), Ok(good.trim()));
        }
        for bad in [
            "",
            "ftp://etcd:2379",
            "http://:2379",
            "etcd:99999",
            "http:/etcd:2379",
        ] {
            assert_eq!(
                endpoint(bad).unwrap_err().kind(),
                ErrorKind::Invalid,
                "{bad}"
            );
        }
    }
}
