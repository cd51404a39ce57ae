//! Sequences of operations, and the transcript that a backend gives of one.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;
use tenure::backend::{
    Api, ContinueToken, Error, Item, ListRequest, Patch, Preconditions, Propagation, WatchEvent,
};
use tenure::{Key, Object, Uid, Version};

use crate::fixture::{Json, list, next, watch};

pub const SELECTOR: &str = "colour=red";
/// Written after the events that a watch should send, to tell when it has sent them all.
const SENTINEL: &str = "sentinel";

#[derive(Clone, Debug)]
pub enum Step {
    Create(&'static str, &'static str, Vec<&'static str>),
    Patch(&'static str, Condition, Edit),
    Delete(&'static str, Condition, Propagation),
    /// Begins a paged list, whose version later watches may start from.
    FirstPage(u32),
    NextPage(u32),
    ListSelected(u32),
    Watch {
        lists_back: usize,
        selected: bool,
    },
    Compact,
}

#[derive(Clone, Debug)]
pub enum Edit {
    Nothing,
    Data(Option<bool>),
    Colour(Option<&'static str>),
    Finalizers(Vec<&'static str>),
    Status(bool),
}

/// Preconditions from the state in which the object was seen so many changes ago.
#[derive(Clone, Debug)]
pub struct Condition {
    uid: bool,
    version: bool,
    changes_back: usize,
}

pub fn steps(with_status: bool, with_compaction: bool) -> impl Strategy<Value = Vec<Step>> {
    let name = || select(vec!["a", "a", "a", "b", "b", "c"]);
    let colour = || select(vec!["red", "blue"]);
    let finalizers = || subsequence(vec!["orphan", "test.dev/x", "foregroundDeletion"], 0..=2);
    let condition = || {
        let parts = (any::<bool>(), any::<bool>(), select(vec![0, 0, 0, 1, 3]));
        parts.prop_map(|(uid, version, changes_back)| Condition {
            uid,
            version,
            changes_back,
        })
    };
    let edit = prop_oneof![
        1 => Just(Edit::Nothing),
        2 => any::<Option<bool>>().prop_map(Edit::Data),
        2 => proptest::option::of(colour()).prop_map(Edit::Colour),
        3 => finalizers().prop_map(Edit::Finalizers),
        2 => any::<bool>().prop_map(move |on| if with_status { Edit::Status(on) } else { Edit::Nothing }),
    ];
    let propagation = select(vec![
        Propagation::Unspecified,
        Propagation::Background,
        Propagation::Foreground,
        Propagation::Orphan,
    ]);
    let step = prop_oneof![
        6 => (name(), colour(), finalizers()).prop_map(|(a, b, c)| Step::Create(a, b, c)),
        10 => (name(), condition(), edit).prop_map(|(a, b, c)| Step::Patch(a, b, c)),
        6 => (name(), condition(), propagation).prop_map(|(a, b, c)| Step::Delete(a, b, c)),
        2 => (0..3u32).prop_map(Step::FirstPage),
        3 => (1..3u32).prop_map(Step::NextPage),
        1 => (1..3u32).prop_map(Step::ListSelected),
        2 => (0..3usize, any::<bool>()).prop_map(|(lists_back, selected)| Step::Watch { lists_back, selected }),
        1 => Just(if with_compaction { Step::Compact } else { Step::NextPage(1) }),
    ];
    proptest::collection::vec(step, 1..50)
}

/// Plays steps, and words each outcome with UIDs and versions numbered as they first appear.
pub struct Player<A> {
    all: A,
    selected: A,
    namespace: String,
    seen: HashMap<&'static str, Vec<(Uid, Version)>>,
    lists: Vec<Version>,
    token: Option<ContinueToken>,
    numbers: HashMap<String, usize>,
    touches: u32,
}

impl<A: Api<Object = Json>> Player<A> {
    pub async fn new(all: A, selected: A, namespace: &str) -> Self {
        let mut player = Self {
            all,
            selected,
            namespace: namespace.to_owned(),
            seen: HashMap::new(),
            lists: Vec::new(),
            token: None,
            numbers: HashMap::new(),
            touches: 0,
        };
        let sentinel = player.object(SENTINEL, "red", &[]);
        player.all.create(&sentinel).await.unwrap();
        player.lists.push(list(&player.all).await.unwrap().version);
        player
    }

    /// The caller compacts its server after a [`Step::Compact`].
    pub async fn play(&mut self, step: &Step) -> String {
        let outcome = self.outcome(step).await;
        let mut text = outcome.unwrap_or_else(|error| format!("{:?}", error.kind()));
        if let Step::Create(name, ..) | Step::Patch(name, ..) | Step::Delete(name, ..) = step
            && let Some(object) = self.all.get(&self.key(name)).await.unwrap()
        {
            let (seen, state) = (
                self.seen.entry(name).or_default(),
                (object.uid(), object.version()),
            );
            if seen.last() != Some(&state) {
                seen.push(state);
            }
            text = format!("{text}; stored {}", self.describe(&object));
        }
        text
    }

    async fn outcome(&mut self, step: &Step) -> Result<String, Error> {
        Ok(match step {
            Step::Create(name, colour, finalizers) => {
                let created = self
                    .all
                    .create(&self.object(name, colour, finalizers))
                    .await?;
                self.describe(&created)
            }
            Step::Patch(name, condition, edit) => {
                let preconditions = self.preconditions(name, condition);
                let patched = self
                    .all
                    .patch(&self.key(name), &preconditions, &edit.patch())
                    .await?;
                self.describe(&patched)
            }
            Step::Delete(name, condition, propagation) => {
                let preconditions = self.preconditions(name, condition);
                self.all
                    .delete(&self.key(name), &preconditions, *propagation)
                    .await?;
                "deleted".to_owned()
            }
            Step::NextPage(limit) if self.token.is_some() => {
                let request = ListRequest::new(*limit, self.token.take());
                let page = self.all.list(request).await?;
                assert_eq!(Some(&page.version), self.lists.last());
                self.token = page.next;
                format!(
                    "{} more={}",
                    self.describe_all(page.items),
                    self.token.is_some()
                )
            }
            Step::FirstPage(limit) | Step::NextPage(limit) => {
                let page = self.all.list(ListRequest::new(*limit, None)).await?;
                self.lists.push(page.version);
                self.token = page.next;
                format!(
                    "{} more={}",
                    self.describe_all(page.items),
                    self.token.is_some()
                )
            }
            // Under a selector a server is free to choose where pages end.
            Step::ListSelected(limit) => {
                let mut page = self.selected.list(ListRequest::new(*limit, None)).await?;
                let mut items = page.items;
                while page.next.is_some() {
                    page = self
                        .selected
                        .list(ListRequest::new(*limit, page.next))
                        .await?;
                    items.extend(page.items);
                }
                self.describe_all(items)
            }
            Step::Watch {
                lists_back,
                selected,
            } => self.events(*lists_back, *selected).await?,
            // The real server's version moves on without us, so leave no list at the newest.
            Step::Compact => self.touch().await.map(|_| "compacted".to_owned())?,
        })
    }

    async fn events(&mut self, lists_back: usize, selected: bool) -> Result<String, Error> {
        let last = self.touch().await?;
        let source = if selected { &self.selected } else { &self.all };
        let mut watch = watch(
            source,
            &self.lists[self.lists.len().saturating_sub(lists_back + 1)],
        )
        .await?;
        let mut text = String::new();
        loop {
            let (verb, object) = match next(&mut watch).await? {
                WatchEvent::Applied(Ok(object)) if object.version() == last => return Ok(text),
                WatchEvent::Applied(Ok(object)) => ("applied", object),
                WatchEvent::Deleted(Ok(object)) => ("removed", object),
                event => panic!("unexpected {event:?}"),
            };
            text += &format!("\n  {verb} {}", self.describe(&object));
        }
    }

    async fn touch(&mut self) -> Result<Version, Error> {
        self.touches += 1;
        let patch = Patch::default().annotation("touches", Some(&self.touches.to_string()));
        let touched = self
            .all
            .patch(&self.key(SENTINEL), &Preconditions::default(), &patch)
            .await?;
        Ok(touched.version())
    }

    fn key(&self, name: &str) -> Key {
        Key::namespaced(&self.namespace, name)
    }

    fn object(&self, name: &str, colour: &str, finalizers: &[&str]) -> Json {
        let mut object = Json::new(&self.key(name), json!({"data": {"fixed": "1"}}));
        object
            .metadata
            .labels
            .insert("colour".into(), colour.into());
        object.metadata.finalizers = finalizers.iter().map(ToString::to_string).collect();
        object
    }

    fn preconditions(&self, name: &str, condition: &Condition) -> Preconditions {
        let mut preconditions = Preconditions::default();
        if let Some(seen) = self.seen.get(name) {
            let (uid, version) =
                seen[seen.len().saturating_sub(condition.changes_back + 1)].clone();
            preconditions.uid = condition.uid.then_some(uid);
            preconditions.version = condition.version.then_some(version);
        }
        preconditions
    }

    fn describe_all(&mut self, items: Vec<Item<Json>>) -> String {
        let lines = items
            .into_iter()
            .map(|item| format!("\n  {}", self.describe(&item.unwrap())));
        lines.collect()
    }

    fn describe(&mut self, object: &Json) -> String {
        let [uid, version] = [object.uid().to_string(), object.version().to_string()].map(|id| {
            let next = self.numbers.len();
            *self.numbers.entry(id).or_insert(next)
        });
        format!(
            "{} uid={uid} version={version} deleting={} {:?} {:?} {} {}",
            object.name(),
            object.is_deleting(),
            object.finalizers(),
            object.metadata.labels,
            object.body["data"],
            object.body["status"],
        )
    }
}

impl Edit {
    fn patch(&self) -> Patch {
        match self {
            Self::Nothing => Patch::default(),
            Self::Data(on) => Patch::merge(json!({"data": {"on": on.map(|on| on.to_string())}})),
            Self::Colour(colour) => Patch::default().label("colour", *colour),
            Self::Finalizers(names) => Patch::merge(json!({"metadata": {"finalizers": names}})),
            Self::Status(on) => Patch::status(json!({"on": on})),
        }
    }
}
