//! The part of a kind that a view lists and watches.

use std::sync::Arc;

use crate::Key;
use crate::backend::server::{Document, Labels};
use crate::backend::{Error, ErrorKind};

/// A namespace and a label selector, as their user wrote them.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub(super) namespace: Option<Arc<str>>,
    pub(super) labels: Arc<str>,
}

#[derive(Debug)]
pub(super) struct Selector {
    pub(super) namespace: Option<Arc<str>>,
    labels: Labels,
}

impl Scope {
    pub(super) fn parse(&self) -> Result<Selector, Error> {
        let malformed = |problem: String| Error::new(ErrorKind::Invalid, problem);
        Ok(Selector {
            namespace: self.namespace.clone(),
            labels: self.labels.parse().map_err(malformed)?,
        })
    }
}

impl Selector {
    pub(super) fn covers(&self, key: &Key) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == key.namespace()
    }

    pub(super) fn matches(&self, document: &Document) -> bool {
        self.labels.matches(document)
    }
}
