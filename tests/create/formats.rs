//! What is stored on objects and resources. Every later release must pass on these fixtures.

use serde_json::{Value, json};
use tenure::backend::ErrorKind;
use tenure::backend::memory::{Cluster, Fault};
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Collector, Config, Reason, TagStyle};
use tenure::{Clock, Object};

use crate::fixture::*;

fn records() -> Value {
    serde_json::from_str(include_str!("../fixtures/create/records-v1.json")).unwrap()
}

/// The same format, with every field that the first release did not write.
fn current() -> Value {
    serde_json::from_str(include_str!("../fixtures/create/records-v1-extended.json")).unwrap()
}

fn resource() -> Value {
    serde_json::from_str(include_str!("../fixtures/create/resource.json")).unwrap()
}

/// The fixtures' moment and object, whose UID is the first that a memory cluster gives.
fn rig(abilities: Abilities, record: Option<&str>) -> Rig {
    let now = records()["open"]["at"].as_str().unwrap().parse().unwrap();
    let cluster = Cluster::new().with_clock(Clock::starting_at(now));
    let rig = Rig::on(
        cluster.api(&kind()),
        Cloud::new(abilities),
        Config::default(),
    );
    assert_eq!(json!(rig.add("a", &[]).uid()), records()["open"]["uid"]);
    if let Some(record) = record {
        rig.annotate("a", RECORD, Some(&records()[record].to_string()));
        rig.set_finalizers("a", &[FINALIZER]);
    }
    rig
}

fn insert_resource(rig: &Rig) -> tenure::create::ExternalId {
    let tags = serde_json::from_value(resource()["tags"].clone()).unwrap();
    rig.cloud.insert(tags, "vpc-0".into())
}

#[tokio::test(start_paused = true)]
async fn each_stage_is_written_as_in_the_fixture() {
    let rejected = Fault::Reject(ErrorKind::Invalid);
    for (stage, fault) in [
        ("closed", Some(rejected)),
        ("open", Some(Fault::LoseReply)),
        ("bound", None),
        ("condemned", None),
    ] {
        let rig = rig(TOKEN.with_tags(), None);
        fault
            .into_iter()
            .for_each(|fault| rig.cloud.inject(Call::Create, 1, fault));
        _ = rig
            .creator
            .reconcile(&rig.get("a").unwrap(), "vpc-0".into())
            .await;
        if stage == "condemned" {
            rig.delete("a");
            rig.step("a").await;
        }
        let written: Value = serde_json::from_str(&rig.annotation("a", RECORD).unwrap()).unwrap();
        assert_eq!(written, current()[stage]);
        // The first release reads the fields that it wrote, and ignores the others.
        for (field, value) in records()[stage].as_object().unwrap() {
            assert_eq!(written[field], *value);
        }
        assert_eq!(rig.get("a").unwrap().finalizers(), [FINALIZER]);
    }
}

#[tokio::test(start_paused = true)]
async fn names_and_tags_are_as_in_the_fixture() {
    let rig = rig(NAME.with_tags(), None);
    assert_eq!(json!(rig.ready("a").await), resource()["name"]);
    assert_eq!(json!(rig.cloud.resources()[0].tags), resource()["tags"]);
    assert_eq!(records()["open"]["token"], resource()["token"]);
}

#[tokio::test(start_paused = true)]
async fn a_stored_open_attempt_is_adopted_or_replayed() {
    let adopting = rig(TAGS, Some("open"));
    let id = insert_resource(&adopting);
    let sweep = Collector::builder(&adopting.creator).build().unwrap();
    assert_eq!(
        sweep.round().await.unwrap().outcome(&id),
        kept(Reason::Unrecorded)
    );
    assert_eq!(adopting.ready("a").await, id);

    let replaying = rig(TOKEN, Some("open"));
    replaying.ready("a").await;
    assert_eq!(replaying.cloud.resources()[0].resource, "vpc-0");
}

#[tokio::test(start_paused = true)]
async fn a_stored_closed_attempt_is_followed_by_the_next() {
    let rig = rig(TAGS, Some("closed"));
    rig.ready("a").await;
    assert_eq!(rig.cloud.resources()[0].tags["tenure.dev/attempt"], "2");
}

#[tokio::test(start_paused = true)]
async fn a_stored_resource_is_read_and_deleted() {
    for stage in ["bound", "condemned"] {
        let rig = rig(TAGS, Some(stage));
        let id = insert_resource(&rig);
        assert_eq!(rig.ready("a").await, id);
        assert_eq!(rig.tables.requests().writes(), 0);
        rig.finalize("a").await;
        assert_eq!((rig.ids(), rig.cloud.calls(Call::Create)), (vec![], 0));
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_releases_resource_counts_as_handed_over() {
    let rig = rig(TAGS, Some("bound"));
    let id = insert_resource(&rig);
    rig.replace("a");
    assert_eq!(rig.ready("a").await, id);
    rig.force_out("a");
    assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Unowned));
}

#[tokio::test(start_paused = true)]
async fn portable_and_pending_tags_are_as_in_the_fixture() {
    let mut rig = rig(TAGS, None);
    let config = Config::default().with_tag_style(TagStyle::Portable);
    rig.creator = rig
        .builder(scope())
        .config(config)
        .slot("role")
        .build()
        .unwrap();
    rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
    rig.step("a").await;
    assert_eq!(
        json!(rig.cloud.resources()[0].tags),
        current()["portableTags"]
    );
}

#[tokio::test(start_paused = true)]
async fn every_optional_field_is_read() {
    for (stage, state) in [
        ("everyOpenField", "Creating"),
        ("everyBoundField", "Failed"),
    ] {
        let mut rig = rig(TOKEN.with_tags(), None);
        rig.creator = rig.creator.in_account("east", rig.cloud.clone());
        rig.annotate("a", RECORD, Some(&current()[stage].to_string()));
        // Adding the finalizer writes back all that was read.
        assert_eq!(rig.step("a").await.reason(), state);
        assert_eq!(rig.get("a").unwrap().finalizers(), [FINALIZER]);
        let written: Value = serde_json::from_str(&rig.annotation("a", RECORD).unwrap()).unwrap();
        assert_eq!(written, current()[stage]);
    }
}
