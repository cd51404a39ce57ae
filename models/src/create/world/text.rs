//! Real annotations, finalizers and patches, kept small: the JSON is interned, and the times in it
//! are lifted out so that they can age.

use std::fmt;
use std::ops::Deref;

use internment::Intern;
use serde_json::{Value, json};
use smallvec::SmallVec;
use tenure::Uid;
use tenure::backend::server::merge;
use tenure::machine::{Time, Visit};

use super::memo;

pub const RECORD: &str = "tenure.dev/create";
/// The finalizer of a slot whose resource needs ours.
pub const DEPENDENT: &str = "tenure.dev/create.dependent";

/// A resource's ID.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Id(Intern<String>);

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Self(Intern::from_ref(text))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Visit for Id {}

/// An object's `metadata`, or a merge patch of it.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub struct Text {
    #[visit(skip)]
    shape: Intern<(Vec<String>, Facts)>,
    pub times: SmallVec<[Time; 2]>,
}

/// What a person reads in the text, by `docs/formats.md`. Only rules, people and stories use it.
#[derive(Debug, Default, Eq, Hash, PartialEq)]
pub struct Facts {
    pub finalizer: bool,
    pub needed: bool,
    pub paused: bool,
    pub confirmed: bool,
    pub named: Option<Id>,
    pub written_on: Uid,
    pub is_from_the_future: bool,
    pub attempt: u64,
    /// Zero unless the attempt is open.
    pub sends: u64,
    pub bound: Option<Id>,
    pub condemned: bool,
    pub missed: bool,
    pub handover: Option<String>,
    pub handed_over: bool,
}

impl Facts {
    fn of(metadata: &Value) -> Self {
        let annotation = |name| metadata["annotations"][name].as_str();
        let either = |name: &str| {
            let key = |domain| format!("{domain}/{name}");
            let value = |domain| metadata["annotations"][key(domain)].as_str();
            value("tenure.dev").or(value("crossplane.io"))
        };
        let has = |name| {
            (metadata["finalizers"].as_array()).is_some_and(|all| all.contains(&json!(name)))
        };
        let record = annotation(RECORD).and_then(|text| serde_json::from_str::<Value>(text).ok());
        let record = record.unwrap_or_default();
        let (bound, handover) = (record["id"].as_str(), &record["handover"]);
        Self {
            finalizer: has(RECORD),
            needed: has(DEPENDENT),
            paused: either("paused").is_some(),
            confirmed: either("confirm-absent").is_some(),
            named: either("external-name").map(Id::from),
            written_on: record["uid"].as_str().unwrap_or_default().into(),
            is_from_the_future: record["version"] == 2,
            attempt: record["attempt"].as_u64().unwrap_or(0),
            sends: record["sends"].as_u64().unwrap_or(0),
            bound: bound.map(Id::from),
            condemned: record["condemned"] == true,
            missed: record["missed"].is_string(),
            handover: (handover.as_str().or(handover
                .as_object()
                .and_then(|it| Some(&**it.keys().next()?))))
            .map(str::to_owned),
            handed_over: bound.is_some() && (handover.is_null() || handover == "waived"),
        }
    }

    pub fn names(&self, id: Id) -> bool {
        self.bound == Some(id) || self.named == Some(id)
    }
}

impl Deref for Text {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.shape.1
    }
}

impl Text {
    pub fn new(mut metadata: Value) -> Self {
        const LENGTH: usize = "1970-01-01T00:00:00Z".len();
        metadata.sort_all_objects();
        let (text, mut pieces, mut times, mut done) =
            (metadata.to_string(), Vec::new(), SmallVec::new(), 0);
        for (last, _) in text.match_indices('Z').filter(|(last, _)| *last >= LENGTH) {
            if let Ok(time) = text[last + 1 - LENGTH..=last].parse() {
                pieces.push(text[done..=last - LENGTH].to_owned());
                times.push(time);
                done = last + 1;
            }
        }
        pieces.push(text[done..].to_owned());
        let shape = Intern::new((pieces, Facts::of(&metadata)));
        Self { shape, times }
    }

    pub fn json(&self) -> Value {
        let times = self
            .times
            .iter()
            .map(Time::to_string)
            .chain([String::new()]);
        let text = String::from_iter(
            self.shape
                .0
                .iter()
                .zip(times)
                .map(|(piece, time)| format!("{piece}{time}")),
        );
        serde_json::from_str(&text).unwrap_or(json!({}))
    }

    pub fn annotation(&self, name: &str) -> Option<String> {
        self.json()["annotations"][name].as_str().map(str::to_owned)
    }

    pub fn patched(&self, patch: &Self) -> Self {
        memo!((Text, Text) => Text, (self.clone(), patch.clone()), {
            let mut metadata = self.json();
            merge(&mut metadata, &patch.json());
            if let Value::Object(fields) = &mut metadata {
                fields.retain(|_, field| *field != json!({}) && *field != json!([]));
            }
            if metadata == json!({}) { Self::default() } else { Self::new(metadata) }
        })
    }

    pub fn annotated(&self, name: &'static str, value: Option<Id>) -> Self {
        self.patched(&memo!((&'static str, Option<Id>) => Text, (name, value), {
            Self::new(json!({"annotations": {name: value.map(|it| it.to_string())}}))
        }))
    }

    pub fn with_finalizers(&self, ours: bool, dependent: bool) -> Self {
        self.patched(&memo!((bool, bool) => Text, (ours, dependent), {
            let names = [dependent.then_some(DEPENDENT), ours.then_some(RECORD)];
            Self::new(json!({"finalizers": Vec::from_iter(names.into_iter().flatten())}))
        }))
    }
}
