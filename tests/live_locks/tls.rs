//! Mutual TLS, passwords and tokens, with the permissions that the docs ask for.

use std::path::Path;
use std::process::Command;

use tenure::backend::ErrorKind;
use tenure::backend::etcd::Etcd;
use tenure::backend::etcd::client::{
    Certificate, ConnectOptions, Identity, Permission, TlsOptions,
};
use tenure::backend::kv::Store;
use tenure::locks::{Batch, Error, Locker};
use tenure_testbed::{Port, Process, eventually, tool};

use crate::lock_gc::lock_gc;
use crate::support::*;

/// Writes an authority `ca.pem`, and `peer.pem` with `peer.key` for both the server and its clients.
fn issue_certificates(folder: &Path) {
    let leaf = "-subj /CN=peer -keyout peer.key -out peer.pem -CA ca.pem -CAkey ca.key \
        -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    for flags in ["-subj /CN=authority -keyout ca.key -out ca.pem", leaf] {
        let output = Command::new("openssl")
            .current_dir(folder)
            .args("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1".split(' '))
            .args(flags.split_whitespace())
            .output()
            .expect("this test needs the openssl program");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}

async fn enable_authentication(admin: &Etcd) {
    let mut client = admin.client();
    let agent = [
        Permission::read_write("locks/").with_prefix(),
        Permission::read_write("ids/").with_prefix(),
    ];
    let reader = [Permission::read("locks/").with_prefix()];
    for (name, permissions) in [
        ("root", &[][..]),
        ("agent", &agent),
        ("collector", &agent[..1]),
        ("reader", &reader),
    ] {
        client
            .user_add(name, format!("{name}-password"), None)
            .await
            .unwrap();
        client.role_add(name).await.unwrap();
        client.user_grant_role(name, name).await.unwrap();
        for permission in permissions {
            client
                .role_grant_permission(name, permission.clone())
                .await
                .unwrap();
        }
    }
    client.auth_enable().await.unwrap();
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn tls_and_authentication_are_passed_through() {
    let folder = tempfile::tempdir().unwrap();
    issue_certificates(folder.path());
    let file = |name: &str| folder.path().join(name).display().to_string();
    let (client_port, peer_port) = (Port::free(), Port::free());
    let (url, peer) = (
        format!("https://{}", client_port.address()),
        format!("http://{}", peer_port.address()),
    );
    let mut command = Command::new(tool("etcd"));
    command
        .args(["--data-dir", &file("data"), "--bcrypt-cost", "4"])
        .args([
            "--listen-client-urls",
            &url,
            "--advertise-client-urls",
            &url,
        ])
        .args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ])
        .args(["--initial-cluster", &format!("default={peer}")])
        .args([
            "--cert-file",
            &file("peer.pem"),
            "--key-file",
            &file("peer.key"),
        ])
        .args(["--trusted-ca-file", &file("ca.pem"), "--client-cert-auth"]);
    let mut server = Process::spawn(&mut command);

    let read = |name| std::fs::read(file(name)).unwrap();
    let trusting = TlsOptions::new().ca_certificate(Certificate::from_pem(read("ca.pem")));
    let mutual = trusting
        .clone()
        .identity(Identity::from_pem(read("peer.pem"), read("peer.key")));
    let secure = ConnectOptions::new().with_tls(mutual);
    let open = async |options| Etcd::connect(&[&url], options).await;
    let admin = open(secure.clone()).await.unwrap();
    eventually("etcd is ready", async || admin.list(b"x").await.is_ok()).await;
    let stranger = open(ConnectOptions::new().with_tls(trusting))
        .await
        .unwrap();
    assert!(stranger.list(b"x").await.is_err());
    enable_authentication(&admin).await;

    let wrong = open(secure.clone().with_user("agent", "wrong")).await;
    assert_eq!(wrong.unwrap_err().kind(), ErrorKind::Forbidden);
    let store = open(secure.with_user("agent", "agent-password"))
        .await
        .unwrap();
    let agent = Locker::builder(store.clone(), "node-7")
        .config(patient())
        .start()
        .unwrap();
    let forbidden =
        |error| matches!(error, Error::Backend(error) if error.kind() == ErrorKind::Forbidden);
    assert!(forbidden(agent.lock("elsewhere", LONG).await.unwrap_err()));
    let mut held = agent.lock("locks/x", LONG).await.unwrap();
    assert!(forbidden(held.put("elsewhere", "1").await.unwrap_err()));
    held.put("ids/x", "1").await.unwrap();

    // A restart ends every token.
    server.kill();
    let _server = Process::spawn(&mut command);
    eventually("it has a new token", async || {
        held.get("ids/x").await.is_ok()
    })
    .await;

    let run = |user: &str, flags: &[&str]| {
        // As an editor on Windows saves it.
        std::fs::write(file(user), format!("\u{feff}{user}-password\r\n")).unwrap();
        let (ca, cert, key, password) = (
            file("ca.pem"),
            file("peer.pem"),
            file("peer.key"),
            file(user),
        );
        let tls = ["--cacert", &ca, "--cert", &cert, "--key", &key];
        let rest = [
            "--user",
            user,
            "--password-file",
            &password,
            "--max-hold",
            "1s",
        ];
        lock_gc(&url, &[&tls, &rest, flags].concat())
    };
    let mut refused = run("collector", &["--prefix", "ids/"]);
    assert!(!refused.wait().await.success() && refused.stderr().contains("permission denied"));
    run("reader", &["--prefix", "locks/", "--dry-run"])
        .wait_for_log("would break")
        .await;
    run("collector", &["--prefix", "locks/"])
        .wait_for_log("broke a stale lock")
        .await;
    tokio::time::timeout(LONG, held.lost()).await.unwrap();

    let _held = agent.lock("locks/y", LONG).await.unwrap();
    agent.shutdown().await;
    assert_eq!(keys(&store, "locks/").await, [""; 0]);
}

