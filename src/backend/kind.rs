use std::fmt;
use std::sync::Arc;

/// A kind of object that a server serves. It prints as `apps/v1/Deployment`.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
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
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.api_version, self.name)
    }
}
