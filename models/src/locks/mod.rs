//! Clients that lock in etcd, and collectors that break their locks.
//!
//! **The story.** A Cilium agent's unlock timed out while its lease lived on. The agent forgot the
//! lock and kept renewing the lease, so every other agent waited for ever. The cure, an operator
//! that deletes old locks, takes them from holders that were merely slow. So a client must never
//! forget a key, a collector must hit only what it aims at, and a holder's writes must be fenced.
//!
//! **The world.** Callers lock, work and unlock. They may give up at any step, hold for ever, and
//! pause anywhere, even past the news that their lock is lost. A request is delayed, rejected, or
//! left without an answer, and a write may then land at any later time. A watch that times out is
//! one that was cut or compacted away. A lease expires at any step, or is given up while it lives.
//! Processes crash or shut down, and start again. A lease that nobody renews expires in the end.
//!
//! **The properties**, which `model.rs` states over what etcd really holds:
//!
//! - *Fenced:* a write made under a lock lands only while that very acquisition owns the lock.
//! - *No double create:* clients that allocate an ID for one key under the lock publish one ID.
//! - *Only the stale one:* an unlock or a collector removes only the acquisition that it meant. A
//!   collector spares waiters, and an owner younger than the limit.
//! - *No leak:* a lock that no caller holds is in the end removed, and a waiter gets it or an error.
//! - *True news*, *loss is signalled* and *no needless request* pin down what callers are told,
//!   and what a client costs.
//!
//! **The assumptions.** Every client under a collector's prefix fences its writes, and a
//! collector's clock does not run fast. Each has a check that takes it away.

mod clients;
mod collectors;
mod etcd;
mod key;
mod model;
mod safeguards;
mod setup;
mod state;
mod upstream;
mod words;

use self::key::Folder;
use self::model::{NO_LEAK, ONLY_THE_STALE_ONE};
use self::setup::{ClientKind, CollectorKind, Locks, Work};
use crate::{Check, Depth, Fault};

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let mut checks = models(depth);
    checks.extend(incidents());
    checks.extend(safeguards::checks());
    checks
}

/// Each model's bounds are (clients, calls of `lock`, faults), by default and then in a deep run.
fn models(depth: Depth) -> Vec<Check> {
    let hostile = |default: (usize, u8, u8), deep| {
        let (clients, locks, faults) = depth.pick(default, deep);
        Locks::hostile(clients, locks, faults)
    };
    let collected = |default, deep| hostile(default, deep).collected_by(CollectorKind::Ours);
    let leaky = ClientKind::ForgetsFailedUnlocks;
    vec![
        Check::model(
            "locks/allocate",
            collected((2, 2, 2), (2, 2, 2)).doing(Work::Allocate),
        )
        .about(
            "Two clients allocate an ID under one lock, while a collector breaks it under them.",
        ),
        Check::model(
            "locks/no-collector",
            hostile((2, 3, 2), (3, 3, 2)).cancelling_freely(),
        )
        .about("With nothing to collect after them, our clients leak no lock."),
        Check::model(
            "locks/one-session",
            hostile((1, 2, 2), (1, 3, 2))
                .doing(Work::Create)
                .with(|world| world.callers.push((0, Folder::A))),
        )
        .about("Two callers share one client and its lease, and exclude each other."),
        Check::model(
            "locks/stale-answers",
            hostile((1, 1, 2), (1, 2, 2))
                .cancelling_freely()
                .with(|world| world.slow_answers = true),
        )
        .about("Answers reach a client late, some after it has moved on or replaced its lease."),
        Check::model(
            "locks/stale-lists",
            collected((1, 2, 1), (2, 2, 1))
                .first_client(leaky)
                .with(|world| world.slow_answers = true),
        )
        .about("A list reaches the collector late, when the lock may have been taken again."),
        Check::model(
            "locks/leaky-neighbour",
            collected((2, 2, 1), (2, 2, 2)).first_client(leaky),
        )
        .about(
            "The collector frees our client from one that leaks, and that locks as etcd's own do.",
        ),
        Check::model(
            "locks/nested-names",
            collected((2, 2, 1), (2, 2, 2))
                .nested()
                .with(|world| (world.limit, world.lookalike) = (2, true)),
        )
        .about("One client locks `a` and another `a/b`, whose keys are in the queue of `a` too."),
        Check::model(
            "locks/two-collectors",
            collected((2, 2, 0), (2, 2, 1))
                .collected_by(CollectorKind::Ours)
                .first_client(leaky),
        )
        .about("Two collectors run at once."),
        Check::model(
            "locks/dry-run",
            hostile((1, 1, 1), (2, 2, 1)).collected_by(CollectorKind::DryRun),
        )
        .about("A dry run reports a stale lock, and removes nothing."),
    ]
}

fn incidents() -> Vec<Check> {
    let unlock_fails = |clients, kinds| {
        (Locks::calm(clients, 2).failing(1, kinds)).with(|world| world.only_unlocks_fail = true)
    };
    let times_out = unlock_fails(2, &[Fault::Timeout]);
    let forgets = times_out
        .clone()
        .first_client(ClientKind::ForgetsFailedUnlocks);
    let relocks = |locks, collector| {
        (Locks::calm(1, locks).first_client(ClientKind::ForgetsFailedUnlocks))
            .collected_by(collector)
    };
    let reply_lost = unlock_fails(1, &[Fault::LostReply]);
    let retries = reply_lost
        .clone()
        .first_client(ClientKind::RetriesUnlocksByName);
    vec![
        Check::incident("locks/failed-unlock", forgets.clone(), NO_LEAK)
            .about("cilium/cilium#9982: an agent forgets an unlock that timed out, and keeps its lease alive.")
            .prevented_by(
                "The client retries an unlock until etcd confirms it. For clients that do not, a \
                 collector breaks a lock that has been owned for too long.",
            )
            .control("no unlock fails", forgets.clone().failing(0, &[]))
            .control("our client", times_out)
            .control("our collector", forgets.collected_by(CollectorKind::Ours)),
        Check::incident("locks/unguarded-break", relocks(2, CollectorKind::Cilium), ONLY_THE_STALE_ONE)
            .about(
                "Deduced from Cilium's source: the operator deletes a stale lock by name, after its \
                 owner has unlocked and locked again.",
            )
            .prevented_by("The collector's delete is conditional on the revision that it timed.")
            .control("nobody locks again", relocks(1, CollectorKind::Cilium))
            .control("our collector", relocks(2, CollectorKind::Ours)),
        Check::incident("locks/retried-unlock", retries.clone(), ONLY_THE_STALE_ONE)
            .about("etcd-io/etcd#22082: a retried unlock removes the key of the session's next acquisition.")
            .prevented_by("Each acquisition has a key of its own, and an unlock is conditional on its revision.")
            .control("no reply is lost", retries.failing(0, &[]))
            .control("our client", reply_lost),
    ]
}
