//! Takes in what the watches and the requests bring back, and reports it.

use std::sync::Arc;

use futures_util::FutureExt;

use super::watches::News;
use super::{DISCOVERY_GAP, Driver};
use crate::backend::{Cluster, Error, ErrorKind};
use crate::informer;
use crate::machine::Time;
use crate::owners::census::Listing;
use crate::owners::machine::wire::{self, Catalog, Real, Snapshot};
use crate::owners::machine::{Census, Input, Lookup, Write};
use crate::owners::requests::{Id, Requests};
use crate::owners::{self, Outcome, Reason, Report};

pub(super) enum Reply {
    /// With the time at which it began.
    Discovered(Result<Catalog, Error>, Time),
    Reread(Write<Real>, Found),
    Found(Lookup<Real>, Found),
    Rediscovered(Lookup<Real>, Result<Catalog, Error>),
    Listed(Census<Real>, Result<Listing, Error>),
    /// With the object whose turn it ends.
    Written(Write<Real>, Option<Id>, Result<(), Error>),
    Warned(Result<(), Error>),
}

type Found = Result<Option<Snapshot>, Error>;

impl<C: Cluster> Driver<C> {
    pub(super) fn on_news(&mut self, news: News) {
        match news {
            News::Seen(object) => {
                let (id, object) = object.into_entry();
                self.changed(&id, &object.payload);
                self.feed(Input::Seen(id, object), None);
            }
            News::Gone(object) => {
                let id = object.id();
                self.changed(&id, &object);
                self.queue.call_off(&id);
                self.feed(Input::Gone(id), None);
            }
            News::Failed(informer::Error::Backend(error)) => {
                self.heed(&error, None);
                self.reporter.error(&error.into());
            }
            News::Failed(informer::Error::Undecodable(object)) => {
                self.reporter.error(&owners::Error::Undecodable(object));
            }
            News::Failed(_) => {}
        }
    }

    fn changed(&mut self, id: &Id, object: &Snapshot) {
        self.pretence.forget(id);
        let defines_kinds = matches!(
            (object.kind.name(), object.kind.api_version()),
            ("CustomResourceDefinition", "apiextensions.k8s.io/v1")
                | ("APIService", "apiregistration.k8s.io/v1")
        );
        if defines_kinds && self.synced {
            self.discovery.at(self.clock.now() + DISCOVERY_GAP);
        }
    }

