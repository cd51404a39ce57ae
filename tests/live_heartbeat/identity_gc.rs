//! The example, always with the documented rights or fewer.

use serde_json::json;
use tenure::backend::Api as _;
use tenure::{Key, Object};
use tenure_testbed::{Access, Cluster, Port, Process, eventually, example};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Mutex, MutexGuard};

use crate::cilium::{CRDS, Cilium, Json, MARK, all, remove, using};
use crate::fixture::{role, shared};

const LONG_AGO: Option<&str> = Some("2023-06-27T10:00:00.123456789Z");
const QUICK: &str = "--identity-gc-interval 100ms --identity-heartbeat-timeout=300ms";

/// Identities are at cluster scope, so one test has them at a time.
struct Site {
    cluster: &'static Cluster,
    cilium: Cilium,
    user: Access,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    async fn new() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let (cluster, _turn) = (shared().await, TURN.lock().await);
        let cilium = Cilium::new(&cluster.client().await);
        for api in [&cilium.identities, &cilium.endpoints, &cilium.slices] {
            for object in all(api).await {
                remove(api, &object.key()).await;
            }
        }
        let user = cluster.limited_to(&role("identity-gc")).await;
        Self {
            cluster,
            cilium,
            user,
            _turn,
        }
    }

    fn start(&self, flags: &str) -> Process {
        start(&self.user, flags)
    }

    /// Runs the first round, stops the process, and returns its log.
    async fn one_round(&self, flags: &str) -> String {
        let mut process = self.start(flags);
        process.wait_for_log("round finished").await;
        assert!(process.terminate().await.success());
        process.stderr()
    }

    async fn settles_on(&self, ids: &[u32]) {
        let what = format!("the identities are {ids:?}");
        eventually(&what, async || self.cilium.ids().await == ids).await;
    }
}

