//! Strategic merge patches: as merge patches, but lists are merged by key.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::json::Json;
use super::schema::{Identity, Schema};

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const ORDER: &str = "$setElementOrder/";
const DELETE: &str = "$deleteFromPrimitiveList/";

pub(super) fn merge(schema: &Schema, target: &mut Value, patch: &Value) -> Result<(), String> {
    let Value::Object(changes) = patch else {
        return merge_list(schema, target, patch);
    };
    let mut fields = match (target.take(), patch[DIRECTIVE].as_str()) {
        (Value::Object(fields), None) => fields,
        (_, None | Some("replace")) => Map::new(),
        (_, Some("delete")) => {
            *target = Map::new().into();
            return Ok(());
        }
        (_, Some(other)) => return Err(format!("unknown patch type: {other}")),
    };
    if let Some(retained) = changes.get(RETAIN) {
        fields.retain(|name, _| retained.items().iter().any(|kept| kept == name));
    }
    let mut orders = Vec::new();
    for (name, change) in changes {
        if let Some(name) = name.strip_prefix(ORDER) {
            orders.push((name, change, fields.get(name).cloned().unwrap_or_default()));
        } else if let Some(name) = name.strip_prefix(DELETE)
            && let Some(Value::Array(items)) = fields.get_mut(name)
        {
            items.retain(|item| !change.items().contains(item));
        }
    }
    for (name, change) in changes.iter().filter(|(name, _)| !name.starts_with('$')) {
        if change.is_null() {
            fields.remove(name);
        } else {
            let field = fields.entry(name).or_insert(Value::Null);
            merge(schema.field(name), field, change)?;
        }
    }
    for (name, order, original) in orders {
        if let Some(Value::Array(items)) = fields.get_mut(name) {
            arrange(schema.field(name), items, order.items(), original.items());
        }
    }
    *target = fields.into();
    Ok(())
}

fn merge_list(schema: &Schema, target: &mut Value, patch: &Value) -> Result<(), String> {
    let (Value::Array(changes), Identity::Value | Identity::Keys(_)) =
        (patch, &schema.patch_identity)
    else {
        target.clone_from(patch);
        return Ok(());
    };
    let (directives, changes): (Vec<_>, Vec<_>) =
        (changes.iter().cloned()).partition(|change| change.get(DIRECTIVE).is_some());
    let mut items = target.items().to_vec();
    for directive in &directives {
        match directive[DIRECTIVE].text() {
            "delete" => items.retain(|item| key(schema, item) != key(schema, directive)),
            "replace" => items.clear(),
            other => return Err(format!("unknown patch type: {other}")),
        }
    }
    let mut positions = places(schema, &items);
    let original = items.clone();
    for change in &changes {
        if key(schema, change).is_null() && target.is_array() {
            return Err(format!(
                "map: {change} does not contain its declared merge key"
            ));
        }
        let position = *(positions.entry(key(schema, change).to_string())).or_insert(items.len());
        if position == items.len() {
            items.push(Value::Null);
        }
        merge(schema.item(), &mut items[position], change)?;
    }
    arrange(schema, &mut items, &changes, &original);
    *target = items.into();
    Ok(())
}

fn key<'a>(list: &Schema, item: &'a Value) -> &'a Value {
    match &list.patch_identity {
        Identity::Keys(keys) => &item[&keys[0]],
        _ => item,
    }
}

/// The first position of each key.
fn places(list: &Schema, items: &[Value]) -> BTreeMap<String, usize> {
    let keys = items.iter().map(|item| key(list, item).to_string());
    keys.enumerate().rev().map(|(at, key)| (key, at)).collect()
}

/// Puts the items that `order` names in that order. Another item goes ahead of one of those only if
/// it was ahead of it in the `original`.
fn arrange(list: &Schema, items: &mut Vec<Value>, order: &[Value], original: &[Value]) {
    let (wanted, was) = (places(list, order), places(list, original));
    let mut seen = BTreeSet::new();
    let (mut named, mut others): (Vec<_>, Vec<_>) = (items.drain(..))
        .map(|item| (key(list, &item).to_string(), item))
        .filter(|(key, item)| item.is_object() || seen.insert(key.clone()))
        .partition(|(key, _)| wanted.contains_key(key));
    named.sort_by_key(|(key, _)| wanted[key]);
    others.sort_by_key(|(key, _)| was.get(key).copied());
    let mut others = others.into_iter().peekable();
    for (key, item) in named {
        let was_ahead = |(other, _): &(String, Value)| {
            (was.get(other).zip(was.get(&key))).is_some_and(|(other, named)| other < named)
        };
        while let Some((_, other)) = others.next_if(was_ahead) {
            items.push(other);
        }
        items.push(item);
    }
    items.extend(others.map(|(_, other)| other));
}
