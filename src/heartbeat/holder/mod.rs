pub(super) mod claims;
mod driver;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use self::claims::{Claim, Claims};
use self::driver::Driver;
use super::record::{self, Identity};
use super::{Config, Error};
use crate::backend::Api;
use crate::informer::Informer;
use crate::runtime::Task;
use crate::{ConfigError, Key, Object, OwnerReference, Uid};

type Template<T> = Box<dyn Fn(&Key) -> T + Send + Sync>;

/// Keeps shared objects of type `T` in existence for as long as this process has guards on them.
///
/// Clones share one background task, which runs until every clone and every guard is dropped.
pub struct Holder<T> {
    name: Key,
    claims: Arc<Claims<Arc<T>>>,
    task: Arc<Task>,
    patience: Duration,
}

/// While this lives, its object exists with [this UID](Self::uid). Dropping it releases.
#[must_use = "the object may be collected once the guard is dropped"]
pub struct Guard<T> {
    object: Arc<T>,
    // Dropped before the task, which must still be there to send the release.
    claim: Claim<Arc<T>>,
    _task: Arc<Task>,
}

/// Makes a [`Holder`].
#[must_use]
pub struct HolderBuilder<O: Api, R: Api> {
    identity: Identity,
    config: Config,
    objects: O,
    references: R,
    new_object: Template<O::Object>,
    new_reference: Template<R::Object>,
}

impl<T: Object> Holder<T> {
    /// A holder of `objects`, which publishes one of `references` for each key that it holds.
    ///
    /// Only one live process may use a `name`; that of its Pod does well. The references are put in
    /// the name's namespace, and nobody else may delete them.
    ///
    /// `new_object` and `new_reference` get the object's key, and make what is created for it. The
    /// holder sets the name and the namespace of both, and what marks a reference as its own.
    pub fn builder<O: Api<Object = T>, R: Api>(
        name: Key,
        objects: O,
        new_object: impl Fn(&Key) -> T + Send + Sync + 'static,
        references: R,
        new_reference: impl Fn(&Key) -> R::Object + Send + Sync + 'static,
    ) -> HolderBuilder<O, R> {
        HolderBuilder {
            identity: Identity { name, owner: None },
            config: Config::default(),
            objects,
            references,
            new_object: Box::new(new_object),
            new_reference: Box::new(new_reference),
        }
    }

    /// Waits until the object with this key exists and is safe from collectors, creating it if need
    /// be. A key that is held already costs no request.
    ///
    /// It is safe to cancel anywhere, so put a timeout around it to bound the wait.
    ///
    /// # Errors
    ///
    /// Outages and lost replies are retried for as long as the caller waits. What a retry cannot
    /// mend is returned: a 403, a kind that is not served, an invalid object, a template's panic,
    /// or a shutdown.
    pub async fn acquire(&self, key: Key) -> Result<Guard<T>, Error> {
        record::check_key(&key)?;
        let claim = self.claims.claim(key)?;
        Ok(Guard {
            object: claim.granted().await?,
            claim,
            _task: Arc::clone(&self.task),
        })
    }

    /// Fails waiting and later acquires, and waits for the releases under way, for at most the
    /// request timeout.
    ///
    /// A guard that is still alive stays good, and releases when it is dropped. Drop the guards
    /// first if the process is about to exit.
    pub async fn shutdown(&self) {
        if self.claims.close() == 0 {
            self.task.shutdown().await;
        } else if (tokio::time::timeout(self.patience, self.claims.settled()).await).is_err() {
            tracing::warn!(holder = %self.name, "releases are still under way");
        }
    }
}

impl<O, R> HolderBuilder<O, R>
where
    O: Api<Object: Serialize + DeserializeOwned>,
    R: Api<Object: Serialize + DeserializeOwned>,
{
    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Makes the references go with `owner`, usually this process's Pod. Without one, those of a
    /// holder that never returns stay, and keep their objects.
    pub fn owner(mut self, owner: OwnerReference) -> Self {
        self.identity.owner = Some(owner);
        self
    }

    /// Starts the holder. It removes what references an earlier process of its name left.
    ///
    /// # Errors
    ///
    /// A setting, the name or the owner is invalid, or there is no tokio runtime.
    pub fn start(self) -> Result<Holder<O::Object>, ConfigError> {
        self.config.validate()?;
        self.identity.validate()?;
        let cache = crate::informer::Config::default()
            .with_page_size(self.config.page_size)
            .with_request_timeout(self.config.request_timeout)
            .with_backoff(self.config.backoff);
        let cache = Informer::builder(self.references.clone())
            .config(cache)
            .start()?;
        let (name, claims) = (self.identity.name.clone(), Claims::new());
        let patience = self.config.request_timeout;
        let span = tracing::info_span!("holder", %name, kind = self.objects.describe());
        let driver = Driver {
            permits: Semaphore::new(self.config.concurrency.min(Semaphore::MAX_PERMITS)),
            identity: self.identity,
            config: self.config,
            objects: self.objects,
            references: self.references,
            new_object: self.new_object,
            new_reference: self.new_reference,
            claims: Arc::clone(&claims),
        };
        let task = Task::spawn(span, |stop| async move {
            driver.run(cache.subscribe(), stop).await;
            cache.shutdown().await;
        })?;
        Ok(Holder {
            name,
            claims,
            task: Arc::new(task),
            patience,
        })
    }
}

impl<T: Object> Guard<T> {
    /// The object's key.
    pub fn key(&self) -> &Key {
        self.claim.key()
    }

    /// The object's UID, which every holder of the key sees alike.
    pub fn uid(&self) -> Uid {
        self.object.uid()
    }

    /// The object as this process first read it. Its mark, if it shows one, has been cleared since.
    pub fn object(&self) -> &Arc<T> {
        &self.object
    }
}

impl<T> Clone for Holder<T> {
    fn clone(&self) -> Self {
        Self {
            name: self.name.clone(),
            claims: Arc::clone(&self.claims),
            task: Arc::clone(&self.task),
            patience: self.patience,
        }
    }
}

impl<T> fmt::Debug for Holder<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Holder").field("name", &self.name)).finish_non_exhaustive()
    }
}

impl<T: Object> fmt::Debug for Guard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("key", self.key())
            .field("uid", &self.uid())
            .finish()
    }
}

impl<O: Api, R: Api> fmt::Debug for HolderBuilder<O, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HolderBuilder")
            .field("name", &self.identity.name)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}
