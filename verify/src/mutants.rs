//! Every check of the enabled protocols, in the order that finds a broken machine soonest.
//!
//! It is the only test that `verify/mutants` runs. It lives here so that a mutant's build needs
//! neither the models' dev-dependencies nor a second binary.

use tenure_models::{CheckKind, Depth, Limits, PropertyKind, Report, checks};

/// Most faults show within a few steps of some model, so all get a glance before any is exhausted.
const GLANCES: [usize; 2] = [3_000, 30_000];

fn breaks_a_property(report: &Report) -> bool {
    (report.properties.iter())
        .any(|property| property.kind != PropertyKind::Witness && property.holds == Some(false))
}

#[test]
#[ignore = "it repeats `cargo verify`"]
fn every_check_gives_its_expected_result() {
    let limits = Limits::default().fail_fast(true);
    let mut open = checks(Depth::Default);
    assert!(!open.is_empty(), "no protocol is enabled");
    for states in GLANCES {
        open.retain(|check| {
            let report = check.run_within(&limits.clone().max_states(states));
            let is_broken = check.kind() == CheckKind::Model && breaks_a_property(&report);
            assert!(report.ok || !(report.complete || is_broken), "{report}");
            !report.ok
        });
    }
    for check in open {
        let report = check.run_within(&limits);
        assert!(report.ok, "{report}");
    }
}
