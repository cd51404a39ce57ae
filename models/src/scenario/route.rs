use std::fmt;
use std::hash::{Hash, Hasher};

/// A process that sends requests. Its index tells it from the others, and stories use its name.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    index: u8,
    name: &'static str,
}

impl Actor {
    /// An actor with a name such as "replica 1" or "the collector".
    pub const fn new(index: u8, name: &'static str) -> Self {
        Self { index, name }
    }

    /// Its place in the scenario's arrays.
    pub const fn index(self) -> usize {
        self.index as usize
    }

    /// Its name in stories.
    pub const fn name(self) -> &'static str {
        self.name
    }
}

impl PartialEq for Actor {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Actor {}

impl Hash for Actor {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.index.hash(hasher);
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl From<Actor> for &'static str {
    fn from(actor: Actor) -> Self {
        actor.name
    }
}

/// How the world treats a request.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub(crate) server: &'static str,
    pub(crate) writes: bool,
    pub(crate) lane: u8,
    pub(crate) prompt: bool,
    pub(crate) reliable: bool,
}

impl Route {
    /// A request that changes nothing, to a server such as "the API server".
    pub const fn read(server: &'static str) -> Self {
        Self {
            server,
            writes: false,
            lane: 0,
            prompt: false,
            reliable: false,
        }
    }

    /// A request that can land after its sender has given up.
    pub const fn write(server: &'static str) -> Self {
        Self {
            writes: true,
            ..Self::read(server)
        }
    }

    /// Separates an actor's independent requests, such as those for different keys.
    ///
    /// Requests are served in any order, but a state remembers the order in which those of one
    /// lane were sent, and fairness is owed to the oldest that can be served.
    #[must_use]
    pub const fn lane(mut self, lane: u8) -> Self {
        self.lane = lane;
        self
    }

    /// Delivers the answer in the step that serves the request, which saves many states. Each
    /// check in which this takes effect prints it as an assumption.
    ///
    /// No behaviour is lost if the sender neither reads the time when the answer comes, nor can
    /// get another input first that changes what it does with it.
    #[must_use]
    pub const fn prompt(mut self) -> Self {
        self.prompt = true;
        self
    }

    /// Spares the request every fault but its sender's crash. Each check in which this takes
    /// effect prints it as an assumption.
    #[must_use]
    pub const fn reliable(mut self) -> Self {
        self.reliable = true;
        self
    }
}
