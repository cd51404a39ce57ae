//! Tests that a [`Provider`] has the abilities that it claims.
//!
//! A false claim shows in production only when a reply is lost, and then as a duplicate.
//!
//! ```
//! use tenure::create::memory::Cloud;
//! use tenure::create::{Abilities, Config, contract};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), contract::Violation> {
//! let provider = Cloud::new(Abilities::NONE.with_token().with_tags());
//! contract::check(&provider, "vpc-1".to_owned(), &Config::default()).await?;
//! # Ok(())
//! # }
//! ```

use std::collections::BTreeSet;
use std::fmt;
use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::error::guarded;
use super::machine::reconcile::Removal;
use super::machine::wire::{Identity, Naming, Wire, day};
use super::machine::{Attempt, Stamp};
use super::{Config, Error, ExternalId, Found, Provider, Request, Scope, Secrets, Tags};
use crate::{Clock, Key, Uid};

/// How many of its waits a create is held at.
const HOLDS: u32 = 16;
/// How many grace periods a resource may take to be destroyed.
const DELETE_PATIENCE: u32 = 10;

/// The first clause of the contract that a provider broke.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Violation {
    /// The clause.
    pub clause: Clause,
    /// What was seen.
    pub detail: String,
    /// The test's resources that it could not delete.
    pub leftovers: Vec<ExternalId>,
}

/// A part of the contract.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Clause {
    /// The configuration is valid, and calls succeed.
    Calls,
    /// A read shows a new resource within the grace period.
    Read,
    /// A delete leads to "not found".
    Delete,
    /// A repeated token gives the first ID, and another token gives another.
    Token,
    /// A token is remembered after its resource is deleted.
    TokenAfterDelete,
    /// The ID is the caller's name.
    Name,
    /// A resource has its tags, unaltered, from its first moment, and is listed by them.
    Tags,
    /// Tags can be removed one at a time, and the resource and its other tags stay.
    Untag,
}

/// Creates a few **real resources** with `params`, one at a time unless a claim is false, and
/// deletes them.
///
/// It waits for reads as `config` says: for up to the grace period, every check interval. To catch
/// tags that are added by a second request, it holds Create at each wait while it lists all
/// resources, with an empty filter. It touches only what it made. It cannot show for how long a
/// token is remembered.
pub async fn check<P: Provider>(
    provider: &P,
    params: P::Params,
    config: &Config,
) -> Result<(), Violation> {
    config
        .validate()
        .map_err(|error| broken(Clause::Calls, error.to_string()))?;
    let scope = Scope::new(format!("contract-{:016x}", fastrand::u64(..)), "Contract");
    let wire = Wire {
        style: config.tag_style,
        ..Wire::new(scope, provider.abilities())
    };
    let mut test = Test {
        provider,
        params,
        config,
        wire,
        made: BTreeSet::new(),
    };
    let result = test.run().await;
    let mut leftovers = Vec::new();
    if result.is_err() && provider.abilities().tags {
        // A create that failed may have landed all the same.
        sleep(config.grace).await;
        let tags = test.wire.scope_tags();
        let listed = test.list(&tags).await.unwrap_or_default();
        let ours = listed.into_iter().filter(|found| found.has(&tags));
        test.made.extend(ours.map(|found| found.id));
    }
    for id in test.made.clone() {
        let _ = test.show(&id).await;
        if test.destroy(&id).await.is_err() {
            leftovers.push(id);
        }
    }
    result.map_err(|violation| Violation {
        leftovers,
        ..violation
    })
}

struct Test<'a, P: Provider> {
    provider: &'a P,
    params: P::Params,
    config: &'a Config,
    wire: Wire,
    /// What may still exist.
    made: BTreeSet<ExternalId>,
}

