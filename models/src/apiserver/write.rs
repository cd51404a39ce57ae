//! Creates, updates and patches.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use tenure::backend::Preconditions;
use tenure::backend::server::{self, Body, Document, Part, Refusal, Stored};
use tenure::machine::Time;
use tenure::{Uid, Version};

use super::builtin::kinds::{self, DEFINITION};
use super::catalog::{Id, Resource};
use super::json::Json;
use super::managers::{Managers, Writer, differ_only_in_times};
use super::patch::{parse, patched};
use super::request::{Request, Verb};
use super::schema::{Findings, Path};
use super::state::{Core, Object, Residue};
use super::status::{Problem, Result};
use super::view::{at_version, convert};
use super::{definitions, validate};

/// What a write's path and query say.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub(super) writer: Writer<'a>,
    pub(super) namespace: Option<&'a str>,
    pub(super) is_dry_run: bool,
    is_strict: bool,
    verb: Verb,
}

impl<'a> Order<'a> {
    pub(super) fn new(resource: &'a Resource, request: &'a Request, now: Time) -> Result<Self> {
        let is_apply = request.verb == Verb::Apply;
        let problem = if request.parameter("dryRun").is_some_and(|it| it != "All") {
            "dryRun: Unsupported value: supported values: \"All\""
        } else if is_apply && request.parameter("fieldManager").is_none() {
            "fieldManager: Required value: is required for apply patch"
        } else if request.verb == Verb::Patch && request.parameter("force").is_some() {
            "force: Forbidden: may not be specified for non-apply patch"
        } else {
            let namespace = request.namespace.as_deref();
            let mut order = Self::internal(resource, namespace, request.manager(), now);
            order.writer.subresource = request.subresource.as_deref().unwrap_or("");
            order.is_dry_run = request.parameter("dryRun").is_some();
            order.is_strict = request.parameter("fieldValidation") == Some("Strict");
            order.verb = request.verb;
            return Ok(order);
        };
        Err(Problem::new(422, "Invalid", problem))
    }

    pub(super) fn internal(
        resource: &'a Resource,
        namespace: Option<&'a str>,
        manager: &'a str,
        now: Time,
    ) -> Self {
        Self {
            writer: Writer {
                resource,
                manager,
                subresource: "",
                now,
            },
            namespace,
            is_dry_run: false,
            is_strict: false,
            verb: Verb::Update,
        }
    }

    /// Makes what a client sent into an object of the kind, at the place that the path names.
    fn decode(&self, object: &mut Value, name: Option<&str>) -> Result<()> {
        let resource = self.writer.resource;
        let malformed = |message: String| match self.verb {
            Verb::Patch => Problem::new(422, "Invalid", message),
            Verb::Apply => Problem::new(500, "", message),
            _ => Problem::bad_request(message),
        };
        if !object.is_object() {
            return Err(malformed("the body is not an object".to_owned()));
        }
        let mut findings = Findings {
            keeps_nulls: self.verb == Verb::Apply,
            ..Findings::default()
        };
        resource.schema().decode(object, Path::Root, &mut findings);
        if let Some(problem) = findings.undecodable.first() {
            return Err(malformed(format!(
                "cannot decode a {}: {problem}",
                resource.kind()
            )));
        }
        if let Some(field) = findings.unknown.first().filter(|_| self.is_strict) {
            return Err(malformed(format!(
                "strict decoding error: unknown field {field:?}"
            )));
        }
        for (field, expected) in [
            ("apiVersion", &*resource.api_version),
            ("kind", resource.kind()),
        ] {
            if resource.builtin_kind().is_some() {
                object.fill(field, expected);
            }
            if object[field] != expected {
                let message = format!("the {field} in the body must be {expected:?}");
                return Err(malformed(message));
            }
        }
        if resource.builtin_kind() == Some("Secret") {
            kinds::fold_string_data(object);
        }
        object.fill("metadata", Map::new());
        match self.namespace {
            Some(namespace) => object.fill("metadata.namespace", namespace),
            None => drop(object.cut("metadata.namespace")),
        }
        for (field, expected) in [("namespace", self.namespace), ("name", name)] {
            if expected.is_some_and(|expected| object["metadata"][field] != expected) {
                let message = format!("the {field} of the object does not match that on the URL");
                return Err(Problem::bad_request(message));
            }
        }
        Ok(())
    }

    /// The object that a write made of `old`. A dry run uses up no version.
    pub(super) fn answer(&self, mut new: Stored<Object>, old: &Stored<Object>) -> Document {
        if self.is_dry_run {
            new.body.stamp(&old.uid, &old.version);
        }
        new.body.0
    }

