//! Names and tags: how a resource is traced back to its object.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::{Id, Naming, Wire};
use crate::create::machine::reconcile::Removal;
use crate::create::machine::sweep::Sweep;
use crate::create::machine::{Attempt, Health, Mark, Sight, Stamp, Tagging};
use crate::create::{Found, Phase, TagStyle, Tags};
use crate::machine::Time;
use crate::{Key, Object};

const CLUSTER: &str = "cluster";
const KIND: &str = "kind";
const NAMESPACE: &str = "namespace";
const NAME: &str = "name";
const UID: &str = "uid";
const ATTEMPT: &str = "attempt";
const PENDING: &str = "pending";

/// GCP's limit on a label's value, which is the least of the three clouds'.
const SHORTEST_LIMIT: usize = 63;
/// How many attempts' names an object with no record asks for, where there are no tags to list by.
const NAMES_SEARCHED: u64 = 4;

/// One request that looks for resources.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Query<I> {
    List(Tags),
    /// A read of the name that derives from this stamp.
    Read(I, Stamp),
}

/// What the sweep makes of a resource in its listing.
#[derive(Clone, Debug)]
pub enum Listed<I> {
    Stranger,
    Malformed,
    /// Its owner's name, as far as the tags give it, and its judgement.
    Case(Key, Sweep<I>),
}

/// The date, in UTC.
pub fn day(time: Time) -> String {
    format!("{:.10}", time.to_string())
}

impl Wire {
    pub fn name(&self, stamp: &Stamp, naming: &Naming) -> String {
        match naming {
            Naming::Derived => format!("tenure-{:.23}", self.scope.token(stamp)),
            Naming::Prefix(prefix) => format!("{prefix}{:.16}", self.scope.token(stamp)),
            Naming::Chosen(name) => name.clone(),
        }
    }

    fn tag_name(&self, field: &str) -> String {
        match self.style {
            TagStyle::Kubernetes => format!("tenure.dev/{field}"),
            TagStyle::Portable => format!("tenure-{field}"),
        }
    }

    /// Text that a cloud would refuse or cut keeps its beginning, and gains a digest of the whole.
    fn tag_value(&self, text: &str) -> String {
        let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-');
        let fits = text.len() <= SHORTEST_LIMIT && text.chars().all(is_plain);
        if fits || self.style == TagStyle::Kubernetes {
            return text.to_owned();
        }
        let plain = (text.to_lowercase()).replace(|c| !is_plain(c), "-");
        format!("{plain:.38}_{:.24}", format!("{:x}", Sha256::digest(text)))
    }

    fn tag(&self, field: &str, text: &str) -> (String, String) {
        (self.tag_name(field), self.tag_value(text))
    }

