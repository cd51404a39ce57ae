use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube::Client;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::resources::Folder;
use crate::{Access, Etcd, Port, Process, Proxy, credentials, manifests, tool};

/// How many users without rights the server knows, for [`Cluster::limited_to`].
const USERS: usize = 100;

/// etcd and kube-apiserver. There are no nodes and no controllers.
#[derive(Debug)]
pub struct Cluster {
    server: Process,
    command: Command,
    port: Port,
    etcd: Etcd,
    admin: Access,
    secret: String,
    users: AtomicUsize,
    namespaces: AtomicUsize,
    folder: Arc<Folder>,
}

impl Cluster {
    /// The one cluster for all tests of this binary that neither restart nor compact it.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await
    }

    /// Starts a cluster.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Starts a cluster with more flags for kube-apiserver, such as `--watch-cache=false`.
    pub async fn start_with(flags: &[&str]) -> Self {
        let mut command = Command::new(tool("kube-apiserver"));
        let (folder, port) = (Arc::new(Folder::new()), Port::free());
        let etcd = Etcd::start().await;
        let secret = credentials::secret();
        let (private_key, public_key) = credentials::key_pair();
        let mut tokens = format!("{secret},admin,admin,system:masters\n");
        tokens.extend((0..USERS).map(|user| format!("{secret}-{user},user-{user},{user}\n")));
        for (flag, path) in [
            ("--cert-dir", folder.path().join("certs")),
            ("--token-auth-file", folder.write("tokens.csv", &tokens)),
            (
                "--service-account-key-file",
                folder.write("accounts.pub", &public_key),
            ),
            (
                "--service-account-signing-key-file",
                folder.write("accounts.key", &private_key),
            ),
        ] {
            command.arg(flag).arg(path);
        }
        command
            .args(["--etcd-servers", &etcd.url()])
            .args(["--secure-port", &port.address().port().to_string()])
            .args(["--bind-address", "127.0.0.1"])
            // A loopback address is accepted only with the endpoint reconciler off.
            .args(["--advertise-address", "127.0.0.1"])
            .args(["--endpoint-reconciler-type", "none"])
            .args(["--service-cluster-ip-range", "10.0.0.0/24"])
            .args(["--service-account-issuer", "https://127.0.0.1"])
            .args(["--authorization-mode", "RBAC"])
            .args(["--disable-admission-plugins", "ServiceAccount"])
            .args(flags);
        let mut cluster = Self {
            server: Process::spawn(&mut command),
            command,
            admin: Access::new(Arc::clone(&folder), port.address(), secret.clone()),
            port,
            etcd,
            secret,
            users: AtomicUsize::new(0),
            namespaces: AtomicUsize::new(0),
            folder,
        };
        cluster.ready().await;
        cluster
    }

    async fn ready(&mut self) {
        let ready = async || {
            let Some(client) = self.admin.try_client().await.ok() else {
                return false;
            };
            manifests::answers(&client, "/readyz").await
                && manifests::answers(&client, "/api/v1/namespaces/default").await
        };
        self.server.serve(ready).await;
    }

    /// The user who may do anything.
    pub fn admin(&self) -> &Access {
        &self.admin
    }

    /// A new client of the admin's.
    pub async fn client(&self) -> Client {
        self.admin.client().await
    }

    /// The admin's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        self.admin.kubeconfig()
    }

    /// A new user who has only the Roles and ClusterRoles in the YAML, and discovery. Any other
    /// object in it is ignored.
    pub async fn limited_to(&self, rbac: &str) -> Access {
        let user = self.users.fetch_add(1, Ordering::Relaxed);
        assert!(user < USERS, "a cluster has only {USERS} limited users");
        manifests::grant(&self.client().await, &format!("user-{user}"), rbac).await;
        let token = format!("{}-{user}", self.secret);
        Access::new(Arc::clone(&self.folder), self.address(), token)
    }

    /// Creates a namespace that no other test has, and gives its name.
    pub async fn namespace(&self) -> String {
        let name = format!("test-{}", self.namespaces.fetch_add(1, Ordering::Relaxed));
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        manifests::apply(&self.client().await, &namespace).await;
        name
    }

    /// Applies the objects in YAML or JSON, in order, and waits until each CRD among them is served.
    pub async fn apply(&self, yaml: &str) {
        let client = self.client().await;
        for object in manifests::parse(yaml) {
            manifests::apply(&client, &object).await;
        }
    }

    /// Where kube-apiserver listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// A new proxy in front of kube-apiserver, for [`Access::through`].
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.address())
    }

    /// Its etcd. With `--watch-cache=false`, compacting that gives every older version a 410.
    pub fn etcd(&self) -> &Etcd {
        &self.etcd
    }

    /// Its etcd, to stop or restart.
    pub fn etcd_mut(&mut self) -> &mut Etcd {
        &mut self.etcd
    }

    /// Kills kube-apiserver. etcd keeps the objects.
    pub fn stop(&mut self) {
        self.server.kill();
    }

    /// Kills kube-apiserver if it runs, and starts it on the same port. Its watch cache starts
    /// empty, so a watch from an older version gets a 410.
    pub async fn restart(&mut self) {
        self.stop();
        self.server = Process::spawn(&mut self.command);
        self.ready().await;
    }

    /// Starts kube-controller-manager with these controllers, such as `garbagecollector`, and more
    /// flags. It takes some seconds to begin its work.
    pub fn controller_manager(&self, controllers: &str, flags: &[&str]) -> Process {
        let mut command = Command::new(tool("kube-controller-manager"));
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .args(["--controllers", controllers])
            .args(["--leader-elect=false", "--secure-port=0"])
            .args(flags);
        Process::spawn(&mut command)
    }
}
