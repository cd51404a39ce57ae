//! What an author asks for, and what one send of Create carries there and back.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::Tags;
use super::machine::wire::{Identity, Naming};
use crate::sync::Mutex;

/// What to create, if it comes to that.
#[derive(Clone, Debug)]
#[must_use]
pub struct Desired<P> {
    pub(super) params: Option<P>,
    pub(super) naming: Naming,
    pub(super) secrets: Secrets,
}

impl<P> Desired<P> {
    /// A resource with these parameters.
    pub fn new(params: P) -> Self {
        let params = Some(params);
        Self {
            params,
            ..Self::nothing_new()
        }
    }

    /// Creates nothing new. It serves an object that is being deleted, when the parameters need
    /// the ID of another slot's resource that may be gone.
    pub fn nothing_new() -> Self {
        Self {
            params: None,
            naming: Naming::Derived,
            secrets: Secrets::default(),
        }
    }

    /// Makes this the [name](Request::name) of the next resource. One that exists keeps its name.
    ///
    /// The provider must have tags, since only they tell our resource from a stranger's of the same
    /// name. A stranger's is neither adopted nor deleted.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.naming = Naming::Chosen(name.into());
        self
    }

    /// Makes the [name](Request::name) of the next resource this and 16 hexadecimal digits. It works
    /// with any provider.
    pub fn prefixed(mut self, prefix: impl Into<String>) -> Self {
        self.naming = Naming::Prefix(prefix.into());
        self
    }

    /// Adds a parameter that is never stored or logged. So a replay carries the current value, and
    /// not that of the first send.
    pub fn secret(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.secrets.insert(name, value);
        self
    }
}

/// One send of Create. Every send of one attempt has the same token, name and tags.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request<P> {
    /// What to create.
    pub params: P,
    /// An idempotency token of 64 hexadecimal digits.
    pub token: String,
    /// The name that [`Desired`] gave, or else `tenure-` and 23 lower-case hexadecimal digits.
    pub name: String,
    /// The tags that name the cluster, the object and the attempt.
    pub tags: Tags,
    /// The [secret parameters](Desired::secret).
    pub secrets: Secrets,
    /// Takes what the provider answers besides the ID.
    pub receipt: Receipt,
}

impl<P> Request<P> {
    pub(super) fn new(
        Identity { token, name, tags }: Identity,
        params: P,
        secrets: Secrets,
    ) -> Self {
        Self {
            params,
            token,
            name,
            tags,
            secrets,
            receipt: Receipt(Arc::new(Mutex::new((None, Secrets::default())))),
        }
    }
}

/// What [`Provider::create`](super::Provider::create) has to tell besides the ID.
#[derive(Clone, educe::Educe)]
#[educe(Debug)]
pub struct Receipt(#[educe(Debug(ignore))] Arc<Mutex<(Option<String>, Secrets)>>);

// The lock is never held while a caller's code runs.
impl std::panic::UnwindSafe for Receipt {}
impl std::panic::RefUnwindSafe for Receipt {}

impl Receipt {
    /// Names the operation that goes on making the resource. It is recorded, and passed to
    /// [`poll_operation`](super::Provider::poll_operation) until it ends.
    pub fn set_operation(&self, operation: impl Into<String>) {
        let operation = operation.into();
        self.0.lock().0 = Some(operation);
    }

    /// Adds something that the provider shows only once, such as a key. It goes to
    /// [`before_ready`](super::CreatorBuilder::before_ready), and is never stored or logged.
    pub fn set_detail(&self, name: impl Into<String>, value: impl Into<String>) {
        let (name, value) = (name.into(), value.into());
        self.0.lock().1.insert(name, value);
    }

    pub(super) fn take(&self) -> (Option<String>, Secrets) {
        std::mem::take(&mut *self.0.lock())
    }
}

/// Values by name, which `Debug` does not show.
#[derive(Clone, Default, Eq, PartialEq)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// The value of this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Each name and its value, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn insert(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
