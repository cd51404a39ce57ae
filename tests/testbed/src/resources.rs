//! Binaries, ports and folders, and cleaning up after a test process that was killed.

use std::env;
use std::ffi::OsStr;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// The path of `etcd`, `etcdctl`, `kube-apiserver`, `kubectl` or the like: in `KUBEBUILDER_ASSETS`
/// if that is set, and otherwise where `tests/live` installs them.
pub fn tool(name: &str) -> PathBuf {
    let assets = env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty());
    let folder = assets.map_or_else(|| cache().join("cluster-tools/bin"), PathBuf::from);
    let path = folder.join(name);
    assert!(
        path.is_file(),
        "{} is missing: run tests/live, or set KUBEBUILDER_ASSETS to a folder that has it",
        path.display()
    );
    path
}

pub(crate) fn cache() -> PathBuf {
    match env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()) {
        Some(folder) => folder.into(),
        None => env::home_dir().expect("a home folder").join(".cache"),
    }
}

/// A free loopback port that no other test takes, even while its server is down.
#[derive(Debug)]
pub struct Port {
    /// The UDP port of the same number is the claim, across processes.
    claim: UdpSocket,
}

impl Port {
    /// Claims a port.
    pub fn free() -> Self {
        // Below the ports that the kernel gives to outgoing connections.
        let candidates = (0..1000).map(|_| (Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000)));
        let mut claims = candidates.filter_map(|address| {
            let claim = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self { claim })
        });
        claims.next().expect("a free loopback port")
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.claim.local_addr().expect("a bound socket")
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address())
    }
}

/// Runs a shell command when this process ends, unless it is dropped first. No destructor runs
/// after `kill -9`, or for a static, but the kernel still closes the pipe that this waits on.
#[derive(Debug)]
pub(crate) struct LastWill(Child);

impl LastWill {
    pub(crate) fn new(script: &str, argument: impl AsRef<OsStr>) -> Self {
        let shell = Command::new("sh")
            .args(["-c", &format!("read -r _; {script}"), "sh"])
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of the reach of a Ctrl-C.
            .process_group(0)
            .spawn();
        Self(shell.expect("sh starts"))
    }
}

impl Drop for LastWill {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[derive(Debug)]
pub(crate) struct Folder {
    folder: TempDir,
    _will: LastWill,
}

impl Folder {
    pub(crate) fn new() -> Self {
        let folder = TempDir::with_prefix("tenure-testbed-").expect("a temporary folder");
        // The pause lets the servers that write here die first.
        let _will = LastWill::new(r#"sleep 1; rm -rf -- "$1""#, folder.path());
        Self { folder, _will }
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn write(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.path().join(name);
        std::fs::write(&path, contents).expect("a writable temporary folder");
        path
    }
}
