use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::resources::Folder;
use crate::{Port, Process};

const NOBODY: u32 = 65534;

/// PostgreSQL. The user `postgres` needs no password, and every other one does.
#[derive(Debug)]
pub struct Postgres {
    process: Process,
    port: Port,
    _folder: Folder,
}

/// Debian keeps the server's programs off the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let paths = versions.map(|version| version.path().join("bin").join(name));
    paths
        .filter(|path| path.is_file())
        .max()
        .unwrap_or(name.into())
}

impl Postgres {
    /// Starts the newest server that Debian's packages installed, or else the one on the `PATH`.
    pub async fn start() -> Self {
        let (folder, port) = (Folder::new(), Port::free());
        let rules =
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
        let (rules, data) = (folder.write("rules", rules), folder.path().join("data"));
        // PostgreSQL refuses to run as root.
        let is_root = folder.path().metadata().is_ok_and(|it| it.uid() == 0);
        if is_root {
            chown(folder.path(), Some(NOBODY), Some(NOBODY)).expect("a folder of our own");
        }
        let command = |name| {
            let mut command = Command::new(program(name));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            command.current_dir(folder.path()).env("PGDATA", &data);
            command
        };
        let flags = [
            "--username=postgres",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ];
        let mut init = Process::spawn(command("initdb").args(flags));
        assert!(init.wait().await.success(), "initdb failed");
        let number = port.address().port().to_string();
        let process = Process::spawn(
            command("postgres")
                .args([
                    "-h",
                    "127.0.0.1",
                    "-p",
                    &number,
                    "-k",
                    "",
                    "-c",
                    "fsync=off",
                ])
                .arg(format!("--hba_file={}", rules.display())),
        );
        process.wait_for_log("ready to accept connections").await;
        Self {
            process,
            port,
            _folder: folder,
        }
    }

    /// The URL for the user `postgres`.
    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.port.address())
    }
}

impl Drop for Postgres {
    /// Unlike a kill, this frees the server's shared memory.
    fn drop(&mut self) {
        if self.process.is_running() {
            self.process.signal("QUIT");
        }
        for _ in 0..500 {
            if self.process.is_running() {
                std::thread::sleep(std::time::Duration::from_millis(10));
            }
        }
    }
}
