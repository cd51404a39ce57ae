//! The state at a rest, and how two such states differ.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::fields::{Fields, differences};
use super::ledger::Name;

#[derive(Clone)]
pub(super) struct Item {
    pub(super) title: String,
    pub(super) fields: Arc<Fields>,
}

/// Objects by their aliases. Those with generated names share one.
#[derive(Clone, Default)]
pub(super) struct Snapshot(BTreeMap<Name, Vec<Item>>);

/// The fields whose values differ between two runs with no fault.
pub(super) type Varying = BTreeMap<Name, BTreeSet<String>>;

pub(super) enum Difference<'a> {
    Missing {
        expected: usize,
    },
    Extra {
        item: &'a Item,
        expected: usize,
    },
    Field {
        item: &'a Item,
        path: &'a str,
        found: Option<&'a str>,
        expected: Option<&'a str>,
    },
}

impl Snapshot {
    pub(super) fn add(&mut self, alias: Name, item: Item) {
        self.0.entry(alias).or_default().push(item);
    }

    pub(super) fn items(&self, alias: &Name) -> &[Item] {
        self.0.get(alias).map_or(&[], Vec::as_slice)
    }

    pub(super) fn differences<'a>(
        &'a self,
        reference: &'a Self,
        varying: &Varying,
    ) -> Vec<(&'a Name, Difference<'a>)> {
        let aliases: BTreeSet<_> = self.0.keys().chain(reference.0.keys()).collect();
        let mut all = Vec::new();
        for alias in aliases {
            let found = compare(
                self.items(alias),
                reference.items(alias),
                varying.get(alias),
            );
            all.extend(found.into_iter().map(|difference| (alias, difference)));
        }
        all
    }
}

/// Pairs equal objects first, and then each of the rest with the one most like it.
fn compare<'a>(
    found: &'a [Item],
    expected: &'a [Item],
    varying: Option<&BTreeSet<String>>,
) -> Vec<Difference<'a>> {
    let varies = |path: &str| varying.is_some_and(|paths| paths.contains(path));
    let between = |item: &'a Item, other: &'a Item| {
        differences(&item.fields, &other.fields)
            .filter(|(path, found, expected)| found.and(*expected).is_none() || !varies(path))
            .map(move |(path, found, expected)| Difference::Field {
                item,
                path,
                found,
                expected,
            })
    };
    let is_same = |item: &'a Item, other: &'a Item| {
        Arc::ptr_eq(&item.fields, &other.fields)
            || item.fields == other.fields
            || between(item, other).next().is_none()
    };
    let mut unpaired: Vec<_> = found.iter().collect();
    let mut wanted: Vec<_> = expected.iter().collect();
    wanted.retain(|other| {
        let same = unpaired.iter().position(|item| is_same(item, other));
        same.map(|place| unpaired.remove(place)).is_none()
    });
    let (mut all, expected) = (Vec::new(), expected.len());
    for other in wanted {
        match (0..unpaired.len()).min_by_key(|&place| between(unpaired[place], other).count()) {
            Some(place) => all.extend(between(unpaired.remove(place), other)),
            None => all.push(Difference::Missing { expected }),
        }
    }
    all.extend((unpaired.into_iter()).map(|item| Difference::Extra { item, expected }));
    all
}

/// From two runs with no fault: the names that a controller picks at random, each cut after the
/// last separator that both runs share.
pub(super) fn random_names(first: &[Snapshot], second: &[Snapshot]) -> Vec<Name> {
    let mut found = BTreeSet::new();
    for (first, second) in first.iter().zip(second) {
        let only_in = |one: &Snapshot, other: &Snapshot| {
            let aliases = one.0.keys().filter(|alias| !other.0.contains_key(alias));
            aliases.cloned().collect::<Vec<_>>()
        };
        let others = only_in(second, first);
        for alias in only_in(first, second) {
            let starts = alias.name.rmatch_indices(['-', '.', '_', '/']);
            let mut starts = starts.map(|(at, _)| &alias.name[..=at]).chain([""]);
            let is_shared = |start: &&str| {
                (others.iter())
                    .any(|other| other.kind == alias.kind && other.name.starts_with(start))
            };
            found.extend((starts.find(is_shared)).map(|start| alias.renamed(start.to_owned())));
        }
    }
    // The longest start comes first, since the first that fits is used.
    found.into_iter().rev().collect()
}

/// Adds the fields whose values vary between two runs with no fault, or names what else differs.
pub(super) fn add_varying(
    varying: &mut Varying,
    first: &[Snapshot],
    second: &[Snapshot],
) -> Result<(), String> {
    for (first, second) in first.iter().zip(second) {
        for (alias, difference) in first.differences(second, &Varying::new()) {
            match difference {
                Difference::Field {
                    path,
                    found: Some(_),
                    expected: Some(_),
                    ..
                } => {
                    _ = varying
                        .entry(alias.clone())
                        .or_default()
                        .insert(path.into())
                }
                Difference::Field { path, .. } => return Err(format!("{path} of {alias}")),
                _ => return Err(alias.to_string()),
            }
        }
    }
    Ok(())
}
