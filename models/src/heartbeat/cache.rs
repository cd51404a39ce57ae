use tenure::backend::server::{Body, Change, Server};
use tenure::machine::{Visit, Visitor};

/// A watch cache that lags: a place in the server's history. The informer's own models show that
/// a real cache is one.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Cache {
    seen: usize,
}

impl Cache {
    /// A cache that has just listed.
    pub(super) fn fresh<K: Clone + Ord, T: Body>(server: &Server<K, T>) -> Self {
        Self {
            seen: server.history().len(),
        }
    }

    /// How many changes it has not seen.
    pub(super) fn lag<K: Clone + Ord, T: Body>(self, server: &Server<K, T>) -> usize {
        server.history().len() - self.seen
    }

    /// Takes in the next change, if there is one.
    pub(super) fn advance<'a, K: Clone + Ord, T: Body>(
        &mut self,
        server: &'a Server<K, T>,
    ) -> Option<&'a Change<K, T>> {
        let change = server.history().get(self.seen)?;
        self.seen += 1;
        Some(change)
    }

    /// Forgets the history that all of a server's caches have seen. Call it from `tidy`.
    pub(super) fn trim<K: Clone + Ord, T: Body>(server: &mut Server<K, T>, caches: &mut [Self]) {
        let slowest = caches.iter().map(|cache| cache.seen).min();
        let seen_by_all = slowest.unwrap_or(server.history().len());
        server.compact_oldest(seen_by_all);
        for cache in caches {
            cache.seen -= seen_by_all;
        }
    }
}

impl Visit for Cache {
    fn visit(&mut self, _: &mut dyn Visitor) {}
}
