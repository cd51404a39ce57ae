//! The machines' impls that decide nothing.

use super::machine::{
    Backlog, Change, Delta, Keyed, Known, News, Position, Queue, Reflector, Request, Store, Waiting,
};
use crate::machine::{Visit, Visitor};

impl<V: Keyed, R: Keyed> Queue<V, R> {
    /// Whether `pop` would give nothing.
    pub fn is_empty(&self) -> bool {
        self.deltas.is_empty() && self.reached.is_none()
    }
}

impl<V: Keyed> Keyed for Known<V> {
    type Part = V::Part;

    fn key(&self) -> [&V::Part; 2] {
        self.newest.key()
    }

    fn key_hash(&self) -> u64 {
        self.newest.key_hash()
    }
}

impl<V: Keyed> Keyed for Waiting<V> {
    type Part = V::Part;

    fn key(&self) -> [&V::Part; 2] {
        self.change.subject().key()
    }

    fn key_hash(&self) -> u64 {
        self.change.subject().key_hash()
    }
}

impl<V, R, T: Visit> Visit for Reflector<V, R, T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match &mut self.position {
            Position::Streaming => {}
            Position::Paging(token) => token.visit(visitor),
            Position::Watching(cursor) => cursor.visit(visitor),
        }
    }
}

impl<T: Visit> Visit for Request<T> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::List(token) => token.visit(visitor),
            Self::Watch(cursor) => cursor.visit(visitor),
            Self::BackOff => {}
        }
    }
}

impl<V: Visit> Visit for Known<V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.newest.visit(visitor);
        self.uid.visit(visitor);
        self.version.visit(visitor);
    }
}

impl<V: Visit> Visit for Change<V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::Added(new) => new.visit(visitor),
            Self::Deleted(tombstone) => tombstone.last.visit(visitor),
            Self::Updated { old, new } => {
                old.visit(visitor);
                new.visit(visitor);
            }
            Self::Replaced(tombstone, new) => {
                tombstone.last.visit(visitor);
                new.visit(visitor);
            }
        }
    }
}

impl<V: Visit, R: Visit> Visit for Delta<V, R> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        match self {
            Self::News(News::Changed(change)) => change.visit(visitor),
            Self::News(News::Synced) => {}
            Self::Report(report) | Self::Withdraw(report) => report.visit(visitor),
            Self::Reached(version) => version.visit(visitor),
        }
    }
}

impl<V: Keyed + Visit, R: Keyed + Visit> Visit for Queue<V, R> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.known.iter_mut().for_each(|it| it.visit(visitor));
        self.unreadable.iter_mut().for_each(|it| it.visit(visitor));
        self.deltas.visit(visitor);
        self.reached.visit(visitor);
    }
}

impl<V: Keyed + Visit, R: Keyed + Visit> Visit for Store<V, R> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.objects.iter_mut().for_each(|it| it.visit(visitor));
        self.unreadable.iter_mut().for_each(|it| it.visit(visitor));
        self.reached.visit(visitor);
    }
}

impl<V: Visit> Visit for Backlog<V> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.line.iter_mut().for_each(|it| it.change.visit(visitor));
    }
}
