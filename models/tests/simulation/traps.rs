//! What could make a right controller fail, or a wrong one pass.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::WatchEvent;
use kube::runtime::controller::Action;
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, finalizer};
use kube::{Client, Resource, ResourceExt};
use serde_json::json;
use tenure::Clock;
use tenure_models::simulation::DefaultCheck;

use crate::operator::Step::{Create, Delete, Edit};
use crate::operator::*;
use crate::{fails, passes, publish, reconciling, sites};

fn unseeded() -> u64 {
    RandomState::new().hash_one(0)
}

#[test]
fn times_uids_versions_and_passwords_may_differ_between_runs() {
    let report = passes(&reconciling(|site, client| async move {
        let mut page = page(&site, "blog");
        let nanos = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos();
        let source = json!({ "resourceVersion": site.resource_version() });
        page.data.get_or_insert_default().extend([
            ("time".into(), Clock::system().now().to_string()),
            ("nanos".into(), nanos.to_string()),
            ("owner".into(), format!("site/{}", site.uid().unwrap())),
            ("source".into(), source.to_string()),
            ("password".into(), format!("p{}", unseeded())),
            ("seeded".into(), format!("p{}", fastrand::u64(..))),
        ]);
        create_if_absent(&client, &page).await
    }));
    let learned = "data.password, data.seeded of ConfigMap default/blog";
    assert!(report.assumptions[0].contains(learned), "{report}");
}

#[test]
fn a_value_on_which_the_first_runs_agree_by_chance_may_differ() {
    let starts = Arc::new(AtomicUsize::new(0));
    let simulation = sites().controller(move |client| {
        let order = if starts.fetch_add(1, Relaxed) % 5 < 4 {
            "a, b"
        } else {
            "b, a"
        };
        Operator::new(client).run(move |_, client| publish(site("blog", order, 1).into(), client))
    });
    let report = passes(&simulation);
    assert!(report.assumptions[0].contains("data.text"), "{report}");
}

#[test]
fn generated_and_random_names_may_differ_between_runs() {
    for is_random in [false, true] {
        let simulation = reconciling(move |site, client| async move {
            let mut pages = api::<ConfigMap>(&client)
                .list(&Default::default())
                .await?
                .items;
            if pages.is_empty() {
                let end = is_random.then(unseeded).map(|end| format!("{end:x}"));
                let name = format!("blog-{}", end.unwrap_or_default());
                pages.push(create(&client, &page(&site, &name)).await?);
            }
            for extra in &pages[1..] {
                delete_if_present::<ConfigMap>(&client, &extra.name_any()).await?;
            }
            set_status(&client, &site, json!({ "note": pages[0].name_any() })).await
        });
        // Which of two pages is kept follows from their random names, which no replay can repeat.
        let delay = Duration::from_secs(if is_random { 1 } else { 20 });
        passes(&simulation.delay(delay));
    }
}

#[test]
fn a_reference_to_an_object_that_is_gone_differs_from_one_to_its_successor() {
    let simulation = reconciling(|site, client| async move {
        let mut page = page(&site, "blog");
        page.metadata.owner_references = None;
        page.data = Some([("owner".into(), site.uid().unwrap())].into());
        create_if_absent(&client, &page).await
    });
    let replacing = simulation.user(|user| async move {
        let client = user.client();
        create(&client, &site("blog", "", 1)).await.unwrap();
        user.settle().await;
        delete_if_present::<Site>(&client, "blog").await.unwrap();
        create(&client, &site("blog", "", 1)).await.unwrap();
    });
    let words = [
        "the user deletes Site default/blog (#1)",
        "the user creates Site default/blog (#2)",
        r#"data.owner is "<the UID of Site default/blog>", and with no fault"#,
        r#"it is "<the UID of Site default/blog, which is gone>""#,
    ];
    fails(&replacing, &words);
}

#[test]
fn events_are_not_compared_and_are_not_enough() {
    async fn announce(site: Arc<Site>, client: Client) -> Result {
        let event = Event {
            type_: EventType::Normal,
            reason: "Seen".into(),
            note: None,
            action: "Look".into(),
            secondary: None,
        };
        let recorder = Recorder::new(client, "sites".into());
        Ok(recorder.publish(&event, &site.object_ref(&())).await?)
    }
    fails(&reconciling(announce), &["\"did something\" is broken"]);
    passes(&reconciling(|site, client| async move {
        announce(site.clone(), client.clone()).await?;
        publish(site, client).await
    }));
}

fn every<F>(seconds: u64, reconcile: fn(Arc<Site>, Client) -> F) -> tenure_models::Simulation
where
    F: Future<Output = Result> + Send + 'static,
{
    sites().controller(move |client| {
        let mut operator = Operator::new(client);
        operator.after_success = Action::requeue(Duration::from_secs(seconds));
        operator.run(reconcile)
    })
}

#[test]
fn a_periodic_requeue_rests_and_its_repeats_get_no_faults() {
    let runs = |seconds| passes(&every(seconds, publish)).states;
    assert_eq!(runs(60), runs(200));
}

