//! What makes an object invalid, whatever its kind.

use std::collections::BTreeSet;

use serde_json::Value;

use super::catalog::Resource;
use super::fields::item_step;
use super::json::Json;
use super::schema::{Identity, Path, Schema};

const LARGEST_ANNOTATIONS: usize = 256 << 10;

/// Holds a custom resource to its schema. What is as it was in `old` may stay invalid.
pub(super) fn content(
    schema: &Schema,
    value: &Value,
    old: Option<&Value>,
    path: Path<'_>,
) -> Result<(), String> {
    if schema.is_go || old == Some(value) {
        return Ok(());
    }
    if !schema.fits(value) {
        let shape = schema.shape;
        return Err(format!(
            "{path}: Invalid value: {value}: must be of type {shape:?}"
        ));
    }
    if let Some((limit, bound)) = (schema.limits.iter()).find(|it| breaks(value, it, schema)) {
        return Err(format!(
            "{path}: Invalid value: {value}: {limit} is {bound}"
        ));
    }
    if let (Some(pattern), Some(text)) = (&schema.pattern, value.as_str())
        && !pattern.is_match(text)
    {
        return Err(format!(
            "{path}: Invalid value: {value}: should match '{pattern}'"
        ));
    }
    let is_missing = |name: &&String| value.is_object() && value.get(name).is_none();
    if let Some(name) = schema.required.iter().find(is_missing) {
        return Err(format!("{}: Required value", Path::Field(&path, name)));
    }
    for (name, field) in value.fields() {
        let old = old.and_then(|old| old.get(name));
        content(schema.field(name), field, old, Path::Field(&path, name))?;
    }
    let mut seen = BTreeSet::new();
    for (index, item) in value.items().iter().enumerate() {
        let path = Path::Item(&path, index);
        content(schema.item(), item, None, path)?;
        if !matches!(schema.identity, Identity::None) && !seen.insert(item_step(schema, item)) {
            return Err(format!("{path}: Duplicate value: {item}"));
        }
    }
    Ok(())
}

fn breaks(value: &Value, (limit, bound): &(&String, &Value), schema: &Schema) -> bool {
    let size = match (limit.get(3..).unwrap_or(""), value) {
        _ if *limit == "enum" => return !value.is_null() && !bound.items().contains(value),
        ("imum", Value::Number(number)) => number.as_f64(),
        ("Length", Value::String(text)) => Some(text.chars().count() as f64),
        ("Items", Value::Array(items)) => Some(items.len() as f64),
        ("Properties", Value::Object(fields)) => Some(fields.len() as f64),
        _ => None,
    };
    let Some((size, bound)) = size.zip(bound.as_f64()) else {
        return false;
    };
    let (beyond, exclusive) = match limit.starts_with("min") {
        true => (size < bound, "exclusiveMinimum"),
        false => (size > bound, "exclusiveMaximum"),
    };
    beyond || (size == bound && schema.limits.get(exclusive) == Some(&true.into()))
}

/// The rules for metadata that the memory backend, which stores what it is given, lacks.
pub(super) fn metadata(resource: &Resource, metadata: &Value) -> Result<(), String> {
    let name = metadata["name"].text();
    let is_valid = match resource.builtin_kind() {
        Some("Namespace") => is_label(name),
        Some("Service") => is_label(name) && name.starts_with(|it: char| it.is_ascii_lowercase()),
        Some(
            "Role"
            | "RoleBinding"
            | "ClusterRole"
            | "ClusterRoleBinding"
            | "Event"
            | "IPAddress"
            | "CertificateSigningRequest"
            | "APIService"
            | "PodDisruptionBudget",
        ) => !matches!(name, "" | "." | "..") && !name.contains(['/', '%']),
        _ => is_subdomain(name),
    };
    if !is_valid {
        return Err(format!("metadata.name: Invalid value: {name:?}"));
    }
    let annotations = metadata["annotations"].fields();
    let size: usize = (annotations.map(|(name, value)| name.len() + value.text().len())).sum();
    if size > LARGEST_ANNOTATIONS {
        let most = LARGEST_ANNOTATIONS;
        return Err(format!(
            "metadata.annotations: Too long: may not be more than {most} bytes"
        ));
    }
    let owners = metadata["ownerReferences"].items();
    for field in ["apiVersion", "kind", "name", "uid"] {
        if owners.iter().any(|owner| owner[field].text().is_empty()) {
            return Err(format!(
                "metadata.ownerReferences.{field}: must not be empty"
            ));
        }
    }
    if (owners.iter().filter(|owner| owner["controller"] == true)).count() > 1 {
        let problem = "Only one reference can have Controller set to true";
        return Err(format!("metadata.ownerReferences: {problem}"));
    }
    let needs_domain = matches!(&*resource.group, "" | "apps" | "batch");
    for finalizer in metadata["finalizers"].items() {
        let is_valid = match finalizer.text().split_once('/') {
            Some((domain, name)) => is_subdomain(domain) && is_word(name),
            None if needs_domain => {
                ["kubernetes", "orphan", "foregroundDeletion"].contains(&finalizer.text())
            }
            None => is_word(finalizer.text()),
        };
        if !is_valid {
            let wanted = "must be a name such as example.com/cleanup";
            return Err(format!(
                "metadata.finalizers: Invalid value: {finalizer}: {wanted}"
            ));
        }
    }
    Ok(())
}

fn is_made_of(text: &str, inner: fn(char) -> bool) -> bool {
    let alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    text.starts_with(alphanumeric) && text.ends_with(alphanumeric) && text.chars().all(inner)
}

fn is_word(text: &str) -> bool {
    text.len() <= 63 && is_made_of(text, |it| it.is_ascii_alphanumeric() || "-_.".contains(it))
}

fn is_host(text: &str) -> bool {
    is_made_of(text, |it| matches!(it, 'a'..='z' | '0'..='9' | '-'))
}

pub(super) fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_host(text)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_host)
}
