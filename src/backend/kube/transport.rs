//! Sends a request exactly once.

use std::convert::Infallible;
use std::fmt::{Display, Write};
use std::iter::successors;

use bytes::Bytes;
use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::status::Status;
use crate::backend::{Error, ErrorKind};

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
        let body =
            (single_use(body).await).map_err(|error| self.error(ErrorKind::Unavailable, error))?;
        let request = (request.method(&self.method).body(body))
            .map_err(|error| self.error(ErrorKind::Invalid, error))?;
        let response = client.send(request).await;
        let (head, body) = response.map_err(|error| self.broken(&error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let body = self.read(body).await?;
        Err(Status::from_response(&head, &body).into_error(self))
    }

    pub(super) async fn read(&self, body: Body) -> Result<Bytes, Error> {
        (body.collect_bytes().await).map_err(|error| self.broken(&error))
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
    let echo = tower::service_fn(|request: Request<Body>| async {
        Ok::<_, Infallible>(Response::new(request.into_body()))
    });
    let response = Client::new(echo, "")
        .send(Request::new(bytes.into()))
        .await?;
    Ok(response.into_body())
}

/// Escapes one segment of a path, or one value of a query.
pub(super) fn escape(text: &str) -> impl Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED)
}