    fn value<'a>(&self, tags: &'a Tags, field: &str) -> Option<&'a str> {
        let value = tags.get(&self.tag_name(field)).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    /// The tags that all of this scope's resources have.
    pub fn scope_tags(&self) -> Tags {
        let (cluster, kind) = self.scope.parts();
        Tags::from([self.tag(CLUSTER, &cluster), self.tag(KIND, &kind)])
    }

    fn key_tags(&self, key: &Key) -> Tags {
        let mut tags = self.scope_tags();
        tags.extend([self.tag(NAME, key.name())]);
        tags.extend(key.namespace().map(|it| self.tag(NAMESPACE, it)));
        tags
    }

    pub fn tags(&self, key: &Key, stamp: &Stamp, pending: Option<String>) -> Tags {
        let mut tags = self.key_tags(key);
        tags.extend([
            self.tag(UID, &stamp.uid.to_string()),
            self.tag(ATTEMPT, &stamp.attempt.0.to_string()),
        ]);
        tags.extend(pending.map(|day| self.tag(PENDING, &day)));
        tags
    }

    pub fn tags_to_remove(&self, removal: Removal) -> Vec<String> {
        let fields: &[_] = match removal {
            Removal::HandOver => &[PENDING],
            Removal::Doom => &[ATTEMPT],
            Removal::Retain => &[CLUSTER, KIND, NAMESPACE, NAME, UID, ATTEMPT, PENDING],
        };
        Vec::from_iter(fields.iter().map(|field| self.tag_name(field)))
    }

    /// The requests of a Find, or with `is_new` of a Search.
    pub fn queries<I: Id>(
        &self,
        object: &impl Object,
        stamp: &Stamp,
        naming: &Naming,
        by_tags: bool,
        is_new: bool,
    ) -> Vec<Query<I>> {
        if by_tags {
            let mut by_uid = self.scope_tags();
            by_uid.extend([self.tag(UID, &stamp.uid.to_string())]);
            // The name finds those of the UID too, unless it was another or may have been cut.
            let covers = stamp.uid == object.uid() && object.name().len() <= SHORTEST_LIMIT;
            let mut keys = vec![object.key(), self.shortened(&object.key())];
            keys.dedup_by(|_, _| {
                self.style == TagStyle::Portable || object.name().len() <= SHORTEST_LIMIT
            });
            let by_name = keys.iter().filter(|_| is_new).map(|key| self.key_tags(key));
            let filters = by_name.chain((!is_new || !covers).then_some(by_uid));
            return filters.map(Query::List).collect();
        }
        let attempt = stamp.attempt.0;
        let attempts = match is_new {
            true => attempt.saturating_add(1)..=attempt.saturating_add(NAMES_SEARCHED),
            false => attempt..=attempt,
        };
        let read = |attempt| {
            let uid = stamp.uid.clone();
            let attempt = Attempt(attempt);
            let stamp = Stamp { uid, attempt };
            let name = (self.recorded_name(object, &stamp)).unwrap_or(self.name(&stamp, naming));
            Query::Read(I::from(&name), stamp)
        };
        let is_derived = !is_new || !matches!(naming, Naming::Chosen(_));
        attempts.filter(|_| is_derived).map(read).collect()
    }

    /// Adds what a query gave to `sights`.
    pub fn note<I: Id, R>(&self, sights: &mut Vec<Sight<I>>, query: &Query<I>, found: &Found<R>) {
        let mut sight = self.sight(found);
        match query {
            // A provider that ignores the filter must not get a stranger's resource adopted.
            Query::List(filter) if !found.has(filter) => return,
            Query::List(_) => {}
            Query::Read(_, stamp) if sight.tags == Tagging::None => {
                sight.tags = Tagging::Ours(stamp.clone(), Mark::Told);
            }
            Query::Read(..) => {}
        }
        if let Err(place) = sights.binary_search_by(|other| other.id.cmp(&sight.id)) {
            sights.insert(place, sight);
        }
    }

    pub fn sight<I: Id, R>(&self, found: &Found<R>) -> Sight<I> {
        let value = |field| self.value(&found.tags, field);
        let tags = if found.has(&self.scope_tags()) {
            let mark = match (value(PENDING), value(ATTEMPT)) {
                (Some(_), Some(_)) => Mark::Pending,
                (None, Some(_)) => Mark::Told,
                (Some(_), None) => Mark::Doomed,
                (None, None) => Mark::Contested,
            };
            let stamp = Stamp {
                uid: value(UID).unwrap_or_default().into(),
                attempt: Attempt(value(ATTEMPT).and_then(|it| it.parse().ok()).unwrap_or(0)),
            };
            Tagging::Ours(stamp, mark)
        } else if value(CLUSTER).is_some() {
            Tagging::Foreign
        } else {
            Tagging::None
        };
        let health = match found.phase {
            Phase::Ready => Health::Ready,
            Phase::Pending | Phase::Deleting => Health::Busy,
            Phase::Failed(_) => Health::Failed,
        };
        let id = I::from(found.id.as_str());
        Sight { id, tags, health }
    }

    /// What the tag style, or a provider that cuts values, makes of an object's name.
    pub(super) fn shortened(&self, key: &Key) -> Key {
        let name = self.tag_value(key.name());
        Key::new(key.namespace(), &format!("{name:.SHORTEST_LIMIT$}"))
    }

    /// The object that tags name. A provider or the tag style may have cut the name short.
    pub fn owner(&self, tags: &Tags) -> Option<Key> {
        let name = self.value(tags, NAME)?;
        Some(Key::new(self.value(tags, NAMESPACE), name))
    }

    /// The cluster and the kind that tags name.
    pub fn scope_of<'a>(&self, tags: &'a Tags) -> [&'a str; 2] {
        [CLUSTER, KIND].map(|field| self.value(tags, field).unwrap_or_default())
    }

    pub fn listed<I: Id, R>(&self, found: &Found<R>, now: Time) -> Listed<I> {
        let Sight { id, tags, .. } = self.sight(found);
        let Tagging::Ours(stamp, mark) = tags else {
            return Listed::Stranger;
        };
        let is_numbered = stamp.attempt.0 > 0 || matches!(mark, Mark::Doomed | Mark::Contested);
        let Some(owner) =
            (self.owner(&found.tags)).filter(|_| is_numbered && !stamp.uid.is_empty())
        else {
            return Listed::Malformed;
        };
        let made = self.value(&found.tags, PENDING).unwrap_or_default();
        let made = format!("{made}T00:00:00Z").parse::<Time>();
        let is_recent = made.is_ok_and(|made| now.since(made) < Duration::from_hours(48));
        Listed::Case(owner, Sweep::new(id, stamp, mark, !is_recent))
    }
}
