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

use super::{Abilities, ExternalId, Found, Phase, Provider, ProviderError, Request, Tags};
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
    /// [`Cloud::update`].
    Update,
}

/// A real cloud's rules for tags.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum TagRules {
    /// Names of up to 128 characters and values of up to 256: letters, digits, spaces and `+-=._:/@`.
    Aws,
    /// Names of up to 512 characters and none of `<>%&\?/`, and values of up to 256.
    Azure,
    /// Names and values of up to 63 lower-case letters, digits, `_` and `-`. A name begins with a
    /// letter.
    Gcp,
}

impl TagRules {
    fn allow(self, name: &str, value: &str) -> bool {
        let fits = |text: &str, most, allowed: fn(char) -> bool| {
            text.chars().count() <= most && text.chars().all(allowed)
        };
        match self {
            Self::Aws => {
                let allowed = |c: char| c.is_alphanumeric() || " +-=._:/@".contains(c);
                fits(name, 128, allowed) && fits(value, 256, allowed)
            }
            Self::Azure => {
                fits(name, 512, |c| !"<>%&\\?/".contains(c)) && fits(value, 256, |_| true)
            }
            Self::Gcp => {
                let allowed = |c: char| c.is_lowercase() || c.is_numeric() || "_-".contains(c);
                name.starts_with(char::is_lowercase)
                    && fits(name, 63, allowed)
                    && fits(value, 63, allowed)
            }
        }
    }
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
    by_tag: HashMap<(String, String), Vec<usize>>,
    /// The resource that a token made, and the parameters that it came with.
    by_token: HashMap<String, (ExternalId, P)>,
    lag: Duration,
    rules: Option<TagRules>,
    first_phase: Phase,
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
            by_tag: HashMap::new(),
            by_token: HashMap::new(),
            lag: Duration::ZERO,
            rules: None,
            first_phase: Phase::Ready,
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

    /// Rejects any create whose tags that cloud would not accept.
    pub fn enforce(&self, rules: TagRules) {
        self.account.lock().rules = Some(rules);
    }

    /// Makes later resources begin in this phase, and stay in it until
    /// [`set_phase`](Self::set_phase).
    pub fn set_first_phase(&self, phase: Phase) {
        self.account.lock().first_phase = phase;
    }

    /// Changes a resource's phase, with no lag, and tells whether it exists.
    pub fn set_phase(&self, id: &ExternalId, phase: Phase) -> bool {
        let mut account = self.account.lock();
        let life = account.live(id, Duration::ZERO);
        life.map(|life| life.found.phase = phase).is_some()
    }

    /// Changes a resource's parameters, as a controller does when the spec is edited. It meets
    /// faults like any other call, and is rejected for a resource that reads do not show.
    pub async fn update(&self, id: &ExternalId, params: P) -> Result<(), ProviderError> {
        let id = id.clone();
        let update = move |account: &mut Account<P>| match account.live(&id, account.lag) {
            Some(life) => {
                life.found.resource = params;
                Ok(())
            }
            None => Err(ProviderError::rejected(format!("{id} is not found"))),
        };
        self.call(Call::Update, update).await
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

    /// Creates a resource from outside under a name of its maker's choice, unless that is in use.
    pub fn insert_named(&self, name: &str, tags: Tags, params: P) -> Option<ExternalId> {
        let (mut account, id) = (self.account.lock(), ExternalId::from(name));
        let is_free = account.live(&id, Duration::ZERO).is_none();
        is_free.then(|| account.add(Some(id), tags, params))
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
            let tagged = tags.clone().into_iter().map(|tag| account.by_tag.get(&tag));
            let rarest = tagged.min_by_key(|indexes| indexes.map(Vec::len));
            let mut listed: Vec<_> = match rarest {
                Some(indexes) => account.seen(indexes).collect(),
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
            ..
        } = request;
        let is_illegal = |(name, value): &(&String, &String)| {
            abilities.tags && self.rules.is_some_and(|rules| !rules.allow(name, value))
        };
        if let Some((name, value)) = tags.iter().find(is_illegal) {
            return Err(ProviderError::rejected(format!(
                "the tag {name}={value} is not allowed"
            )));
        }
        if let Some((id, first)) = self.by_token.get(&token) {
            return match *first == params {
                true => Ok(id.clone()),
                false => Err(ProviderError::rejected(
                    "the token was used with other parameters",
                )),
            };
        }
        let name = abilities.name.then(|| ExternalId::from(name));
        if let Some(life) = name.as_ref().and_then(|it| self.live(it, Duration::ZERO)) {
            // Unless it is plainly a stranger's, an earlier send may have made it.
            return Err(match abilities.tags && life.found.tags != tags {
                true => ProviderError::rejected("the name is in use"),
                false => ProviderError::unknown("the name is in use"),
            });
        }
        let tags = if abilities.tags { tags } else { Tags::new() };
        let id = self.add(name, tags, params.clone());
        if abilities.token {
            self.by_token.insert(token, (id.clone(), params));
        }
        Ok(id)
    }

    fn add(&mut self, name: Option<ExternalId>, tags: Tags, params: P) -> ExternalId {
        let index = self.lives.len();
        let id = name.unwrap_or_else(|| format!("resource-{}", index + 1).into());
        self.by_id.entry(id.clone()).or_default().push(index);
        for tag in tags.clone() {
            self.by_tag.entry(tag).or_default().push(index);
        }
        let found = Found::new(id.clone(), tags, params).with_phase(self.first_phase.clone());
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
