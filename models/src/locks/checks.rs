//! The models, the incidents and the safeguards, each with its world.

use super::spec::{
    FENCED, LOSS_IS_SIGNALLED, NO_DOUBLE_CREATE, NO_LEAK, ONLY_THE_STALE_ONE, TRUE_NEWS,
};
use super::weaken::*;
use super::world::{ClientKind, CollectorKind, Folder, Locks, Work};
use crate::{Check, Depth, Fault};

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let tables = [
        models(depth),
        incidents(),
        writes(),
        clients(),
        collectors(),
    ];
    tables.into_iter().flatten().collect()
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
        Check::incident("locks/failed-unlock", forgets.clone(), NO_LEAK.name)
            .about("cilium/cilium#9982: an agent forgets an unlock that timed out, and keeps its lease alive.")
            .prevented_by(
                "The client retries an unlock until etcd confirms it. For clients that do not, a \
                 collector breaks a lock that has been owned for too long.",
            )
            .control("no unlock fails", forgets.clone().failing(0, &[]))
            .control("our client", times_out)
            .control("our collector", forgets.collected_by(CollectorKind::Ours)),
        Check::incident("locks/unguarded-break", relocks(2, CollectorKind::Cilium), ONLY_THE_STALE_ONE.name)
            .about(
                "Deduced from Cilium's source: the operator deletes a stale lock by name, after its \
                 owner has unlocked and locked again.",
            )
            .prevented_by("The collector's delete is conditional on the revision that it timed.")
            .control("nobody locks again", relocks(1, CollectorKind::Cilium))
            .control("our collector", relocks(2, CollectorKind::Ours)),
        Check::incident("locks/retried-unlock", retries.clone(), ONLY_THE_STALE_ONE.name)
            .about("etcd-io/etcd#22082: a retried unlock removes the key of the session's next acquisition.")
            .prevented_by("Each acquisition has a key of its own, and an unlock is conditional on its revision.")
            .control("no reply is lost", retries.failing(0, &[]))
            .control("our client", reply_lost),
    ]
}

/// A safeguard check, whose control is the same world without the wrapper.
fn without(name: &str, wrapper: Wrapper, world: Locks, breaks: &'static str) -> Check {
    Check::safeguard(
        format!("locks/{name}"),
        world.clone().wrapped_in(wrapper),
        breaks,
    )
    .control("nothing is weakened", world)
}

fn collected(clients: usize, locks: u8) -> Locks {
    Locks::calm(clients, locks).collected_by(CollectorKind::Ours)
}

fn lease_fails(world: Locks) -> Locks {
    world.failing(1, &[]).with(|world| world.leases_fail = true)
}

fn times_out(world: Locks) -> Locks {
    world.failing(1, &[Fault::Timeout])
}

fn writes() -> Vec<Check> {
    let allocating = |world: Locks| world.doing(Work::Allocate);
    let unfenced = allocating(Locks::calm(2, 2)).wrapped_in(NO_FENCE);
    vec![
        without(
            "no-fence",
            NO_FENCE,
            allocating(lease_fails(Locks::calm(1, 1))),
            FENCED.name,
        )
        .about("A holder writes without a condition, and its lease expires first.")
        .prevented_by("Every write of a guard is conditional on the create revision of its key."),
        without(
            "unfenced-client",
            NO_FENCE,
            allocating(collected(2, 2)),
            NO_DOUBLE_CREATE.name,
        )
        .about("A collector runs over clients that do not fence, such as `etcdctl lock`.")
        .prevented_by("An assumption: a collector runs only on a prefix whose clients fence.")
        .control("nothing collects", unfenced),
        without(
            "fence-by-name",
            FENCE_BY_NAME,
            allocating(times_out(collected(2, 2))),
            NO_DOUBLE_CREATE.name,
        )
        .about(
            "A write asks only whether the holder's key exists, and a late put creates it again.",
        )
        .prevented_by("The condition names the key's create revision, which never comes back."),
        without(
            "write-after-doubt",
            NO_DOUBT,
            allocating(times_out(Locks::calm(1, 1))),
            NO_DOUBLE_CREATE.name,
        )
        .about("A holder starts over after a write that timed out. The fence lets both writes in.")
        .prevented_by(
            "After a write with no answer, the guard refuses to read or write. The next \
                 acquisition begins only when that write has landed, or never can.",
        ),
    ]
}

