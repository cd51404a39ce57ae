//! What tells one check's world from another's.

use super::spec::ASSUMPTIONS;
use crate::{Bounds, Fault, Numbering};
use tenure::machine::Series;

#[derive(Clone, Copy, Debug)]
pub(super) struct Setup {
    pub(super) keys: u8,
    /// How many creates, updates, deletes and recreations the user may make.
    pub(super) changes: u8,
    pub(super) faults: u8,
    pub(super) troubles: &'static [Trouble],
    /// Whether deltas may wait in the queue while other things happen.
    pub(super) slow_queue: bool,
    pub(super) subscribers: &'static [Pace],
    /// Whether the informer tries streaming lists, on a server with them and on one without.
    pub(super) streaming: bool,
    /// Whether the user may write objects that fail the decoder or the transform.
    pub(super) unreadable: bool,
    pub(super) weakness: Option<Weakness>,
}

/// Each spends one of the faults.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Trouble {
    /// The server forgets its history, so a watch or a list that is behind gets a 410.
    Compaction,
    /// A watch breaks, or a page times out.
    Cut,
    /// A watch's connection dies without a word.
    DeadConnection,
    /// A watch is refused with a 403.
    Denial,
    /// The server ends a streaming list before it is whole.
    EarlyEnd,
    /// etcd is restored to how it was at first.
    Restore,
    /// The resync timer fires.
    Resync,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Pace {
    /// Reads each event as soon as there is one.
    Prompt,
    Slow,
    /// Joins at any moment, and is slow.
    Late,
}

/// One safeguard or assumption, taken away from outside the machines.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Weakness {
    ListAtZero,
    ResumeFromItem,
    ExpiryIsPassing,
    ReplacementToken,
    BrokenListIsWhole,
    NoDeadline,
    AnyBookmarkEndsList,
    NoFallback,
    SkipUndecodable,
    LossyWatch,
    TooLargeIsPassing,
    UnnoticedRestore,
    /// Asks for the properties that a restore is exempt from.
    RestoreNotExempt,
    JoinAfterReplay,
    SyncedSkipsBacklog,
}

impl Setup {
    /// Two keys, one compaction, and nobody slow.
    pub(super) const PLAIN: Self = Self {
        keys: 2,
        changes: 2,
        faults: 1,
        troubles: &[Trouble::Compaction],
        slow_queue: false,
        subscribers: &[Pace::Prompt],
        streaming: false,
        unreadable: false,
        weakness: None,
    };

    pub(super) fn has(&self, weakness: Weakness) -> bool {
        self.weakness == Some(weakness)
    }

    pub(super) fn bounds(&self) -> Bounds {
        let cuts = self.troubles.contains(&Trouble::Cut);
        let kinds: &[Fault] = if cuts { &[Fault::Timeout] } else { &[] };
        let paces = self.subscribers.iter().map(|pace| match pace {
            Pace::Prompt => "a prompt subscriber",
            Pace::Slow => "a slow subscriber",
            Pace::Late => "a late subscriber",
        });
        let extras = [
            (self.slow_queue, "a slow queue"),
            (self.streaming, "streaming lists"),
            (self.unreadable, "unreadable objects"),
        ];
        let extras = extras.iter().filter(|it| it.0).map(|it| it.1);
        let troubles = self.troubles.iter().map(|trouble| match trouble {
            Trouble::Compaction => "compaction",
            Trouble::Cut => "cut link",
            Trouble::DeadConnection => "dead connection",
            Trouble::Denial => "403",
            Trouble::EarlyEnd => "streaming list ended early",
            Trouble::Restore => "restore of etcd",
            Trouble::Resync => "resync",
        });
        let mut bounds = Bounds::new()
            .size(format!("{} keys, one a page", self.keys))
            .size(paces.chain(extras).collect::<Vec<_>>().join(", "))
            .user_actions(self.changes)
            .faults(self.faults, kinds);
        if !self.troubles.is_empty() {
            let troubles = troubles.collect::<Vec<_>>().join(", ");
            bounds = bounds.size(format!("faults among: {troubles}"));
        }
        if self.troubles.contains(&Trouble::Restore) {
            // A restored server issues its old numbers again, which renumbering would hide.
            bounds = (bounds.numbering(Series::Version, Numbering::Keep))
                .numbering(Series::Uid, Numbering::Keep);
        }
        ASSUMPTIONS.into_iter().fold(bounds, Bounds::assuming)
    }
}
