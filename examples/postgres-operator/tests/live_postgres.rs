//! The operator against a real API server, its garbage collector, and PostgreSQL.

use std::process::Command;
use std::time::Duration;

use futures_util::future::{LocalBoxFuture, join_all};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::events::v1::Event;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use postgres_operator::operator::{Database, DatabaseSpec, Kind, Server};
use serde_json::json;
use tenure::create::{Config, contract};
use tenure_testbed::{Access, Cluster, Postgres, Process, eventually, eventually_some, tool};
use tokio::time::sleep;
use tokio_postgres::{Client, NoTls};

const MANIFESTS: &str = include_str!("../manifests.yaml");

struct Rig {
    cluster: Cluster,
    postgres: Postgres,
    admin: Client,
    objects: Api<Database>,
    secrets: Api<Secret>,
    /// A user with the manifest's permissions, and no others.
    access: Access,
    _garbage_collector: Process,
}

async fn connect(config: &tokio_postgres::Config) -> Option<Client> {
    let (client, connection) = config.connect(NoTls).await.ok()?;
    tokio::spawn(connection);
    Some(client)
}

fn manifest(object: &str, name: &str, owner: &str) -> Database {
    let (name, owner) = (name.into(), owner.into());
    Database::new(object, DatabaseSpec { name, owner })
}

impl Rig {
    async fn start() -> Self {
        let (cluster, postgres) = tokio::join!(Cluster::start(), Postgres::start());
        cluster.apply(MANIFESTS).await;
        let client = cluster.client().await;
        Self {
            _garbage_collector: cluster.controller_manager("garbagecollector", &[]),
            admin: connect(&postgres.url().parse().unwrap()).await.unwrap(),
            objects: Api::namespaced(client.clone(), "default"),
            secrets: Api::namespaced(client, "default"),
            access: cluster.limited_to(MANIFESTS).await,
            cluster,
            postgres,
        }
    }

