//! Turns JSON into objects. The usual case takes one pass; only a failure is looked at again, to
//! find which object it was.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::status::Status;
use crate::backend::{ContinueToken, Item, Page, Undecodable, WatchEvent};
use crate::{Key, Metadata, Uid, Version};

type Result<T> = serde_json::Result<T>;

const INITIAL_EVENTS_END: &str = "k8s.io/initial-events-end";

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>")]
struct List<T> {
    metadata: ListMetadata,
    #[serde(deserialize_with = "null_but_present")]
    items: Option<Vec<T>>,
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

pub(super) fn page<K: DeserializeOwned>(json: &[u8]) -> Result<Page<K>> {
    let json = text(json)?;
    let (metadata, items) = match serde_json::from_str::<List<K>>(json) {
        Ok(list) => {
            let items = list.items.unwrap_or_default().into_iter();
            (list.metadata, items.map(Ok).collect())
        }
        Err(_) => {
            let list: List<&RawValue> = serde_json::from_str(json)?;
            let items = list.items.iter().flatten().map(|raw| item(raw.get()));
            (list.metadata, items.collect::<Result<_>>()?)
        }
    };
    let next = metadata.r#continue.filter(|token| !token.is_empty());
    let next = next.map(ContinueToken::new);
    Ok(Page::new(items, metadata.resource_version, next))
}

pub(super) fn object<K: DeserializeOwned>(json: &[u8]) -> Result<Item<K>> {
    item(text(json)?)
}

/// Fails only if the text does not even say which object it is.
fn item<K: DeserializeOwned>(json: &str) -> Result<Item<K>> {
    let cause = match serde_json::from_str(json) {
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
pub(super) fn event<K: DeserializeOwned>(
    line: &[u8],
) -> Result<std::result::Result<WatchEvent<K>, Status>> {
    let line = text(line)?;
    if let Some(event) = usual_event(line) {
        return Ok(Ok(event));
    }
    let frame: Frame = serde_json::from_str(line)?;
    let object = frame.object.get();
    Ok(Ok(match frame.r#type {
        EventType::Added | EventType::Modified => WatchEvent::Applied(item(object)?),
        EventType::Deleted => WatchEvent::Deleted(item(object)?),
        EventType::Bookmark => bookmark(object)?,
        EventType::Error => return serde_json::from_str(object).map(Err),
    }))
}

/// An object that fits its type, in a frame laid out as kube-apiserver does it.
fn usual_event<K: DeserializeOwned>(line: &str) -> Option<WatchEvent<K>> {
    let frame = line.strip_prefix(r#"{"type":""#)?.strip_suffix('}')?;
    let (event_type, rest) = frame.split_once('"')?;
    let event = match event_type {
        "ADDED" | "MODIFIED" => WatchEvent::Applied,
        "DELETED" => WatchEvent::Deleted,
        _ => return None,
    };
    let object = serde_json::from_str(rest.strip_prefix(r#","object":"#)?).ok()?;
    Some(event(Ok(object)))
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
