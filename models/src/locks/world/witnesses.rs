//! What some run must reach, so that no rule holds merely because nothing happens.

use super::{CollectorKind, Locks, Rule};
use crate::locks::spec::*;
use crate::{Property, World};

// The situations that the world marks as they happen.
pub const WRITE_REFUSED: &str = "a deposed holder's write is refused";
pub const PUBLISHED: &str = "an ID is published";
pub const UNLOCKED: &str = "an unlock removes its key";
pub const BROKEN: &str = "a collector breaks a lock";
pub const WOULD_BREAK: &str = "a dry run reports a stale lock";
pub const ACQUIRED: &str = "a caller gets the lock";
pub const TOLD_LOST: &str = "a holder is told of a loss";
pub const GRANTED: &str = "a client has a lease";
pub const FOUND_ENDED: &str = "a refused put tells a client that its lease has ended";

pub(super) const RULES: [Rule; 7] = [
    FENCED,
    NO_DOUBLE_CREATE,
    ONLY_THE_STALE_ONE,
    TRUE_NEWS,
    NO_NEEDLESS_REQUEST,
    NO_LEAK,
    LOSS_IS_SIGNALLED,
];

/// A rule with its witnesses.
pub(super) fn property(locks: &Locks, rule: &Rule) -> Property<Locks> {
    let is_dry = locks.collectors == [CollectorKind::DryRun];
    let marks = [
        (FENCED, WRITE_REFUSED, true),
        (NO_DOUBLE_CREATE, PUBLISHED, true),
        (ONLY_THE_STALE_ONE, UNLOCKED, true),
        (ONLY_THE_STALE_ONE, WOULD_BREAK, is_dry),
        (
            ONLY_THE_STALE_ONE,
            BROKEN,
            !is_dry && !locks.collectors.is_empty(),
        ),
        (TRUE_NEWS, ACQUIRED, true),
        (NO_NEEDLESS_REQUEST, GRANTED, true),
        (NO_NEEDLESS_REQUEST, FOUND_ENDED, locks.leases_fail),
        (LOSS_IS_SIGNALLED, TOLD_LOST, true),
    ];
    let (asked, watched) = (locks.clone(), locks.clone());
    let property = rule.property(move |holds, it: &World<Locks>| holds(&asked, &it.state));
    if rule.name == NO_LEAK.name {
        let leaks = move |it: &World<Locks>| !every_key_is_wanted(&watched, &it.state);
        return property.witness("a key outlives its caller's interest", leaks);
    }
    let marks = marks.iter().filter(|it| it.0.name == rule.name && it.2);
    marks.fold(property, |property, it| property.witness_marked(it.1))
}
