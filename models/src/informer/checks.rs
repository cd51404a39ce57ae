//! The models, the incidents and the safeguards. Each turns on a different part of one world.

use tenure::machine::Series;

use super::spec::{Trouble::*, *};
use super::upstream::{DeltaFifo, Release::*, Writer};
use super::weaken::*;
use super::words;
use super::world::{Ending::*, Informer, Laws, Lists, Pace, Pipeline, Rule, SOUND};
use crate::{Bounds, Check, Depth, Fault, Numbering};

/// The first four hold across a restore of etcd too.
pub const RULES: [Rule; 13] = [
    NO_GHOST,
    CATCHES_UP,
    WELL_FORMED,
    TRANSFORM_ONCE,
    NEVER_BACKWARDS,
    NEWEST_TOMBSTONE,
    WHOLE_LISTS,
    STORE_FIRST,
    SYNCED_DELIVERED,
    NO_FALSE_DELETE,
    OWN_WRITES,
    NO_WASTE,
    ONE_PLACE,
];

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub keys: u8,
    /// How many creates, updates, deletes and recreations the user may make.
    pub changes: u8,
    pub faults: u8,
    pub troubles: &'static [Trouble],
    /// Whether deltas may wait in the queue while other things happen.
    pub slow_queue: bool,
    pub subscribers: &'static [Pace],
    /// A run starts on any one of these.
    pub servers: &'static [Lists],
    /// Whether the informer tries a streaming list first.
    pub streaming: bool,
    /// Whether the user may write objects that fail the decoder or the transform.
    pub unreadable: bool,
}

const fn lists(paged: bool, unpaged: bool, streamed: bool) -> Lists {
    Lists {
        paged,
        unpaged,
        streamed,
    }
}

const OLD_SERVER: Lists = lists(true, true, false);
const NEW_SERVER: Lists = lists(true, true, true);
const ONLY_PAGED: Lists = lists(true, false, false);
const ONLY_UNPAGED: Lists = lists(false, true, false);
const ONLY_STREAMED: Lists = lists(false, false, true);
const NO_WAY: Lists = lists(false, false, false);

impl Setup {
    /// Two keys, one compaction, and nobody slow.
    pub(super) const PLAIN: Self = Self {
        keys: 2,
        changes: 2,
        faults: 1,
        troubles: &[Compaction],
        slow_queue: false,
        subscribers: &[Pace::Prompt],
        servers: &[OLD_SERVER],
        streaming: false,
        unreadable: false,
    };

    const fn with(troubles: &'static [Trouble]) -> Self {
        Self {
            troubles,
            ..Self::PLAIN
        }
    }

    pub(super) fn has_slow_pages(&self) -> bool {
        self.servers.iter().any(|lists| !lists.paged)
    }

    pub(super) fn has_bad_events(&self) -> bool {
        (self.troubles.iter()).any(|it| matches!(it, BadEvent(_)))
    }

    pub(super) fn bounds(&self) -> Bounds {
        let cuts = self.troubles.contains(&Cut);
        let kinds: &[Fault] = if cuts { &[Fault::Timeout] } else { &[] };
        let paces = self.subscribers.iter().map(|pace| match pace {
            Pace::Prompt => "a prompt subscriber",
            Pace::Slow => "a slow subscriber",
            Pace::Late => "a late subscriber",
        });
        let extras = [
            (self.slow_queue, "a slow queue"),
            (self.streaming, "streaming lists"),
            (self.has_slow_pages(), "pages that outlast the history"),
            (self.unreadable, "unreadable objects"),
        ];
        let extras = extras.iter().filter(|it| it.0).map(|it| it.1);
        let troubles = self.troubles.iter().map(words::trouble);
        let mut bounds = Bounds::new()
            .size(format!("{} keys, one a page", self.keys))
            .size(paces.chain(extras).collect::<Vec<_>>().join(", "))
            .user_actions(self.changes)
            .faults(self.faults, kinds);
        if !self.troubles.is_empty() {
            let troubles = troubles.collect::<Vec<_>>().join(", ");
            bounds = bounds.size(format!("faults among: {troubles}"));
        }
        if self.troubles.contains(&Restore) {
            // A restored server issues its old numbers again, which renumbering would hide.
            bounds = (bounds.numbering(Series::Version, Numbering::Keep))
                .numbering(Series::Uid, Numbering::Keep);
        }
        ASSUMPTIONS.into_iter().fold(bounds, Bounds::assuming)
    }
}

