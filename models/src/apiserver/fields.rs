//! Sets of fields, as `managedFields` has them, and what server-side apply does with values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::json::Json;
use super::schema::{Identity, Path, Schema};

const UNMANAGED_METADATA: [&str; 8] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "selfLink",
    "managedFields",
];

/// A set of paths. A step is `f:name`, `k:{"key":1}` or `v:"value"`. No child is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Fields {
    is_member: bool,
    children: BTreeMap<String, Fields>,
}

/// How one value differs from another.
#[derive(Debug, Default)]
pub(super) struct Difference {
    /// What was added or modified.
    pub(super) changed: Fields,
    pub(super) removed: Fields,
}

/// A field of an object, or an item of a list.
struct Part<'a> {
    step: String,
    schema: &'a Schema,
    value: &'a Value,
    is_declared: bool,
}

/// The parts of a value that can have managers of their own.
fn parts<'a>(schema: &'a Schema, value: &'a Value) -> Vec<Part<'a>> {
    match value {
        Value::Object(fields) if !schema.atomic => (fields.iter())
            .map(|(name, value)| Part {
                step: ["f:", name].concat(),
                schema: schema.field(name),
                value,
                is_declared: schema.properties.contains_key(name),
            })
            .collect(),
        Value::Array(items) if !matches!(schema.identity, Identity::None) => (items.iter())
            .map(|value| Part {
                step: item_step(schema, value),
                schema: schema.item(),
                value,
                is_declared: false,
            })
            .collect(),
        _ => Vec::new(),
    }
}

pub(super) fn item_step(list: &Schema, item: &Value) -> String {
    let Identity::Keys(keys) = &list.identity else {
        return format!("v:{item}");
    };
    let keys: BTreeMap<_, _> = (keys.iter())
        .filter_map(|key| Some((key, key_of(list, item, key)?)))
        .collect();
    format!("k:{}", serde_json::to_string(&keys).unwrap_or_default())
}

fn key_of<'a>(list: &'a Schema, item: &'a Value, key: &str) -> Option<&'a Value> {
    item.get(key).or(list.item().field(key).default.as_ref())
}

impl Fields {
    pub(super) fn decode(json: &Value) -> Self {
        let children = json.fields().filter(|(step, _)| *step != ".");
        let children: BTreeMap<_, _> = children
            .map(|(step, child)| (step.clone(), Self::decode(child)))
            .collect();
        Self {
            is_member: children.is_empty() || json.get(".").is_some(),
            children,
        }
    }

    pub(super) fn encode(&self) -> Value {
        let mut json = Map::new();
        if self.is_member && !self.children.is_empty() {
            json.insert(".".to_owned(), Map::new().into());
        }
        for (step, child) in &self.children {
            json.insert(step.clone(), child.encode());
        }
        json.into()
    }

    /// The fields that an applied configuration has an opinion on.
    pub(super) fn of(schema: &Schema, value: &Value) -> Self {
        let mut fields = Self::default();
        for part in parts(schema, value) {
            let mut child = Self::of(part.schema, part.value);
            let is_empty_list = part.value.as_array().is_some_and(Vec::is_empty)
                && !matches!(part.schema.identity, Identity::None);
            child.is_member = !part.is_declared || (child.is_empty() && !is_empty_list);
            fields.insert(part.step, child);
        }
        fields
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.is_member && self.children.is_empty()
    }

