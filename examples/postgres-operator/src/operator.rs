//! The `Database` kind and its reconciler.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::watcher;
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure::backend::kube::Api as Objects;
use tenure::create::{
    self, Collector, Config, Creator, Desired, ExternalId, Provider, ProviderError, Scope, State,
};

const OPERATOR: &str = "postgres-operator";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RETRY: Duration = Duration::from_secs(2);

/// The names that the user chose. `manifests.yaml` has the schema.
#[derive(Clone, CustomResource, Debug, Deserialize, Serialize)]
#[kube(group = "example.tenure.dev", version = "v1", kind = "Database", namespaced)]
#[kube(status = "DatabaseStatus", schema = "disabled", doc = "A database and its owner.")]
pub struct DatabaseSpec {
    /// The database's name.
    pub name: String,
    /// The name of the role that owns it.
    pub owner: String,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct DatabaseStatus {
    /// The one condition, `Ready`.
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

/// An object's two resources.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    Role,
    Database,
}

/// PostgreSQL, or a fake of it in a test.
pub trait Server: Clone + Send + Sync + 'static {
    /// Its parameter is the name of a database's owner.
    type Provider: Provider<Params = String, Resource: Sync>;
    /// The roles, or the databases.
    fn provider(&self, kind: Kind) -> Self::Provider;
    /// Lets a role log in with this password.
    fn set_password(
        &self,
        role: &ExternalId,
        password: &str,
    ) -> impl Future<Output = Result<(), ProviderError>> + Send;
    /// Lets only its owner connect to a database.
    fn make_private(self, database: ExternalId) -> impl Future<Output = Result<(), ProviderError>> + Send;
}

/// An ID is a name, a slash and an OID.
pub fn name_of(id: &ExternalId) -> &str {
    (id.as_str().rsplit_once('/')).map_or(id.as_str(), |(name, _)| name)
}

struct Context<S: Server> {
    client: Client,
    server: S,
    events: Recorder,
    roles: Creator<Objects<Database>, S::Provider>,
    databases: Creator<Objects<Database>, S::Provider>,
}

/// Reconciles every `Database`. It is safe to kill at any moment, and several may run at once.
pub async fn run<S: Server>(
    client: Client,
    server: S,
    cluster: &str,
    config: Config,
) -> Result<(), crate::Error> {
    let creator = |kind, slot| {
        let scope = Scope::new(cluster, "Database.example.tenure.dev");
        let builder = Creator::builder(Objects::new(client.clone()), server.provider(kind), scope);
        builder.config(config.clone()).domain("example.tenure.dev").slot(slot)
    };
    let roles = creator(Kind::Role, "role").needed_by("database").build()?;
    let private = server.clone();
    let databases = creator(Kind::Database, "database")
        .before_ready(move |_, id, _| private.clone().make_private(id))
        .build()?;
    let _sweeps = [Collector::builder(&roles).start()?, Collector::builder(&databases).start()?];

    let ours = watcher::Config::default().labels(&format!("{MANAGED_BY}={OPERATOR}"));
    let controller = Controller::new(Api::<Database>::all(client.clone()), Default::default())
        .owns(Api::<Secret>::all(client.clone()), ours)
        .with_config(controller::Config::default().concurrency(8));
    let events = Recorder::new(client.clone(), OPERATOR.into());
    let context = Arc::new(Context { client, server, events, roles, databases });
    controller
        .run(reconcile, |_, _, _| Action::requeue(RETRY), context)
        .for_each(async |result| _ = result.inspect_err(|error| tracing::warn!(?error)))
        .await;
    Ok(())
}

