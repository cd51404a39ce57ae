//! The controller against a real API server and moto.

mod proxy;
mod rig;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_ec2::error::ProvideErrorMetadata;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use route_tables::crd::RouteTable;
use route_tables::ec2::RouteTables;
use serde_json::json;
use tenure::Object;
use tenure::create::Config;
use tenure::create::contract::{self, Clause};
use tenure_testbed::eventually;
use tokio::sync::Notify;

use proxy::{Fate, field};
use rig::{Aws, Rig, command};
use tls::Https;

/// Leaves 6 s for a send to land on a busy machine.
const GRACE: [&str; 2] = ["--grace", "8s"];
const LAG: Duration = Duration::from_secs(2);

/// Lag, lost replies and `kill -9`, and then the teardown that the leaked tables used to block.
async fn survives_faults(flags: &[&str]) -> Vec<String> {
    let rig = Rig::start().await;
    rig.install_crd().await;
    let (aws, flags) = (&rig.aws, [&GRACE, flags].concat());
    let state = || aws.proxy.state.lock().unwrap();
    state().lag = LAG;

    state().fates = vec![Fate::HoldReply; 2];
    let mut first = rig.controller(&flags);
    rig.add("killed-1", &aws.vpc).await;
    rig.add("killed-2", &aws.vpc).await;
    eventually("both creates have landed", async || {
        state().creates.len() == 2
    })
    .await;
    first.kill();

    state().fates = vec![
        Fate::DropReply,
        Fate::ServerError,
        Fate::DropRequest,
        Fate::DropReply,
    ];
    let mut replicas = [rig.controller(&flags), rig.controller(&flags)];
    for number in 0..6 {
        rig.add(&format!("table-{number}"), &aws.vpc).await;
    }
    rig.assert_one_table_each(8).await;
    assert_eq!(state().creates.len(), 8);
    assert!(state().fates.is_empty() && state().lagged_reads > 0);
    let refused = aws
        .client
        .delete_vpc()
        .vpc_id(&aws.vpc)
        .send()
        .await
        .unwrap_err();
    assert_eq!(refused.code(), Some("DependencyViolation"));

    // One more is deleted while its table is neither recorded nor shown.
    state().fates = vec![Fate::DropReply];
    rig.add("brief", &aws.vpc).await;
    eventually("its create has landed", async || state().creates.len() == 9).await;
    rig.delete_all().await;
    rig.wait_until_none().await;
    aws.client
        .delete_vpc()
        .vpc_id(&aws.vpc)
        .send()
        .await
        .unwrap();

    for replica in &mut replicas {
        assert!(replica.terminate().await.success());
        assert!(
            !replica.stderr().to_lowercase().contains("forbidden"),
            "{}",
            replica.stderr()
        );
    }
    let creates = std::mem::take(&mut state().creates);
    creates
        .iter()
        .map(|body| field(body, "ClientToken").unwrap_or("").to_owned())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn one_table_each_with_tags_alone() {
    let tokens = survives_faults(&["--no-client-token"]).await;
    assert!(tokens.iter().all(|token| token.len() != 64), "{tokens:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn one_table_each_though_the_token_is_ignored() {
    let tokens = survives_faults(&[]).await;
    assert!(tokens.iter().all(|token| token.len() == 64), "{tokens:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn refusals_are_reported_and_outlasted() {
    let rig = Rig::start().await;
    let (aws, ec2) = (&rig.aws, &rig.aws.client);
    let mut early = rig.controller(&[]);
    assert_eq!(early.wait().await.code(), Some(1));
    assert!(early.stderr().contains("RouteTable"), "{}", early.stderr());

    rig.install_crd().await;
    let mut hasty = rig.controller(&["--grace", "0s"]);
    assert_eq!(hasty.wait().await.code(), Some(1));
    assert!(hasty.stderr().contains("`grace`"), "{}", hasty.stderr());

    let _controller = rig.controller(&["--grace", "4s"]);
    let patch = async |name, patch| {
        rig.objects
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .unwrap()
    };
    rig.add("typo", "vpc-00000000").await;
    rig.wait_for_message("typo", "InvalidVpcID.NotFound").await;
    patch("typo", json!({"spec": {"vpcId": aws.vpc}})).await;
    rig.assert_one_table_each(1).await;

    let table = aws.tables().await.pop_first().unwrap();
    let subnet = ec2
        .create_subnet()
        .vpc_id(&aws.vpc)
        .cidr_block("10.0.1.0/24")
        .send()
        .await;
    let subnet = subnet.unwrap().subnet.unwrap().subnet_id.unwrap();
    let link = ec2
        .associate_route_table()
        .route_table_id(table)
        .subnet_id(subnet)
        .send()
        .await;
    let link = link.unwrap().association_id;
    rig.delete_all().await;
    rig.wait_for_message("typo", "DependencyViolation").await;

    ec2.disassociate_route_table()
        .set_association_id(link)
        .send()
        .await
        .unwrap();
    rig.wait_until_none().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn a_table_survives_replace_restore_copy_and_a_stripped_finalizer() {
    let rig = Rig::start().await;
    rig.install_crd().await;
    let controller = rig.controller(&["--grace", "4s", "--sweep-interval", "1s"]);
    let (objects, post) = (&rig.objects, PostParams::default());
    rig.add("private", &rig.aws.vpc).await;
    rig.assert_one_table_each(1).await;
    let table = rig.aws.tables().await.pop_first().unwrap();
    let is_recorded = async || {
        let object = objects.get("private").await.unwrap();
        object.annotation("tenure.dev/external-name") == Some(&table)
    };

    let old = objects.get("private").await.unwrap();
    let mut plain = RouteTable::new("private", old.spec.clone());
    plain.metadata.resource_version = old.metadata.resource_version.clone();
    objects.replace("private", &post, &plain).await.unwrap();
    eventually("the replaced object has its table", is_recorded).await;

    let copy = async |name| {
        let mut copy = RouteTable::new(name, old.spec.clone());
        copy.metadata.annotations = old.metadata.annotations.clone();
        copy.metadata.finalizers = old.metadata.finalizers.clone();
        objects.create(&post, &copy).await.unwrap();
    };
    let delete = async |name| {
        objects
            .delete(name, &DeleteParams::default())
            .await
            .unwrap();
        let is_gone = async || objects.get_opt(name).await.unwrap().is_none();
        eventually("the object has gone", is_gone).await;
    };
    copy("twin").await;
    rig.wait_for_message("twin", "belongs to default/private")
        .await;
    delete("twin").await;

    let strip =
        json!({"metadata": {"finalizers": null, "annotations": {"tenure.dev/paused": "true"}}});
    objects
        .patch("private", &PatchParams::default(), &Patch::Merge(strip))
        .await
        .unwrap();
    delete("private").await;
    controller.wait_for_log("kept (unowned)").await;

    copy("private").await;
    rig.assert_one_table_each(1).await;
    assert_eq!(rig.aws.tables().await, [table].into());
    assert_eq!(rig.aws.proxy.state.lock().unwrap().creates.len(), 1);
    rig.delete_all().await;
    rig.wait_until_none().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn https_works_with_a_trusted_certificate_and_no_other() {
    let rig = Rig::start().await;
    rig.install_crd().await;
    let proxy = &rig.aws.proxy;
    let (ec2, stranger) = (
        Https::start(proxy.address).await,
        Https::start(proxy.address).await,
    );
    let trusting = |server: &Https| {
        let mut command = command(&ec2.url, &["--grace", "4s"]);
        rig.access
            .spawn(command.env("SSL_CERT_FILE", &server.certificate))
    };

    let mut wary = trusting(&stranger);
    rig.add("private", &rig.aws.vpc).await;
    rig.wait_for_message("private", "invalid peer certificate")
        .await;
    assert!(wary.terminate().await.success());
    assert!(rig.aws.tables().await.is_empty());

    let _controller = trusting(&ec2);
    rig.assert_one_table_each(1).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn sigterm_waits_for_a_create_and_records_it() {
    let rig = Rig::start().await;
    rig.install_crd().await;
    let state = || rig.aws.proxy.state.lock().unwrap();
    let release = Arc::new(Notify::new());
    state().fates = vec![Fate::DelayReply(Arc::clone(&release))];
    let mut controller = rig.controller(&[]);
    rig.add("private", &rig.aws.vpc).await;
    eventually("the create has landed", async || state().creates.len() == 1).await;

    controller.signal("TERM");
    controller.wait_for_log("stopping on SIGTERM").await;
    release.notify_one();
    assert!(controller.wait().await.success());
    let object = rig.objects.get("private").await.unwrap();
    let recorded = object.annotation("tenure.dev/external-name").unwrap();
    assert_eq!(rig.aws.tables().await, [recorded.to_owned()].into());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs servers: run tests/live"]
async fn the_contract_catches_motos_ignored_token() {
    let aws = Aws::start().await;
    let config = Config::default()
        .with_grace(Duration::from_millis(500))
        .with_check_interval(Duration::from_millis(100));
    let check = async |client_token| {
        let provider = RouteTables::new(aws.client.clone(), client_token);
        contract::check(&provider, aws.vpc.clone(), &config).await
    };
    check(false).await.unwrap();
    let violation = check(true).await.unwrap_err();
    assert_eq!(violation.clause, Clause::Token, "{violation}");
    assert!(aws.tables().await.is_empty());
}