    fn insert(&mut self, step: String, child: Self) {
        if !child.is_empty() {
            self.children.insert(step, child);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.is_member |= other.is_member;
        for (step, child) in &other.children {
            self.children.entry(step.clone()).or_default().add(child);
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.is_member &= !other.is_member;
        self.children.retain(|step, child| {
            if let Some(other) = other.children.get(step) {
                child.subtract(other);
            }
            !child.is_empty()
        });
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self {
            is_member: self.is_member && other.is_member,
            ..Self::default()
        };
        for (step, child) in &self.children {
            if let Some(other) = other.children.get(step) {
                both.insert(step.clone(), child.intersection(other));
            }
        }
        both
    }

    /// Drops the `ignored` fields of the object and of its metadata, and those that nobody manages.
    pub(super) fn drop_unmanaged(&mut self, ignored: &[&str]) {
        let is_among = |names: &[&str], step: &str| names.contains(&step.get(2..).unwrap_or(""));
        self.is_member = false;
        self.children.retain(|step, child| {
            if step == "f:metadata" {
                child.is_member = false;
                (child.children).retain(|step, _| {
                    !is_among(&UNMANAGED_METADATA, step) && !is_among(ignored, step)
                });
            }
            !(child.is_empty()
                || is_among(&["apiVersion", "kind"], step)
                || is_among(ignored, step))
        });
    }

    /// The set, with each declared field that holds one of its members.
    pub(super) fn with_parents(&self, schema: &Schema) -> Self {
        let widen = |(step, child): (&String, &Self)| {
            let name = step.strip_prefix("f:");
            let mut child = child.with_parents(name.map_or(schema.item(), |it| schema.field(it)));
            child.is_member |= name.is_some_and(|name| schema.properties.contains_key(name));
            (step.clone(), child)
        };
        Self {
            is_member: self.is_member,
            children: self.children.iter().map(widen).collect(),
        }
    }

    /// A copy of `value` without the members. What that leaves empty becomes null.
    pub(super) fn removed_from(&self, schema: &Schema, value: &Value) -> Value {
        let parts = parts(schema, value);
        if parts.is_empty() {
            return value.clone();
        }
        let kept: Vec<_> = (parts.into_iter())
            .filter_map(|part| match self.children.get(&part.step) {
                Some(child) if child.is_member => None,
                Some(child) => Some((part.step, child.removed_from(part.schema, part.value))),
                None => Some((part.step, part.value.clone())),
            })
            .collect();
        let (is_empty, kept) = (kept.is_empty(), kept.into_iter());
        match value {
            _ if is_empty => Value::Null,
            Value::Array(_) => kept.map(|(_, item)| item).collect(),
            _ => (kept.map(|(step, field)| (step[2..].to_owned(), field))).collect(),
        }
    }

    /// The members, as a conflict names them: `.spec.ports[port=80].name`.
    pub(super) fn paths(&self, prefix: &str) -> Vec<String> {
        let mut paths = Vec::from_iter(self.is_member.then(|| prefix.to_owned()));
        for (step, child) in &self.children {
            let step = match step.split_once(':') {
                Some(("f", name)) => format!(".{name}"),
                Some(("k", keys)) => {
                    let keys: Value = serde_json::from_str(keys).unwrap_or_default();
                    let keys = keys.fields().map(|(key, value)| format!("{key}={value}"));
                    format!("[{}]", keys.collect::<Vec<_>>().join(","))
                }
                _ => format!("[={}]", step.get(2..).unwrap_or("")),
            };
            paths.extend(child.paths(&format!("{prefix}{step}")));
        }
        paths
    }
}

impl Difference {
    pub(super) fn between(schema: &Schema, old: Option<&Value>, new: Option<&Value>) -> Self {
        let mut difference = Self::default();
        if old == new {
            return difference;
        }
        let [before, after] = [old, new].map(|it| it.map_or(Vec::new(), |it| parts(schema, it)));
        let is_leaf = before.is_empty() && after.is_empty();
        difference.changed.is_member = old.is_none() || (is_leaf && new.is_some());
        difference.removed.is_member = new.is_none();
        let mut pairs = BTreeMap::new();
        for (side, parts) in [before, after].into_iter().enumerate() {
            for part in parts {
                pairs.entry(part.step).or_insert((part.schema, [None; 2])).1[side] =
                    Some(part.value);
            }
        }
        for (step, (schema, [old, new])) in pairs {
            let Self { changed, removed } = Self::between(schema, old, new);
            difference.changed.insert(step.clone(), changed);
            difference.removed.insert(step, removed);
        }
        difference
    }
}

/// Says why a configuration cannot be applied.
pub(super) fn check(schema: &Schema, value: &Value, path: Path<'_>) -> Result<(), String> {
    if !value.is_null() && !schema.fits(value) {
        return Err(format!(".{path}: expected {:?}, got {value}", schema.shape));
    }
    for (name, field) in value.fields() {
        let path = Path::Field(&path, name);
        let undeclared = || format!(".{path}: field not declared in schema");
        check(schema.declared(name).ok_or_else(undeclared)?, field, path)?;
    }
    let mut seen = BTreeSet::new();
    for (index, item) in value.items().iter().enumerate() {
        check(schema.item(), item, Path::Item(&path, index))?;
        if let Identity::Keys(keys) = &schema.identity
            && keys.iter().all(|key| key_of(schema, item, key).is_none())
        {
            return Err(format!(".{path}: element {index} omits its keys {keys:?}"));
        }
        if !matches!(schema.identity, Identity::None) && !seen.insert(item_step(schema, item)) {
            return Err(format!(".{path}: duplicate entries for the key of {item}"));
        }
    }
    Ok(())
}

/// Lays a configuration over a live value.
pub(super) fn merge(schema: &Schema, live: &Value, applied: &Value) -> Value {
    let old = parts(schema, live);
    match (live, applied) {
        _ if old.is_empty() => applied.clone(),
        (_, Value::Null) => live.clone(),
        (Value::Object(fields), Value::Object(applied)) => {
            let mut merged = fields.clone();
            for (name, value) in applied {
                merged.insert(name.clone(), merge(schema.field(name), &live[name], value));
            }
            merged.into()
        }
        (Value::Array(_), Value::Array(_)) => merge_items(&old, &parts(schema, applied)),
        _ => applied.clone(),
    }
}

/// The applied items keep their order, and each other item stays ahead of the next shared one.
fn merge_items(live: &[Part<'_>], applied: &[Part<'_>]) -> Value {
    let positions: BTreeMap<_, _> = live.iter().map(|it| &it.step).zip(0..).collect();
    let is_applied: BTreeSet<_> = applied.iter().map(|it| &it.step).collect();
    let others = |range: &[Part<'_>]| -> Vec<Value> {
        let others = range.iter().filter(|it| !is_applied.contains(&it.step));
        others.map(|it| it.value.clone()).collect()
    };
    let mut shared = (applied.iter().filter_map(|it| positions.get(&it.step))).peekable();
    let (mut merged, mut cursor) = (Vec::new(), 0);
    for part in applied {
        let ahead = shared.peek().map(|at| **at).filter(|at| *at >= cursor);
        let end = ahead.unwrap_or(live.len());
        merged.extend(others(&live[cursor..end]));
        cursor = end;
        merged.push(match positions.get(&part.step) {
            Some(&position) => {
                shared.next();
                merge(part.schema, live[position].value, part.value)
            }
            None => part.value.clone(),
        });
    }
    merged.extend(others(&live[cursor..]));
    merged.into()
}
