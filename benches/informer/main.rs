//! The informer beside kube-rs' watcher and reflector, from bytes on loopback to a subscriber.
//!
//! ```text
//! cargo bench --features kube --bench informer [ConfigMap | Pod]
//! ```
//!
//! This process is the server. Each client is a process of its own, on one thread, and reports
//! its CPU time and memory from Linux's `/proc`. Under `cargo test` it runs once, at a small size.
//! If `CLIENT_GO` names the program built from `client-go/`, that is measured too. A figure in
//! brackets is a ratio to ours. A Rust client names its thread after its side and its phase, so
//! `perf report --comm tenure-events` shows one phase of a profile.

mod objects;
mod server;

use std::ffi::OsString;
use std::hint::black_box;
use std::net::TcpListener;
use std::pin::pin;
use std::process::{Command, Stdio};

use futures_util::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::runtime::{WatchStreamExt, reflector, watcher};
use objects::{Sample, renderer};
use serde::de::{DeserializeOwned, IgnoredAny};
use server::{FIRST_LIST, SECOND_LIST};
use tenure::Version;
use tenure::backend::kube::Api;
use tenure::informer::{Event, Informer};

const ROWS: [&str; 5] = [
    "first sync, ms of CPU",
    "watch events, ms of CPU",
    "relist with a tenth changed, ms of CPU",
    "memory once synced, MiB",
    "peak memory in the relist, MiB",
];
const FLOORS: [&str; 2] = ["decoding alone, ms of CPU", "skipping alone, ms of CPU"];
type Figures = [f64; ROWS.len()];

fn cpu_millis() -> f64 {
    let line = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6
}

fn mebibytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|it| it.strip_prefix(field))
        .unwrap();
    line.split_whitespace()
        .next()
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

fn name_thread(name: &str) {
    std::fs::write("/proc/thread-self/comm", name).unwrap();
}

/// Follows the server's story. `told` has each event's version, and `None` when a list is whole.
async fn follow(side: &str, told: impl Stream<Item = Option<Version>>, count: usize) -> Figures {
    let mut told = pin!(told);
    let mut until = async |phase: &str, version: Option<usize>| {
        name_thread(&format!("{side}-{phase}"));
        let (start, goal) = (
            cpu_millis(),
            version.map(|it| it.to_string().as_str().into()),
        );
        while told.next().await.unwrap() != goal {}
        cpu_millis() - start
    };
    let idle = mebibytes("VmRSS:");
    let sync = until("sync", None).await;
    let synced = mebibytes("VmRSS:") - idle;
    let events = until("events", Some(FIRST_LIST + count)).await;
    // This resets the peak.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let relist = until("relist", Some(SECOND_LIST + 1)).await;
    name_thread(side);
    [sync, events, relist, synced, mebibytes("VmHWM:") - idle]
}

async fn tenure<K: Sample>(client: kube::Client, count: usize) -> Figures {
    let api = Api::<K>::new(client).without_managed_fields();
    let informer = Informer::builder(api).start().unwrap();
    let version = |event: Event<K>| event.object().map(|it| Version::of(&**it));
    let figures = follow("tenure", informer.subscribe().map(version), count).await;
    assert_eq!(informer.len(), count);
    figures
}

async fn kube_rs<K: Sample>(client: kube::Client, count: usize) -> Figures {
    let (store, writer) = reflector::store();
    let events = watcher(kube::Api::<K>::all(client), watcher::Config::default())
        .default_backoff()
        .modify(|object| object.meta_mut().managed_fields = None)
        .reflect(writer);
    let versions = events.filter_map(async |event| match event.ok()? {
        watcher::Event::Apply(it) | watcher::Event::InitApply(it) => Some(Some(Version::of(&it))),
        watcher::Event::InitDone => Some(None),
        _ => None,
    });
    let figures = follow("kube", versions, count).await;
    assert_eq!(store.len(), count);
    figures
}

/// What the parser alone takes: to decode each object, whose `managedFields` are gone already, and
/// to find the end of each whole one.
fn floors<K: Sample>(count: usize) -> [f64; FLOORS.len()] {
    fn parse<T: DeserializeOwned>(json: &str, count: usize) -> f64 {
        let start = cpu_millis();
        (0..count).for_each(|_| _ = black_box(serde_json::from_str::<T>(black_box(json)).unwrap()));
        cpu_millis() - start
    }
    let [lean, whole] = [false, true].map(|it| renderer::<K>(it)(7, FIRST_LIST));
    [parse::<K>(&lean, count), parse::<IgnoredAny>(&whole, count)]
}

#[tokio::main(flavor = "current_thread")]
async fn client<K: Sample>(side: &str, url: &str, count: usize) {
    let client = kube::Client::try_from(kube::Config::new(url.parse().unwrap())).unwrap();
    let figures = match side {
        "tenure" => tenure::<K>(client, count).await,
        _ => kube_rs::<K>(client, count).await,
    };
    println!("{}", serde_json::json!(figures));
}

fn compare<K: Sample>(count: usize, rounds: usize) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || server::serve::<K>(&listener, count));
    let this = std::env::current_exe().unwrap().into_os_string();
    let mut sides = vec![("tenure", this.clone()), ("kube", this)];
    if let Some(peer) = std::env::var_os("CLIENT_GO") {
        sides.extend([("go-json", peer.clone()), ("go-proto", peer)]);
    }
    let run = |(side, program): &(&str, OsString)| -> Figures {
        let mut client = Command::new(program);
        client.args(["client", &K::kind(&()), side, &url, &count.to_string()]);
        serde_json::from_slice(&client.stderr(Stdio::inherit()).output().unwrap().stdout).unwrap()
    };
    let round = |_| (sides.iter().map(run).collect(), floors::<K>(count));
    let (runs, floors): (Vec<Vec<_>>, Vec<_>) = (0..rounds).map(round).unzip();

    let size = renderer::<K>(true)(7, FIRST_LIST).len();
    print!(
        "{:<42}",
        format!("{count} {}s of {size} bytes", K::kind(&()))
    );
    sides.iter().for_each(|(side, _)| print!("{side:>16}"));
    for (row, name) in ROWS.iter().enumerate() {
        let figure = |side: usize| median(runs.iter().map(|run| run[side][row]));
        print!("\n  {name:<40}{:16.0}", figure(0));
        for theirs in (1..sides.len()).map(figure) {
            print!("{theirs:8.0} ({:5.2})", theirs / figure(0));
        }
    }
    println!();
    for (row, name) in FLOORS.iter().enumerate() {
        println!(
            "  {name:<40}{:16.0}",
            median(floors.iter().map(|it| it[row]))
        );
    }
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["client", "Pod", side, url, count] => client::<Pod>(side, url, count.parse().unwrap()),
        ["client", _, side, url, count] => client::<ConfigMap>(side, url, count.parse().unwrap()),
        ref flags if flags.contains(&"--bench") => {
            if !flags.contains(&"Pod") {
                compare::<ConfigMap>(ConfigMap::COUNT, 5);
            }
            if !flags.contains(&"ConfigMap") {
                compare::<Pod>(Pod::COUNT, 5);
            }
        }
        _ => {
            compare::<ConfigMap>(1200, 1);
            compare::<Pod>(600, 1);
        }
    }
}
