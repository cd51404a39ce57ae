//! The example `owner_gc` beside kube-controller-manager, with its rate limit lifted, on one real
//! API server.
//!
//! It needs the servers that `tests/live` installs. `ROUNDS` is how often each deletion is timed,
//! and `UNRELATED` is the number of bystanders of each kind in a stream of deletions.
//!
//! ```text
//! cargo build --release --features kube --example owner_gc
//! cargo bench --features kube --bench owners_peer [deletions | stream]
//! ```

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use kube::Client;
use tenure::backend::{Api as _, Kind, Preconditions, Propagation, kube::Api};
use tenure::{Key, Object, OwnerReference, Resource};
use tenure_testbed::{Access, Cluster, Process, Proxy};

const CLIENTS: usize = 16;
const ALL_RIGHTS: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, \
    rules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]}";

struct Bench {
    cluster: Cluster,
    client: Client,
    maps: Api<Resource>,
    user: Access,
}

/// A collector, behind a proxy that counts.
struct Running {
    proxy: Proxy,
    _process: Process,
}

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

async fn create(api: &Api<Resource>, key: Key, owner: Option<OwnerReference>) -> Resource {
    let mut object = Resource::new(&key, ());
    object.metadata.owner_references.extend(owner);
    api.create(&object).await.unwrap()
}

async fn create_many(
    api: &Api<Resource>,
    namespace: &str,
    count: usize,
    owner: Option<OwnerReference>,
) {
    let key = |n| Key::namespaced(namespace, &format!("object-{n}"));
    let add = async |n| _ = create(api, key(n), owner.clone()).await;
    stream::iter(0..count)
        .for_each_concurrent(CLIENTS, add)
        .await;
}

fn reference(owner: &Resource) -> Option<OwnerReference> {
    Some(OwnerReference::new("v1", "ConfigMap", owner.name(), owner.uid()).blocking())
}

impl Bench {
    async fn start(&self, ours: bool) -> Running {
        let proxy = self.cluster.proxy();
        let user = self.user.through(&proxy);
        let kubeconfig = format!("--kubeconfig={}", user.kubeconfig().display());
        let flags = [
            &kubeconfig,
            "--kube-api-qps=100000",
            "--kube-api-burst=100000",
        ];
        let _process = match ours {
            true => user.example("owner_gc", &[]),
            false => self.cluster.controller_manager("garbagecollector", &flags),
        };
        let nobody = OwnerReference::new("v1", "ConfigMap", "nobody", "c0ffee".into());
        let canary = create(
            &self.maps,
            Key::namespaced("default", "canary"),
            Some(nobody),
        )
        .await;
        self.gone(&canary).await;
        // Both discover anew just after their start.
        tokio::time::sleep(Duration::from_secs(3)).await;
        Running { proxy, _process }
    }