fn clients() -> Vec<Check> {
    let one = |locks| Locks::calm(1, locks);
    let shared = |world: Locks| world.first_client(ClientKind::OursWithSharedKeys);
    let relocks = times_out(one(2)).cancelling_freely();
    vec![
        without("unconfirmed-waiter", UNCONFIRMED_WAITER, lease_fails(Locks::calm(2, 2)), TRUE_NEWS.name)
            .about("A waiter proceeds when no key is ahead of its own, which has gone with its lease.")
            .prevented_by("The transaction that looks at the queue also requires the waiter's own key."),
        without("queue-by-name", CLIENT_IGNORES_NESTING, Locks::calm(2, 2).nested().doing(Work::Allocate), FENCED.name)
            .about("A client of the lock `a` overlooks the keys under `a/b/`, which etcd's own clients wait for.")
            .prevented_by("The oldest key under the whole prefix owns the lock."),
        Check::safeguard("locks/shared-key", shared(relocks.clone()), ONLY_THE_STALE_ONE.name)
            .about("The acquisitions of a lease share a key, and a cancelled one deletes it late.")
            .prevented_by("A cancelled acquisition may not know its revision, so each has a key of its own.")
            .control("nothing is weakened", relocks),
        without("unconditional-unlock", UNCONDITIONAL_UNLOCK, shared(times_out(one(2))), ONLY_THE_STALE_ONE.name)
            .about("Where a key is used again, as in etcd's layout, an unlock by name lands late.")
            .prevented_by("An unlock is conditional on the create revision, and no key is used again.")
            .control("a key for each acquisition", times_out(one(2)).wrapped_in(UNCONDITIONAL_UNLOCK)),
        without("unlock-once", UNLOCK_ONCE, times_out(one(1)), NO_LEAK.name)
            .about("An unlock that fails is not sent again.")
            .prevented_by("An unlock is retried until etcd confirms it."),
        without("silent-cancel", SILENT_CANCEL, one(1).cancelling_freely(), NO_LEAK.name)
            .about("A caller gives up waiting, and nothing takes its key out.")
            .prevented_by("Dropping the future of `lock` unlocks, as dropping a guard does."),
        without("no-sweep", NO_SWEEP, times_out(one(1)), NO_LEAK.name)
            .about("A put that timed out lands after its acquisition has come and gone.")
            .prevented_by(
                "After a put with no answer, the client lists its lease's keys for as long as the \
                 lease lives, and deletes those that no caller wants.",
            ),
        without("lease-not-replaced", LEASE_NOT_REPLACED, lease_fails(one(1)), NO_LEAK.name)
            .about("A client keeps using a lease that has ended.")
            .prevented_by("The client asks for a new lease, and its waiters queue again."),
        without("no-loss-signal", HOLDER_DOES_NOT_WATCH, collected(1, 1), LOSS_IS_SIGNALLED.name)
            .about("A holder watches only its lease, which outlives a broken lock.")
            .prevented_by("A holder watches its own key."),
    ]
}

fn collectors() -> Vec<Check> {
    let foreign = collected(1, 2).first_client(ClientKind::ForgetsFailedUnlocks);
    let spares = |name, wrapper, world| without(name, wrapper, world, ONLY_THE_STALE_ONE.name);
    vec![
        spares("unconditional-break", UNCONDITIONAL_BREAK, foreign)
            .about("The collector deletes by name, and the owner has locked again under that name.")
            .prevented_by("The delete is conditional on the revision that was timed."),
        spares("broken-waiter", COLLECTOR_IGNORES_QUEUE, collected(2, 2))
            .about("The collector takes every old key for an owner.")
            .prevented_by("Only the oldest key of a queue is timed."),
        spares("timed-from-creation", TIMED_FROM_CREATION, collected(2, 2))
            .about("The collector counts the time that an owner spent waiting.")
            .prevented_by("An owner is timed from the first list in which it owns the lock."),
        spares(
            "collected-by-name",
            COLLECTOR_IGNORES_NESTING,
            collected(2, 2).nested(),
        )
        .about("The collector groups keys by name, and a waiter for `a` is behind a key of `a/b`.")
        .prevented_by(
            "A key is an owner only if it is the oldest under the whole prefix of its name.",
        ),
        spares(
            "fast-clock",
            FAST_CLOCK,
            collected(1, 1).with(|world| world.limit = 2),
        )
        .about("The collector's clock runs at twice the speed.")
        .prevented_by(
            "An assumption: its clock is monotonic, and does not run fast. The fence holds anyway.",
        ),
    ]
}
