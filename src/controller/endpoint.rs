//! The backend of one kind, whatever its type.

use futures_util::future::BoxFuture;

use super::{Document, Outcome, Request};
use crate::backend::{Api, Error, ErrorKind};
use crate::informer::{self, Informer};
use crate::{Clock, ConfigError};

pub(super) trait Endpoint: Send + Sync {
    fn time(&self) -> Clock;
    fn follow(&self, config: informer::Config) -> Result<Informer<Document>, ConfigError>;
    /// Only a failure is an error: the server's definite answers are outcomes.
    fn perform<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Outcome, Error>>;
}

impl<A: Api<Object = Document>> Endpoint for A {
    fn time(&self) -> Clock {
        self.clock()
    }

    fn follow(&self, config: informer::Config) -> Result<Informer<Document>, ConfigError> {
        Informer::builder(self.clone()).config(config).start()
    }

    fn perform<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Result<Outcome, Error>> {
        Box::pin(async move {
            let result = match request {
                Request::Get(_, key) => {
                    let found = self.get(key).await;
                    found.map(|found| found.map_or(Outcome::NotFound, Outcome::Object))
                }
                Request::Create(_, object) => self.create(object).await.map(Outcome::Object),
                Request::Patch(_, key, preconditions, patch) => {
                    (self.patch(key, preconditions, patch).await).map(Outcome::Object)
                }
                Request::Delete(_, key, preconditions, propagation) => {
                    (self.delete(key, preconditions, *propagation).await).map(|()| Outcome::Done)
                }
                Request::Requeue(..) => Ok(Outcome::Done),
            };
            result.or_else(|error| match error.kind() {
                ErrorKind::NotFound => Ok(Outcome::NotFound),
                ErrorKind::AlreadyExists => Ok(Outcome::AlreadyExists),
                ErrorKind::Conflict => Ok(Outcome::Conflict),
                _ => Err(error),
            })
        })
    }
}
