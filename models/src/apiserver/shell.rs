//! The server behind a `kube::Client`, on tokio.

use std::convert::Infallible;
use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use kube::Client;
use serde::Serialize;
use serde_json::Value;
use tenure::Clock;
use tokio::sync::watch::{Receiver, Sender};
use tokio::time::{Instant, sleep_until};

use super::patch::yaml_options;
use super::{Core, Id, Reply, Request, Watch, failure};

/// How many changes a watch may fall behind before it gets a 410.
const HISTORY: usize = 10_000;
const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);

type Body = UnsyncBoxBody<Bytes, Infallible>;

/// A Kubernetes API server in this process. A clone is the same server.
#[derive(Clone)]
pub struct ApiServer {
    /// Each change wakes the watches.
    state: Arc<Sender<State>>,
    clock: Clock,
}

struct State {
    core: Core,
    runs_controllers: bool,
    unsupported: Vec<String>,
}

/// Why an object could not be added.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct AddError(String);

impl ApiServer {
    /// A server with the built-in kinds and the namespace `default`. Its clock starts at the present
    /// second, and then follows tokio's.
    pub fn new() -> Self {
        let clock = Clock::starting_at(Clock::system().now().whole_seconds());
        let state = State {
            core: Core::new(clock.now()),
            runs_controllers: true,
            unsupported: Vec::new(),
        };
        Self {
            state: Arc::new(Sender::new(state)),
            clock,
        }
    }

    /// Stops the collection of dependents and the emptying of namespaces and CRDs, so that the
    /// server is as bare as that of envtest.
    #[must_use]
    pub fn without_controllers(self) -> Self {
        (self.state).send_modify(|state| state.runs_controllers = false);
        self
    }

    /// A client whose default namespace is `default`.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as `kube::Client::new` does.
    pub fn client(&self) -> Client {
        let server = self.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let server = server.clone();
            async move {
                let (parts, body) = request.into_parts();
                let request = Request::new(&parts, body.collect_bytes().await?);
                Ok::<_, kube::Error>(server.serve(&request))
            }
        });
        Client::new(service, "default")
    }

    /// Creates an object, such as `MyKind::crd()`, whose kind is then served at once. One that
    /// needs a namespace and names none goes into `default`.
    pub fn add(&self, object: &impl Serialize) -> Result<(), AddError> {
        self.write(|state| state.core.add(object, self.clock.now()).map_err(AddError))
    }

    /// Creates each object of a manifest, in order.
    pub fn add_yaml(&self, manifest: &str) -> Result<(), AddError> {
        let objects: Vec<Value> =
            serde_saphyr::from_multiple_with_options(manifest, yaml_options())
                .map_err(|error| AddError(format!("the manifest is not YAML: {error}")))?;
        (objects.iter().filter(|object| !object.is_null())).try_for_each(|object| self.add(object))
    }

    /// Every object, in order of kind, namespace and name.
    pub fn objects(&self) -> Vec<(Id, Value)> {
        let state = self.state.borrow();
        let objects = state.core.objects();
        (objects.map(|(id, object)| (id.clone(), Value::clone(object)))).collect()
    }

    /// Forgets all history. A watch or a paged list that is behind then gets a 410.
    pub fn compact(&self) {
        self.state.send_modify(|state| state.core.compact());
    }

    /// The requests that a real server would have served and this one could not, each once. They
    /// were answered with a 501. A test should end by asserting that there are none.
    pub fn unsupported(&self) -> Vec<String> {
        self.state.borrow().unsupported.clone()
    }

    fn write<T>(&self, write: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_if_modified(|state| {
            let revision = state.core.revision();
            result = Some(write(state));
            while state.runs_controllers && state.core.housekeep(self.clock.now()).is_some() {}
            state.core.keep_history(HISTORY);
            state.core.revision() != revision
        });
        result.expect("the closure has run")
    }

    fn serve(&self, request: &Request) -> http::Response<Body> {
        let whole =
            |response: http::Response<Bytes>| response.map(|it| Full::new(it).boxed_unsync());
        self.write(|state| match state.core.handle(request, self.clock.now()) {
            Reply::Done(response) => whole(response),
            Reply::Watch(watch) => {
                let lines = lines(watch, self.state.subscribe(), request.timeout());
                let frames = lines.map(|line| Ok(Frame::data(line)));
                http::Response::new(StreamBody::new(frames).boxed_unsync())
            }
            Reply::Unsupported(what) => {
                let response = failure(501, "NotImplemented", &what);
                if !state.unsupported.contains(&what) {
                    state.unsupported.push(what);
                }
                whole(response)
            }
        })
    }
}

fn lines(
    watch: Watch,
    state: Receiver<State>,
    timeout: Option<Duration>,
) -> impl Stream<Item = Bytes> + Send + use<> {
    let end = timeout.map(|timeout| Instant::now() + timeout);
    let start = (watch, state, Instant::now() + BOOKMARK_PERIOD);
    stream::unfold(
        start,
        move |(mut watch, mut state, mut bookmark_at)| async move {
            loop {
                let line = {
                    let core = &state.borrow_and_update().core;
                    match watch.next(core) {
                        Some(event) => Some(event.line),
                        None if watch.has_ended(core) => return None,
                        None if Instant::now() < bookmark_at => None,
                        None => {
                            bookmark_at = Instant::now() + BOOKMARK_PERIOD;
                            watch.bookmark(core)
                        }
                    }
                };
                if let Some(line) = line {
                    return Some((line, (watch, state, bookmark_at)));
                }
                let timed_out = async {
                    match end {
                        Some(end) => sleep_until(end).await,
                        None => pending().await,
                    }
                };
                tokio::select! {
                    biased;
                    () = timed_out => return None,
                    changed = state.changed() => changed.ok()?,
                    () = sleep_until(bookmark_at) => {}
                }
            }
        },
    )
}

impl Default for ApiServer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ApiServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let revision = self.state.borrow().core.revision();
        (f.debug_struct("ApiServer").field("revision", &revision)).finish_non_exhaustive()
    }
}