    /// Holds an object that is about to be stored to the rules of its kind.
    fn validate(&self, id: &Id, old: Option<&Document>, new: &Value) -> Result<()> {
        let resource = self.writer.resource;
        let checked = validate::metadata(resource, &new["metadata"]).and_then(|()| {
            match resource.builtin_kind() {
                Some(DEFINITION) => definitions::validate(new)?,
                Some(_) => {}
                None => {
                    let old = old.map(|old| at_version(resource, old.value()));
                    let new = at_version(resource, new);
                    return validate::content(resource.schema(), &new, old.as_deref(), Path::Root);
                }
            }
            kinds::validate(resource.kind(), old, new)
        });
        checked.map_err(|problem| Problem::invalid(id, problem))
    }
}

impl Core {
    /// Gives the status code, and the object as it was stored.
    pub(super) fn serve_write(
        &mut self,
        order: &Order<'_>,
        id: &Id,
        request: &Request,
    ) -> Result<(u16, Document)> {
        let body = parse(order.writer.resource, request)?;
        let old = self.store.get(id).cloned();
        let kind = order.writer.resource.builtin_kind();
        let may_create = order.writer.subresource.is_empty()
            && (request.verb == Verb::Apply
                || (request.verb == Verb::Update && kind.is_some_and(kinds::is_created_by_update)));
        let code = if old.is_some() && request.verb != Verb::Create {
            200
        } else {
            201
        };
        let written = match (request.verb, &old) {
            (Verb::Create, _) => self.create(order, body),
            (_, None) if !may_create => Err(Problem::refused(id, Refusal::NotFound)),
            (Verb::Apply, old) => self.apply(order, id, old.as_ref(), &body, request.flag("force")),
            (_, None) => self.create_at(order, id, body),
            (Verb::Update, Some(old)) => self.update(order, id, old, body),
            (_, Some(old)) => {
                let live = at_version(order.writer.resource, old.body.0.value()).into_owned();
                let new = patched(order.writer.resource, id, live, request, &body)?;
                self.update(order, id, old, new)
            }
        };
        Ok((code, written?))
    }

    pub(super) fn create(&mut self, order: &Order<'_>, mut object: Value) -> Result<Document> {
        order.decode(&mut object, None)?;
        object.cut("metadata.deletionTimestamp");
        let mut managers = Managers::take(&mut object).unwrap_or_default();
        managers.update(
            order.writer,
            &order.writer.resource.schema().zero(),
            &object,
        );
        self.store_new(order, object, managers, Residue::new())
    }

    fn create_at(&mut self, order: &Order<'_>, id: &Id, mut object: Value) -> Result<Document> {
        order.decode(&mut object, Some(id.name()))?;
        if object.cut("metadata.uid").is_some() {
            return Err(Problem::refused(id, Refusal::Conflict));
        }
        self.create(order, object)
    }

    pub(super) fn update(
        &mut self,
        order: &Order<'_>,
        id: &Id,
        old: &Stored<Object>,
        mut new: Value,
    ) -> Result<Document> {
        let clears_managers = order.writer.resource.builtin_kind().is_some()
            && new
                .at("metadata.managedFields")
                .as_array()
                .is_some_and(Vec::is_empty);
        order.decode(&mut new, Some(id.name()))?;
        let mut live = at_version(order.writer.resource, old.body.0.value()).into_owned();
        let stored = Managers::take(&mut live);
        let sent = Managers::take(&mut new).or(clears_managers.then(Managers::default));
        let sent = sent.filter(|_| order.writer.subresource.is_empty());
        let mut managers = sent.or(stored).unwrap_or_default();
        // Only a create or an apply starts the record.
        if !managers.is_empty() {
            let scaled_to_zero = super::scale::without_zero(order.writer, &live, &new);
            managers.update(order.writer, &live, scaled_to_zero.as_ref().unwrap_or(&new));
        }
        self.store_over(order, id, old, new, managers, Residue::new())
    }

