//! The collector: list the objects, then list the references, and only then write.
//!
//! Both lists come from the server, in that order, so the read of the references always begins
//! after every marked version was seen. Nothing that a later round needs is kept here: progress
//! lives in the marks.
//!
//! Deletes wait for their turn under a rate limit. A writer that leaves the mark in place can begin
//! to use an object meanwhile, so a delete whose view has gone stale reads the references again.

use std::collections::BTreeMap;
use std::time::Duration;

use super::outcome::{Outcome, Reason};
use crate::machine::{Machine, Time, Visit};
use crate::{Uid, Version};

/// A view of the references is fresh for as long as it took to read, so that a round spends at most
/// half of its time on reading, and for at least this long.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// One replica's rounds, over objects with keys `K`.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Collector<K> {
    #[visit(skip)]
    rules: Rules,
    /// Which references are being read, if any.
    reading: Option<Reading>,
    /// The listed objects that have had neither a write nor a report.
    candidates: BTreeMap<K, Candidate>,
    /// Deletes that were sent and are not known to have landed. Their clean-up is still owed.
    unconfirmed: BTreeMap<K, Revision>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Rules {
    pub timeout: Duration,
    /// How many collections hold references.
    pub sources: usize,
    /// A source that the server does not serve counts as empty, if it serves another.
    pub optional_sources: bool,
    pub dry_run: bool,
}

/// One version of one object.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
pub struct Revision {
    pub uid: Uid,
    pub version: Version,
}

/// What a list says about an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Condition {
    Unmarked,
    Marked(Time),
    /// It has a mark that is not a time.
    Garbled,
    Deleting,
    Undecodable,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Input<K> {
    /// Begin a round, and abandon any that is unfinished.
    Start,
    Object(K, Revision, Condition),
    /// A reference names this object.
    Reference(K),
    /// Every item of the list was given.
    ListEnded,
    /// The list broke off, or has a reference that cannot be read.
    ListFailed,
    /// The server does not serve the list's kind.
    ListUnserved,
    /// A delete may be sent. The references were read `age` ago, and that `took` so long.
    Turn {
        age: Duration,
        took: Duration,
    },
    Answered(Write<K>, Answer),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<K> {
    ListObjects,
    /// List one source of references from the server, never from a cache.
    ListReferences(usize),
    /// Answer with [`Input::Turn`] once a delete could be sent at once.
    AwaitTurn,
    Write(Write<K>),
    /// The round has written nothing, and ends with the last list's error.
    Abort,
    /// What this round did with an object. Each gets exactly one.
    Report(K, Uid, Outcome),
    /// The object is known to be deleted.
    CleanUp(K, Uid),
}

/// A write that must land only on the version that was listed.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Write<K> {
    #[visit(skip)]
    pub key: K,
    pub at: Revision,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Change {
    /// Set the mark to the time at which the write is sent.
    Mark,
    Unmark,
    Delete,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Visit)]
pub enum Answer {
    Done,
    Absent,
    Conflict,
    /// Refused or unanswered: the write may yet land.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq, Visit)]
struct Reading {
    source: usize,
    some_served: bool,
    /// It refreshes the view for a delete whose turn has come.
    again: bool,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
struct Candidate {
    at: Revision,
    #[visit(skip)]
    standing: Standing,
}

/// What the round knows of an object so far.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Standing {
    Unmarked,
    /// The mark is garbled or lies in the future, so it might never grow old.
    BadlyMarked,
    RecentlyMarked,
    Overdue,
    MarkedButReferenced,
    Settled(Reason),
}

impl<K: Clone + Ord> Machine for Collector<K> {
    type Input = Input<K>;
    type Effect = Effect<K>;

