use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::backend::memory::{Cluster, Direct, Faults};
use tenure::backend::{Kind, Patch, Propagation};
use tenure::owners::{Collector, Config, Error, Outcome, Reason, Report};
use tenure::{Key, Object, OwnerReference, Resource, Uid};

pub const HOLD: &str = "example.com/hold";

pub fn maps() -> Kind {
    Kind::namespaced("v1", "ConfigMap")
}

pub fn secrets() -> Kind {
    Kind::namespaced("v1", "Secret")
}

pub fn nodes() -> Kind {
    Kind::cluster("v1", "Node")
}

pub fn widgets() -> Kind {
    Kind::namespaced("example.com/v1", "Widget")
}

/// Longer than any backoff, and than the time between two discoveries.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(120)).await;
}

/// Shorter than any backoff of the collector's, so that only a prompt reaction fits.
pub async fn moment() {
    tokio::time::sleep(Duration::from_millis(100)).await;
}

/// A cluster, and what its collectors have said.
#[derive(Clone, Default)]
pub struct World {
    pub cluster: Cluster,
    reports: Arc<Mutex<Vec<Report>>>,
    pub errors: Arc<Mutex<Vec<Error>>>,
}

/// An object that a test has created.
#[derive(Clone)]
pub struct Item {
    pub kind: Kind,
    pub key: Key,
    pub uid: Uid,
    direct: Direct<Resource>,
}

impl World {
    pub fn new() -> Self {
        let world = Self::default();
        for kind in [maps(), secrets(), nodes()] {
            world.cluster.add_kind(&kind);
        }
        world
    }

    pub fn start(&self) -> Collector {
        self.start_with(Config::default())
    }

    pub fn start_with(&self, config: Config) -> Collector {
        let (reports, errors) = (self.reports.clone(), self.errors.clone());
        Collector::builder(self.cluster.clone())
            .config(config)
            .on_report(move |report| reports.lock().unwrap().push(report.clone()))
            .on_error(move |error| errors.lock().unwrap().push(error.clone()))
            .start()
            .unwrap()
    }

    pub async fn synced(&self) -> Collector {
        let collector = self.start();
        collector.wait_for_sync().await.unwrap();
        moment().await;
        collector
    }

    pub fn faults(&self, kind: &Kind) -> Faults {
        self.cluster.api::<Resource>(kind).faults()
    }

    /// Creates an object in the namespace `shop`, or at cluster scope.
    pub fn add(&self, kind: Kind, name: &str, owners: &[OwnerReference]) -> Item {
        self.add_in("shop", kind, name, owners)
    }

    pub fn add_in(
        &self,
        namespace: &str,
        kind: Kind,
        name: &str,
        owners: &[OwnerReference],
    ) -> Item {
        let key = Key::new(kind.is_namespaced().then_some(namespace), name);
        let mut object = Resource::new(&key, ());
        object.metadata.owner_references = owners.to_vec();
        let direct = self.cluster.api(&kind).direct();
        let uid = direct.create(&object).unwrap().uid();
        Item {
            kind,
            key,
            uid,
            direct,
        }
    }

    /// A reference to an owner that has come and gone.
    pub fn departed(&self, name: &str) -> OwnerReference {
        let owner = self.add(maps(), name, &[]);
        owner.delete(Propagation::Background);
        owner.blocking()
    }

    pub fn reports(&self) -> Vec<Report> {
        self.reports.lock().unwrap().clone()
    }

    pub fn said_of(&self, item: &Item) -> Vec<(Outcome, Reason)> {
        let reports = self.reports().into_iter().filter(|it| it.uid == item.uid);
        reports.map(|it| (it.outcome, it.reason)).collect()
    }

    /// The names of the objects that are removed from now on, in order.
    pub fn removals(&self) -> impl Fn() -> Vec<String> + use<> {
        let names = Arc::new(Mutex::new(Vec::new()));
        let log = names.clone();
        self.cluster.on_change(move |change| {
            if change.after::<Resource>().is_none() {
                log.lock().unwrap().push(change.key().name().to_owned());
            }
        });
        move || names.lock().unwrap().clone()
    }
}

impl Item {
    pub fn loose(&self) -> OwnerReference {
        let (kind, name) = (&self.kind, self.key.name());
        OwnerReference::new(kind.api_version(), kind.name(), name, self.uid.clone())
    }

    pub fn blocking(&self) -> OwnerReference {
        self.loose().blocking()
    }

    pub fn get(&self) -> Option<Resource> {
        let object = self.direct.get(&self.key).unwrap();
        object.filter(|object| object.uid() == self.uid)
    }

    pub fn is_gone(&self) -> bool {
        self.get().is_none()
    }

    pub fn is_live(&self) -> bool {
        self.get().is_some_and(|object| !object.is_deleting())
    }

    pub fn owners(&self) -> Vec<OwnerReference> {
        self.get().unwrap().owners()
    }

    pub fn finalizers(&self) -> Vec<String> {
        self.get().unwrap().metadata.finalizers
    }

    pub fn delete(&self, policy: Propagation) {
        self.direct.delete(&self.key, policy).unwrap();
    }

    pub fn set_owners(&self, owners: &[OwnerReference]) {
        self.patch(&Patch::default().owners(owners));
    }

    pub fn with_finalizer(self, name: &str) -> Self {
        self.patch(&Patch::default().finalizers(&[name.to_owned()]));
        self
    }

    /// Removes the finalizer [`HOLD`].
    pub fn let_go(&self) {
        let mut finalizers = self.finalizers();
        finalizers.retain(|name| name != HOLD);
        self.patch(&Patch::default().finalizers(&finalizers));
    }

    pub fn patch(&self, patch: &Patch) {
        self.direct.patch(&self.key, patch).unwrap();
    }
}
