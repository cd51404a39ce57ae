//! Sends a request exactly once.

use std::cell::RefCell;
use std::convert::Infallible;
use std::fmt::{Display, Write};
use std::iter::successors;

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::runtime::{self, Handle};

use super::status::Status;
use crate::backend::{Error, ErrorKind};

/// The most bytes in a reply that is no list, or in an event. etcd stores 1.5 MiB by default, which
/// JSON's escapes can make 9.
pub(super) const OBJECT_LIMIT: usize = 32 << 20;
/// The most bytes in a page. 500 of the largest Secrets come to 700 MiB.
pub(super) const PAGE_LIMIT: usize = 1 << 30;

/// A client that never resends a request, whoever makes it.
///
/// An [`Api`](super::Api) sends once on any client. Use this one where your own calls through kube
/// must not be repeated either.
pub fn client_without_retries(mut config: kube::Config) -> Result<Client, kube::Error> {
    config.default_retry = false;
    Client::try_from(config)
}

/// What a request is for, to word and to classify its failure.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) method: Method,
    /// Such as `get v1/ConfigMap default/settings`.
    pub(super) description: String,
    /// The object that must exist already, if any.
    pub(super) name: Option<String>,
}

impl Call {
    pub(super) fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub(super) fn error(&self, cause: ErrorKind, problem: impl Display) -> Error {
        Error::new(cause, format!("{}: {problem}", self.description))
    }

    /// Sends the request, and gives the body of a successful response.
    pub(super) async fn send(
        &self,
        client: &Client,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<Body, Error> {
        self.accept(self.respond(client, request, body).await?)
            .await
    }

    /// Sends the request, and gives the response whatever its status.
    pub(super) async fn respond(
        &self,
        client: &Client,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Body>, Error> {
        let body =
            (single_use(body).await).map_err(|error| self.error(ErrorKind::Unavailable, error))?;
        let request = (request.method(&self.method).body(body))
            .map_err(|error| self.error(ErrorKind::Invalid, error))?;
        (client.send(request).await).map_err(|error| self.broken(&error))
    }

    /// The body of a successful response.
    pub(super) async fn accept(&self, response: Response<Body>) -> Result<Body, Error> {
        let (head, body) = response.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = match self.read(body, OBJECT_LIMIT).await {
            // The status line says enough.
            Err(error) if error.kind() == ErrorKind::Undecodable => Vec::new(),
            body => body?,
        };
        Err(Status::from_response(&head, &body).into_error(self))
    }

    /// Reads a body of at most `limit` bytes.
    pub(super) async fn read(&self, mut body: Body, limit: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| self.broken(&error))?;
            let chunk = frame.into_data().unwrap_or_default();
            if bytes.len() + chunk.len() > limit {
                return Err(self.too_large("the reply", limit));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    pub(super) fn too_large(&self, what: &str, limit: usize) -> Error {
        let problem = format_args!("{what} is over the limit of {limit} bytes");
        self.error(ErrorKind::Undecodable, problem)
    }

    /// Only a failure before the request left is definite.
    pub(super) fn broken(&self, error: &kube::Error) -> Error {
        let chain = || {
            successors(Some(error as &dyn std::error::Error), |error| {
                error.source()
            })
        };
        let never_connected = chain().any(|error| {
            let error = error.downcast_ref::<hyper_util::client::legacy::Error>();
            error.is_some_and(|error| error.is_connect())
        });
        let cause = match error {
            kube::Error::Auth(_) => ErrorKind::Forbidden,
            _ if never_connected => ErrorKind::Unavailable,
            _ => ErrorKind::Unknown,
        };
        let mut problem = error.to_string();
        for text in chain().map(ToString::to_string) {
            if !problem.contains(&text) {
                _ = write!(problem, ": {text}");
            }
        }
        self.error(cause, problem)
    }
}

/// A body that kube's retry layer cannot copy, and so sends once.
///
/// kube makes such a body only for a response, so the bytes pass through a client that echoes them.
async fn single_use(bytes: Vec<u8>) -> Result<Body, kube::Error> {
    let response = echo().send(Request::new(bytes.into())).await?;
    Ok(response.into_body())
}

/// A client has a task, which runs only as long as its runtime, so each runtime needs its own.
fn echo() -> Client {
    thread_local! {
        static ECHO: RefCell<Option<(runtime::Id, Client)>> = const { RefCell::new(None) };
    }
    let runtime = Handle::current().id();
    ECHO.with_borrow_mut(|kept| {
        kept.take_if(|(owner, _)| *owner != runtime);
        let echo = tower::service_fn(|request: Request<Body>| async {
            Ok::<_, Infallible>(Response::new(request.into_body()))
        });
        let (_, client) = kept.get_or_insert_with(|| (runtime, Client::new(echo, "")));
        client.clone()
    })
}

/// Escapes one segment of a path, or one value of a query.
pub(super) fn escape(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}
