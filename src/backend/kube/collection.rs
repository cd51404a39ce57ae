//! Where a kind's requests go.

use std::fmt::Write;

use http::header::ACCEPT;
use http::{Method, Request, request};

use super::decode::Decoder;
use super::discovery;
use super::transport::{Call, escape};
use crate::Key;
use crate::backend::{Error, Kind};

pub(super) const JSON: &str = "application/json";
// An aggregated server may not offer metadata alone, so these accept whole objects too.
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

#[derive(Clone, Debug)]
pub(super) struct Collection {
    pub(super) kind: Kind,
    pub(super) plural: String,
    pub(super) namespace: Option<String>,
    pub(super) labels: String,
    pub(super) fields: String,
    pub(super) metadata_only: bool,
    pub(super) decoder: Decoder,
    /// The most bytes in an object or an event, and in a page.
    pub(super) object_limit: usize,
    pub(super) page_limit: usize,
}

impl Collection {
    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        let group = discovery::group_path(self.kind.api_version());
        let plural = escape(&self.plural);
        match namespace {
            Some(namespace) => format!("{group}/namespaces/{}/{plural}", escape(namespace)),
            None => format!("{group}/{plural}"),
        }
    }

    /// The call and the URI of a list or a watch. Parameters that are empty are left out.
    pub(super) fn selection(
        &self,
        verb: &str,
        parameters: &[(&str, &str)],
    ) -> Result<(Call, String), Error> {
        let mut description = format!("{verb} {}", self.kind);
        if let Some(namespace) = &self.namespace {
            self.kind.validate(&Key::namespaced(namespace, "*"))?;
            _ = write!(description, " in {namespace}");
        }
        let selectors = [
            ("labelSelector", &*self.labels),
            ("fieldSelector", &*self.fields),
        ];
        let mut uri = self.path(self.namespace.as_deref());
        let mut separator = '?';
        for (name, value) in parameters.iter().chain(&selectors) {
            if !value.is_empty() {
                _ = write!(uri, "{separator}{name}={}", escape(value));
                separator = '&';
            }
        }
        let call = Call {
            method: Method::GET,
            description,
            name: None,
        };
        Ok((call, uri))
    }

    /// The call and the URI of a request for one object.
    pub(super) fn object(&self, method: Method, key: &Key) -> Result<(Call, String), Error> {
        self.kind.validate(key)?;
        let call = Call {
            description: format!("{} {} {key}", method.as_str().to_lowercase(), self.kind),
            method,
            name: Some(key.name().to_owned()),
        };
        let uri = format!("{}/{}", self.path(key.namespace()), escape(key.name()));
        Ok((call, uri))
    }

    pub(super) fn request(&self, uri: String, metadata_type: &'static str) -> request::Builder {
        let accept = if self.metadata_only {
            metadata_type
        } else {
            JSON
        };
        Request::builder().uri(uri).header(ACCEPT, accept)
    }
}