    pub(super) fn on_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Discovered(catalog, began) => self.on_discovered(catalog, began),
            Reply::Reread(write, found) => self.on_reread(write, found),
            Reply::Found(lookup, found) => self.on_found(lookup, found),
            Reply::Rediscovered(lookup, Ok(catalog)) => {
                self.compare(&catalog);
                let turn = lookup.dependent.clone();
                self.feed(Input::Rediscovered(lookup, catalog.kinds()), Some(turn));
            }
            Reply::Rediscovered(lookup, Err(error)) => self.on_found(lookup, Err(error)),
            Reply::Listed(census, listed) => self.on_listed(census, listed),
            Reply::Written(write, turn, written) => self.on_written(write, turn, written),
            Reply::Warned(Ok(())) => {}
            Reply::Warned(Err(error)) => self.failed(error),
        }
    }

    fn on_found(&mut self, lookup: Lookup<Real>, found: Found) {
        if let Err(error) = &found {
            self.heed(error, Some(&lookup.dependent));
            self.report_once(&lookup.dependent, |object| {
                let references = object.references().iter();
                let asked = references.filter(|owner| owner.uid == lookup.owner.id.uid);
                let mut report = Report::kept(object, Reason::LookupFailed);
                report.owners = asked.cloned().collect();
                report.with_error(error.clone())
            });
        }
        let found = (found.map_err(|error| error.failure()))
            .map(|real| self.pretence.found(&lookup.owner.id, real))
            .map(|owner| owner.map(|it| wire::found::<Real>(&it.resource)));
        let turn = lookup.dependent.clone();
        self.feed(Input::Found(lookup, found), Some(turn));
    }

    fn on_reread(&mut self, write: Write<Real>, found: Found) {
        let turn = write.id.clone();
        let found = found
            .map(|it| it.map(Snapshot::into_entry))
            .map_err(|error| {
                self.heed(&error, Some(&turn));
                self.report_once(&turn, |it| {
                    Report::kept(it, Reason::Busy).with_error(error.clone())
                });
                error.failure()
            });
        self.feed(Input::Reread(write, found), Some(turn));
    }

    fn on_written(&mut self, write: Write<Real>, turn: Option<Id>, written: Result<(), Error>) {
        let mut report = Report::change(&write.object.payload, &write.change);
        match written {
            Ok(()) => self.reporter.report(report),
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {
                tracing::debug!(uid = %report.uid, %error, "the object changed first");
                return self.feed(Input::Refused(write, error.kind()), turn);
            }
            Err(error) => {
                self.heed(&error, turn.as_ref());
                report.outcome = Outcome::Failed;
                self.reporter.report(report.with_error(error));
            }
        }
        if let Some(id) = turn {
            self.queue.done(id, self.clock.now());
        }
    }

    fn on_listed(&mut self, census: Census<Real>, listed: Result<Listing, Error>) {
        let now = self.clock.now();
        self.census.finish(now, listed.as_ref().map(|it| it.took));
        let result = if listed.is_ok() { "ok" } else { "failed" };
        metrics::counter!("tenure_owners_censuses_total", "result" => result).increment(1);
        let listed = match listed {
            Ok(listing) => {
                self.compare(&listing.catalog);
                if listing.paged {
                    self.patience.paged(now, listing.took);
                }
                Ok(self.pretence.listed(listing.objects))
            }
            Err(error) => {
                self.heed(&error, None);
                let owners = census.owners.keys();
                for owner in owners.filter_map(|id| self.machine.graph().get(id)) {
                    let report = Report::kept(&owner.payload, Reason::DependentsUnread);
                    self.reporter.report(report.with_error(error.clone()));
                }
                Err(error.failure())
            }
        };
        self.feed(Input::Listed(census, listed), None);
    }

    /// Notices a change of kinds in a discovery that was run for something else.
    fn compare(&mut self, fresh: &Catalog) {
        if !fresh.is_like(&self.requests.catalog) {
            self.discovery.soon();
        }
    }

    fn on_discovered(&mut self, catalog: Result<Catalog, Error>, began: Time) {
        let now = self.clock.now();
        self.discovery
            .finish(now, catalog.as_ref().map(|_| now.since(began)));
        let catalog = match catalog {
            Ok(catalog) => catalog,
            Err(error) => {
                self.discovery.soon();
                return self.failed(error);
            }
        };
        let known = Arc::clone(&self.requests);
        self.discovery.at(now + known.config.discovery_interval);
        for error in catalog.gaps() {
            self.failed(error.clone());
        }
        for warning in &catalog.ignored.warnings {
            if !known.catalog.ignored.warnings.contains(warning) {
                tracing::warn!("{warning}");
            }
        }
        let (cluster, discovery) = (known.cluster.clone(), catalog.discovery.clone());
        self.kinds_changed = async move { cluster.changed(&discovery).await }.boxed();
        let is_news =
            !std::mem::replace(&mut self.discovered, true) || !catalog.is_like(&known.catalog);
        self.requests = Arc::new(Requests {
            cluster: known.cluster.clone(),
            config: known.config.clone(),
            catalog,
        });
        if is_news {
            self.follow_catalog();
        }
    }

    fn follow_catalog(&mut self) {
        let requests = Arc::clone(&self.requests);
        self.feed(Input::Discovered(Arc::new(requests.catalog.kinds())), None);
        for kind in self.watches.prune(&requests) {
            self.pretence.forget_kind(&kind);
            self.feed(Input::Unwatched(kind.into()), None);
        }
        if let Err(error) = self.watches.extend(&requests) {
            tracing::error!(%error, "a watch could not start");
        }
        self.queue.wake_all();
        tracing::info!(kinds = self.watches.len(), "watching");
        metrics::gauge!("tenure_owners_watched_kinds").set(self.watches.len() as f64);
    }

    /// Reports why an object is unsettled, unless an earlier turn has.
    pub(super) fn report_once(&mut self, id: &Id, report: impl FnOnce(&Snapshot) -> Report) {
        let Some(object) = self.machine.graph().get(id) else {
            return;
        };
        let report = report(&object.payload);
        // The members of a cycle take no turns.
        let Some(said) = self.queue.note(id) else {
            return self.reporter.report(report);
        };
        let references = object.payload.references();
        said.retain(|old| old.owners.iter().all(|owner| references.contains(owner)));
        if (said.iter()).any(|old| (old.reason, &old.owners) == (report.reason, &report.owners)) {
            return;
        }
        said.push(report.clone());
        match report.reason {
            Reason::NotServed => self.discovery.soon(),
            Reason::NamespacedOwner | Reason::OwnerInOtherNamespace
                if !self.requests.config.dry_run =>
            {
                let (requests, report) = (Arc::clone(&self.requests), report.clone());
                let warn = async move { Reply::Warned(requests.warn(&report).await) };
                self.unsent.push_back(warn.boxed());
            }
            _ => {}
        }
        self.reporter.report(report);
    }

    /// A failure that belongs to no object.
    fn failed(&mut self, error: Error) {
        tracing::warn!(%error, "a request failed");
        metrics::counter!("tenure_owners_failed_requests_total").increment(1);
        self.reporter.error(&error.into());
    }

    /// Acts on what a failure says of the server. A `Retry-After` holds up one object alone, since
    /// a single broken kind can send them for ever.
    fn heed(&mut self, error: &Error, turn: Option<&Id>) {
        metrics::counter!("tenure_owners_failed_requests_total").increment(1);
        if let Some(id) = turn {
            let until = error.retry_after().map(|delay| self.clock.now() + delay);
            self.queue.hold(id, until);
        }
        if error.kind() == ErrorKind::NotServed {
            self.discovery.soon();
        }
    }
}
