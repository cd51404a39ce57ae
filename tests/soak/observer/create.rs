//! Each table has one resource, which goes only with it, and none is left unreported.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Deserialize;

use super::object::{Object, Serial, Uid};
use super::{Change, Judge, Ledger};
use crate::places::{CLOUD, TABLES};

#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd)]
struct Id(String);

#[derive(Default)]
pub struct Tables {
    tables: BTreeMap<String, Object>,
    resources: BTreeMap<Id, Resource>,
    /// The tables that the user deleted while they had a finalizer.
    deleted: HashSet<Serial>,
    /// The tables that were replaced or lost before any resource of theirs was ready.
    interrupted: HashSet<Serial>,
    /// The resources that were deleted as though nobody had been told of them.
    swept: HashSet<Id>,
    disposed_of: HashSet<Id>,
    halts: HashMap<Uid, String>,
    reported: BTreeSet<Id>,
}

#[derive(Deserialize)]
struct Resource {
    serial: Serial,
    tags: BTreeMap<String, String>,
    #[serde(skip)]
    was_ready: bool,
    /// The user replaced or lost its table, and no table has taken it back since.
    #[serde(skip)]
    cut_loose: bool,
}

#[derive(Deserialize)]
struct Told<T> {
    uid: Uid,
    what: T,
}

fn recorded(table: &Object) -> Option<Id> {
    let id = table.metadata.annotations.get("tenure.dev/external-name");
    id.cloned().map(Id)
}

impl Tables {
    fn holders(&self, id: &Id) -> impl Iterator<Item = &Object> {
        (self.tables.values()).filter(move |table| recorded(table).as_ref() == Some(id))
    }

    fn is_stray(&self, id: &Id) -> bool {
        self.resources[id].cut_loose && self.reported.contains(id) && self.holders(id).count() == 0
    }

    pub fn strays(&self) -> Vec<String> {
        let strays = self.resources.keys().filter(|id| self.is_stray(id));
        strays.map(|id| id.0.clone()).collect()
    }

    fn table_changes(&mut self, name: &str, new: Option<Object>, ledger: &mut Ledger) {
        if let Some(old) = self.tables.remove(name) {
            let has_notes = |it: &Object| !it.metadata.annotations.is_empty();
            let act = match &new {
                None => (!old.is_deleting()).then_some("tables gone past the finalizer"),
                Some(new) => (has_notes(&old) && !has_notes(new)).then_some("tables replaced"),
            };
            if let Some(act) = act {
                self.cut_loose(old.spec.serial);
                ledger.count(act);
            }
        } else if new.as_ref().and_then(recorded).is_some() {
            ledger.count("tables restored");
        }
        let Some(table) = new else { return };
        if table.is_deleting() {
            self.deleted.insert(table.spec.serial);
        }
        if let Some(resource) = recorded(&table).and_then(|id| self.resources.get_mut(&id)) {
            // A restored table's record is still that of the lost one.
            let record = table.metadata.annotations.get("tenure.dev/create");
            resource.cut_loose &= record.is_none_or(|it| !it.contains(table.metadata.uid.as_str()));
            ledger.require(
                resource.serial == table.spec.serial,
                "one holder",
                format_args!("{name} records the resource of {:?}", resource.serial),
            );
        }
        self.tables.insert(name.to_owned(), table);
    }

    fn cut_loose(&mut self, serial: Serial) {
        let mut was_ready = false;
        for resource in self.resources.values_mut().filter(|it| it.serial == serial) {
            resource.cut_loose = true;
            was_ready |= resource.was_ready;
        }
        self.interrupted.extend((!was_ready).then_some(serial));
    }

    fn resource_goes(&mut self, id: Id, ledger: &mut Ledger) {
        let resource = self
            .resources
            .remove(&id)
            .expect("a resource that was made");
        if self.disposed_of.contains(&id) {
            return ledger.count("strays reported");
        }
        if self.deleted.contains(&resource.serial) {
            return ledger.count("resources deleted with their tables");
        }
        ledger.require(
            !resource.was_ready,
            "handed over means kept",
            format_args!("{id:?} was ready, and nobody deleted its table"),
        );
        ledger.require(
            self.holders(&id).count() == 0 || self.interrupted.contains(&resource.serial),
            "never the recorded one",
            format_args!("{id:?} was deleted while a table recorded it"),
        );
        self.swept.insert(id);
        ledger.count("unused resources swept");
    }

    fn is_ready(&mut self, id: &Id, ledger: &mut Ledger) {
        ledger.require(
            !self.swept.contains(id),
            "handed over means kept",
            format_args!("{id:?} was swept, and reported ready"),
        );
        let Some(resource) = self.resources.get_mut(id).filter(|it| !it.was_ready) else {
            return;
        };
        resource.was_ready = true;
        let serial = resource.serial;
        let ready = (self.resources.iter()).filter(|(_, it)| it.serial == serial && it.was_ready);
        let ready: Vec<_> = ready.map(|(id, _)| id).collect();
        ledger.require(
            ready.len() == 1,
            "never two",
            format_args!("{ready:?} were all ready for {serial:?}"),
        );
        ledger.count("resources ready");
    }

    /// The two halts that the user can bring about.
    fn may_halt(&self, table: &Object) -> bool {
        let lost_its_resource = recorded(table).is_some_and(|id| self.swept.contains(&id));
        let meets_a_leftover = self.resources.iter().any(|(id, resource)| {
            let tag = |name: &str| resource.tags.get(name).map(String::as_str);
            self.is_stray(id)
                && tag("tenure.dev/name") == Some(&table.metadata.name)
                && tag("tenure.dev/uid") != Some(table.metadata.uid.as_str())
        });
        lost_its_resource && self.interrupted.contains(&table.spec.serial) || meets_a_leftover
    }
}

impl Judge for Tables {
    fn see(&mut self, change: &Change, ledger: &mut Ledger) {
        if let Some(name) = change.under(&TABLES.prefix()) {
            self.table_changes(name, change.parsed(), ledger);
        } else if let Some(id) = change.under(CLOUD).map(|id| Id(id.to_owned())) {
            match (change.parsed::<Resource>(), self.resources.get_mut(&id)) {
                (Some(new), Some(old)) => old.tags = new.tags,
                (Some(new), None) => _ = self.resources.insert(id, new),
                (None, _) => self.resource_goes(id, ledger),
            }
        } else if let Some(Told { what: id, .. }) = change.statement("ready") {
            self.is_ready(&id, ledger);
        } else if let Some(Told { uid, what }) = change.statement("halted") {
            self.halts.insert(uid, what);
        } else if let Some(strays) = change.statement("strays") {
            self.reported = strays;
        } else {
            self.disposed_of.extend(change.statement("disposing"));
        }
    }

    fn at_rest(&self, ledger: &mut Ledger) {
        for id in self.resources.keys() {
            let holders = self.holders(id).count();
            ledger.require(
                holders == 1 || self.is_stray(id),
                "no leak",
                format_args!("{holders} tables record {id:?}"),
            );
        }
        for (name, table) in &self.tables {
            let resource = recorded(table).and_then(|id| self.resources.get(&id));
            let halt = self.halts.get(&table.metadata.uid);
            let is_settled =
                resource.is_some_and(|it| it.was_ready) || halt.is_some() && self.may_halt(table);
            ledger.require(
                is_settled && !table.is_deleting(),
                "converges",
                format_args!("{name} is neither ready nor gone, and its last halt was {halt:?}"),
            );
        }
    }

    fn witnesses(&self) -> &'static [&'static str] {
        &[
            "resources ready",
            "resources deleted with their tables",
            "tables replaced",
        ]
    }
}
