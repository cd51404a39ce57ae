//! The names that the replicas, the user and the observer agree on.
//!
//! Everything lives in the API server's etcd, so that one history puts it all in order.

use std::time::Duration;

use etcd_client::Client;
use serde_json::Value;

#[derive(
    Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, serde::Deserialize, serde::Serialize,
)]
pub enum Protocol {
    Informer,
    Heartbeat,
    Create,
    Owners,
    Locks,
}

impl Protocol {
    pub const ALL: [Self; 5] = [
        Self::Informer,
        Self::Heartbeat,
        Self::Create,
        Self::Owners,
        Self::Locks,
    ];
}

pub const GROUP: &str = "soak.example.com";
pub const NAMESPACE: &str = "default";

/// A custom kind. Those are stored as JSON, which the observer can read.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
}

/// Parts own each other, and the informers mirror them.
pub const PARTS: Kind = kind("Part", "parts");
/// Holders share pools, and their references are claims.
pub const POOLS: Kind = kind("Pool", "pools");
pub const CLAIMS: Kind = kind("Claim", "claims");
/// Each table stands for a resource in the cloud.
pub const TABLES: Kind = kind("Table", "tables");

const fn kind(name: &'static str, plural: &'static str) -> Kind {
    Kind { name, plural }
}

impl Kind {
    pub fn api_version(self) -> String {
        format!("{GROUP}/v1")
    }

    /// Where the API server stores objects of this kind.
    pub fn prefix(self) -> String {
        format!("/registry/{GROUP}/{}/{NAMESPACE}/", self.plural)
    }
}

/// The parts are named `part-0` and so on.
pub const PART_NAMES: u8 = 30;
/// The pool that each holder keeps for as long as it lives.
pub const KEPT_POOL: &str = "kept";

pub const CLOUD: &str = "/soak/cloud/";
pub const LOCKS: &str = "/soak/locks/";
pub const LOCK_NAMES: [&str; 2] = ["a", "b"];
/// Each lock guards the counter of its name.
pub const COUNTERS: &str = "/soak/counters/";
/// While this key exists, no caller asks for anything new.
pub const REST: &str = "/soak/rest";
/// What callers were told, and what the user means to do, by topic.
pub const SAID: &str = "/soak/said/";

/// A link to etcd that passes no proxy. A statement that is lost only leaves less to judge.
#[derive(Clone)]
pub struct Journal(pub Client);

impl Journal {
    pub async fn connect(url: &str) -> Self {
        Self(Client::connect([url], None).await.unwrap())
    }

    /// Whether the statement is known to be in the history.
    pub async fn say(&self, topic: &str, statement: Value) -> bool {
        let mut client = self.0.kv_client();
        let put = client.put(format!("{SAID}{topic}"), statement.to_string(), None);
        briefly(put).await.is_some()
    }

    /// The current revision, and whether this is a rest.
    pub async fn now(&self) -> Option<(i64, bool)> {
        let reply = briefly(self.0.kv_client().get(REST, None)).await?;
        Some((reply.header()?.revision(), reply.count() > 0))
    }

    pub async fn is_time_to_work(&self) -> bool {
        self.now().await.is_some_and(|(_, resting)| !resting)
    }
}

/// A request's result, unless it fails or takes long.
pub async fn briefly<T, E>(request: impl Future<Output = Result<T, E>>) -> Option<T> {
    let reply = tokio::time::timeout(Duration::from_secs(2), request).await;
    reply.ok()?.ok()
}
