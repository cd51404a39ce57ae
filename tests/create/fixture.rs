use std::time::Duration;

use tenure::backend::memory::{Api, Cluster, Fault};
use tenure::backend::{Kind, Patch, Propagation};
use tenure::create::memory::{Call, Cloud};
use tenure::create::*;
use tenure::{Key, Object, Resource};
use tokio::time::sleep;

pub const SECOND: Duration = Duration::from_secs(1);
pub const GRACE: Duration = Duration::from_secs(30);

pub const TOKEN: Abilities = Abilities::NONE.with_token();
pub const NAME: Abilities = Abilities::NONE.with_name();
pub const TAGS: Abilities = Abilities::NONE.with_tags();
/// The providers with which every property holds.
pub const ABLE: [Abilities; 4] = [TOKEN, NAME, TAGS, TOKEN.with_tags()];

pub const FINALIZER: &str = "tenure.dev/create";
pub const RECORD: &str = "tenure.dev/create";
pub const EXTERNAL_NAME: &str = "tenure.dev/external-name";
pub const CONFIRM_ABSENT: &str = "tenure.dev/confirm-absent";
pub const PAUSED: &str = "tenure.dev/paused";
pub const PENDING_TAG: &str = "tenure.dev/pending";
/// The tests' own annotation, which [`policy`] reads.
pub const POLICY: &str = "example.com/policy";

pub type Tables = Api<Resource>;

/// What an author adds to the parameters.
pub type Wish = fn(Desired<String>) -> Desired<String>;

pub fn kept(reason: Reason) -> Option<Outcome> {
    Some(Outcome::Kept(reason))
}

pub fn kind() -> Kind {
    Kind::namespaced("example.com/v1", "Table")
}

pub fn key(name: &str) -> Key {
    Key::namespaced("default", name)
}

pub fn scope() -> Scope {
    Scope::new("test", "Table.example.com")
}

pub fn policy(object: &Resource) -> Policy {
    match object.annotation(POLICY) {
        Some("orphan") => Policy::Orphan,
        Some("observe") => Policy::Observe,
        Some("panic") => panic!("the policy is broken"),
        _ => Policy::Manage,
    }
}

/// A cluster, a provider and one replica.
pub struct Rig<P = Cloud> {
    pub tables: Tables,
    pub cloud: P,
    pub creator: Creator<Tables, P>,
    pub params: String,
    pub wish: Wish,
    config: Config,
}

impl Rig {
    pub fn new(abilities: Abilities) -> Self {
        Self::configured(abilities, Config::default())
    }

    pub fn configured(abilities: Abilities, config: Config) -> Self {
        Self::with(Cloud::new(abilities), config)
    }

    /// A resource that was never ready, and whose object has gone.
    pub async fn abandon(&self, name: &str) -> ExternalId {
        self.add(name, &[]);
        self.cloud.inject(Call::Create, 1, Fault::LoseReply);
        self.step(name).await;
        self.force_out(name);
        self.ids().pop().unwrap()
    }

    pub fn ids(&self) -> Vec<ExternalId> {
        let resources = self.cloud.resources().into_iter();
        resources.map(|found| found.id).collect()
    }
}

impl<P: Provider<Params = String, Resource = String> + Clone> Rig<P> {
    pub fn with(cloud: P, config: Config) -> Self {
        Self::on(Cluster::new().api(&kind()), cloud, config)
    }

    pub fn on(tables: Tables, cloud: P, config: Config) -> Self {
        crate::log::capture();
        let builder = Creator::builder(tables.clone(), cloud.clone(), scope());
        let creator = builder.config(config.clone()).policy(policy).build();
        Self {
            creator: creator.unwrap(),
            tables,
            cloud,
            params: "vpc-1".into(),
            wish: |desired| desired,
            config,
        }
    }

    pub fn builder(&self, scope: Scope) -> CreatorBuilder<Tables, P> {
        Creator::builder(self.tables.clone(), self.cloud.clone(), scope).config(self.config.clone())
    }

    /// Another replica, or this one after a crash.
    pub fn replica(&self) -> Self {
        self.replica_on(self.tables.clone())
    }

    pub fn replica_on(&self, tables: Tables) -> Self {
        Self {
            wish: self.wish,
            ..Self::on(tables, self.cloud.clone(), self.config.clone())
        }
    }

