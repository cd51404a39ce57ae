//! An object as a flat map from path to value, without what differs between any two runs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::Value;
use tenure::machine::Time;

/// Paths are such as `status.conditions[Ready].reason`, and values are JSON or `<a mask>`.
pub(super) type Fields = BTreeMap<String, String>;

const BOOKKEEPING: [&str; 9] = [
    "apiVersion",
    "kind",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "metadata.resourceVersion",
    "metadata.generation",
    "metadata.creationTimestamp",
    "metadata.managedFields",
];

/// A field of a kind, or with no field the whole kind, that no comparison looks at.
#[derive(Clone)]
pub(super) struct Ignored {
    kind: String,
    field: String,
}

impl Ignored {
    pub(super) fn new(kind: &str, field: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            field: field.trim().trim_start_matches('.').to_owned(),
        }
    }

    /// `tenure::create` counts its attempts, and a fault may cost one.
    pub(super) fn defaults() -> Vec<Self> {
        vec![
            Self::new("*", "metadata.annotations[*/create].attempt"),
            Self::new("*", "metadata.annotations[*/create.*].attempt"),
            Self::new("*", "tags[tenure-attempt]"),
            Self::new("*", "tags[tenure.dev/attempt]"),
        ]
    }

    pub(super) fn hides_kind(&self, kind: &str) -> bool {
        self.field.is_empty() && self.is_about(kind)
    }

    fn is_about(&self, kind: &str) -> bool {
        self.kind == "*" || self.kind.eq_ignore_ascii_case(kind)
    }
}

/// A `*` stands for any part of one key.
fn matches(pattern: &str, path: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == path;
    };
    path.strip_prefix(head).is_some_and(|rest| {
        let key = 0..=rest.find(']').unwrap_or(0);
        key.filter_map(|end| rest.get(end..))
            .any(|rest| matches(tail, rest))
    })
}

pub(super) struct Flattener<'a> {
    pub(super) ignored: &'a [Ignored],
    /// The start of the run, in seconds since 1970.
    pub(super) epoch: u64,
    /// Replaces the UIDs and generated names in a text.
    pub(super) rename: &'a dyn Fn(&str) -> Cow<'_, str>,
}

impl Flattener<'_> {
    pub(super) fn flatten(&self, kind: &str, object: &Value) -> Fields {
        let ignored = self.ignored.iter().filter(|ignored| ignored.is_about(kind));
        let generation = &object["metadata"]["generation"];
        let mut walk = Walk {
            flattener: self,
            ignored: ignored.map(|ignored| ignored.field.as_str()).collect(),
            is_kubernetes: object["metadata"]["resourceVersion"].is_string(),
            generation,
            path: String::new(),
            fields: Fields::new(),
        };
        walk.value(object, 0);
        walk.fields
    }

    /// Whether a number is a time near the run's, in seconds or in a thousandth of any such unit.
    fn is_unix_time(&self, number: f64) -> bool {
        const YEAR: f64 = 366.0 * 24.0 * 3600.0;
        [1.0, 1e3, 1e6, 1e9]
            .iter()
            .any(|unit| (number / unit - self.epoch as f64).abs() < YEAR)
    }

    fn is_time(&self, text: &str) -> bool {
        text.len() >= 10
            && text.starts_with(|first: char| first.is_ascii_digit())
            && (text.parse::<Time>().is_ok()
                || text.parse().is_ok_and(|number| self.is_unix_time(number)))
    }
}

struct Walk<'a> {
    flattener: &'a Flattener<'a>,
    ignored: Vec<&'a str>,
    is_kubernetes: bool,
    generation: &'a Value,
    path: String,
    fields: Fields,
}