async fn reconcile<S: Server>(object: Arc<Database>, context: Arc<Context<S>>) -> kube::Result<Action> {
    let DatabaseSpec { name, owner } = &object.spec;
    let role = context.roles.reconcile_to(&object, Desired::new(String::new()).named(owner)).await;
    let desired = match &role.state {
        State::Ready { id, .. } => Desired::new(name_of(id).to_owned()).named(name),
        _ => Desired::nothing_new(),
    };
    let database = context.databases.reconcile_to(&role.object, desired).await;
    let wait = [role.requeue_after, database.requeue_after].into_iter().flatten().min();
    let (object, login) = (database.object, |error| State::Failed(create::Error::BeforeReady(error)));
    let failure = match (&role.state, &database.state) {
        (State::Ready { id: role, .. }, State::Ready { id, .. }) => {
            grant_login(&context, &object, role, id).await?.err()
        }
        _ => None,
    };
    let wait = failure.as_ref().map_or(wait, |_| Some(RETRY));
    // The condition tells of the resource that the object is waiting for.
    let state = match (role.state, database.state) {
        (State::Ready { .. }, state) | (State::Deleting, state @ (State::Failed(_) | State::Halted(_))) => {
            state
        }
        (state, _) => state,
    };
    report(&context, &object, &failure.map_or(state, login)).await?;
    Ok(wait.map_or_else(Action::await_change, Action::requeue))
}

/// The Secret comes first, and the role follows it. So a crash in between loses no password, and
/// deleting the Secret makes a new one.
async fn grant_login<S: Server>(
    context: &Context<S>,
    object: &Database,
    role: &ExternalId,
    database: &ExternalId,
) -> kube::Result<Result<(), ProviderError>> {
    let secrets = Api::<Secret>::namespaced(context.client.clone(), &object.namespace().unwrap_or_default());
    let (name, post) = (object.name_any(), PostParams::default());
    let old = secrets.get_opt(&name).await?;
    let mut secret = old.clone().unwrap_or_default();
    // A restored object has a new UID, so only the name is compared.
    if old.is_some() && !secret.owner_references().iter().any(|it| it.kind == "Database" && it.name == name) {
        return Ok(Err(ProviderError::rejected(format!("the Secret {name} is another's: remove it"))));
    }
    let data = secret.data.get_or_insert_default();
    let password = match (data.get("password"), getrandom::u64(), getrandom::u64()) {
        (Some(stored), ..) => String::from_utf8_lossy(&stored.0).into_owned(),
        (None, Ok(high), Ok(low)) => format!("{high:016x}{low:016x}"),
        _ => return Ok(Err(ProviderError::rejected("the system has no randomness"))),
    };
    let fields = [("username", name_of(role)), ("database", name_of(database)), ("password", &password)];
    data.extend(fields.map(|(field, text)| (field.into(), ByteString(text.into()))));
    secret.metadata.name = Some(name.clone());
    secret.metadata.owner_references = Some(Vec::from_iter(object.controller_owner_ref(&())));
    secret.labels_mut().insert(MANAGED_BY.into(), OPERATOR.into());
    match old {
        None => _ = secrets.create(&post, &secret).await?,
        Some(old) if old != secret => _ = secrets.replace(&name, &post, &secret).await?,
        Some(_) => {}
    }
    Ok(context.server.set_password(role, &password).await)
}

/// Writes the condition and an Event, if the state is news.
async fn report<S: Server, R: Sync>(
    context: &Context<S>,
    object: &Database,
    state: &State<R>,
) -> kube::Result<()> {
    let mut status = object.status.clone().unwrap_or_default();
    if !state.set_condition("Ready", object.metadata.generation, &mut status.conditions) {
        return Ok(());
    }
    let objects =
        Api::<Database>::namespaced(context.client.clone(), &object.namespace().unwrap_or_default());
    let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status});
    objects.patch_status(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
    let is_trouble = matches!(state, State::Failed(_) | State::Halted(_));
    let event = Event {
        type_: if is_trouble { EventType::Warning } else { EventType::Normal },
        reason: state.reason().into(),
        note: Some(format!("{:.250}", state.to_string())),
        action: "Reconcile".into(),
        secondary: None,
    };
    context.events.publish(&event, &object.object_ref(&())).await
}
