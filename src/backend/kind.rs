use std::fmt;
use std::sync::Arc;

use super::{Error, ErrorKind};
use crate::Key;
use crate::machine::Visit;

/// A kind of object that a server serves. It prints as `apps/v1/Deployment`.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Visit)]
pub struct Kind {
    api_version: Arc<str>,
    name: Arc<str>,
    namespaced: bool,
}

impl Kind {
    /// A kind whose objects live in namespaces.
    pub fn namespaced(api_version: &str, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            name: name.into(),
            namespaced: true,
        }
    }

    /// A kind whose objects live at cluster scope.
    pub fn cluster(api_version: &str, name: &str) -> Self {
        Self {
            namespaced: false,
            ..Self::namespaced(api_version, name)
        }
    }

    /// The group and version, such as `apps/v1`, or `v1` for the core group.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The group, such as `apps`. The core group's is empty.
    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// The name, such as `Deployment`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether its objects live in namespaces.
    pub fn is_namespaced(&self) -> bool {
        self.namespaced
    }

    /// Refuses a key that no object of this kind can have, so that it is never read as absent.
    pub(crate) fn validate(&self, key: &Key) -> Result<(), Error> {
        let malformed = |part: &str| matches!(part, "" | "." | "..") || part.contains(['/', '%']);
        let problem = match key.namespace() {
            None if self.namespaced => "needs a namespace",
            Some(_) if !self.namespaced => "is at cluster scope, and cannot have a namespace",
            Some(namespace) if malformed(namespace) => "has a malformed namespace",
            _ if malformed(key.name()) => "has a malformed name",
            _ => return Ok(()),
        };
        let message = format!("{self} \"{key}\" {problem}");
        Err(Error::new(ErrorKind::Invalid, message))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version, self.name)
    }
}
