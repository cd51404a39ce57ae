//! The structure of a kind, and what decoding does with it: pruning, defaults and checks of type.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use super::builtin;
use super::json::Json;

/// What is known of a value that no schema describes.
static ANY: LazyLock<Schema> = LazyLock::new(Schema::default);

const LIMITS: [&str; 11] = [
    "enum",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
];

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) enum Shape {
    #[default]
    Any,
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    IntOrString,
}

/// What tells the items of a list apart.
#[derive(Clone, Debug, Default)]
pub(super) enum Identity {
    /// Nothing: the list is one value.
    #[default]
    None,
    Value,
    Keys(Vec<String>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Schema {
    pub(super) shape: Shape,
    pub(super) properties: Arc<BTreeMap<String, Arc<Schema>>>,
    /// The items of a list, or the values of a map.
    elements: Option<Arc<Schema>>,
    keeps_unknown: bool,
    nullable: bool,
    pub(super) required: Vec<String>,
    pub(super) default: Option<Value>,
    /// The properties that have a default, with that.
    pub(super) defaults: Arc<Vec<(String, Value)>>,
    pub(super) limits: Map<String, Value>,
    pub(super) pattern: Option<Regex>,
    /// Server-side apply treats the object as one value.
    pub(super) atomic: bool,
    pub(super) identity: Identity,
    /// As `identity`, for a strategic merge patch.
    pub(super) patch_identity: Identity,
    /// It is decoded into a Go type, which has no null and omits what is empty.
    pub(super) is_go: bool,
    /// Go omits this field when it is `0` or `false`.
    pub(super) omits_zero: bool,
    /// Go keeps this field when it is the empty text.
    pub(super) keeps_empty: bool,
    /// Defaults that depend on other fields, and canonical forms.
    pub(super) finish: Option<Finish>,
}

pub(super) type Finish = fn(&mut Value) -> Result<(), String>;

/// What decoding found, by path.
#[derive(Debug, Default)]
pub(super) struct Findings {
    pub(super) unknown: Vec<String>,
    /// What a Go type cannot hold.
    pub(super) undecodable: Vec<String>,
    /// An apply prunes no nulls from a custom resource, and leaves them to be refused.
    pub(super) keeps_nulls: bool,
}

/// The way to a value, which is put into words only if something is wrong there.
#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Item(&'a Path<'a>, usize),
}

impl std::fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Field(Self::Root, name) => f.write_str(name),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
            Self::Item(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

impl Schema {
    /// Reads OpenAPI. In a built-in kind's, a `type` may name a Go type, and may stand alone.
    pub(super) fn parse(source: &Value, is_go: bool) -> Self {
        let of = |shape| Self {
            shape,
            ..Self::default()
        };
        let mut schema = match source.as_str().unwrap_or(source["type"].text()) {
            "object" => of(Shape::Object),
            "array" => of(Shape::Array),
            "string" => of(Shape::String),
            "integer" => of(Shape::Integer),
            "number" => of(Shape::Number),
            "boolean" => of(Shape::Boolean),
            name if is_go && !name.is_empty() => Self::clone(&builtin::schema(name)),
            _ => of(Shape::Any),
        };
        schema.is_go = is_go;
        let child = |source| Arc::new(Self::parse(source, is_go));
        let texts = |list: &Value| list.items().iter().map(|it| it.text().to_owned()).collect();
        for (keyword, value) in source.fields() {
            match keyword.trim_start_matches("x-kubernetes-") {
                "properties" => {
                    let properties = value.fields().map(|(name, it)| (name.clone(), child(it)));
                    schema.properties = Arc::new(properties.collect());
                    let defaults = (schema.properties.iter())
                        .filter_map(|(name, it)| Some((name.clone(), it.default.clone()?)));
                    schema.defaults = Arc::new(defaults.collect());
                }
                "items" | "additionalProperties" if *value != false => {
                    schema.elements = Some(child(value));
                }
                "required" => schema.required = texts(value),
                "default" => schema.default = Some(value.clone()),
                "pattern" => schema.pattern = Regex::new(value.text()).ok(),
                "nullable" => schema.nullable = *value == true,
                "preserve-unknown-fields" => schema.keeps_unknown = *value == true,
                "int-or-string" if *value == true => schema.shape = Shape::IntOrString,
                "map-type" => schema.atomic = value == "atomic",
                "list-type" if value == "set" => schema.identity = Identity::Value,
                "list-map-keys" => schema.identity = Identity::Keys(texts(value)),
                "patch-strategy" if value.text().contains("merge") => {
                    schema.patch_identity = match source["x-kubernetes-patch-merge-key"].as_str() {
                        Some(key) => Identity::Keys(vec![key.to_owned()]),
                        None => Identity::Value,
                    };
                }
                limit if LIMITS.contains(&limit) => {
                    schema.limits.insert(keyword.clone(), value.clone());
                }
                _ => {}
            }
        }
        if source["x-kubernetes-embedded-resource"] == true {
            schema.add_metadata();
        }
        // Go's untyped objects, such as `RawExtension`.
        schema.keeps_unknown |= is_go && schema.properties.is_empty();
        schema
    }

    /// Adds the fields that every object has.
    pub(super) fn add_metadata(&mut self) {
        let properties = Arc::make_mut(&mut self.properties);
        let text = Arc::new(Self::parse(&"string".into(), true));
        properties.insert("apiVersion".to_owned(), Arc::clone(&text));
        properties.insert("kind".to_owned(), text);
        properties.insert("metadata".to_owned(), builtin::schema("meta.v1.ObjectMeta"));
    }

    /// The schema of a field, or `None` if the field is unknown.
    pub(super) fn declared(&self, name: &str) -> Option<&Self> {
        let field = self.properties.get(name).or(self.elements.as_ref());
        let open = self.keeps_unknown || self.shape != Shape::Object;
        field.map(|field| &**field).or(open.then(|| &*ANY))
    }

    pub(super) fn field(&self, name: &str) -> &Self {
        self.declared(name).unwrap_or(&ANY)
    }

    pub(super) fn item(&self) -> &Self {
        self.elements.as_deref().unwrap_or(&ANY)
    }

    pub(super) fn fits(&self, value: &Value) -> bool {
        let whole = || value.as_f64().is_some_and(|number| number.fract() == 0.0);
        match self.shape {
            Shape::Any => true,
            _ if value.is_null() => self.nullable || self.is_go,
            Shape::Object => value.is_object(),
            Shape::Array => value.is_array(),
            Shape::String => value.is_string(),
            Shape::Integer => whole(),
            Shape::Number => value.is_number(),
            Shape::Boolean => value.is_boolean(),
            Shape::IntOrString => whole() || value.is_string(),
        }
    }

    /// Drops what is unknown or empty, and fills the defaults in.
    pub(super) fn decode(&self, value: &mut Value, path: Path<'_>, findings: &mut Findings) {
        if !self.fits(value) {
            if self.is_go {
                let problem = format!("{path} must be of type {:?}", self.shape);
                findings.undecodable.push(problem);
            }
            return;
        }
        match value {
            Value::Object(fields) if self.shape != Shape::Any || !self.properties.is_empty() => {
                self.decode_fields(fields, path, findings);
            }
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    (self.item()).decode(item, Path::Item(&path, index), findings);
                }
            }
            // Go writes `1.0` as `1`.
            Value::Number(number) if number.is_f64() => {
                let exact = |number: &f64| number.fract() == 0.0 && number.abs() < 9e15;
                if let Some(whole) = number.as_f64().filter(exact) {
                    *value = (whole as i64).into();
                }
            }
            _ => {}
        }
        if let Some(Err(problem)) = self.finish.map(|finish| finish(value)) {
            findings.undecodable.push(format!("{path}: {problem}"));
        }
    }

