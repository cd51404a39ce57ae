//! Every object that a run has seen, in Kubernetes and outside, under names that hold across runs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::fields::{Fields, Flattener, Ignored};
use super::snapshot::{Item, Snapshot};
use crate::apiserver::Id;

/// The name of an object, or of an entry in an outside system.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct Name {
    /// For an entry, the system's name.
    pub(super) kind: String,
    /// An entry has none.
    pub(super) group: Option<String>,
    pub(super) namespace: Option<String>,
    pub(super) name: String,
}

impl Name {
    pub(super) fn of(id: &Id) -> Self {
        Self {
            kind: id.kind().to_owned(),
            group: Some(id.group().to_owned()),
            namespace: id.namespace().map(str::to_owned),
            name: id.name().to_owned(),
        }
    }

    pub(super) fn entry(system: &str, key: &str) -> Self {
        Self {
            kind: system.to_owned(),
            group: None,
            namespace: None,
            name: key.to_owned(),
        }
    }

    pub(super) fn renamed(&self, name: String) -> Self {
        Self {
            name,
            ..self.clone()
        }
    }

    /// Events and Leases record the run itself, so they differ whenever it does.
    fn is_record(&self) -> bool {
        matches!(
            (self.kind.as_str(), self.group.as_deref()),
            ("Event", Some("" | "events.k8s.io")) | ("Lease", Some("coordination.k8s.io"))
        )
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, .. } = self;
        match (&self.group, &self.namespace) {
            (None, _) if name.is_empty() => write!(f, "the {kind}"),
            (None, _) => write!(f, "{name} in the {kind}"),
            (_, Some(namespace)) => write!(f, "{kind} {namespace}/{name}"),
            (_, None) => write!(f, "{kind} {name}"),
        }
    }
}

