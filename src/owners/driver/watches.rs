//! One informer for each kind, as one stream.

use std::collections::BTreeSet;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::mpsc;

use crate::backend::{Cluster, Kind, Served};
use crate::informer::{self, Event, Informer, Subscription};
use crate::owners::machine::wire::{self, Snapshot, kind_name};
use crate::owners::requests::Requests;
use crate::{ConfigError, Resource};

/// The most events that are taken from one kind before the others, and the requests, get a turn.
const BATCH: usize = 256;

pub(super) enum News {
    Seen(Snapshot),
    Gone(Snapshot),
    Failed(informer::Error),
}

pub(super) struct Watches {
    watches: Vec<Watch>,
    /// An informer's backoff paces its errors.
    errors: Channel<(Kind, informer::Error)>,
}

type Channel<T> = (mpsc::UnboundedSender<T>, mpsc::UnboundedReceiver<T>);

struct Watch {
    served: Served,
    informer: Informer<Resource>,
    events: Subscription<Resource>,
    /// Its first list has neither arrived nor failed.
    starting: bool,
}

impl Watches {
    pub(super) fn new() -> Self {
        Self {
            watches: Vec::new(),
            errors: mpsc::unbounded_channel(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.watches.len()
    }

    pub(super) fn any_starting(&self) -> bool {
        self.watches.iter().any(|watch| watch.starting)
    }

    pub(super) fn caches(&self) -> Vec<(Served, Informer<Resource>)> {
        let cache = |watch: &Watch| (watch.served.clone(), watch.informer.clone());
        self.watches.iter().map(cache).collect()
    }

    /// Stops the watches of kinds that are no longer covered, and names those kinds.
    pub(super) fn prune(&mut self, requests: &Requests<impl Cluster>) -> BTreeSet<String> {
        let covered: Vec<_> = requests.catalog.covered().collect();
        let stopped: BTreeSet<_> = (self.watches.iter())
            .filter(|watch| !covered.contains(&&watch.served))
            .map(|watch| kind_name(&watch.served.kind))
            .collect();
        // The machine forgets all versions of a kind together, so the others start over too.
        (self.watches).retain(|watch| !stopped.contains(&kind_name(&watch.served.kind)));
        stopped
    }

    /// Watches the covered kinds that are not watched yet.
    pub(super) fn extend(&mut self, requests: &Requests<impl Cluster>) -> Result<(), ConfigError> {
        for served in requests.catalog.covered() {
            if self.watches.iter().any(|watch| watch.served == *served) {
                continue;
            }
            let (kind, errors) = (served.kind.clone(), self.errors.0.clone());
            let informer = Informer::builder(requests.cluster.metadata(served, None))
                .config(requests.config.informer())
                .transform(|object| {
                    wire::trim(object);
                    Ok(())
                })
                .on_error(move |error| drop(errors.send((kind.clone(), error.clone()))))
                .start()?;
            self.watches.push(Watch {
                served: served.clone(),
                events: informer.subscribe(),
                informer,
                starting: true,
            });
        }
        Ok(())
    }

    /// Appends what has arrived. If it gives `false`, the task is woken when there is more.
    pub(super) fn poll(&mut self, context: &mut Context<'_>, news: &mut Vec<News>) -> bool {
        let mut progress = false;
        while let Poll::Ready(Some((kind, error))) = self.errors.1.poll_recv(context) {
            let failed = self.watches.iter_mut().filter(|it| it.served.kind == kind);
            failed.for_each(|watch| watch.starting = false);
            news.push(News::Failed(error));
            progress = true;
        }
        for watch in &mut self.watches {
            let snapshot = |object| Snapshot::new(&watch.served.kind, object);
            for _ in 0..BATCH {
                let Poll::Ready(Some(event)) = watch.events.poll_next_unpin(context) else {
                    break;
                };
                progress = true;
                match event {
                    Event::Added(new) | Event::Updated { new, .. } => {
                        news.push(News::Seen(snapshot(new)));
                    }
                    Event::Deleted { object, .. } => news.push(News::Gone(snapshot(object))),
                    Event::Synced => watch.starting = false,
                }
            }
        }
        progress
    }

    pub(super) async fn shutdown(&self) {
        join_all(self.watches.iter().map(|watch| watch.informer.shutdown())).await;
    }
}
