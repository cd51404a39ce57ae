//! Mutual TLS and passwords, with the permissions that the docs ask for.

use std::path::Path;
use std::process::Command;

use tenure::backend::ErrorKind;
use tenure::backend::etcd::Etcd;
use tenure::backend::etcd::client::{
    Certificate, ConnectOptions, Identity, Permission, TlsOptions,
};
use tenure::backend::kv::Store;
use tenure::locks::{Error, Locker};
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
