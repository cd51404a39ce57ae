//! The collector deletes only what has lost its owners, and finishes each deletion as it was asked.

use std::collections::{BTreeMap, HashSet};

use super::object::{Object, Uid};
use super::{Change, Judge, Ledger, Revision};
use crate::places::PARTS;

const FOREGROUND: &str = "foregroundDeletion";
const ORPHAN: &str = "orphan";

#[derive(Default)]
pub struct Parts {
    parts: BTreeMap<String, Part>,
    /// The states of objects that the user has set out to delete.
    doomed: HashSet<Revision>,
}

struct Part {
    object: Object,
    version: Revision,
    deleting_since: Option<Revision>,
    /// Since when it has named each of its owners.
    owners: BTreeMap<Uid, Revision>,
}

impl Parts {
    fn find(&self, uid: &Uid) -> Option<&Part> {
        self.parts
            .values()
            .find(|it| it.object.metadata.uid == *uid)
    }

    fn deletion_begins(&self, old: &Part, at: Revision, ledger: &mut Ledger) {
        if self.doomed.contains(&old.version) {
            return;
        }
        let mut owners = old.owners.keys().filter_map(|uid| self.find(uid));
        ledger.require(
            !old.owners.is_empty() && owners.all(|it| it.object.has_finalizer(FOREGROUND)),
            "owned means kept",
            format_args!("{} was collected at {at:?}", old.object.metadata.name),
        );
        ledger.count("parts collected");
    }

    fn goes(&self, old: &Part, at: Revision, ledger: &mut Ledger) {
        let orphans = old.object.has_finalizer(ORPHAN);
        let (rule, what) = match orphans {
            true => ("orphans survive", "orphan deletions"),
            false if old.deleting_since.is_some() => ("foreground waits", "foreground deletions"),
            false => return,
        };
        let (owner, uid) = (&old.object.metadata.name, &old.object.metadata.uid);
        for (name, part) in &self.parts {
            let mut references = part.object.metadata.owner_references.iter();
            let holds = references.any(|it| it.uid == *uid && (orphans || it.block_owner_deletion));
            ledger.require(
                !holds || part.owners.get(uid) > old.deleting_since.as_ref(),
                rule,
                format_args!("{owner} went at {at:?}, while {name} named it"),
            );
        }
        ledger.count(what);
    }

    fn is_stripped(&self, old: &Part, new: &Part, ledger: &mut Ledger) {
        let (name, at) = (&old.object.metadata.name, new.version);
        for uid in old.owners.keys().filter(|it| !new.owners.contains_key(it)) {
            let owner = self.find(uid).map(|it| &it.object);
            let is_orphaned = owner.is_some_and(|it| it.has_finalizer(ORPHAN));
            ledger.require(
                owner.is_none_or(Object::is_deleting),
                "live references stay",
                format_args!("{name} lost its owner {uid:?} at {at:?}"),
            );
            ledger.count(match is_orphaned {
                true => "parts orphaned",
                false => "references stripped",
            });
        }
    }
}

impl Judge for Parts {
    fn see(&mut self, change: &Change, ledger: &mut Ledger) {
        self.doomed.extend(change.statement::<Revision>("deleting"));
        let Some(name) = change.under(&PARTS.prefix()) else {
            return;
        };
        let (old, at) = (self.parts.remove(name), change.revision);
        let new = change.parsed().map(|object: Object| {
            let since = |uid| old.as_ref().and_then(|it| it.owners.get(uid).copied());
            let owners = (object.metadata.owner_references.iter())
                .map(|it| (it.uid.clone(), since(&it.uid).unwrap_or(at)));
            Part {
                owners: owners.collect(),
                deleting_since: (old.as_ref().and_then(|it| it.deleting_since))
                    .or(object.is_deleting().then_some(at)),
                version: at,
                object,
            }
        });
        if let Some(old) = &old {
            if !old.object.is_deleting() && new.as_ref().is_none_or(|it| it.object.is_deleting()) {
                self.deletion_begins(old, at, ledger);
            }
            match &new {
                Some(new) if new.object.spec == old.object.spec => {
                    self.is_stripped(old, new, ledger)
                }
                Some(_) => {}
                None => self.goes(old, at, ledger),
            }
        }
        self.parts.extend(new.map(|new| (name.to_owned(), new)));
    }

    fn at_rest(&self, ledger: &mut Ledger) {
        for (name, part) in &self.parts {
            ledger.require(
                !part.object.is_deleting(),
                "deletion finishes",
                format_args!("{name} is still being deleted"),
            );
            ledger.require(
                part.owners.keys().all(|uid| self.find(uid).is_some()),
                "no leak",
                format_args!("{name} names an owner that is gone"),
            );
        }
    }

    fn witnesses(&self) -> &'static [&'static str] {
        &["parts collected", "parts orphaned", "foreground deletions"]
    }
}
