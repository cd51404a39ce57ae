//! Two replicas and a sweep, with a fault while objects are being created and deleted.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{Method, Request};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::client::Body;
use tenure::Backoff;
use tenure::backend::kube::Api;
use tenure::backend::memory::Fault;
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Collector, Config, Error};
use tenure_testbed::{Cluster, Proxy, eventually};

use crate::fixture::{Objects, Records, Replicas, assert_exactly, creator};

/// How many objects are kept throughout, how many are deleted, and how many are added.
const EACH: usize = 8;
const SECOND: Duration = Duration::from_secs(1);
/// It covers a request's timeout and the lag, with room for a busy machine.
const GRACE: Duration = Duration::from_secs(5);

fn config() -> Config {
    Config::default()
        .with_grace(GRACE)
        .with_request_timeout(SECOND * 2)
        .with_check_interval(SECOND / 4)
        .with_sweep_interval(SECOND)
        .with_backoff(Backoff::new(SECOND / 10, SECOND))
}

struct Rig {
    objects: Objects,
    cloud: Cloud,
    proxy: Proxy,
    /// Of this many successful writes to come, every other one loses its reply.
    lossy_writes: Arc<AtomicUsize>,
    replicas: Replicas,
    sweep: Collector<Api<ConfigMap>, Cloud>,
    before: Records,
}

impl Rig {
    async fn start(cluster: &Cluster) -> Self {
        let (objects, proxy) = (Objects::new(cluster).await, cluster.proxy());
        let cloud = Cloud::new(Abilities::NONE.with_tags());
        cloud.set_lag(SECOND / 2);
        let (access, lossy_writes) = (cluster.admin().through(&proxy), Arc::default());
        let mut replicas = Replicas::default();
        for _ in 0..2 {
            let client = losing_replies(access.client().await, Arc::clone(&lossy_writes));
            replicas.start(
                objects.kube_api(client.clone()),
                creator(client, &cloud, config()),
            );
        }
        let sweep = Collector::builder(&creator(access.client().await, &cloud, config()))
            .start()
            .unwrap();
        objects.add("kept", EACH).await;
        objects.add("deleted", EACH).await;
        let before = objects.settled(2 * EACH).await;
        Self {
            objects,
            cloud,
            proxy,
            lossy_writes,
            replicas,
            sweep,
            before,
        }
    }

    async fn delete_and_add(&self) {
        for name in self
            .before
            .keys()
            .filter(|name| name.starts_with("deleted"))
        {
            self.objects.delete(name).await;
        }
        self.objects.add("added", EACH).await;
    }

    /// Returns when the last new resource exists, and its ID has yet to be recorded.
    async fn get_to_mid_create(&self) {
        self.cloud
            .inject(Call::Create, EACH, Fault::DelayReply(SECOND));
        self.delete_and_add().await;
        eventually("the creates have landed", async || {
            self.cloud.calls(Call::Create) >= 3 * EACH
        })
        .await;
    }

    /// Lets an outage outlast the grace period. The sweep must not take it for the owners' absence.
    async fn endure_outage(&self) {
        let failed = self.replicas.count("Failed");
        eventually("a reconcile fails", async || {
            self.replicas.count("Failed") > failed
        })
        .await;
        tokio::time::sleep(GRACE + SECOND).await;
        let error = self.sweep.round().await.unwrap_err();
        assert!(matches!(error, Error::Backend(_)), "{error}");
    }

    async fn assert_nothing_leaked_doubled_or_wrongly_deleted(self) {
        let after = self.objects.settled(2 * EACH).await;
        assert_exactly(&self.cloud, &after);
        for (name, id) in &self.before {
            assert_eq!(
                after.get(name),
                name.starts_with("kept").then_some(id),
                "{name}"
            );
        }
        for name in after.keys() {
            self.objects.delete(name).await;
        }
        let none = self.objects.settled(0).await;
        assert_exactly(&self.cloud, &none);
        // No create is lost on its way here, so one more would have been a duplicate, however brief.
        assert_eq!(self.cloud.calls(Call::Create), 3 * EACH);
        self.sweep.shutdown().await;
    }
}

/// A connection that breaks after the server has carried a write out.
fn losing_replies(client: Client, lossy_writes: Arc<AtomicUsize>) -> Client {
    let send = move |request: Request<Body>| {
        let (client, lossy_writes) = (client.clone(), Arc::clone(&lossy_writes));
        async move {
            let is_write = request.method() != Method::GET;
            let response = client.send(request).await.map_err(io::Error::other)?;
            let take = || {
                lossy_writes.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                    left.checked_sub(1)
                })
            };
            if is_write && response.status().is_success() && take().is_ok_and(|left| left % 2 == 0)
            {
                return Err(io::Error::from(io::ErrorKind::ConnectionReset));
            }
            Ok(response)
        }
    };
    Client::new(tower::service_fn(send), "default")
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_cut_link() {
    let rig = Rig::start(Cluster::shared().await).await;
    rig.get_to_mid_create().await;
    rig.proxy.cut();
    rig.endure_outage().await;
    rig.proxy.restore();
    rig.assert_nothing_leaked_doubled_or_wrongly_deleted().await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn lost_replies_from_the_api_server_and_the_provider() {
    let rig = Rig::start(Cluster::shared().await).await;
    // Each added object takes at least two writes, and each deleted one as many.
    rig.lossy_writes.store(3 * EACH, Ordering::Relaxed);
    rig.cloud.inject(Call::Create, EACH / 4, Fault::LoseReply);
    rig.cloud
        .inject(Call::Create, EACH / 4, Fault::LandLate(SECOND));
    rig.cloud.inject(Call::Delete, EACH, Fault::LoseReply);
    rig.delete_and_add().await;
    eventually("the replies are lost", async || {
        rig.lossy_writes.load(Ordering::Relaxed) == 0
    })
    .await;
    assert!(rig.replicas.count("Failed") > 0);
    rig.assert_nothing_leaked_doubled_or_wrongly_deleted().await;
}

/// The restart also answers the controllers' watches with a 410.
#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_api_server_restart() {
    let mut cluster = Cluster::start().await;
    let rig = Rig::start(&cluster).await;
    rig.get_to_mid_create().await;
    cluster.stop();
    rig.endure_outage().await;
    cluster.restart().await;
    rig.assert_nothing_leaked_doubled_or_wrongly_deleted().await;
}
