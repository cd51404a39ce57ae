use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::json;

use crate::resources::Folder;
use crate::{Process, Proxy, example};

/// One user's way to a [`Cluster`](crate::Cluster).
#[derive(Clone, Debug)]
pub struct Access {
    folder: Arc<Folder>,
    token: String,
    kubeconfig: PathBuf,
}

impl Access {
    pub(crate) fn new(folder: Arc<Folder>, server: SocketAddr, token: String) -> Self {
        let authority = folder.path().join("certs/apiserver.crt");
        let cluster =
            json!({"server": format!("https://{server}"), "certificate-authority": authority});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "user"}}],
        });
        let name = format!("kubeconfig-{:x}", fastrand::u64(..));
        let kubeconfig = folder.write(&name, &format!("{config:#}"));
        Self {
            folder,
            token,
            kubeconfig,
        }
    }

    /// The same user, connecting through a proxy from [`Cluster::proxy`](crate::Cluster::proxy).
    pub fn through(&self, proxy: &Proxy) -> Self {
        Self::new(
            Arc::clone(&self.folder),
            proxy.address(),
            self.token.clone(),
        )
    }

    /// The value for `KUBECONFIG`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A new client without retries, which lives as long as the current runtime.
    pub async fn client(&self) -> Client {
        self.try_client()
            .await
            .expect("a client from the testbed's kubeconfig")
    }

    /// It fails until the server has written its certificate.
    pub(crate) async fn try_client(&self) -> Result<Client, Box<dyn std::error::Error>> {
        let kubeconfig = Kubeconfig::read_from(&self.kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        config.default_retry = false;
        config.proxy_url = None;
        Ok(config.try_into()?)
    }

    /// Starts a program as this user.
    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::spawn(command.env("KUBECONFIG", &self.kubeconfig))
    }

    /// Starts one of the package's examples as this user.
    pub fn example(&self, name: &str, arguments: &[&str]) -> Process {
        self.spawn(example(name).args(arguments))
    }
}
