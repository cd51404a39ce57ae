use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tenure::backend::memory::{Api, Cluster, Faults};
use tenure::backend::{Kind, Patch};
use tenure::heartbeat::{self, Collector, CollectorBuilder, Config, Error, Holder, HolderBuilder};
use tenure::{Key, Object, Resource, Uid};

pub const MARK: &str = "tenure.dev/heartbeat";
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_mins(1);
/// The defaults.
pub const INTERVAL: Duration = Duration::from_mins(15);
pub const TIMEOUT: Duration = Duration::from_mins(30);
/// Long enough for whatever is going to happen.
pub const AGES: Duration = Duration::from_hours(3);

pub type Pools = Api<Resource>;
pub type Json = Resource<Value>;

pub fn pool_kind() -> Kind {
    Kind::cluster("example.com/v1", "Pool")
}

pub fn lease_kind() -> Kind {
    Kind::namespaced("example.com/v1", "PoolLease")
}

pub fn key(name: impl ToString) -> Key {
    Key::cluster(&name.to_string())
}

pub fn blank(_: &Key) -> Resource {
    Resource::default()
}

/// One process's connection to a cluster, in which leases are the references to pools.
#[derive(Clone)]
pub struct Link {
    pub cluster: Cluster,
    pub pools: Pools,
    pub leases: Api<Resource>,
}

impl Link {
    pub fn new() -> Self {
        crate::log::capture();
        Self::over(Cluster::new())
    }

    pub fn over(cluster: Cluster) -> Self {
        Self {
            pools: cluster.api(&pool_kind()),
            leases: cluster.api(&lease_kind()),
            cluster,
        }
    }

    pub fn connect(&self) -> Self {
        Self::over(self.cluster.connect())
    }

    pub fn faults(&self) -> Faults {
        self.cluster.faults()
    }

    pub fn holder_builder(&self, name: &str) -> HolderBuilder<Pools, Api<Resource>> {
        let name = Key::namespaced("default", name);
        Holder::builder(name, self.pools.clone(), blank, self.leases.clone(), blank)
    }

    pub fn holder(&self, name: &str) -> Holder<Resource> {
        self.holder_builder(name).start().unwrap()
    }

    pub fn collector_builder(&self) -> CollectorBuilder<Pools> {
        Collector::builder(self.pools.clone(), self.leases.clone(), heartbeat::target)
    }

    /// It runs a round only when it is asked to.
    pub fn collector(&self, config: Config) -> Collector {
        self.collector_builder().config(config).build().unwrap()
    }

    /// The process dies: nothing more that it sends arrives, though what is on its way does.
    pub fn crash<T>(&self, process: T) {
        self.faults().disconnect();
        drop(process);
    }

    pub fn add_pool(&self, key: &Key) -> Uid {
        let pool = self.pools.direct().create(&Resource::new(key, ()));
        pool.unwrap().uid()
    }

    /// A pool that the next round deletes, unless a lease names it.
    pub fn add_overdue_pool(&self, key: &Key) -> Uid {
        let uid = self.add_pool(key);
        let long_ago = self.cluster.clock().now() - TIMEOUT - SECOND;
        self.set_mark(key, &long_ago.to_string());
        uid
    }

    /// A reference that is no holder's.
    pub fn add_lease(&self, name: &str, target: &Key) {
        let mut lease = Resource::new(&Key::namespaced("default", name), ());
        (lease.metadata.annotations).insert("tenure.dev/holds".into(), target.to_string());
        self.leases.direct().create(&lease).unwrap();
    }

    pub fn set_mark(&self, key: &Key, mark: &str) {
        let patch = Patch::default().annotation(MARK, Some(mark));
        self.pools.direct().patch(key, &patch).unwrap();
    }

    pub fn set_finalizers(&self, key: &Key, finalizers: &[&str]) {
        let patch = Patch::merge(json!({"metadata": {"finalizers": finalizers}}));
        self.pools.direct().patch(key, &patch).unwrap();
    }

    pub fn uid(&self, key: &Key) -> Option<Uid> {
        (self.pools.direct().get(key).unwrap()).map(|pool| pool.uid())
    }

    pub fn mark(&self, key: &Key) -> Option<String> {
        let pool = self.pools.direct().get(key).unwrap().expect("the pool");
        pool.annotation(MARK).map(str::to_owned)
    }

    pub fn pool_keys(&self) -> Vec<Key> {
        let pools = self.pools.direct().list().unwrap();
        pools.iter().map(Object::key).collect()
    }

    /// What each lease names, in order.
    pub fn targets(&self) -> Vec<Key> {
        let leases = self.leases.direct().list().unwrap();
        let mut targets: Vec<_> = leases.iter().filter_map(heartbeat::target).collect();
        targets.sort();
        targets
    }

    #[track_caller]
    pub fn assert_empty(&self) {
        assert_eq!((self.pool_keys(), self.targets()), (vec![], vec![]));
    }
}

#[track_caller]
pub fn backend_error(error: &Error) -> tenure::backend::ErrorKind {
    match error {
        Error::Backend(error) => error.kind(),
        other => panic!("{other} is not a backend's error"),
    }
}

/// What callbacks have seen.
#[derive(Clone)]
pub struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Seen<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

/// A collector that notes each clean-up.
pub fn cleaning(link: &Link) -> (Collector, Seen<(Key, Uid)>) {
    let seen = Seen::new();
    let note = seen.clone();
    let builder = link.collector_builder().on_deleted(move |key, uid| {
        note.push((key, uid));
        async {}
    });
    (builder.build().unwrap(), seen)
}