/// One object, from its creation to its removal.
#[derive(Clone)]
struct Life {
    name: Name,
    /// Its name with the generated part masked, which several objects may share.
    alias: Name,
    /// Its place among the objects that have had its name, from 1.
    ordinal: usize,
    object: Option<Arc<Value>>,
    /// Its fields, if it is compared at all. Other objects' names in them are not masked.
    fields: Option<Arc<Fields>>,
    /// Whether it is as it was before the run.
    is_untouched: bool,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct LifeId(usize);

/// One write that took effect.
#[derive(Clone)]
pub(super) struct Change {
    pub(super) life: LifeId,
    pub(super) before: Option<Arc<Value>>,
    pub(super) after: Option<Arc<Value>>,
    /// Whether a comparison could tell that it happened.
    pub(super) shows: bool,
}

impl Change {
    pub(super) fn deletes(&self) -> bool {
        let stands = |object: &Option<Arc<Value>>| object.as_deref().is_some_and(|o| !is_dying(o));
        stands(&self.before) && !stands(&self.after)
    }
}

pub(super) fn is_dying(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

#[derive(Clone, Copy)]
enum Token {
    Uid(LifeId),
    GeneratedName(LifeId),
}

#[derive(Clone)]
pub(super) struct Ledger {
    ignored: Arc<[Ignored]>,
    epoch: u64,
    /// Names whose ends a controller picks at random, each cut down to its steady start.
    pub(super) random_names: Arc<[Name]>,
    lives: Vec<Life>,
    latest: BTreeMap<Name, LifeId>,
    living: usize,
    tokens: HashMap<String, Token>,
    token_lengths: BTreeSet<usize>,
}

impl Ledger {
    pub(super) fn new<'a>(
        ignored: &[Ignored],
        epoch: u64,
        given: impl Iterator<Item = (&'a Id, &'a Arc<Value>)>,
    ) -> Self {
        let mut ledger = Self {
            ignored: ignored.into(),
            epoch,
            random_names: Arc::default(),
            lives: Vec::new(),
            latest: BTreeMap::new(),
            living: 0,
            tokens: HashMap::default(),
            token_lengths: BTreeSet::new(),
        };
        for (id, object) in given {
            let change = ledger.record(Name::of(id), Some(Arc::clone(object)), false);
            ledger.lives[change.life.0].is_untouched = true;
        }
        ledger
    }

    pub(super) fn record(
        &mut self,
        name: Name,
        after: Option<Arc<Value>>,
        is_generated: bool,
    ) -> Change {
        let id = match self.latest.get(&name) {
            Some(&id) if self.lives[id.0].object.is_some() => id,
            _ => self.begin(name, after.as_deref().unwrap_or(&Value::Null), is_generated),
        };
        let name = &self.lives[id.0].name;
        let is_hidden = name.is_record() || self.ignored.iter().any(|i| i.hides_kind(&name.kind));
        let fields = (after.as_ref().filter(|_| !is_hidden))
            .map(|object| Arc::new(self.flatten(&name.kind, object, &|text| text.into())));
        self.living -= usize::from(after.is_none());
        let life = &mut self.lives[id.0];
        life.is_untouched = false;
        Change {
            life: id,
            shows: std::mem::replace(&mut life.fields, fields) != life.fields,
            before: std::mem::replace(&mut life.object, after.clone()),
            after,
        }
    }

    fn begin(&mut self, name: Name, object: &Value, is_generated: bool) -> LifeId {
        let id = LifeId(self.lives.len());
        let prefix = (object["metadata"]["generateName"].as_str())
            .filter(|prefix| name.name.starts_with(prefix))
            .or(is_generated.then_some(""))
            .or_else(|| self.random_prefix(&name));
        let steady = self.mask_tokens(prefix.unwrap_or(&name.name), false);
        let alias = name.renamed(format!("{steady}{}", prefix.map_or("", |_| "*")));
        if prefix.is_some() {
            self.add_token(&name.name, Token::GeneratedName(id));
        }
        if let Some(uid) = object["metadata"]["uid"].as_str() {
            self.add_token(uid, Token::Uid(id));
        }
        let earlier = self.latest.insert(name.clone(), id);
        self.living += 1;
        self.lives.push(Life {
            name,
            alias,
            ordinal: earlier.map_or(0, |earlier| self.lives[earlier.0].ordinal) + 1,
            object: None,
            fields: None,
            is_untouched: false,
        });
        id
    }

    fn add_token(&mut self, text: &str, token: Token) {
        if !text.is_empty() {
            self.token_lengths.insert(text.len());
            self.tokens.insert(text.to_owned(), token);
        }
    }

    fn random_prefix(&self, name: &Name) -> Option<&str> {
        (self.random_names.iter())
            .find(|random| random.kind == name.kind && name.name.starts_with(&random.name))
            .map(|random| random.name.as_str())
    }

    /// What a request's target is called in every run, whether it exists or not.
    pub(super) fn steady_name(&self, kind: &str, name: &str) -> String {
        match self.random_prefix(&Name::entry(kind, name)) {
            Some(prefix) => format!("{prefix}*"),
            None => self.mask_tokens(name, false).into_owned(),
        }
    }

    /// Replaces each UID and generated name that stands as a whole word.
    fn mask_tokens<'t>(&self, text: &'t str, tell_the_dead: bool) -> Cow<'t, str> {
        self.replace_tokens(text, |token| {
            let (Token::Uid(id) | Token::GeneratedName(id)) = token;
            let life = &self.lives[id.0];
            let dead = match tell_the_dead && life.object.is_none() {
                true => ", which is gone",
                false => "",
            };
            Some(match token {
                Token::Uid(_) => format!("<the UID of {}{dead}>", life.alias),
                Token::GeneratedName(_) if life.name.group.is_none() => {
                    format!("<an ID in the {}{dead}>", life.name.kind)
                }
                Token::GeneratedName(_) if dead.is_empty() => life.alias.name.clone(),
                Token::GeneratedName(_) => format!("<{}{dead}>", life.alias.name),
            })
        })
    }

    fn replace_tokens<'t>(
        &self,
        text: &'t str,
        with: impl Fn(Token) -> Option<String>,
    ) -> Cow<'t, str> {
        let shortest = self.token_lengths.first().copied().unwrap_or(usize::MAX);
        let is_word = |at: usize| (text.as_bytes().get(at)).is_some_and(u8::is_ascii_alphanumeric);
        let (mut replaced, mut copied) = (String::new(), 0);
        for start in 0..(text.len() + 1).saturating_sub(shortest) {
            if start < copied || (start > 0 && is_word(start - 1)) {
                continue;
            }
            let ends = self.token_lengths.iter().rev().map(|length| start + length);
            let found = (ends.filter(|&end| !is_word(end)))
                .find_map(|end| Some((end, with(*self.tokens.get(text.get(start..end)?)?)?)));
            if let Some((end, replacement)) = found {
                replaced.extend([&text[copied..start], &replacement]);
                copied = end;
            }
        }
        match copied {
            0 => text.into(),
            _ => (replaced + &text[copied..]).into(),
        }
    }

    fn flatten(&self, kind: &str, object: &Value, rename: &dyn Fn(&str) -> Cow<'_, str>) -> Fields {
        let flattener = Flattener {
            ignored: &self.ignored,
            epoch: self.epoch,
            rename,
        };
        flattener.flatten(kind, object)
    }

    /// The fields of one version of an object, as a story gives them.
    pub(super) fn told_fields(&self, id: LifeId, object: &Value) -> Fields {
        let tell = |token| match token {
            Token::Uid(id) => Some(format!("<the UID of {}>", self.title(id))),
            Token::GeneratedName(_) => None,
        };
        let kind = &self.lives[id.0].name.kind;
        self.flatten(kind, object, &|text| self.replace_tokens(text, tell))
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        for &id in self.latest.values() {
            let life = &self.lives[id.0];
            if let (Some(object), Some(fields)) = (&life.object, &life.fields) {
                let rename: &dyn Fn(&str) -> Cow<'_, str> = &|text| self.mask_tokens(text, true);
                let fields = match life.is_untouched {
                    true => Arc::clone(fields),
                    false => Arc::new(self.flatten(&life.name.kind, object, rename)),
                };
                let title = self.title(id);
                snapshot.add(life.alias.clone(), Item { title, fields });
            }
        }
        snapshot
    }

    /// An object's name in a story, with its number if others have had the same.
    pub(super) fn title(&self, id: LifeId) -> String {
        let life = &self.lives[id.0];
        match self.lives[self.latest[&life.name].0].ordinal {
            1 => life.name.to_string(),
            _ => format!("{} (#{})", life.name, life.ordinal),
        }
    }

    pub(super) fn alias(&self, id: LifeId) -> &Name {
        &self.lives[id.0].alias
    }

    pub(super) fn len(&self) -> usize {
        self.living
    }

    pub(super) fn living(&self) -> impl Iterator<Item = (LifeId, &Value)> {
        (self.latest.values()).filter_map(|&id| Some((id, self.lives[id.0].object.as_deref()?)))
    }
}
