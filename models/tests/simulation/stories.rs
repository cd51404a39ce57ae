//! How a failure is told, and replayed.

use std::process::Command;

use crate::operator::Step::{Create, Edit};
use crate::operator::*;
use crate::{fails, publish, sites};

fn never_retrying() -> tenure_models::Simulation {
    let main = |client| {
        let mut operator = Operator::new(client);
        operator.after_error = kube::runtime::controller::Action::await_change();
        operator.run(publish)
    };
    sites()
        .controller(main)
        .user(script(&[Create("old", 1), Edit("new", 1)]))
}

#[test]
fn stories_of_one_fault_are_folded_into_the_shortest() {
    let report = fails(&never_retrying(), &[]);
    let [story] = &report.stories[..] else {
        panic!("{report}");
    };
    let expected = r#"This run breaks "ends as it does with no fault".

  1. the user creates Site default/blog
  2. FAULT: the controller's request to apply ConfigMap default/blog fails with a 500
  3. everything comes to rest

In the end:
  - ConfigMap default/blog is missing

This is the shortest of 2 runs that fail in this way.
"#;
    assert!(story.to_string().starts_with(expected), "{story}");
    assert!(story.mermaid().contains("participant P2"));
}

#[test]
fn an_element_that_goes_is_told_by_its_name_alone() {
    let orphaning = crate::reconciling(publish).user(|user| async move {
        create(&user.client(), &site("blog", "", 1)).await.unwrap();
        user.settle().await;
        let (sites, orphan) = (
            api::<Site>(&user.client()),
            kube::api::DeleteParams::orphan(),
        );
        _ = sites.delete("blog", &orphan).await.unwrap();
    });
    let words = "changes ConfigMap default/blog: removes metadata.ownerReferences[blog]\n";
    fails(&orphaning.at_end("told", |_| false), &[words]);
}

#[test]
#[ignore = "the test of replays runs it"]
fn failing() {
    never_retrying().assert();
}

#[test]
fn the_printed_line_replays_one_run_with_the_controllers_logs() {
    let output = |replay: &str| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--ignored", "stories::failing"])
            .env_remove("RUST_LOG");
        test.env_remove("RUST_TEST_NOCAPTURE")
            .env("RUST_TEST_THREADS", "2");
        String::from_utf8(test.env("TENURE_REPLAY", replay).output().unwrap().stdout).unwrap()
    };
    let searched = output("another@no-fault");
    assert!(!searched.contains("the reconcile failed"), "{searched}");
    let (_, line) = searched.split_once("TENURE_REPLAY=").expect(&searched);
    let (replay, command) = line.lines().next().unwrap().split_once(' ').unwrap();
    assert_eq!(command, "cargo test stories::failing");

    let replayed = output(replay);
    let fault = replayed.find(">>>>> FAULT").expect(&replayed);
    assert!(
        replayed[fault..].contains("the reconcile failed"),
        "{replayed}"
    );
    assert_eq!(replayed.matches("This run breaks").count(), 1, "{replayed}");
}
