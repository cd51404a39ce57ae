use std::sync::Arc;

use educe::Educe;

use super::driver::Driver;
use super::status::{Reporter, Status};
use super::{Config, Error, Report};
use crate::ConfigError;
use crate::backend::Cluster;
use crate::runtime::Task;

/// Deletes each object whose owners are all gone, in every kind that a cluster serves.
///
/// It runs until [`shutdown`](Self::shutdown), or until its last clone is dropped. Any number may
/// run on one cluster.
#[derive(Clone, Debug)]
#[must_use = "a collector stops when it is dropped"]
pub struct Collector {
    status: Status,
    task: Arc<Task>,
}

impl Collector {
    /// Starts a collector with the default settings, on the current tokio runtime.
    pub fn start(cluster: impl Cluster) -> Result<Self, ConfigError> {
        Self::builder(cluster).start()
    }

    /// Starts to set up a collector.
    pub fn builder<C: Cluster>(cluster: C) -> CollectorBuilder<C> {
        CollectorBuilder {
            cluster,
            config: Config::default(),
            reporter: Reporter::default(),
        }
    }

    /// Waits until collection has begun: discovery has answered, and the first list of each kind
    /// has arrived or failed.
    ///
    /// Discovery is retried for ever. To give up, put a timeout around this and then ask
    /// [`last_error`](Self::last_error) for the cause.
    pub async fn wait_for_sync(&self) -> Result<(), Error> {
        self.status.wait_for_sync().await
    }

    /// The newest error that was given to [`CollectorBuilder::on_error`], however long ago.
    pub fn last_error(&self) -> Option<Error> {
        self.status.last_error()
    }

    /// Waits for the writes in flight, and stops. Nothing is lost: the next collector takes up
    /// whatever is left.
    pub async fn shutdown(&self) {
        self.task.shutdown().await;
    }
}

/// Sets up a [`Collector`].
#[derive(Educe)]
#[educe(Debug(bound(false)))]
#[must_use = "call `start`"]
pub struct CollectorBuilder<C> {
    #[educe(Debug(ignore))]
    cluster: C,
    config: Config,
    #[educe(Debug(ignore))]
    reporter: Reporter,
}

impl<C: Cluster> CollectorBuilder<C> {
    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Calls `on_report` for each write, and for each reference that cannot be resolved. They are
    /// logged either way. It runs in the collector's task, so it should not block.
    pub fn on_report(mut self, on_report: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.reporter.on_report = Some(Box::new(on_report));
        self
    }

    /// Calls `on_error` for each failure that is about no one object, such as a kind that cannot
    /// be watched. They are logged either way.
    pub fn on_error(mut self, on_error: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.reporter.on_error = Some(Box::new(on_error));
        self
    }

    /// Checks the settings, and spawns the collector's task on the current tokio runtime.
    pub fn start(mut self) -> Result<Collector, ConfigError> {
        self.config.validate()?;
        self.reporter.dry_run = self.config.dry_run;
        let status = self.reporter.status.clone();
        let driver = Driver::new(self.cluster, self.config, self.reporter);
        let task = Task::spawn(tracing::info_span!("owners"), |stop| driver.run(stop))?;
        let task = Arc::new(task);
        Ok(Collector { status, task })
    }
}
