//! Crossplane's annotations and finalizer.

use serde_json::{Value, json};
use tenure::Resource;
use tenure::backend::Propagation;
use tenure::backend::memory::{Cluster, Fault};
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Config, Creator, Policy, Tags};

use crate::fixture::*;

const NAMED: &str = "crossplane.io/external-name";
const PENDING: &str = "crossplane.io/external-create-pending";
const SUCCEEDED: &str = "crossplane.io/external-create-succeeded";
const FAILED: &str = "crossplane.io/external-create-failed";
const EARLIER: &str = "2026-01-01T00:00:00Z";
const LATER: &str = "2026-01-01T00:00:01Z";

fn rig(abilities: Abilities) -> Rig {
    Rig::configured(abilities, Config::default().with_crossplane(true))
}

#[tokio::test(start_paused = true)]
async fn they_are_written_in_whole_seconds() {
    let rig = rig(TAGS);
    rig.add("a", &[]);
    tokio::time::sleep(SECOND / 3).await;
    let id = rig.ready("a").await;
    assert_eq!(rig.annotation("a", NAMED), Some(id.to_string()));
    for name in [PENDING, SUCCEEDED] {
        assert_eq!(rig.annotation("a", name).unwrap().len(), EARLIER.len());
    }
    assert_eq!(rig.annotation("a", FAILED), None);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_crossplane_managed_is_taken_over_with_its_finalizer() {
    let rig = rig(TAGS);
    let id = rig.cloud.insert(Tags::new(), "theirs".into());
    rig.add(
        "a",
        &[
            (NAMED, id.as_str()),
            (PENDING, EARLIER),
            (SUCCEEDED, EARLIER),
        ],
    );
    rig.set_finalizers("a", &["finalizer.managedresource.crossplane.io"]);
    assert_eq!(rig.ready("a").await, id);
    rig.finalize("a").await;
    assert_eq!((rig.ids(), rig.cloud.calls(Call::Create)), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_create_that_crossplane_left_in_doubt_waits_for_a_person() {
    for annotations in [
        &[(PENDING, EARLIER)][..],
        &[(PENDING, EARLIER), (FAILED, EARLIER)],
        &[(PENDING, EARLIER), (SUCCEEDED, LATER)],
        &[
            (PENDING, LATER),
            (SUCCEEDED, EARLIER),
            (NAMED, "resource-0"),
        ],
        &[(PENDING, "yesterday"), (FAILED, LATER)],
    ] {
        let rig = rig(TAGS);
        rig.add("a", annotations);
        assert_state(
            &rig.settle("a").await,
            "Failed",
            "Crossplane began a create",
        );
        assert_eq!(rig.ids(), []);
    }
    let rig = rig(TAGS);
    rig.add("a", &[(PENDING, EARLIER), (FAILED, LATER)]);
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn its_runbook_of_removing_the_pending_annotation_ends_a_halt() {
    let rig = rig(Abilities::NONE);
    rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::LoseRequest);
    assert_state(&rig.settle("a").await, "UnknownOutcome", NAMED);
    rig.annotate("a", PENDING, None);
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn its_pause_counts_only_where_it_is_asked_for() {
    for (rig, state) in [(rig(TAGS), "Paused"), (Rig::new(TAGS), "Ready")] {
        rig.add("a", &[("crossplane.io/paused", "true")]);
        assert_eq!(rig.step("a").await.reason(), state);
    }
}

#[tokio::test(start_paused = true)]
async fn a_defaulted_external_name_does_not_stop_the_create() {
    let rig = rig(TAGS);
    rig.add("a", &[(NAMED, "a")]);
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn its_policies_are_obeyed_unless_the_author_gives_one() {
    for (spec, has_policy, made, left) in [
        (json!({}), false, 1, 0),
        (json!({"deletionPolicy": "Orphan"}), false, 1, 1),
        (json!({"deletionPolicy": "Orphan"}), true, 1, 0),
        (
            json!({"managementPolicies": ["Observe", "Create"]}),
            false,
            1,
            1,
        ),
        (
            json!({"managementPolicies": ["Observe", "Create", "Delete"]}),
            false,
            1,
            0,
        ),
        (
            json!({"managementPolicies": ["Observe", "Delete"]}),
            false,
            0,
            0,
        ),
        (json!({"managementPolicies": []}), false, 0, 0),
        (json!({"deletionPolicy": "orphan"}), false, 0, 0),
    ] {
        let (cluster, cloud) = (Cluster::new(), Cloud::new(TAGS));
        let tables = cluster.api::<Resource<Value>>(&kind());
        let mut builder = Creator::builder(tables.clone(), cloud.clone(), scope());
        if has_policy {
            builder = builder.policy(|_| Policy::Manage);
        }
        let creator = builder
            .config(Config::default().with_crossplane(true))
            .build()
            .unwrap();
        let (direct, key) = (tables.direct(), key("a"));
        let object = direct
            .create(&Resource::new(&key, json!({"spec": spec})))
            .unwrap();
        let state = creator.reconcile(&object, String::new()).await.state;
        assert_eq!(
            state.reason() == "Paused",
            spec["managementPolicies"] == json!([])
        );
        assert_eq!(cloud.resources().len(), made, "{spec}");
        direct.delete(&key, Propagation::Background).unwrap();
        while let Some(object) = direct.get(&key).unwrap() {
            _ = creator.reconcile(&object, String::new()).await;
            tokio::time::sleep(GRACE).await;
        }
        assert_eq!(cloud.resources().len(), left, "{spec}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_policy_that_the_authors_type_leaves_out_still_keeps_the_resource() {
    let cluster = Cluster::new();
    let config = Config::default().with_crossplane(true);
    let mut rig = Rig::on(cluster.api(&kind()), Cloud::new(TAGS), config.clone());
    let builder = Creator::builder(rig.tables.clone(), rig.cloud.clone(), scope());
    rig.creator = builder.config(config).build().unwrap();
    let object = Resource::new(&key("a"), json!({"spec": {"deletionPolicy": "Orphan"}}));
    cluster.api(&kind()).direct().create(&object).unwrap();
    let id = rig.ready("a").await;
    rig.finalize("a").await;
    assert_eq!(rig.ids(), [id]);
}
