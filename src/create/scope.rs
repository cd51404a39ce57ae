use sha2::{Digest, Sha256};

use super::machine::Stamp;
use crate::ConfigError;
use crate::runtime::config::require;

/// Names the objects of one kind in one cluster, among all that share a provider's account.
///
/// It is in every resource's tags and token. So **no two clusters or kinds may share a scope**, and
/// it must never change: a cluster that is rebuilt from a backup keeps the scope of the old one.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Scope {
    cluster: String,
    kind: String,
}

impl Scope {
    /// `cluster` is a name that you give the cluster, such as `prod-eu-1`. `kind` is without a
    /// version, such as `RouteTable.example.com`.
    pub fn new(cluster: impl Into<String>, kind: impl Into<String>) -> Self {
        Self {
            cluster: cluster.into(),
            kind: kind.into(),
        }
    }

    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        // Providers trim tags' values, and the token's parts are joined by line feeds.
        let plain = |text: &str| {
            !text.is_empty() && !text.contains(|c: char| c.is_whitespace() || c.is_control())
        };
        let problem = "must not be empty or hold white space";
        require(plain(&self.cluster), "scope.cluster", problem)?;
        require(plain(&self.kind), "scope.kind", problem)
    }

    /// Each slot is a scope of its own.
    pub(super) fn in_slot(self, slot: &str) -> Self {
        let kind = format!("{}/{slot}", self.kind);
        Self { kind, ..self }
    }

    pub(super) fn parts(&self) -> (String, String) {
        (self.cluster.clone(), self.kind.clone())
    }

    pub(super) fn token(&self, stamp: &Stamp) -> String {
        let Self { cluster, kind } = self;
        let text = format!("{cluster}\n{kind}\n{}\n{}", stamp.uid, stamp.attempt.0);
        format!("{:x}", Sha256::digest(text))
    }
}
