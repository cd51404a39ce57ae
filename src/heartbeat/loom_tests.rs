use std::sync::Arc;

use futures_util::FutureExt;
use loom::future::block_on;
use loom::thread;

use super::Error;
use super::holder::claims::{Claim, Claims};
use super::machine::holder::{Health, Reply, Request};
use crate::backend::Preconditions;
use crate::runtime::Turns;
use crate::sync::atomic::{AtomicBool, Ordering};
use crate::{Key, Uid, Version};

fn key() -> Key {
    Key::cluster("shared")
}

/// Stands where the driver does, before a server on which every request succeeds.
#[derive(Default)]
struct Server {
    referenced: bool,
    generation: u64,
}

impl Server {
    fn answer(&mut self, claims: &Claims<()>, requests: Vec<(Key, Request)>) {
        let at = || Preconditions::new(Uid::from_number(1), Version::from_number(1));
        for (key, first) in requests {
            let mut next = Some(first);
            while let Some(request) = next {
                let reply = match request {
                    Request::CreateReference => {
                        self.referenced = true;
                        Reply::Reference(at())
                    }
                    Request::DeleteReference(_) => {
                        self.referenced = false;
                        Reply::Done
                    }
                    _ => Reply::Unmarked(Uid::from_number(self.generation), ()),
                };
                next = claims.reply(&key, reply);
            }
        }
    }

    fn catch_up(&mut self, claims: &Claims<()>) {
        while let Some(requests) = claims.requests().now_or_never() {
            self.answer(claims, requests);
        }
    }

    /// With every claim gone, nothing may be left on the server or in the books.
    fn assert_all_released(mut self, claims: &Claims<()>) {
        self.catch_up(claims);
        assert!(!self.referenced);
        assert_eq!(claims.settled().now_or_never(), Some(()));
        assert_eq!(claims.close(), 0);
    }
}

fn held() -> (Arc<Claims<()>>, Server, Claim<()>) {
    let (claims, mut server) = (Claims::new(), Server::default());
    let guard = claims.claim(key()).unwrap();
    server.catch_up(&claims);
    (claims, server, guard)
}

fn health(claim: &Claim<()>) -> Option<Health> {
    let ((), pulse) = claim.granted().now_or_never()?.ok()?;
    Some(pulse.read(|health| *health))
}

#[test]
fn a_loss_wakes_the_old_guard_and_spares_the_new() {
    loom::model(|| {
        let (claims, mut server, old) = held();
        let watching = thread::spawn(move || {
            let ((), pulse) = block_on(old.granted()).unwrap();
            block_on(pulse.wait(|health| (*health == Health::Lost).then_some(())));
        });
        server.generation += 1;
        let new = claims.claim(key()).unwrap();
        server.catch_up(&claims);
        watching.join().unwrap();
        assert_eq!(health(&new), Some(Health::Confirmed));
        drop(new);
        server.assert_all_released(&claims);
    });
}

#[test]
fn acquire_against_the_last_guards_drop() {
    loom::model(|| {
        let (claims, mut server, last) = held();
        let dropping = thread::spawn(move || drop(last));
        let claim = claims.claim(key()).unwrap();
        dropping.join().unwrap();
        server.catch_up(&claims);
        assert_eq!(health(&claim), Some(Health::Confirmed));
        assert!(server.referenced);
        drop(claim);
        server.assert_all_released(&claims);
    });
}

#[test]
fn cancel_against_grant() {
    loom::model(|| {
        let (claims, mut server) = (Claims::new(), Server::default());
        let claim = claims.claim(key()).unwrap();
        let cancelling = thread::spawn(move || drop(claim));
        server.catch_up(&claims);
        cancelling.join().unwrap();
        server.assert_all_released(&claims);
    });
}

#[test]
fn cancel_against_refusal_releases_once() {
    loom::model(|| {
        let (claims, mut server) = (Claims::new(), Server::default());
        let claim = claims.claim(key()).unwrap();
        let cancelling = thread::spawn(move || drop(claim));
        claims.refuse(&key(), Error::ShutDown);
        let later = claims.claim(key()).unwrap();
        cancelling.join().unwrap();
        server.catch_up(&claims);
        assert_eq!(health(&later), Some(Health::Confirmed));
        assert!(server.referenced);
        drop(later);
        server.assert_all_released(&claims);
    });
}

#[test]
fn caller_and_driver_wake_each_other() {
    loom::model(|| {
        let (claims, mut server) = (Claims::new(), Server::default());
        let caller = Arc::clone(&claims);
        let calling = thread::spawn(move || {
            let claim = caller.claim(key()).unwrap();
            block_on(claim.granted()).unwrap();
            claim
        });
        server.answer(&claims, block_on(claims.requests()));
        drop(calling.join().unwrap());
        server.assert_all_released(&claims);
    });
}

#[test]
fn shutdown_against_a_waiter() {
    loom::model(|| {
        let claims = Claims::<()>::new();
        let caller = Arc::clone(&claims);
        let waiting = thread::spawn(move || block_on(caller.claim(key())?.granted()));
        assert_eq!(claims.close(), 0);
        assert_eq!(waiting.join().unwrap().err(), Some(Error::ShutDown));
        Server::default().assert_all_released(&claims);
    });
}

fn spawn_round(turns: &Arc<Turns>, running: &Arc<AtomicBool>) -> thread::JoinHandle<bool> {
    let (turns, running) = (Arc::clone(turns), Arc::clone(running));
    thread::spawn(move || {
        let turn = block_on(turns.take());
        if turn.is_some() {
            assert!(!running.swap(true, Ordering::SeqCst));
            running.store(false, Ordering::SeqCst);
        }
        turn.is_some()
    })
}

#[test]
fn two_rounds_never_overlap() {
    loom::model(|| {
        let (turns, running) = (Arc::default(), Arc::new(AtomicBool::new(false)));
        let rounds = [(); 2].map(|()| spawn_round(&turns, &running));
        assert_eq!(rounds.map(|round| round.join().unwrap()), [true; 2]);
    });
}

#[test]
fn no_round_outlives_a_shutdown() {
    loom::model(|| {
        let (turns, running) = (Arc::default(), Arc::new(AtomicBool::new(false)));
        let round = spawn_round(&turns, &running);
        block_on(Turns::close(&turns));
        assert!(!running.swap(true, Ordering::SeqCst));
        round.join().unwrap();
    });
}
