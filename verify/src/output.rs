//! The closing table, the list and the JSON.

use std::fmt::Write;
use std::time::Duration;

use tenure_models::{CheckKind, PropertyKind, Report};

pub(crate) fn json(reports: &[Report]) -> String {
    format!("{:#}\n", serde_json::json!({ "checks": reports }))
}

pub(crate) fn verdict(report: &Report) -> String {
    let properties = report.properties.iter();
    let mut properties = properties.filter(|property| property.kind != PropertyKind::Witness);
    let is_broken = properties
        .clone()
        .any(|property| property.holds == Some(false));
    match report.kind {
        _ if !report.ok && !report.complete && !is_broken => "INCOMPLETE".to_owned(),
        _ if !report.ok => "FAILED".to_owned(),
        CheckKind::Model | CheckKind::Simulation => "holds".to_owned(),
        CheckKind::Loom => format!(
            "{} passed, in {} executions",
            properties.count(),
            grouped(report.states)
        ),
        _ => {
            let name = properties.next().map_or("", |property| &property.name);
            format!("breaks \"{name}\", as expected")
        }
    }
}

pub(crate) fn summary(reports: &[Report], elapsed: Duration) -> String {
    let mut text = String::new();
    let failures: Vec<_> = reports.iter().filter(|report| !report.ok).collect();
    for report in &failures {
        _ = writeln!(text, "\n{report}");
    }
    let width = reports
        .iter()
        .map(|report| report.name.len())
        .max()
        .unwrap_or(0);
    let mut row = |name: &str, kind: &str, states: &str, seconds: &str, result: &str| {
        _ = writeln!(
            text,
            "{name:width$}  {kind:10}  {states:>10}  {seconds:>7}  {result}"
        );
    };
    row("check", "kind", "states", "seconds", "result");
    for report in reports {
        let states = match report.kind {
            CheckKind::Loom => "-".to_owned(),
            _ => grouped(report.states),
        };
        let (kind, seconds) = (report.kind.to_string(), format!("{:.1}", report.seconds));
        row(&report.name, &kind, &states, &seconds, &verdict(report));
    }
    let searches = reports
        .iter()
        .filter(|report| report.kind != CheckKind::Loom);
    _ = writeln!(
        text,
        "\n{} of {} checks gave the expected result: {} states in {:.1} s.",
        reports.len() - failures.len(),
        reports.len(),
        grouped(searches.map(|report| report.states).sum()),
        elapsed.as_secs_f64(),
    );
    text + "A pass is exhaustive within the bounds and assumptions that `list NAME` prints, and no further.\n"
}

/// A line for each check, and the details of those that are `named`.
pub(crate) fn list(outlines: &[Report], named: &[String]) -> String {
    let mut text = String::new();
    let width = outlines.iter().map(|it| it.name.len()).max().unwrap_or(0);
    for outline in outlines {
        let Report {
            name, kind, about, ..
        } = outline;
        if !named.contains(name) {
            _ = writeln!(text, "{name:width$}  {kind:9}  {about}");
            continue;
        }
        _ = writeln!(text, "{name} ({kind})");
        let mut field = |label: &str, value: &str| {
            if !value.is_empty() {
                _ = writeln!(text, "  {label:9} {value}");
            }
        };
        field("about", &outline.about);
        field("bounds", &outline.bounds);
        outline
            .assumptions
            .iter()
            .for_each(|assumption| field("assuming", assumption));
        for property in &outline.properties {
            let label = match outline.kind {
                CheckKind::Model => property.kind.to_string(),
                _ => "breaks".to_owned(),
            };
            match property.statement {
                "" => field(&label, &property.name),
                statement => field(&label, &format!("{}: {statement}", property.name)),
            }
        }
        outline
            .controls
            .iter()
            .for_each(|control| field("control", control));
        text.push('\n');
    }
    text
}

/// A count with commas between its thousands.
pub(crate) fn grouped(count: usize) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
