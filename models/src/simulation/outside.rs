//! Systems outside Kubernetes, behind the same scheduler.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::lock;
use super::process::{Link, Message};

type State = Box<dyn Any + Send>;
pub(super) type Answer = Result<Box<dyn Any + Send>, CallError>;

/// A fake cloud, database or other system, whose state is an `S`.
///
/// Each run starts with a new state, which outlives crashes and is compared at each rest as the
/// objects are. A controller's calls meet the same faults as its requests. The handle itself holds
/// no state, so clone it into the controller, the script and the checks.
///
/// ```
/// use std::collections::BTreeSet;
/// use tenure_models::Simulation;
/// use tenure_models::simulation::{CallError, Outside};
///
/// async fn run(roles: Outside<BTreeSet<String>>) -> Result<(), CallError> {
///     roles.write("create the role app", |roles| roles.insert("app".into())).await?;
///     std::future::pending().await
/// }
///
/// let roles = Outside::new("database", BTreeSet::new);
/// Simulation::new("roles")
///     .outside(&roles)
///     .controller(move |_client| run(roles.clone()))
///     .assert();
/// ```
///
/// For [`tenure::create`], see [`Outside::cloud`].
pub struct Outside<S> {
    system: Arc<System>,
    state: PhantomData<fn() -> S>,
}

#[derive(Clone)]
pub(super) struct System {
    pub(super) name: &'static str,
    pub(super) generates_keys: bool,
    make: Arc<dyn Fn() -> State + Send + Sync>,
    view: Arc<dyn Fn(&State) -> Value + Send + Sync>,
}

/// Why a call of an [`Outside`] system failed.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The call had no effect.
    #[error("the call was refused")]
    Refused,
    /// The call may have had its effect, or may have it later.
    #[error("the call got no reply")]
    Unknown,
}

impl<S: Serialize + Send + 'static> Outside<S> {
    /// A system that stories call "the `name`", and whose state `make` gives for each run.
    ///
    /// If the state is a map or a set of strings, each entry counts as one object, which can be
    /// missing, extra or wrongly deleted.
    pub fn new(name: &'static str, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self::with_view(name, make, |state| json(state))
    }
}

fn json(view: &impl Serialize) -> Value {
    serde_json::to_value(view)
        .unwrap_or_else(|error| panic!("an outside system's state is not JSON: {error}"))
}

impl<S: Send + 'static> Outside<S> {
    /// As [`new`](Self::new), but only what `view` gives of the state is compared.
    pub fn with_view<V: Serialize>(
        name: &'static str,
        make: impl Fn() -> S + Send + Sync + 'static,
        view: impl Fn(&S) -> V + Send + Sync + 'static,
    ) -> Self {
        let view = move |state: &State| json(&state.downcast_ref().map(&view));
        Self {
            system: Arc::new(System {
                name,
                generates_keys: false,
                make: Arc::new(move || Box::new(make())),
                view: Arc::new(view),
            }),
            state: PhantomData,
        }
    }

    /// Says that the system picks its entries' keys, as a cloud picks IDs. Entries are then
    /// compared by their values, and a key is masked wherever it stands as a word, so make keys
    /// such as `vm-1`, and not `1`.
    #[must_use]
    pub fn generated_keys(mut self) -> Self {
        Arc::make_mut(&mut self.system).generates_keys = true;
        self
    }

    /// A call that changes nothing. It may be refused or slow, and its caller may crash.
    ///
    /// `what` follows "to" in a story, as in "list the roles". It must be the same in each run.
    pub async fn read<T: Send + 'static>(
        &self,
        what: impl Into<String>,
        read: impl FnOnce(&S) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let this = self.clone();
        let work = async move { this.with(|state| read(state)) };
        self.call(what.into(), false, work).await
    }

    /// A call that may change the state. Beyond the faults of a [`read`](Self::read), its reply may
    /// be lost, and it may land late.
    pub async fn write<T: Send + 'static>(
        &self,
        what: impl Into<String>,
        write: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Result<T, CallError> {
        let this = self.clone();
        (self.call(what.into(), true, async move { this.with(write) })).await
    }

    /// Looks at or changes the state at once, with no fault. It is for scripts and checks.
    ///
    /// # Panics
    ///
    /// Outside a run of a simulation that [has](super::Simulation::outside) this system. So do
    /// `read` and `write`.
    pub fn with<T>(&self, act: impl FnOnce(&mut S) -> T) -> T {
        let (link, place) = self.locate();
        let instance = &link.systems[place];
        instance.touch();
        match lock(&instance.state).downcast_mut() {
            Some(state) => act(state),
            None => panic!("two outside systems are named {:?}", self.system.name),
        }
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        what: String,
        is_write: bool,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, CallError> {
        let (link, system) = self.locate();
        let (reply, replied) = oneshot::channel();
        link.send(Message::Call(Call {
            system,
            what,
            is_write,
            work: work.map(|output| Box::new(output) as State).boxed(),
            reply: Some(reply),
        }));
        let output = replied.await.unwrap_or(Err(CallError::Unknown))?;
        (output.downcast().map(|output| *output)).map_err(|_| CallError::Unknown)
    }

    fn locate(&self) -> (Arc<Link>, usize) {
        let name = self.system.name;
        let found = Link::current().and_then(|link| {
            let place = (link.systems.iter()).position(|other| other.system.name == name)?;
            Some((link, place))
        });
        found.unwrap_or_else(|| {
            panic!(
                "the {name} exists only in a run of a simulation that names it in `.outside(..)`"
            )
        })
    }
}

impl<S> Outside<S> {
    pub(super) fn system(&self) -> Arc<System> {
        Arc::clone(&self.system)
    }
}

impl<S> Clone for Outside<S> {
    fn clone(&self) -> Self {
        Self {
            system: self.system(),
            state: PhantomData,
        }
    }
}

impl<S> fmt::Debug for Outside<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Outside").field(&self.system.name).finish()
    }
}

/// A call on its way. Its work is the scheduler's to run, so that it can outlive its caller.
pub(super) struct Call {
    pub(super) system: usize,
    pub(super) what: String,
    pub(super) is_write: bool,
    pub(super) work: BoxFuture<'static, State>,
    pub(super) reply: Option<oneshot::Sender<Answer>>,
}

/// A system in one run.
pub(super) struct Instance {
    pub(super) system: Arc<System>,
    state: Mutex<State>,
    /// Whether the state may have changed since the scheduler last looked.
    is_touched: AtomicBool,
}

pub(super) type Entries = BTreeMap<String, Value>;

impl Instance {
    pub(super) fn new(system: &Arc<System>) -> Self {
        Self {
            system: Arc::clone(system),
            state: Mutex::new((system.make)()),
            is_touched: AtomicBool::new(true),
        }
    }

    pub(super) fn touch(&self) {
        self.is_touched.store(true, Relaxed);
    }

    pub(super) fn take_touch(&self) -> bool {
        self.is_touched.swap(false, Relaxed)
    }

    pub(super) fn entries(&self) -> Entries {
        let as_set = |elements: &[Value]| {
            let keys = elements.iter().map(|element| element.as_str());
            let entries = keys.map(|key| Some((key?.to_owned(), Value::Null)));
            (entries.collect::<Option<Entries>>()).filter(|set| set.len() == elements.len())
        };
        let view = (self.system.view)(&lock(&self.state));
        match view {
            Value::Object(members) => members.into_iter().collect(),
            _ => (view.as_array().and_then(|elements| as_set(elements)))
                .unwrap_or_else(|| Entries::from([(String::new(), view)])),
        }
    }
}
