//! The command line, run as an installed binary would be: outside the checkout.
#![cfg(feature = "informer")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const INCIDENT: &str = "informer/stale-tombstone";

fn command(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tenure-verify"));
    command.args(arguments).current_dir(std::env::temp_dir());
    command
}

/// The exit status, standard output and standard error.
fn run(arguments: &[&str]) -> (i32, String, String) {
    let output = command(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn checks(stdout: &str) -> Vec<Value> {
    let report: Value = serde_json::from_str(stdout).unwrap();
    report["checks"].as_array().unwrap().clone()
}

#[test]
fn the_json_report_keeps_its_fields() {
    let (status, stdout, stderr) = run(&["--json", INCIDENT]);
    assert_eq!(status, 0, "{stderr}");
    let [check] = checks(&stdout).try_into().unwrap();
    let fields = ["name", "protocol", "kind", "ok", "complete"].map(|field| &check[field]);
    assert_eq!(
        json!(fields),
        json!([INCIDENT, "informer", "incident", true, true])
    );
    assert!(check["states"].as_u64() > Some(0) && check["seconds"].is_f64());
    let fields = ["name", "kind", "holds"].map(|field| &check["properties"][0][field]);
    assert_eq!(json!(fields), json!(["newest tombstone", "safety", false]));
    assert!(!stderr.contains('\x1b'), "progress off a terminal is plain");
}

#[test]
fn a_run_past_the_cap_is_incomplete_and_fails() {
    let (status, stdout, _) = run(&["informer", "--max-states=3", "--no-loom", "--json"]);
    assert_eq!(status, 1);
    assert!(
        checks(&stdout)
            .iter()
            .all(|check| check["complete"] == false && check["ok"] == false)
    );
    let (_, stdout, _) = run(&[INCIDENT, "--max-states=3"]);
    assert!(
        stdout.contains("INCOMPLETE") && stdout.contains("cap of 3 states"),
        "{stdout}"
    );
}

#[test]
fn an_unknown_name_is_a_wrong_call_that_gets_the_nearest_few() {
    for (arguments, nearest) in [
        (&["infromer"][..], "informer"),
        (&["list", "stale-tombstone"], INCIDENT),
        (&["explain", "informer/stale-tombstnoe"], INCIDENT),
        (&["explore", "Stale-Tomb"], INCIDENT),
    ] {
        let (status, stdout, stderr) = run(arguments);
        assert_eq!((status, stdout.as_str()), (2, ""), "{arguments:?}");
        let suggested: Vec<_> = stderr.lines().skip(1).map(str::trim).collect();
        assert!(suggested[0] == nearest && suggested.len() == 5, "{stderr}");
    }
    assert_eq!(run(&["--no-such-flag"]).0, 2);
}

#[test]
fn list_gives_a_line_for_each_check() {
    let (status, stdout, _) = run(&["list"]);
    let names = stdout.lines().map(|line| line.split(' ').next().unwrap());
    let all = checks(&run(&["list", "--json"]).1);
    assert!(
        names.eq(all.iter().map(|check| check["name"].as_str().unwrap())),
        "{stdout}"
    );
    assert!(status == 0 && stdout.contains(INCIDENT) && stdout.contains("informer/loom"));
}

#[test]
fn list_gives_the_details_of_a_named_check_and_every_assumption_of_its_story() {
    let (status, stdout, _) = run(&["list", INCIDENT]);
    assert_eq!(status, 0);
    let story = run(&["explain", INCIDENT]).1;
    let assumptions = story
        .lines()
        .filter_map(|line| line.strip_prefix("Assuming: "));
    let assumptions = assumptions.filter_map(|line| line.split(" (to: ").next());
    for text in assumptions.chain(["  bounds ", "  breaks    newest tombstone: ", "  control "]) {
        assert!(stdout.contains(text), "{text} is not in {stdout}");
    }
}

#[test]
fn explain_tells_a_story_or_draws_it() {
    let (status, story, _) = run(&["explain", INCIDENT]);
    assert_eq!(status, 0);
    assert!(
        story.contains("\n  1. ") && story.contains("\nWhat prevents it: "),
        "{story}"
    );
    let (_, diagram, _) = run(&["explain", INCIDENT, "--mermaid"]);
    assert!(
        diagram.starts_with("sequenceDiagram\n    participant P0 as "),
        "{diagram}"
    );
}

#[test]
fn without_the_source_it_says_that_loom_did_not_run() {
    let (status, _, stderr) = run(&[INCIDENT, "informer/loom"]);
    assert!(
        status == 0 && stderr.contains("loom needs the source"),
        "{stderr}"
    );
    let (status, _, stderr) = run(&["informer/loom"]);
    assert!(
        status == 2 && stderr.contains("loom needs the source"),
        "{stderr}"
    );
}

#[test]
fn simulations_come_with_deep_or_by_name() {
    const NAME: &str = "informer/simulation";
    assert!(!run(&["list", "informer"]).1.contains(NAME));
    for arguments in [&["list", "informer", "--deep"][..], &["list", NAME]] {
        assert!(run(arguments).1.contains(NAME));
    }
    let (status, _, stderr) = run(&[NAME]);
    assert!(
        status == 2 && stderr.contains("needs the source"),
        "{stderr}"
    );
}

#[test]
fn the_explorer_serves_actions_in_words() {
    let mut explorer = command(&["explore", INCIDENT, "--port=0"]);
    let mut explorer = explorer.stderr(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(explorer.stderr.take().unwrap())
        .read_line(&mut line)
        .unwrap();
    let address = line
        .split_once("http://")
        .unwrap()
        .1
        .split(';')
        .next()
        .unwrap();
    let mut stream = loop {
        match TcpStream::connect(address) {
            Ok(stream) => break stream,
            Err(_) => assert_eq!(explorer.try_wait().unwrap(), None),
        }
    };
    let mut response = String::new();
    let asked = (stream.write_all(b"GET /.states/0 HTTP/1.0\r\n\r\n"))
        .and_then(|()| stream.read_to_string(&mut response));
    explorer.kill().unwrap();
    explorer.wait().unwrap();
    asked.unwrap();
    let moves: Vec<Value> =
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert!(address.starts_with("127.0.0.1:") && !moves.is_empty());
    for text in moves
        .iter()
        .flat_map(|step| [&step["action"], &step["state"]])
    {
        assert!(!text.as_str().unwrap().contains(['{', '}']), "{text}");
    }
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let (status, _, stderr) = run(&["explore", INCIDENT, "--port", &port]);
    assert!(status == 2 && stderr.contains(&port), "{stderr}");
}
