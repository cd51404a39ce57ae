//! The production machines, each time with one safeguard or assumption taken away from outside.
//! Each check also runs the same world with nothing taken away, where the property must hold.

use super::api::Mark;
use super::properties::{
    CLEAN_UP_FOLLOWS, GRACE, IN_USE_MEANS_PRESENT, IN_USE_MEANS_UNMARKED, NO_LEAK, ONE_PER_KEY,
};
use super::setup::{Delays, Heartbeat, Holders, Obstacle};
use crate::Check;

#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) enum Weakness {
    StaleNonce,
    ReadBeforePublish,
    CachedObject,
    IgnoredMark,
    UnconditionalClear,
    IgnoredDeletion,
    CancelKeepsClaim,
    NoStrayRemoval,
    ReleaseByUid,
    OwnNames,
    NoOwner,
    SharedName,
    StrangerDeletes,
    UnconditionalMark,
    DeleteByUid,
    CachedReferences,
    ReferencesFirst,
    SkippedSource,
    FailedListAsEmpty,
    NoUnmark,
    BadMarkKept,
    LateFirstRound,
    OneFailureEndsRound,
    EarlyCleanUp,
}

pub(super) fn checks() -> Vec<Check> {
    let groups = [holder(), assumptions(), collector(), timing()];
    groups.into_iter().flatten().collect()
}

/// An object that exists, one acquire and no faults.
fn calm() -> Heartbeat {
    Heartbeat {
        initial: &[Some(Mark::None)],
        ..Heartbeat::default()
    }
}

fn without(name: &str, weakness: Weakness, world: Heartbeat, breaks: &'static str) -> Check {
    let weakened = Heartbeat {
        weakness: Some(weakness),
        ..world
    };
    Check::safeguard(format!("heartbeat/{name}"), weakened, breaks)
        .control("with it in place", world)
}

fn holder() -> Vec<Check> {
    let twice = Heartbeat {
        acquires: 2,
        ..calm()
    };
    let faulty = Heartbeat {
        faults: 1,
        ..calm()
    };
    let late_release = Heartbeat { faults: 1, ..twice };
    let recreated = Heartbeat {
        holders: Holders::Ours(2),
        ..twice
    };
    let lingering = Heartbeat {
        finalizers: true,
        ..calm()
    };
    vec![
        without(
            "stale-nonce",
            Weakness::StaleNonce,
            late_release,
            IN_USE_MEANS_PRESENT,
        )
        .about("Publishing over an old reference changes nothing, so it keeps its version.")
        .prevented_by("Each publication writes a fresh nonce, so a late release conflicts."),
        without(
            "release-by-uid",
            Weakness::ReleaseByUid,
            late_release,
            IN_USE_MEANS_PRESENT,
        )
        .about("A release has no precondition on the version.")
        .prevented_by("A release names the version that was not wanted."),
        without(
            "read-before-publish",
            Weakness::ReadBeforePublish,
            calm(),
            IN_USE_MEANS_PRESENT,
        )
        .about("The holder reads the object before its reference stands.")
        .prevented_by("The holder publishes first, and reads afterwards."),
        without(
            "cached-object",
            Weakness::CachedObject,
            calm(),
            IN_USE_MEANS_PRESENT,
        )
        .about("The holder's read is served from a cache.")
        .prevented_by("The holder reads the object from the server."),
        without(
            "ignored-mark",
            Weakness::IgnoredMark,
            calm(),
            IN_USE_MEANS_PRESENT,
        )
        .about("The holder does not see the mark, and so leaves it.")
        .prevented_by("Clearing the mark changes the version, so a delete on its way conflicts."),
        without(
            "unconditional-clear",
            Weakness::UnconditionalClear,
            recreated,
            IN_USE_MEANS_PRESENT,
        )
        .about("The holder clears the mark of whatever has the name by then.")
        .prevented_by("The mark is cleared only on the version that was read."),
        without(
            "ignored-deletion",
            Weakness::IgnoredDeletion,
            lingering,
            IN_USE_MEANS_PRESENT,
        )
        .about("The holder does not see that only a finalizer keeps the object.")
        .prevented_by("The holder waits until what is being deleted has gone."),
        without(
            "cancel-keeps-claim",
            Weakness::CancelKeepsClaim,
            calm(),
            NO_LEAK,
        )
        .about("Dropping an unfinished acquire does not release.")
        .prevented_by("The acquire's future owns the claim, and dropping it releases."),
        without(
            "no-stray-removal",
            Weakness::NoStrayRemoval,
            faulty,
            NO_LEAK,
        )
        .about("The holder removes only the references that it remembers writing.")
        .prevented_by("A holder watches its references, and removes any that it does not want."),
        without(
            "own-names",
            Weakness::OwnNames,
            Heartbeat {
                collectors: 0,
                ..recreated
            },
            ONE_PER_KEY,
        )
        .about("Each holder chooses the object's name for itself.")
        .prevented_by("The key is the object's name, so the server admits only one."),
    ]
}