    async fn gone(&self, object: &Resource) {
        while self.maps.get(&object.key()).await.unwrap().is_some() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn delete(&self, owner: &Resource, policy: Propagation) {
        let (key, any) = (owner.key(), Preconditions::default());
        self.maps.delete(&key, &any, policy).await.unwrap();
        self.gone(owner).await;
    }

    /// The collectors' requests. Every other client is exempt from flow control.
    async fn requests(&self) -> u64 {
        let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
        let page = self.client.request_text(request).await.unwrap();
        let series =
            "apiserver_flowcontrol_dispatched_requests_total{flow_schema=\"global-default\"";
        let line = page.lines().find(|line| line.starts_with(series));
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }

    /// Prints what some work costs, and gives its time.
    async fn measure(&self, name: &str, running: &Running, work: impl Future<Output = ()>) -> f64 {
        let (requests, bytes, start) =
            (self.requests().await, running.proxy.bytes(), Instant::now());
        work.await;
        let seconds = start.elapsed().as_secs_f64();
        let mib = (running.proxy.bytes() - bytes) as f64 / f64::from(1 << 20);
        let requests = self.requests().await - requests;
        println!("{name}: {seconds:.2} s, {requests} requests, {mib:.2} MiB");
        seconds
    }

    async fn deletion(&self, ours: bool, policy: Propagation, dependents: usize) -> f64 {
        let namespace = self.cluster.namespace().await;
        let owner = create(&self.maps, Key::namespaced(&namespace, "owner"), None).await;
        create_many(&self.maps, &namespace, dependents, reference(&owner)).await;
        let running = self.start(ours).await;
        let connections = running.proxy.connections();
        let name = format!(
            "{} ({connections} connections), {policy:?}, {dependents}",
            who(ours)
        );
        let maps = kube::Api::<k8s_openapi::api::core::v1::ConfigMap>::namespaced(
            self.client.clone(),
            &namespace,
        );
        let (all, one) = (
            kube::api::ListParams::default(),
            kube::api::ListParams::default().limit(1),
        );
        let work = async {
            self.delete(&owner, policy).await;
            while policy != Propagation::Orphan && !maps.list(&one).await.unwrap().items.is_empty()
            {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let seconds = self.measure(&name, &running, work).await;
        let left = maps.list(&all).await.unwrap().items;
        assert_eq!(
            left.len(),
            if policy == Propagation::Orphan {
                dependents
            } else {
                0
            }
        );
        maps.delete_collection(&Default::default(), &all)
            .await
            .unwrap();
        seconds
    }

    async fn deletions(&self) {
        use Propagation::{Background, Foreground, Orphan};
        for (policy, dependents) in [
            (Foreground, 1),
            (Foreground, 2000),
            (Background, 2000),
            (Orphan, 2000),
        ] {
            let mut ratios = Vec::new();
            for _ in 0..setting("ROUNDS", 3) {
                let ours = self.deletion(true, policy, dependents).await;
                ratios.push(ours / self.deletion(false, policy, dependents).await);
            }
            ratios.sort_by(f64::total_cmp);
            println!(
                "=> {:.2} of the peer's time, in the median\n",
                ratios[ratios.len() / 2]
            );
        }
    }

    /// One foreground deletion each second, of a ConfigMap that owns another.
    async fn stream(&self) {
        let (namespace, unrelated) = (self.cluster.namespace().await, setting("UNRELATED", 50_000));
        let secrets = Api::dynamic(
            self.client.clone(),
            &Kind::namespaced("v1", "Secret"),
            "secrets",
        );
        for (kinds, api) in [
            ("ConfigMaps", &self.maps),
            ("ConfigMaps and as many Secrets", &secrets),
        ] {
            create_many(api, &namespace, unrelated, None).await;
            let key = |name: String| Key::namespaced(&namespace, &name);
            let one = async |n| {
                tokio::time::sleep(Duration::from_secs(n)).await;
                let owner = create(&self.maps, key(format!("owner-{n}")), None).await;
                create(&self.maps, key(format!("dependent-{n}")), reference(&owner)).await;
                let start = Instant::now();
                self.delete(&owner, Propagation::Foreground).await;
                start.elapsed()
            };
            for ours in [true, false] {
                let running = self.start(ours).await;
                let name = format!("{}, 60 deletions beside {unrelated} {kinds}", who(ours));
                let work = async {
                    let mut times = futures_util::future::join_all((0..60).map(&one)).await;
                    times.sort();
                    println!("median {:.2?}, longest {:.2?}", times[30], times[59]);
                };
                self.measure(&name, &running, work).await;
            }
        }
    }
}

fn who(ours: bool) -> &'static str {
    if ours { "ours" } else { "peer" }
}

#[tokio::main]
async fn main() {
    let cluster = Cluster::start().await;
    let (client, user) = (cluster.client().await, cluster.limited_to(ALL_RIGHTS).await);
    let maps = Api::dynamic(
        client.clone(),
        &Kind::namespaced("v1", "ConfigMap"),
        "configmaps",
    );
    let bench = Bench {
        cluster,
        client,
        maps,
        user,
    };
    let part = std::env::args().skip(1).find(|it| !it.starts_with('-'));
    if part.as_deref() != Some("stream") {
        bench.deletions().await;
    }
    if part.as_deref() != Some("deletions") {
        bench.stream().await;
    }
}
