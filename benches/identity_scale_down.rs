//! The shape of cilium/cilium#26514 on a real API server: 1,000 deployments scale to zero under two
//! replicas of `identity_gc`. It fails if an identity goes while in use, or if one remains.
//!
//! It needs the servers that `tests/live` installs. `PODS` is the size of each deployment.
//!
//! ```text
//! cargo build --release --features kube --example identity_gc
//! PODS=20 cargo bench --features kube --bench identity_scale_down
//! ```

#[path = "../tests/live_heartbeat/cilium.rs"]
mod cilium;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tenure::{Key, Object};
use tenure_testbed::{Cluster, eventually};

use self::cilium::{CRDS, Cilium, remove, using};

const IDENTITIES: u32 = 1000;
const CLIENTS: usize = 32;
const FLAGS: [&str; 2] = [
    "--identity-gc-interval=10s",
    "--identity-heartbeat-timeout=15s",
];

fn pod(id: u32, replica: u32) -> String {
    format!("app-{id}-{replica}")
}

#[tokio::main]
async fn main() {
    let pods: u32 = std::env::var("PODS").map_or(20, |pods| pods.parse().expect("PODS: a count"));
    let cluster = Cluster::start().await;
    cluster.apply(CRDS).await;
    let cilium = &Cilium::new(&cluster.client().await);

    let start = Instant::now();
    let deploy = stream::iter(0..IDENTITIES).map(async |id| {
        let identity = cilium.add_identity(id, None).await;
        for replica in 0..pods {
            cilium.add_endpoint(&pod(id, replica), using(id)).await;
        }
        (id, identity.version())
    });
    let deployments: Vec<_> = deploy.buffer_unordered(CLIENTS).collect().await;
    let (endpoints, took) = (IDENTITIES * pods, start.elapsed());
    println!("created {IDENTITIES} identities and {endpoints} endpoints in {took:.1?}");

    let mut replicas = [(); 2].map(|()| cluster.admin().example("identity_gc", &FLAGS));
    let all_kept = format!("{IDENTITIES} objects: {IDENTITIES} referenced");
    for replica in &replicas {
        replica.wait_for_log(&all_kept).await;
    }
    for replica in &replicas {
        println!("{}", replica.stderr());
    }

    let start = Instant::now();
    let scale_down =
        stream::iter(deployments).for_each_concurrent(CLIENTS, async |(id, version)| {
            for replica in (0..pods).rev() {
                if replica == 0 {
                    let now = cilium.identity(id).await.map(|identity| identity.version());
                    assert_eq!(
                        now.as_ref(),
                        Some(&version),
                        "{id} was written while in use"
                    );
                }
                let endpoint = Key::namespaced("default", &pod(id, replica));
                remove(&cilium.endpoints, &endpoint).await;
            }
        });
    scale_down.await;
    let (took, left) = (start.elapsed(), cilium.ids().await.len());
    println!("scaled to zero in {took:.1?}; {left} identities were left, none touched in use");

    let start = Instant::now();
    eventually("no identity remains", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        cilium.ids().await.is_empty()
    })
    .await;
    let (took, flags) = (start.elapsed(), FLAGS.join(" "));
    println!("0 identities remain {took:.1?} after the last endpoint, with {flags}");
    for replica in &mut replicas {
        assert!(replica.terminate().await.success());
        let log = replica.stderr();
        let [rounds, failed, deletes] =
            ["round finished", "failed", "deleted object"].map(|event| log.matches(event).count());
        println!("a replica: {rounds} rounds, {deletes} deletes, {failed} failures");
    }
}
