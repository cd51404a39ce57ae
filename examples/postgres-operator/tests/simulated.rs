//! The operator with each crash, lost reply and stale watch at each step, and no server.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use postgres_operator::operator::{self, Database, Kind, Server};
use serde_json::Value;
use tenure::create::memory::Cloud;
use tenure::create::{Abilities, Config, ExternalId, ProviderError};
use tenure_models::Simulation;
use tenure_models::simulation::{Outside, User};

#[derive(Clone)]
struct Fake {
    roles: Outside<Cloud>,
    databases: Outside<Cloud>,
    /// They differ from run to run, so a check looks at them and no comparison does.
    passwords: Outside<BTreeMap<String, String>>,
}

impl Server for Fake {
    type Provider = Outside<Cloud>;

    fn provider(&self, kind: Kind) -> Outside<Cloud> {
        match kind {
            Kind::Role => self.roles.clone(),
            Kind::Database => self.databases.clone(),
        }
    }

    async fn set_password(&self, role: &ExternalId, password: &str) -> Result<(), ProviderError> {
        let (role, password) = (role.to_string(), password.to_owned());
        let set = move |all: &mut BTreeMap<_, _>| _ = all.insert(role, password);
        Ok(self.passwords.write("set the password", set).await?)
    }

    async fn make_private(self, _: ExternalId) -> Result<(), ProviderError> {
        Ok(self.databases.write("make it private", |_| ()).await?)
    }
}

fn system(name: &'static str) -> Outside<Cloud> {
    let cloud = || Cloud::new(Abilities::NONE.with_name().with_tags());
    let names = |cloud: &Cloud| Vec::from_iter(cloud.resources().into_iter().map(|it| it.id));
    Outside::with_view(name, cloud, names)
}

fn simulation(name: &str) -> Simulation {
    let manifests: Vec<Value> = serde_saphyr::from_multiple(include_str!("../manifests.yaml")).unwrap();
    let fake = Fake {
        roles: system("role server"),
        databases: system("database server"),
        passwords: Outside::with_view("password store", BTreeMap::new, |_| ()),
    };
    let (server, seen, ordered) = (fake.clone(), fake.clone(), fake.clone());
    let count = |system: &Outside<Cloud>| system.with(|cloud| cloud.resources().len());
    Simulation::new(name)
        .given(&manifests[0])
        .outside(&fake.roles)
        .outside(&fake.databases)
        .outside(&fake.passwords)
        .controller(move |client| {
            let config = Config::default().with_check_interval(Duration::from_secs(15));
            let server = server.clone();
            async move { operator::run(client, server, "test", config).await.unwrap() }
        })
        .horizon(Duration::from_secs(150))
        .always("a database has its owner", move |_| count(&ordered.databases) <= count(&ordered.roles))
        .at_rest("the Secret's password logs in", move |cluster| {
            cluster.list::<Database>().is_empty()
                || cluster.get::<Secret>("shop").is_some_and(|secret| {
                    let password = &secret.data.unwrap()["password"].0;
                    seen.passwords.with(|all| all["shop"].as_bytes() == password)
                })
        })
}

async fn create(user: &User) -> Api<Database> {
    let objects = Api::default_namespaced(user.client());
    let manifest = serde_saphyr::from_str(include_str!("../shop.yaml")).unwrap();
    objects.create(&Default::default(), &manifest).await.unwrap();
    user.settle().await;
    objects
}

#[test]
fn a_database_is_made_once_and_goes_with_its_object() {
    let script = |user| async move {
        create(&user).await.delete("shop", &Default::default()).await.unwrap();
    };
    simulation("deleted").user(script).assert();
}

#[test]
fn a_replaced_object_keeps_its_database() {
    let script = |user| async move {
        let objects = create(&user).await;
        let replace = async || {
            let old = objects.get("shop").await?;
            let mut manifest = Database::new("shop", old.spec);
            manifest.metadata.resource_version = old.metadata.resource_version;
            objects.replace("shop", &Default::default(), &manifest).await
        };
        while replace().await.is_err() {}
    };
    simulation("replaced").user(script).assert();
}
