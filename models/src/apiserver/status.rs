//! The ways in which a request fails, and the encoding of replies.

use std::fmt::Display;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};
use tenure::backend::server::Refusal;

use super::catalog::Id;

pub(super) type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug)]
pub(super) enum Problem {
    /// A real server refuses it too, with this code and this `Status`.
    Refused(u16, Value),
    /// A real server would do something that this one cannot.
    Unsupported(String),
}

impl Problem {
    pub(super) fn new(code: u16, reason: &str, message: impl Display) -> Self {
        Self::Refused(code, status(code, reason, &message.to_string()))
    }

    pub(super) fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(super) fn no_such_path() -> Self {
        let message = "the server could not find the requested resource";
        Self::new(404, "NotFound", message)
    }

    pub(super) fn not_allowed() -> Self {
        let message = "the server does not allow this method on the requested resource";
        Self::new(405, "MethodNotAllowed", message)
    }

    pub(super) fn forbidden(id: &Id, cause: impl Display) -> Self {
        let message = format!("{} is forbidden: {cause}", id.quoted());
        Self::new(403, "Forbidden", message).about(id, id.resource())
    }

    pub(super) fn invalid(id: &Id, cause: impl Display) -> Self {
        let message = format!("{} {:?} is invalid: {cause}", id.kind(), id.name());
        Self::new(422, "Invalid", message).about(id, id.kind())
    }

    pub(super) fn refused(id: &Id, refusal: Refusal) -> Self {
        let object = id.quoted();
        let (code, reason, message) = match refusal {
            Refusal::NotFound => (404, "NotFound", format!("{object} not found")),
            Refusal::AlreadyExists => (409, "AlreadyExists", format!("{object} already exists")),
            Refusal::Conflict => {
                let message = format!(
                    "Operation cannot be fulfilled on {object}: the object has been modified; \
                     please apply your changes to the latest version and try again"
                );
                (409, "Conflict", message)
            }
            Refusal::FinalizerTooLate => {
                let cause = "metadata.finalizers: Forbidden: no new finalizers can be added if \
                             the object is being deleted";
                return Self::invalid(id, cause);
            }
            Refusal::Expired => return Self::new(410, "Expired", "too old resource version"),
            Refusal::VersionTooLarge => {
                let message = "Too large resource version";
                let timeout = Self::new(504, "Timeout", format!("Timeout: {message}"));
                return timeout.because([("ResourceVersionTooLarge", message, "")]);
            }
        };
        Self::new(code, reason, message).about(id, id.resource())
    }

    /// Adds causes, each with its reason, message and field.
    pub(super) fn because<'a>(
        mut self,
        causes: impl IntoIterator<Item = (&'a str, &'a str, &'a str)>,
    ) -> Self {
        if let Self::Refused(_, status) = &mut self {
            let cause = |(reason, message, field)| json!({"reason": reason, "message": message, "field": field});
            status["details"]["causes"] = causes.into_iter().map(cause).collect();
        }
        self
    }

    fn about(mut self, id: &Id, kind: &str) -> Self {
        if let Self::Refused(_, status) = &mut self {
            status["details"] = details(id, id.group(), kind);
        }
        self
    }
}

pub(super) fn details(id: &Id, group: &str, kind: &str) -> Value {
    let mut details = json!({"name": id.name(), "kind": kind});
    if !group.is_empty() {
        details["group"] = group.into();
    }
    details
}

pub(super) fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": reason,
        "code": code,
    })
}

/// A reply whose body is a `Status`.
pub(crate) fn failure(code: u16, reason: &str, message: &str) -> Response<Bytes> {
    respond(code, &status(code, reason, message))
}

pub(super) fn respond(code: u16, body: &impl Serialize) -> Response<Bytes> {
    let mut response = Response::new(encode(body).into());
    *response.status_mut() = StatusCode::from_u16(code).expect("a code of three digits");
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, json);
    response
}

pub(super) fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("JSON values always encode")
}
