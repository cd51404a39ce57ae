//! Puts a run into words.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use super::fields::{Fields, differences};
use super::ledger::{Change, Ledger, Name, is_dying};
use super::lock;
use super::snapshot::Difference;
use crate::apiserver::{Request, Verb};
use crate::world::Line;

pub(super) const FAULT: &str = "FAULT";
const MOST_STEPS: usize = 40;
const MOST_FIELDS: usize = 3;
pub(super) const MOST_FACTS: usize = 10;
const LONGEST_VALUE: usize = 80;

/// Stories name their actors by `&'static str`. Each distinct name is leaked once.
pub(super) fn intern(name: String) -> &'static str {
    static NAMES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    let name = (names.get(name.as_str()).copied()).unwrap_or_else(|| name.leak());
    names.insert(name);
    name
}

/// One thing that happened. Changes are put into words only if the run fails.
pub(super) struct Step {
    pub(super) who: &'static str,
    pub(super) what: String,
    pub(super) change: Option<Change>,
    /// A read, or a write that changed nothing that shows.
    pub(super) is_minor: bool,
}

impl Step {
    pub(super) fn line(&self, ledger: &Ledger) -> Line {
        let change = self.change.as_ref().map(|change| told(change, ledger));
        Line::Act {
            who: self.who,
            what: format!("{}{}", self.what, change.unwrap_or_default()),
        }
    }
}

/// The steps of a story. A long one keeps its start, its end, and each fault with what is near it.
pub(super) fn lines(steps: &[Step], ledger: &Ledger, with_minor: bool) -> Vec<Vec<Line>> {
    let steps: Vec<_> = (steps.iter().filter(|step| with_minor || !step.is_minor)).collect();
    let is_kept = |at: usize| {
        let mut near = steps[at.saturating_sub(6)..].iter().take(10);
        steps.len() <= MOST_STEPS
            || !(8..steps.len() - 6).contains(&at)
            || near.any(|step| step.who == FAULT)
    };
    let marked: Vec<_> = (0..steps.len())
        .map(|at| (is_kept(at), steps[at]))
        .collect();
    let mut lines = Vec::new();
    for stretch in marked.chunk_by(|left, right| left.0 == right.0) {
        if stretch[0].0 || stretch.len() == 1 {
            lines.extend(stretch.iter().map(|(_, step)| vec![step.line(ledger)]));
        } else {
            let what = format!("{} more steps", stretch.len());
            lines.push(vec![Line::Act { who: "...", what }]);
        }
    }
    lines
}

fn told(change: &Change, ledger: &Ledger) -> String {
    let title = ledger.title(change.life);
    let fields = |object| ledger.told_fields(change.life, object);
    match (change.before.as_deref(), change.after.as_deref()) {
        (None, _) => format!("creates {title}"),
        (Some(before), None) if is_dying(before) => {
            format!("removes the last finalizer of {title}, which is then gone")
        }
        (_, None) => format!("deletes {title}"),
        _ if change.deletes() => format!("deletes {title}, which waits for its finalizers"),
        (Some(before), Some(after)) => match edits(&fields(before), &fields(after)) {
            edits if edits.is_empty() => format!("changes only times or ignored fields of {title}"),
            edits => format!("changes {title}: {edits}"),
        },
    }
}

fn edits(before: &Fields, after: &Fields) -> String {
    let all: Vec<_> = differences(before, after).collect();
    // What is all in one annotation, condition or container is told under its name.
    let holder = (all
        .first()
        .and_then(|(path, ..)| path.split_inclusive("].").next()))
    .filter(|holder| all.len() > 1 && all.iter().all(|(path, ..)| path.starts_with(holder)))
    .filter(|holder| holder.ends_with("]."))
    .unwrap_or_default();
    if let Some(gone) = holder.strip_suffix('.')
        && !after.keys().any(|path| path.starts_with(holder))
    {
        return format!("removes {gone}");
    }
    let edit = |(path, _, after): (&str, _, Option<&str>)| {
        let path = &path[holder.len()..];
        let finalizer =
            (path.strip_prefix("metadata.finalizers[")).and_then(|p| p.strip_suffix(']'));
        match (finalizer, after) {
            (Some(name), Some(_)) => format!("adds the finalizer {name}"),
            (Some(name), None) => format!("removes the finalizer {name}"),
            (None, Some(value)) if path.is_empty() => format!("sets it to {}", short(value)),
            (None, Some(value)) => format!("sets {path} to {}", short(value)),
            (None, None) => format!("removes {path}"),
        }
    };
    let mut edits: Vec<_> = all.into_iter().map(edit).collect();
    if edits.len() > MOST_FIELDS + 1 {
        let more = edits.drain(MOST_FIELDS..).count();
        edits.push(format!("and {more} more"));
    }
    match holder.strip_suffix('.') {
        Some(holder) => format!("in {holder}, {}", edits.join(", ")),
        None => edits.join(", "),
    }
}