fn assumptions() -> Vec<Check> {
    let mortal = Heartbeat {
        pods_die: true,
        faults: 1,
        ..calm()
    };
    let pair = Heartbeat {
        holders: Holders::Ours(2),
        ..calm()
    };
    vec![
        without("no-owner", Weakness::NoOwner, mortal, NO_LEAK)
            .about("A holder never returns, and its references have no owner.")
            .prevented_by("Give the holder its Pod as the owner of its references."),
        without(
            "shared-name",
            Weakness::SharedName,
            pair,
            IN_USE_MEANS_PRESENT,
        )
        .about("Two live processes use one holder's name.")
        .prevented_by("Name each holder after its Pod."),
        without(
            "deleted-reference",
            Weakness::StrangerDeletes,
            calm(),
            IN_USE_MEANS_PRESENT,
        )
        .about("Someone else deletes a live holder's reference.")
        .prevented_by("Let only holders, and the owners' collector, delete references."),
    ]
}

fn collector() -> Vec<Check> {
    let faulty = Heartbeat {
        faults: 1,
        ..calm()
    };
    let audited = Heartbeat {
        audited: true,
        ..calm()
    };
    let two_kinds = Heartbeat {
        holders: Holders::Ours(2),
        sources: 2,
        ..calm()
    };
    let alone = Heartbeat {
        holders: Holders::Ours(0),
        acquires: 0,
        ..calm()
    };
    let garbled = Heartbeat {
        initial: &[Some(Mark::Garbled)],
        ..alone
    };
    let future = Heartbeat {
        initial: &[Some(Mark::Future)],
        ..alone
    };
    let refused = Heartbeat::with_obstacle(Obstacle::Refused);
    vec![
        without(
            "delete-by-uid",
            Weakness::DeleteByUid,
            calm(),
            IN_USE_MEANS_PRESENT,
        )
        .about("A delete has no precondition on the version.")
        .prevented_by("A delete names the marked version."),
        without(
            "unconditional-mark",
            Weakness::UnconditionalMark,
            Heartbeat {
                faults: 1,
                ..audited
            },
            GRACE,
        )
        .about("A mark has no precondition, so an old one can land on a new object.")
        .prevented_by("A mark lands only on the version that was listed."),
        without(
            "cached-references",
            Weakness::CachedReferences,
            calm(),
            IN_USE_MEANS_PRESENT,
        )
        .about("The collector's list of references is served from a cache.")
        .prevented_by("The collector lists the references from the server."),
        without(
            "references-first",
            Weakness::ReferencesFirst,
            Heartbeat {
                collectors: 2,
                ..calm()
            },
            IN_USE_MEANS_PRESENT,
        )
        .about("The collector reads the references before it has seen the mark.")
        .prevented_by("A round lists the objects first, and the references afterwards."),
        without(
            "skipped-source",
            Weakness::SkippedSource,
            two_kinds,
            IN_USE_MEANS_PRESENT,
        )
        .about("The collector reads only one of two kinds of reference.")
        .prevented_by("A round reads every source before it writes."),
        without(
            "failed-list-as-empty",
            Weakness::FailedListAsEmpty,
            faulty,
            IN_USE_MEANS_PRESENT,
        )
        .about("A list of references that fails is taken to be empty.")
        .prevented_by("A round in which a list fails writes nothing."),
        without(
            "no-unmark",
            Weakness::NoUnmark,
            calm(),
            IN_USE_MEANS_UNMARKED,
        )
        .about("The collector leaves the mark on an object that is referenced.")
        .prevented_by(
            "It clears the mark, so the object gets the whole timeout when it is next released.",
        ),
        without("garbled-mark", Weakness::BadMarkKept, garbled, NO_LEAK)
            .about("A mark that is not a time is taken to be recent.")
            .prevented_by("Such a mark is written afresh."),
        without("future-mark", Weakness::BadMarkKept, future, NO_LEAK)
            .about("A mark in the future is taken to be recent.")
            .prevented_by("Such a mark is written afresh."),
        without(
            "late-first-round",
            Weakness::LateFirstRound,
            Heartbeat {
                restarts: true,
                ..alone
            },
            NO_LEAK,
        )
        .about("The collector waits an interval before its first round, and lives about as long.")
        .prevented_by("The first round runs at start-up."),
        without(
            "one-failure-ends-round",
            Weakness::OneFailureEndsRound,
            refused,
            NO_LEAK,
        )
        .about("A round gets no further than its first write, which is always refused.")
        .prevented_by("Each object has its own write and its own outcome."),
        without(
            "early-clean-up",
            Weakness::EarlyCleanUp,
            audited,
            CLEAN_UP_FOLLOWS,
        )
        .about("The clean-up runs when the delete is sent.")
        .prevented_by("It runs once the delete is confirmed."),
    ]
}

