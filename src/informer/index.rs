//! Secondary indexes.

use std::sync::Arc;

use foldhash::HashMap;

use super::cached::Cached;
use super::table::Table;
use crate::Object;

/// Where an object is filed: the number of an index, and a value in it. They travel with the
/// object, so an index function runs once on each state and never under a lock.
pub(super) type Terms = Vec<(usize, String)>;

pub(super) struct Indexes<K>(Vec<Index<K>>);

struct Index<K> {
    name: String,
    objects: HashMap<String, Table<Cached<K>>>,
}

fn terms<K>(object: &Cached<K>) -> &[(usize, String)] {
    object.terms.as_deref().map_or(&[], Vec::as_slice)
}

impl<K: Object> Indexes<K> {
    pub(super) fn new(names: impl IntoIterator<Item = String>) -> Self {
        let index = |name| Index {
            name,
            objects: HashMap::default(),
        };
        Self(names.into_iter().map(index).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if there is no such index.
    pub(super) fn find(&self, name: &str, value: &str) -> Option<Vec<Arc<K>>> {
        let index = self.0.iter().find(|index| index.name == name)?;
        let found = index.objects.get(value).into_iter().flat_map(Table::iter);
        Some(found.map(|it| Arc::clone(&it.object)).collect())
    }

    pub(super) fn replace(&mut self, old: Option<&Cached<K>>, new: Option<&Cached<K>>) {
        if let Some(old) = old
            && new.is_none_or(|new| terms(new) != terms(old))
        {
            for (number, value) in terms(old) {
                let objects = &mut self.0[*number].objects;
                if let Some(table) = objects.get_mut(value) {
                    table.remove(old);
                    if table.is_empty() {
                        objects.remove(value);
                    }
                }
            }
        }
        let Some(new) = new else { return };
        for (number, value) in terms(new) {
            let objects = &mut self.0[*number].objects;
            match objects.get_mut(value) {
                Some(table) => table.insert(new.clone()),
                None => (objects.entry(value.clone()).or_default()).insert(new.clone()),
            }
        }
    }
}