    pub(super) fn apply(
        &mut self,
        order: &Order<'_>,
        id: &Id,
        old: Option<&Stored<Object>>,
        applied: &Value,
        force: bool,
    ) -> Result<Document> {
        let (writer, resource) = (order.writer, order.writer.resource);
        if applied["apiVersion"] != *resource.api_version || applied["kind"] != resource.kind() {
            let (version, kind) = (&resource.api_version, resource.kind());
            let message = format!("an apply must have apiVersion {version} and kind {kind}");
            return Err(Problem::bad_request(message));
        }
        if !applied.at("metadata.managedFields").is_null() {
            return Err(Problem::bad_request("metadata.managedFields must be nil"));
        }
        let mut live = match old {
            Some(old) => at_version(resource, old.body.0.value()).into_owned(),
            None => resource.schema().zero(),
        };
        let mut managers = Managers::take(&mut live).unwrap_or_default();
        if managers.is_empty() && old.is_some() {
            let manager = "before-first-apply";
            managers.update(
                Writer { manager, ..writer },
                &resource.schema().zero(),
                &live,
            );
        }
        let mut new = managers.apply(writer, &live, applied, force)?;
        // Only here does a custom resource's metadata reach etcd without passing through a Go type.
        let mut residue = Residue::new();
        if resource.definition().is_some() && writer.subresource.is_empty() {
            let nothing = [Value::Null, json!({}), json!([])];
            let empty = (new["metadata"].fields()).filter(|(_, it)| nothing.contains(it));
            residue.extend(empty.map(|(name, value)| (name.clone(), value.clone())));
        }
        order.decode(&mut new, Some(id.name()))?;
        match old {
            Some(old) => self.store_over(order, id, old, new, managers, residue),
            None if new.cut("metadata.uid").is_some() => {
                Err(Problem::refused(id, Refusal::Conflict))
            }
            None => self.store_new(order, new, managers, residue),
        }
    }

    fn store_new(
        &mut self,
        order: &Order<'_>,
        mut new: Value,
        managers: Managers,
        mut residue: Residue,
    ) -> Result<Document> {
        let Writer { resource, now, .. } = order.writer;
        if let (None, Some(prefix)) = (
            new.at("metadata.name").as_str(),
            new.at("metadata.generateName").as_str(),
        ) {
            let name = self.generate_name(prefix);
            new.put("metadata.name", name);
        }
        let id = resource
            .collection
            .id(order.namespace, new.at("metadata.name").text());
        self.admit(resource, &id)?;
        let version = new.cut("metadata.resourceVersion").filter(|it| it != "0");
        managers.put(&mut new);
        convert(&mut new, &resource.stored_as);
        let node_status = (resource.builtin_kind() == Some("Node")).then(|| new["status"].clone());
        let mut document = Document::created(new, resource.rules, now)
            .map_err(|problem| Problem::invalid(&id, problem))?;
        self.serial += 1;
        let serial = self.serial;
        let uid = format!("00000000-0000-4000-8000-{serial:012}");
        let json = document.edit();
        if resource.rules.separate_status {
            let schema = resource.schema().field("status");
            if let Some(mut status) = node_status.or_else(|| schema.default.clone()) {
                schema.decode(&mut status, Path::Root, &mut Findings::default());
                json["status"] = status;
            }
        }
        match resource.builtin_kind() {
            Some(DEFINITION) => definitions::establish(json, now),
            Some(kind) => kinds::prepare_new(kind, json, &uid, serial),
            None => {}
        }
        order.validate(&id, None, json)?;
        if version.is_some() && order.verb == Verb::Create {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(Problem::new(500, "", message));
        }
        if order.is_dry_run && self.store.get(&id).is_none() {
            json.put("metadata.uid", uid);
            if let Some(version) = version {
                json.put("metadata.resourceVersion", version);
            }
            return Ok(document);
        }
        if resource.builtin_kind() == Some("PersistentVolumeClaim") {
            // It is stored with no phase, and each read fills that in.
            residue.push(("status".to_owned(), json!({})));
        }
        let created =
            (self.store).create_as(id.clone(), Uid::from(&*uid), Object(document, residue));
        let created = created.map_err(|refusal| Problem::refused(&id, refusal))?;

        self.redefine(&id, None);
        Ok(created.body.0)
    }

    fn store_over(
        &mut self,
        order: &Order<'_>,
        id: &Id,
        old: &Stored<Object>,
        mut new: Value,
        managers: Managers,
        residue: Residue,
    ) -> Result<Document> {
        let Writer {
            resource,
            subresource,
            now,
            ..
        } = order.writer;
        let (kind, before) = (resource.builtin_kind(), &old.body.0);
        check_preconditions(order, id, old, &new["metadata"])?;
        managers.put(&mut new);
        convert(&mut new, before.value()["apiVersion"].text());
        if let Some(kind) = kind {
            kinds::prepare_update(
                kind,
                subresource,
                (before.value(), &mut new),
                self.revision(),
            );
        }
        let part = if subresource == "status" {
            Part::Status
        } else {
            Part::Object
        };
        let mut document = (before.replaced(new, part, resource.rules))
            .map_err(|problem| Problem::invalid(id, problem))?;
        if kind == Some(DEFINITION) {
            definitions::establish(document.edit(), now);
        }
        order.validate(id, Some(before), document.value())?;
        if differ_only_in_times(before.value(), document.value()) {
            document = before.clone();
        }
        let updated = self.change(order, id, |store| {
            store.update(id, &Preconditions::default(), |body| {
                *body = Object(document, residue)
            })
        })?;
        Ok(order.answer(updated, old))
    }

