//! Who manages which fields of an object, and server-side apply.

use serde_json::{Value, json};
use tenure::machine::Time;

use super::catalog::Resource;
use super::fields::{self, Difference, Fields};
use super::json::Json;
use super::schema::Path;
use super::status::{Problem, Result};

/// Who writes, and how.
#[derive(Clone, Copy)]
pub(super) struct Writer<'a> {
    pub(super) resource: &'a Resource,
    pub(super) manager: &'a str,
    pub(super) subresource: &'a str,
    pub(super) now: Time,
}

/// An entry of `managedFields`. Entries are sorted by these fields, in this order.
#[derive(Clone, Debug, PartialEq)]
struct Entry {
    operation: String,
    time: String,
    manager: String,
    api_version: String,
    subresource: String,
    fields: Fields,
}

#[derive(Debug, Default)]
pub(super) struct Managers(Vec<Entry>);

impl Writer<'_> {
    fn entry(&self, operation: &str, fields: Fields) -> Entry {
        Entry {
            operation: operation.to_owned(),
            time: match self.subresource {
                "scale" => String::new(),
                _ => self.now.whole_seconds().to_string(),
            },
            manager: self.manager.to_owned(),
            api_version: self.resource.api_version.clone(),
            subresource: self.subresource.to_owned(),
            fields,
        }
    }

    /// The fields, of the object or its metadata, that this write cannot change and so does not manage.
    fn ignored(&self) -> &'static [&'static str] {
        match (self.subresource, self.resource.builtin_kind()) {
            ("status", Some("Deployment")) => &["spec", "labels"],
            ("status", Some("Pod")) => &["spec", "ownerReferences"],
            ("status", _) => &["spec"],
            _ if self.resource.rules.separate_status => &["status"],
            _ => &[],
        }
    }

    fn difference(&self, old: &Value, new: &Value) -> Difference {
        let mut difference = Difference::between(self.resource.schema(), Some(old), Some(new));
        difference.changed.drop_unmanaged(self.ignored());
        difference.removed.drop_unmanaged(self.ignored());
        difference
    }
}

impl Entry {
    fn is_same_manager(&self, other: &Self) -> bool {
        (&self.manager, &self.operation, &self.subresource)
            == (&other.manager, &other.operation, &other.subresource)
            && (self.operation == "Apply" || self.api_version == other.api_version)
    }

    fn order(&self) -> [&str; 5] {
        [
            &self.operation,
            &self.time,
            &self.manager,
            &self.api_version,
            &self.subresource,
        ]
    }

    fn describe(&self) -> String {
        let mut words = format!("{:?}", self.manager);
        if !self.subresource.is_empty() {
            words += &format!(" with subresource {:?}", self.subresource);
        }
        if self.operation == "Update" {
            words += &format!(" using {}", self.api_version);
        }
        words
    }
}

