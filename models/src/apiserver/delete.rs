//! Deletes, of one object and of a collection.

use bytes::Bytes;
use http::Response;
use serde_json::{Value, json};
use tenure::backend::server::{Body, Document, Refusal};
use tenure::backend::{Preconditions, Propagation};
use tenure::machine::Time;

use super::builtin::kinds::{self, DEFINITION};
use super::catalog::Id;
use super::definitions;
use super::json::Json;
use super::read::list_of;
use super::request::{Request, Verb};
use super::state::{Core, Object};
use super::status::{Problem, Result, details, respond};
use super::view::View;
use super::write::Order;

#[derive(Debug, Default)]
pub(super) struct Options {
    pub(super) preconditions: Preconditions,
    pub(super) propagation: Propagation,
    pub(super) grace_seconds: Option<u64>,
}

impl Options {
    /// Also gives whether it is a dry run.
    fn parse(request: &Request) -> Result<(Self, bool)> {
        let body: Value = match request.body.is_empty() {
            true => json!({
                "propagationPolicy": request.parameter("propagationPolicy"),
                "gracePeriodSeconds": (request.parameter("gracePeriodSeconds"))
                    .and_then(|seconds| seconds.parse::<u64>().ok()),
            }),
            false => serde_json::from_slice(&request.body).map_err(Problem::bad_request)?,
        };
        let mut options = Self {
            grace_seconds: body["gracePeriodSeconds"].as_u64(),
            ..Self::default()
        };
        options.preconditions.uid = body.at("preconditions.uid").as_str().map(Into::into);
        options.preconditions.version =
            (body.at("preconditions.resourceVersion").as_str()).map(Into::into);
        let policy = body["propagationPolicy"].as_str();
        options.propagation = match (policy, body["orphanDependents"].as_bool()) {
            (None, None) => Propagation::Unspecified,
            (Some("Background"), None) | (None, Some(false)) => Propagation::Background,
            (Some("Orphan"), None) | (None, Some(true)) => Propagation::Orphan,
            (Some("Foreground"), None) => Propagation::Foreground,
            (Some(policy), _) => {
                let message = format!("propagationPolicy: Invalid value: {policy:?}");
                return Err(Problem::new(422, "Invalid", message));
            }
        };
        Ok((options, !body["dryRun"].items().is_empty()))
    }
}

impl Core {
    pub(super) fn serve_delete(
        &mut self,
        view: &View,
        order: &Order<'_>,
        id: &Id,
        request: &Request,
    ) -> Result<Response<Bytes>> {
        let (options, is_dry_run) = Options::parse(request)?;
        let mut order = *order;
        order.is_dry_run |= is_dry_run;
        if request.verb == Verb::DeleteCollection {
            let revision = self.revision();
            let selected = self.selected(view, revision, &view.start)?;
            let doomed: Vec<_> = selected.map(|(id, it)| (id.clone(), it.clone())).collect();
            for (id, _) in &doomed {
                self.delete(&order, id, &options)?;
            }
            let objects = doomed.iter().map(|(_, document)| &**document.value());
            return Ok(respond(200, &list_of(view, revision, objects)));
        }
        let (document, stays) = self.delete(&order, id, &options)?;
        if stays
            || view
                .resource
                .builtin_kind()
                .is_some_and(kinds::returns_deleted)
        {
            return Ok(respond(200, &view.show(document.value())));
        }
        let mut status =
            json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success"});
        status["details"] = details(id, &view.resource.group, id.resource());
        status["details"]["uid"] = document.value().at("metadata.uid").clone();
        Ok(respond(200, &status))
    }

    /// Gives the object's last state, and whether it still exists.
    pub(super) fn delete(
        &mut self,
        order: &Order<'_>,
        id: &Id,
        options: &Options,
    ) -> Result<(Document, bool)> {
        let (kind, now) = (order.writer.resource.builtin_kind(), order.writer.now);
        if kind == Some("Namespace")
            && ["default", "kube-system", "kube-public"].contains(&id.name())
        {
            return Err(Problem::forbidden(id, "this namespace may not be deleted"));
        }
        let old = self.store.get(id).cloned();
        let old = old.ok_or_else(|| Problem::refused(id, Refusal::NotFound))?;
        let has_policy = ["orphan", "foregroundDeletion"].map(|it| old.body.0.has_finalizer(it));
        let propagation = match options.propagation {
            _ if kind == Some("Event") => Propagation::Unspecified,
            Propagation::Unspecified
                if kind.is_some_and(kinds::orphans_by_default) && has_policy == [false; 2] =>
            {
                Propagation::Orphan
            }
            policy => policy,
        };
        let prepare = |object: &mut Object| {
            object.1.clear();
            object.0.set_propagation(propagation);
            match kind {
                Some("Namespace") => {
                    let json = object.0.edit();
                    json.put("status.phase", "Terminating");
                    return json.fill(
                        "metadata.deletionTimestamp",
                        now.whole_seconds().to_string(),
                    );
                }
                Some(DEFINITION) if !old.deleting => {
                    let mut finalizers = object.0.finalizers().to_vec();
                    finalizers.push(definitions::FINALIZER.into());
                    object.0.edit().put("metadata.finalizers", finalizers);
                }
                Some("Pod") => return delete_pod(&mut object.0, options.grace_seconds, now),
                _ => {}
            }
            if object.has_finalizers() {
                object.0.mark_deleted(now, 0);
            }
        };
        let kept = self.change(order, id, |store| {
            store.delete_with(id, &options.preconditions, prepare)
        })?;
        let stays = kept.is_some();
        let last = kept.unwrap_or_else(|| {
            let mut last = old.clone();
            if kind == Some("Pod") {
                delete_pod(&mut last.body.0, Some(0), now);
            }
            last.body.stamp(&old.uid, &self.store.version());
            last
        });
        Ok((order.answer(last, &old), stays))
    }
}

/// A Pod that runs on a node stays until a delete with no grace, which its kubelet sends.
fn delete_pod(pod: &mut Document, asked: Option<u64>, now: Time) {
    let json = pod.value();
    let is_running = json.at("spec.nodeName").is_string()
        && !matches!(json.at("status.phase").text(), "Succeeded" | "Failed");
    let (earlier, usual) = (
        json.at("metadata.deletionGracePeriodSeconds").as_u64(),
        json.at("spec.terminationGracePeriodSeconds").as_u64(),
    );
    let grace = asked
        .or(earlier)
        .or(usual)
        .filter(|_| is_running)
        .unwrap_or(0);
    pod.mark_deleted(now, grace.try_into().unwrap_or(u32::MAX));
    if earlier.is_some_and(|earlier| grace < earlier) {
        pod.edit().put("metadata.deletionGracePeriodSeconds", grace);
    }
}
