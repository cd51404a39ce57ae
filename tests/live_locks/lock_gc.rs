//! The example, as an operator runs it.

use tenure::backend::kv::Write;
use tenure_testbed::{Etcd, Process, eventually, example};

use crate::support::*;

const PREFIX: &str = "cilium/state/identities/v1/locks";

pub fn lock_gc(url: &str, flags: &[&str]) -> Process {
    Process::spawn(example("lock_gc").args(["--endpoints", url]).args(flags))
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_breaks_stale_locks_and_nothing_else() {
    let server = Etcd::start().await;
    let (url, store) = (server.url(), connect(&server.url()).await);
    let labels = format!("{PREFIX}/k8s:app.kubernetes.io/name=web;");
    let cilium = lock_as_etcd_does(&store, &labels).await;
    let plain = lock_as_etcd_does(&store, &format!("{PREFIX}/plain")).await;
    let node = locker(&url, "node-7", patient()).await;
    let held = node.lock(format!("{PREFIX}/ours"), LONG).await.unwrap();
    let (outside, _) = lock_as_etcd_does(&store, &format!("{PREFIX}-2/x")).await;
    let data = format!("{PREFIX}/notes/1");
    write(
        &store,
        Write::Put(data.clone().into(), "secret".into(), Some(plain.1)),
    )
    .await;
    let before = keys(&store, "").await;

    let mut dry = lock_gc(&url, &["--prefix", PREFIX, "--max-hold", "1s", "--dry-run"]);
    dry.wait_for_log("node-7").await;
    assert!(dry.terminate().await.success());
    assert!(dry.stderr().contains("would break") && keys(&store, "").await == before);

    let mut real = lock_gc(&url, &["--prefix", PREFIX, "--max-hold", "1s"]);
    queue_reaches(&store, PREFIX, 1).await;
    held.lost().await;
    assert!(real.terminate().await.success());
    assert_eq!(keys(&store, "").await, [outside, data]);
    let log = real.stderr();
    let line = |key: &str| log.lines().find(|line| line.contains(key)).expect(&log);
    for (key, lease) in [cilium, plain] {
        for part in [
            "broke a stale lock",
            "age=",
            &format!("lease={lease}"),
            "holder=\"unknown\"",
        ] {
            assert!(line(&key).contains(part), "{log}");
        }
    }
    assert!(
        line("/ours/").contains("holder=\"node-7\"") && !log.contains("secret"),
        "{log}"
    );
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_outlasts_an_outage() {
    let mut server = Etcd::start().await;
    let store = connect(&server.url()).await;
    lock_as_etcd_does(&store, "locks/x").await;
    server.stop();
    let mut process = lock_gc(&server.url(), &["--prefix", "locks/", "--max-hold", "1s"]);
    process.wait_for_log("could not be listed").await;
    server.restart().await;
    process.wait_for_log("broke a stale lock").await;
    assert!(process.terminate().await.success());
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_stops_on_sigterm_while_etcd_does_not_answer() {
    let server = Etcd::start().await;
    let proxy = server.proxy();
    proxy.black_hole();
    let password = tempfile::NamedTempFile::new().unwrap();
    let login = [
        "--user",
        "a",
        "--password-file",
        password.path().to_str().unwrap(),
    ];
    // It hangs in its first list, and then in logging in.
    for flags in [&[][..], &login] {
        let connections = proxy.connections();
        let mut process = lock_gc(&proxy.url(), &[&["--prefix", "locks/"], flags].concat());
        eventually("it has connected", async || {
            proxy.connections() > connections
        })
        .await;
        assert!(process.terminate().await.success());
        assert!(process.stderr().contains("stopping on SIGTERM"));
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_refuses_bad_flags() {
    let server = Etcd::start().await;
    for (flags, complaint) in [
        (&["--prefix", ""][..], "--prefix"),
        (&[], "--prefix"),
        (&["--prefix", "locks/", "--max-hold", "0s"], "--max-hold"),
        (&["--prefix", "locks/", "--max-hold", "1ns"], "--max-hold"),
        (&["--prefix", "locks/", "--max-hold", "50"], "--max-hold"),
        (
            &["--prefix", "locks/", "--cacert", "no-such.pem"],
            "no-such.pem",
        ),
    ] {
        let mut process = lock_gc(&server.url(), flags);
        assert!(!process.wait().await.success());
        assert!(process.stderr().contains(complaint), "{}", process.stderr());
    }
    let address = server.address();
    for (url, complaint) in [
        (format!("https://{address}"), "--cacert"),
        (format!("ftp://{address}"), "--endpoints"),
        (format!("http://{address},grpc://{address}"), "--endpoints"),
        (format!("http://{address}x"), "--endpoints"),
        ("http://".to_owned(), "--endpoints"),
    ] {
        let mut process = lock_gc(&url, &["--prefix", "locks/"]);
        assert!(!process.wait().await.success());
        assert!(process.stderr().contains(complaint), "{}", process.stderr());
    }
}
