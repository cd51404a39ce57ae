//! Ordinary kube-rs controllers with one bug each, and their corrected twins.
//!
//! Each case is one function of a [`Twin`], so that the bug and its fix stand side by side. The
//! first three modules are the three classes of bug that Sieve (OSDI 2022) names.
//! Pass `--nocapture` to read the stories.

mod intermediate_state;
mod operator;
mod others;
mod stale_state;
mod unobserved_state;

use tenure_models::Simulation;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Twin {
    Buggy,
    Fixed,
}

/// The buggy twin must break `check`, in a story that has `words`, and the fixed one must pass.
#[track_caller]
fn exhibit(name: &str, check: &str, words: &str, case: impl Fn(Simulation, Twin) -> Simulation) {
    let start = |name: &str| Simulation::new(name).crd::<operator::Site>();
    let buggy = case(start(name), Twin::Buggy);
    let report = buggy.run();
    println!("{report}");
    assert!(!report.ok, "the bug is not found");
    let fits =
        |story: &String| story.contains(&format!("breaks \"{check}\"")) && story.contains(words);
    let story = (report.stories.iter().find(|story| fits(&story.to_string())))
        .unwrap_or_else(|| panic!("no story of \"{check}\" says: {words}"));
    let replayed = buggy.replay(story.replay().unwrap()).run();
    assert!(
        replayed
            .stories
            .iter()
            .any(|story| fits(&story.to_string())),
        "{replayed}"
    );

    let report = case(start(&format!("{name}-fixed")), Twin::Fixed).run();
    println!("{report}");
    assert!(
        report.ok && report.complete,
        "the fixed twin raises an alarm"
    );
}

const ENDS_THE_SAME: &str = "ends as it does with no fault";
const DELETES_NO_MORE: &str = "deletes no more than it does with no fault";