impl Managers {
    /// Takes `managedFields` out of an object. Gives `None` if they are absent or malformed.
    pub(super) fn take(object: &mut Value) -> Option<Self> {
        let entries = object.cut("metadata.managedFields")?;
        // One empty entry is the way to clear them.
        if entries == json!([{}]) {
            return Some(Self::default());
        }
        let decode = |entry: &Value| {
            let text = |name| entry[name].text().to_owned();
            let mut fields = Fields::decode(&entry["fieldsV1"]);
            fields.drop_unmanaged(&[]);
            let is_valid = matches!(entry["operation"].text(), "Apply" | "Update")
                && entry["fieldsType"] == "FieldsV1"
                && entry["apiVersion"].is_string();
            is_valid.then(|| Entry {
                operation: text("operation"),
                time: text("time"),
                manager: text("manager"),
                api_version: text("apiVersion"),
                subresource: text("subresource"),
                fields,
            })
        };
        let entries: Option<_> = entries.items().iter().map(decode).collect();
        entries.map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn put(mut self, object: &mut Value) {
        self.0.retain(|entry| !entry.fields.is_empty());
        self.0.sort_by(|one, other| one.order().cmp(&other.order()));
        let encode = |entry: Entry| {
            let texts = [
                ("manager", entry.manager),
                ("operation", entry.operation),
                ("apiVersion", entry.api_version),
                ("time", entry.time),
                ("fieldsType", "FieldsV1".to_owned()),
                ("subresource", entry.subresource),
            ];
            let mut json = Value::from_iter(texts.into_iter().filter(|(_, text)| !text.is_empty()));
            json["fieldsV1"] = entry.fields.encode();
            json
        };
        if !self.0.is_empty() {
            let entries = Value::from_iter(self.0.into_iter().map(encode));
            object.put("metadata.managedFields", entries);
        }
    }

    /// Gives the writer every field that it changes.
    pub(super) fn update(&mut self, writer: Writer<'_>, old: &Value, new: &Value) {
        let difference = writer.difference(old, new);
        self.release(&difference);
        if !difference.changed.is_empty() {
            let mut entry = writer.entry("Update", difference.changed);
            if let Some(earlier) = self.remove(&entry) {
                entry.fields.add(&earlier.fields);
            }
            self.0.push(entry);
        }
    }

    /// Gives `live` with the configuration applied, and without what the writer has let go.
    pub(super) fn apply(
        &mut self,
        writer: Writer<'_>,
        live: &Value,
        applied: &Value,
        force: bool,
    ) -> Result<Value> {
        let schema = writer.resource.schema();
        fields::check(schema, applied, Path::Root).map_err(|problem| {
            let message = format!("failed to create typed patch object: {problem}");
            Problem::new(500, "", message)
        })?;
        let mut entry = writer.entry("Apply", Fields::of(schema, applied));
        let mut new = fields::merge(schema, live, applied);
        let earlier = self.remove(&entry);
        if let Some(earlier) = &earlier {
            new = self.prune(writer, new, &earlier.fields, &entry.fields);
        }
        entry.fields.drop_unmanaged(writer.ignored());
        let difference = writer.difference(live, &new);
        if !force {
            self.refuse_conflicts(&difference.changed)?;
        }
        self.release(&difference);
        if new == *live {
            entry.time = earlier.map(|earlier| earlier.time).unwrap_or_default();
        }
        self.0.push(entry);
        Ok(new)
    }

    /// Removes what the writer applied `before`, unless it still does or another manages that.
    fn prune(&self, writer: Writer<'_>, merged: Value, before: &Fields, now: &Fields) -> Value {
        let mut dropped = before.clone();
        dropped.subtract(now);
        if dropped.is_empty() {
            return merged;
        }
        let schema = writer.resource.schema();
        let all = |value: &Value| Fields::of(schema, value).with_parents(schema);
        let missing_from = |value: Value| {
            let mut missing = all(&merged);
            missing.subtract(&all(&value));
            missing
        };
        let mut managed = now.clone();
        self.0.iter().for_each(|entry| managed.add(&entry.fields));
        let before = before.with_parents(schema);
        let mut unmanaged = missing_from(before.removed_from(schema, &merged));
        unmanaged.subtract(&managed.with_parents(schema));
        // What nobody ever managed, such as a default, goes only with the field that holds it.
        let doomed = missing_from(unmanaged.removed_from(schema, &merged)).intersection(&before);
        doomed.removed_from(schema, &merged)
    }

    fn refuse_conflicts(&self, changed: &Fields) -> Result<()> {
        let mut conflicts = Vec::new();
        for entry in &self.0 {
            for path in entry.fields.intersection(changed).paths("") {
                conflicts.push((format!("conflict with {}", entry.describe()), path));
            }
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        let lines = conflicts.iter().map(|(who, path)| format!("{who}: {path}"));
        let message = format!(
            "Apply failed with {} conflict{}: {}",
            conflicts.len(),
            if conflicts.len() == 1 { "" } else { "s" },
            lines.collect::<Vec<_>>().join("\n")
        );
        let causes =
            (conflicts.iter()).map(|(who, path)| ("FieldManagerConflict", &**who, &**path));
        Err(Problem::new(409, "Conflict", message).because(causes))
    }

    fn release(&mut self, difference: &Difference) {
        for entry in &mut self.0 {
            entry.fields.subtract(&difference.changed);
            entry.fields.subtract(&difference.removed);
        }
    }

    fn remove(&mut self, like: &Entry) -> Option<Entry> {
        let position = self.0.iter().position(|it| it.is_same_manager(like))?;
        Some(self.0.remove(position))
    }
}

/// Whether two objects differ in nothing but the times in `managedFields`.
pub(super) fn differ_only_in_times(one: &Value, other: &Value) -> bool {
    fn same_but(one: &Value, other: &Value, skipped: &str) -> bool {
        let within = |one: &Value, other: &Value| {
            (one.fields()).all(|(name, value)| name == skipped || other.get(name) == Some(value))
        };
        within(one, other) && within(other, one)
    }
    let [entries, others] = [one, other].map(|it| it["metadata"]["managedFields"].items());
    same_but(one, other, "metadata")
        && same_but(&one["metadata"], &other["metadata"], "managedFields")
        && entries.len() == others.len()
        && (entries.iter()).all(|entry| others.iter().any(|other| same_but(entry, other, "time")))
}