    pub fn add(&self, name: &str, annotations: &[(&str, &str)]) -> Resource {
        let mut object = Resource::new(&key(name), ());
        let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
        object.metadata.annotations = annotations.iter().map(owned).collect();
        self.tables.direct().create(&object).unwrap()
    }

    pub fn get(&self, name: &str) -> Option<Resource> {
        self.tables.direct().get(&key(name)).unwrap()
    }

    pub fn annotation(&self, name: &str, annotation: &str) -> Option<String> {
        self.get(name)?.annotation(annotation).map(str::to_owned)
    }

    pub fn annotate(&self, name: &str, annotation: &str, value: Option<&str>) {
        let patch = Patch::default().annotation(annotation, value);
        self.tables.direct().patch(&key(name), &patch).unwrap();
    }

    pub fn set_finalizers(&self, name: &str, finalizers: &[&str]) {
        let finalizers: Vec<_> = finalizers.iter().map(|it| it.to_string()).collect();
        let patch = Patch::default().finalizers(&finalizers);
        self.tables.direct().patch(&key(name), &patch).unwrap();
    }

    pub fn delete(&self, name: &str) {
        let tables = self.tables.direct();
        tables.delete(&key(name), Propagation::Background).unwrap();
    }

    /// A PUT of the plain manifest.
    pub fn replace(&self, name: &str) {
        let patch = Patch::default()
            .annotation(RECORD, None)
            .annotation(EXTERNAL_NAME, None);
        self.tables
            .direct()
            .patch(&key(name), &patch.finalizers(&[]))
            .unwrap();
    }

    /// The object goes in spite of its finalizer. This gives its backup.
    pub fn force_out(&self, name: &str) -> Resource {
        let backup = self.get(name).unwrap();
        self.set_finalizers(name, &[]);
        self.delete(name);
        backup
    }

    /// Makes an object with another's annotations and finalizers, as a restore does.
    pub fn copy(&self, original: &Resource, name: &str) -> Resource {
        let mut object = Resource::new(&key(name), ());
        object.metadata.annotations = original.metadata.annotations.clone();
        object.metadata.finalizers = original.metadata.finalizers.clone();
        self.tables.direct().create(&object).unwrap()
    }

    pub async fn sweep(&self) -> Report {
        let collector = Collector::builder(&self.creator).build().unwrap();
        collector.round().await.unwrap()
    }

    /// One reconcile of the object as it is now.
    pub async fn step(&self, name: &str) -> State<String> {
        self.run(name, Duration::ZERO, |_| true).await
    }

    /// Reconciles as a controller would, until the object rests or ten minutes have passed.
    pub async fn settle(&self, name: &str) -> State<String> {
        let rests = |state: &_| matches!(state, State::Ready { .. } | State::Halted(_));
        self.run(name, 20 * GRACE, rests).await
    }

    pub async fn run_for(&self, name: &str, time: Duration) -> State<String> {
        self.run(name, time, |_| false).await
    }

    async fn run(
        &self,
        name: &str,
        time: Duration,
        rests: fn(&State<String>) -> bool,
    ) -> State<String> {
        let deadline = tokio::time::Instant::now() + time;
        loop {
            let object = self.get(name).expect("the object exists");
            let desired = (self.wish)(Desired::new(self.params.clone()));
            let status = self.creator.reconcile_to(&object, desired).await;
            match status.requeue_after {
                Some(delay) if !rests(&status.state) && tokio::time::Instant::now() < deadline => {
                    sleep(delay).await
                }
                _ => return status.state,
            }
        }
    }

    /// Settles an object that must become ready, and gives its resource's ID.
    pub async fn ready(&self, name: &str) -> ExternalId {
        match self.settle(name).await {
            State::Ready { id, .. } => id,
            state => panic!("{name} is not ready: {state}"),
        }
    }

    /// Deletes an object, and sees it go.
    pub async fn finalize(&self, name: &str) {
        self.delete(name);
        assert_eq!(self.settle(name).await.reason(), "Finalized");
        assert_eq!(self.get(name), None);
    }
}

#[track_caller]
pub fn assert_state(state: &State<String>, reason: &str, words: &str) {
    let found = state.reason() == reason && state.to_string().contains(words);
    assert!(found, "{}: {state}", state.reason());
}
