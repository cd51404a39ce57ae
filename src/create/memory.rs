//! A provider in this process, with lag and faults on demand, for testing a controller.
//!
//! Its delays follow tokio's clock, so they cost no time when that is paused.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::{Abilities, ExternalId, Found, Provider, ProviderError, Request, Tags, scope};
use crate::backend::memory::Fault;
use crate::sync::Mutex;

/// A method of [`Provider`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Call {
    /// [`Provider::create`].
    Create,
    /// [`Provider::read`].
    Read,
    /// [`Provider::delete`].
    Delete,
    /// [`Provider::list`].
    List,
    /// [`Provider::untag`].
    Untag,
}

/// A provider whose resources are their parameters. Clones share everything.
///
/// It has just the abilities that it is given: without a token, say, a replay creates again.
#[derive(Clone, Debug)]
pub struct Cloud<P = String> {
    abilities: Abilities,
    account: Arc<Mutex<Account<P>>>,
}

#[derive(Debug)]
struct Account<P> {
    /// Every resource that was ever made, in order, since a lagging read shows the dead.
    lives: Vec<Life<P>>,
    by_id: HashMap<ExternalId, Vec<usize>>,
    by_uid: HashMap<String, Vec<usize>>,
    by_token: HashMap<String, usize>,
    lag: Duration,
    faults: HashMap<Call, VecDeque<(usize, Fault)>>,
    calls: HashMap<Call, usize>,
}

#[derive(Debug)]
struct Life<P> {
    found: Found<P>,
    created: Instant,
    untagged: Vec<(String, Instant)>,
    deleted: Option<Instant>,
}

impl<P: Clone + PartialEq + Send + 'static> Cloud<P> {
    /// A provider with no resources, lag or faults.
    pub fn new(abilities: Abilities) -> Self {
        let account = Account {
            lives: Vec::new(),
            by_id: HashMap::new(),
            by_uid: HashMap::new(),
            by_token: HashMap::new(),
            lag: Duration::ZERO,
            faults: HashMap::new(),
            calls: HashMap::new(),
        };
        Self {
            abilities,
            account: Arc::new(Mutex::new(account)),
        }
    }

    /// Makes reads show the state of this long ago. Delete and Untag do not find a resource that
    /// reads do not yet show. Raising the lag makes reads go back in time.
    pub fn set_lag(&self, lag: Duration) {
        self.account.lock().lag = lag;
    }

    /// Aims a fault at the next `count` calls, after those already aimed at. [`Fault::Reject`] on
    /// [`Call::Delete`] is a delete that is refused, as for a dependency.
    pub fn inject(&self, call: Call, count: usize, fault: Fault) {
        if count > 0 {
            self.account
                .lock()
                .faults
                .entry(call)
                .or_default()
                .push_back((count, fault));
        }
    }

    /// Ends the faults and the lag. Calls that are on their way still land.
    pub fn heal(&self) {
        let mut account = self.account.lock();
        account.faults.clear();
        account.lag = Duration::ZERO;
    }

    /// The resources that really exist, oldest first.
    pub fn resources(&self) -> Vec<Found<P>> {
        let account = self.account.lock();
        account
            .lives
            .iter()
            .filter_map(|life| life.seen(Duration::ZERO))
            .collect()
    }

    /// How many times a method has been called.
    pub fn calls(&self, call: Call) -> usize {
        self.account.lock().calls.get(&call).copied().unwrap_or(0)
    }

    /// Creates a resource from outside.
    pub fn insert(&self, tags: Tags, params: P) -> ExternalId {
        self.account.lock().add(None, tags, params)
    }

    /// Deletes a resource from outside, and tells whether it existed.
    pub fn remove(&self, id: &ExternalId) -> bool {
        let mut account = self.account.lock();
        let life = account.live(id, Duration::ZERO);
        life.map(|life| life.deleted = Some(Instant::now()))
            .is_some()
    }

    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        act: impl FnOnce(&mut Account<P>) -> Result<T, ProviderError> + Send + 'static,
    ) -> Result<T, ProviderError> {
        let fault = self.account.lock().next_fault(call);
        let account = Arc::clone(&self.account);
        let act = move || act(&mut account.lock());
        let lost = || Err(ProviderError::unknown("the connection was lost"));
        match fault {
            None => act(),
            Some(Fault::Reject(kind)) => Err(ProviderError::rejected(format!("refused: {kind:?}"))),
            Some(Fault::Throttle(delay)) => {
                Err(ProviderError::rejected("throttled").with_retry_after(delay))
            }
            Some(Fault::LoseRequest) => lost(),
            Some(Fault::LoseReply) => {
                drop(act());
                lost()
            }
            Some(Fault::LandLate(delay)) => {
                drop(later(delay, act));
                lost()
            }
            Some(Fault::Delay(delay)) => later(delay, act).await?,
            Some(Fault::DelayReply(delay)) => {
                let result = act();
                sleep(delay).await;
                result
            }
            Some(Fault::Hang) => std::future::pending().await,
        }
    }
}

