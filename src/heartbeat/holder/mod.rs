pub(super) mod claims;
mod driver;
mod template;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use educe::Educe;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use self::claims::{Claim, Claims, Pulse};
use self::driver::Driver;
use self::template::Template;
use super::config::is_dns_subdomain;
use super::machine::wire::Identity;
use super::{Config, Error, Health};
use crate::backend::Api;
use crate::informer::Informer;
use crate::runtime::Task;
use crate::runtime::config::require;
use crate::{ConfigError, Key, Object, OwnerReference, Uid};

/// Keeps shared objects of type `T` in existence for as long as this process has guards on them.
///
/// Clones share one background task, which runs until every clone and every guard is dropped.
#[derive(Educe)]
#[educe(Clone(bound(false)), Debug(bound(false)))]
pub struct Holder<T> {
    name: Key,
    #[educe(Debug(ignore))]
    claims: Arc<Claims<Arc<T>>>,
    #[educe(Debug(ignore))]
    task: Arc<Task>,
    patience: Duration,
}

/// While this lives, no collector deletes its object. Dropping it releases.
///
/// A person still can, and can delete the holder's reference. The holder then makes both again,
/// and the guard's [`health`](Self::health) tells what it could not save.
#[must_use = "the object may be collected once the guard is dropped"]
pub struct Guard<T> {
    object: Arc<T>,
    pulse: Pulse,
    // Dropped before the task, which must still be there to send the release.
    claim: Claim<Arc<T>>,
    _task: Arc<Task>,
}

/// Makes a [`Holder`].
#[must_use]
#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub struct HolderBuilder<O: Api, R: Api> {
    name: Key,
    owner: Option<OwnerReference>,
    config: Config,
    #[educe(Debug(ignore))]
    objects: (O, Template<O::Object>),
    #[educe(Debug(ignore))]
    references: (R, Template<R::Object>),
}

impl<T: Object> Holder<T> {
    /// A holder of `objects`, which publishes one of `references` for each key that it holds.
    ///
    /// Only one live process may use a `name`; that of its Pod does well. The references are put in
    /// the name's namespace or, if it has none, in the one that `references` is limited to.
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
            name,
            owner: None,
            config: Config::default(),
            objects: (objects, Box::new(new_object)),
            references: (references, Box::new(new_reference)),
        }
    }

    /// Waits until the object with this key exists and is safe from collectors, creating it if need
    /// be. A key that is held already costs one read, which callers who wait together share.
    ///
    /// It is safe to cancel anywhere, so put a timeout around it to bound the wait.
    ///
    /// # Errors
    ///
    /// Outages and lost replies are retried for as long as the caller waits. What a retry cannot
    /// mend is returned: a 403, a kind that is not served, an invalid object, a template's panic,
    /// or a shutdown.
    pub async fn acquire(&self, key: Key) -> Result<Guard<T>, Error> {
        // No collector could read such a key back from a reference.
        let is_malformed = |part: &str| part.is_empty() || part.contains('/');
        if key.namespace().is_some_and(is_malformed) || is_malformed(key.name()) {
            return Err(Error::unusable(&key, "a name is empty or has a slash"));
        }
        let claim = self.claims.claim(key)?;
        let (object, pulse) = claim.granted().await?;
        Ok(Guard {
            object,
            pulse,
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
        self.owner = Some(owner);
        self
    }

    /// Starts the holder. It removes what references an earlier process of its name left.
    ///
    /// # Errors
    ///
    /// A setting, the name or the owner is invalid, or there is no tokio runtime.
    pub fn start(self) -> Result<Holder<O::Object>, ConfigError> {
        self.config.validate()?;
        let (name, (objects, new_object)) = (self.name, self.objects);
        let (references, new_reference) = self.references;
        let rule =
            "must be at most 253 lower-case letters, digits, `-` and `.`, as a Pod's name is";
        require(is_dns_subdomain(name.name()), "name", rule)?;
        let has_uid = |owner: &OwnerReference| !owner.uid.is_empty();
        require(self.owner.iter().all(has_uid), "owner", "must have a UID")?;
        let watched = references.only_namespace();
        if watched
            .zip(name.namespace())
            .is_some_and(|(watched, own)| watched != own)
        {
            tracing::warn!(%name, watched, "the holder does not watch the namespace of its references");
        }
        let identity = Identity::new(&name, watched, self.owner, &self.config.annotation);
        let cache = Informer::builder(references.clone())
            .config(self.config.informer())
            .start()?;
        let (claims, patience) = (Claims::new(), self.config.request_timeout);
        let span = tracing::info_span!("holder", %name, kind = objects.describe());
        let driver = Driver {
            permits: Semaphore::new(self.config.concurrency.min(Semaphore::MAX_PERMITS)),
            identity,
            config: self.config,
            objects,
            references,
            new_object,
            new_reference,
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

    /// The object as it was read for this guard. Its mark, if it shows one, has been cleared since.
    pub fn object(&self) -> &Arc<T> {
        &self.object
    }

    /// What the holder last learned. It looks at every acquire of the key, at each
    /// [check](Config::with_check_interval), and when it sees that its reference has gone.
    pub fn health(&self) -> Health {
        self.pulse.read(|health| *health)
    }

    /// Waits until the health is other than `known`, and returns it. It is safe to cancel.
    pub async fn health_changed(&self, known: Health) -> Health {
        (self
            .pulse
            .wait(|health| (*health != known).then_some(*health)))
        .await
    }
}

impl<T: Object> fmt::Debug for Guard<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("key", self.key())
            .field("uid", &self.uid())
            .field("health", &self.health())
            .finish()
    }
}
