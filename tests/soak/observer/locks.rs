//! No write under a lost lock, and no lock left behind.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Change, Judge, Ledger, Revision};
use crate::places::{COUNTERS, LOCKS};

#[derive(Default)]
pub struct Queues {
    /// When each key was created.
    keys: BTreeMap<String, Revision>,
    counts: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Counter {
    count: u64,
    token: Revision,
}

impl Judge for Queues {
    fn see(&mut self, change: &Change, ledger: &mut Ledger) {
        if let Some(key) = change.under(LOCKS) {
            if change.value.is_some() {
                self.keys.entry(key.to_owned()).or_insert(change.revision);
            } else {
                self.keys.remove(key);
                ledger.count("acquisitions ended");
            }
        } else if let Some(name) = change.under(COUNTERS) {
            let (Counter { count, token }, at) = (change.parsed().unwrap(), change.revision);
            let prefix = format!("{name}/");
            let queue = self.keys.iter().filter(|(key, _)| key.starts_with(&prefix));
            let owner = queue.map(|(_, created)| *created).min();
            ledger.require(
                owner == Some(token),
                "fenced",
                format_args!("at {at:?}, {token:?} wrote while {owner:?} owned {name}"),
            );
            let old = self.counts.insert(name.to_owned(), count).unwrap_or(0);
            ledger.require(
                count == old + 1,
                "no lost update",
                format_args!("at {at:?}, {name} went from {old} to {count}"),
            );
            ledger.count("writes under a lock");
        }
    }

    fn at_rest(&self, ledger: &mut Ledger) {
        let keys = &self.keys;
        ledger.require(keys.is_empty(), "no leak", format_args!("{keys:?} remain"));
    }

    fn witnesses(&self) -> &'static [&'static str] {
        &["writes under a lock"]
    }
}
