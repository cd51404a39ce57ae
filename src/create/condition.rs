//! A state as a standard Kubernetes condition.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Error, State};
use crate::Clock;

/// Kubernetes refuses a condition with a longer message.
const MOST_MESSAGE_BYTES: usize = 32768;

impl<R> State<R> {
    /// Puts this state among `conditions` under the type `name`, such as `Ready`, and tells whether
    /// they changed. `generation` is that of the object whose spec was reconciled.
    ///
    /// Other conditions stay, and the time changes only with the status. A state that says nothing
    /// new of the object, such as `Stale`, changes nothing.
    pub fn set_condition(
        &self,
        name: &str,
        generation: Option<i64>,
        conditions: &mut Vec<Condition>,
    ) -> bool {
        let (status, reason, advice) = match self {
            Self::Stale | Self::Finalized | Self::Failed(Error::ShutDown) => return false,
            Self::Ready { .. } => ("True", self.reason(), ""),
            Self::Paused => ("Unknown", self.reason(), ""),
            Self::Failed(error) => ("False", error.reason(), advice(error)),
            _ => ("False", self.reason(), ""),
        };
        let mut message = format!("{self}{advice}");
        message.truncate(message.floor_char_boundary(MOST_MESSAGE_BYTES));
        let old = conditions.iter_mut().find(|old| old.type_ == name);
        let since = match &old {
            Some(old) if old.status == status => old.last_transition_time.clone(),
            _ => now(),
        };
        let new = Condition {
            type_: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            observed_generation: generation,
            last_transition_time: since,
        };
        match old {
            Some(old) => std::mem::replace(old, new.clone()) != new,
            None => {
                conditions.push(new);
                true
            }
        }
    }
}

fn advice(error: &Error) -> &'static str {
    match error {
        Error::Record { .. } => "",
        _ if error.is_rejection() => {
            "; correct the spec or the provider's settings if they are the cause, and it is tried again"
        }
        _ => "; it is tried again by itself",
    }
}

fn now() -> Time {
    let now = Clock::system().now().whole_seconds().to_string();
    Time(now.parse().unwrap_or_default())
}
