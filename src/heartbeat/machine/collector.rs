//! The collector: list the objects, then list the references, and only then write.
//!
//! Both lists come from the server, in that order, so the read of the references always begins
//! after every marked version was seen. Nothing that a later round needs is kept here: progress
//! lives in the marks.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::backend::Preconditions;
use crate::heartbeat::{Outcome, Reason};
use crate::machine::{Machine, Time, Visit, Visitor};
use crate::{Uid, Version};

/// One replica's rounds, over objects with keys `K`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Collector<K> {
    rules: Rules,
    /// How many lists this round has read whole: the objects' first, then one for each source.
    lists_read: usize,
    candidates: BTreeMap<K, Candidate>,
    /// Deletes that were sent and are not known to have landed. Their clean-up is still owed.
    unconfirmed: BTreeMap<K, Revision>,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Rules {
    pub timeout: Duration,
    /// How many collections hold references.
    pub sources: usize,
    pub dry_run: bool,
}

/// One version of one object.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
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
    Answered(Write<K>, Answer),
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Effect<K> {
    ListObjects,
    /// List one source of references from the server, never from a cache.
    ListReferences(usize),
    Write(Write<K>),
    /// What this round did with an object. Each gets exactly one.
    Report(K, Uid, Outcome),
    /// The object is known to be deleted.
    CleanUp(K, Uid),
}

/// A write that must land only on the version that was listed.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub struct Write<K> {
    pub key: K,
    pub at: Revision,
    pub change: Change,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Change {
    /// Set the mark to the time at which the write is sent.
    Mark,
    Unmark,
    Delete,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Answer {
    Done,
    Absent,
    Conflict,
    /// Refused or unanswered: the write may yet land.
    Failed,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Candidate {
    at: Revision,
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

impl Revision {
    pub fn unchanged(&self) -> Preconditions {
        Preconditions::new(self.uid.clone(), self.version.clone())
    }
}

impl<K: Clone + Ord> Machine for Collector<K> {
    type Input = Input<K>;
    type Effect = Effect<K>;

    fn handle(&mut self, now: Time, input: Input<K>, effects: &mut Vec<Effect<K>>) {
        match input {
            Input::Start => {
                self.end_round();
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
            Input::ListEnded => self.next_list(effects),
            Input::ListFailed => drop(self.end_round()),
            Input::Answered(write, answer) => self.take_answer(write, answer, effects),
        }
    }
}

impl<K: Clone + Ord> Collector<K> {
    pub fn new(rules: Rules) -> Self {
        Self {
            rules,
            lists_read: 0,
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

    fn next_list(&mut self, effects: &mut Vec<Effect<K>>) {
        self.confirm_deletes(effects);
        if self.lists_read < self.rules.sources {
            effects.push(Effect::ListReferences(self.lists_read));
            self.lists_read += 1;
            return;
        }
        for (key, candidate) in self.end_round() {
            effects.push(self.decide(key, candidate));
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

    fn end_round(&mut self) -> BTreeMap<K, Candidate> {
        self.lists_read = 0;
        std::mem::take(&mut self.candidates)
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

impl Visit for Revision {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.uid.visit(visitor);
        self.version.visit(visitor);
    }
}

impl<K> Visit for Collector<K> {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        for candidate in self.candidates.values_mut() {
            candidate.at.visit(visitor);
        }
        self.unconfirmed.visit(visitor);
    }
}
