use educe::Educe;

use super::{Change, Keyed, News, Notice};
use crate::informer::line::Line;
use crate::machine::Visit;

/// What one subscriber has yet to be told: at most one [`Change`] a key, which keeps its place.
#[derive(Clone, Debug, Educe, Eq, Hash, PartialEq, Visit)]
#[educe(Default)]
pub struct Backlog<V> {
    line: Line<Waiting<V>>,
    sync: Sync,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub(in crate::informer) struct Waiting<V> {
    pub(in crate::informer) change: Change<V>,
    /// It took its place before the first list was whole.
    ahead_of_sync: bool,
}

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Visit)]
enum Sync {
    #[default]
    Awaited,
    Due,
    Told,
}

impl<V: Keyed> Backlog<V> {
    pub fn push(&mut self, news: News<V>) {
        let News::Changed(change) = news else {
            self.sync = Sync::Due;
            return;
        };
        let waiting = Waiting {
            change,
            ahead_of_sync: self.sync == Sync::Awaited,
        };
        self.line.merge(waiting, |earlier, later| {
            Some(Waiting {
                change: earlier.change.then(later.change)?,
                ahead_of_sync: earlier.ahead_of_sync,
            })
        });
    }

    pub fn pop(&mut self) -> Option<Notice<V>> {
        if self.sync == Sync::Due && !self.line.first().is_some_and(|first| first.ahead_of_sync) {
            self.sync = Sync::Told;
            return Some(Notice::Synced);
        }
        self.line.serve_first(|first| {
            let (notice, rest) = first.change.split();
            let rest = rest.map(|change| Waiting {
                change,
                ahead_of_sync: first.ahead_of_sync,
            });
            (notice, rest)
        })
    }
}
