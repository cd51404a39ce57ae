//! Label selectors, and the syntax of labels.

use std::str::FromStr;

use super::Document;

/// A label selector. The default selects everything.
#[derive(Clone, Debug, Default)]
pub struct Labels(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    label: String,
    /// `None` accepts any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl FromStr for Labels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|letter| {
            in_set = letter == '(' || (in_set && letter != ')');
            letter == ',' && !in_set
        });
        let requirements = terms.map(|term| Requirement::parse(term.trim()));
        (requirements.collect::<Result<_, _>>().map(Self))
            .map_err(|problem| format!("the selector {text:?} is malformed: {problem}"))
    }
}

impl Labels {
    pub fn matches(&self, document: &Document) -> bool {
        self.0.iter().all(|requirement| {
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
