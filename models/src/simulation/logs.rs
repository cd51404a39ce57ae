//! The two uses of the controllers' `tracing` output: showing it, and seeing reconciles end.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex};

use tenure::Clock;
use tenure::machine::Time;
use tracing::field::Field;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Subscriber, span};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::time::FormatTime;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::{EnvFilter, registry};

use super::lock;

const DEFAULT_FILTER: &str = "debug,kube_client=info,kube_runtime=info,tower=info";
/// The span that kube's `Controller` keeps open around each reconcile.
const RECONCILE: &str = "reconciling object";

fn dispatch(subscriber: impl Subscriber + Send + Sync) -> Dispatch {
    // With only one subscriber alive, tracing asks the thread that first reaches a call site
    // whether anyone wants it, and keeps that answer for all threads.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));
    LazyLock::force(&SECOND);
    Dispatch::new(subscriber)
}

/// Prints where a test's output goes, with the virtual time since `epoch`.
pub(super) fn printer(epoch: Time) -> Dispatch {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into());
    let format = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false);
    dispatch(format.with_timer(Since(epoch)).with_test_writer().finish())
}

struct Since(Time);

impl FormatTime for Since {
    fn format_time(&self, writer: &mut Writer<'_>) -> fmt::Result {
        let seconds = Clock::system().now().since(self.0).as_secs_f64();
        write!(writer, "{seconds:9.3}s")
    }
}

/// The reconciles that are under way: when each began, and its object.
#[derive(Clone, Default)]
pub(super) struct Reconciles(Arc<Mutex<BTreeMap<u64, (Time, String)>>>);

impl Reconciles {
    pub(super) fn dispatch(&self) -> Dispatch {
        let filter = filter_fn(|metadata| metadata.name() == RECONCILE);
        dispatch(registry().with(self.clone().with_filter(filter)))
    }

    pub(super) fn oldest(&self) -> Option<(Time, String)> {
        lock(&self.0).values().min().cloned()
    }
}

impl<S: Subscriber> Layer<S> for Reconciles {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, _: Context<'_, S>) {
        let mut object = String::new();
        attributes.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "object.ref" {
                object = format!("{value:?}");
            }
        });
        lock(&self.0).insert(id.into_u64(), (Clock::system().now(), object));
    }

    fn on_close(&self, id: span::Id, _: Context<'_, S>) {
        lock(&self.0).remove(&id.into_u64());
    }
}
