//! The scale subresource: a small view of an object, through which its replicas are written.

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use tenure::backend::server::Refusal;

use super::catalog::Id;
use super::json::Json;
use super::managers::Writer;
use super::patch::{parse, patched};
use super::request::{Request, Verb};
use super::state::Core;
use super::status::{Problem, Result, respond};
use super::view::at_version;
use super::write::Order;

/// Where a kind keeps what its `Scale` shows.
#[derive(Debug)]
pub(super) struct ScalePaths {
    pub(super) wanted: String,
    pub(super) observed: String,
    pub(super) selector: String,
}

impl Core {
    pub(super) fn serve_scale(
        &mut self,
        paths: &ScalePaths,
        order: &Order<'_>,
        id: &Id,
        request: &Request,
    ) -> Result<Response<Bytes>> {
        let resource = order.writer.resource;
        let old = self.store.get(id).cloned();
        let old = old.ok_or_else(|| Problem::refused(id, Refusal::NotFound))?;
        let mut object = at_version(resource, old.body.0.value()).into_owned();
        let shown = paths.show(&object)?;
        let scale = match request.verb {
            Verb::Get if object.at(&paths.wanted).is_null() => {
                let message = format!("the spec replicas field {:?} does not exist", paths.wanted);
                return Err(Problem::new(500, "InternalError", message));
            }
            Verb::Get => return Ok(respond(200, &shown)),
            // A real server fails some of these with a 500, by what the object's managers own.
            Verb::Apply if resource.definition().is_some() => {
                let what = "server-side apply to the scale of a custom resource";
                return Err(Problem::Unsupported(what.to_owned()));
            }
            Verb::Patch => patched(resource, id, shown, request, &parse(resource, request)?)?,
            _ => parse(resource, request)?,
        };
        if request.verb == Verb::Apply {
            object = json!({"apiVersion": resource.api_version, "kind": resource.kind()});
        }
        let replicas = scale.at("spec.replicas");
        object.put(&paths.wanted, replicas.clone());
        object.fill(&paths.wanted, 0);
        for field in ["metadata.uid", "metadata.resourceVersion"] {
            if !scale.at(field).text().is_empty() {
                object.put(field, scale.at(field).clone());
            }
        }
        let written = match request.verb {
            Verb::Apply => self.apply(order, id, Some(&old), &object, request.flag("force")),
            _ => self.update(order, id, &old, object),
        };
        Ok(respond(200, &paths.show(written?.value())?))
    }
}

/// A `Scale` leaves out a zero, so to the field managers, scaling to zero removes the field.
pub(super) fn without_zero(writer: Writer<'_>, old: &Value, new: &Value) -> Option<Value> {
    let wanted = &writer.resource.scale.as_ref()?.wanted;
    (writer.subresource == "scale" && *new.at(wanted) == 0 && *old.at(wanted) != 0).then(|| {
        let mut new = new.clone();
        new.cut(wanted);
        new
    })
}

impl ScalePaths {
    fn show(&self, object: &Value) -> Result<Value> {
        let mut scale = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {}});
        for field in [
            "name",
            "namespace",
            "uid",
            "resourceVersion",
            "creationTimestamp",
        ] {
            if let Some(value) = object["metadata"].get(field) {
                scale["metadata"][field] = value.clone();
            }
        }
        if let Some(wanted @ 1..) = object.at(&self.wanted).as_u64() {
            scale.put("spec.replicas", wanted);
        }
        scale.put(
            "status.replicas",
            object.at(&self.observed).as_u64().unwrap_or(0),
        );
        let selector = object.at(&self.selector);
        if selector.get("matchExpressions").is_some() {
            let what = "the scale of an object whose selector has expressions";
            return Err(Problem::Unsupported(what.to_owned()));
        }
        let labels = selector.get("matchLabels").unwrap_or(selector).fields();
        let terms: Vec<_> = labels
            .map(|(name, it)| format!("{name}={}", it.text()))
            .collect();
        let text = selector
            .as_str()
            .map_or_else(|| terms.join(","), str::to_owned);
        if !text.is_empty() {
            scale.put("status.selector", text);
        }
        Ok(scale)
    }
}