/// Cilium's agents need the four delays together to stay within the timeout.
fn timing() -> Vec<Check> {
    let check = |name: &str, what: &str, delays: Delays, skew| {
        let world = |timeout| Heartbeat {
            initial: &[Some(Mark::None)],
            ..Heartbeat::with_stock_agent(delays, skew, timeout)
        };
        let ours = Heartbeat {
            holders: Holders::Ours(1),
            ..world(0)
        };
        Check::safeguard(format!("heartbeat/{name}"), world(0), IN_USE_MEANS_PRESENT)
            .about(format!(
                "With Cilium's agent, {what} alone exceeds the timeout."
            ))
            .prevented_by(
                "A timeout above the four delays together, or our holder, which needs none.",
            )
            .control("with a longer timeout", world(1))
            .control("with our holder", ours)
    };
    let none = Delays::NONE;
    let untimed = Heartbeat {
        holders: Holders::stock(1),
        timeout: 2,
        ..calm()
    };
    vec![
        Check::safeguard(
            "heartbeat/stock-agents-untimed",
            untimed,
            IN_USE_MEANS_PRESENT,
        )
        .about("Cilium's agent, with no assumption on time.")
        .prevented_by("Our holder publishes before it reads, and needs no such assumption.")
        .control(
            "with our holder",
            Heartbeat {
                holders: Holders::Ours(1),
                ..untimed
            },
        ),
        check(
            "slow-mark",
            "the mark's delay",
            Delays { mark: 1, ..none },
            0,
        ),
        check(
            "clock-skew",
            "the skew between two collectors' clocks",
            none,
            1,
        ),
        check(
            "slow-cache",
            "its cache's lag",
            Delays { cache: 1, ..none },
            0,
        ),
        check(
            "slow-publish",
            "its delay in publishing",
            Delays { publish: 1, ..none },
            0,
        ),
    ]
}
