use std::fmt;
use std::sync::Arc;

use super::callbacks::Callbacks;
use super::driver::Driver;
use super::index::Indexes;
use super::shared::Shared;
use super::{Config, Error, Informer};
use crate::ConfigError;
use crate::backend::Source;
use crate::runtime::Task;

/// Sets up an [`Informer`].
#[must_use = "call `start`"]
pub struct InformerBuilder<S: Source> {
    source: S,
    config: Config,
    callbacks: Callbacks<S::Object>,
}

impl<S: Source> InformerBuilder<S> {
    pub(super) fn new(source: S) -> Self {
        Self {
            source,
            config: Config::default(),
            callbacks: Callbacks::default(),
        }
    }

    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Edits each object once, before anyone sees it, as to drop fields that are not needed.
    /// Several transforms run in the order given.
    ///
    /// If it fails, panics, or changes the key, the UID or the version, the object counts as
    /// [undecodable](Informer::undecodable).
    pub fn transform<F>(mut self, transform: F) -> Self
    where
        F: Fn(&mut S::Object) -> Result<(), Box<dyn std::error::Error + Send + Sync>>,
        F: Send + Sync + 'static,
    {
        self.callbacks.transforms.push(Box::new(transform));
        self
    }

    /// Files each transformed object under the values that `values` gives, for
    /// [`Informer::by_index`]. If it panics, the object counts as
    /// [undecodable](Informer::undecodable).
    pub fn index<F, I>(mut self, name: &str, values: F) -> Self
    where
        F: Fn(&S::Object) -> I + Send + Sync + 'static,
        I: IntoIterator<Item = String>,
    {
        let function = Box::new(move |object: &S::Object| values(object).into_iter().collect());
        self.callbacks.indexes.push((name.to_owned(), function));
        self
    }

    /// Calls `on_error` for each failed request and each undecodable object. They are logged
    /// either way.
    pub fn on_error(mut self, on_error: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.callbacks.on_error = Some(Box::new(on_error));
        self
    }

    /// Checks the settings, and spawns the informer's task on the current tokio runtime.
    pub fn start(self) -> Result<Informer<S::Object>, ConfigError> {
        self.config.validate()?;
        let mut names = Vec::new();
        for (name, _) in &self.callbacks.indexes {
            if names.contains(name) {
                let problem = format!("is given the name {name:?} twice");
                return Err(ConfigError::new("index", problem));
            }
            names.push(name.clone());
        }
        let shared = Arc::new(Shared::new(Indexes::new(names)));
        let span = tracing::info_span!("informer", source = self.source.describe());
        let driver = Driver::new(
            self.source,
            self.config,
            self.callbacks,
            Arc::clone(&shared),
        );
        let task = Arc::new(Task::spawn(span, |stop| driver.run(stop))?);
        Ok(Informer { shared, task })
    }
}

impl<S: Source> fmt::Debug for InformerBuilder<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InformerBuilder")
            .field("source", &self.source.describe())
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
