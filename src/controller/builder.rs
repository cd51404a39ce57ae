use std::collections::BTreeMap;
use std::sync::Arc;

use educe::Educe;

use super::driver::Driver;
use super::endpoint::Endpoint;
use super::{Config, Document, Input, Request};
use crate::ConfigError;
use crate::backend::{Api, Kind};
use crate::machine::Machine;
use crate::runtime::Task;

/// A running machine. It stops when the last clone is dropped.
///
/// If the machine panics, that is logged and treated as a crash: after a backoff, a clone of the
/// machine as it was first given starts again.
#[derive(Clone, Debug)]
pub struct Controller {
    task: Arc<Task>,
}

impl Controller {
    /// Sets a controller up around a machine.
    pub fn builder<M>(machine: M) -> ControllerBuilder<M>
    where
        M: Machine<Input = Input, Effect = Request> + Clone + Send + 'static,
    {
        ControllerBuilder {
            machine,
            config: Config::default(),
            kinds: Vec::new(),
        }
    }

    /// Stops, once the requests that have been sent have ended.
    pub async fn shutdown(&self) {
        self.task.shutdown().await;
    }
}

/// Sets up a [`Controller`].
#[must_use = "call `start`"]
#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub struct ControllerBuilder<M> {
    #[educe(Debug(ignore))]
    machine: M,
    config: Config,
    /// Each with whether it is watched.
    #[educe(Debug(ignore))]
    kinds: Vec<(Kind, Box<dyn Endpoint>, bool)>,
}

impl<M: Machine<Input = Input, Effect = Request> + Clone + Send + 'static> ControllerBuilder<M> {
    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Tells the machine of the objects of a kind, and sends its requests for that kind to `api`.
    pub fn watch(mut self, kind: Kind, api: impl Api<Object = Document>) -> Self {
        self.kinds.push((kind, Box::new(api), true));
        self
    }

    /// Sends the machine's requests for a kind to `api`, without watching it. A request for a kind
    /// with no API is rejected.
    pub fn api(mut self, kind: Kind, api: impl Api<Object = Document>) -> Self {
        self.kinds.push((kind, Box::new(api), false));
        self
    }

    /// Checks the settings, and spawns the controller's tasks on the current tokio runtime.
    pub fn start(self) -> Result<Controller, ConfigError> {
        self.config.validate()?;
        let (mut endpoints, mut informers, mut clock) = (BTreeMap::new(), Vec::new(), None);
        for (kind, endpoint, is_watched) in self.kinds {
            if is_watched {
                clock = Some(endpoint.time());
                informers.push((kind.clone(), endpoint.follow(self.config.informer.clone())?));
            }
            if endpoints.insert(kind.clone(), endpoint).is_some() {
                return Err(ConfigError::new("kind", format!("{kind} is given twice")));
            }
        }
        let no_input = || ConfigError::new("watch", "is missing: the machine would get no input");
        let driver = Driver {
            clock: clock.ok_or_else(no_input)?,
            config: self.config,
            endpoints,
            informers,
        };
        let span = tracing::info_span!("controller", machine = std::any::type_name::<M>());
        let task = Arc::new(Task::spawn(span, |stop| driver.run(self.machine, stop))?);
        Ok(Controller { task })
    }
}