/// Runs in a task of its own, so that it lands even if its sender is dropped.
fn later<T: Send + 'static>(
    delay: Duration,
    act: impl FnOnce() -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    let due = sleep(delay);
    tokio::spawn(async move {
        due.await;
        act()
    })
}

impl<P> Provider for Cloud<P>
where
    P: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Params = P;
    type Resource = P;

    fn abilities(&self) -> Abilities {
        self.abilities
    }

    async fn create(&self, request: Request<P>) -> Result<ExternalId, ProviderError> {
        let abilities = self.abilities;
        self.call(Call::Create, move |account| {
            account.create(abilities, request)
        })
        .await
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<P>>, ProviderError> {
        let id = id.clone();
        self.call(Call::Read, move |account| {
            Ok(account.seen(account.by_id.get(&id)).next())
        })
        .await
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        let id = id.clone();
        let delete = move |account: &mut Account<P>| {
            if let Some(life) = account.live(&id, account.lag) {
                life.deleted = Some(Instant::now());
            }
            Ok(())
        };
        self.call(Call::Delete, delete).await
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<P>>, ProviderError> {
        let tags = tags.clone();
        let list = move |account: &mut Account<P>| {
            let mut listed: Vec<_> = match tags.get(scope::UID) {
                Some(uid) => account.seen(account.by_uid.get(uid)).collect(),
                None => account
                    .lives
                    .iter()
                    .filter_map(|life| life.seen(account.lag))
                    .collect(),
            };
            listed.retain(|found| found.has(&tags));
            Ok(listed)
        };
        self.call(Call::List, list).await
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        let id = id.clone();
        let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
        let untag = move |account: &mut Account<P>| {
            if let Some(life) = account.live(&id, account.lag) {
                life.untagged
                    .extend(names.into_iter().map(|name| (name, Instant::now())));
            }
            Ok(())
        };
        self.call(Call::Untag, untag).await
    }
}

impl<P: Clone + PartialEq> Account<P> {
    fn create(
        &mut self,
        abilities: Abilities,
        request: Request<P>,
    ) -> Result<ExternalId, ProviderError> {
        let Request {
            params,
            token,
            name,
            tags,
        } = request;
        if let Some(&index) = self.by_token.get(&token) {
            let first = &self.lives[index].found;
            return match first.resource == params {
                true => Ok(first.id.clone()),
                false => Err(ProviderError::rejected(
                    "the token was used with other parameters",
                )),
            };
        }
        let name = abilities.name.then(|| ExternalId::from(name));
        if name
            .as_ref()
            .is_some_and(|name| self.live(name, Duration::ZERO).is_some())
        {
            return Err(ProviderError::unknown("the name is in use"));
        }
        if abilities.token {
            self.by_token.insert(token, self.lives.len());
        }
        Ok(self.add(
            name,
            if abilities.tags { tags } else { Tags::new() },
            params,
        ))
    }

    fn add(&mut self, name: Option<ExternalId>, tags: Tags, params: P) -> ExternalId {
        let index = self.lives.len();
        let id = name.unwrap_or_else(|| format!("resource-{}", index + 1).into());
        self.by_id.entry(id.clone()).or_default().push(index);
        if let Some(uid) = tags.get(scope::UID) {
            self.by_uid.entry(uid.clone()).or_default().push(index);
        }
        let found = Found::new(id.clone(), tags, params);
        self.lives.push(Life {
            found,
            created: Instant::now(),
            untagged: Vec::new(),
            deleted: None,
        });
        id
    }

    /// The resource, if it exists and is at least `age` old.
    fn live(&mut self, id: &ExternalId, age: Duration) -> Option<&mut Life<P>> {
        let life = &mut self.lives[*self.by_id.get(id)?.last()?];
        (life.deleted.is_none() && life.created.elapsed() >= age).then_some(life)
    }

    fn seen(&self, indexes: Option<&Vec<usize>>) -> impl Iterator<Item = Found<P>> {
        (indexes.into_iter().flatten()).filter_map(|&index| self.lives[index].seen(self.lag))
    }

    fn next_fault(&mut self, call: Call) -> Option<Fault> {
        *self.calls.entry(call).or_default() += 1;
        let queue = self.faults.get_mut(&call)?;
        let (count, fault) = queue.pop_front()?;
        if count > 1 {
            queue.push_front((count - 1, fault));
        }
        Some(fault)
    }
}

impl<P: Clone> Life<P> {
    fn seen(&self, lag: Duration) -> Option<Found<P>> {
        let shows = |moment: &Instant| moment.elapsed() >= lag;
        if !shows(&self.created) || self.deleted.as_ref().is_some_and(shows) {
            return None;
        }
        let mut found = self.found.clone();
        for (name, _) in self.untagged.iter().filter(|(_, moment)| shows(moment)) {
            found.tags.remove(name);
        }
        Some(found)
    }
}
