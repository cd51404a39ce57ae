//! Judges one resource that a listing showed with this scope's tags. It deletes the resource only
//! if nobody was ever told of it, and no object can still adopt it.
//!
//! The listing comes first. An intent is recorded before its resource exists, so an owner that is
//! read afterwards knows of the attempt.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Holder, Mark, Sight, Stamp, Standing};
use crate::create::Reason;
use crate::machine::{Time, Visit};

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<I> {
    /// Starts the judgement, or resumes it after a wait, with the objects that may hold the
    /// resource.
    Begin(Vec<Holder<I>>),
    Seen(Option<Sight<I>>),
    /// Whether the provider accepted the removal of the attempt tag.
    Doomed(bool),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect {
    /// Begin again at this time.
    Wait(Time),
    Read,
    /// Removes the attempt tag, as the first step towards a delete.
    Doom(Reason),
    Delete(Reason),
    Keep(Reason),
    /// The resource stays, because its owner cannot be read.
    Fail,
}

/// A read or a delete that fails ends the judgement, and the resource stays.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Sweep<I> {
    #[visit(skip)]
    id: I,
    stamp: Stamp,
    /// As the listing showed it.
    mark: Mark,
    /// The pending tag is too old to believe: the provider may once have refused to remove it.
    expired: bool,
    /// The operator has asked for its deletion, if it still has no owner.
    ripe: bool,
    #[visit(skip)]
    reason: Reason,
    /// When the current wait began.
    since: Option<Time>,
    has_doomed: bool,
}

impl<I: Eq> Sweep<I> {
    pub fn new(id: I, stamp: Stamp, mark: Mark, expired: bool) -> Self {
        Self {
            id,
            stamp,
            mark,
            expired,
            ripe: false,
            reason: Reason::OwnerGone,
            since: None,
            has_doomed: false,
        }
    }

    #[must_use]
    pub fn ripe(self, ripe: bool) -> Self {
        Self { ripe, ..self }
    }

    pub fn stamp(&self) -> &Stamp {
        &self.stamp
    }

    /// Whether these objects settle it, so that its owner need not be read as well.
    pub fn is_recorded(&self, holders: &[Holder<I>]) -> bool {
        holders.iter().any(|holder| holder.names.contains(&self.id))
    }

    pub fn handle(&mut self, grace: Duration, now: Time, input: Input<I>) -> Effect {
        match input {
            Input::Begin(holders) => match self.judge(&holders) {
                Ok(reason) => {
                    self.reason = reason;
                    self.read_after(grace, now)
                }
                Err(end) => end,
            },
            Input::Seen(sight) => {
                let sight = sight.filter(|sight| sight.is_for(&self.stamp.uid));
                match sight.and_then(|sight| sight.mark()) {
                    None => Effect::Keep(Reason::NoLongerTagged),
                    Some(Mark::Doomed) => Effect::Delete(self.reason),
                    Some(_) if self.ripe && self.reason == Reason::OwnerGone => {
                        Effect::Delete(Reason::Unowned)
                    }
                    Some(Mark::Pending) if self.has_doomed => Effect::Keep(Reason::CannotUntag),
                    Some(Mark::Pending) => Effect::Doom(self.reason),
                    Some(Mark::Told | Mark::Contested) => self.report(self.reason),
                }
            }
            Input::Doomed(false) => Effect::Keep(Reason::CannotUntag),
            Input::Doomed(true) => {
                (self.has_doomed, self.since) = (true, None);
                self.read_after(grace, now)
            }
        }
    }

    /// Why the resource may go, or else how the judgement ends.
    fn judge(&self, holders: &[Holder<I>]) -> Result<Reason, Effect> {
        if self.is_recorded(holders) {
            return Err(Effect::Keep(Reason::Recorded));
        }
        let mut reason = Reason::OwnerGone;
        let is_untold = self.mark == Mark::Doomed || (self.mark == Mark::Pending && !self.expired);
        for holder in holders {
            let is_heir = holder.descends_from(&self.stamp.uid);
            let keep = match &holder.standing {
                None if is_heir => return Err(Effect::Fail),
                None if holder.may_hold_any() => Reason::Undecodable,
                // The resource's name may be the one that a later object is creating.
                Some((_, Standing::Open)) if !is_heir && holder.namesake => Reason::Adoptable,
                Some((stamp, standing)) if is_heir => match standing {
                    _ if holder.paused => Reason::Paused,
                    Standing::Open if *stamp == self.stamp && is_untold => Reason::Adoptable,
                    // A delete goes by name, so a late one would hit the next attempt's resource.
                    Standing::Open | Standing::Closed
                        if holder.chosen && is_untold && self.mark == Mark::Pending =>
                    {
                        Reason::Adoptable
                    }
                    Standing::Inherited if *stamp == self.stamp => Reason::Unrecorded,
                    // An attempt ahead of the record means that the record was lost.
                    _ if !holder.is_bound() && self.stamp.attempt > stamp.attempt => {
                        Reason::Unrecorded
                    }
                    _ => {
                        reason = Reason::Duplicate;
                        continue;
                    }
                },
                // It has halted, so that a person can say whether this is its resource.
                _ if holder.namesake && !holder.is_bound() && !is_untold => Reason::Unrecorded,
                _ => continue,
            };
            return Err(Effect::Keep(keep));
        }
        match is_untold || (self.ripe && reason == Reason::OwnerGone) {
            true => Ok(reason),
            false => Err(self.report(reason)),
        }
    }

    fn report(&self, reason: Reason) -> Effect {
        Effect::Keep(match reason {
            Reason::OwnerGone => Reason::Unowned,
            _ => Reason::Unrecorded,
        })
    }

    /// A tag that was removed may still show, in the listing or in a read.
    fn read_after(&mut self, grace: Duration, now: Time) -> Effect {
        let since = *self.since.get_or_insert(now);
        match self.mark == Mark::Doomed || now.since(since) >= grace {
            true => Effect::Read,
            false => Effect::Wait(since + grace),
        }
    }
}

/// For how long each resource has been reported as unowned, in round after round.
#[derive(Debug)]
pub struct Unowned<I> {
    least_age: Duration,
    most_per_round: usize,
    since: BTreeMap<I, Time>,
}

impl<I: Clone + Ord> Unowned<I> {
    pub fn new(least_age: Duration, most_per_round: usize) -> Self {
        Self {
            least_age,
            most_per_round,
            since: BTreeMap::new(),
        }
    }

    /// Those that the next round may delete, the oldest first.
    pub fn ripe(&self, now: Time) -> Vec<I> {
        let old = (self.since.iter()).filter(|(_, since)| now.since(**since) >= self.least_age);
        let mut old = Vec::from_iter(old);
        old.sort_by_key(|(_, since)| **since);
        let ripe = old.into_iter().take(self.most_per_round);
        ripe.map(|(id, _)| id.clone()).collect()
    }

    /// Takes all that a round found unowned. Any other starts afresh.
    pub fn note(&mut self, now: Time, unowned: impl IntoIterator<Item = I>) {
        let since = |id: I| {
            let since = self.since.get(&id).copied().unwrap_or(now);
            (id, since)
        };
        self.since = unowned.into_iter().map(since).collect();
    }
}