    fn decode_fields(
        &self,
        fields: &mut Map<String, Value>,
        path: Path<'_>,
        findings: &mut Findings,
    ) {
        let is_struct = !self.properties.is_empty();
        fields.retain(|name, value| {
            let path = Path::Field(&path, name);
            let Some(field) = self.declared(name) else {
                findings.unknown.push(path.to_string());
                return false;
            };
            if value.is_null() && field.is_go && !is_struct && field.shape == Shape::String {
                *value = "".into();
            } else if value.is_null() {
                let is_kept = findings.keeps_nulls && field.default.is_none();
                return !field.is_go && (is_kept || field.fits(value));
            }
            field.decode(value, path, findings);
            !(is_struct && field.is_go && field.is_omitted(value)) || self.required.contains(name)
        });
        for (name, default) in self.defaults.iter() {
            if !fields.contains_key(name) {
                let mut value = default.clone();
                (self.field(name)).decode(&mut value, Path::Field(&path, name), findings);
                fields.insert(name.clone(), value);
            }
        }
    }

    fn is_omitted(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => text.is_empty() && !self.keeps_empty,
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty() && self.elements.is_some(),
            _ => self.omits_zero && (*value == 0 || *value == false),
        }
    }

    /// The value of a Go type before anything is decoded into it.
    pub(super) fn zero(&self) -> Value {
        let zero = |(name, field): (&String, &Arc<Self>)| {
            let value = match &field.default {
                _ if !self.is_go => return None,
                Some(Value::Object(_)) => field.zero(),
                Some(zero) if zero == "" || *zero == 0 || *zero == false => zero.clone(),
                None if self.required.contains(name) => Value::Null,
                _ => return None,
            };
            Some((name.clone(), value))
        };
        Value::Object(self.properties.iter().filter_map(zero).collect())
    }
}