#[test]
fn a_heartbeat_rests_if_it_is_a_time_or_is_ignored() {
    let beating = |beat: fn(usize) -> String| {
        let main = move |client: Client| async move {
            for count in 0.. {
                let mut page = page(&site("blog", &beat(count), 1), "beat");
                page.metadata.labels = Some([("app".into(), "blog".into())].into());
                _ = apply(&client, &page).await;
                tokio::time::sleep(Duration::from_secs(60)).await;
            }
        };
        sites().controller(main)
    };
    passes(&beating(|_| Clock::system().now().to_string()));
    let counting = beating(|count| count.to_string());
    fails(
        &counting,
        &["\"comes to rest\" is broken", "more steps", "`.ignore("],
    );
    passes(&counting.ignore("ConfigMap", "data.text"));
}

#[test]
fn a_retry_beyond_the_horizon_is_told_as_such() {
    let slow = sites().controller(|client| {
        let mut operator = Operator::new(client);
        operator.after_error = Action::requeue(Duration::from_mins(20));
        operator.run(publish)
    });
    fails(&slow, &["Nothing changed for 15 minutes", "`.horizon(..)`"]);
    passes(&slow.horizon(Duration::from_mins(25)));
}

#[test]
fn a_field_that_is_set_once_is_reported_with_the_way_to_ignore_it() {
    let simulation = reconciling(|site, client| async move {
        let mut page = page(&site, "blog");
        page.data = None;
        (page.annotations_mut()).insert("example.com/first".into(), site.spec.text.clone());
        create_if_absent(&client, &page).await
    })
    .user(script(&[Create("old", 1), Edit("new", 1)]));
    let advice = r#"`.ignore("ConfigMap", "metadata.annotations[example.com/first]")`"#;
    fails(&simulation, &[advice]);
    passes(&simulation.ignore("ConfigMap", "metadata.annotations[example.com/first]"));
}

#[test]
fn work_on_a_real_thread_never_passes() {
    // The first is seen to wake the controller, and the second only never to end.
    for real_time in [Duration::from_millis(20), Duration::from_secs(60)] {
        let simulation = reconciling(move |site, client| async move {
            set_finalizers(&client, &site, &[FINALIZER]).await?;
            let (done, finished) = tokio::sync::oneshot::channel();
            std::thread::spawn(move || {
                std::thread::sleep(real_time);
                _ = done.send(());
            });
            _ = finished.await;
            publish(site, client).await
        });
        let report = fails(
            &simulation,
            &["\"finishes its work\" is broken", "real thread"],
        );
        assert!(!report.complete);
    }
}

#[test]
fn a_blocking_task_is_waited_for() {
    passes(&reconciling(|site, client| async move {
        let work = || std::thread::sleep(Duration::from_millis(2));
        tokio::task::spawn_blocking(work).await.unwrap();
        publish(site, client).await
    }));
}

#[test]
fn reconciles_that_start_in_hash_order_are_replayed() {
    let main = |client: Client| {
        let controller = Controller::new(api::<Site>(&client), Default::default());
        let store = controller.store();
        let all = move |_| {
            Vec::from_iter(
                store
                    .state()
                    .iter()
                    .map(|site| ObjectRef::from_obj(&**site)),
            )
        };
        let reconcile = async |site, client: Arc<Client>| {
            publish(site, (*client).clone())
                .await
                .map(|()| Action::await_change())
        };
        controller
            .watches(api::<ConfigMap>(&client), Default::default(), all)
            .run(
                reconcile,
                |_, _, _| Action::requeue(Duration::from_secs(5)),
                Arc::new(client),
            )
            .for_each(|_| async {})
    };
    passes(&sites().controller(main).user(|user| async move {
        for name in ["a", "b", "c", "d"] {
            create(&user.client(), &site(name, "hello", 1))
                .await
                .unwrap();
        }
    }));
}

#[test]
fn kubes_finalizer_helper_works_and_a_reconcile_that_always_fails_is_no_pass() {
    let simulation = reconciling(|site, client| async move {
        let sites = api::<Site>(&client);
        let handle = async |event| match event {
            finalizer::Event::Apply(site) => {
                publish(site, client).await.map(|()| Action::await_change())
            }
            finalizer::Event::Cleanup(_) => Ok(Action::await_change()),
        };
        let result = finalizer(&sites, FINALIZER, site, handle).await;
        result.map(drop).map_err(|_| Error::Other("failed"))
    });
    let published = simulation.at_rest("published", |cluster| {
        cluster.list::<ConfigMap>().len() == cluster.list::<Site>().len()
    });
    passes(&published.user(script(&[Create("hello", 1), Delete])));

    let failing =
        reconciling(|site, client| async move { apply(&client, &page(&site, "No_Name")).await });
    fails(&failing, &["\"did something\" is broken", "gets a 422"]);
    passes(&failing.without(DefaultCheck::DidSomething));
}

#[test]
fn a_write_that_changes_nothing_triggers_nothing() {
    let reconciles = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&reconciles);
    let simulation = reconciling(move |site, client| {
        counted.fetch_add(1, Relaxed);
        async move { set_status(&client, &site, json!({ "ready": true })).await }
    });
    let runs = passes(&simulation.faults(0)).states;
    assert_eq!(reconciles.load(Relaxed), 2 * runs);
}

