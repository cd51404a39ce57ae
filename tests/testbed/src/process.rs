use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use tokio::sync::mpsc;

use crate::resources::LastWill;
use crate::wait::{PATIENCE, eventually, eventually_some};

/// A command for one of the package's examples, which must have been built. It reaches no cluster
/// until it is given a `KUBECONFIG`.
pub fn example(name: &str) -> Command {
    let test = std::env::current_exe().expect("the test's own path");
    let profile = test
        .ancestors()
        .nth(2)
        .expect("a test in cargo's target folder");
    let path = profile.join("examples").join(name);
    assert!(
        path.is_file(),
        "{} is missing: run tests/live, which builds the examples",
        path.display()
    );
    Command::new(path)
}

/// A running program. Dropping it kills it, and in a failing test prints the end of its log.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Child,
    will: Option<LastWill>,
    stdout: mpsc::UnboundedReceiver<String>,
    stderr: Arc<Mutex<Vec<String>>>,
    stderr_reader: JoinHandle<()>,
}

impl Process {
    /// Starts a program, cut off from the ambient cluster and from any HTTP proxy.
    pub fn spawn(command: &mut Command) -> Self {
        if !command.get_envs().any(|(name, _)| name == "KUBECONFIG") {
            command.env("KUBECONFIG", "/dev/null");
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.env_remove("KUBERNETES_SERVICE_HOST");
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(name);
        }
        let name = Path::new(command.get_program()).display().to_string();
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child =
            (command.spawn()).unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let will = LastWill::new(r#"kill -KILL "$1""#, child.id().to_string());

        let (lines, stdout) = mpsc::unbounded_channel();
        read_lines(child.stdout.take(), move |line| _ = lines.send(line));
        let stderr = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&stderr);
        let stderr_reader = read_lines(child.stderr.take(), move |line| {
            log.lock().unwrap().push(line)
        });
        Self {
            name,
            child,
            will: Some(will),
            stdout,
            stderr,
            stderr_reader,
        }
    }

    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next line of its standard output, or `None` at the end.
    pub async fn next_line(&mut self) -> Option<String> {
        let line = tokio::time::timeout(PATIENCE, self.stdout.recv()).await;
        line.unwrap_or_else(|_| panic!("{} printed nothing in {PATIENCE:?}", self.name))
    }

    /// The lines of its standard output that are waiting to be read.
    pub fn lines_so_far(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.stdout.try_recv().ok()).collect()
    }

    /// Its standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().join("\n")
    }

    /// Waits until its standard error contains `text`.
    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("{} logs {text:?}", self.name), async || {
            let ended = self.stderr_reader.is_finished();
            let found = self.stderr().contains(text);
            assert!(
                found || !ended,
                "{} ended without logging {text:?}",
                self.name
            );
            found
        })
        .await;
    }

    /// Whether it has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.status().is_none()
    }

    /// Sends a signal, such as `INT`, `STOP` or `CONT`.
    pub fn signal(&mut self, signal: &str) {
        assert!(self.is_running(), "{} has exited", self.name);
        let kill = [
            "-c",
            r#"kill -s "$1" "$2""#,
            "sh",
            signal,
            &self.id().to_string(),
        ];
        let status = Command::new("sh").args(kill).status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "cannot send {signal}"
        );
    }

    /// Sends SIGTERM, and waits until it exits.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal("TERM");
        self.wait().await
    }

    /// `kill -9`. It is gone when this returns.
    pub fn kill(&mut self) {
        _ = self.child.kill();
        self.will = None;
        _ = self.child.wait();
    }

    /// Waits until it exits, and its standard error is whole.
    pub async fn wait(&mut self) -> ExitStatus {
        eventually_some(&format!("{} exits", self.name), async || {
            self.status().filter(|_| self.stderr_reader.is_finished())
        })
        .await
    }

    /// Waits until a server is `ready`, and fails at once if it exits instead.
    pub(crate) async fn serve(&mut self, mut ready: impl AsyncFnMut() -> bool) {
        eventually(&format!("{} is ready", self.name), async || {
            assert!(self.is_running(), "{} exited as it started", self.name);
            ready().await
        })
        .await;
    }

    fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("a child of this process")?;
        // Its ID is free for another process now.
        self.will = None;
        Some(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking()
            && let Ok(log) = self.stderr.lock()
        {
            let end = &log[log.len().saturating_sub(20)..];
            eprintln!("--- the log of {} ends:\n{}", self.name, end.join("\n"));
        }
    }
}

fn read_lines(
    pipe: Option<impl Read + Send + 'static>,
    mut take: impl FnMut(String) + Send + 'static,
) -> JoinHandle<()> {
    let lines = BufReader::new(pipe.expect("a pipe")).split(b'\n');
    thread::spawn(move || {
        for line in lines.map_while(Result::ok) {
            take(String::from_utf8_lossy(&line).into_owned());
        }
    })
}
