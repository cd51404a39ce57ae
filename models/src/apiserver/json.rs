//! Short ways to read and change JSON that may have any shape.

use serde_json::{Map, Value};

pub(super) trait Json {
    /// The text, or the empty text.
    fn text(&self) -> &str;
    /// The items, or none.
    fn items(&self) -> &[Value];
    /// The fields, or none.
    fn fields(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// The value at a path such as `spec.replicas`, or null.
    fn at(&self, path: &str) -> &Value;
    /// Sets the value at a path, in place of whatever is in the way.
    fn put(&mut self, path: &str, value: impl Into<Value>);
    /// Sets the value at a path that has none.
    fn fill(&mut self, path: &str, value: impl Into<Value>);
    /// Removes the value at a path.
    fn cut(&mut self, path: &str) -> Option<Value>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or("")
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, name| &value[name])
    }

    fn put(&mut self, path: &str, value: impl Into<Value>) {
        let mut place = self;
        for name in path.split('.') {
            if !place.is_object() {
                *place = Map::new().into();
            }
            place = &mut place[name];
        }
        *place = value.into();
    }

    fn fill(&mut self, path: &str, value: impl Into<Value>) {
        if self.at(path).is_null() {
            self.put(path, value);
        }
    }

    fn cut(&mut self, path: &str) -> Option<Value> {
        match path.split_once('.') {
            Some((name, rest)) => self.get_mut(name)?.cut(rest),
            None => self.as_object_mut()?.remove(path),
        }
    }
}

/// The path that a CRD writes as `.spec.replicas`.
pub(super) fn path(json_path: &Value) -> &str {
    json_path.text().trim_start_matches('.')
}
