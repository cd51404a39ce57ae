//! Upstream algorithms, in a world whose only fault is one compaction.

use super::pipeline::Pipeline;
use super::scenario::Informer;
use super::setup::Setup;
use super::spec::{NEWEST_TOMBSTONE, NO_GHOST, STORE_FIRST, TRANSFORM_ONCE, WELL_FORMED};
use super::upstream::{DeltaFifo, Release, Writer};
use crate::Check;

fn incident(name: &str, pipeline: impl Pipeline, breaks: &'static str) -> Check {
    let setup = Setup {
        slow_queue: true,
        ..Setup::PLAIN
    };
    let upstream = |faults| Informer {
        setup: Setup { faults, ..setup },
        pipeline: pipeline.clone(),
    };
    Check::incident(format!("informer/{name}"), upstream(1), breaks)
        .control("with no relist", upstream(0))
        .control("with our machines", Informer::ours(setup))
}

pub(super) fn checks() -> Vec<Check> {
    vec![
        incident("ghost-in-queue", DeltaFifo::new(Release::V1_26), NO_GHOST)
            .about(
                "client-go 1.26 looks for vanished keys in the store alone, so it misses an \
                 object whose add still waits in the queue (kubernetes/kubernetes#115658).",
            )
            .prevented_by(
                "The queue remembers every key that it has received, popped or not, and compares \
                 a list with that.",
            ),
        incident(
            "stale-tombstone",
            DeltaFifo::new(Release::V1_26),
            NEWEST_TOMBSTONE,
        )
        .about("client-go 1.26 takes a tombstone from the store, though the queue has newer.")
        .prevented_by("A tombstone comes from the queue's record of the newest state received."),
        incident(
            "transform-on-pop",
            DeltaFifo::new(Release::FirstFix),
            TRANSFORM_ONCE,
        )
        .about(
            "The first fix takes tombstones from the queue, where objects have not been \
                 transformed yet.",
        )
        .prevented_by("The transform runs as an object enters the queue, and nowhere else."),
        incident(
            "recreate-as-update",
            DeltaFifo::new(Release::Today),
            WELL_FORMED,
        )
        .about("client-go ignores the UID, so a name reused in a gap arrives as an update.")
        .prevented_by("A new UID under a known name is a delete and then an add."),
        incident("silent-relist", Writer::default(), NO_GHOST)
            .about("kube-rs 5.3 swaps its store after a relist, and tells nobody what went.")
            .prevented_by("A whole list yields a delete for each key that it lacks."),
        incident("notify-before-swap", Writer::default(), STORE_FIRST)
            .about("kube-rs 5.3 triggers work for a relist's pages before its store has them.")
            .prevented_by("Each page goes into the store, and news comes only out of the store."),
    ]
}
