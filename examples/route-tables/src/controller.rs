//! A kube-rs controller around one call of `Creator::reconcile`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::watcher;
use serde_json::json;
use tenure::Object;
use tenure::backend::kube::Api;
use tenure::backend::{self, Api as _, ErrorKind, Patch, Preconditions};
use tenure::create::{Creator, State};

use crate::crd::{Condition, RouteTable, RouteTableStatus};
use crate::ec2::RouteTables;

const STATUS_RETRY: Duration = Duration::from_secs(2);
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

struct Context {
    objects: Api<RouteTable>,
    creator: Creator<Api<RouteTable>, RouteTables>,
}

/// Reconciles every `RouteTable` until `stop`, and then finishes the reconciles under way.
pub async fn run(
    client: kube::Client,
    creator: Creator<Api<RouteTable>, RouteTables>,
    stop: impl Future<Output = ()> + Send + Sync + 'static,
) {
    let context = Context {
        objects: Api::new(client.clone()),
        creator,
    };
    Controller::new(kube::Api::all(client), watcher::Config::default())
        .with_config(controller::Config::default().concurrency(16))
        .graceful_shutdown_on(stop)
        .run(
            reconcile,
            |_, _, _| Action::requeue(STATUS_RETRY),
            Arc::new(context),
        )
        .for_each(async |result| match result {
            Ok(_) | Err(controller::Error::ObjectNotFound(_)) => {}
            Err(controller::Error::ReconcilerFailed(error, object)) => {
                tracing::warn!(%object, %error, "cannot write the status");
            }
            Err(error) => tracing::warn!(?error, "the watch failed"),
        })
        .await;
}

async fn reconcile(
    table: Arc<RouteTable>,
    context: Arc<Context>,
) -> Result<Action, backend::Error> {
    let status = context
        .creator
        .reconcile(&table, table.spec.vpc_id.clone())
        .await;
    if !matches!(status.state, State::Stale | State::Finalized) {
        report(&context.objects, &table, &status.state).await?;
    }
    Ok(status
        .requeue_after
        .map_or_else(Action::await_change, Action::requeue))
}

/// Writes the status if it has changed. A conflict means that a newer version is on its way here.
async fn report(
    objects: &Api<RouteTable>,
    table: &RouteTable,
    state: &State<String>,
) -> Result<(), backend::Error> {
    let old = table.status.clone().unwrap_or_default();
    let new = status(&old, &table.spec.vpc_id, state);
    if new == old {
        return Ok(());
    }
    let patch =
        Patch::status(json!({"externalName": new.external_name, "conditions": new.conditions}));
    let (key, unchanged) = (table.key(), Preconditions::unchanged(table));
    match tokio::time::timeout(STATUS_TIMEOUT, objects.patch(&key, &unchanged, &patch)).await {
        Ok(Err(error)) if !matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {
            Err(error)
        }
        Ok(_) => Ok(()),
        Err(elapsed) => Err(backend::Error::new(ErrorKind::Unknown, elapsed.to_string())),
    }
}

fn status(old: &RouteTableStatus, vpc_id: &str, state: &State<String>) -> RouteTableStatus {
    let external_name = match state {
        State::Ready { id, .. } => Some(id.to_string()),
        State::Creating => None,
        _ => old.external_name.clone(),
    };
    let (status, reason, message) = match state {
        State::Ready { id, resource, .. } if resource != vpc_id => (
            "False",
            "WrongVpc",
            format!("{id} is in {resource}, and a table cannot move"),
        ),
        State::Ready { .. } => ("True", state.reason(), state.to_string()),
        _ => ("False", state.reason(), state.to_string()),
    };
    let last_transition_time = match old.conditions.first() {
        Some(last) if last.status == status => last.last_transition_time.clone(),
        _ => format!("{:.0}", jiff::Timestamp::now()),
    };
    let (r#type, status, reason) = ("Ready".into(), status.into(), reason.into());
    let conditions = vec![Condition {
        r#type,
        status,
        reason,
        message,
        last_transition_time,
    }];
    RouteTableStatus {
        external_name,
        conditions,
    }
}
