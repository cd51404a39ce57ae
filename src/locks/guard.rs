use std::fmt;

use super::desk::{Bytes, Claim};
use super::machine::fence::{Fence, Verdict};
use super::text::text;
use super::{Error, Locker};
use crate::backend;
use crate::backend::kv::{Entry, Reply, Revision, Store, Txn, Write};

/// A lock that was taken. Dropping it unlocks, in the background and until that is confirmed.
///
/// A lock can be lost at any moment, and its holder hears of that only later. So what must be done
/// by one holder at a time goes through the guard, whose reads and writes the store carries out
/// only while this very acquisition owns the lock, or else carries the [`token`](Self::token).
#[must_use = "dropping the guard unlocks"]
pub struct Guard<S> {
    claim: Claim,
    locker: Locker<S>,
    queue: Bytes,
    fence: Fence<Bytes>,
}

/// Writes that land together or not at all. etcd takes 128 writes or 127 creates, each key once.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[must_use]
pub struct Batch {
    absent: Vec<Bytes>,
    writes: Vec<Write>,
}

impl Batch {
    /// No writes yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a key. It outlives the lock.
    pub fn put(mut self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        self.writes.push(Write::Put(key.into(), value.into(), None));
        self
    }

    /// Sets a key, and fails the whole batch with [`Error::Exists`] if it has a value.
    pub fn create(mut self, key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        let key = key.into();
        self.absent.push(key.clone());
        self.put(key, value)
    }

    /// Deletes a key, if it exists.
    pub fn delete(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.writes.push(Write::Delete(key.into()));
        self
    }
}

impl<S: Store> Guard<S> {
    pub(super) fn new(locker: Locker<S>, claim: Claim, queue: Bytes, fence: Fence<Bytes>) -> Self {
        Self {
            claim,
            locker,
            queue,
            fence,
        }
    }

    /// The fencing token, which is higher than that of every earlier holder of the lock. Another
    /// system fences by refusing a token lower than the highest that it has seen.
    pub fn token(&self) -> Revision {
        self.fence.token()
    }

    /// The key that stands for this acquisition. A transaction of your own is fenced by the
    /// condition that its create revision equals the [`token`](Self::token).
    pub fn key(&self) -> &[u8] {
        self.fence.key()
    }

    /// Whether the lock is known to be lost. `false` promises nothing.
    pub fn is_lost(&self) -> bool {
        self.claim.status.check().is_err()
    }

    /// Completes when this acquisition is over: its key was deleted, its lease ended or went
    /// unconfirmed for as long as it lasts, the locker was shut down, or it was unlocked.
    pub fn lost(&self) -> impl Future<Output = ()> + Send + use<S> {
        self.claim.status.clone().ended()
    }

    /// Reads a key, if the lock is still held.
    pub async fn get(&self, key: impl Into<Vec<u8>>) -> Result<Option<Vec<u8>>, Error> {
        let key = key.into();
        refuse_empty(&key)?;
        self.claim.status.check()?;
        let txn = self.fence.read(key).ok_or(Error::InDoubt)?;
        let found = self.judge(self.send(txn).await?)?;
        Ok(found.map(|entry| entry.value))
    }

    /// Sets a key, as [`write`](Self::write) does.
    pub async fn put(
        &mut self,
        key: impl Into<Vec<u8>>,
        value: impl Into<Vec<u8>>,
    ) -> Result<(), Error> {
        self.write(Batch::new().put(key, value)).await
    }

    /// Writes a batch, if the lock is still held. It is sent once.
    ///
    /// If its outcome is unknown, or this call is cancelled, the batch can land for as long as the
    /// lock is held. Every later read and write of this guard then fails with [`Error::InDoubt`].
    /// Unlock and lock again: by then it has landed, or never will.
    pub async fn write(&mut self, batch: Batch) -> Result<(), Error> {
        for write in &batch.writes {
            refuse_empty(write.key())?;
            if write.key().starts_with(&self.queue) {
                let name = text(write.key());
                let problem = "is in the lock's own queue, where a key blocks every later holder";
                return Err(Error::BadName { name, problem });
            }
        }
        self.claim.status.check()?;
        let txn = self.fence.write(batch.absent, batch.writes);
        let answer = self.send(txn.ok_or(Error::InDoubt)?).await;
        let failure = answer.as_ref().err().map(backend::Error::failure);
        self.fence.write_answered(failure);
        self.judge(answer?).map(drop)
    }

    /// Unlocks, and waits until the store has confirmed that the key is gone. It is safe to cancel.
    ///
    /// # Errors
    ///
    /// [`Error::Lost`] if the lock is found to be lost first. `Ok` does not say that it was held to
    /// the end: the result of each write does.
    pub async fn unlock(self) -> Result<(), Error> {
        self.claim.release().await
    }

    async fn send(&self, txn: Txn) -> Result<Reply, backend::Error> {
        let shared = &self.locker.0;
        backend::Error::within(shared.request_timeout, shared.store.txn(txn)).await
    }

    fn judge(&self, reply: Reply) -> Result<Option<Entry>, Error> {
        match self.fence.verdict(&reply) {
            Verdict::Done => Ok(reply.found),
            Verdict::Exists => Err(Error::Exists),
            Verdict::Lost => {
                metrics::counter!("tenure_locks_fenced_off_total").increment(1);
                self.claim.status.end(Err(Error::Lost));
                Err(Error::Lost)
            }
        }
    }
}

fn refuse_empty(key: &[u8]) -> Result<(), Error> {
    if key.is_empty() {
        let (name, problem) = (String::new(), "is not a key: it is empty");
        return Err(Error::BadName { name, problem });
    }
    Ok(())
}

impl<S> fmt::Debug for Guard<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("key", &text(self.fence.key()))
            .field("token", &self.fence.token())
            .finish_non_exhaustive()
    }
}
