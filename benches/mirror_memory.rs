//! The peak memory of `mirror` in a live relist, against that after its first sync.
//!
//! It needs Linux, and the servers that `tests/live` installs.
//!
//! ```text
//! cargo build --release --features kube --example mirror
//! cargo bench --features kube --bench mirror_memory
//! ```

use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tenure_testbed::{Cluster, Process};

const OBJECTS: usize = 20_000;

async fn write(api: &kube::Api<ConfigMap>, indexes: impl Iterator<Item = usize>, fill: &str) {
    let write = async |index| {
        let (name, parameters) = (format!("map-{index:05}"), PatchParams::apply("bench"));
        let object = json!({
            "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": {"name": name}, "data": {"settings": fill.repeat(1024)},
        });
        (api.patch(&name, &parameters, &Patch::Apply(object)).await).unwrap();
    };
    stream::iter(indexes).for_each_concurrent(32, write).await;
}

fn mebibytes(process: &Process, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|it| it.strip_prefix(field));
    let kibibytes = line.and_then(|it| it.split_whitespace().next()).unwrap();
    kibibytes.parse::<f64>().unwrap() / 1024.0
}

async fn read(mirror: &mut Process, lines: usize, event: &str) {
    for _ in 0..lines {
        let line = mirror.next_line().await.unwrap();
        assert!(line.contains(event), "{line}");
    }
}

#[tokio::main]
async fn main() {
    let cluster = Cluster::start_with(&["--watch-cache=false"]).await;
    let (namespace, proxy) = (cluster.namespace().await, cluster.proxy());
    let api = kube::Api::namespaced(cluster.client().await, &namespace);
    write(&api, 0..OBJECTS, "a").await;

    let flags = ["--resource", "v1/ConfigMap", "--namespace", &namespace];
    let mut mirror = cluster.admin().through(&proxy).example("mirror", &flags);
    read(&mut mirror, OBJECTS, "added").await;
    read(&mut mirror, 1, "synced").await;
    let synced = mebibytes(&mirror, "VmRSS:");

    for (step, fill, share) in [(10, "b", "a tenth"), (1, "c", "all")] {
        proxy.cut();
        write(&api, (step - 1..OBJECTS).step_by(step), fill).await;
        cluster.etcd().compact().await;
        proxy.restore();
        read(&mut mirror, OBJECTS / step, "updated").await;
        let peak = mebibytes(&mirror, "VmHWM:");
        println!(
            "relist of {OBJECTS} objects, {share} changed: {synced:.1} MiB after the first sync, \
             {peak:.1} MiB at the peak: {:.2} times",
            peak / synced
        );
    }
    assert!(mirror.terminate().await.success());
}
