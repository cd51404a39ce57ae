//! Reads the kinds to leave alone as kubectl would: `NAME[.VERSION][.GROUP]`, where the name is a
//! kind, a plural, a singular or a short name, in any case. `*.GROUP` is a whole group.

use std::collections::BTreeSet;

use super::machine::wire::{Catalog, Ignored};
use crate::backend::{Kind, Served};

/// Whether the text has the shape of a pattern.
pub(super) fn is_pattern(text: &str) -> bool {
    !matches!(split(text), ("", _) | ("*", None)) && !text.contains('/')
}

fn split(text: &str) -> (&str, Option<&str>) {
    let parts = text.trim().split_once('.');
    parts.map_or((text.trim(), None), |(name, group)| (name, Some(group)))
}

/// What the patterns mean on one server.
pub(super) fn resolve(patterns: &[String], catalog: &Catalog) -> Ignored {
    let (mut ignored, served) = (Ignored::default(), Vec::from_iter(catalog.served()));
    for pattern in patterns {
        let lower_case = pattern.to_lowercase();
        let (name, group) = split(&lower_case);
        let matches = best_matches(name, group, &served);
        let is_match = |it: &&Kind| matches.contains(&(it.name(), it.group()));
        let kinds = served.iter().map(|it| &it.kind).filter(is_match);
        ignored.kinds.extend(kinds.cloned());
        let whole_group = group.filter(|_| name == "*");
        ignored.groups.extend(whole_group.map(str::to_owned));
        let problem = match matches.len() {
            0 if catalog.undescribed().any(|it| whole_group == Some(it)) => continue,
            0 => "no kind that is served".to_owned(),
            2.. if whole_group.is_none() => {
                let all = matches
                    .iter()
                    .map(|(kind, group)| format!("{kind}.{group}"));
                format!("all of {}", Vec::from_iter(all).join(", "))
            }
            _ => continue,
        };
        (ignored.warnings).push(format!("ignore: {pattern:?} matches {problem}"));
    }
    ignored
}

/// Kinds with their groups. With no group the core group comes first, and a group that is spelled
/// out comes before one of which only the start is given.
fn best_matches<'a>(
    name: &str,
    group: Option<&str>,
    served: &[&'a Served],
) -> BTreeSet<(&'a str, &'a str)> {
    let has_name = |it: &Served| {
        let aliases = it.aliases.iter().map(String::as_str);
        let mut names = aliases.chain([it.kind.name(), &it.resource, "*"]);
        names.any(|other| other.eq_ignore_ascii_case(name))
    };
    let matching = |in_group: &dyn Fn(&Kind) -> bool| -> BTreeSet<_> {
        let found = served
            .iter()
            .filter(|it| has_name(it) && in_group(&it.kind));
        found.map(|it| (it.kind.name(), it.kind.group())).collect()
    };
    let given = group.unwrap_or_default();
    let exact = matching(&|kind| {
        let version = kind.api_version().rsplit('/').next().unwrap_or_default();
        given == kind.group() || given.split_once('.') == Some((version, kind.group()))
    });
    if !exact.is_empty() || name == "*" {
        return exact;
    }
    matching(&|kind| group.is_none() || kind.group().starts_with(&format!("{given}.")))
}

#[cfg(all(test, not(tenure_loom)))]
mod tests {
    use super::*;
    use crate::backend::{Discovery, Error, ErrorKind};

    /// The kinds that a pattern leaves alone, and its warnings.
    fn meaning(pattern: &str) -> (String, Vec<String>) {
        let served = |(api_version, kind, names): (&str, &str, &str)| {
            let mut names = names.split(' ').map(str::to_owned);
            let kind = Kind::namespaced(api_version, kind);
            let mut served = Served::new(kind, names.next().unwrap(), true);
            served.aliases = names.collect();
            served
        };
        let kinds = [
            ("v1", "ConfigMap", "configmaps configmap cm"),
            ("v1", "Event", "events"),
            ("events.k8s.io/v1", "Event", "events"),
            ("batch/v1", "Job", "jobs"),
            ("batch/v1", "CronJob", "cronjobs cj"),
            ("a.example.com/v1", "Widget", "widgets"),
            ("b.example.com/v1", "Widget", "widgets"),
        ];
        let down = (
            "metrics.k8s.io".into(),
            Error::new(ErrorKind::Unavailable, ""),
        );
        let discovery = Discovery::new(kinds.map(served).into(), vec![down]);
        let catalog = Catalog::default().refreshed(discovery, &[]);
        assert!(is_pattern(pattern));
        let ignored = resolve(&[pattern.to_owned()], &catalog);
        let kinds = Vec::from_iter(ignored.kinds.iter().map(Kind::to_string));
        (kinds.join(" "), ignored.warnings)
    }

    #[test]
    fn kinds_are_spelled_as_for_kubectl() {
        let job = ["Job", "job", "JOBS", " jobs ", "Job.batch", "jobs.v1.batch"];
        for (patterns, kinds) in [
            (&job[..], "batch/v1/Job"),
            (&["cm", "ConfigMap.", "configmaps.v1."], "v1/ConfigMap"),
            (&["Event"], "v1/Event"),
            (&["events.events"], "events.k8s.io/v1/Event"),
            (&["widgets.a"], "a.example.com/v1/Widget"),
            (&["*.batch"], "batch/v1/CronJob batch/v1/Job"),
            (&["*.metrics.k8s.io"], ""),
        ] {
            for pattern in patterns {
                assert_eq!(meaning(pattern), (kinds.to_owned(), vec![]), "{pattern}");
            }
        }
    }

    #[test]
    fn a_pattern_that_matches_no_kind_or_several_gets_a_warning() {
        for pattern in ["Jbo", "Job.apps", "jobs.v2.batch", "*.bat", "Job Secret"] {
            let warning = format!("ignore: {pattern:?} matches no kind that is served");
            assert_eq!(meaning(pattern), (String::new(), vec![warning]));
        }
        let (kinds, warnings) = meaning("widgets");
        assert_eq!(kinds, "a.example.com/v1/Widget b.example.com/v1/Widget");
        assert!(warnings[0].ends_with("all of Widget.a.example.com, Widget.b.example.com"));
    }
}
