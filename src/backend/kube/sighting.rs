//! Reads which state of which object a text is, and no more of it than that takes.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use crate::backend::Sighting;

/// `None` for anything unusual, such as an escape in a name, which the decoder then deals with.
pub(super) fn sight(json: &str) -> Option<Sighting<'_>> {
    let mut found = None;
    let search = Search {
        found: &mut found,
        in_metadata: false,
    };
    // It stops in mid-object, of which the parser complains.
    _ = search.deserialize(&mut serde_json::Deserializer::from_str(json));
    found
}

struct Search<'a, 'de> {
    found: &'a mut Option<Sighting<'de>>,
    in_metadata: bool,
}

impl<'de> DeserializeSeed<'de> for Search<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Search<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let mut fields = [None::<&str>; 4];
        while fields.contains(&None)
            && let Some(key) = map.next_key()?
        {
            match (self.in_metadata, key) {
                (false, "metadata") => {
                    self.in_metadata = true;
                    return map.next_value_seed(self);
                }
                (true, "namespace") => fields[0] = Some(map.next_value()?),
                (true, "name") => fields[1] = Some(map.next_value()?),
                (true, "uid") => fields[2] = Some(map.next_value()?),
                (true, "resourceVersion") => fields[3] = Some(map.next_value()?),
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        if let [namespace, Some(name), Some(uid), Some(version)] = fields {
            *self.found = Some(Sighting {
                namespace: namespace.unwrap_or_default(),
                name,
                uid: uid.into(),
                version: version.into(),
            });
        }
        Ok(())
    }
}
