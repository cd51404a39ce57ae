//! What a whole operator needs: slots, accounts, names, secrets, phases and tag styles.

use std::sync::{Arc, Mutex};

use tenure::Object;
use tenure::backend::ErrorKind;
use tenure::backend::memory::Fault;
use tenure::create::memory::{Call, Cloud, TagRules};
use tenure::create::*;
use tokio::time::sleep;

use crate::fixture::*;
use crate::quirky::Quirky;

#[tokio::test(start_paused = true)]
async fn slots_are_made_in_order_and_deleted_in_reverse() {
    let rig = Rig::new(TAGS);
    let slot = |name| rig.builder(scope()).domain("example.com").slot(name);
    let network = slot("network").needed_by("subnet").build().unwrap();
    let subnet = slot("subnet").build().unwrap();
    let reconcile = async || {
        let first = network
            .reconcile_to(&rig.get("a").unwrap(), Desired::new("10/8".into()))
            .await;
        let desired = match first.state {
            State::Ready { id, .. } => Desired::new(id.to_string()),
            _ => Desired::nothing_new(),
        };
        subnet.reconcile_to(&first.object, desired).await
    };
    rig.add("a", &[]);
    let made = reconcile().await;
    assert_eq!(made.state.reason(), "Ready");
    assert_eq!(Some(&made.object), rig.get("a").as_ref());
    assert_eq!(
        made.object.finalizers(),
        ["example.com/create.network", "example.com/create.subnet"]
    );
    assert!(
        made.object
            .metadata
            .annotations
            .keys()
            .all(|it| it.starts_with("example.com/"))
    );
    let [first, second] = <[_; 2]>::try_from(rig.cloud.resources()).unwrap();
    assert_eq!(second.resource, first.id.as_str());
    for slot in [&network, &subnet] {
        let report = Collector::builder(slot).build().unwrap().round().await;
        assert_eq!(report.unwrap().to_string(), "1 resource: 1 kept (recorded)");
    }

    rig.delete("a");
    rig.cloud
        .inject(Call::Delete, 3, Fault::Reject(ErrorKind::Conflict));
    for _ in 0..20 {
        if rig.get("a").is_some() {
            _ = reconcile().await;
        }
        assert_ne!(rig.ids(), std::slice::from_ref(&second.id));
        sleep(GRACE / 2).await;
    }
    assert_eq!((rig.get("a"), rig.ids()), (None, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_change_of_domain_or_account_is_not_taken_for_a_missing_resource() {
    let mut rig = Rig::configured(TAGS, Config::default().with_on_missing(OnMissing::Recreate));
    let (base, west) = (rig.creator.clone(), Cloud::new(TAGS));
    let east = base.in_account("east", rig.cloud.clone());
    rig.creator = east.clone();
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Recorded));

    rig.creator = base.in_account("west", west.clone());
    assert_state(
        &rig.settle("a").await,
        "Failed",
        r#"is in the account "east""#,
    );
    rig.creator = rig.builder(scope()).domain("example.com").build().unwrap();
    assert_state(&rig.settle("a").await, "Failed", "rename its annotations");
    assert_eq!((west.resources(), rig.ids()), (vec![], vec![id]));
    rig.creator = east;
    rig.finalize("a").await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_domain_or_slot_is_refused_by_name() {
    let builder = || Rig::new(TAGS).builder(scope());
    for (field, builder) in [
        ("domain", builder().domain("Example.com/")),
        ("slot", builder().slot("")),
        ("slot", builder().slot("a/b")),
        ("needed_by", builder().slot("a").needed_by("a")),
    ] {
        assert_eq!(builder.build().unwrap_err().field(), field);
    }
}

#[tokio::test(start_paused = true)]
async fn a_chosen_name_or_prefix_survives_a_restart_during_the_create() {
    let named: Wish = |it| it.named("orders");
    let prefixed: Wish = |it| it.prefixed("orders");
    for (abilities, wish, length) in [(NAME.with_tags(), named, 6), (NAME, prefixed, 22)] {
        let mut rig = Rig::new(abilities);
        rig.wish = wish;
        rig.add("a", &[]);
        rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
        rig.step("a").await;
        let id = rig.replica().ready("a").await;
        assert!(
            id.as_str().starts_with("orders") && id.as_str().len() == length,
            "{id}"
        );
        assert_eq!(rig.ids(), [id]);
        rig.finalize("a").await;
        assert_eq!(rig.ids(), []);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_replaced_too_early_takes_back_the_resource_that_has_its_chosen_name() {
    let mut rig = Rig::new(NAME.with_tags());
    rig.wish = |it| it.named("orders");
    rig.cloud.set_lag(GRACE / 2);
    rig.add("a", &[]);
    assert_eq!(rig.step("a").await.reason(), "Creating");
    rig.replace("a");
    let refused = Fault::Reject(ErrorKind::Forbidden);
    rig.cloud.inject(Call::Create, 1, refused);
    let id = rig.replica().ready("a").await;
    assert_eq!((id.as_str(), rig.ids().len()), ("orders", 1));
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_lost_resource_does_not_pass_for_the_one_with_the_chosen_name() {
    let config = Config::default().with_on_missing(OnMissing::Recreate);
    let mut rig = Rig::configured(NAME.with_tags(), config);
    rig.wish = |it| it.named("orders");
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    let tags = rig.cloud.resources().remove(0).tags;
    let copy = rig.cloud.insert_named("a-copy", tags, "data".into());
    rig.cloud.remove(&id);
    rig.cloud.inject(Call::Create, 1, Fault::LoseRequest);
    rig.run_for("a", 20 * GRACE).await;
    assert_eq!(rig.ready("a").await, id);
    rig.finalize("a").await;
    assert_eq!(rig.ids(), Vec::from_iter(copy));
}

#[tokio::test(start_paused = true)]
async fn a_strangers_resource_of_the_chosen_name_is_neither_adopted_nor_deleted() {
    for (was_ours, is_replaced) in [(false, false), (true, false), (true, true)] {
        let mut rig = Rig::new(NAME.with_tags());
        rig.wish = |it| it.named("orders");
        rig.add("a", &[]);
        if was_ours {
            let id = rig.ready("a").await;
            if is_replaced {
                rig.replace("a");
                rig.wish = |_| Desired::nothing_new();
                rig.ready("a").await;
            }
            rig.cloud.remove(&id);
        }
        rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
        let theirs = rig
            .cloud
            .insert_named("orders", Tags::new(), "theirs".into())
            .unwrap();
        assert_ne!(rig.run_for("a", 20 * GRACE).await.reason(), "Ready");
        rig.finalize("a").await;
        assert_eq!(rig.ids(), [theirs]);
    }
    let mut rig = Rig::new(NAME);
    rig.wish = |it| it.named("orders");
    rig.add("a", &[]);
    assert_state(&rig.step("a").await, "Failed", "choose a prefix");
}

#[tokio::test(start_paused = true)]
async fn secrets_reach_the_provider_and_the_author_and_nothing_else() {
    let provider = Quirky::new(TOKEN.with_tags()).before(|_, request| {
        let password = request.secrets.get("password").unwrap();
        request
            .receipt
            .set_detail("url", format!("app:{password}@db"));
        tracing::info!(?request);
        None
    });
    for (fault, expected) in [(None, "app:hunter2@db"), (Some(Fault::LoseReply), "lost")] {
        let mut rig = Rig::with(provider.clone(), Config::default());
        let (stored, written) = (
            Arc::new(Mutex::new(Vec::new())),
            Arc::new(Mutex::new(String::new())),
        );
        let store = Arc::clone(&stored);
        let prepare = move |_, _, details: Secrets| {
            let mut stored = store.lock().unwrap();
            stored.push(details.get("url").unwrap_or("lost").to_owned());
            std::future::ready(
                (stored.len() > 1)
                    .then_some(())
                    .ok_or("the Secret is not writable"),
            )
        };
        rig.creator = rig
            .builder(Scope::new(expected.len().to_string(), "T"))
            .before_ready(prepare)
            .build()
            .unwrap();
        rig.wish = |it| it.secret("password", "hunter2");
        fault
            .into_iter()
            .for_each(|it| provider.cloud.inject(Call::Create, 1, it));
        rig.add("a", &[]);
        while stored.lock().unwrap().is_empty() {
            assert_eq!(rig.step("a").await.reason(), "Failed");
            *written.lock().unwrap() += &format!("{:?}", rig.get("a"));
            sleep(GRACE).await;
        }
        rig.ready("a").await;
        assert_eq!(*stored.lock().unwrap(), [expected; 2]);
        let seen = crate::log::take() + &written.lock().unwrap();
        assert!(
            seen.contains("password") && !seen.contains("hunter2"),
            "{seen}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_resource_is_replaced_only_by_policy_and_only_if_it_was_never_ready() {
    let failed = || Phase::Failed("out of capacity".into());
    for on_failed in [OnFailed::Halt, OnFailed::Replace] {
        let rig = Rig::configured(TAGS, Config::default().with_on_failed(on_failed));
        rig.cloud.set_first_phase(Phase::Pending);
        rig.add("a", &[]);
        assert_eq!(rig.settle("a").await.reason(), "Pending");
        let first = rig.ids().remove(0);
        rig.cloud.set_first_phase(Phase::Ready);
        rig.cloud.set_phase(&first, failed());
        if on_failed == OnFailed::Halt {
            assert_state(&rig.settle("a").await, "ResourceFailed", "out of capacity");
            rig.cloud.set_phase(&first, Phase::Ready);
        }
        let id = rig.ready("a").await;
        assert_eq!(id == first, on_failed == OnFailed::Halt);
        rig.cloud.set_phase(&id, failed());
        assert_eq!(rig.settle("a").await.reason(), "ResourceFailed");
        assert_eq!(rig.ids(), [id]);
    }
}

#[tokio::test(start_paused = true)]
async fn not_found_is_not_believed_while_an_operation_runs() {
    let provider = Quirky::new(TOKEN).before(|_, request| {
        request.receipt.set_operation("operation-1");
        None
    });
    *provider.operation.lock().unwrap() = Phase::Pending;
    provider.cloud.set_lag(1000 * GRACE);
    let rig = Rig::with(provider.clone(), Config::default());
    rig.add("a", &[]);
    assert_eq!(rig.step("a").await.reason(), "Pending");
    rig.delete("a");
    assert_eq!(rig.replica().settle("a").await.reason(), "Deleting");
    provider.cloud.heal();
    *provider.operation.lock().unwrap() = Phase::Ready;
    rig.finalize("a").await;
    assert_eq!(provider.cloud.resources(), []);
}

#[tokio::test(start_paused = true)]
async fn a_slow_delete_is_sent_once() {
    let (mut provider, deletes) = (Quirky::new(TAGS), Arc::default());
    provider.slow_deletes = Some(Arc::clone(&deletes));
    let rig = Rig::with(provider, Config::default());
    rig.add("a", &[]);
    let id = rig.ready("a").await;
    rig.delete("a");
    assert_eq!(rig.settle("a").await.reason(), "Deleting");
    rig.cloud.cloud.remove(&id);
    rig.finalize("a").await;
    assert_eq!(*deletes.lock().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn portable_tags_suit_every_cloud_and_tell_long_names_apart() {
    let names = ["a", "b"].map(|last| format!("{}{last}", "long.".repeat(50)));
    for rules in [TagRules::Aws, TagRules::Azure, TagRules::Gcp] {
        let plain = Rig::new(TAGS);
        plain.cloud.enforce(rules);
        plain.add("a", &[]);
        assert_eq!(
            plain.step("a").await.reason() == "Ready",
            rules == TagRules::Aws
        );

        let config = Config::default().with_tag_style(TagStyle::Portable);
        let rig = Rig::configured(TAGS, config.clone());
        rig.cloud.enforce(rules);
        contract::check(&rig.cloud, String::new(), &config)
            .await
            .unwrap();
        for name in &names {
            rig.add(name, &[]);
            let id = rig.ready(name).await;
            rig.replace(name);
            assert_eq!(rig.ready(name).await, id);
        }
        assert_eq!(
            rig.sweep().await.to_string(),
            "2 resources: 2 kept (recorded)"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_cloud_in_memory_updates_what_exists() {
    let rig = Rig::new(TAGS);
    let id = rig.cloud.insert(Tags::new(), "small".into());
    rig.cloud.update(&id, "large".into()).await.unwrap();
    assert_eq!(rig.cloud.resources()[0].resource, "large");
    rig.cloud.remove(&id);
    rig.cloud.update(&id, "small".into()).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn an_edit_of_the_spec_ends_the_backoff() {
    let mut rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::Reject(ErrorKind::Invalid));
    for _ in 0..2 {
        let state = rig.step("a").await;
        assert!(matches!(state, State::Failed(error) if error.reason() == "ProviderRefused"));
    }
    rig.params = "vpc-2".into();
    assert_eq!(rig.step("a").await.reason(), "Ready");
}

#[cfg(feature = "kube")]
#[tokio::test(start_paused = true)]
async fn a_state_is_a_standard_condition() {
    let (rig, mut conditions) = (Rig::new(TAGS), Vec::new());
    let stale = rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::Reject(ErrorKind::Invalid));
    assert!(
        rig.step("a")
            .await
            .set_condition("Ready", Some(1), &mut conditions)
    );
    assert_eq!(
        (&*conditions[0].status, &*conditions[0].reason),
        ("False", "ProviderRefused")
    );
    assert!(conditions[0].message.contains("correct the spec"));

    let ready = rig.settle("a").await;
    assert!(ready.set_condition("Ready", Some(2), &mut conditions));
    assert!(!ready.set_condition("Ready", Some(2), &mut conditions));
    rig.annotate("a", "example.com/note", Some("new"));
    let stale = rig.creator.reconcile(&stale, String::new()).await.state;
    assert!(!stale.set_condition("Ready", Some(1), &mut conditions));
    let [only] = &conditions[..] else {
        panic!("{conditions:?}")
    };
    assert_eq!((&*only.status, only.observed_generation), ("True", Some(2)));
}

#[tokio::test(start_paused = true)]
async fn a_second_name_for_an_account_does_not_share_out_its_resources() {
    for abilities in ABLE {
        let (mut rig, elsewhere) = (Rig::new(abilities), Cloud::new(abilities));
        let base = rig.creator.clone();
        rig.creator = base.in_account("team-a", rig.cloud.clone());
        rig.add("a", &[]);
        let id = rig.ready("a").await;
        rig.creator = base.in_account("team-b", rig.cloud.clone());
        rig.add("twin", &[(EXTERNAL_NAME, id.as_str())]);
        assert_eq!(rig.settle("twin").await.reason(), "Held");
        rig.delete("twin");

        // Tags show that a resource of the same ID in another account is not that one.
        rig.creator = base.in_account("west", elsewhere);
        rig.add("b", &[]);
        let other = rig.ready("b").await;
        if abilities.tags {
            rig.replace("b");
            assert_eq!((rig.ready("b").await, other), (id.clone(), id));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slot_does_not_double_the_resource_of_a_creator_that_had_none() {
    let mut rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.ready("a").await;
    rig.creator = rig
        .builder(scope())
        .domain("example.com")
        .slot("table")
        .build()
        .unwrap();
    assert_state(&rig.step("a").await, "Failed", "beside_slotless");
    rig.creator = rig
        .builder(scope())
        .slot("route")
        .beside_slotless()
        .build()
        .unwrap();
    rig.ready("a").await;
    assert_eq!(rig.ids().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_leftover_is_not_unowned_though_its_tags_give_a_shortened_name() {
    let portable = Config::default().with_tag_style(TagStyle::Portable);
    for (name, config) in [
        ("my.db".into(), portable),
        ("n".repeat(64), Config::default()),
    ] {
        let rig = Rig::with(Quirky::cutting_tags(), config);
        rig.add(&name, &[]);
        let id = rig.ready(&name).await;
        rig.force_out(&name);
        rig.add(&name, &[]);
        assert_eq!(rig.sweep().await.outcome(&id), kept(Reason::Unrecorded));
        assert_eq!(rig.step(&name).await.reason(), "Leftover");
    }
}

#[tokio::test(start_paused = true)]
async fn details_wait_for_no_operation_and_hide_no_failure() {
    let provider = Quirky::new(TAGS).before(|_, request| {
        request.receipt.set_operation("operation-1");
        request.receipt.set_detail("key", "secret");
        None
    });
    *provider.operation.lock().unwrap() = Phase::Pending;
    provider
        .cloud
        .set_first_phase(Phase::Failed("out of capacity".into()));
    let (mut rig, given) = (
        Rig::with(provider, Config::default()),
        Arc::new(Mutex::new(Vec::new())),
    );
    let seen = Arc::clone(&given);
    let prepare = move |_, _, details: Secrets| {
        seen.lock().unwrap().push(details.get("key").is_some());
        std::future::ready(Err("it needs a working resource"))
    };
    rig.creator = rig.builder(scope()).before_ready(prepare).build().unwrap();
    rig.add("a", &[]);
    assert_eq!(rig.step("a").await.reason(), "Pending");
    assert_eq!(*given.lock().unwrap(), [true]);
    *rig.cloud.operation.lock().unwrap() = Phase::Ready;
    assert_eq!(rig.settle("a").await.reason(), "ResourceFailed");
}

#[tokio::test(start_paused = true)]
async fn a_failure_keeps_its_words_until_its_backoff_ends() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.ready("a").await;
    for kind in [
        ErrorKind::Forbidden,
        ErrorKind::Invalid,
        ErrorKind::Conflict,
    ] {
        rig.cloud.inject(Call::Read, 1, Fault::Reject(kind));
    }
    for (pause, words) in [(0, "Forbidden"), (0, "Forbidden"), (60, "Conflict")] {
        sleep(pause * SECOND).await;
        assert_state(&rig.step("a").await, "Failed", words);
    }
}