impl Walk<'_> {
    fn value(&mut self, value: &Value, depth: usize) {
        let is_bookkeeping =
            self.is_kubernetes && depth <= 2 && BOOKKEEPING.contains(&self.path.as_str());
        if is_bookkeeping || self.ignored.iter().any(|field| matches(field, &self.path)) {
            return;
        }
        match value {
            Value::Null => {}
            // `emptyDir: {}` says something, and `labels: {}` does not.
            Value::Object(members) if members.is_empty() && depth > 2 => self.leaf("{}"),
            Value::Object(members) => {
                for (key, member) in members {
                    let is_plain = key.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
                    self.below(key, is_plain, member, depth);
                }
            }
            Value::Array(elements) => self.list(elements, depth),
            _ if self.path.ends_with(".resourceVersion") => self.leaf("<a version>"),
            _ if self.path.ends_with(".observedGeneration") => {
                self.leaf(match value == self.generation {
                    true => "<the current generation>",
                    false => "<an older generation>",
                });
            }
            Value::String(text) => self.text(text, depth),
            _ if (value.as_f64()).is_some_and(|number| self.flattener.is_unix_time(number)) => {
                self.leaf("<a time>");
            }
            _ => self.leaf(value.to_string()),
        }
    }

    /// Elements go by their names where they have any, since their order then depends on who
    /// wrote first.
    fn list(&mut self, elements: &[Value], depth: usize) {
        if self.path == "metadata.finalizers" {
            for name in elements.iter().filter_map(Value::as_str) {
                self.below(name, false, &Value::Bool(true), depth);
            }
            return;
        }
        let names_by = |key: &str| {
            let names = elements.iter().map(|element| element[key].as_str());
            let names: Vec<_> = names.collect::<Option<_>>()?;
            let distinct: BTreeSet<_> = names.iter().copied().map(self.flattener.rename).collect();
            (distinct.len() == names.len()).then_some(names)
        };
        let names = names_by("name").or_else(|| names_by("type"));
        for (index, element) in elements.iter().enumerate() {
            match &names {
                Some(names) => self.below(names[index], false, element, depth),
                None => self.below(&index.to_string(), false, element, depth),
            }
        }
    }

    fn text(&mut self, text: &str, depth: usize) {
        const DEEPEST_JSON: usize = 32;
        if self.flattener.is_time(text) {
            self.leaf("<a time>");
        } else if text.starts_with("{\"")
            && depth < DEEPEST_JSON
            && let Ok(inner) = serde_json::from_str(text)
        {
            self.value(&inner, depth);
        } else {
            self.leaf(Value::from((self.flattener.rename)(text)).to_string());
        }
    }

    fn below(&mut self, key: &str, is_plain: bool, value: &Value, depth: usize) {
        let length = self.path.len();
        if is_plain {
            self.path.push_str(if length == 0 { "" } else { "." });
            self.path.push_str(key);
        } else {
            _ = write!(self.path, "[{}]", (self.flattener.rename)(key));
        }
        self.value(value, depth + 1);
        self.path.truncate(length);
    }

    fn leaf(&mut self, value: impl Into<String>) {
        self.fields.insert(self.path.clone(), value.into());
    }
}

/// Each path at which two objects differ, with both values.
pub(super) fn differences<'a>(
    left: &'a Fields,
    right: &'a Fields,
) -> impl Iterator<Item = (&'a str, Option<&'a str>, Option<&'a str>)> {
    let paths: BTreeSet<_> = left.keys().chain(right.keys()).collect();
    let at = |fields: &'a Fields, path| fields.get(path).map(String::as_str);
    (paths.into_iter())
        .map(move |path| (path.as_str(), at(left, path), at(right, path)))
        .filter(|(_, left, right)| left != right)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flat(ignored: &[Ignored], object: Value) -> Vec<String> {
        let flattener = Flattener {
            ignored,
            epoch: 1_800_000_000,
            rename: &|text| text.into(),
        };
        let fields = flattener.flatten("Site", &object);
        (fields.iter().map(|(path, value)| format!("{path}={value}"))).collect()
    }

    #[test]
    fn times_are_masked_in_each_usual_form() {
        let times = json!([
            "2027-01-15T08:00:00Z",
            "2027-01-15T08:00:00.123456+02:00",
            1_800_000_100,
            "1800000100123",
            1_800_000_100.5,
        ]);
        assert!((flat(&[], times).iter()).all(|field| field.ends_with("=<a time>")));
        assert_eq!(flat(&[], json!([1_073_741_824])), ["[0]=1073741824"]);
    }

    #[test]
    fn named_elements_have_no_order_and_others_do() {
        let object = json!({"conditions": [{"type": "B"}, {"type": "A"}], "args": ["y", "x"]});
        let expected = [
            r#"args[0]="y""#,
            r#"args[1]="x""#,
            r#"conditions[A].type="A""#,
            r#"conditions[B].type="B""#,
        ];
        assert_eq!(flat(&[], object), expected);
    }

    #[test]
    fn a_pattern_hides_a_field_of_each_element_and_no_longer_name() {
        let ignored = [Ignored::new("Site", "all[*].a"), Ignored::new("Pod", "all")];
        let object = json!({"all": [{"a": {"b": 1}, "ab": 2}, {"a": 3}]});
        assert_eq!(flat(&ignored, object), ["all[0].ab=2"]);
    }
}
