use std::fmt;
use std::sync::Arc;

use kube::Client;
use tokio::sync::oneshot;

use super::process::{Link, Message};

/// The person in a [`Simulation`](super::Simulation)'s script.
///
/// What the script does between two calls of [`settle`](Self::settle) is one *step*. With no fault,
/// a step is over before the controllers hear of it.
#[derive(Clone)]
pub struct User {
    pub(super) client: Client,
    pub(super) link: Arc<Link>,
}

impl User {
    /// A client whose requests meet no fault. Its namespace is `default`.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Waits until the controllers are at rest, which is when the checks compare the objects with
    /// those of the run with no fault. The end of the script waits in the same way.
    ///
    /// One of the faults is that the user does not wait. If the next step then panics, or its
    /// writes get other answers, it depended on the wait, and that run is left out.
    pub async fn settle(&self) {
        let (release, released) = oneshot::channel();
        self.link.send(Message::Settle(release));
        if released.await.is_err() {
            std::future::pending().await
        }
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User").finish_non_exhaustive()
    }
}