    fn handle(&mut self, now: Time, input: Input<K>, effects: &mut Vec<Effect<K>>) {
        match input {
            Input::Start => {
                (self.reading, self.candidates) = (None, BTreeMap::new());
                effects.push(Effect::ListObjects);
            }
            Input::Object(key, at, condition) => {
                let standing = self.judge(now, condition);
                self.candidates.insert(key, Candidate { at, standing });
            }
            Input::Reference(key) => {
                if let Some(candidate) = self.candidates.get_mut(&key) {
                    candidate.standing = candidate.standing.referenced();
                }
            }
            Input::ListEnded => match self.reading.take() {
                Some(reading) => self.read(reading.next(true), effects),
                None => {
                    self.confirm_deletes(effects);
                    self.read(Reading::default(), effects);
                }
            },
            Input::ListUnserved | Input::ListFailed => match self.reading.take() {
                Some(reading) if input == Input::ListUnserved && self.rules.optional_sources => {
                    self.read(reading.next(false), effects);
                }
                reading => self.give_up(reading.unwrap_or_default(), effects),
            },
            Input::Turn { age, took } if age <= took.max(FRESH_FOR) => {
                self.delete_next(effects);
                self.await_turn(effects);
            }
            Input::Turn { .. } => self.read(Reading::AGAIN, effects),
            Input::Answered(write, answer) => self.take_answer(write, answer, effects),
        }
    }
}

impl<K: Clone + Ord> Collector<K> {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            reading: None,
            candidates: BTreeMap::new(),
            unconfirmed: BTreeMap::new(),
        }
    }

    /// A mark's age is taken here, before the references are read: a holder that publishes late
    /// must have the whole timeout to do so.
    fn judge(&self, now: Time, condition: Condition) -> Standing {
        match condition {
            Condition::Unmarked => Standing::Unmarked,
            Condition::Garbled => Standing::BadlyMarked,
            Condition::Marked(at) if at > now => Standing::BadlyMarked,
            Condition::Marked(at) if now.since(at) > self.rules.timeout => Standing::Overdue,
            Condition::Marked(_) => Standing::RecentlyMarked,
            Condition::Deleting => Standing::Settled(Reason::Deleting),
            Condition::Undecodable => Standing::Settled(Reason::Undecodable),
        }
    }

    fn read(&mut self, reading: Reading, effects: &mut Vec<Effect<K>>) {
        if reading.source < self.rules.sources {
            self.reading = Some(reading);
            return effects.push(Effect::ListReferences(reading.source));
        }
        if !reading.some_served {
            return self.give_up(reading, effects);
        }
        let dry_run = self.rules.dry_run;
        let needs_no_turn = |_: &K, it: &mut Candidate| dry_run || it.standing != Standing::Overdue;
        let others = Vec::from_iter(self.candidates.extract_if(.., needs_no_turn));
        // A turn that has come is used first, while the view is fresh.
        if reading.again {
            self.delete_next(effects);
        }
        effects.extend(others.into_iter().map(|(key, it)| self.decide(key, it)));
        self.await_turn(effects);
    }

    fn delete_next(&mut self, effects: &mut Vec<Effect<K>>) {
        effects.extend((self.candidates.pop_first()).map(|(key, it)| self.decide(key, it)));
    }

    fn await_turn(&self, effects: &mut Vec<Effect<K>>) {
        if !self.candidates.is_empty() {
            effects.push(Effect::AwaitTurn);
        }
    }

    fn give_up(&mut self, reading: Reading, effects: &mut Vec<Effect<K>>) {
        let left = std::mem::take(&mut self.candidates).into_iter();
        if reading.again {
            effects.extend(left.map(|(key, it)| Effect::Report(key, it.at.uid, Outcome::Failed)));
        } else {
            effects.push(Effect::Abort);
        }
    }

    /// Settles earlier rounds' unanswered deletes by this round's whole list of the objects.
    fn confirm_deletes(&mut self, effects: &mut Vec<Effect<K>>) {
        let candidates = &self.candidates;
        self.unconfirmed.retain(|key, tried| {
            let survivor = candidates.get(key).filter(|listed| {
                listed.at.uid == tried.uid && listed.standing != Standing::Settled(Reason::Deleting)
            });
            if survivor.is_none() {
                effects.push(Effect::CleanUp(key.clone(), tried.uid.clone()));
            }
            // The delete can still land for as long as its version stands.
            survivor.is_some_and(|listed| listed.at == *tried)
        });
    }

    fn decide(&mut self, key: K, Candidate { at, standing }: Candidate) -> Effect<K> {
        let report = |outcome| Effect::Report(key.clone(), at.uid.clone(), outcome);
        let (change, if_dry) = match standing {
            Standing::Settled(reason) => return report(Outcome::Kept(reason)),
            Standing::RecentlyMarked => return report(Outcome::Kept(Reason::MarkTooYoung)),
            Standing::Unmarked | Standing::BadlyMarked => {
                (Change::Mark, Outcome::Kept(Reason::WouldMark))
            }
            Standing::MarkedButReferenced => (Change::Unmark, Outcome::Kept(Reason::Referenced)),
            Standing::Overdue => (Change::Delete, Outcome::WouldDelete),
        };
        if self.rules.dry_run {
            return report(if_dry);
        }
        if change == Change::Delete {
            self.unconfirmed.insert(key.clone(), at.clone());
        }
        Effect::Write(Write { key, at, change })
    }

    fn take_answer(&mut self, write: Write<K>, answer: Answer, effects: &mut Vec<Effect<K>>) {
        let Write { key, at, change } = write;
        if let (Change::Delete, Answer::Done | Answer::Absent) = (change, answer) {
            self.unconfirmed.remove(&key);
            effects.push(Effect::CleanUp(key.clone(), at.uid.clone()));
        }
        let outcome = match (answer, change) {
            (Answer::Done, Change::Mark) => Outcome::Kept(Reason::Marked),
            (Answer::Done, Change::Unmark) => Outcome::Kept(Reason::Referenced),
            (Answer::Done, Change::Delete) => Outcome::Deleted,
            (Answer::Absent, _) => Outcome::Gone,
            (Answer::Conflict, _) => Outcome::Kept(Reason::Changed),
            (Answer::Failed, _) => Outcome::Failed,
        };
        effects.push(Effect::Report(key, at.uid, outcome));
    }
}

impl Reading {
    const AGAIN: Self = Self {
        source: 0,
        some_served: false,
        again: true,
    };

    fn next(self, served: bool) -> Self {
        Self {
            source: self.source + 1,
            some_served: self.some_served || served,
            ..self
        }
    }
}

impl Standing {
    fn referenced(self) -> Self {
        match self {
            Self::Unmarked => Self::Settled(Reason::Referenced),
            Self::Settled(_) => self,
            Self::BadlyMarked
            | Self::RecentlyMarked
            | Self::Overdue
            | Self::MarkedButReferenced => Self::MarkedButReferenced,
        }
    }
}
