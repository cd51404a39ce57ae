use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::resources::Folder;
use crate::{Port, Process, Proxy, eventually_some, tool};

/// One etcd member, without TLS.
#[derive(Debug)]
pub struct Etcd {
    process: Process,
    command: Command,
    client: Port,
    _peer: Port,
    _folder: Folder,
}

impl Etcd {
    /// Starts a cluster of one member.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Starts a cluster of one member, with more flags.
    pub async fn start_with(flags: &[&str]) -> Self {
        let peer = Port::free();
        let urls = [peer.url()];
        let mut etcd = Self::spawn(0, peer, &urls, flags);
        etcd.ready().await;
        etcd
    }

    fn spawn(index: usize, peer: Port, peer_urls: &[String], flags: &[&str]) -> Self {
        let (folder, client) = (Folder::new(), Port::free());
        let members = peer_urls.iter().enumerate();
        let members: Vec<_> = members
            .map(|(index, url)| format!("m{index}={url}"))
            .collect();
        let mut command = Command::new(tool("etcd"));
        command
            .arg("--data-dir")
            .arg(folder.path().join("data"))
            .args(["--name", &format!("m{index}")])
            .args(["--listen-client-urls", &client.url()])
            .args(["--advertise-client-urls", &client.url()])
            .args(["--listen-peer-urls", &peer.url()])
            .args(["--initial-advertise-peer-urls", &peer_urls[index]])
            .args(["--initial-cluster", &members.join(",")])
            .args(flags);
        Self {
            process: Process::spawn(&mut command),
            command,
            client,
            _peer: peer,
            _folder: folder,
        }
    }

    async fn ready(&mut self) {
        let address = self.address();
        let health = async || http(address, "GET /health", "").await;
        (self.process)
            .serve(async || {
                health()
                    .await
                    .is_some_and(|reply| reply["health"] == "true")
            })
            .await;
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.client.address()
    }

    /// The client URL.
    pub fn url(&self) -> String {
        self.client.url()
    }

    /// A new proxy in front of the client port.
    pub fn proxy(&self) -> Proxy {
        Proxy::start(self.address())
    }

    /// An `etcdctl` command for this member.
    pub fn etcdctl(&self) -> Command {
        let mut command = Command::new(tool("etcdctl"));
        command
            .env("ETCDCTL_API", "3")
            .args(["--endpoints", &self.url()]);
        command
    }

    /// `kill -9`. The data stays.
    pub fn stop(&mut self) {
        self.process.kill();
    }

    /// Kills it if it runs, and starts it on the same ports and data.
    pub async fn restart(&mut self) {
        self.stop();
        self.process = Process::spawn(&mut self.command);
        self.ready().await;
    }

    /// Forgets all history, so that no watch can resume from any revision read before.
    pub async fn compact(&self) {
        // The key is `testbed` in Base64. A watch may start at the compacted revision, hence two.
        let filler = json!({"key": "dGVzdGJlZA=="});
        self.call("kv/put", &filler).await;
        let reply = self.call("kv/put", &filler).await;
        let request = json!({"revision": reply["header"]["revision"], "physical": true});
        self.call("kv/compaction", &request).await;
    }

    async fn call(&self, method: &str, request: &Value) -> Value {
        let reply = http(
            self.address(),
            &format!("POST /v3/{method}"),
            &request.to_string(),
        )
        .await;
        let reply = reply.unwrap_or_default();
        assert!(
            reply["header"].is_object(),
            "etcd's {method} failed: {reply}"
        );
        reply
    }
}

/// Three etcd members whose peer traffic runs through proxies.
#[derive(Debug)]
pub struct EtcdCluster {
    members: Vec<Etcd>,
    proxies: [Proxy; 3],
}

impl EtcdCluster {
    /// Starts the members, and waits for a leader.
    pub async fn start() -> Self {
        let ports = [(); 3].map(|()| Port::free());
        let proxies = ports.each_ref().map(|port| Proxy::start(port.address()));
        let urls = proxies.each_ref().map(Proxy::url);
        // Without it, a member that returns forces an election.
        let spawn = |(index, port)| Etcd::spawn(index, port, &urls, &["--pre-vote"]);
        let mut members: Vec<_> = ports.into_iter().enumerate().map(spawn).collect();
        for member in &mut members {
            member.ready().await;
        }
        Self { members, proxies }
    }

    /// Member 0, 1 or 2.
    pub fn member(&self, index: usize) -> &Etcd {
        &self.members[index]
    }

    /// Member 0, 1 or 2, to stop or restart.
    pub fn member_mut(&mut self, index: usize) -> &mut Etcd {
        &mut self.members[index]
    }

    /// Waits until a member says that it leads, and gives its index.
    pub async fn leader(&self) -> usize {
        eventually_some("etcd has a leader", async || {
            for (index, member) in self.members.iter().enumerate() {
                let status = http(member.address(), "POST /v3/maintenance/status", "{}").await;
                let status = status.unwrap_or_default();
                if status["leader"].is_string() && status["leader"] == status["header"]["member_id"]
                {
                    return Some(index);
                }
            }
            None
        })
        .await
    }

    /// Cuts the Raft traffic between a member and its peers, both ways. Clients still reach it.
    pub fn isolate(&self, index: usize) {
        self.proxies[index].cut();
        self.refuse(index, true);
    }

    /// Ends a member's isolation.
    pub fn rejoin(&self, index: usize) {
        self.refuse(index, false);
        self.proxies[index].restore();
    }

    fn refuse(&self, index: usize, refused: bool) {
        for proxy in &self.proxies {
            proxy.refuse_peer(&self.proxies[index].url(), refused);
        }
    }
}

/// One request to etcd's JSON gateway. HTTP/1.0 keeps the reply free of chunks.
async fn http(address: SocketAddr, request: &str, body: &str) -> Option<Value> {
    let exchange = async {
        let mut stream = TcpStream::connect(address).await.ok()?;
        let length = body.len();
        let request = format!(
            "{request} HTTP/1.0\r\nHost: {address}\r\nContent-Length: {length}\r\n\r\n{body}"
        );
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.ok()?;
        serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()
    };
    tokio::time::timeout(Duration::from_secs(20), exchange)
        .await
        .ok()?
}
