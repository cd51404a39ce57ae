//! The protocols' own checks: their shape, and the stories that are kept as text.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tenure_models::{CheckKind, Depth, Limits, PropertyKind, checks};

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

/// `UPDATE_STORIES=1 cargo test -p tenure-models --test catalogue` writes them.
#[test]
fn the_incidents_stories_are_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("stories");
    let mut incidents = checks(Depth::Default);
    incidents.retain(|check| check.kind() == CheckKind::Incident);
    let path = |name: &str| folder.join(format!("{name}.txt"));
    for incident in &incidents {
        let (name, story) = (
            incident.name(),
            incident.explain(&Limits::default()).to_string(),
        );
        assert!(story.contains("\nWhat prevents it: "), "{story}");
        if std::env::var_os("UPDATE_STORIES").is_some() {
            fs::create_dir_all(folder.join(incident.protocol())).unwrap();
            fs::write(path(name), &story).unwrap();
        }
        let kept = fs::read_to_string(path(name)).unwrap_or_default();
        assert!(
            kept == story,
            "{name}.txt is stale: run this with UPDATE_STORIES=1\n{story}"
        );
    }
    for incident in &incidents {
        for file in fs::read_dir(folder.join(incident.protocol())).unwrap() {
            let file = file.unwrap().path();
            let is_told = incidents.iter().any(|other| path(other.name()) == file);
            assert!(is_told, "{} tells of no incident", file.display());
        }
    }
}