fn model(name: &str, setup: Setup) -> Check {
    let mut informer = Informer::ours(setup);
    if setup.troubles.contains(&Restore) {
        informer.rules = &informer.rules[..4];
    } else if setup.subscribers == [Pace::Prompt] {
        // The last rule is about backlogs, and nothing waits in this one's.
        informer.rules = &informer.rules[..RULES.len() - 1];
    }
    Check::model(format!("informer/{name}"), informer)
}

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let relist = Setup {
        changes: depth.pick(3, 4),
        faults: 2,
        troubles: &[Compaction, Cut],
        slow_queue: true,
        ..Setup::PLAIN
    };
    let backlog = Setup {
        keys: depth.pick(2, 3),
        changes: 3,
        faults: 2,
        troubles: &[Compaction, Resync],
        subscribers: &[Pace::Slow],
        ..Setup::PLAIN
    };
    let late = Setup {
        faults: depth.pick(1, 2),
        troubles: &[Compaction, Resync],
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
        troubles: &[Compaction, Cut, DeadConnection, Denial, EarlyEnd],
        servers: &[OLD_SERVER, NEW_SERVER],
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
        troubles: &[Restore, Compaction],
        slow_queue: depth.pick(false, true),
        ..Setup::PLAIN
    };
    let slow_pages = Setup {
        changes: depth.pick(2, 3),
        faults: 2,
        troubles: &[Compaction, Cut],
        servers: &[ONLY_PAGED, ONLY_UNPAGED, ONLY_STREAMED],
        ..Setup::PLAIN
    };
    let bad_event = Setup {
        changes: depth.pick(2, 3),
        faults: 2,
        troubles: &[
            BadEvent(InternalError),
            BadEvent(BrokenConnection),
            BadEvent(CleanEnd),
            Compaction,
            Cut,
        ],
        ..Setup::PLAIN
    };
    let bookmarks = Setup {
        faults: depth.pick(2, 3),
        troubles: &[OtherKind, Compaction, Cut],
        slow_queue: true,
        ..Setup::PLAIN
    };
    let mut checks = vec![
        model("bookmarks", bookmarks)
            .about("Other kinds use up versions, and bookmarks move the cursor while deltas wait."),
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
        model("slow-pages", slow_pages)
            .about("Only one way of listing works, as when pages outlast the server's history."),
        model("bad-event", bad_event).about("Every watch fails, breaks or ends at the same event."),
        model("unreadable", unreadable).about("Objects fail the decoder or the transform."),
        model("restore", restore).about(
            "etcd is restored, so versions go back and deleted objects return. The cache still \
             ends up equal to the server.",
        ),
    ];
    for more in [incidents, of_lists, of_watches, of_restores, of_subscribers] {
        checks.extend(more());
    }
    checks
}

/// An upstream algorithm, in a world whose only fault is one compaction.
fn incident(name: &str, pipeline: Pipeline, breaks: Rule) -> Check {
    let setup = Setup {
        slow_queue: true,
        ..Setup::PLAIN
    };
    let upstream = |faults| Informer {
        pipeline: pipeline.clone(),
        ..Informer::ours(Setup { faults, ..setup })
    };
    Check::incident(format!("informer/{name}"), upstream(1), breaks.name)
        .control("with no relist", upstream(0))
        .control("with our machines", Informer::ours(setup))
}

