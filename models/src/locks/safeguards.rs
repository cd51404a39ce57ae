//! Each safeguard and assumption, taken away. Each check's control is the same world with it.

use super::model::{
    FENCED, LOSS_IS_SIGNALLED, NO_DOUBLE_CREATE, NO_LEAK, ONLY_THE_STALE_ONE, TRUE_NEWS,
};
use super::setup::{ClientKind, CollectorKind, Locks, Weakening, Work};
use crate::{Check, Fault};

pub(super) fn checks() -> Vec<Check> {
    [writes(), clients(), collectors()]
        .into_iter()
        .flatten()
        .collect()
}

fn without(name: &str, weakening: Weakening, world: Locks, breaks: &'static str) -> Check {
    let weakened = world
        .clone()
        .with(|world| world.weakening = Some(weakening));
    Check::safeguard(format!("locks/{name}"), weakened, breaks)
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
    let unfenced =
        allocating(Locks::calm(2, 2)).with(|world| world.weakening = Some(Weakening::NoFence));
    vec![
        without(
            "no-fence",
            Weakening::NoFence,
            allocating(lease_fails(Locks::calm(1, 1))),
            FENCED,
        )
        .about("A holder writes without a condition, and its lease expires first.")
        .prevented_by("Every write of a guard is conditional on the create revision of its key."),
        without(
            "unfenced-client",
            Weakening::NoFence,
            allocating(collected(2, 2)),
            NO_DOUBLE_CREATE,
        )
        .about("A collector runs over clients that do not fence, such as `etcdctl lock`.")
        .prevented_by("An assumption: a collector runs only on a prefix whose clients fence.")
        .control("nothing collects", unfenced),
        without(
            "fence-by-name",
            Weakening::FenceByName,
            allocating(times_out(collected(2, 2))),
            NO_DOUBLE_CREATE,
        )
        .about(
            "A write asks only whether the holder's key exists, and a late put creates it again.",
        )
        .prevented_by("The condition names the key's create revision, which never comes back."),
        without(
            "write-after-doubt",
            Weakening::NoDoubt,
            allocating(times_out(Locks::calm(1, 1))),
            NO_DOUBLE_CREATE,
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
        without("unconfirmed-waiter", Weakening::UnconfirmedWaiter, lease_fails(Locks::calm(2, 2)), TRUE_NEWS)
            .about("A waiter proceeds when no key is ahead of its own, which has gone with its lease.")
            .prevented_by("The transaction that looks at the queue also requires the waiter's own key."),
        without("queue-by-name", Weakening::ClientIgnoresNesting, Locks::calm(2, 2).nested().doing(Work::Allocate), FENCED)
            .about("A client of the lock `a` overlooks the keys under `a/b/`, which etcd's own clients wait for.")
            .prevented_by("The oldest key under the whole prefix owns the lock."),
        Check::safeguard("locks/shared-key", shared(relocks.clone()), ONLY_THE_STALE_ONE)
            .about("The acquisitions of a lease share a key, and a cancelled one deletes it late.")
            .prevented_by("A cancelled acquisition may not know its revision, so each has a key of its own.")
            .control("nothing is weakened", relocks),
        without("unconditional-unlock", Weakening::UnconditionalUnlock, shared(times_out(one(2))), ONLY_THE_STALE_ONE)
            .about("Where a key is used again, as in etcd's layout, an unlock by name lands late.")
            .prevented_by("An unlock is conditional on the create revision, and no key is used again.")
            .control("a key for each acquisition", times_out(one(2)).with(|world| world.weakening = Some(Weakening::UnconditionalUnlock))),
        without("unlock-once", Weakening::UnlockOnce, times_out(one(1)), NO_LEAK)
            .about("An unlock that fails is not sent again.")
            .prevented_by("An unlock is retried until etcd confirms it."),
        without("silent-cancel", Weakening::SilentCancel, one(1).cancelling_freely(), NO_LEAK)
            .about("A caller gives up waiting, and nothing takes its key out.")
            .prevented_by("Dropping the future of `lock` unlocks, as dropping a guard does."),
        without("no-sweep", Weakening::NoSweep, times_out(one(1)), NO_LEAK)
            .about("A put that timed out lands after its acquisition has come and gone.")
            .prevented_by(
                "After a put with no answer, the client lists its lease's keys for as long as the \
                 lease lives, and deletes those that no caller wants.",
            ),
        without("lease-not-replaced", Weakening::LeaseNotReplaced, lease_fails(one(1)), NO_LEAK)
            .about("A client keeps using a lease that has ended.")
            .prevented_by("The client asks for a new lease, and its waiters queue again."),
        without("no-loss-signal", Weakening::HolderDoesNotWatch, collected(1, 1), LOSS_IS_SIGNALLED)
            .about("A holder watches only its lease, which outlives a broken lock.")
            .prevented_by("A holder watches its own key."),
    ]
}

fn collectors() -> Vec<Check> {
    let foreign = collected(1, 2).first_client(ClientKind::ForgetsFailedUnlocks);
    let spares = |name, weakening, world| without(name, weakening, world, ONLY_THE_STALE_ONE);
    vec![
        spares(
            "unconditional-break",
            Weakening::UnconditionalBreak,
            foreign,
        )
        .about("The collector deletes by name, and the owner has locked again under that name.")
        .prevented_by("The delete is conditional on the revision that was timed."),
        spares(
            "broken-waiter",
            Weakening::CollectorIgnoresQueue,
            collected(2, 2),
        )
        .about("The collector takes every old key for an owner.")
        .prevented_by("Only the oldest key of a queue is timed."),
        spares(
            "timed-from-creation",
            Weakening::TimedFromCreation,
            collected(2, 2),
        )
        .about("The collector counts the time that an owner spent waiting.")
        .prevented_by("An owner is timed from the first list in which it owns the lock."),
        spares(
            "collected-by-name",
            Weakening::CollectorIgnoresNesting,
            collected(2, 2).nested(),
        )
        .about("The collector groups keys by name, and a waiter for `a` is behind a key of `a/b`.")
        .prevented_by(
            "A key is an owner only if it is the oldest under the whole prefix of its name.",
        ),
        spares(
            "fast-clock",
            Weakening::FastClock,
            collected(1, 1).with(|world| world.limit = 2),
        )
        .about("The collector's clock runs at twice the speed.")
        .prevented_by(
            "An assumption: its clock is monotonic, and does not run fast. The fence holds anyway.",
        ),
    ]
}
