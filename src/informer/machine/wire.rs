//! Between the reflector and a source: requests go out with their deadlines, and whatever comes
//! back becomes an input. The driver and the models both go through here.

use std::time::Duration;

use super::{Input, Payload, Request, version_of};
use crate::Version;
use crate::backend::{
    ContinueToken, Error, ErrorKind, Item, ListRequest, Page, UNPAGED_PATIENCE, WatchEvent,
    WatchRequest,
};

/// How long past its timeout a watch may be silent before its connection counts as dead.
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// A watch that the server ends sooner than this has not run its course.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A connection that breaks later than this was idle, and did not choke on an event.
const SHORTEST_IDLE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub page_size: u32,
    pub request_timeout: Duration,
    pub watch_timeout: Duration,
}

/// A request as the source gets it. `timeout` is for its answer, and `deadline` for a whole watch.
#[derive(Debug)]
pub enum Call {
    List {
        request: ListRequest,
        timeout: Duration,
    },
    Watch {
        request: WatchRequest,
        timeout: Duration,
        deadline: Duration,
    },
    BackOff,
}

impl Limits {
    pub fn call<T: Into<ContinueToken>>(&self, request: Request<T>) -> Call {
        let deadline = self.watch_timeout.saturating_add(WATCH_GRACE);
        match request {
            Request::List(after) => Call::List {
                request: ListRequest::new(self.page_size, after.map(T::into)),
                timeout: self.request_timeout,
            },
            Request::ListUnpaged => Call::List {
                request: ListRequest::new(0, None),
                timeout: self.request_timeout.saturating_mul(UNPAGED_PATIENCE),
            },
            Request::Watch(after) => Call::Watch {
                request: WatchRequest::new(after, self.watch_timeout),
                timeout: self.request_timeout.min(deadline),
                deadline,
            },
            Request::BackOff => Call::BackOff,
        }
    }

    /// The end of a watch that had opened, with its error if it had one.
    pub fn closed<V, R, T>(&self, error: Option<ErrorKind>, lasted: Duration) -> Input<V, R, T> {
        let was_idle = lasted >= SHORTEST_IDLE.min(self.watch_timeout);
        match error {
            None => Input::Ended {
                at_once: self.is_brief(lasted),
            },
            Some(ErrorKind::Unavailable) => Input::Stalled,
            Some(ErrorKind::Unknown) if !was_idle => Input::Stalled,
            Some(kind) => Input::Failed(kind),
        }
    }

    pub fn is_brief(&self, watch: Duration) -> bool {
        watch < SHORTEST_WATCH.min(self.watch_timeout / 2)
    }
}

/// `payload` gives an item the form in which the machines hold it.
pub fn page<K, V, R, T: From<ContinueToken>>(
    page: Page<K>,
    payload: impl Fn(Item<K>) -> Result<V, R>,
) -> Result<Input<V, R, T>, Error> {
    Ok(Input::Page {
        version: resumable(page.version)?,
        items: page.items.into_iter().map(payload).collect(),
        next: page.next.map(T::from),
    })
}

pub fn event<K, V: Payload, R: Payload, T>(
    event: WatchEvent<K>,
    payload: impl Fn(Item<K>) -> Result<V, R>,
) -> Result<Input<V, R, T>, Error> {
    let versioned = |item| resumable(version_of(&item)).map(|_| item);
    Ok(match event {
        WatchEvent::Applied(item) => Input::Applied(versioned(payload(item))?),
        WatchEvent::Deleted(item) => Input::Deleted(versioned(payload(item))?),
        WatchEvent::Bookmark(version) => Input::Bookmark(resumable(version)?),
        WatchEvent::ListEnd(version) => Input::ListEnd(resumable(version)?),
    })
}

/// A watch from no version, or from `0`, starts wherever the server likes and misses deletes.
fn resumable(version: Version) -> Result<Version, Error> {
    if version.is_empty() || version.number() == Some(0) {
        let message = format!("the server sent version {version:?}, from which no watch resumes");
        return Err(Error::new(ErrorKind::Undecodable, message));
    }
    Ok(version)
}
