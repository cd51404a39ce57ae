//! The testbed's own promises, on which the other suites' faults rest.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tenure_testbed::{Cluster, Etcd, EtcdCluster, Moto, Process, eventually};
use tokio::time::{Instant, timeout};

fn put(member: &Etcd, key: &str) -> bool {
    let mut command = member.etcdctl();
    let output = command
        .args(["--command-timeout=1s", "put", key, "x"])
        .output();
    output.unwrap().status.success()
}

fn has_locally(member: &Etcd, key: &str) -> bool {
    let output = member
        .etcdctl()
        .args(["get", "--consistency=s", key])
        .output()
        .unwrap();
    assert!(output.status.success());
    !output.stdout.is_empty()
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn an_isolated_member_neither_sends_nor_receives() {
    let etcd = EtcdCluster::start().await;
    let leader = etcd.leader().await;
    let follower = (leader + 1) % 3;
    etcd.isolate(follower);
    assert!(!put(etcd.member(follower), "from"));
    eventually("the majority writes", async || {
        put(etcd.member(leader), "to")
    })
    .await;
    assert!(!has_locally(etcd.member(leader), "from"));
    assert!(!has_locally(etcd.member(follower), "to"));
    etcd.rejoin(follower);
    eventually("it catches up", async || {
        has_locally(etcd.member(follower), "to")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_proxy_cuts_holds_and_delays() {
    let cluster = Cluster::shared().await;
    let proxy = cluster.proxy();
    let client = cluster.admin().through(&proxy).client().await;
    let moment = Duration::from_millis(300);
    client.apiserver_version().await.unwrap();

    proxy.cut();
    client.apiserver_version().await.unwrap_err();
    proxy.restore();

    proxy.black_hole();
    let mut held = Box::pin(client.apiserver_version());
    timeout(moment, &mut held).await.unwrap_err();
    proxy.restore();
    held.await.unwrap();

    proxy.set_delay(moment);
    let start = Instant::now();
    client.apiserver_version().await.unwrap();
    assert!(start.elapsed() >= moment);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn the_controller_manager_and_moto_start() {
    // A controller that leaves the shared cluster alone.
    let cluster = Cluster::shared().await;
    let mut manager = cluster.controller_manager("ttl", &["-v=2"]);
    manager.wait_for_log("Started controller").await;
    assert!(manager.is_running());
    let moto = Moto::start().await;
    tokio::net::TcpStream::connect(moto.address())
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn servers_die_with_a_test_process_that_is_killed() {
    const VICTIM: &str = "TENURE_TESTBED_VICTIM";
    if std::env::var_os(VICTIM).is_some() {
        let etcd = Etcd::start().await;
        println!("\nlistening on {}", etcd.address());
        return std::future::pending().await;
    }
    let scratch = tempfile::tempdir().unwrap();
    let is_empty = |folder: &Path| folder.read_dir().unwrap().next().is_none();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "servers_die_with"]);
    let mut victim = Process::spawn(command.env(VICTIM, "1").env("TMPDIR", scratch.path()));
    let address = loop {
        if let Some(address) = victim
            .next_line()
            .await
            .unwrap()
            .strip_prefix("listening on ")
        {
            break address.to_owned();
        }
    };
    let listens = async || tokio::net::TcpStream::connect(&address).await.is_ok();
    assert!(listens().await && !is_empty(scratch.path()));
    victim.kill();
    eventually("etcd is gone", async || {
        !listens().await && is_empty(scratch.path())
    })
    .await;
}
