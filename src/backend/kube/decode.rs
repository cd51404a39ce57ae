//! Turns JSON into objects. The usual case takes one pass; only a failure is looked at again, to
//! find which object it was.

use std::fmt;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::lean::Lean;
use super::sighting::sight;
use super::status::Status;
use super::tight::{Tight, has_lists};
use crate::backend::{ContinueToken, IsHeld, Item, Page, Undecodable, WatchEvent};
use crate::{Key, Metadata, Uid, Version};

type Result<T> = serde_json::Result<T>;

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";
/// A few bytes of JSON can make kilobytes of Rust, so a limit on bytes alone bounds little.
const MOST_ITEMS: usize = 2_000_000;

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct List<T> {
    metadata: ListMetadata,
    #[serde(deserialize_with = "null_but_present")]
    items: Option<Items<T>>,
}

struct Items<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Items<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        from.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at most {MOST_ITEMS} items")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> std::result::Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            if self.0.len() == MOST_ITEMS {
                return Err(de::Error::invalid_length(MOST_ITEMS + 1, &self));
            }
            self.0.push(item);
        }
        Ok(self)
    }
}

impl<T> List<T> {
    /// `item` gives `None` for one that is left out.
    fn into_page<K>(self, item: impl FnMut(T) -> Option<Result<Item<K>>>) -> Result<Page<K>> {
        let items = self.items.map_or_else(Vec::new, |items| items.0);
        let items = items.into_iter().filter_map(item).collect::<Result<_>>()?;
        let next = self.metadata.r#continue.filter(|token| !token.is_empty());
        let next = next.map(ContinueToken::new);
        Ok(Page::new(items, self.metadata.resource_version, next))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: Version,
    r#continue: Option<String>,
}

#[derive(Deserialize)]
struct Envelope<M> {
    metadata: M,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: Option<String>,
    uid: Option<Uid>,
    resource_version: Option<Version>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    r#type: EventType,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Go writes an empty list as `null`, but a reply without the field is no list at all.
fn null_but_present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> std::result::Result<Option<T>, D::Error> {
    Option::deserialize(from)
}

/// Checking the whole text at once is faster than checking each string in it.
fn text(json: &[u8]) -> Result<&str> {
    std::str::from_utf8(json).map_err(serde::de::Error::custom)
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Decoder {
    pub(super) skips_managed_fields: bool,
}

impl Decoder {
    pub(super) fn page<K: Clone + DeserializeOwned>(
        self,
        json: &[u8],
        mut is_held: Option<IsHeld<'_>>,
    ) -> Result<Page<K>> {
        let json = text(json)?;
        if is_held.is_none()
            && let Ok(page) = self.usual_page(json)
        {
            return Ok(page);
        }
        serde_json::from_str::<List<&RawValue>>(json)?.into_page(|raw| {
            let is_held = (is_held.as_mut())
                .is_some_and(|is_held| sight(raw.get()).is_some_and(|item| is_held(&item)));
            (!is_held).then(|| self.item(raw.get()))
        })
    }

    /// A page whose objects all fit their type.
    fn usual_page<K: Clone + DeserializeOwned>(self, json: &str) -> Result<Page<K>> {
        let item = |Tight(object)| Some(Ok(Ok(object)));
        match self.skips_managed_fields {
            true => serde_json::from_str::<List<_>>(json)?.into_page(|Lean(object)| item(object)),
            false => serde_json::from_str::<List<_>>(json)?.into_page(item),
        }
    }

    pub(super) fn object<K: Clone + DeserializeOwned>(self, json: &[u8]) -> Result<Item<K>> {
        self.item(text(json)?)
    }

    fn typed<K: Clone + DeserializeOwned>(self, json: &str) -> Result<K> {
        match has_lists(json) {
            true => self.parse(json).map(|Tight(object)| object),
            false => self.parse(json),
        }
    }

    fn parse<T: DeserializeOwned>(self, json: &str) -> Result<T> {
        match self.skips_managed_fields {
            true => serde_json::from_str(json).map(|Lean(object)| object),
            false => serde_json::from_str(json),
        }
    }

    /// Fails only if the text does not even say which object it is.
    fn item<K: Clone + DeserializeOwned>(self, json: &str) -> Result<Item<K>> {
        let cause = match self.typed(json) {
            Ok(object) => return Ok(Ok(object)),
            Err(cause) => cause,
        };
        let Envelope::<Identity> { metadata } = serde_json::from_str(json)?;
        Ok(Err(Box::new(Undecodable::new(
            Key::new(metadata.namespace.as_deref(), &metadata.name),
            metadata.uid.unwrap_or_default(),
            metadata.resource_version.unwrap_or_default(),
            cause.to_string(),
        ))))
    }

    /// One line of a watch: an event, or the server's reason to end it.
    pub(super) fn event<K: Clone + DeserializeOwned>(
        self,
        line: &[u8],
    ) -> Result<std::result::Result<WatchEvent<K>, Status>> {
        let line = text(line)?;
        if let Some(event) = self.usual_event(line) {
            return Ok(Ok(event));
        }
        let frame: Frame = serde_json::from_str(line)?;
        let object = frame.object.get();
        Ok(Ok(match frame.r#type {
            EventType::Added | EventType::Modified => WatchEvent::Applied(self.item(object)?),
            EventType::Deleted => WatchEvent::Deleted(self.item(object)?),
            EventType::Bookmark => bookmark(object)?,
            EventType::Error => return serde_json::from_str(object).map(Err),
        }))
    }

    /// An object that fits its type, in a frame laid out as kube-apiserver does it.
    fn usual_event<K: Clone + DeserializeOwned>(self, line: &str) -> Option<WatchEvent<K>> {
        let frame = line.strip_prefix(r#"{"type":""#)?.strip_suffix('}')?;
        let (event_type, rest) = frame.split_once('"')?;
        let event = match event_type {
            "ADDED" | "MODIFIED" => WatchEvent::Applied,
            "DELETED" => WatchEvent::Deleted,
            _ => return None,
        };
        let object = self.typed(rest.strip_prefix(r#","object":"#)?).ok()?;
        Some(event(Ok(object)))
    }
}

fn bookmark<K>(json: &str) -> Result<WatchEvent<K>> {
    let Envelope::<Metadata> { metadata } = serde_json::from_str(json)?;
    if metadata.resource_version.is_empty() {
        return Err(serde::de::Error::missing_field("resourceVersion"));
    }
    Ok(match metadata.annotations.get(INITIAL_EVENTS_END) {
        Some(value) if value == "true" => WatchEvent::ListEnd(metadata.resource_version),
        _ => WatchEvent::Bookmark(metadata.resource_version),
    })
}
