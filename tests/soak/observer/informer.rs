//! No ghost in a mirror.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::{Change, Judge, Ledger, Revision};
use crate::places::PARTS;

#[derive(Default)]
pub struct Mirrors {
    current: BTreeMap<String, Revision>,
    /// When each state of a part was overwritten or deleted.
    ended: HashMap<Revision, Revision>,
    mirrors: BTreeMap<String, Mirror>,
}

#[derive(Deserialize)]
struct Mirror {
    replica: String,
    version: Revision,
    cache: BTreeSet<Revision>,
    subscriber: BTreeSet<Revision>,
}

impl Judge for Mirrors {
    fn see(&mut self, change: &Change, ledger: &mut Ledger) {
        if let Some(name) = change.under(&PARTS.prefix()) {
            let old = match change.value {
                Some(_) => self.current.insert(name.to_owned(), change.revision),
                None => self.current.remove(name),
            };
            self.ended.extend(old.map(|old| (old, change.revision)));
        } else if let Some(mirror) = change.statement::<Mirror>("mirror") {
            let (replica, version) = (&mirror.replica, mirror.version);
            for state in &mirror.cache {
                ledger.require(
                    self.ended.get(state).is_none_or(|&end| end > version),
                    "no ghost",
                    format_args!("{replica} claims {version:?}, and still has {state:?}"),
                );
            }
            for (name, state) in self.current.iter().filter(|(_, it)| **it <= version) {
                ledger.require(
                    mirror.cache.contains(state),
                    "nothing is missed",
                    format_args!("{replica} claims {version:?}, and lacks {name}"),
                );
            }
            ledger.count("mirrors compared");
            self.mirrors.insert(replica.clone(), mirror);
        }
    }

    fn at_rest(&self, ledger: &mut Ledger) {
        let truth = BTreeSet::from_iter(self.current.values().copied());
        let is_true = |it: &&Mirror| it.cache == truth && it.subscriber == truth;
        let count = self.mirrors.values().filter(is_true).count();
        ledger.require(
            count == 2,
            "catches up",
            format_args!("{count} of the two mirrors equal the server"),
        );
    }

    fn witnesses(&self) -> &'static [&'static str] {
        &["mirrors compared"]
    }
}
