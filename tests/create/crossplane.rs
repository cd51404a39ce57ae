//! Crossplane's annotations and finalizer.

use tenure::backend::memory::Fault;
use tenure::create::memory::Call;
use tenure::create::{Abilities, Config, Tags};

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
