//! What people do to an object long after its create, and what must survive that.

use serde::{Deserialize, Serialize};
use tenure::backend::ErrorKind;
use tenure::backend::memory::{Cluster, Fault, Verb};
use tenure::create::memory::{Call, Cloud};
use tenure::create::*;
use tenure::{Object, Resource};
use tokio::time::sleep;

use crate::fixture::*;
use crate::quirky::Quirky;

const REFUSED: Fault = Fault::Reject(ErrorKind::Forbidden);

#[tokio::test(start_paused = true)]
async fn a_replaced_object_has_its_old_resource_whatever_came_before() {
    for abilities in [TAGS, NAME, TOKEN.with_tags()] {
        for earlier in [
            None,
            Some(REFUSED),
            Some(Fault::LoseRequest),
            Some(Fault::LoseReply),
        ] {
            let rig = Rig::new(abilities);
            rig.add("a", &[(POLICY, "orphan")]);
            earlier
                .into_iter()
                .for_each(|it| rig.cloud.inject(Call::Create, 2, it));
            let id = rig.ready("a").await;
            rig.replace("a");
            let mut rig = rig.replica();
            rig.params = "vpc-2".into();
            if abilities.tags {
                assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Unrecorded));
            }
            assert_eq!(rig.ready("a").await, id, "{abilities:?}, {earlier:?}");
            assert_eq!(rig.ids(), [id]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_replaced_before_its_resource_shows_gets_no_second() {
    let rig = Rig::new(TAGS);
    rig.cloud.set_lag(GRACE / 2);
    rig.add("a", &[]);
    assert_eq!(rig.step("a").await.reason(), "Creating");
    rig.replace("a");
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn a_held_rejection_closes_its_own_attempt_and_no_other_of_that_number() {
    for is_replaced in [false, true] {
        let rig = Rig::new(Abilities::NONE);
        rig.add("a", &[]);
        rig.cloud.inject(Call::Create, 1, REFUSED);
        let faults = rig.tables.faults();
        faults.inject(Verb::Patch, 1, Fault::Delay(SECOND));
        faults.inject(Verb::Patch, 1, REFUSED);
        assert_eq!(rig.step("a").await.reason(), "Failed");
        if is_replaced {
            rig.replace("a");
            rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
            rig.replica().step("a").await;
        }
        let state = rig.run_for("a", 10 * GRACE).await;
        let expected = if is_replaced {
            "UnknownOutcome"
        } else {
            "Ready"
        };
        assert_eq!((state.reason(), rig.ids().len()), (expected, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_restored_object_has_its_old_resource_though_the_sweep_ran_first() {
    for (abilities, crossplane) in [(TAGS, false), (TAGS, true), (TOKEN, false), (NAME, false)] {
        let rig = Rig::configured(abilities, Config::default().with_crossplane(crossplane));
        rig.add("a", &[]);
        let id = rig.ready("a").await;
        let backup = rig.force_out("a");
        if abilities.tags {
            assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Unowned));
        }
        assert_ne!(rig.copy(&backup, "a").uid(), backup.uid());
        assert_eq!(rig.ready("a").await, id);
        if abilities.tags {
            assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Recorded));
        }
        rig.finalize("a").await;
        assert_eq!((rig.ids(), rig.cloud.calls(Call::Create)), (vec![], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_twin_says_whose_resource_it_is_and_goes_without_it() {
    for abilities in ABLE {
        let rig = Rig::new(abilities);
        rig.add("a", &[]);
        let id = rig.ready("a").await;
        rig.add("named", &[(EXTERNAL_NAME, id.as_str())]);
        rig.copy(&rig.get("a").unwrap(), "copied");
        for twin in ["named", "copied"] {
            assert_state(&rig.settle(twin).await, "Held", "belongs to default/a");
        }
        rig.delete("named");
        rig.finalize("copied").await;
        assert_eq!(rig.ready("a").await, id);
    }
}

#[tokio::test(start_paused = true)]
async fn another_clusters_object_does_not_take_the_resource() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    let mut staging = Rig::with(rig.cloud.clone(), Config::default());
    staging.creator = staging
        .builder(Scope::new("staging", "Table.example.com"))
        .build()
        .unwrap();
    staging.add("named", &[(EXTERNAL_NAME, id.as_str())]);
    assert_state(
        &staging.step("named").await,
        "Foreign",
        "in the cluster test",
    );
    staging.copy(&rig.get("a").unwrap(), "a");
    assert_state(&staging.step("a").await, "Failed", "it is a copy");
    staging.finalize("a").await;
    assert_eq!(rig.ids(), [id]);
}

#[tokio::test(start_paused = true)]
async fn a_new_object_asks_before_it_takes_or_ignores_its_namesakes_resource() {
    for takes in [true, false] {
        let rig = Rig::new(TAGS);
        rig.add("a", &[]);
        let id = rig.ready("a").await;
        rig.force_out("a");
        rig.add("a", &[]);
        assert_state(&rig.settle("a").await, "Leftover", id.as_str());
        match takes {
            true => rig.annotate("a", EXTERNAL_NAME, Some(id.as_str())),
            false => rig.annotate("a", CONFIRM_ABSENT, Some("0")),
        }
        assert_eq!(rig.ready("a").await == id, takes);
        rig.sweep().await;
        assert!(rig.ids().contains(&id));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stripped_objects_resource_and_a_snapshot_are_kept_and_reported() {
    let rig = Rig::new(TAGS);
    let mut strays = Vec::new();
    for (name, annotation, value) in [("paused", PAUSED, "true"), ("retained", POLICY, "orphan")] {
        rig.add(name, &[]);
        strays.push(rig.ready(name).await);
        rig.annotate(name, annotation, Some(value));
        rig.force_out(name);
    }
    rig.add("a", &[]);
    rig.ready("a").await;
    let tags = rig.cloud.resources().remove(2).tags;
    strays.push(rig.cloud.insert(tags, "snapshot".into()));
    rig.sweep().await;
    rig.finalize("a").await;
    let report = rig.sweep().await;
    assert_eq!(
        Vec::from_iter(report.strays().map(|it| it.id.clone())),
        strays
    );
    assert_eq!(rig.ids(), strays);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_does_not_decode_may_hold_anything() {
    #[derive(Clone, Deserialize, Serialize)]
    struct Sized {
        size: Option<u8>,
    }
    let cluster = Cluster::new();
    let rig = Rig::on(cluster.api(&kind()), Cloud::new(TAGS), Config::default());
    let id = rig.abandon("old").await;
    let bad = Resource::new(&key("bad"), serde_json::json!({"size": "large"}));
    cluster.api(&kind()).direct().create(&bad).unwrap();
    let typed = cluster.api::<Resource<Sized>>(&kind());
    let creator = Creator::builder(typed, rig.cloud.clone(), scope())
        .build()
        .unwrap();
    let report = Collector::builder(&creator).build().unwrap().round().await;
    assert_eq!(report.unwrap().outcome(&id), kept(Reason::Undecodable));
}

#[tokio::test(start_paused = true)]
async fn a_record_holds_its_resource_without_the_external_name() {
    let rig = Rig::new(TAGS);
    let id = rig.abandon("old").await;
    rig.add("new", &[(EXTERNAL_NAME, id.as_str())]);
    rig.cloud.inject(Call::Untag, 1, REFUSED);
    rig.step("new").await;
    rig.annotate("new", EXTERNAL_NAME, None);
    assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Recorded));
}

#[tokio::test(start_paused = true)]
async fn a_resource_whose_tags_were_cut_awaits_its_adoption() {
    let (rig, name) = (
        Rig::with(Quirky::cutting_tags(), Config::default()),
        "n".repeat(64),
    );
    rig.add(&name, &[]);
    rig.cloud.cloud.inject(Call::Create, 1, Fault::LoseReply);
    rig.step(&name).await;
    let report = rig.sweep().await;
    assert_eq!(report.count(Outcome::Kept(Reason::Adoptable)), 1);
    let id = rig.ready(&name).await;
    rig.replace(&name);
    assert_eq!(rig.ready(&name).await, id);
    assert_eq!(rig.cloud.cloud.resources().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn with_no_right_to_remove_tags_it_is_ready_and_nothing_is_lost() {
    let rig = Rig::new(TAGS);
    rig.cloud.inject(Call::Untag, usize::MAX, REFUSED);
    let mut ids = Vec::new();
    for name in ["lost", "stays"] {
        rig.add(name, &[]);
        ids.push(rig.ready(name).await);
    }
    rig.force_out("lost");
    assert_eq!(
        rig.sweep().await.outcome(&ids[0]),
        kept(Reason::CannotUntag)
    );

    sleep(48 * 3600 * SECOND).await;
    rig.cloud.heal();
    assert_eq!(rig.sweep().await.outcome(&ids[0]), kept(Reason::Unowned));
    rig.ready("stays").await;
    assert!(!rig.cloud.resources()[1].tags.contains_key(PENDING_TAG));
    assert_eq!(rig.ids(), ids);
}

#[tokio::test(start_paused = true)]
async fn an_observer_is_not_told_of_a_resource_that_the_sweep_may_delete() {
    let rig = Rig::new(TAGS);
    let id = rig.abandon("old").await;
    rig.add("a", &[(POLICY, "observe"), (EXTERNAL_NAME, id.as_str())]);
    assert_eq!(rig.step("a").await.reason(), "Pending");
}

#[tokio::test(start_paused = true)]
async fn two_scopes_do_not_overwrite_each_others_record() {
    let rig = Rig::new(TAGS);
    let mut other = rig.replica();
    other.creator = other.builder(Scope::new("test", "Other")).build().unwrap();
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    assert_state(
        &other.settle("a").await,
        "Failed",
        "give each of its resources a slot",
    );
    assert_eq!((rig.ready("a").await, rig.ids()), (id.clone(), vec![id]));
}

#[tokio::test(start_paused = true)]
async fn a_large_restore_shares_its_lists() {
    let rig = Rig::new(TAGS);
    let names = Vec::from_iter((0..600).map(|number| number.to_string()));
    let mut backups = Vec::new();
    for name in &names {
        rig.add(name, &[]);
        rig.ready(name).await;
        backups.push(rig.force_out(name));
    }
    backups.iter().for_each(|it| _ = rig.copy(it, it.name()));
    let before = rig
        .tables
        .requests()
        .count(tenure::backend::memory::Verb::List);
    for name in &names {
        rig.ready(name).await;
    }
    let lists = rig
        .tables
        .requests()
        .count(tenure::backend::memory::Verb::List)
        - before;
    assert_eq!((lists, rig.ids().len()), (2, 600));
}

#[tokio::test(start_paused = true)]
async fn passing_trouble_does_not_make_a_resource_ready_with_its_pending_tag() {
    for (fault, time) in [
        (Fault::Throttle(SECOND), 100 * GRACE),
        (Fault::LoseRequest, 9 * GRACE),
    ] {
        let rig = Rig::new(TAGS);
        rig.cloud.inject(Call::Untag, usize::MAX, fault);
        rig.add("a", &[]);
        assert_ne!(rig.run_for("a", time).await.reason(), "Ready");
        if fault == Fault::LoseRequest {
            rig.ready("a").await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_as_people_type_it_holds_a_delete_back() {
    for (text, state) in [
        ("True", "Paused"),
        (" true\n", "Paused"),
        ("yes", "Failed"),
        ("FALSE", "Finalized"),
    ] {
        let rig = Rig::new(TAGS);
        rig.add("a", &[]);
        rig.ready("a").await;
        rig.annotate("a", PAUSED, Some(text));
        rig.delete("a");
        assert_eq!(rig.settle("a").await.reason(), state);
        assert_eq!(rig.ids().is_empty(), state == "Finalized");
    }
}

#[tokio::test(start_paused = true)]
async fn a_takeover_names_the_unreadable_object_that_it_waits_for() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    rig.add("junk", &[(RECORD, "true")]);
    rig.replace("a");
    assert_state(
        &rig.step("a").await,
        "Unreadable",
        "default/junk cannot be read",
    );
    rig.delete("junk");
    assert_eq!(rig.ready("a").await, id);
}
