//! An API server, moto behind its proxy, and a VPC.

use std::collections::BTreeSet;
use std::process::Command;

use aws_sdk_ec2::config::{Credentials, Region};
use aws_sdk_ec2::types::Filter;
use kube::api::{DeleteParams, ListParams, PostParams};
use route_tables::crd::{RouteTable, RouteTableSpec};
use route_tables::ec2;
use tenure_testbed::{
    Access, Cluster, Moto, Process, documented_rbac, eventually, eventually_some,
};

use crate::proxy::Proxy;

pub struct Aws {
    /// Reaches moto past the proxy.
    pub client: aws_sdk_ec2::Client,
    pub proxy: Proxy,
    pub vpc: String,
    _moto: Moto,
}

impl Aws {
    pub async fn start() -> Self {
        let moto = Moto::start().await;
        let loader = aws_config::from_env()
            .empty_test_environment()
            .endpoint_url(moto.url())
            .region(Region::new("us-east-1"))
            .credentials_provider(Credentials::new("test", "test", None, None, "test"));
        let client = ec2::client(loader).await;
        let vpc = client
            .create_vpc()
            .cidr_block("10.0.0.0/16")
            .send()
            .await
            .unwrap();
        let vpc = vpc.vpc.unwrap().vpc_id.unwrap();
        Self {
            client,
            proxy: Proxy::start(moto.address()).await,
            vpc,
            _moto: moto,
        }
    }

    /// The VPC's tables, but for its main one.
    pub async fn tables(&self) -> BTreeSet<String> {
        let in_vpc = Filter::builder().name("vpc-id").values(&self.vpc).build();
        let reply = self
            .client
            .describe_route_tables()
            .filters(in_vpc)
            .send()
            .await
            .unwrap();
        (reply.route_tables.into_iter().flatten())
            .filter(|table| {
                !table
                    .associations()
                    .iter()
                    .any(|link| link.main == Some(true))
            })
            .filter_map(|table| table.route_table_id)
            .collect()
    }
}

/// The controller with no environment but dummy credentials and an endpoint on loopback.
pub fn command(endpoint: &str, flags: &[&str]) -> Command {
    assert!(endpoint.contains("://127.0.0.1:"));
    let mut command = Command::new(env!("CARGO_BIN_EXE_route-tables"));
    command.env_clear().args(flags).envs([
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]);
    command
}

pub struct Rig {
    pub aws: Aws,
    pub cluster: Cluster,
    pub objects: kube::Api<RouteTable>,
    /// A user with the README's permissions, and no others.
    pub access: Access,
}

impl Rig {
    pub async fn start() -> Self {
        let (aws, cluster) = tokio::join!(Aws::start(), Cluster::start());
        let access = cluster
            .limited_to(&documented_rbac(include_str!("../../README.md")))
            .await;
        let objects = kube::Api::namespaced(cluster.client().await, "default");
        Self {
            aws,
            cluster,
            objects,
            access,
        }
    }

    pub async fn install_crd(&self) {
        let crd = command(&self.aws.proxy.url, &["--print-crd"])
            .output()
            .unwrap();
        self.cluster
            .apply(str::from_utf8(&crd.stdout).unwrap())
            .await;
    }

    pub fn controller(&self, flags: &[&str]) -> Process {
        self.access.spawn(&mut command(&self.aws.proxy.url, flags))
    }

    pub async fn add(&self, name: &str, vpc: &str) {
        let table = RouteTable::new(
            name,
            RouteTableSpec {
                vpc_id: vpc.to_owned(),
            },
        );
        self.objects
            .create(&PostParams::default(), &table)
            .await
            .unwrap();
    }

    /// Waits until every object has an external name, and checks that those are all the tables.
    pub async fn assert_one_table_each(&self, count: usize) {
        let names = eventually_some("every object has an external name", async || {
            let objects = self.objects.list(&ListParams::default()).await.unwrap();
            let names = objects
                .into_iter()
                .map(|object| object.status?.external_name);
            names.collect::<Option<BTreeSet<_>>>()
        })
        .await;
        assert_eq!(names.len(), count);
        assert_eq!(self.aws.tables().await, names);
    }

    pub async fn wait_for_message(&self, name: &str, text: &str) {
        eventually(
            &format!("the condition of {name} says {text}"),
            async || {
                let status = self
                    .objects
                    .get(name)
                    .await
                    .unwrap()
                    .status
                    .unwrap_or_default();
                status
                    .conditions
                    .iter()
                    .any(|condition| condition.message.contains(text))
            },
        )
        .await;
    }

    pub async fn delete_all(&self) {
        let all = ListParams::default();
        self.objects
            .delete_collection(&DeleteParams::default(), &all)
            .await
            .unwrap();
    }

    pub async fn wait_until_none(&self) {
        eventually("the objects are gone", async || {
            self.objects
                .list(&ListParams::default())
                .await
                .unwrap()
                .items
                .is_empty()
        })
        .await;
        assert_eq!(self.aws.tables().await, BTreeSet::new());
    }
}