/// A JWT names the revision of etcd's users and roles, so any change to those outdates it.
#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_change_of_roles_under_jwts_costs_no_request_and_no_lock() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "a key for this test").unwrap();
    let jwt = format!(
        "jwt,sign-method=HS256,ttl=1h,priv-key={}",
        secret.path().display()
    );
    let server =
        tenure_testbed::Etcd::start_with(&["--auth-token", &jwt, "--bcrypt-cost", "4"]).await;
    let url = server.url();
    enable_authentication(&connect(&url).await).await;
    let log_in = async |user: &str| {
        let options = ConnectOptions::new().with_user(user, format!("{user}-password"));
        Etcd::connect(&[&url], options).await.unwrap()
    };
    let add_role = async |name: &str| log_in("root").await.client().role_add(name).await.unwrap();
    let start = |store| {
        Locker::builder(store, "node-7")
            .config(patient())
            .start()
            .unwrap()
    };
    let store = log_in("agent").await;
    let (first, second) = (start(store.clone()), start(log_in("agent").await));
    let mut held = first.lock("locks/x", LONG).await.unwrap();
    let waiter = queue_for(&second, "locks/x", &store).await;

    add_role("before-a-write").await;
    held.write(Batch::new().create("ids/x", "1")).await.unwrap();
    add_role("before-a-read").await;
    assert_eq!(held.get("ids/x").await, Ok(Some("1".into())));
    add_role("before-a-list").await;
    assert_eq!(keys(&store, "locks/").await.len(), 2);
    add_role("before-an-unlock").await;
    held.unlock().await.unwrap();
    let held = waiter.await.unwrap().unwrap();

    let password = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&password, "collector-password").unwrap();
    let login = [
        "--user",
        "collector",
        "--password-file",
        password.path().to_str().unwrap(),
    ];
    let mut collector = lock_gc(
        &url,
        &[&["--prefix", "locks/", "--max-hold", "2s"], &login[..]].concat(),
    );
    collector.wait_for_log("collecting stale locks").await;
    add_role("before-a-break").await;
    tokio::time::timeout(LONG, held.lost()).await.unwrap();
    assert!(collector.terminate().await.success());
    assert!(
        !collector.stderr().contains("is old"),
        "{}",
        collector.stderr()
    );

    let _held = first.lock("locks/y", LONG).await.unwrap();
    add_role("before-a-revoke").await;
    first.shutdown().await;
    assert_eq!(keys(&store, "locks/").await, [""; 0]);

    // A write that was refused twice, for its token and then for its password, is in no doubt.
    let mut held = second.lock("locks/z", LONG).await.unwrap();
    let mut root = log_in("root").await.client();
    root.user_change_password("agent", "another").await.unwrap();
    for _ in 0..2 {
        let error = held.put("ids/z", "1").await.unwrap_err();
        assert!(matches!(error, Error::Backend(error) if error.kind() == ErrorKind::Forbidden));
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn lock_gc_names_the_flag_of_a_file_that_is_not_what_it_should_be() {
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::free());
    issue_certificates(folder.path());
    let file = |name: &str| folder.path().join(name).display().to_string();
    let hollow = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    std::fs::write(file("hollow.pem"), hollow).unwrap();
    std::fs::write(file("notes.txt"), "no PEM here").unwrap();
    std::fs::write(file("ca.der"), [0x30, 0x82, 0xff]).unwrap();
    for (scheme, [ca, cert, key], complaint) in [
        ("https", ["notes.txt", "peer.pem", "peer.key"], "--cacert"),
        ("https", ["hollow.pem", "peer.pem", "peer.key"], "--cacert"),
        ("https", ["ca.der", "peer.pem", "peer.key"], "--cacert"),
        ("https", ["ca.key", "peer.pem", "peer.key"], "--cacert"),
        ("https", ["ca.pem", "peer.key", "peer.key"], "--cert"),
        ("https", ["ca.pem", "peer.pem", "peer.pem"], "--key"),
        ("https", ["ca.pem", "peer.pem", "ca.key"], "--key"),
        ("http", ["ca.pem", "peer.pem", "peer.key"], "--endpoints"),
    ] {
        let [ca, cert, key] = [ca, cert, key].map(file);
        let flags = [
            "--prefix", "locks/", "--cacert", &ca, "--cert", &cert, "--key", &key,
        ];
        let mut process = lock_gc(&format!("{scheme}://{}", port.address()), &flags);
        assert!(!process.wait().await.success());
        let log = process.stderr();
        assert!(log.starts_with(&format!("error: {complaint}")), "{log}");
    }
}
