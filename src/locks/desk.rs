//! Where callers, on any thread, meet the one task that runs the client machine.

use std::sync::Arc;

use foldhash::HashMap;

use super::Error;
use super::machine::AcquisitionId;
use super::machine::client::{Client, Effect, Input, News};
use super::machine::fence::Fence;
use crate::backend::{self, ErrorKind};
use crate::machine::{Machine, Time};
use crate::sync::Monitor;

pub(super) type Bytes = Vec<u8>;

/// The callers' end of a [`Desk`].
#[derive(Clone, Debug, Default)]
pub(super) struct Inbox(Arc<Monitor<Mail>>);

#[derive(Debug, Default)]
struct Mail {
    commands: Vec<Command>,
    issued: u64,
    closed: bool,
}

#[derive(Debug)]
pub(super) enum Command {
    Lock(AcquisitionId, Bytes, Status),
    Release(AcquisitionId),
}

/// What one caller has been told.
#[derive(Clone, Debug, Default)]
pub(super) struct Status(Arc<Monitor<Told>>);

#[derive(Debug, Default)]
struct Told {
    fence: Option<Fence<Bytes>>,
    /// The first end stands.
    end: Option<Result<(), Error>>,
    last_error: Option<backend::Error>,
}

/// One acquisition, from the call of `lock` on. Dropping it releases whatever it has by then.
#[derive(Debug)]
pub(super) struct Claim {
    id: AcquisitionId,
    inbox: Inbox,
    pub(super) status: Status,
}

/// The machine, and the callers that wait on it. Dropping it ends every wait.
#[derive(Debug)]
pub(super) struct Desk {
    inbox: Inbox,
    machine: Client<Bytes, Bytes>,
    callers: HashMap<AcquisitionId, Status>,
}

impl Inbox {
    pub(super) fn claim(&self, queue: Bytes) -> Result<Claim, Error> {
        let status = Status::default();
        let id = self.0.update(|mail| {
            if mail.closed {
                return Err(Error::ShutDown);
            }
            mail.issued += 1;
            let id = AcquisitionId(mail.issued);
            mail.commands.push(Command::Lock(id, queue, status.clone()));
            Ok(id)
        })?;
        let inbox = self.clone();
        Ok(Claim { id, inbox, status })
    }

    pub(super) async fn commands(&self) -> Vec<Command> {
        let take = |mail: &mut Mail| Some(std::mem::take(&mut mail.commands));
        (self
            .0
            .wait(|mail| take(mail).filter(|taken| !taken.is_empty())))
        .await
    }
}

impl Claim {
    pub(super) async fn acquired(&self) -> Result<Fence<Bytes>, Error> {
        let outcome = |told: &mut Told| match told.end.clone() {
            Some(end) => Some(Err(end.err().unwrap_or(Error::Lost))),
            None => told
                .fence
                .take()
                .map(Ok)
                .or_else(|| told.refusal().map(Err)),
        };
        self.status.0.wait(outcome).await
    }

    pub(super) async fn release(self) -> Result<(), Error> {
        let status = self.status.clone();
        status.note(None);
        drop(self);
        let outcome = |told: &mut Told| told.end.clone().or_else(|| told.refusal().map(Err));
        status.0.wait(outcome).await
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.inbox.0.update(|mail| {
            if !mail.closed {
                mail.commands.push(Command::Release(self.id));
            }
        });
    }
}

impl Told {
    /// A failure that no retry is likely to mend, so that the caller should stop waiting.
    fn refusal(&self) -> Option<Error> {
        let error = self.last_error.as_ref()?;
        let lasting = matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::Invalid);
        lasting.then(|| error.clone().into())
    }
}

impl Status {
    pub(super) fn note(&self, error: Option<&backend::Error>) {
        self.0.update(|told| told.last_error = error.cloned());
    }

    pub(super) fn last_error(&self) -> Option<backend::Error> {
        self.0.read(|told| told.last_error.clone())
    }

    pub(super) fn end(&self, end: Result<(), Error>) {
        self.0
            .update(|told| told.end = told.end.take().or(Some(end)));
    }

    /// Fails once the acquisition has been lost or shut down.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.0.read(|told| told.end.clone()).unwrap_or(Ok(()))
    }

    pub(super) async fn ended(self) {
        self.0.wait(|told| told.end.as_ref().map(drop)).await;
    }
}

impl Desk {
    pub(super) fn new(inbox: Inbox, holder: Bytes) -> Self {
        Self {
            inbox,
            machine: Client::new(holder),
            callers: HashMap::default(),
        }
    }

    pub(super) fn obey(&mut self, command: Command) -> Vec<Effect<Bytes, Bytes>> {
        let input = match command {
            Command::Lock(id, queue, status) => {
                self.callers.insert(id, status);
                Input::Lock(id, queue)
            }
            Command::Release(id) => Input::Release(id),
        };
        self.handle(input)
    }

    /// Runs the machine, tells the callers their news, and gives all the effects.
    pub(super) fn handle(&mut self, input: Input<Bytes, Bytes>) -> Vec<Effect<Bytes, Bytes>> {
        let mut effects = Vec::new();
        // The client machine has no use for the time: etcd times the lease.
        self.machine.handle(Time::UNIX_EPOCH, input, &mut effects);
        for effect in &effects {
            if let Effect::Tell(id, news) = effect {
                self.tell(*id, news);
            }
        }
        effects
    }

    pub(super) fn close(mut self) -> Vec<Effect<Bytes, Bytes>> {
        self.turn_callers_away();
        self.handle(Input::Close)
    }

    pub(super) fn caller(&self, id: AcquisitionId) -> Option<Status> {
        self.callers.get(&id).cloned()
    }

    pub(super) fn note_for_all(&self, error: Option<&backend::Error>) {
        self.callers.values().for_each(|status| status.note(error));
    }

    fn tell(&mut self, id: AcquisitionId, news: &News<Bytes>) {
        let end = match news {
            News::Acquired(fence) => {
                if let Some(status) = self.callers.get(&id) {
                    status.0.update(|told| told.fence = Some(fence.clone()));
                }
                return;
            }
            News::Lost => Err(Error::Lost),
            News::Released => Ok(()),
        };
        if let Some(status) = self.callers.remove(&id) {
            status.end(end);
        }
    }

    fn turn_callers_away(&mut self) {
        let unread = self.inbox.0.update(|mail| {
            mail.closed = true;
            std::mem::take(&mut mail.commands)
        });
        for command in unread {
            if let Command::Lock(id, _, status) = command {
                self.callers.insert(id, status);
            }
        }
        for (_, status) in self.callers.drain() {
            status.end(Err(Error::ShutDown));
        }
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        self.turn_callers_away();
    }
}
