//! Gets and lists.

use std::ops::Bound;

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use tenure::Version;
use tenure::backend::server::{Document, Refusal};

use super::catalog::Id;
use super::json::Json;
use super::request::Request;
use super::state::Core;
use super::status::{Problem, Result, respond};
use super::view::View;

impl Core {
    /// The selected objects as they were at a revision, after the ID `after`.
    pub(super) fn selected<'a>(
        &'a self,
        view: &'a View,
        revision: u64,
        after: &Id,
    ) -> Result<impl Iterator<Item = (&'a Id, &'a Document)> + use<'a>> {
        let objects = (self.store).list(&Version::from_number(revision), Bound::Excluded(after));
        let objects = objects.map_err(|refusal| Problem::refused(after, refusal))?;
        Ok((objects.take_while(|(id, _)| id.is_under(&view.start)))
            .map(|(id, object)| (id, &object.body.0))
            .filter(|(_, document)| view.selects(document)))
    }

    /// The version that a read names, which the server must have reached.
    pub(super) fn reached(&self, view: &View, request: &Request) -> Result<Option<u64>> {
        let version = named_version(request)?;
        if version.is_some_and(|version| version > self.revision()) {
            return Err(Problem::refused(&view.start, Refusal::VersionTooLarge));
        }
        Ok(version)
    }

    pub(super) fn read(&self, view: &View, id: &Id, request: &Request, at: u64) -> Result<&Value> {
        self.reached(view, request)?;
        let mut later = self.changes_after(at).filter(|write| write.id == id);
        let object = later
            .next()
            .map_or_else(|| self.get(id), |write| write.before);
        (object.map(|it| &**it)).ok_or_else(|| Problem::refused(id, Refusal::NotFound))
    }

    pub(super) fn list(&self, view: &View, request: &Request, at: u64) -> Result<Response<Bytes>> {
        let limit = request
            .parameter("limit")
            .map(str::parse::<i64>)
            .transpose();
        let limit = limit.map_err(|error| Problem::bad_request(format!("limit: {error}")))?;
        // The watch cache answers for any version, and in one page.
        let limit = (limit.and_then(|limit| usize::try_from(limit).ok()))
            .filter(|limit| *limit > 0 && !request.allows_stale());
        let (version, matching) = (self.reached(view, request)?, request.parameter(MATCH));
        let (revision, after) = match (request.parameter("continue"), version, matching) {
            (Some(_), _, Some(_)) | (_, None, Some(_)) | (_, Some(0), Some("Exact")) => {
                let message = format!("{MATCH} is forbidden with these parameters");
                return Err(Problem::new(422, "Invalid", message));
            }
            (Some(token), None | Some(0), _) => read_token(view, token)?,
            (Some(_), ..) => {
                let message = "specifying resource version is not allowed when using continue";
                return Err(Problem::bad_request(message));
            }
            (_, Some(version), Some("Exact")) => (version, view.start.clone()),
            (_, Some(version @ 1..), None) if limit.is_some() => (version, view.start.clone()),
            _ => (at, view.start.clone()),
        };
        let mut selected = self.selected(view, revision, &after)?;
        let page: Vec<_> = selected
            .by_ref()
            .take(limit.unwrap_or(usize::MAX))
            .collect();
        let mut list = list_of(view, revision, page.iter().map(|it| &**it.1.value()));
        if let (Some((last, _)), Some(_)) = (page.last(), selected.next()) {
            let token = json!([revision, last.namespace(), last.name()]);
            list.put("metadata.continue", token.to_string());
        }
        Ok(respond(200, &list))
    }
}

pub(super) const MATCH: &str = "resourceVersionMatch";

pub(super) fn named_version(request: &Request) -> Result<Option<u64>> {
    let version = request.parameter("resourceVersion").map(str::parse);
    (version.transpose()).map_err(|error| Problem::bad_request(format!("resourceVersion: {error}")))
}

pub(super) fn list_of<'a>(
    view: &View,
    revision: u64,
    objects: impl Iterator<Item = &'a Value>,
) -> Value {
    let is_typed_list = view.resource.definition().is_none() && !view.metadata_only;
    let item = |object| {
        let mut item = view.show(object).into_owned();
        if is_typed_list {
            item.cut("apiVersion");
            item.cut("kind");
        }
        item
    };
    let kind = match view.metadata_only {
        true => "PartialObjectMetadataList",
        false => &view.resource.list_kind,
    };
    let mut list = json!({"apiVersion": view.type_names().0, "kind": kind});
    list.put("metadata.resourceVersion", revision.to_string());
    let items: Vec<_> = objects.map(item).collect();
    list["items"] = match items.is_empty() && view.metadata_only {
        // As Go writes a slice that nothing was added to. A client has to cope with it.
        true => Value::Null,
        false => items.into(),
    };
    list
}

fn read_token(view: &View, token: &str) -> Result<(u64, Id)> {
    let (revision, namespace, name): (u64, Option<String>, String) = serde_json::from_str(token)
        .map_err(|error| Problem::bad_request(format!("continue key is not valid: {error}")))?;
    Ok((
        revision,
        view.resource.collection.id(namespace.as_deref(), &name),
    ))
}
