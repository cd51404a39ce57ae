//! Notes where a prompt or reliable route takes effect, so that it is printed as an assumption.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use super::Hostile;
use crate::Scenario;

/// A way in which a route makes the world kinder than the real one.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Narrowing {
    Prompt,
    Reliable,
}

/// The distinct requests that each narrowing has spared.
pub(super) type Spared<Call> = Mutex<[hashbrown::HashSet<Call>; 2]>;

/// For each narrowing and server, the verbs of the requests that it spared.
#[derive(Debug, Default)]
pub(crate) struct Narrowings(BTreeMap<(Narrowing, &'static str), BTreeSet<String>>);

impl Narrowings {
    pub(crate) fn merge(&mut self, other: Self) {
        for (key, verbs) in other.0 {
            self.0.entry(key).or_default().extend(verbs);
        }
    }

    pub(crate) fn assumptions(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|((narrowing, server), verbs)| {
            let verbs = Vec::from_iter(verbs.iter().map(String::as_str)).join(", ");
            match narrowing {
                Narrowing::Prompt => {
                    format!("An answer from {server} arrives as soon as it is given (to: {verbs})")
                }
                Narrowing::Reliable => {
                    format!("A request to {server} fails only if its sender crashes (to: {verbs})")
                }
            }
        })
    }
}

impl<S: Scenario> Hostile<S> {
    pub(super) fn note(&self, narrowing: Narrowing, call: &S::Call) {
        let mut spared = self.spared.lock().unwrap_or_else(PoisonError::into_inner);
        spared[narrowing as usize].get_or_insert_with(call, Clone::clone);
    }

    /// The narrowings that have taken effect in the steps that were taken so far.
    pub(crate) fn narrowings(&self) -> Narrowings {
        let spared = self.spared.lock().unwrap_or_else(PoisonError::into_inner);
        let mut found = Narrowings::default();
        for narrowing in [Narrowing::Prompt, Narrowing::Reliable] {
            for call in &spared[narrowing as usize] {
                let server = self.scenario.route(call).server;
                let words = self.scenario.describe_call(call);
                let verb = words.split([' ', ',']).next().unwrap_or_default();
                (found.0.entry((narrowing, server)).or_default()).insert(verb.to_owned());
            }
        }
        found
    }
}