    fn operator(&self) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_postgres-operator"));
        command.args(["--cluster", "test", "--grace", "5s"]);
        self.access.spawn(command.env("POSTGRES_URL", self.postgres.url()))
    }

    async fn add(&self, object: Database) {
        self.objects.create(&Default::default(), &object).await.unwrap();
    }

    async fn delete(&self, name: &str) {
        self.objects.delete(name, &Default::default()).await.unwrap();
    }

    async fn replace(&self, name: &str) {
        eventually("the replace meets no conflict", async || {
            let old = self.objects.get(name).await.unwrap();
            let mut new = Database::new(name, old.spec);
            new.metadata.resource_version = old.metadata.resource_version;
            self.objects.replace(name, &Default::default(), &new).await.is_ok()
        })
        .await;
    }

    /// The object is lost in spite of its finalizers, and comes back with a new UID.
    async fn restore(&self, name: &str) {
        let old = self.objects.get(name).await.unwrap();
        let paused = json!({"example.tenure.dev/paused": "true"});
        let lose = Patch::Merge(json!({"metadata": {"finalizers": null, "annotations": paused}}));
        self.objects.patch(name, &PatchParams::default(), &lose).await.unwrap();
        self.delete(name).await;
        let mut new = Database::new(name, old.spec);
        (new.metadata.annotations, new.metadata.finalizers) =
            (old.metadata.annotations, old.metadata.finalizers);
        self.add(new).await;
    }

    /// Waits until an object records both its resources, and is ready.
    async fn ready(&self, name: &str) -> Database {
        eventually_some(&format!("{name} is ready"), async || {
            let object = self.objects.get(name).await.unwrap();
            let is_ready = object.status.as_ref()?.conditions[0].status == "True";
            (is_ready && object.finalizers().len() == 2).then_some(object)
        })
        .await
    }

    async fn wait_for_message(&self, name: &str, words: &str) {
        eventually(&format!("{name} says {words}"), async || {
            let status = self.objects.get(name).await.unwrap().status.unwrap_or_default();
            status.conditions.iter().any(|it| it.message.contains(words))
        })
        .await;
    }

    /// Logs in as a client does, with what is in the Secret.
    async fn login(&self, name: &str) -> Client {
        eventually_some(&format!("the Secret {name} logs in"), async || {
            let data = self.secrets.get_opt(name).await.unwrap()?.data?;
            let text = |field: &str| str::from_utf8(&data[field].0).unwrap();
            let mut config: tokio_postgres::Config = self.postgres.url().parse().unwrap();
            connect(config.user(text("username")).password(text("password")).dbname(text("database"))).await
        })
        .await
    }

    async fn write_table(&self, name: &str) {
        let write = "CREATE TABLE orders AS SELECT 42 AS total";
        self.login(name).await.batch_execute(write).await.unwrap();
    }

    async fn read_table(&self, name: &str) -> i32 {
        let row = self.login(name).await.query_one("SELECT total FROM orders", &[]).await;
        row.unwrap().get(0)
    }

    /// The databases, roles and rows of tags that a new server does not have.
    async fn contents(&self) -> Vec<String> {
        let query = "SELECT 'database ' || datname FROM pg_database WHERE oid >= 16384
            UNION ALL SELECT 'role ' || rolname FROM pg_roles WHERE oid >= 16384
            UNION ALL SELECT 'tags ' || name FROM tenure_tags ORDER BY 1";
        let rows = self.admin.query(query, &[]).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }

    async fn wait_until_none(&self) {
        let all = Default::default();
        for object in self.objects.list(&all).await.unwrap() {
            let is_gone = async || self.objects.get_opt(&object.name_any()).await.unwrap().is_none();
            eventually("the object is gone", is_gone).await;
        }
        let are_gone = async || self.secrets.list(&all).await.unwrap().items.is_empty();
        eventually("the Secrets are gone", are_gone).await;
    }

    fn kubectl(&self, arguments: &str) {
        println!("\n$ kubectl {arguments}");
        let mut command = Command::new(tool("kubectl"));
        command.current_dir(env!("CARGO_MANIFEST_DIR")).env("KUBECONFIG", self.cluster.kubeconfig());
        assert!(command.arg("--cache-dir=").args(arguments.split(' ')).status().unwrap().success());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn demo() {
    println!("Starting etcd, kube-apiserver, PostgreSQL and the operator.");
    let rig = Rig::start().await;
    let mut operator = rig.operator();
    rig.kubectl("create -f shop.yaml");
    rig.ready("shop").await;
    rig.kubectl("get databases,secrets");
    rig.write_table("shop").await;
    let made = rig.contents().await;
    println!("A client has logged in with the Secret, and written a table.");

    println!("\n$ kill -9 {}", operator.id());
    operator.kill();
    rig.kubectl("replace -f shop.yaml");
    assert!(rig.objects.get("shop").await.unwrap().annotations().is_empty());
    println!("The object has lost its annotations and finalizers. A new operator starts.");
    let _operator = rig.operator();
    rig.ready("shop").await;
    assert_eq!((rig.read_table("shop").await, rig.contents().await), (42, made));
    println!("The object has its old database again, and the table is still there.");
    rig.kubectl("get events");

    rig.kubectl("delete -f shop.yaml");
    assert_eq!(rig.contents().await, [""; 0]);
    println!("The database and the role have gone with it.");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn fifty_databases_survive_kills_replaces_and_restores() {
    let (rig, mut random) = (Rig::start().await, fastrand::Rng::with_seed(802));
    let names = Vec::from_iter((0..50).map(|number| format!("shop-{number}")));
    let mut replicas = [rig.operator(), rig.operator()];
    // Each batch of changes is followed by a kill, at a random moment of the work that it causes.
    let mut in_batches = async |change: &dyn for<'a> Fn(&'a Rig, &'a str) -> LocalBoxFuture<'a, ()>| {
        for batch in names.chunks(10) {
            join_all(batch.iter().map(|name| change(&rig, name))).await;
            sleep(Duration::from_millis(random.u64(..1500))).await;
            let replica = &mut replicas[random.usize(..2)];
            assert!(replica.is_running() && !replica.stderr().contains("Forbidden"));
            replica.kill();
            *replica = rig.operator();
        }
    };

    in_batches(&|rig, name| Box::pin(rig.add(manifest(name, &format!("{name} orders"), name)))).await;
    for name in &names {
        rig.ready(name).await;
        rig.write_table(name).await;
    }
    let made = rig.contents().await;
    assert_eq!(made.len(), 4 * names.len());

    in_batches(&|rig, name| match name.ends_with(['0', '2', '4', '6', '8']) {
        true => Box::pin(rig.replace(name)),
        false => Box::pin(rig.restore(name)),
    })
    .await;
    for name in &names {
        rig.ready(name).await;
        assert_eq!(rig.read_table(name).await, 42);
    }
    assert_eq!(rig.contents().await, made);

    in_batches(&|rig, name| Box::pin(rig.delete(name))).await;
    rig.wait_until_none().await;
    assert_eq!(rig.contents().await, [""; 0]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn names_stay_text_and_what_is_not_ours_is_left_alone() {
    let rig = Rig::start().await;
    rig.admin.batch_execute("CREATE DATABASE theirs").await.unwrap();
    let _operator = rig.operator();
    let odd = r#"Ü"; DROP DATABASE theirs; --'\/1"#;
    rig.add(manifest("odd", odd, odd)).await;
    rig.add(manifest("taken", "theirs", "taken")).await;
    rig.add(manifest("admin", "admin", "postgres")).await;
    rig.add(manifest("long", "long", &"ü".repeat(32))).await;
    rig.ready("odd").await;
    rig.write_table("odd").await;
    assert!(rig.contents().await.contains(&format!("database {odd}")));
    rig.wait_for_message("taken", "already exists").await;
    rig.wait_for_message("admin", "already exists").await;
    rig.wait_for_message("long", "at most 63 bytes").await;
    let may_connect = "SELECT has_database_privilege('taken', $1::text, 'CONNECT')";
    assert!(!rig.admin.query_one(may_connect, &[&odd]).await.unwrap().get::<_, bool>(0));
    let events = Api::<Event>::namespaced(rig.cluster.client().await, "default");
    eventually("there is a warning", async || {
        let all = events.list(&Default::default()).await.unwrap();
        all.iter().any(|it| it.type_.as_deref() == Some("Warning"))
    })
    .await;

    join_all(["odd", "taken", "admin", "long"].map(|name| rig.delete(name))).await;
    rig.wait_until_none().await;
    assert_eq!(rig.contents().await, ["database theirs"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn both_providers_keep_the_contract() {
    let (postgres, timeout) = (Postgres::start().await, Duration::from_secs(60));
    let server = postgres_operator::postgres::Postgres::open(&postgres.url(), timeout).await.unwrap();
    let config =
        Config::default().with_grace(Duration::from_secs(1)).with_check_interval(Duration::from_millis(20));
    for kind in [Kind::Role, Kind::Database] {
        contract::check(&server.provider(kind), "postgres".into(), &config).await.unwrap();
    }
}