#[test]
fn a_task_that_never_waits_is_reported_with_its_story() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    for way in ["yields", "blocks", "blocks in a task"] {
        let simulation = reconciling(move |site, client| async move {
            publish(site, client).await?;
            let block = || {
                while !IS_OVER.load(Relaxed) {
                    std::thread::sleep(Duration::from_millis(50));
                }
            };
            match way {
                "yields" => loop {
                    tokio::task::yield_now().await;
                },
                "blocks" => block(),
                _ => tokio::task::spawn_blocking(block).await.unwrap(),
            }
            Ok(())
        });
        let words = [
            "creates ConfigMap default/blog",
            "the controller has run for 2 seconds",
        ];
        fails(&simulation.patience(Duration::from_secs(2)), &words);
    }
    IS_OVER.store(true, Relaxed);
}

#[test]
fn a_panic_in_a_task_that_nobody_joins_is_seen() {
    let simulation = reconciling(|site, client| {
        tokio::spawn(async { panic!("out of sight") });
        publish(site, client)
    });
    fails(&simulation, &["the controller panics at", "out of sight"]);
    passes(&simulation.without(DefaultCheck::DoesNotPanic));
}

#[test]
fn a_crash_ends_the_tasks_that_the_controller_spawned() {
    let simulation = sites().threads(1).controller(|client| async move {
        static ALIVE: std::sync::Mutex<std::sync::Weak<()>> =
            std::sync::Mutex::new(std::sync::Weak::new());
        let alive = Arc::new(());
        let earlier = std::mem::replace(&mut *ALIVE.lock().unwrap(), Arc::downgrade(&alive));
        assert!(earlier.upgrade().is_none());
        tokio::spawn(async move {
            let _alive = alive;
            std::future::pending::<()>().await;
        });
        Operator::new(client).run(publish).await;
    });
    passes(&simulation);
}

#[test]
fn a_request_that_is_not_served_fails_by_name() {
    let simulation = reconciling(|_, client| async move {
        let pods = api::<k8s_openapi::api::core::v1::Pod>(&client);
        Ok(pods.logs("blog", &Default::default()).await.map(drop)?)
    });
    assert!(!fails(&simulation, &["\"is served\" is broken", "log"]).complete);
}

#[test]
fn a_kind_with_no_definition_fails_by_name_unless_the_script_defines_it() {
    use kube::CustomResourceExt;
    let bare = tenure_models::Simulation::new("bare").controller(|c| Operator::new(c).run(publish));
    fails(
        &bare,
        &["the server has no sites.example.com/v1", "`.crd::<K>()`"],
    );
    passes(&bare.user(|user| async move {
        let definitions = kube::Api::all(user.client());
        definitions
            .create(&Default::default(), &Site::crd())
            .await
            .unwrap();
        create(&user.client(), &site("blog", "hello", 1))
            .await
            .unwrap();
    }));
}

/// Many controllers begin by asking whether their kind is served, and exit if it is not.
fn probing() -> tenure_models::Simulation {
    sites().controller(|client| async move {
        if api::<Site>(&client).get_opt("probe").await.is_err() {
            std::process::exit(0);
        }
        Operator::new(client).run(publish).await;
    })
}

#[test]
#[ignore = "it ends the process, so the test of exits runs it"]
fn exiting() {
    probing().assert();
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_call_of_exit_is_no_pass_and_names_its_fault() {
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    // Where a core dump can do no harm.
    test.current_dir(env!("CARGO_TARGET_TMPDIR"));
    let output = test.args(["--ignored", "traps::exiting"]).output().unwrap();
    let told = String::from_utf8(output.stderr).unwrap();
    let words = "`process::exit`, after this: the controller's request to get Site default/probe";
    assert!(!output.status.success() && told.contains(words), "{told}");
}

#[test]
fn a_spared_request_never_fails_and_the_report_says_so() {
    let report = passes(&probing().spare("get Site default/probe"));
    let assumed = "no request to get Site default/probe fails";
    assert_eq!(report.assumptions, [assumed]);
}

#[test]
fn a_watch_that_has_expired_cannot_be_resumed() {
    let simulation = sites().controller(|client| async move {
        let sites = api::<Site>(&client);
        let Ok(list) = sites.list(&Default::default()).await else {
            return;
        };
        let (mut version, mut due) = (list.metadata.resource_version.unwrap(), list.items);
        loop {
            for site in due.drain(..) {
                if publish(site.into(), client.clone()).await.is_err() {
                    return;
                }
            }
            let Ok(events) = sites.watch(&Default::default(), &version).await else {
                return;
            };
            match events.boxed().next().await {
                Some(Ok(WatchEvent::Added(site) | WatchEvent::Modified(site))) => {
                    version = site.resource_version().unwrap();
                    due.push(site);
                }
                _ => tokio::time::sleep(Duration::from_secs(60)).await,
            }
        }
    });
    let editing = simulation.user(script(&[Create("old", 1), Edit("new", 1)]));
    fails(&editing, &["410 Gone", r#"data.text is "old""#]);
}
