//! Which objects a request selects, and the form in which it wants them.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};
use tenure::backend::server::{Document, Labels};

use super::builtin::{events, kinds};
use super::catalog::{Id, Resource};
use super::json::Json;
use super::request::Request;
use super::schema::{Findings, Path};
use super::status::{Problem, Result};

#[derive(Debug)]
pub(super) struct View {
    pub(super) resource: Arc<Resource>,
    pub(super) start: Id,
    pub(super) metadata_only: bool,
    labels: Labels,
    fields: Vec<Term>,
}

/// A term of a field selector.
#[derive(Debug)]
struct Term {
    path: String,
    if_absent: &'static str,
    value: String,
    negated: bool,
}

impl View {
    pub(super) fn new(resource: &Arc<Resource>, request: &Request) -> Result<Self> {
        let selector = |name| request.parameter(name).unwrap_or("");
        if selector("labelSelector").contains(['<', '>']) {
            let what = "a label selector that compares numbers";
            return Err(Problem::Unsupported(what.to_owned()));
        }
        let terms = selector("fieldSelector")
            .split(',')
            .filter(|it| !it.is_empty());
        Ok(Self {
            resource: Arc::clone(resource),
            start: resource.collection.start(request.namespace.as_deref()),
            metadata_only: request.accept.contains("as=PartialObjectMetadata"),
            labels: (selector("labelSelector").parse()).map_err(Problem::bad_request)?,
            fields: (terms.map(|term| Term::parse(resource, term))).collect::<Result<_>>()?,
        })
    }

    pub(super) fn selects(&self, document: &Document) -> bool {
        self.labels.matches(document) && self.fields.iter().all(|it| it.matches(document.value()))
    }

    /// The API version and kind of what [`View::show`] gives.
    pub(super) fn type_names(&self) -> (&str, &str) {
        match self.metadata_only {
            true => ("meta.k8s.io/v1", "PartialObjectMetadata"),
            false => (&self.resource.api_version, self.resource.kind()),
        }
    }

    pub(super) fn show<'a>(&self, object: &'a Value) -> Cow<'a, Value> {
        if !self.metadata_only {
            return at_version(&self.resource, object);
        }
        let (api_version, kind) = self.type_names();
        let mut partial = json!({"apiVersion": api_version, "kind": kind});
        partial["metadata"] = object["metadata"].clone();
        Cow::Owned(partial)
    }
}

/// A stored object, at the version of `resource`.
pub(super) fn at_version<'a>(resource: &Resource, object: &'a Value) -> Cow<'a, Value> {
    let mut object = Cow::Borrowed(object);
    if object["apiVersion"] != *resource.api_version {
        convert(object.to_mut(), &resource.api_version);
        (resource.schema()).decode(object.to_mut(), Path::Root, &mut Findings::default());
    }
    object
}

pub(super) fn convert(object: &mut Value, api_version: &str) {
    if object["apiVersion"] != api_version {
        events::convert(object, api_version);
        object["apiVersion"] = api_version.into();
    }
}

impl Term {
    fn parse(resource: &Resource, term: &str) -> Result<Self> {
        if term.contains('\\') {
            let what = "a field selector with an escape";
            return Err(Problem::Unsupported(what.to_owned()));
        }
        let mut splits = ["!=", "==", "="].into_iter();
        let split = splits.find_map(|sign| Some((term.split_once(sign)?, sign == "!=")));
        let ((name, value), negated) =
            split.ok_or_else(|| Problem::bad_request(format!("invalid selector: {term:?}")))?;
        let name = match resource.api_version == events::API_VERSION {
            true => (name.replace("regarding.", "involvedObject."))
                .replace("reportingController", "reportingComponent"),
            false => name.to_owned(),
        };
        if !matches!(&*name, "metadata.name" | "metadata.namespace")
            && !resource.selectable.contains(&name)
        {
            let message = format!("field label not supported: {name}");
            return Err(Problem::bad_request(message));
        }
        let (path, if_absent) = match resource.builtin_kind() {
            Some(_) => kinds::selected_field(&name),
            None => (&*name, ""),
        };
        Ok(Self {
            path: path.to_owned(),
            if_absent,
            value: value.to_owned(),
            negated,
        })
    }

    fn matches(&self, object: &Value) -> bool {
        let text = match object.at(&self.path) {
            Value::Null => Cow::from(self.if_absent),
            Value::String(text) => text.into(),
            other => other.to_string().into(),
        };
        (text == self.value) != self.negated
    }
}
