use std::collections::VecDeque;

use educe::Educe;

use super::{Change, Keyed, News, Payload, Tombstone};
use crate::informer::table::Table;
use crate::machine::Visit;
use crate::{Uid, Version};

/// What is pushed onto the [`Queue`]. A replace is `BeginList`, an `Apply` an object, `EndList`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Op<V, R> {
    /// An add or an update: the queue knows which.
    Apply(Result<V, R>),
    Delete(Result<V, R>),
    /// Starts a list, and forgets one that broke off.
    BeginList,
    /// The list is whole, so whatever it did not name is gone.
    EndList,
    Resync,
    /// Everything up to this version has been pushed.
    Reach(Version),
}

/// What is popped from the [`Queue`].
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Delta<V, R> {
    News(News<V>),
    /// The key holds an object that cannot be read.
    Report(R),
    /// That report is out of date.
    Withdraw(R),
    /// Everything up to this version has been popped.
    Reached(Version),
}

/// The delta queue.
///
/// It remembers the newest state received for each key, popped or not, and never looks at the
/// store. So what it infers from a list does not depend on how far its consumer has got.
#[derive(Clone, Debug, Educe, Eq, Hash, PartialEq, Visit)]
#[educe(Default)]
pub struct Queue<V: Keyed, R: Keyed> {
    pub(in crate::informer) known: Table<Known<V>>,
    unreadable: Table<Known<R>>,
    pub(in crate::informer) deltas: VecDeque<Delta<V, R>>,
    pub(in crate::informer) reached: Option<Version>,
    synced: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::informer) struct Known<V> {
    pub(in crate::informer) newest: V,
    uid: Uid,
    version: Version,
    /// False from the start of a list until the list names the key.
    listed: bool,
}

impl<V: Payload> Known<V> {
    fn new(newest: V) -> Self {
        Self {
            uid: newest.uid(),
            version: newest.version(),
            newest,
            listed: true,
        }
    }

    /// Without a version, nothing says that two states are the same.
    fn is(&self, uid: &Uid, version: &Version) -> bool {
        self.uid == *uid && self.version == *version && !version.is_empty()
    }

    fn inferred_gone(self) -> Tombstone<V> {
        Tombstone {
            last: self.newest,
            inferred: true,
        }
    }
}

impl<V: Payload, R: Payload<Part = V::Part>> Queue<V, R> {
    /// `transform` runs on an object as it enters, and only if it does. It must keep the key, the
    /// UID and the version.
    pub fn push(&mut self, op: Op<V, R>, transform: impl FnOnce(V) -> Result<V, R>) {
        match op {
            Op::Apply(Ok(object)) => self.apply(object, transform),
            Op::Apply(Err(report)) => self.report(report),
            Op::Delete(Ok(object)) => self.delete(object, transform),
            Op::Delete(Err(report)) => {
                self.infer_delete(&report);
                let outdated = self.unreadable.remove(&report);
                self.deltas.extend(outdated.map(withdrawn));
            }
            Op::BeginList => {
                self.known.iter_mut().for_each(|it| it.listed = false);
                self.unreadable.iter_mut().for_each(|it| it.listed = false);
            }
            Op::EndList => self.end_list(),
            Op::Resync => self.resync(),
            Op::Reach(version) => self.reached = Some(version),
        }
    }

    /// Counts an item as listed if the queue has this very state of it, so that it need not be
    /// decoded and pushed. Returns whether it did.
    pub fn confirm(
        &mut self,
        key: &impl Keyed<Part = V::Part>,
        uid: &Uid,
        version: &Version,
    ) -> bool {
        // A UID names one object, so only without one is the key read from the object itself.
        let is_same =
            |it: &Known<V>| it.is(uid, version) && (!uid.is_empty() || it.has_key_of(key));
        let known = self.known.find_mut(key.key_hash(), is_same);
        let same = known.filter(|_| self.unreadable.get(key).is_none());
        same.map(|known| known.listed = true).is_some()
    }

