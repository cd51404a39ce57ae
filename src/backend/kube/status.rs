//! What a server's refusal means.

use std::time::Duration;

use serde::Deserialize;

use super::transport::Call;
use crate::backend::{Error, ErrorKind};

/// The part of Kubernetes' `Status` that tells causes apart.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) code: u16,
    reason: String,
    message: String,
    details: Option<Details>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    name: String,
    causes: Option<Vec<Cause>>,
    retry_after_seconds: Option<u64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Cause {
    reason: String,
    field: String,
}

impl Status {
    /// Reads the body of a failed response, which a proxy or a missing route leaves as plain text.
    pub(super) fn from_response(head: &http::response::Parts, body: &[u8]) -> Self {
        let mut status: Self = serde_json::from_slice(body).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() {
            status.message = excerpt(body);
        }
        let header = head.headers.get(http::header::RETRY_AFTER);
        if let Some(seconds) = header.and_then(|value| value.to_str().ok()?.trim().parse().ok()) {
            status.details.get_or_insert_default().retry_after_seconds = Some(seconds);
        }
        status
    }

    pub(super) fn into_error(self, call: &Call) -> Error {
        let cause = self.cause(call);
        self.into_error_of(cause, call)
    }

    pub(super) fn into_error_of(self, cause: ErrorKind, call: &Call) -> Error {
        let code = http::StatusCode::from_u16(self.code);
        let code = code.map_or_else(|_| self.code.to_string(), |code| code.to_string());
        let error = match cause {
            ErrorKind::NotServed => {
                let problem =
                    format_args!("the kind is not served; is its CRD installed? ({code})");
                call.error(cause, problem)
            }
            _ => call.error(cause, format_args!("{code}: {}", self.message)),
        };
        match self.details.and_then(|details| details.retry_after_seconds) {
            Some(seconds) => error.with_retry_after(Duration::from_secs(seconds)),
            None => error,
        }
    }

    fn cause(&self, call: &Call) -> ErrorKind {
        let details = self.details.as_ref();
        let missing = details.map_or("", |details| &details.name);
        let mut causes = details
            .iter()
            .flat_map(|details| details.causes.iter().flatten());
        match self.code {
            401 | 403 => ErrorKind::Forbidden,
            // Only a status that names the object says that the object is absent.
            404 if self.reason != "NotFound" || missing.is_empty() => ErrorKind::NotServed,
            404 if call.name.as_deref() == Some(missing) => ErrorKind::NotFound,
            409 if self.reason == "AlreadyExists" => ErrorKind::AlreadyExists,
            409 => ErrorKind::Conflict,
            410 => ErrorKind::Expired,
            // A patch's UID is no precondition to the server, but a change to an immutable field.
            422 if causes.any(|cause| cause.field == "metadata.uid") => ErrorKind::Conflict,
            429 => ErrorKind::Unavailable,
            504 if call.is_write() => ErrorKind::Unknown,
            504 if causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
                || self.message.contains("Too large resource version") =>
            {
                ErrorKind::VersionTooLarge
            }
            // 408 and 499 report a wait that was given up, not a refusal.
            400..=407 | 411..=498 => ErrorKind::Invalid,
            _ if call.is_write() => ErrorKind::Unknown,
            _ => ErrorKind::Unavailable,
        }
    }
}

/// The start of a body, for a message.
pub(super) fn excerpt(body: &[u8]) -> String {
    let start = &body[..body.len().min(200)];
    String::from_utf8_lossy(start).trim().to_owned()
}