fn incidents() -> Vec<Check> {
    let client_go = |release| Pipeline::ClientGo(DeltaFifo::new(release));
    let kube_rs = || Pipeline::KubeRs(Writer::default());
    vec![
        incident("ghost-in-queue", client_go(V1_26), NO_GHOST)
            .about(
                "client-go 1.26 looks for vanished keys in the store alone, so it misses an \
                 object whose add still waits in the queue (kubernetes/kubernetes#115658).",
            )
            .prevented_by(
                "The queue remembers every key that it has received, popped or not, and compares \
                 a list with that.",
            ),
        incident("stale-tombstone", client_go(V1_26), NEWEST_TOMBSTONE)
            .about("client-go 1.26 takes a tombstone from the store, though the queue has newer.")
            .prevented_by(
                "A tombstone comes from the queue's record of the newest state received.",
            ),
        incident("transform-on-pop", client_go(FirstFix), TRANSFORM_ONCE)
            .about(
                "The first fix takes tombstones from the queue, where objects have not been \
                 transformed yet.",
            )
            .prevented_by("The transform runs as an object enters the queue, and nowhere else."),
        incident("recreate-as-update", client_go(Today), WELL_FORMED)
            .about("client-go ignores the UID, so a name reused in a gap arrives as an update.")
            .prevented_by("A new UID under a known name is a delete and then an add."),
        incident("silent-relist", kube_rs(), NO_GHOST)
            .about("kube-rs 5.3 swaps its store after a relist, and tells nobody what went.")
            .prevented_by("A whole list yields a delete for each key that it lacks."),
        incident("notify-before-swap", kube_rs(), STORE_FIRST)
            .about("kube-rs 5.3 triggers work for a relist's pages before its store has them.")
            .prevented_by("Each page goes into the store, and news comes only out of the store."),
    ]
}

fn weakened(name: &str, setup: Setup, laws: Laws, breaks: Rule) -> Check {
    let informer = Informer {
        laws,
        ..Informer::ours(setup)
    };
    Check::safeguard(format!("informer/{name}"), informer, breaks.name)
}

fn safeguard(name: &str, setup: Setup, laws: Laws, breaks: Rule) -> Check {
    weakened(name, setup, laws, breaks).control("with it in place", Informer::ours(setup))
}

/// The sound machines, in a world that breaks an assumption.
fn unassumed(name: &str, setup: Setup, breaks: Rule) -> Check {
    weakened(name, setup, SOUND, breaks).control("with it assumed", Informer::ours(Setup::PLAIN))
}

fn of_lists() -> Vec<Check> {
    let plain = Setup::PLAIN;
    let denied = Setup::with(&[Denial]);
    let cut = Setup {
        faults: 2,
        ..Setup::with(&[Denial, Cut])
    };
    let streaming = Setup {
        servers: &[OLD_SERVER, NEW_SERVER],
        streaming: true,
        ..plain
    };
    let unreadable = Setup {
        unreadable: true,
        ..plain
    };
    let on = |servers| Setup { servers, ..plain };
    vec![
        safeguard("list-at-zero", denied, LIST_AT_ZERO, NEVER_BACKWARDS)
            .about("A list is served from a cache of any age, as one at version 0 is.")
            .prevented_by("Every list is consistent: the reflector cannot ask for another kind."),
        safeguard("replacement-token", plain, REPLACEMENT_TOKEN, NO_GHOST)
            .about("An expired list goes on with the server's replacement token.")
            .prevented_by("A list whose token has expired starts again."),
        safeguard(
            "broken-list-as-whole",
            cut,
            BROKEN_LIST_IS_WHOLE,
            WHOLE_LISTS,
        )
        .about("A list that fails after its first page counts as whole.")
        .prevented_by("Deletes are inferred only at the last page."),
        safeguard(
            "any-bookmark-ends-list",
            streaming,
            ANY_BOOKMARK_ENDS_LIST,
            WHOLE_LISTS,
        )
        .about("Any bookmark ends a streaming list.")
        .prevented_by("Only the bookmark annotated `k8s.io/initial-events-end` does."),
        safeguard("no-fallback", streaming, NO_FALLBACK, NO_GHOST)
            .about("A streaming list that the server refuses is asked for again.")
            .prevented_by("A refusal makes the reflector page its lists from then on."),
        safeguard(
            "skip-undecodable",
            unreadable,
            SKIP_UNDECODABLE,
            NO_FALSE_DELETE,
        )
        .about("An object that cannot be decoded is left out of its page.")
        .prevented_by("It is reported, and its key counts as listed."),
        safeguard(
            "undecodable-namesake",
            unreadable,
            IGNORE_UNDECODABLE_UID,
            NO_GHOST,
        )
        .about("An object that cannot be decoded is taken for the one that had its name.")
        .prevented_by("A report under another UID yields a delete of the cached object."),
        safeguard(
            "always-paged",
            on(&[ONLY_UNPAGED]),
            ALWAYS_PAGED,
            CATCHES_UP,
        )
        .about("Pages outlast the history, and every list is paged (kubernetes#98541).")
        .prevented_by("After two expired lists the reflector asks for one reply, or a stream."),
        unassumed("no-way-to-list", on(&[NO_WAY]), CATCHES_UP)
            .about("Pages outlast the history, one reply times out, and streaming is refused.")
            .prevented_by("Nothing in the informer, which tries each in turn. Narrow the list."),
    ]
}

