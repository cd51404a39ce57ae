//! Runs each protocol's driver in a simulation.
//!
//! The simulations are tests of `tenure-models`, built only when they are wanted, since they need
//! kube and the models do not.

use std::process::Command;

use serde_json::Value;
use tenure_models::{CheckKind, PropertyReport, Report};

use crate::loom::{Source, cargo};

pub(crate) const NEEDS_SOURCE: &str =
    "a simulation needs the source, so run `cargo verify` in a checkout of tenure";

/// Those whose drivers talk to the API server.
pub(crate) const PROTOCOLS: [&str; 4] = ["informer", "heartbeat", "create", "owners"];

pub(crate) fn name(protocol: &str) -> String {
    format!("{protocol}/simulation")
}

fn faults(is_deep: bool) -> &'static str {
    if is_deep { "2" } else { "1" }
}

pub(crate) fn outline(protocol: &str, is_deep: bool) -> Report {
    let mut report = Report::new(&name(protocol), CheckKind::Simulation);
    report.about = "The driver, on the kube backend, against an API server in memory.".into();
    report.bounds = format!(
        "every placement of faults, up to {}, in its script in models/tests/drivers.rs",
        faults(is_deep),
    );
    report
}

pub(crate) fn run(source: &Source, protocol: &str, is_deep: bool) -> Report {
    let mut report = outline(protocol, is_deep);
    let mut test = Command::new(cargo());
    test.args(["test", "--package=tenure-models", "--test=drivers"])
        .args(["--no-default-features", "--features=simulation"])
        .args(["--profile=verify", "--", "--exact", protocol, "--nocapture"])
        .env("TENURE_VERIFY_FAULTS", faults(is_deep))
        .env_remove("TENURE_REPLAY");
    match source.output(&mut test) {
        Ok(output) => {
            let mut lines = output.stdout.split(|byte| *byte == b'\n');
            match lines.find_map(|line| serde_json::from_slice(line).ok().filter(Value::is_object))
            {
                Some(printed) => absorb(&mut report, &printed),
                None => (report.problems).push(format!(
                    "the simulation did not run\n{}",
                    String::from_utf8_lossy(&output.stderr).trim()
                )),
            }
        }
        Err(problem) => report.problems.push(problem),
    }
    report
}

fn absorb(report: &mut Report, printed: &Value) {
    let each = |field: &str| printed[field].as_array().into_iter().flatten();
    let texts = |field| each(field).filter_map(Value::as_str).map(str::to_owned);
    report.ok = printed["ok"] == true;
    report.complete = printed["complete"] == true;
    report.states = printed["states"].as_u64().unwrap_or(0) as usize;
    report.seconds = printed["seconds"].as_f64().unwrap_or(0.0);
    report.bounds = printed["bounds"].as_str().unwrap_or_default().to_owned();
    report.assumptions = texts("assumptions").collect();
    report.problems = texts("problems").chain(texts("stories")).collect();
    for property in each("properties") {
        let mut found =
            PropertyReport::of_test(property["name"].as_str().unwrap_or_default(), true);
        found.holds = property["holds"].as_bool();
        report.properties.push(found);
    }
}