impl<P: Provider> Test<'_, P> {
    async fn run(&mut self) -> Result<(), Violation> {
        let abilities = self.provider.abilities();
        let request = self.request(1);
        let id = match abilities.tags {
            true => self.create_tagged(&request).await?,
            false => self.create(&request).await?,
        };
        self.show(&id).await?;
        if abilities.name {
            let detail = format!("the name was {}, but the ID is {id}", request.name);
            require(id.as_str() == request.name, Clause::Name, detail)?;
            if let Ok(again) = self.create(&request).await {
                require(
                    again == id,
                    Clause::Name,
                    format!("one name made {id} and {again}"),
                )?;
            }
        }
        if abilities.token {
            let again = self.create(&request).await?;
            require(
                again == id,
                Clause::Token,
                format!("one token made {id} and {again}"),
            )?;
        }
        self.destroy(&id).await?;
        if abilities.token
            && let Ok(again) = self.create(&request).await
        {
            let back = self.show(&again).await.is_ok() && self.settled_read(&again).await?;
            let detail = format!("once {id} was deleted, its token made {again}");
            require(again == id && !back, Clause::TokenAfterDelete, detail)?;
            self.made.remove(&id);
        }

        let other = self.create(&self.request(2)).await?;
        let clause = if abilities.name {
            Clause::Name
        } else {
            Clause::Token
        };
        let distinct = other != id || !(abilities.token || abilities.name);
        require(distinct, clause, format!("two attempts both gave {id}"))?;
        self.show(&other).await?;
        if abilities.tags {
            self.untag(&other, Removal::HandOver).await?;
            self.untag(&other, Removal::Retain).await?;
        }
        self.destroy(&other).await
    }

    fn request(&self, attempt: u64) -> Request<P::Params> {
        let stamp = Stamp {
            uid: Uid::from_number(1),
            attempt: Attempt(attempt),
        };
        // As long a name as Kubernetes allows, since some providers cut a tag's value short.
        let key = Key::namespaced("contract", &format!("{:x<253}", "contract.example-"));
        let identity = Identity {
            token: self.wire.scope.token(&stamp),
            name: self.wire.name(&stamp, &Naming::Derived),
            tags: self
                .wire
                .tags(&key, &stamp, Some(day(Clock::system().now()))),
        };
        Request::new(identity, self.params.clone(), Secrets::default())
    }

    async fn create(&mut self, request: &Request<P::Params>) -> Result<ExternalId, Error> {
        let create = async { self.provider.create(request.clone()).await };
        let id = guarded("create", self.config.request_timeout, create).await?;
        self.made.insert(id.clone());
        Ok(id)
    }

    /// Stretches a create out, so that a resource that is tagged later is seen untagged.
    async fn create_tagged(
        &mut self,
        request: &Request<P::Params>,
    ) -> Result<ExternalId, Violation> {
        let (config, provider) = (self.config, self.provider);
        let everything = Tags::new();
        let mut bare = BTreeSet::new();
        let mut note = |listed: Vec<Found<P::Resource>>| {
            let (tagged, others): (Vec<_>, _) = listed
                .into_iter()
                .partition(|found| found.has(&request.tags));
            bare.extend(others.into_iter().map(|found| found.id));
            !tagged.is_empty()
        };
        let held = config.check_interval.saturating_add(config.request_timeout);
        let create = async { provider.create(request.clone()).await };
        let mut create = pin!(guarded("create", held.saturating_mul(HOLDS + 1), create));
        let mut result = None;
        for _ in 0..HOLDS {
            result = create.as_mut().now_or_never();
            if result.is_some() {
                break;
            }
            sleep(config.check_interval).await;
            // An error must not drop the create. The listings below report it.
            note(self.list(&everything).await.unwrap_or_default());
        }
        let id = match result {
            Some(result) => result?,
            None => create.await?,
        };
        self.made.insert(id.clone());

        let shown = self.show(&id).await?.tags;
        for (name, sent) in &request.tags {
            if let Some(value) = shown.get(name).filter(|value| *value != sent) {
                let detail = format!(
                    "the tag {name} of {id} was sent as {sent:?}, and reads {value:?}: try `TagStyle::Portable`"
                );
                return Err(broken(Clause::Tags, detail));
            }
        }
        let mut wait = Wait::new(config.grace, config.check_interval / 2);
        while !note(self.list(&everything).await?) && wait.more().await {}
        let detail = format!("{id} was listed without the tags that it was created with");
        require(!bare.contains(&id), Clause::Tags, detail)?;
        for filter in [self.wire.scope_tags(), request.tags.clone()] {
            let mut wait = self.wait(1);
            let is_it = |found: &Found<_>| found.id == id && found.has(&request.tags);
            while !self.list(&filter).await?.iter().any(is_it) {
                let detail = format!("{id} was not listed by its tags within the grace period");
                require(wait.more().await, Clause::Tags, detail)?;
            }
        }
        let tagged = self.show(&id).await?.has(&request.tags);
        require(
            tagged,
            Clause::Tags,
            format!("a read shows {id} without its tags"),
        )?;
        Ok(id)
    }

    async fn untag(&self, id: &ExternalId, removal: Removal) -> Result<(), Violation> {
        let names = self.wire.tags_to_remove(removal);
        let names = Vec::from_iter(names.iter().map(String::as_str));
        let mut others = self.request(2).tags;
        others.retain(|name, _| !names.contains(&name.as_str()));
        let mut wait = self.wait(2);
        loop {
            let untag = async { self.provider.untag(id, &names).await };
            let result = guarded("untag", self.config.request_timeout, untag).await;
            if let Some(found) = self.read(id).await?
                && !names.iter().any(|name| found.tags.contains_key(*name))
            {
                let detail = format!("{id} lost tags besides {}", names.join(", "));
                return require(found.has(&others), Clause::Untag, detail);
            }
            let detail = format!("{id} was never read without its tags{}", because(result));
            require(wait.more().await, Clause::Untag, detail)?;
        }
    }

    async fn show(&self, id: &ExternalId) -> Result<Found<P::Resource>, Violation> {
        let mut wait = self.wait(1);
        loop {
            if let Some(found) = self.read(id).await? {
                let detail = format!("a read of {id} gave {}", found.id);
                return require(found.id == *id, Clause::Read, detail).map(|()| found);
            }
            let detail = format!("{id} did not show within the grace period");
            require(wait.more().await, Clause::Read, detail)?;
        }
    }

    /// Whether a resource exists, by a read that lag cannot mislead.
    async fn settled_read(&self, id: &ExternalId) -> Result<bool, Error> {
        sleep(self.config.grace).await;
        Ok(self.read(id).await?.is_some())
    }

    async fn destroy(&mut self, id: &ExternalId) -> Result<(), Violation> {
        let mut wait = self.wait(DELETE_PATIENCE);
        loop {
            let delete = async { self.provider.delete(id).await };
            let result = guarded("delete", self.config.request_timeout, delete).await;
            if self.read(id).await?.is_none() && !self.settled_read(id).await? {
                self.made.remove(id);
                return Ok(());
            }
            let detail = format!("{id} is still read after its delete{}", because(result));
            require(wait.more().await, Clause::Delete, detail)?;
        }
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<P::Resource>>, Error> {
        guarded("read", self.config.request_timeout, async {
            self.provider.read(id).await
        })
        .await
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<P::Resource>>, Error> {
        guarded("list", self.config.request_timeout, async {
            self.provider.list(tags).await
        })
        .await
    }

    fn wait(&self, grace_periods: u32) -> Wait {
        Wait::new(
            self.config.grace.saturating_mul(grace_periods),
            self.config.check_interval,
        )
    }
}

struct Wait {
    start: Instant,
    limit: Duration,
    interval: Duration,
    last: bool,
}

impl Wait {
    fn new(limit: Duration, interval: Duration) -> Self {
        Self {
            start: Instant::now(),
            limit,
            interval,
            last: false,
        }
    }

    /// Sleeps until the next look. The last look is one that begins after the limit.
    async fn more(&mut self) -> bool {
        if self.last {
            return false;
        }
        sleep(self.interval).await;
        self.last = self.start.elapsed() >= self.limit;
        true
    }
}

fn because(result: Result<(), Error>) -> String {
    result
        .err()
        .map(|error| format!(": {error}"))
        .unwrap_or_default()
}

fn broken(clause: Clause, detail: String) -> Violation {
    Violation {
        clause,
        detail,
        leftovers: Vec::new(),
    }
}

fn require(holds: bool, clause: Clause, detail: String) -> Result<(), Violation> {
    if holds {
        Ok(())
    } else {
        Err(broken(clause, detail))
    }
}

impl From<Error> for Violation {
    fn from(error: Error) -> Self {
        broken(Clause::Calls, error.to_string())
    }
}

impl std::error::Error for Violation {}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the provider breaks the clause {:?}: {}",
            self.clause, self.detail
        )?;
        self.leftovers
            .iter()
            .try_for_each(|id| write!(f, "; delete {id} by hand"))
    }
}
