//! The checks of the informer protocol. Start with `spec.rs`: the story, the properties and the
//! assumptions. Each model below turns on a different part of one world.

mod delivery;
mod incidents;
mod link;
mod object;
mod observer;
mod pipeline;
mod safeguards;
mod scenario;
mod setup;
mod spec;
mod upstream;

use scenario::Informer;
use setup::{Pace, Setup, Trouble};

use crate::{Check, Depth};

fn model(name: &str, setup: Setup) -> Check {
    Check::model(format!("informer/{name}"), Informer::ours(setup))
}

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let relist = Setup {
        changes: depth.pick(3, 4),
        faults: 2,
        troubles: &[Trouble::Compaction, Trouble::Cut],
        slow_queue: true,
        ..Setup::PLAIN
    };
    let backlog = Setup {
        keys: depth.pick(2, 3),
        changes: 3,
        faults: 2,
        troubles: &[Trouble::Compaction, Trouble::Resync],
        subscribers: &[Pace::Slow],
        ..Setup::PLAIN
    };
    let late = Setup {
        faults: depth.pick(1, 2),
        troubles: &[Trouble::Compaction, Trouble::Resync],
        slow_queue: true,
        subscribers: &[Pace::Late],
        ..Setup::PLAIN
    };
    let slow_and_late = Setup {
        slow_queue: depth.pick(false, true),
        subscribers: &[Pace::Slow, Pace::Late],
        ..Setup::PLAIN
    };
    let streaming = Setup {
        keys: depth.pick(2, 3),
        changes: 3,
        faults: depth.pick(2, 3),
        troubles: &[
            Trouble::Compaction,
            Trouble::Cut,
            Trouble::DeadConnection,
            Trouble::Denial,
            Trouble::EarlyEnd,
        ],
        streaming: true,
        ..Setup::PLAIN
    };
    let unreadable = Setup {
        changes: depth.pick(3, 4),
        faults: 2,
        unreadable: true,
        ..Setup::PLAIN
    };
    let restore = Setup {
        changes: 3,
        faults: 2,
        troubles: &[Trouble::Restore, Trouble::Compaction],
        slow_queue: depth.pick(false, true),
        ..Setup::PLAIN
    };
    let mut checks = vec![
        model("relist", relist)
            .about("Paged lists and a watch that lags, breaks and expires, while deltas wait."),
        model("backlog", backlog)
            .about("A slow subscriber's events are merged, across relists and resyncs."),
        model("late-subscriber", late)
            .about("A subscriber joins at any moment, while deltas wait in the queue."),
        model("two-subscribers", slow_and_late)
            .about("A slow subscriber and a late one lag, each on its own."),
        model("streaming", streaming).about(
            "Streaming lists, on a server that has them and on one that does not, under every \
             way in which a watch fails.",
        ),
        model("unreadable", unreadable).about("Objects fail the decoder or the transform."),
        model("restore", restore).about(
            "etcd is restored, so versions go back and deleted objects return. The cache still \
             ends up equal to the server.",
        ),
    ];
    checks.extend(incidents::checks());
    checks.extend(safeguards::checks());
    checks
}
