use std::sync::Arc;
use std::time::Duration;

use super::Verb;
use super::connection::{Chance, Connection, Link, Rule};
use crate::backend::{ErrorKind, Kind};
use crate::sync::Monitor;

/// What happens to one request.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Fault {
    /// It has no effect, and fails with this cause. [`ErrorKind::Expired`] is a 410.
    Reject(ErrorKind),
    /// It has no effect, and fails with [`ErrorKind::Unavailable`] and this `Retry-After`.
    Throttle(Duration),
    /// It has no effect, and fails with [`ErrorKind::Unknown`].
    LoseRequest,
    /// It is carried out, and fails with [`ErrorKind::Unknown`].
    LoseReply,
    /// It fails with [`ErrorKind::Unknown`] at once, and is carried out this much later.
    LandLate(Duration),
    /// It is carried out and answered this much later. A write lands even if its sender is dropped
    /// meanwhile. A delay of zero lets a request pass, so that the next fault hits a later one.
    Delay(Duration),
    /// It is carried out at once, and its reply arrives this much later.
    DelayReply(Duration),
    /// It has no effect, and is never answered.
    Hang,
}

/// The faults of one connection: for all kinds from [`Cluster::faults`](super::Cluster::faults), or
/// for one from [`Api::faults`](super::Api::faults).
#[derive(Clone, Debug)]
pub struct Faults {
    connection: Arc<Monitor<Connection>>,
    kind: Option<Kind>,
}

impl Faults {
    pub(super) fn new(connection: Arc<Monitor<Connection>>, kind: Option<Kind>) -> Self {
        Self { connection, kind }
    }

    /// Aims a fault at the next `count` requests of a verb, after those already aimed at.
    /// `usize::MAX` lasts until [`heal`](Self::heal).
    pub fn inject(&self, verb: Verb, count: usize, fault: Fault) {
        if count > 0 {
            self.change(|link| link.rules.push(Rule { verb, count, fault }));
        }
    }

    /// Gives each request a random fault with this probability, and cuts a watch before each of its
    /// changes with the same. No fault delays by more than `longest`, and none hangs.
    pub fn randomize(&self, seed: u64, probability: f64, longest: Duration) {
        self.change(|link| link.chance = Some(Chance::new(seed, probability, longest)));
    }

    /// Makes every request take this long: half on its way, and half on the way back.
    pub fn set_latency(&self, latency: Duration) {
        self.change(|link| link.latency = latency);
    }

    /// Holds back all that watches send, open ones included, until it is this old.
    /// `Duration::MAX` is a connection that has silently died.
    pub fn set_watch_lag(&self, lag: Duration) {
        self.change(|link| link.watch_lag = lag);
    }

    /// Ends the open watches with an error. What they held back is not sent.
    pub fn cut_watches(&self) {
        self.change(|link| link.cuts += 1);
    }

    /// Cuts the watches, and refuses every request as [`ErrorKind::Unavailable`] until
    /// [`heal`](Self::heal).
    pub fn disconnect(&self) {
        self.change(|link| {
            link.cuts += 1;
            link.disconnected = true;
        });
    }

    /// Ends all faults: those of this kind, or those of the connection and each of its kinds.
    /// Writes that are on their way still land.
    pub fn heal(&self) {
        match self.kind {
            Some(_) => self.change(Link::heal),
            None => self.connection.update(Connection::heal),
        }
    }

    fn change(&self, change: impl FnOnce(&mut Link)) {
        (self.connection).update(|connection| change(connection.link(self.kind.as_ref())));
    }
}
