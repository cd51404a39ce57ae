//! The production machines, each time with one safeguard or assumption taken away from outside.

use super::scenario::Informer;
use super::setup::{Pace, Setup, Trouble, Weakness};
use super::spec::{NEVER_BACKWARDS, NO_FALSE_DELETE, NO_GHOST, SYNCED_DELIVERED, WHOLE_LISTS};
use crate::Check;

fn weakened(name: &str, setup: Setup, weakness: Weakness, breaks: &'static str) -> Check {
    let weakness = Some(weakness);
    let scenario = Informer::ours(Setup { weakness, ..setup });
    Check::safeguard(format!("informer/{name}"), scenario, breaks)
}

fn safeguard(name: &str, setup: Setup, weakness: Weakness, breaks: &'static str) -> Check {
    weakened(name, setup, weakness, breaks).control("with it in place", Informer::ours(setup))
}

const fn troubled(troubles: &'static [Trouble]) -> Setup {
    Setup {
        troubles,
        ..Setup::PLAIN
    }
}

pub(super) fn checks() -> Vec<Check> {
    [lists(), watches(), restores(), subscribers()]
        .into_iter()
        .flatten()
        .collect()
}

fn lists() -> Vec<Check> {
    let plain = Setup::PLAIN;
    let denied = troubled(&[Trouble::Denial]);
    let cut = Setup {
        faults: 2,
        ..troubled(&[Trouble::Denial, Trouble::Cut])
    };
    let streaming = Setup {
        streaming: true,
        ..plain
    };
    let unreadable = Setup {
        unreadable: true,
        ..plain
    };
    vec![
        safeguard(
            "list-at-zero",
            denied,
            Weakness::ListAtZero,
            NEVER_BACKWARDS,
        )
        .about("A list is served from a cache of any age, as one at version 0 is.")
        .prevented_by("Every list is consistent: the reflector cannot ask for another kind."),
        safeguard(
            "replacement-token",
            plain,
            Weakness::ReplacementToken,
            NO_GHOST,
        )
        .about("An expired list goes on with the server's replacement token.")
        .prevented_by("A list whose token has expired starts again."),
        safeguard(
            "broken-list-as-whole",
            cut,
            Weakness::BrokenListIsWhole,
            WHOLE_LISTS,
        )
        .about("A list that fails after its first page counts as whole.")
        .prevented_by("Deletes are inferred only at the last page."),
        safeguard(
            "any-bookmark-ends-list",
            streaming,
            Weakness::AnyBookmarkEndsList,
            WHOLE_LISTS,
        )
        .about("Any bookmark ends a streaming list.")
        .prevented_by("Only the bookmark annotated `k8s.io/initial-events-end` does."),
        safeguard("no-fallback", streaming, Weakness::NoFallback, NO_GHOST)
            .about("A streaming list that the server refuses is asked for again.")
            .prevented_by("A refusal makes the reflector page its lists from then on."),
        safeguard(
            "skip-undecodable",
            unreadable,
            Weakness::SkipUndecodable,
            NO_FALSE_DELETE,
        )
        .about("An object that cannot be decoded is left out of its page.")
        .prevented_by("It is reported, and its key counts as listed."),
    ]
}

fn watches() -> Vec<Check> {
    let plain = Setup::PLAIN;
    let dead = troubled(&[Trouble::DeadConnection]);
    vec![
        safeguard(
            "resume-from-item",
            troubled(&[]),
            Weakness::ResumeFromItem,
            NEVER_BACKWARDS,
        )
        .about("The watch starts from the version of the list's last item.")
        .prevented_by("It starts from the version of the list itself."),
        safeguard("retry-expired", plain, Weakness::ExpiryIsPassing, NO_GHOST)
            .about("A 410 is retried like any other failure.")
            .prevented_by("A 410, as a status or as an event, makes the reflector list again."),
        safeguard("no-deadline", dead, Weakness::NoDeadline, NO_GHOST)
            .about("The client leaves the watch's timeout to the server.")
            .prevented_by("The driver gives every list and watch a deadline of its own."),
        safeguard("lossy-watch", troubled(&[]), Weakness::LossyWatch, NO_GHOST)
            .about("The server leaves a change out of a watch, and reports no error.")
            .prevented_by("Nothing in the informer: it is assumed that a watch is complete."),
    ]
}

fn restores() -> Vec<Check> {
    let restore = troubled(&[Trouble::Restore]);
    vec![
        safeguard(
            "retry-too-large",
            restore,
            Weakness::TooLargeIsPassing,
            NO_GHOST,
        )
        .about("A version that is ahead of a restored server is retried.")
        .prevented_by("It makes the reflector list again, with no version."),
        safeguard(
            "unnoticed-restore",
            restore,
            Weakness::UnnoticedRestore,
            NO_GHOST,
        )
        .about("A restored server issues its old versions again before the informer notices.")
        .prevented_by(
            "Nothing in the informer. Restore etcd with `--bump-revision` and \
                 `--mark-compacted`, or restart the controllers.",
        ),
        weakened(
            "restore-goes-back",
            restore,
            Weakness::RestoreNotExempt,
            NEVER_BACKWARDS,
        )
        .control("with no restore", Informer::ours(Setup::PLAIN))
        .about("Versions are expected to grow across a restore of etcd.")
        .prevented_by("Nothing, by design: a consistent list is the truth."),
    ]
}

fn subscribers() -> Vec<Check> {
    let paced = |subscribers| Setup {
        subscribers,
        faults: 0,
        ..troubled(&[])
    };
    let (late, slow) = (paced(&[Pace::Late]), paced(&[Pace::Slow]));
    vec![
        safeguard(
            "join-after-replay",
            late,
            Weakness::JoinAfterReplay,
            NO_GHOST,
        )
        .about("A late subscriber copies the store, and only then starts to get news.")
        .prevented_by("Both happen under the lock that a change holds until it is delivered."),
        safeguard(
            "synced-skips-backlog",
            slow,
            Weakness::SyncedSkipsBacklog,
            SYNCED_DELIVERED,
        )
        .about("A subscriber is told `synced` as soon as the store has synced.")
        .prevented_by("`synced` waits in the backlog, behind the first list."),
    ]
}
