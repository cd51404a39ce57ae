//! The protocols' own checks: their shape, and the stories and tables that are kept as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use tenure_models::{Check, CheckKind, Depth, Limits, PropertyKind, checks};

#[test]
fn every_check_says_what_it_means() {
    for depth in [Depth::Default, Depth::Deep] {
        let mut names = BTreeSet::new();
        for check in checks(depth) {
            let (name, outline) = (check.name(), check.outline());
            assert!(names.insert(name.to_owned()), "{name} is listed twice");
            assert!(!outline.about.is_empty(), "{name} lacks `about`");
            if check.kind() == CheckKind::Incident {
                assert!(outline.controls.len() >= 2, "{name} lacks a control");
            }
            let is_witness = |index: usize| {
                let property = outline.properties.get(index);
                property.is_some_and(|property| property.kind == PropertyKind::Witness)
            };
            for (index, property) in outline.properties.iter().enumerate() {
                let of = format!("\"{}\" of {name}", property.name);
                if !is_witness(index) {
                    assert!(!property.statement.is_empty(), "{of} lacks a statement");
                    let needs_witness = check.kind() == CheckKind::Model;
                    assert!(
                        !needs_witness || is_witness(index + 1),
                        "{of} lacks a witness"
                    );
                }
            }
        }
    }
}

fn checks_of(protocol: &str, kind: CheckKind) -> Vec<Check> {
    let mut checks = checks(Depth::Default);
    checks.retain(|check| check.protocol() == protocol && check.kind() == kind);
    checks
}

/// Holds a file to `text`, or writes it.
fn keep(path: &Path, text: &str) {
    if fs::read_to_string(path).is_ok_and(|kept| kept == text) {
        return;
    }
    assert!(
        std::env::var_os("REGENERATE").is_some(),
        "{} is stale: run `cargo regenerate`",
        path.display()
    );
    fs::write(path, text).unwrap();
}

fn stories_are_current(protocol: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("stories");
    let mut told = BTreeSet::new();
    for incident in checks_of(protocol, CheckKind::Incident) {
        let story = incident.explain(&Limits::default()).to_string();
        assert!(story.contains("\nWhat prevents it: "), "{story}");
        let path = folder.join(format!("{}.txt", incident.name()));
        keep(&path, &story);
        told.insert(path);
    }
    for file in fs::read_dir(folder.join(protocol)).unwrap() {
        let file = file.unwrap().path();
        assert!(
            told.contains(&file),
            "{} tells of no incident",
            file.display()
        );
    }
}

/// A row for each property of the protocol's models, in the order in which they first come.
fn guarantees(protocol: &str) -> String {
    let mut table = "| property | kind | statement |\n| --- | --- | --- |\n".to_owned();
    let mut stated = BTreeMap::new();
    let models = checks_of(protocol, CheckKind::Model);
    for property in models.iter().flat_map(|check| check.outline().properties) {
        let (name, kind, statement) = (&property.name, property.kind, property.statement);
        // The world adds that one, about the model and not the protocol.
        if kind == PropertyKind::Witness || name == "time goes on" {
            continue;
        }
        match stated.insert(name.clone(), statement) {
            Some(earlier) => assert_eq!(earlier, statement, "\"{name}\" has two statements"),
            None => {
                table += &format!(
                    "| {name} | {kind} | {}. |\n",
                    statement.trim_end_matches('.')
                )
            }
        }
    }
    table
}

fn guarantees_are_current(protocol: &str) {
    const BEGIN: &str = "<!-- guarantees: `cargo regenerate` writes this table from spec.rs -->\n";
    const END: &str = "<!-- end of guarantees -->";
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../docs/{protocol}.md"));
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(BEGIN).expect("the page has the table");
    let (_, after) = rest.split_once(END).expect("the table has an end");
    let table = guarantees(protocol);
    keep(&path, &format!("{before}{BEGIN}\n{table}\n{END}{after}"));
}

macro_rules! each_protocol {
    ($($protocol:ident $feature:literal),*) => {$(
        #[cfg(feature = $feature)]
        mod $protocol {
            #[test]
            fn stories_are_current() {
                super::stories_are_current($feature);
            }

            #[test]
            fn guarantees_are_current() {
                super::guarantees_are_current($feature);
            }
        }
    )*};
}

each_protocol!(informer "informer", heartbeat "heartbeat", create "create", owners "owners", locks "locks");

#[test]
fn a_search_reports_its_progress_under_the_name_of_its_check() {
    let (sender, reports) = std::sync::mpsc::channel();
    let report = move |name: &str, states| sender.send((name.to_owned(), states)).unwrap();
    let limits = Limits::default().on_progress(std::time::Duration::ZERO, report);
    let check = checks(Depth::Default).swap_remove(0);
    let states = check.run_within(&limits.max_states(2_000)).states;
    let (names, counts): (BTreeSet<_>, Vec<_>) = reports.try_iter().unzip();
    assert_eq!(names, [check.name().to_owned()].into());
    assert!(
        counts.is_sorted() && counts.last() <= Some(&states),
        "{counts:?}"
    );
}
