//! Callers on their own threads, against the desk and the real machine.

use futures_util::FutureExt;
use loom::future::block_on;
use loom::thread;

use super::Error;
use super::desk::{Bytes, Claim, Desk, Inbox};
use super::machine::client::{Effect, Input};
use crate::backend::kv::LeaseId;
use crate::backend::kv::server::Server;

const LEASE: LeaseId = LeaseId::new(1);

/// The driver's side, with a store that answers at once.
struct Service {
    inbox: Inbox,
    desk: Desk,
    store: Server<Bytes, Bytes>,
}

impl Service {
    fn new() -> Self {
        let inbox = Inbox::default();
        let mut store = Server::default();
        store.grant(LEASE);
        Self {
            desk: Desk::new(inbox.clone(), b"holder".to_vec()),
            inbox,
            store,
        }
    }

    /// Obeys so many commands, and sleeps while there is none.
    fn serve(&mut self, mut commands: usize) {
        while commands > 0 {
            for command in block_on(self.inbox.commands()) {
                commands -= 1;
                let effects = self.desk.obey(command);
                self.perform(effects);
            }
        }
    }

    fn perform(&mut self, effects: Vec<Effect<Bytes, Bytes>>) {
        for effect in effects {
            let input = match effect {
                Effect::Grant => Input::Granted(Some(LEASE)),
                Effect::Send(ticket, step, txn) => {
                    Input::Answered(ticket, step, Ok(self.store.txn(&txn).unwrap()))
                }
                _ => continue,
            };
            let effects = self.desk.handle(input);
            self.perform(effects);
        }
    }

    fn held(&mut self) -> Claim {
        let claim = claim(&self.inbox).unwrap();
        self.serve(1);
        block_on(claim.acquired()).unwrap();
        claim
    }
}

fn claim(inbox: &Inbox) -> Result<Claim, Error> {
    inbox.claim(b"a/".to_vec())
}

#[test]
fn a_cancel_that_races_the_grant_leaves_no_key() {
    loom::model(|| {
        let mut service = Service::new();
        let inbox = service.inbox.clone();
        let caller = thread::spawn(move || drop(claim(&inbox).unwrap().acquired().now_or_never()));
        service.serve(2);
        caller.join().unwrap();
        assert_eq!(service.store.entries().count(), 0);
    });
}

#[test]
fn a_lock_and_an_unlock_are_each_woken() {
    loom::model(|| {
        let mut service = Service::new();
        let inbox = service.inbox.clone();
        let caller = thread::spawn(move || {
            let claim = claim(&inbox).unwrap();
            block_on(claim.acquired()).unwrap();
            block_on(claim.release())
        });
        service.serve(2);
        assert_eq!(caller.join().unwrap(), Ok(()));
        assert_eq!(service.store.entries().count(), 0);
    });
}

#[test]
fn callers_that_race_get_keys_of_their_own() {
    loom::model(|| {
        let mut service = Service::new();
        let inbox = service.inbox.clone();
        let other = thread::spawn(move || claim(&inbox).unwrap());
        let claims = [claim(&service.inbox).unwrap(), other.join().unwrap()];
        service.serve(2);
        assert_eq!(service.store.entries().count(), 2);
        let holds = |claim: &&Claim| claim.acquired().now_or_never().is_some();
        assert_eq!(claims.iter().filter(holds).count(), 1);
    });
}

#[test]
fn a_lock_that_races_a_shutdown_fails() {
    loom::model(|| {
        let service = Service::new();
        let inbox = service.inbox.clone();
        let caller = thread::spawn(move || block_on(claim(&inbox)?.acquired()));
        service.desk.close();
        assert_eq!(caller.join().unwrap(), Err(Error::ShutDown));
    });
}

#[test]
fn an_unlock_that_races_the_death_of_the_task_ends() {
    loom::model(|| {
        let mut service = Service::new();
        let claim = service.held();
        let caller = thread::spawn(move || block_on(claim.release()));
        drop(service);
        assert_eq!(caller.join().unwrap(), Err(Error::ShutDown));
    });
}

#[test]
fn a_holder_that_starts_listening_during_the_loss_hears_it() {
    loom::model(|| {
        let mut service = Service::new();
        let claim = service.held();
        let status = claim.status.clone();
        let listener = thread::spawn(move || {
            block_on(status.clone().ended());
            status.check()
        });
        service.desk.handle(Input::LeaseLost(LEASE));
        assert_eq!(listener.join().unwrap(), Err(Error::Lost));
    });
}
