//! Tokens, names and tags: how a resource is traced back to its object.

use sha2::{Digest, Sha256};

use super::machine::{Attempt, Stamp};
use super::{Request, Tags};
use crate::runtime::config::require;
use crate::{ConfigError, Key};

const CLUSTER: &str = "tenure.dev/cluster";
const KIND: &str = "tenure.dev/kind";
const NAMESPACE: &str = "tenure.dev/namespace";
const NAME: &str = "tenure.dev/name";
pub(super) const UID: &str = "tenure.dev/uid";
const ATTEMPT: &str = "tenure.dev/attempt";
pub(super) const TAG_NAMES: [&str; 6] = [CLUSTER, KIND, NAMESPACE, NAME, UID, ATTEMPT];

/// Names the objects of one kind in one cluster, among all that share a provider's account.
///
/// The sweep deletes what has this scope's tags and no owner. So **no two clusters or kinds may
/// share a scope**, and it must never change.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Scope {
    cluster: String,
    kind: String,
}

impl Scope {
    /// The UID of the namespace `kube-system` makes a good `cluster`. `kind` is without a version,
    /// such as `RouteTable.example.com`.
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

    pub(super) fn token(&self, stamp: &Stamp) -> String {
        let Self { cluster, kind } = self;
        let text = format!("{cluster}\n{kind}\n{}\n{}", stamp.uid, stamp.attempt.0);
        format!("{:x}", Sha256::digest(text))
    }

    pub(super) fn name(&self, stamp: &Stamp) -> String {
        format!("tenure-{:.23}", self.token(stamp))
    }

    /// The tags that all of this scope's resources have.
    pub(super) fn tags(&self) -> Tags {
        Tags::from([
            (CLUSTER.into(), self.cluster.clone()),
            (KIND.into(), self.kind.clone()),
        ])
    }

    /// The tags that tell one attempt's resources from all others.
    pub(super) fn attempt_tags(&self, stamp: &Stamp) -> Tags {
        let mut tags = self.tags();
        tags.insert(UID.into(), stamp.uid.to_string());
        tags.insert(ATTEMPT.into(), stamp.attempt.0.to_string());
        tags
    }

    pub(super) fn request<P>(&self, key: &Key, stamp: &Stamp, params: P) -> Request<P> {
        let mut tags = self.attempt_tags(stamp);
        tags.insert(NAME.into(), key.name().into());
        tags.extend(
            key.namespace()
                .map(|namespace| (NAMESPACE.into(), namespace.into())),
        );
        Request {
            params,
            token: self.token(stamp),
            name: self.name(stamp),
            tags,
        }
    }

    pub(super) fn covers(&self, tags: &Tags) -> bool {
        tags.get(CLUSTER) == Some(&self.cluster) && tags.get(KIND) == Some(&self.kind)
    }
}

/// The owner that tags name, unless one is missing or malformed.
pub(super) fn owner(tags: &Tags) -> Option<(Key, Stamp)> {
    let tag = |name| {
        tags.get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    };
    let stamp = Stamp {
        uid: tag(UID)?.into(),
        attempt: Attempt(tag(ATTEMPT)?.parse().ok()?),
    };
    Some((Key::new(tag(NAMESPACE), tag(NAME)?), stamp))
}