fn start(user: &Access, flags: &str) -> Process {
    user.example("identity_gc", &Vec::from_iter(flags.split_whitespace()))
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_round_follows_ciliums_conventions() {
    let site = Site::new().await;
    let cilium = &site.cilium;
    for id in 1..=4 {
        cilium.add_identity(id, LONG_AGO).await;
    }
    let unmarked = cilium.add_identity(5, None).await;
    cilium.add_identity(6, Some("yesterday")).await;
    cilium.add_endpoint("user", using(1)).await;
    cilium.add_endpoint("own-id", json!({"id": 2})).await;
    cilium.add_endpoint("no-id", json!({"identity": {}})).await;
    cilium.add_endpoint("no-status", json!(null)).await;
    for (name, endpoints) in [("full", json!([{"id": 3}, {}])), ("empty", json!(null))] {
        let slice = Json::new(&Key::cluster(name), json!({"endpoints": endpoints}));
        cilium.slices.create(&slice).await.unwrap();
    }

    let before = all(&cilium.identities).await;
    let log = (site.one_round("--enable-cilium-endpoint-slice --dry-run")).await;
    assert!(
        log.contains("2 would-delete, 2 referenced, 2 would-mark"),
        "{log}"
    );
    assert_eq!(all(&cilium.identities).await, before);

    site.one_round("--enable-cilium-endpoint-slice=true").await;
    assert_eq!(cilium.ids().await, [1, 3, 5, 6]);
    for (id, is_marked) in [(1, false), (3, false), (5, true), (6, true)] {
        let identity = cilium.identity(id).await.unwrap();
        let mark = identity
            .annotation(MARK)
            .map(str::parse::<tenure::machine::Time>);
        assert_eq!(mark.map(|time| time.is_ok()), is_marked.then_some(true));
    }
    assert_eq!(cilium.identity(5).await.unwrap().body, unmarked.body);

    let log = site.one_round("--enable-cilium-endpoint-slice=false").await;
    assert!(log.contains("2 referenced, 2 mark-too-young"), "{log}");
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_counts_the_sources_that_the_cluster_has_at_each_round() {
    let cluster = Cluster::start().await;
    let crd = |kind: &str| {
        CRDS.split("---\n")
            .find(|it| it.contains(&format!("kind: {kind},")))
            .unwrap()
    };
    cluster.apply(crd("CiliumIdentity")).await;
    let cilium = Cilium::new(&cluster.client().await);
    for id in 1..=3 {
        cilium.add_identity(id, LONG_AGO).await;
    }
    let user = cluster.limited_to(&role("identity-gc")).await;
    let process = start(&user, "--enable-cilium-endpoint-slice");
    process
        .wait_for_log("--enable-cilium-endpoint-slice is set, but")
        .await;
    start(&user, "")
        .wait_for_log("CiliumEndpointSlice is not served")
        .await;
    assert_eq!(cilium.ids().await, [1, 2, 3], "no source is no licence");

    cluster.apply(crd("CiliumEndpointSlice")).await;
    let slice = Json::new(
        &Key::cluster("slice"),
        json!({"endpoints": [{"id": 1}, {"id": 2}]}),
    );
    cilium.slices.create(&slice).await.unwrap();
    // It needs no right to a kind that is absent.
    let narrow = role("identity-gc").replace("ciliumendpoints, ", "");
    let process = start(&cluster.limited_to(&narrow).await, QUICK);
    process.wait_for_log("1 deleted, 2 referenced").await;

    // Endpoints in a version that it cannot read might name any identity.
    cluster
        .apply(&crd("CiliumEndpoint").replace("name: v2", "name: v3"))
        .await;
    process
        .wait_for_log("the cluster serves cilium.io/v3/CiliumEndpoint")
        .await;
    start(&user, "")
        .wait_for_log("the cluster serves cilium.io/v3/CiliumEndpoint")
        .await;
    assert_eq!(cilium.ids().await, [1, 2]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_identity_that_is_reused_while_its_delete_waits_stays() {
    let site = Site::new().await;
    for id in 1..=3 {
        site.cilium.add_identity(id, LONG_AGO).await;
    }
    let process = site.start("--identity-gc-rate-limit 1 --identity-gc-rate-interval 3s");
    process.wait_for_log("deleted object key=1 ").await;
    site.cilium.add_endpoint("late", using(3)).await;
    process.wait_for_log("2 deleted, 1 referenced").await;
    assert_eq!(site.cilium.ids().await, [3]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn two_replicas_delete_each_unused_identity_and_touch_no_other() {
    let site = Site::new().await;
    let mut used = Vec::new();
    for id in 0..30 {
        used.push(site.cilium.add_identity(id, None).await);
        site.cilium
            .add_endpoint(&format!("pod-{id}"), using(id))
            .await;
    }
    let mut replicas = [site.start(QUICK), site.start(QUICK)];
    for replica in &replicas {
        replica.wait_for_log("30 referenced").await;
    }
    for id in 2..30 {
        let pod = Key::namespaced("default", &format!("pod-{id}"));
        remove(&site.cilium.endpoints, &pod).await;
    }
    site.settles_on(&[0, 1]).await;
    assert_eq!(all(&site.cilium.identities).await, used[..2]);
    for replica in &mut replicas {
        assert!(replica.terminate().await.success());
    }
    let log = replicas.map(|replica| replica.stderr()).join("\n");
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
    for id in 2..30 {
        assert!(log.contains(&format!("deleted object key={id} ")), "{log}");
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_round_cut_short_by_either_signal_is_taken_up_by_the_next_process() {
    let site = Site::new().await;
    for id in 0..7 {
        site.cilium.add_identity(id, LONG_AGO).await;
    }
    let limited = "--identity-gc-rate-limit 2 --identity-gc-rate-interval 1h0m0s";
    let mut process = site.start(limited);
    site.settles_on(&[2, 3, 4, 5, 6]).await;
    assert!(process.terminate().await.success());

    let mut process = site.start(limited);
    site.settles_on(&[4, 5, 6]).await;
    process.kill();

    assert!(site.one_round("").await.contains("3 objects: 3 deleted"));
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_outlasts_a_cut_link_and_stops_on_a_dead_one() {
    let site = Site::new().await;
    site.cilium.add_identity(1, None).await;
    let proxy = site.cluster.proxy();
    proxy.cut();
    let mut process = start(&site.user.through(&proxy), QUICK);
    process.wait_for_log("round failed").await;
    proxy.restore();
    site.settles_on(&[]).await;
    process.wait_for_log("0 objects").await;
    proxy.black_hole();
    assert!(process.terminate().await.success());
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn each_documented_right_is_needed_and_its_lack_deletes_nothing() {
    let (site, whole) = (Site::new().await, role("identity-gc"));
    site.cilium.add_identity(1, LONG_AGO).await;
    site.cilium.add_identity(2, None).await;
    let lacking = async |from: &str, to: &str, refusal: &str| {
        assert!(whole.contains(from), "{whole}");
        let user = site.cluster.limited_to(&whole.replace(from, to)).await;
        let process = start(&user, "--enable-cilium-endpoint-slice");
        process.wait_for_log(refusal).await;
        assert_eq!(site.cilium.ids().await, [1, 2]);
    };
    let verbs = "[list, patch, delete]";
    let kinds = "[ciliumendpoints, ciliumendpointslices]";
    lacking(
        verbs,
        "[patch, delete]",
        r#"list resource "ciliumidentities""#,
    )
    .await;
    lacking(
        kinds,
        "[ciliumendpointslices]",
        r#"list resource "ciliumendpoints""#,
    )
    .await;
    lacking(
        kinds,
        "[ciliumendpoints]",
        r#"list resource "ciliumendpointslices""#,
    )
    .await;
    lacking(verbs, "[list]", r#"patch resource "ciliumidentities""#).await;
    lacking(
        verbs,
        "[list, patch]",
        r#"delete resource "ciliumidentities""#,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_endpoint_that_cannot_be_read_is_named_and_nothing_goes_until_it_does() {
    let site = Site::new().await;
    site.cilium.add_identity(1, LONG_AGO).await;
    let status = json!({"identity": {"id": "one"}});
    let odd = site.cilium.add_endpoint("odd", status).await;
    let process = site.start(QUICK);
    process.wait_for_log("default/odd cannot be decoded").await;
    assert_eq!(site.cilium.ids().await, [1]);
    remove(&site.cilium.endpoints, &odd.key()).await;
    site.settles_on(&[]).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_serves_metrics() {
    let (site, port) = (Site::new().await, Port::free());
    site.cilium.add_identity(1, LONG_AGO).await;
    let flags = format!("--metrics-address {}", port.address());
    let process = site.start(&flags);
    process.wait_for_log("round finished").await;
    let mut stream = tokio::net::TcpStream::connect(port.address())
        .await
        .unwrap();
    (stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await).unwrap();
    let mut page = String::new();
    stream.read_to_string(&mut page).await.unwrap();
    let deletes = r#"tenure_heartbeat_deletes_total{kind="cilium.io/v2/CiliumIdentity"} 1"#;
    assert!(page.contains(deletes), "{page}");

    let mut second = site.start(&flags);
    assert_eq!(second.wait().await.code(), Some(1));
    assert!(second.stderr().contains(&flags));
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_interval_of_zero_collects_nothing() {
    let site = Site::new().await;
    site.cilium.add_identity(1, LONG_AGO).await;
    let mut process = site.start("--identity-gc-interval 0");
    process.wait_for_log("disabled").await;
    assert!(process.terminate().await.success());
    assert_eq!(site.cilium.ids().await, [1]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_bad_flag_is_refused_by_name_and_help_lists_it() {
    let mut process = Process::spawn(example("identity_gc").arg("--help"));
    let mut help = String::new();
    while let Some(line) = process.next_line().await {
        help += &line;
    }
    assert!(process.wait().await.success());
    for (flag, value) in [
        ("--identity-gc-interval", "15"),
        ("--identity-gc-interval", "1ns"),
        ("--identity-gc-interval", "-5m"),
        ("--identity-heartbeat-timeout", "30ns"),
        ("--identity-gc-rate-limit", "-1"),
        ("--identity-heartbeat-timeout", "0"),
        ("--identity-gc-rate-interval", "0s"),
        ("--identity-gc-rate-limit", "0"),
        ("--enable-cilium-endpoint-slice", "perhaps"),
        ("--metrics-address", "9963"),
    ] {
        let mut process = Process::spawn(example("identity_gc").args([flag, value]));
        assert_eq!(process.wait().await.code(), Some(2), "{flag}");
        assert!(
            process.stderr().contains(flag) && help.contains(flag),
            "{flag}"
        );
    }
}