    /// The oldest delta. A version is reached only once nothing waits.
    pub fn pop(&mut self) -> Option<Delta<V, R>> {
        (self.deltas.pop_front()).or_else(|| self.reached.take().map(Delta::Reached))
    }

    fn apply(&mut self, object: V, transform: impl FnOnce(V) -> Result<V, R>) {
        let (uid, version) = (object.uid(), object.version());
        let outdated = self.unreadable.remove(&object);
        let mut known = self.known.get_mut(&object);
        if let Some(known) = &mut known
            && known.is(&uid, &version)
        {
            known.listed = true;
        } else {
            let new = match transform(object) {
                Ok(new) => new,
                Err(report) => return self.report(report),
            };
            let entry = Known {
                newest: new.clone(),
                uid,
                version,
                listed: true,
            };
            let change = match known {
                Some(known) if known.uid == entry.uid => {
                    let old = std::mem::replace(known, entry).newest;
                    Change::Updated { old, new }
                }
                Some(known) => {
                    Change::Replaced(std::mem::replace(known, entry).inferred_gone(), new)
                }
                None => {
                    self.known.insert(entry);
                    Change::Added(new)
                }
            };
            self.deltas.push_back(changed(change));
        }
        self.deltas.extend(outdated.map(withdrawn));
    }

    /// An object that cannot be read exists all the same, so its key keeps its last state. Under
    /// another UID, though, it proves that the one before it is gone. The report goes first, so
    /// that the key never looks free.
    fn report(&mut self, report: R) {
        self.unreadable.insert(Known::new(report.clone()));
        self.deltas.push_back(Delta::Report(report.clone()));
        let uid = report.uid();
        match self.known.get_mut(&report) {
            Some(known) if known.uid == uid || uid.is_empty() => known.listed = true,
            _ => self.infer_delete(&report),
        }
    }

    fn infer_delete(&mut self, key: &impl Keyed<Part = V::Part>) {
        let tombstone = self.known.remove(key).map(Known::inferred_gone);
        self.deltas.extend(tombstone.map(deleted));
    }

    fn delete(&mut self, object: V, transform: impl FnOnce(V) -> Result<V, R>) {
        let outdated = self.unreadable.remove(&object);
        if let Some(known) = self.known.remove(&object) {
            // The UIDs differ if the object that went was a successor of ours that was never pushed.
            let last = (known.uid == object.uid()).then(|| transform(object));
            self.deltas.push_back(deleted(match last {
                Some(Ok(last)) => Tombstone {
                    last,
                    inferred: false,
                },
                Some(Err(_)) | None => known.inferred_gone(),
            }));
        }
        self.deltas.extend(outdated.map(withdrawn));
    }

    fn end_list(&mut self) {
        for vanished in self.known.take_sorted(|it| !it.listed) {
            self.deltas.push_back(deleted(vanished.inferred_gone()));
        }
        for vanished in self.unreadable.take_sorted(|it| !it.listed) {
            self.deltas.push_back(withdrawn(vanished));
        }
        if !std::mem::replace(&mut self.synced, true) {
            self.deltas.push_back(Delta::News(News::Synced));
        }
    }

    /// Repeats each object that has no change waiting, so that resyncs do not pile up.
    fn resync(&mut self) {
        let mut waiting = Table::default();
        for delta in &self.deltas {
            if let Delta::News(News::Changed(change)) = delta {
                waiting.insert(change.subject().clone());
            }
        }
        for known in self.known.iter() {
            if waiting.get(known).is_none() {
                let (old, new) = (known.newest.clone(), known.newest.clone());
                self.deltas.push_back(changed(Change::Updated { old, new }));
            }
        }
    }
}

fn changed<V, R>(change: Change<V>) -> Delta<V, R> {
    Delta::News(News::Changed(change))
}

fn deleted<V, R>(tombstone: Tombstone<V>) -> Delta<V, R> {
    changed(Change::Deleted(tombstone))
}

fn withdrawn<V, R>(report: Known<R>) -> Delta<V, R> {
    Delta::Withdraw(report.newest)
}
