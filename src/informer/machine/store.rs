use educe::Educe;

use super::{Backlog, Change, Delta, Keyed, News, Payload};
use crate::Version;
use crate::informer::table::Table;
use crate::machine::Visit;

/// What readers see. Subscribers' news comes out of it, so none is told of what it lacks.
#[derive(Clone, Debug, Educe, Eq, Hash, PartialEq, Visit)]
#[educe(Default)]
pub struct Store<V: Keyed, R: Keyed> {
    pub objects: Table<V>,
    /// The keys whose current object cannot be read. `objects` may hold an earlier state.
    pub unreadable: Table<R>,
    /// Whether it has held a whole list.
    pub synced: bool,
    /// It holds every change up to this version.
    pub reached: Option<Version>,
}

impl<V: Payload, R: Payload> Store<V, R> {
    /// Takes a delta, and returns what to push onto every backlog.
    pub fn apply(&mut self, delta: Delta<V, R>) -> Option<News<V>> {
        match delta {
            Delta::News(news) => {
                match &news {
                    News::Changed(change) => match change.outcome() {
                        Some(new) => self.objects.insert(new.clone()),
                        None => drop(self.objects.remove(change.subject())),
                    },
                    News::Synced => self.synced = true,
                }
                return Some(news);
            }
            Delta::Report(report) => self.unreadable.insert(report),
            Delta::Withdraw(report) => drop(self.unreadable.remove(&report)),
            Delta::Reached(version) => self.reached = Some(version),
        }
        None
    }

    /// The backlog of a subscriber that joins now, and gets all news from now on.
    pub fn replay(&self) -> Backlog<V> {
        let mut backlog = Backlog::default();
        for object in self.objects.iter() {
            backlog.push(News::Changed(Change::Added(object.clone())));
        }
        if self.synced {
            backlog.push(News::Synced);
        }
        backlog
    }
}
