//! One client's faults and counts.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use super::Fault;
use crate::backend::{ErrorKind, Kind};

/// What a request does.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Verb {
    /// Reads one object.
    Get,
    /// Reads one page of a list.
    List,
    /// Opens a watch or a streaming list.
    Watch,
    /// Creates an object.
    Create,
    /// Patches an object or its status.
    Patch,
    /// Deletes an object.
    Delete,
    /// Starts a lease in a [`KvStore`](super::KvStore).
    Grant,
    /// Renews a lease.
    Renew,
    /// Ends a lease.
    Revoke,
}

impl Verb {
    pub(super) fn is_write(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How many requests were sent, whatever became of them.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Requests(BTreeMap<Verb, u64>);

impl Requests {
    /// The requests of one verb.
    pub fn count(&self, verb: Verb) -> u64 {
        self.0.get(&verb).copied().unwrap_or(0)
    }

    /// All but the gets, lists and watches.
    pub fn writes(&self) -> u64 {
        let writes = self.0.iter().filter(|(verb, _)| verb.is_write());
        writes.map(|(_, count)| count).sum()
    }

    /// All requests.
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

#[derive(Debug, Default)]
pub(super) struct Connection {
    whole: Link,
    kinds: BTreeMap<Kind, Link>,
}

/// The state of a whole connection, or of one kind on it.
#[derive(Debug, Default)]
pub(super) struct Link {
    pub(super) rules: Vec<Rule>,
    pub(super) chance: Option<Chance>,
    pub(super) latency: Duration,
    pub(super) watch_lag: Duration,
    pub(super) disconnected: bool,
    pub(super) cuts: u64,
    requests: Requests,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub(super) verb: Verb,
    pub(super) count: usize,
    pub(super) fault: Fault,
}

#[derive(Debug)]
pub(super) struct Chance {
    random: fastrand::Rng,
    probability: f64,
    longest: Duration,
}

/// What a connection does to the watches of a kind.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Weather {
    pub(super) lag: Duration,
    /// A watch is cut when this changes.
    pub(super) cuts: u64,
    pub(super) disconnected: bool,
}

impl Connection {
    pub(super) fn link(&mut self, kind: Option<&Kind>) -> &mut Link {
        match kind {
            Some(kind) => self.kinds.entry(kind.clone()).or_default(),
            None => &mut self.whole,
        }
    }

    /// The kind's own link comes first, so that its faults do.
    fn links(&mut self, kind: &Kind) -> [&mut Link; 2] {
        [self.kinds.entry(kind.clone()).or_default(), &mut self.whole]
    }

    pub(super) fn requests(&self, kind: Option<&Kind>) -> Requests {
        let link = kind.map_or(Some(&self.whole), |kind| self.kinds.get(kind));
        link.map(|link| link.requests.clone()).unwrap_or_default()
    }

    /// Counts a request, and gives its latency and its fault.
    pub(super) fn admit(&mut self, kind: &Kind, verb: Verb) -> (Duration, Option<Fault>) {
        let mut links = self.links(kind);
        for link in &mut links {
            *link.requests.0.entry(verb).or_default() += 1;
        }
        let latency = links[0].latency.saturating_add(links[1].latency);
        if links.iter().any(|link| link.disconnected) {
            return (latency, Some(Fault::Reject(ErrorKind::Unavailable)));
        }
        let aimed = links.iter_mut().find_map(|link| link.take_rule(verb));
        let drawn = || (links.iter_mut()).find_map(|link| link.chance.as_mut()?.draw(verb));
        (latency, aimed.or_else(drawn))
    }

    pub(super) fn weather(&self, kind: &Kind) -> Weather {
        let links = || self.kinds.get(kind).into_iter().chain([&self.whole]);
        Weather {
            lag: links().fold(Duration::ZERO, |lag, link| {
                lag.saturating_add(link.watch_lag)
            }),
            cuts: links().map(|link| link.cuts).sum(),
            disconnected: links().any(|link| link.disconnected),
        }
    }

    pub(super) fn cuts_by_chance(&mut self, kind: &Kind) -> bool {
        (self.links(kind).into_iter()).any(|link| link.chance.as_mut().is_some_and(Chance::strikes))
    }

    pub(super) fn heal(&mut self) {
        self.whole.heal();
        self.kinds.values_mut().for_each(Link::heal);
    }
}

impl Link {
    pub(super) fn heal(&mut self) {
        *self = Self {
            cuts: self.cuts,
            requests: std::mem::take(&mut self.requests),
            ..Self::default()
        };
    }

    fn take_rule(&mut self, verb: Verb) -> Option<Fault> {
        let index = self.rules.iter().position(|rule| rule.verb == verb)?;
        let rule = &mut self.rules[index];
        rule.count -= 1;
        Some(match rule.count {
            0 => self.rules.remove(index).fault,
            _ => rule.fault,
        })
    }
}

impl Chance {
    pub(super) fn new(seed: u64, probability: f64, longest: Duration) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            probability,
            longest,
        }
    }

    fn strikes(&mut self) -> bool {
        self.random.f64() < self.probability
    }

    fn draw(&mut self, verb: Verb) -> Option<Fault> {
        if !self.strikes() {
            return None;
        }
        let delay = self.longest / 1000 * self.random.u32(..=1000);
        let own = match verb {
            Verb::List | Verb::Watch => Fault::Reject(ErrorKind::Expired),
            Verb::Get => Fault::LoseReply,
            _ => Fault::LandLate(delay),
        };
        self.random.choice([
            own,
            Fault::Reject(ErrorKind::Unavailable),
            Fault::Throttle(delay),
            Fault::LoseRequest,
            Fault::LoseReply,
            Fault::Delay(delay),
            Fault::DelayReply(delay),
        ])
    }
}