fn of_watches() -> Vec<Check> {
    let plain = Setup::PLAIN;
    let stalled = Setup::with(&[BadEvent(InternalError)]);
    let dead = Setup::with(&[DeadConnection]);
    vec![
        safeguard(
            "resume-from-item",
            Setup::with(&[]),
            RESUME_FROM_ITEM,
            NEVER_BACKWARDS,
        )
        .about("The watch starts from the version of the list's last item.")
        .prevented_by("It starts from the version of the list itself."),
        safeguard("retry-expired", plain, RETRY_REFUSED_WATCH, NO_GHOST)
            .about("A 410 is retried like any other failure.")
            .prevented_by("A 410, as a status or as an event, makes the reflector list again."),
        safeguard("retry-stalled", stalled, RETRY_STALLED_WATCH, NO_GHOST)
            .about("A watch that fails at the same event each time is resumed for ever.")
            .prevented_by("After three watches stall at one version, the reflector lists again."),
        safeguard("no-deadline", dead, NO_DEADLINE, NO_GHOST)
            .about("The client leaves the watch's timeout to the server.")
            .prevented_by("The driver gives every list and watch a deadline of its own."),
        unassumed("lossy-watch", Setup::with(&[LostEvent]), NO_GHOST)
            .about("The server leaves a change out of a watch, and reports no error.")
            .prevented_by("Nothing in the informer: it is assumed that a watch is complete."),
    ]
}

fn of_restores() -> Vec<Check> {
    let restore = Setup::with(&[Restore]);
    vec![
        safeguard("retry-too-large", restore, RETRY_REFUSED_WATCH, NO_GHOST)
            .about("A version that is ahead of a restored server is retried.")
            .prevented_by("It makes the reflector list again, with no version."),
        safeguard("unnoticed-restore", restore, UNNOTICED_RESTORE, NO_GHOST)
            .about("A restored server issues its old versions again before the informer notices.")
            .prevented_by(
                "Nothing in the informer. Restore etcd with `--bump-revision` and \
                 `--mark-compacted`, or restart the controllers.",
            ),
        unassumed("restore-goes-back", restore, NEVER_BACKWARDS)
            .about("Versions are expected to grow across a restore of etcd.")
            .prevented_by("Nothing, by design: a consistent list is the truth."),
    ]
}

fn of_subscribers() -> Vec<Check> {
    let paced = |subscribers| Setup {
        subscribers,
        faults: 0,
        ..Setup::with(&[])
    };
    let (late, slow) = (paced(&[Pace::Late]), paced(&[Pace::Slow]));
    vec![
        safeguard("join-after-replay", late, JOIN_AFTER_REPLAY, NO_GHOST)
            .about("A late subscriber copies the store, and only then starts to get news.")
            .prevented_by("Both happen under the lock that a change holds until it is delivered."),
        safeguard(
            "synced-skips-backlog",
            slow,
            SYNCED_SKIPS_BACKLOG,
            SYNCED_DELIVERED,
        )
        .about("A subscriber is told `synced` as soon as the store has synced.")
        .prevented_by("`synced` waits in the backlog, behind the first list."),
    ]
}