    /// Makes a change to an object that exists. A dry run makes it on a copy.
    pub(super) fn change<T>(
        &mut self,
        order: &Order<'_>,
        id: &Id,
        change: impl FnOnce(&mut server::Server<Id, Object>) -> Result<T, Refusal>,
    ) -> Result<T> {
        let before = self.get(id).cloned();
        let result = match order.is_dry_run {
            true => change(&mut self.store.only(id)),
            false => change(&mut self.store),
        };
        self.redefine(id, before);
        result.map_err(|refusal| Problem::refused(id, refusal))
    }

    /// Serves what a CRD defines now, if that is what was written.
    fn redefine(&mut self, id: &Id, before: Option<Arc<Value>>) {
        if id.kind() == DEFINITION && id.group() == "apiextensions.k8s.io" {
            let after = self.get(id);
            if before.as_ref().map(|it| &it["spec"]) != after.map(|it| &it["spec"]) {
                let resources = after.map(|it| definitions::resources(it));
                self.catalog
                    .define(id.name(), resources.unwrap_or_default());
            }
        }
    }

    /// Refuses a new object whose namespace or CRD is missing or going.
    fn admit(&self, resource: &Resource, id: &Id) -> Result<()> {
        if let Some(name) = id.namespace() {
            let namespace = self.cluster_id("v1", "Namespace", name);
            let found = self.store.get(&namespace);
            if found
                .ok_or_else(|| Problem::refused(&namespace, Refusal::NotFound))?
                .deleting
            {
                let cause = format!(
                    "unable to create new content in namespace {name} because it is being terminated"
                );
                let causes = [("NamespaceTerminating", &*cause, "metadata.namespace")];
                return Err(Problem::forbidden(id, &cause).because(causes));
            }
        }
        let definition =
            (resource.definition()).and_then(|name| self.store.get(&self.definition_id(name)));
        if definition.is_some_and(|definition| definition.deleting) {
            let cause = "create not allowed while custom resource definition is terminating";
            return Err(Problem::forbidden(id, cause));
        }
        Ok(())
    }

    pub(super) fn definition_id(&self, name: &str) -> Id {
        self.cluster_id("apiextensions.k8s.io/v1", DEFINITION, name)
    }

    /// The same prefix gives the same names in every run.
    fn generate_name(&mut self, prefix: &str) -> String {
        const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
        let count = self.generated.entry(prefix.to_owned()).or_default();
        *count += 1;
        let letter = |place| char::from(LETTERS[(*count / 27_u64.pow(place) % 27) as usize]);
        (prefix.chars().take(58).chain((0..5).rev().map(letter))).collect()
    }
}

fn check_preconditions(
    order: &Order<'_>,
    id: &Id,
    old: &Stored<Object>,
    metadata: &Value,
) -> Result<()> {
    let conflict = || Err(Problem::refused(id, Refusal::Conflict));
    let is_another = (metadata["uid"].as_str()).is_some_and(|uid| Uid::from(uid) != old.uid);
    if is_another && order.verb == Verb::Update {
        return conflict();
    }
    match metadata["resourceVersion"].text() {
        "" | "0" if (order.writer.resource.builtin_kind()).is_none_or(kinds::needs_version) => {
            let cause =
                "metadata.resourceVersion: Invalid value: 0: must be specified for an update";
            return Err(Problem::invalid(id, cause));
        }
        "" | "0" => {}
        version if Version::from(version) != old.version => return conflict(),
        _ => {}
    }
    let writes_metadata =
        order.writer.subresource.is_empty() || order.writer.resource.builtin_kind().is_some();
    let field = match metadata.get("deletionTimestamp") {
        _ if !writes_metadata => return Ok(()),
        _ if is_another => "uid",
        Some(_) if !old.deleting => "deletionTimestamp",
        _ => return Ok(()),
    };
    Err(Problem::invalid(
        id,
        format!("metadata.{field}: Invalid value: field is immutable"),
    ))
}
