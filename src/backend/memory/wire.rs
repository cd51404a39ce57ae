//! What a connection's faults do to a request, whichever server it goes to.

use std::future::pending;
use std::time::Duration;

use super::connection::Connection;
use super::{Fault, Verb};
use crate::backend::{Error, ErrorKind, Kind};
use crate::sync::Monitor;

/// Carries a request to the server and its reply back, through the connection's faults.
pub(super) async fn send<S: Clone + Send + 'static, T: Send + 'static>(
    connection: &Monitor<Connection>,
    kind: &Kind,
    verb: Verb,
    server: &S,
    serve: impl FnOnce(&S) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let (latency, fault) = connection.update(|link| link.admit(kind, verb));
    let failed = |cause, what: &str| Error::new(cause, format!("{verb} {kind}: {what}"));
    let lost = || failed(ErrorKind::Unknown, "the connection was lost (injected)");
    let leg = latency / 2;
    let (reply, way_back) = match fault {
        None => (deliver(server, verb, leg, serve).await, leg),
        Some(Fault::Delay(delay)) => {
            let way_there = leg.saturating_add(delay);
            (deliver(server, verb, way_there, serve).await, leg)
        }
        Some(Fault::DelayReply(delay)) => {
            let way_back = leg.saturating_add(delay);
            (deliver(server, verb, leg, serve).await, way_back)
        }
        Some(Fault::LoseReply) => {
            drop(deliver(server, verb, leg, serve).await);
            (Err(lost()), leg)
        }
        Some(Fault::LandLate(delay)) => {
            detach(server, leg.saturating_add(delay), serve);
            (Err(lost()), latency)
        }
        Some(Fault::LoseRequest) => (Err(lost()), latency),
        Some(Fault::Reject(cause)) => (
            Err(failed(cause, &format!("{cause:?} (injected)"))),
            latency,
        ),
        Some(Fault::Throttle(delay)) => {
            let error = failed(ErrorKind::Unavailable, "too many requests (injected)");
            (Err(error.with_retry_after(delay)), latency)
        }
        Some(Fault::Hang) => pending().await,
    };
    travel(way_back).await;
    reply
}

async fn deliver<S: Clone + Send + 'static, T: Send + 'static>(
    server: &S,
    verb: Verb,
    delay: Duration,
    serve: impl FnOnce(&S) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    if delay.is_zero() || !verb.is_write() {
        travel(delay).await;
        return serve(server);
    }
    let ended = |error| Error::new(ErrorKind::Unknown, format!("{verb} ended early: {error}"));
    detach(server, delay, serve).await.map_err(ended)?
}

/// A write on its way lands even if its sender is dropped.
fn detach<S: Clone + Send + 'static, T: Send + 'static>(
    server: &S,
    delay: Duration,
    serve: impl FnOnce(&S) -> T + Send + 'static,
) -> tokio::task::JoinHandle<T> {
    let (server, arrival) = (server.clone(), tokio::time::sleep(delay));
    tokio::spawn(async move {
        arrival.await;
        serve(&server)
    })
}

/// Always lets other tasks run, as a network would.
async fn travel(delay: Duration) {
    if delay.is_zero() {
        tokio::task::yield_now().await;
    } else {
        tokio::time::sleep(delay).await;
    }
}
