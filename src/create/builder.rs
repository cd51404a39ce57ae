use std::collections::BTreeSet;
use std::error::Error as StdError;
use std::sync::{Arc, LazyLock};

use educe::Educe;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use super::creator::{Account, Shared};
use super::machine::wire::{Keys, Wire};
use super::turns::Turns;
use super::{Config, Creator, ExternalId, Policy, Provider, ProviderError, Scope, Secrets};
use crate::ConfigError;
use crate::backend::Api;
use crate::runtime::config::require;

pub(super) type PolicyOf<K> = Box<dyn Fn(&K) -> Policy + Send + Sync>;
pub(super) type BeforeReady<K> = Box<
    dyn Fn(K, ExternalId, Secrets) -> BoxFuture<'static, Result<(), ProviderError>> + Send + Sync,
>;

/// Makes a [`Creator`].
#[must_use]
#[derive(Educe)]
#[educe(Debug(bound(false)))]
pub struct CreatorBuilder<A: Api, P> {
    #[educe(Debug(ignore))]
    api: A,
    #[educe(Debug(ignore))]
    provider: P,
    scope: Scope,
    config: Config,
    domain: String,
    slot: Option<String>,
    beside_slotless: bool,
    needed_by: Vec<String>,
    #[educe(Debug(ignore))]
    policy: Option<PolicyOf<A::Object>>,
    #[educe(Debug(ignore))]
    before_ready: Option<BeforeReady<A::Object>>,
}

impl<A: Api, P: Provider> CreatorBuilder<A, P> {
    pub(super) fn new(api: A, provider: P, scope: Scope) -> Self {
        Self {
            api,
            provider,
            scope,
            config: Config::default(),
            domain: Keys::DOMAIN.into(),
            slot: None,
            beside_slotless: false,
            needed_by: Vec::new(),
            policy: None,
            before_ready: None,
        }
    }

    /// Replaces the default settings.
    pub fn config(mut self, config: Config) -> Self {
        self.config = config;
        self
    }

    /// Gives each object's policy, which must follow from the object alone. The default is
    /// [`Policy::Manage`] for all, or with Crossplane's annotations, what Crossplane's policies say.
    pub fn policy(mut self, policy: impl Fn(&A::Object) -> Policy + Send + Sync + 'static) -> Self {
        self.policy = Some(Box::new(policy));
        self
    }

    /// Puts the finalizer and the annotations under a domain of your own, such as `example.com`,
    /// in place of `tenure.dev`. It must never change.
    pub fn domain(mut self, domain: impl Into<String>) -> Self {
        self.domain = domain.into();
        self
    }

    /// Makes this one of several resources that an object has. Each slot has a record, a finalizer
    /// and tags of its own, and so a [`Collector`](super::Collector) of its own. Its name is at most
    /// 40 lower-case letters, digits and `-`, and must never change.
    pub fn slot(mut self, name: impl Into<String>) -> Self {
        self.slot = Some(name.into());
        self
    }

    /// Lets this slot serve objects that also have a resource from a creator with no slot. Without
    /// it they stop with an error, since their resource might be the very one that this slot is for.
    pub fn beside_slotless(mut self) -> Self {
        self.beside_slotless = true;
        self
    }

    /// Says that another slot's resource needs this one, which is therefore deleted only once that
    /// slot's finalizer has gone.
    pub fn needed_by(mut self, slot: impl Into<String>) -> Self {
        self.needed_by.push(slot.into());
        self
    }

    /// Runs `prepare` for each new resource. It is not reported ready until that has succeeded, so
    /// this is where to store a password in a Secret. It may run more than once.
    ///
    /// The [details](super::Receipt::set_detail) of a create are held in memory, and passed as soon
    /// as the resource is recorded, even while it is pending. They are empty if they were passed
    /// before, or if a crash or a lost reply has destroyed them. So store the ID with them: if
    /// `prepare` gets none and finds none stored for that ID, it should make new ones, or fail.
    pub fn before_ready<F, E>(
        mut self,
        prepare: impl Fn(A::Object, ExternalId, Secrets) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn StdError + Send + Sync>>,
    {
        self.before_ready = Some(Box::new(move |object, id, details| {
            let prepared = prepare(object, id, details);
            Box::pin(async move { prepared.await.map_err(ProviderError::unknown) })
        }));
        self
    }

    /// Checks the settings, and makes the creator.
    pub fn build(self) -> Result<Creator<A, P>, ConfigError> {
        self.validate()?;
        let (config, domain) = (self.config, &self.domain);
        let scope = match &self.slot {
            Some(slot) => self.scope.in_slot(slot),
            None => self.scope,
        };
        let finalizer = |slot: &String| Keys::new(domain, Some(slot)).record;
        let mut keys = Keys::new(domain, self.slot.as_deref());
        keys.slotless_records.retain(|_| !self.beside_slotless);
        let wire = Wire {
            crossplane: config.crossplane,
            keys,
            style: config.tag_style,
            needed_by: self.needed_by.iter().map(finalizer).collect(),
            ..Wire::new(scope, self.provider.abilities())
        };
        let shared = Shared {
            annotation: for_ever(wire.name_annotation()),
            confirm: for_ever(&wire.keys.confirm_absent),
            record: for_ever(&wire.keys.record),
            permits: Semaphore::new(config.concurrency.min(Semaphore::MAX_PERMITS)),
            turns: Turns::new(),
            censuses: Turns::new(),
            api: self.api,
            policy: self.policy,
            before_ready: self.before_ready,
            config,
        };
        let provider = self.provider;
        Ok(Creator {
            shared: Arc::new(shared),
            account: Arc::new(Account { provider, wire }),
        })
    }

    fn validate(&self) -> Result<(), ConfigError> {
        self.config.validate()?;
        self.scope.validate()?;
        let is_label = |text: &str, most| {
            let is_plain = text
                .bytes()
                .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
            is_plain && (1..=most).contains(&text.len()) && text.trim_matches('-') == text
        };
        let is_domain =
            self.domain.len() <= 253 && self.domain.split('.').all(|it| is_label(it, 63));
        require(
            is_domain,
            "domain",
            "must be a lower-case DNS name, such as example.com",
        )?;
        let problem = "must be 1 to 40 lower-case letters, digits and inner hyphens";
        require(self.slot.iter().all(|it| is_label(it, 40)), "slot", problem)?;
        require(
            self.needed_by.iter().all(|it| is_label(it, 40)),
            "needed_by",
            problem,
        )?;
        let needs_itself = self.slot.iter().any(|it| self.needed_by.contains(it));
        require(!needs_itself, "needed_by", "must name another slot")?;
        let problem = "cannot go with Crossplane's annotations, which tell of one resource";
        require(
            self.slot.is_none() || !self.config.crossplane,
            "slot",
            problem,
        )
    }
}

/// A [`Halt`](super::Halt) names annotations as `&'static str`. Each distinct name is kept once.
#[allow(
    clippy::disallowed_types,
    reason = "loom has no lock that can be a static"
)]
fn for_ever(text: &str) -> &'static str {
    static NAMES: LazyLock<std::sync::Mutex<BTreeSet<&str>>> = LazyLock::new(Default::default);
    let mut names = NAMES
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner());
    let name = names
        .get(text)
        .copied()
        .unwrap_or_else(|| text.to_owned().leak());
    names.insert(name);
    name
}
