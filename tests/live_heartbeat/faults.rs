//! Cut links, compaction and restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use tenure::backend::kube::Api;
use tenure::backend::{Api as _, Error, ErrorKind, ListRequest, Page, Source, Watch, WatchRequest};
use tenure::heartbeat::{self, Collector};
use tenure::{Object, Resource, Uid, Version};
use tenure_testbed::{Cluster, eventually};
use tokio::sync::Barrier;

use crate::cilium::{CRDS, all};
use crate::fixture::{Pools, config, shared};

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_cut_link_keeps_what_is_held_and_only_delays_the_rest() {
    let cluster = shared().await;
    let (admin, proxy) = (Pools::fresh(cluster).await, cluster.proxy());
    let remote = admin.seen_by(&cluster.admin().through(&proxy)).await;
    let holder = remote.holder("a");
    let kept = holder.acquire(admin.key("kept")).await.unwrap();
    let released = holder.acquire(admin.key("released")).await.unwrap();

    proxy.cut();
    drop(released);
    assert!(
        holder
            .acquire(admin.key("cancelled"))
            .now_or_never()
            .is_none()
    );
    let (cut_off, near) = (remote.collector().build(), admin.collector().build());
    let (cut_off, near) = (cut_off.unwrap(), near.unwrap());
    let (waited, ()) = tokio::join!(holder.acquire(admin.key("waited")), async {
        for _ in 0..3 {
            cut_off.round().await.unwrap_err();
            let report = near.round().await.unwrap();
            assert_eq!(report.to_string(), "2 objects: 2 referenced");
        }
        proxy.restore();
    });
    admin.assert_present(&waited.unwrap()).await;
    let _collector = remote.collector().start().unwrap();
    admin.settles_on(Some(&kept)).await;
}

/// Stops twice at the gate before a list's second page, once.
#[derive(Clone)]
struct Gated {
    leases: Api<Resource>,
    gate: Arc<Barrier>,
    armed: Arc<AtomicBool>,
}

impl Source for Gated {
    type Object = Resource;

    fn describe(&self) -> String {
        self.leases.describe()
    }

    async fn list(&self, request: ListRequest) -> Result<Page<Resource>, Error> {
        if request.after.is_some() && self.armed.swap(false, Ordering::Relaxed) {
            self.gate.wait().await;
            self.gate.wait().await;
            let page = self.leases.list(request).await;
            assert_eq!(
                page.as_ref().err().map(Error::kind),
                Some(ErrorKind::Expired)
            );
            return page;
        }
        self.leases.list(request).await
    }

    async fn watch(&self, request: WatchRequest) -> Result<Watch<Resource>, Error> {
        self.leases.watch(request).await
    }
}

/// Returns a lease of holder `a` that does not exist now, as a late write of it would make it.
async fn late_lease(admin: &Pools) -> Resource {
    let holder = admin.holder("a");
    let guard = holder.acquire(admin.key("late")).await.unwrap();
    let mut lease = all(&admin.leases).await.remove(0);
    drop(guard);
    holder.shutdown().await;
    (lease.metadata.uid, lease.metadata.resource_version) = (Uid::default(), Version::default());
    lease
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_410_between_pages_hides_no_reference_from_a_round_or_a_holder() {
    let cluster = Cluster::start_with(&["--watch-cache=false"]).await;
    cluster.apply(CRDS).await;
    let (admin, proxy) = (Pools::fresh(&cluster).await, cluster.proxy());
    let late = late_lease(&admin).await;
    let remote = admin.seen_by(&cluster.admin().through(&proxy)).await;
    let kept = remote.holder("a").acquire(admin.key("kept")).await.unwrap();

    proxy.cut();
    admin.leases.create(&late).await.unwrap();
    let gated = Gated {
        leases: admin.leases.clone(),
        gate: Arc::new(Barrier::new(2)),
        armed: Arc::new(AtomicBool::new(true)),
    };
    let collector = Collector::builder(admin.pools.clone(), gated.clone(), heartbeat::target);
    let collector = collector
        .config(config().with_page_size(1))
        .build()
        .unwrap();
    let before = all(&admin.pools).await;
    let (round, ()) = tokio::join!(collector.round(), async {
        gated.gate.wait().await;
        cluster.namespace().await;
        cluster.etcd().compact().await;
        gated.gate.wait().await;
    });
    assert_eq!(round.unwrap().to_string(), "2 objects: 2 referenced");
    assert_eq!(all(&admin.pools).await, before);

    proxy.restore();
    let _collector = admin.collector().start().unwrap();
    admin.settles_on(Some(&kept)).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_restart_of_the_server_loses_no_guard_and_no_release() {
    let mut cluster = Cluster::start().await;
    cluster.apply(CRDS).await;
    let admin = Pools::fresh(&cluster).await;
    let _collector = admin.collector().start().unwrap();
    let holder = admin.holder("a");
    let kept = holder.acquire(admin.key("kept")).await.unwrap();
    let released = holder.acquire(admin.key("released")).await.unwrap();

    cluster.stop();
    drop(released);
    let (waited, ()) = tokio::join!(holder.acquire(admin.key("waited")), cluster.restart());
    eventually("both kinds are served", async || {
        let key = admin.key("kept");
        admin.pools.get(&key).await.is_ok() && admin.leases.get(&key).await.is_ok()
    })
    .await;
    let waited = waited.unwrap();
    admin.assert_present(&waited).await;
    assert_eq!(waited.object().name(), "waited");
    drop(waited);
    admin.settles_on(Some(&kept)).await;
}
