//! An object's life, with each kind of provider and each policy.

use tenure::backend::ErrorKind;
use tenure::backend::memory::Fault;
use tenure::create::memory::Call;
use tenure::create::{Abilities, Config, OnMissing, State, Tags};
use tokio::time::sleep;

use crate::fixture::*;

#[tokio::test(start_paused = true)]
async fn an_object_gets_one_resource_and_takes_it_along() {
    for abilities in ABLE.into_iter().chain([Abilities::NONE]) {
        let rig = Rig::new(abilities);
        rig.add("a", &[]);
        let State::Ready { id, resource, .. } = rig.step("a").await else {
            panic!("one reconcile is enough for a prompt provider");
        };
        assert_eq!((rig.ids(), &*resource), (vec![id.clone()], "vpc-1"));
        assert_eq!(rig.annotation("a", EXTERNAL_NAME), Some(id.to_string()));
        rig.finalize("a").await;
        assert_eq!((rig.ids(), rig.cloud.calls(Call::Create)), (vec![], 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_settled_object_costs_one_read_of_the_provider() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.ready("a").await;
    sleep(GRACE).await;
    let (requests, reads) = (rig.tables.requests(), rig.cloud.calls(Call::Read));
    let object = rig.get("a").unwrap();
    let status = rig.creator.reconcile(&object, "vpc-1".into()).await;
    assert_eq!(status.requeue_after, Some(60 * SECOND));
    assert_eq!(rig.tables.requests(), requests);
    assert_eq!(rig.cloud.calls(Call::Read), reads + 1);
}

#[tokio::test(start_paused = true)]
async fn the_object_outlives_a_resource_whose_delete_is_refused() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    let dependency = Fault::Reject(ErrorKind::Conflict);
    rig.cloud.inject(Call::Delete, usize::MAX, dependency);
    rig.delete("a");
    assert_state(&rig.settle("a").await, "Failed", "delete failed");
    assert_eq!(rig.ids(), [id]);
    rig.cloud.heal();
    rig.finalize("a").await;
    assert_eq!(rig.ids(), []);
}

#[tokio::test(start_paused = true)]
async fn a_delete_waits_for_a_create_that_is_still_on_its_way() {
    for abilities in ABLE {
        let rig = Rig::new(abilities);
        rig.add("a", &[]);
        rig.cloud
            .inject(Call::Create, 1, Fault::LandLate(GRACE / 2));
        rig.cloud.set_lag(GRACE / 3);
        rig.step("a").await;
        rig.finalize("a").await;
        sleep(GRACE).await;
        assert_eq!(rig.ids(), [], "{abilities:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn other_finalizers_and_annotations_stay() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[("example.com/note", "kept")]);
    rig.set_finalizers("a", &["example.com/other"]);
    rig.ready("a").await;
    rig.delete("a");
    assert_eq!(rig.settle("a").await.reason(), "Finalized");
    let metadata = rig.get("a").unwrap().metadata;
    assert_eq!(metadata.finalizers, ["example.com/other"]);
    assert_eq!(metadata.annotations["example.com/note"], "kept");
    assert_eq!(rig.step("a").await.reason(), "Finalized");
    assert_eq!(rig.ids(), []);
}

#[tokio::test(start_paused = true)]
async fn a_reused_name_gets_a_resource_of_its_own() {
    for abilities in ABLE {
        let rig = Rig::new(abilities);
        rig.add("a", &[]);
        let first = rig.ready("a").await;
        rig.finalize("a").await;
        rig.add("a", &[]);
        let second = rig.ready("a").await;
        assert_ne!(first, second);
        assert_eq!(rig.ids(), [second]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_sends_the_parameters_that_its_token_first_came_with() {
    let rig = Rig::new(TOKEN);
    let object = rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
    _ = rig.creator.reconcile(&object, "vpc-0".into()).await;
    rig.replica().ready("a").await;
    let resources = rig.cloud.resources();
    assert_eq!(
        Vec::from_iter(resources.iter().map(|it| &it.resource)),
        ["vpc-0"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_orphaned_resource_stays_and_loses_our_tags() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[(POLICY, "orphan")]);
    let id = rig.ready("a").await;
    rig.cloud.set_lag(GRACE / 2);
    rig.finalize("a").await;
    assert_eq!(rig.ids(), [id]);
    assert_eq!(rig.cloud.resources()[0].tags, Tags::new());
}

#[tokio::test(start_paused = true)]
async fn an_observed_object_writes_nothing_anywhere() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[(POLICY, "observe")]);
    assert_state(&rig.step("a").await, "Unnamed", EXTERNAL_NAME);
    let id = rig.cloud.insert(Tags::new(), "theirs".into());
    rig.annotate("a", EXTERNAL_NAME, Some(id.as_str()));
    assert_eq!(rig.ready("a").await, id);
    rig.cloud.remove(&id);
    assert_eq!(rig.settle("a").await.reason(), "Missing");
    assert_eq!(rig.tables.requests().writes(), 0);
    assert_eq!(rig.cloud.calls(Call::Create), 0);
}

#[tokio::test(start_paused = true)]
async fn a_named_resource_is_taken_over() {
    let rig = Rig::new(TAGS);
    let id = rig.cloud.insert(Tags::new(), "theirs".into());
    rig.add("a", &[(EXTERNAL_NAME, id.as_str())]);
    assert_eq!(rig.ready("a").await, id);
    rig.finalize("a").await;
    assert_eq!((rig.ids(), rig.cloud.calls(Call::Create)), (vec![], 0));
}

#[tokio::test(start_paused = true)]
async fn a_paused_object_is_neither_given_a_resource_nor_finalized() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[(PAUSED, "true")]);
    assert_eq!(rig.settle("a").await.reason(), "Paused");
    assert_eq!(rig.ids(), []);
    rig.annotate("a", PAUSED, None);
    let id = rig.ready("a").await;
    rig.annotate("a", PAUSED, Some("true"));
    rig.delete("a");
    assert_eq!(rig.settle("a").await.reason(), "Paused");
    assert_eq!(rig.ids(), [id]);
}

#[tokio::test(start_paused = true)]
async fn a_missing_resource_halts_until_a_person_confirms_it() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    let first = rig.ready("a").await;
    rig.cloud.remove(&first);
    assert_state(&rig.settle("a").await, "Missing", "confirm-absent=1");
    rig.annotate("a", CONFIRM_ABSENT, Some("7"));
    assert_eq!(rig.settle("a").await.reason(), "Missing");
    rig.annotate("a", CONFIRM_ABSENT, Some("1"));
    let second = rig.ready("a").await;
    assert_eq!(rig.ids(), [second]);
    assert_eq!(rig.annotation("a", CONFIRM_ABSENT), None);
}

#[tokio::test(start_paused = true)]
async fn a_halt_clears_when_the_resource_shows() {
    let rig = Rig::new(TAGS);
    rig.cloud.set_lag(2 * GRACE);
    rig.add("a", &[]);
    assert_eq!(rig.settle("a").await.reason(), "Missing");
    sleep(GRACE).await;
    assert_eq!(vec![rig.ready("a").await], rig.ids());
}

#[tokio::test(start_paused = true)]
async fn a_missing_resource_is_made_again_if_that_is_asked_for() {
    for abilities in ABLE {
        let config = Config::default().with_on_missing(OnMissing::Recreate);
        let rig = Rig::configured(abilities, config);
        rig.add("a", &[]);
        let first = rig.ready("a").await;
        rig.cloud.remove(&first);
        let second = rig.ready("a").await;
        assert_ne!(first, second);
        assert_eq!(rig.ids(), [second]);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_abilities_an_unknown_outcome_waits_for_a_persons_answer() {
    for fault in [Fault::LoseReply, Fault::LoseRequest] {
        let rig = Rig::new(Abilities::NONE);
        rig.add("a", &[]);
        rig.cloud.inject(Call::Create, 1, fault);
        assert_state(
            &rig.settle("a").await,
            "UnknownOutcome",
            "look in the provider",
        );
        assert_eq!(rig.cloud.calls(Call::Create), 1);
        match rig.ids().first() {
            Some(id) => rig.annotate("a", EXTERNAL_NAME, Some(id.as_str())),
            None => rig.annotate("a", CONFIRM_ABSENT, Some("1")),
        }
        assert_eq!(vec![rig.ready("a").await], rig.ids());
    }
}
