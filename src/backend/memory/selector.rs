//! Label selectors, and the syntax of labels.

use std::sync::Arc;

use super::document::Document;
use crate::Key;
use crate::backend::{Error, ErrorKind};

/// The part of a kind that a view lists and watches, as its user wrote it.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub(super) namespace: Option<Arc<str>>,
    pub(super) labels: Arc<str>,
}

#[derive(Debug)]
pub(super) struct Selector {
    pub(super) namespace: Option<Arc<str>>,
    requirements: Vec<Requirement>,
}

#[derive(Debug)]
struct Requirement {
    label: String,
    /// `None` accepts any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Scope {
    pub(super) fn parse(&self) -> Result<Selector, Error> {
        let mut in_set = false;
        let terms = self.labels.split(|letter| {
            in_set = letter == '(' || (in_set && letter != ')');
            letter == ',' && !in_set
        });
        let requirements = if self.labels.trim().is_empty() {
            Ok(Vec::new())
        } else {
            terms.map(|term| Requirement::parse(term.trim())).collect()
        };
        Ok(Selector {
            namespace: self.namespace.clone(),
            requirements: requirements.map_err(|problem: String| {
                let message = format!("the selector {:?} is malformed: {problem}", self.labels);
                Error::new(ErrorKind::Invalid, message)
            })?,
        })
    }
}

impl Selector {
    pub(super) fn covers(&self, key: &Key) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == key.namespace()
    }

    pub(super) fn matches(&self, document: &Document) -> bool {
        self.requirements.iter().all(|requirement| {
            let found = document.label(&requirement.label).is_some_and(|value| {
                let values = requirement.values.as_ref();
                values.is_none_or(|values| values.iter().any(|wanted| wanted == value))
            });
            found != requirement.negated
        })
    }
}

impl Requirement {
    fn parse(term: &str) -> Result<Self, String> {
        let (label, values, negated) = if let Some((head, set)) = term.split_once('(') {
            let words: Vec<_> = head.split_whitespace().collect();
            let (&[label, operator @ ("in" | "notin")], Some(set)) =
                (words.as_slice(), set.strip_suffix(')'))
            else {
                return Err(format!("{term:?} is not like `name in (a,b)`"));
            };
            (label, Some(set.split(',').collect()), operator == "notin")
        } else if let Some((label, value)) = term.split_once("!=") {
            (label, Some(vec![value]), true)
        } else if let Some((label, value)) = term.split_once("==").or(term.split_once('=')) {
            (label, Some(vec![value]), false)
        } else if let Some(label) = term.strip_prefix('!') {
            (label, None, true)
        } else {
            (term, None, false)
        };
        check_name(label.trim())?;
        for value in values.iter().flatten() {
            check_value(value.trim())?;
        }
        let owned = |text: &str| text.trim().to_owned();
        Ok(Self {
            label: owned(label),
            values: values.map(|values| values.into_iter().map(owned).collect()),
            negated,
        })
    }
}

/// Checks the name of a label or an annotation.
pub(super) fn check_name(name: &str) -> Result<(), String> {
    let valid = match name.split_once('/') {
        Some((prefix, rest)) => is_word(prefix, 253) && is_word(rest, 63),
        None => is_word(name, 63),
    };
    (valid.then_some(())).ok_or_else(|| format!("{name:?} cannot name a label or an annotation"))
}

/// Checks the value of a label.
pub(super) fn check_value(value: &str) -> Result<(), String> {
    let valid = value.is_empty() || is_word(value, 63);
    (valid.then_some(())).ok_or_else(|| format!("{value:?} cannot be a label's value"))
}

fn is_word(text: &str, longest: usize) -> bool {
    let alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && (text.chars()).all(|letter| alphanumeric(letter) || matches!(letter, '-' | '_' | '.'))
}
