use std::time::Duration;

use tenure::backend::kube::Api;
use tenure::backend::{Api as _, Kind};
use tenure::heartbeat::{self, Collector, CollectorBuilder, Config, Guard, HOLDER_LABEL, Holder};
use tenure::{Backoff, Key, Object, OwnerReference, Resource};
use tenure_testbed::{Access, Cluster, documented_rbac, eventually};
use tokio::sync::OnceCell;

use crate::cilium::{CRDS, all};

/// The cluster of all tests that neither restart nor compact it.
pub async fn shared() -> &'static Cluster {
    static CRDS_APPLIED: OnceCell<()> = OnceCell::const_new();
    let cluster = Cluster::shared().await;
    CRDS_APPLIED.get_or_init(|| cluster.apply(CRDS)).await;
    cluster
}

/// The role of this name in the manual.
pub fn role(name: &str) -> String {
    let roles = documented_rbac(include_str!("../../docs/heartbeat.md"));
    let role = (roles.split("---\n")).find(|role| role.contains(&format!("name: {name}\n")));
    role.expect("a documented role").to_owned()
}

/// The timeout is shorter than any request, so that safety cannot rest on it.
pub fn config() -> Config {
    let millis = Duration::from_millis;
    Config::default()
        .with_interval(millis(20))
        .with_timeout(millis(1))
        .with_rate_limit(u32::MAX, millis(1))
        .with_backoff(Backoff::new(millis(20), millis(500)))
}

/// One user's view of the pools and their leases in one namespace.
#[derive(Clone)]
pub struct Pools {
    pub pools: Api<Resource>,
    pub leases: Api<Resource>,
    pub namespace: String,
}

impl Pools {
    pub fn new(client: &kube::Client, namespace: &str) -> Self {
        let api = |kind, plural| {
            let kind = Kind::namespaced("example.com/v1", kind);
            Api::dynamic(client.clone(), &kind, plural).in_namespace(namespace)
        };
        Self {
            pools: api("Pool", "pools"),
            leases: api("PoolLease", "poolleases"),
            namespace: namespace.to_owned(),
        }
    }

    /// The admin's view of a new namespace.
    pub async fn fresh(cluster: &Cluster) -> Self {
        Self::new(&cluster.client().await, &cluster.namespace().await)
    }

    pub async fn seen_by(&self, user: &Access) -> Self {
        Self::new(&user.client().await, &self.namespace)
    }

    pub fn key(&self, name: impl ToString) -> Key {
        Key::namespaced(&self.namespace, &name.to_string())
    }

    pub fn holder(&self, name: &str) -> Holder<Resource> {
        let selector = format!("{HOLDER_LABEL}={}", heartbeat::holder_label(name));
        let own = self.leases.clone().with_labels(&selector);
        let blank = |_: &Key| Resource::default();
        let pod = OwnerReference::new("v1", "Pod", name, "uid-of-the-pod".into());
        let holder = Holder::builder(Key::cluster(name), self.pools.clone(), blank, own, blank);
        holder.owner(pod).config(config()).start().unwrap()
    }

    pub fn collector(&self) -> CollectorBuilder<Api<Resource>> {
        let (pools, leases) = (self.pools.clone(), self.leases.clone());
        Collector::builder(pools, leases, heartbeat::target).config(config())
    }

    pub async fn assert_present(&self, guard: &Guard<Resource>) {
        let pool = self.pools.get(guard.key()).await.unwrap();
        assert_eq!(pool.map(|pool| pool.uid()), Some(guard.uid()), "{guard:?}");
    }

    /// Waits until nothing is left but this guard's pool and one lease, or nothing at all.
    pub async fn settles_on(&self, guard: Option<&Guard<Resource>>) {
        let expected = Vec::from_iter(guard.map(|guard| guard.key().clone()));
        eventually(&format!("only {expected:?} is left"), async || {
            let (pools, leases) = (all(&self.pools).await, all(&self.leases).await);
            Vec::from_iter(pools.iter().map(Object::key)) == expected
                && Vec::from_iter(leases.iter().filter_map(heartbeat::target)) == expected
        })
        .await;
        if let Some(guard) = guard {
            self.assert_present(guard).await;
        }
    }
}
