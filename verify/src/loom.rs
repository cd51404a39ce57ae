//! Builds the library with loom's primitives, and runs each protocol's loom tests.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::time::Instant;

use tenure_models::{CheckKind, PropertyReport, Report};

pub(crate) const NEEDS_SOURCE: &str =
    "loom needs the source, so run `cargo verify` in a checkout of tenure";

pub(crate) fn name(protocol: &str) -> String {
    format!("{protocol}/loom")
}

pub(crate) fn outline(protocol: &str) -> Report {
    let mut report = Report::new(&name(protocol), CheckKind::Loom);
    report.about =
        "The types that threads share, under each schedule that loom tells apart.".into();
    report.bounds =
        format!("the threads and operations of each test in src/{protocol}/loom_tests.rs");
    report
}

pub(crate) fn cargo() -> std::ffi::OsString {
    env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

/// A checkout of the library.
pub(crate) struct Source {
    root: PathBuf,
    test_binary: OnceLock<Result<PathBuf, String>>,
}

impl Source {
    /// The checkout that the current folder is in.
    pub(crate) fn find() -> Option<Self> {
        let is_checkout = |folder: &&Path| {
            let manifest = std::fs::read_to_string(folder.join("Cargo.toml")).unwrap_or_default();
            manifest.lines().any(|line| line == r#"name = "tenure""#)
        };
        Some(Self {
            root: env::current_dir()
                .ok()?
                .ancestors()
                .find(is_checkout)?
                .to_owned(),
            test_binary: OnceLock::new(),
        })
    }

    pub(crate) fn run(&self, protocol: &str) -> Report {
        let started = Instant::now();
        let mut report = outline(protocol);
        match self.run_tests(protocol, &mut report) {
            Ok(()) => report.complete = true,
            Err(problem) => report.problems.push(problem),
        }
        report.ok = report.problems.is_empty();
        report.seconds = started.elapsed().as_secs_f64();
        report
    }

    fn run_tests(&self, protocol: &str, report: &mut Report) -> Result<(), String> {
        let binary = self.test_binary.get_or_init(|| self.build()).clone()?;
        let listing = self.output(Command::new(&binary).args(["--list", "--format=terse"]))?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let tests = listing
            .lines()
            .filter_map(|line| line.strip_suffix(": test"));
        let prefix = format!("{protocol}::");
        for test in tests.filter(|test| test.starts_with(&prefix) && test.contains("loom_tests::"))
        {
            // A process each, since a deadlock aborts it.
            let arguments = ["--exact", test, "--include-ignored", "--nocapture"];
            let mut command = Command::new(&binary);
            let output =
                self.output(command.args(arguments).env("LOOM_LOG", "loom::model=info"))?;
            let passed = output.status.success();
            report.states += executions(&String::from_utf8_lossy(&output.stdout));
            let name = test.rsplit("::").next().unwrap_or(test).replace('_', " ");
            report
                .properties
                .push(PropertyReport::of_test(&name, passed));
            if !passed {
                let stderr = String::from_utf8_lossy(&output.stderr);
                report
                    .problems
                    .push(format!("{test} ({})\n{}", output.status, stderr.trim()));
            }
        }
        if report.problems.is_empty() && report.states == 0 {
            return Err("no loom test ran".to_owned());
        }
        Ok(())
    }

    /// `--cfg loom` would break hyper-util, so the cfg is private, with a target folder of its own.
    fn build(&self) -> Result<PathBuf, String> {
        let target = env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
        let flags = env::var("RUSTFLAGS").unwrap_or_default() + " --cfg tenure_loom";
        let mut cargo = Command::new(cargo());
        cargo
            .args([
                "test",
                "--package=tenure",
                "--lib",
                "--profile=verify",
                "--no-run",
            ])
            .args(["--message-format=json-render-diagnostics", "--target-dir"])
            .arg(Path::new(&target).join("loom"))
            .env_remove("CARGO_ENCODED_RUSTFLAGS")
            .env("RUSTFLAGS", flags.trim());
        let output = self.output(&mut cargo)?;
        let messages = serde_json::Deserializer::from_slice(&output.stdout);
        (messages
            .into_iter::<serde_json::Value>()
            .map_while(Result::ok))
        .find_map(|message| Some(message["executable"].as_str()?.into()))
        .filter(|_| output.status.success())
        .ok_or_else(|| {
            let stderr = String::from_utf8_lossy(&output.stderr);
            format!("the loom tests do not build\n{}", stderr.trim())
        })
    }

    /// Runs a command without the `LOOM_*` variables, which can cut a run short into a pass.
    pub(crate) fn output(&self, command: &mut Command) -> Result<Output, String> {
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"LOOM_") && name != "LOOM_LOG" {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.root).env("RUST_BACKTRACE", "0");
        let program = Path::new(command.get_program()).display().to_string();
        command
            .output()
            .map_err(|error| format!("cannot run {program}: {error}"))
    }
}

/// Adds up loom's lines `Completed in N iterations`.
fn executions(log: &str) -> usize {
    let counts = log.split("Completed in ").skip(1);
    counts
        .filter_map(|rest| rest.split(' ').next()?.parse::<usize>().ok())
        .sum()
}
