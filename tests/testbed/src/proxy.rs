use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use crate::Port;

/// Proxies run here, so that they keep going while a test blocks its own runtime.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("a runtime")
});

/// A TCP proxy on loopback. TLS passes through it.
#[derive(Debug)]
pub struct Proxy {
    port: Port,
    state: watch::Sender<State>,
    listener: JoinHandle<()>,
}

#[derive(Debug, Default)]
struct State {
    /// How many connections were accepted. Each has its number.
    accepted: u64,
    bytes: AtomicU64,
    closed_up_to: u64,
    dead_up_to: u64,
    refusing: bool,
    holding_requests: bool,
    holding_replies: bool,
    delay: Duration,
    /// The peer URLs of the etcd members whose connections are closed.
    refused_peers: Vec<String>,
}

impl Proxy {
    /// Starts a proxy in front of a server on loopback.
    pub fn start(server: SocketAddr) -> Self {
        assert!(server.ip().is_loopback(), "{server} is not on loopback");
        let port = Port::free();
        let state = watch::Sender::new(State::default());
        let _runtime = RUNTIME.enter();
        let listener = std::net::TcpListener::bind(port.address()).and_then(|listener| {
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        });
        let listener = listener.expect("a free port");
        let listener = RUNTIME.spawn(accept(listener, server, state.clone()));
        Self {
            port,
            state,
            listener,
        }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `http://` and the address.
    pub fn url(&self) -> String {
        self.port.url()
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> u64 {
        self.state.borrow().accepted
    }

    /// How many bytes it has passed on, in both directions.
    pub fn bytes(&self) -> u64 {
        self.state.borrow().bytes.load(Ordering::Relaxed)
    }

    /// Closes the open connections, with whatever they held. New ones work.
    pub fn close_connections(&self) {
        self.state
            .send_modify(|state| state.closed_up_to = state.accepted);
    }

    /// Closes the open connections, and every new one until [`restore`](Self::restore).
    pub fn cut(&self) {
        self.state.send_modify(|state| state.refusing = true);
        self.close_connections();
    }

    /// The open connections stay open and never pass another byte. New ones work.
    pub fn silence_connections(&self) {
        self.state
            .send_modify(|state| state.dead_up_to = state.accepted);
    }

    /// Holds all traffic, on new connections too, until [`restore`](Self::restore) delivers it.
    pub fn black_hole(&self) {
        self.state
            .send_modify(|state| state.holding_requests = true);
        self.hold_replies();
    }

    /// Requests reach the server, and its replies are held until [`restore`](Self::restore). Over
    /// TLS, only a connection that is already open gets as far as a request.
    pub fn hold_replies(&self) {
        self.state.send_modify(|state| state.holding_replies = true);
    }

    /// Delays all that the server sends from now on, without limiting its rate.
    pub fn set_delay(&self, delay: Duration) {
        self.state.send_modify(|state| state.delay = delay);
    }

    /// Ends a cut, a hold and a delay.
    pub fn restore(&self) {
        self.state.send_modify(|state| {
            (
                state.refusing,
                state.holding_requests,
                state.holding_replies,
            ) = (false, false, false);
            state.delay = Duration::ZERO;
        });
    }

    pub(crate) fn refuse_peer(&self, peer_url: &str, refused: bool) {
        self.state.send_modify(|state| {
            state.refused_peers.retain(|url| url != peer_url);
            state
                .refused_peers
                .extend(refused.then(|| peer_url.to_owned()));
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, server: SocketAddr, state: watch::Sender<State>) {
    loop {
        let Ok((client, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        let mut number = 0;
        state.send_modify(|state| {
            state.accepted += 1;
            number = state.accepted;
        });
        let connection = Connection {
            number,
            state: state.subscribe(),
            peer: OnceLock::new(),
        };
        tokio::spawn(async move { connection.run(client, server).await });
    }
}

struct Connection {
    number: u64,
    state: watch::Receiver<State>,
    /// The etcd member that dialled, once one of its requests has said so.
    peer: OnceLock<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Requests,
    Replies,
}

impl Connection {
    async fn run(&self, mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let relay = async {
            let mut server = TcpStream::connect(server).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            let (from_client, to_client) = client.split();
            let (from_server, to_server) = server.split();
            tokio::try_join!(
                self.pump(from_client, to_server, Direction::Requests),
                self.pump(from_server, to_client, Direction::Replies),
            )
            .map(drop)
        };
        tokio::select! {
            biased;
            () = self.until(|state| self.is_closed(state)) => Ok(()),
            result = relay => result,
        }
    }

    async fn pump(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        direction: Direction,
    ) -> io::Result<()> {
        // An empty chunk is the end, which is held and delayed like any other.
        let (queue, mut queued) = mpsc::channel::<(Instant, Vec<u8>)>(4096);
        let read = async move {
            let mut buffer = vec![0; 64 * 1024];
            loop {
                let length = from.read(&mut buffer).await.unwrap_or(0);
                let mut due = Instant::now();
                match direction {
                    Direction::Requests => self.identify(&buffer[..length]),
                    Direction::Replies => due += self.state.borrow().delay,
                }
                if queue.send((due, buffer[..length].to_vec())).await.is_err() || length == 0 {
                    return Ok(());
                }
            }
        };
        let write = async {
            while let Some((due, chunk)) = queued.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.until(|state| self.is_closed(state) || self.passes(state, direction))
                    .await;
                if self.is_closed(&self.state.borrow()) {
                    return Err(io::ErrorKind::ConnectionAborted.into());
                }
                (self.state.borrow().bytes).fetch_add(chunk.len() as u64, Ordering::Relaxed);
                to.write_all(&chunk).await?;
            }
            to.shutdown().await
        };
        tokio::try_join!(read, write).map(drop)
    }

    fn identify(&self, request: &[u8]) {
        if request.starts_with(b"GET /raft") || request.starts_with(b"POST /raft") {
            let text = String::from_utf8_lossy(request);
            if let Some(url) = text
                .lines()
                .find_map(|line| line.strip_prefix("X-Peerurls: "))
            {
                _ = self.peer.set(url.to_owned());
            }
        }
    }

    fn is_closed(&self, state: &State) -> bool {
        state.refusing
            || self.number <= state.closed_up_to
            || (self.peer.get()).is_some_and(|peer| state.refused_peers.contains(peer))
    }

    fn passes(&self, state: &State, direction: Direction) -> bool {
        self.number > state.dead_up_to
            && !match direction {
                Direction::Requests => state.holding_requests,
                Direction::Replies => state.holding_replies,
            }
    }

    async fn until(&self, holds: impl FnMut(&State) -> bool) {
        _ = self.state.clone().wait_for(holds).await;
    }
}
