//! Decides when a cache can stand for a consistent list.
//!
//! A consistent list of one object says which version a whole list would have had. A cache that has
//! every change up to that version is as good as the list. But all kinds share one series of
//! versions, so the cache of a quiet kind stays behind until its next bookmark, a minute away. A
//! short watch gets one within a second or two, and shows the last change that the cache needs.

use std::time::Duration;

use crate::backend::{WatchEvent, WatchRequest};
use crate::machine::Visit;
use crate::{Object, Version};

/// A server sends a bookmark two seconds before a watch ends.
const SHORT_WATCH: Duration = Duration::from_secs(3);

/// One census's wait for one cache.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct CatchUp {
    goal: Version,
    /// The last change that the short watch has shown, or where it began.
    last_change: Version,
}

impl CatchUp {
    /// For the version of a list that was asked for during the census, when the cache had already
    /// `reached` a version. `None` if the cache will not do.
    pub fn to(listed: Version, reached: &Version) -> Option<Self> {
        // Zero means "any" to a server, and every cache is past it. If the cache was ahead of the
        // list, the server's versions have gone back, and say nothing about it.
        (listed.number()).filter(|number| *number != 0 && *reached <= listed)?;
        Some(Self {
            last_change: listed.clone(),
            goal: listed,
        })
    }

    /// The version that the cache has to reach.
    pub fn goal(&self) -> &Version {
        &self.goal
    }

    /// Begins a short watch of what the list would cover, from the version that the cache has.
    pub fn watch(&mut self, reached: Version) -> WatchRequest {
        self.last_change = reached.clone();
        WatchRequest::new(Some(reached), SHORT_WATCH)
    }

    /// Takes that watch's next event, and says whether to wait for another.
    pub fn hear(&mut self, event: &WatchEvent<impl Object>) -> bool {
        match event {
            WatchEvent::Applied(item) | WatchEvent::Deleted(item) => {
                let version = (item.as_ref()).map_or_else(|it| it.version.clone(), Object::version);
                // Some servers send a delete with the object's last version, and not its own.
                let is_in_order = version > self.last_change;
                self.last_change = version;
                return is_in_order;
            }
            WatchEvent::Bookmark(at) if (&self.last_change..=at).contains(&&self.goal) => {
                self.goal = self.last_change.clone();
            }
            WatchEvent::Bookmark(_) | WatchEvent::ListEnd(_) => {}
        }
        false
    }

    /// Whether a cache stands for the list. An object that it cannot read may be a dependent.
    pub fn accepts(&self, reached: &Version, unreadable: usize) -> bool {
        *reached >= self.goal && unreadable == 0
    }
}
