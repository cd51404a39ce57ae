//! Lets one reconcile of a key run at a time, and keeps what it leaves for the next.

use hashbrown::HashMap;

use super::Error;
use crate::Key;
use crate::sync::Monitor;

#[derive(Debug)]
pub(super) struct Turns<T>(Monitor<Table<T>>);

#[derive(Debug)]
struct Table<T> {
    /// `None` while a reconcile has the key. A key with nothing to keep has no entry.
    turns: HashMap<Key, Option<T>>,
    busy: usize,
    closed: bool,
    prune_at: usize,
}

/// The turn of one reconcile. However it ends, `kept` goes to the next.
pub(super) struct Turn<'a, T> {
    turns: &'a Turns<T>,
    key: Key,
    pub(super) kept: Option<T>,
}

impl<T> Turns<T> {
    pub(super) fn new() -> Self {
        Self(Monitor::new(Table {
            turns: HashMap::new(),
            busy: 0,
            closed: false,
            prune_at: 0,
        }))
    }

    /// Waits for the key's turn. Another replica may finalize an object, and then no reconcile comes
    /// for what was kept: whenever the table has doubled, it drops what is not `wanted`.
    pub(super) async fn enter(
        &self,
        key: Key,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<Turn<'_, T>, Error> {
        let kept = self.0.wait(|table| {
            if table.closed {
                return Some(Err(Error::ShutDown));
            }
            if matches!(table.turns.get(&key), Some(None)) {
                return None;
            }
            if table.turns.len() > table.prune_at {
                table
                    .turns
                    .retain(|_, kept| kept.as_ref().is_none_or(&wanted));
                table.prune_at = 2 * table.turns.len();
            }
            table.busy += 1;
            Some(Ok(table.turns.insert(key.clone(), None).flatten()))
        });
        let kept = kept.await?;
        Ok(Turn {
            turns: self,
            key,
            kept,
        })
    }

    /// Refuses further turns, and waits for those under way.
    pub(super) async fn close(&self) {
        self.0.update(|table| table.closed = true);
        self.0.wait(|table| (table.busy == 0).then_some(())).await;
    }
}

impl<T> Drop for Turn<'_, T> {
    fn drop(&mut self) {
        self.turns.0.update(|table| {
            table.busy -= 1;
            match self.kept.take() {
                Some(kept) => table.turns.insert(self.key.clone(), Some(kept)),
                None => table.turns.remove(&self.key),
            }
        });
    }
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_is_no_longer_wanted_does_not_pile_up() {
        let turns = Turns::new();
        for number in 0..1000 {
            let turn = turns.enter(Key::cluster(&number.to_string()), |kept| *kept == 7);
            turn.await.unwrap().kept = Some(number);
        }
        assert!(turns.0.read(|table| table.turns.len()) < 10);
        assert_eq!(
            turns.enter(Key::cluster("7"), |_| true).await.unwrap().kept,
            Some(7)
        );
    }
}