fn short(value: &str) -> String {
    match value.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}...", &value[..end]),
        None => value.to_owned(),
    }
}

/// A fact about the end of a run.
pub(super) fn difference(alias: &Name, difference: &Difference<'_>) -> String {
    match difference {
        Difference::Missing { expected: 1 } => format!("{alias} is missing"),
        Difference::Missing { expected } => {
            format!("one {alias} is missing: with no fault there are {expected}")
        }
        Difference::Extra { item, expected: 0 } => {
            format!("{} exists, and with no fault it does not", item.title)
        }
        Difference::Extra { item, expected } => format!(
            "{} is one too many: with no fault there {} only {expected} like it",
            item.title,
            if *expected == 1 { "is" } else { "are" },
        ),
        Difference::Field {
            item,
            path,
            found,
            expected,
        } => {
            // Long values are told from a little before where they part.
            let pairs = found.iter().zip(expected);
            let shared = pairs.flat_map(|(found, expected)| found.chars().zip(expected.chars()));
            let shared = shared.take_while(|(left, right)| left == right).count();
            let skipped = if shared > LONGEST_VALUE - 20 {
                shared - 20
            } else {
                0
            };
            let value = |value: &Option<&str>| match value {
                None => "absent".to_owned(),
                Some(value) if skipped == 0 => short(value),
                Some(value) => format!(
                    "...{}",
                    short(&String::from_iter(value.chars().skip(skipped)))
                ),
            };
            format!(
                "{}: {} is {}, and with no fault it is {}",
                item.title,
                if path.is_empty() { "it" } else { path },
                value(found),
                value(expected),
            )
        }
    }
}

/// What a request asks for, such as "patch the status of Site default/a".
pub(super) fn request(request: &Request, kind: &str, name: Option<&str>) -> String {
    let verb = match request.verb {
        Verb::Get => "get",
        Verb::List => "list",
        Verb::Watch => "watch",
        Verb::Create => "create",
        Verb::Update => "update",
        Verb::Patch => "patch",
        Verb::Apply => "apply",
        Verb::Delete | Verb::DeleteCollection => "delete",
        Verb::Other => return request.to_string(),
    };
    let part =
        (request.subresource.as_ref()).map_or(String::new(), |part| format!("the {part} of "));
    let target = match (name, &request.namespace) {
        (Some(name), Some(namespace)) => format!("{kind} {namespace}/{name}"),
        (Some(name), None) => format!("{kind} {name}"),
        (None, _) if request.verb == Verb::Create || request.name.is_some() => {
            let article = if kind.starts_with(['A', 'E', 'I', 'O']) {
                "an"
            } else {
                "a"
            };
            format!("{article} {kind}")
        }
        (None, Some(namespace)) => format!("{} in {namespace}", request.resource),
        (None, None) => request.resource.clone(),
    };
    format!("{verb} {part}{target}")
}

pub(super) fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        _ if duration.subsec_nanos() > 0 => format!("{duration:?}"),
        seconds if seconds >= 7200 && seconds % 3600 == 0 => format!("{} hours", seconds / 3600),
        seconds if seconds >= 120 && seconds % 60 == 0 => format!("{} minutes", seconds / 60),
        seconds => count(seconds as usize, "second"),
    }
}

pub(super) fn count(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
