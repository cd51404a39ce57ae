//! The turns that reconciles take, which is all that their threads share.

use std::sync::Arc;

use futures_util::FutureExt;
use loom::future::block_on;
use loom::thread;

use super::turns::Turns;
use crate::Key;
use crate::sync::atomic::{AtomicUsize, Ordering};

fn key() -> Key {
    Key::cluster("a")
}

/// A reconcile that adds one to what the last left, and tells whether it got its turn.
fn reconcile(turns: &Turns<u8>, inside: &AtomicUsize) -> bool {
    let Ok(mut turn) = block_on(turns.enter(key(), |_| true)) else {
        return false;
    };
    assert_eq!(
        inside.fetch_add(1, Ordering::SeqCst),
        0,
        "two reconciles of one key at once"
    );
    *turn.kept.get_or_insert(0) += 1;
    inside.fetch_sub(1, Ordering::SeqCst);
    true
}

fn kept(turns: &Turns<u8>) -> Option<u8> {
    block_on(turns.enter(key(), |_| true)).unwrap().kept
}

fn shared() -> Arc<(Turns<u8>, AtomicUsize)> {
    Arc::new((Turns::new(), AtomicUsize::new(0)))
}

fn spawn_reconcile(shared: &Arc<(Turns<u8>, AtomicUsize)>) -> thread::JoinHandle<bool> {
    let shared = Arc::clone(shared);
    thread::spawn(move || reconcile(&shared.0, &shared.1))
}

#[test]
fn two_reconciles_of_one_key_take_turns_and_hand_on_the_reply() {
    loom::model(|| {
        let shared = shared();
        let other = spawn_reconcile(&shared);
        assert!(reconcile(&shared.0, &shared.1) && other.join().unwrap());
        assert_eq!(kept(&shared.0), Some(2));
    });
}

#[test]
fn a_cancelled_reconcile_blocks_no_other_and_loses_nothing() {
    loom::model(|| {
        let shared = shared();
        let other = spawn_reconcile(&shared);
        drop(shared.0.enter(key(), |_| true).now_or_never());
        assert!(other.join().unwrap());
        assert_eq!(kept(&shared.0), Some(1));
    });
}

#[test]
fn pruning_for_another_key_spares_a_turn_under_way() {
    loom::model(|| {
        let shared = shared();
        let turn = block_on(shared.0.enter(key(), |_| true)).unwrap();
        shared.1.store(1, Ordering::SeqCst);
        let other = spawn_reconcile(&shared);
        drop(block_on(shared.0.enter(Key::cluster("b"), |_| false)));
        shared.1.store(0, Ordering::SeqCst);
        drop(turn);
        assert!(other.join().unwrap());
    });
}

#[test]
fn shutdown_waits_for_a_reconcile_or_refuses_it() {
    loom::model(|| {
        let shared = shared();
        let other = spawn_reconcile(&shared);
        block_on(shared.0.close());
        assert_eq!(
            shared.1.fetch_add(1, Ordering::SeqCst),
            0,
            "a reconcile outlived shutdown"
        );
        other.join().unwrap();
    });
}

#[test]
fn shutdown_wakes_a_reconcile_that_waits_for_its_turn() {
    loom::model(|| {
        let shared = shared();
        let turn = block_on(shared.0.enter(key(), |_| true)).unwrap();
        let other = spawn_reconcile(&shared);
        assert!(shared.0.close().now_or_never().is_none());
        assert!(!other.join().unwrap());
        drop(turn);
    });
}
