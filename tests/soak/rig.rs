//! Starts the servers and the replicas, and carries out the faults.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use serde_json::json;
use tenure_testbed::{Cluster, Process, Proxy, eventually, eventually_some};
use tokio::time::sleep;

use crate::faults::{self, BEAT, Fault, Trouble};
use crate::observer::{Observer, Recorder};
use crate::places::{self, GROUP, Journal, Kind, Protocol, REST, briefly};
use crate::replica::{Build, Orders};
use crate::user::User;

pub struct Rig {
    user: User,
    stage: Stage,
}

/// All that the faults act on.
struct Stage {
    replicas: Vec<Replica>,
    recorder: Recorder,
    journal: Journal,
    cluster: Cluster,
    schedule: Box<dyn Iterator<Item = Fault>>,
    suffered: BTreeMap<Trouble, u64>,
    folder: PathBuf,
}

struct Replica {
    protocol: Protocol,
    command: Command,
    process: Process,
    links: Vec<Proxy>,
}

impl Rig {
    pub async fn start(seed: u64, build: Build) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("soak-{build:?}-{seed}"));
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        // The schedule compacts, and never past what the observer has read.
        let cluster = Cluster::start_with(&["--etcd-compaction-interval=0"]).await;
        for kind in [places::PARTS, places::POOLS, places::CLAIMS, places::TABLES] {
            cluster.apply(&definition(kind)).await;
        }
        let journal = Journal::connect(&cluster.etcd().url()).await;
        let replicas: Vec<_> = (Protocol::ALL.into_iter())
            .flat_map(|protocol| [(protocol, 0), (protocol, 1)])
            .map(|(protocol, number)| Replica::start(&cluster, protocol, number, build, &folder))
            .collect();
        Self {
            user: User::new(cluster.client().await, journal.clone(), seed),
            stage: Stage {
                recorder: Recorder::start(journal.0.clone(), &folder.join("history.txt")),
                schedule: Box::new(faults::schedule(seed, replicas.len())),
                suffered: BTreeMap::new(),
                replicas,
                journal,
                cluster,
                folder,
            },
        }
    }

    pub fn observer(&self) -> MutexGuard<'_, Observer> {
        self.stage.recorder.observer()
    }

    pub fn faults_so_far(&self) -> u64 {
        self.stage.suffered.values().sum()
    }

    pub async fn work_for(&mut self, time: Duration) {
        self.stage.set_resting(false).await;
        self.user.work_during(sleep(time)).await;
    }

    /// Works through so many faults, and ends them all.
    pub async fn suffer(&mut self, faults: u64) {
        self.stage.set_resting(false).await;
        self.user.work_during(self.stage.suffer(faults)).await;
    }

    /// Stops asking for anything, and fails unless all settles. Then the user clears the strays.
    pub async fn rest(&mut self) {
        self.stage.set_resting(true).await;
        self.stage.settle().await;
        let strays = self.observer().strays();
        self.user.dispose_of(strays).await;
    }

    pub fn summary(&self) -> String {
        let mut summary = String::new();
        for (trouble, count) in &self.stage.suffered {
            _ = writeln!(summary, "{count:>7} {trouble:?}");
        }
        for ((protocol, what), count) in self.observer().counts() {
            _ = writeln!(summary, "{count:>7} {protocol:?}: {what}");
        }
        summary
    }

    /// The memory and open files of the replicas that are never killed, where there is a `/proc`.
    pub fn footprints(&self) -> Vec<String> {
        let footprint = |replica: &Replica| {
            let process = PathBuf::from(format!("/proc/{}", replica.process.id()));
            let status = fs::read_to_string(process.join("status")).ok()?;
            let heap = status.lines().find_map(|it| it.strip_prefix("RssAnon:"))?;
            let files = fs::read_dir(process.join("fd")).ok()?.count();
            let (protocol, heap) = (replica.protocol, heap.trim());
            Some(format!("{protocol:?} has {heap} and {files} open files"))
        };
        let never_killed = self.stage.replicas.iter().step_by(2);
        never_killed.filter_map(footprint).collect()
    }
}

impl Stage {
    async fn set_resting(&self, resting: bool) {
        eventually("etcd answers", async || {
            let mut client = self.journal.0.kv_client();
            match resting {
                true => briefly(client.put(REST, "", None)).await.is_some(),
                false => briefly(client.delete(REST, None)).await.is_some(),
            }
        })
        .await;
    }

    async fn suffer(&mut self, count: u64) {
        let mut under_way: Vec<(u64, Fault)> = Vec::new();
        for beat in 0..count {
            for (_, fault) in under_way.extract_if(.., |(end, _)| *end <= beat) {
                self.end(fault);
            }
            let fault = self.schedule.next().expect("an endless schedule");
            self.begin(fault).await;
            under_way.push((beat + fault.beats, fault));
            sleep(BEAT).await;
            self.assert_no_harm();
        }
        for (_, fault) in under_way {
            self.end(fault);
        }
    }

    async fn begin(&mut self, fault: Fault) {
        *self.suffered.entry(fault.trouble).or_default() += 1;
        self.recorder.note(&format!("{fault:?}"));
        let replica = &mut self.replicas[fault.replica];
        match fault.trouble {
            Trouble::Kill => {
                replica.process.kill();
                replica.process = Process::spawn(&mut replica.command);
            }
            Trouble::Pause => replica.process.signal("STOP"),
            Trouble::Cut => replica.link(fault).cut(),
            Trouble::Silence => replica.link(fault).silence_connections(),
            Trouble::LostReplies => replica.link(fault).hold_replies(),
            Trouble::LateRequests => replica.link(fault).black_hole(),
            Trouble::SlowReplies => replica.link(fault).set_delay(BEAT * 2),
            Trouble::ApiServerRestart => self.cluster.restart().await,
            Trouble::EtcdRestart => self.cluster.etcd_mut().restart().await,
            Trouble::Compaction => self.recorder.compact().await,
        }
    }

    fn end(&mut self, fault: Fault) {
        let replica = &mut self.replicas[fault.replica];
        match fault.trouble {
            Trouble::Pause => replica.process.signal("CONT"),
            Trouble::LostReplies => {
                replica.link(fault).close_connections();
                replica.link(fault).restore();
            }
            Trouble::Cut | Trouble::LateRequests | Trouble::SlowReplies => {
                replica.link(fault).restore();
            }
            _ => {}
        }
    }

    async fn settle(&mut self) {
        let start = Instant::now();
        loop {
            let (revision, _) =
                eventually_some("etcd answers", async || self.journal.now().await).await;
            self.recorder.catch_up(revision).await;
            self.assert_no_harm();
            let unsettled = self.recorder.observer().unsettled();
            if unsettled.is_empty() {
                return;
            }
            if start.elapsed() > Duration::from_secs(120) {
                self.fail("two minutes after the last fault", &unsettled);
            }
            sleep(BEAT).await;
        }
    }

    fn assert_no_harm(&mut self) {
        for replica in &mut self.replicas {
            let protocol = replica.protocol;
            assert!(replica.process.is_running(), "{protocol:?} has exited");
        }
        let findings = self.recorder.observer().findings();
        if !findings.is_empty() {
            self.fail("in the history", &findings);
        }
    }

    fn fail(&self, when: &str, findings: &[impl ToString]) {
        let findings: Vec<_> = findings.iter().map(ToString::to_string).collect();
        let (findings, folder) = (findings.join("\n"), self.folder.display());
        panic!("{when}:\n{findings}\nThe history and the replicas' logs are in {folder}");
    }
}

impl Replica {
    /// The replica is a copy of this program, with a proxy for each server that it uses.
    fn start(cluster: &Cluster, protocol: Protocol, number: u8, build: Build, logs: &Path) -> Self {
        let (api_server, etcd) = (cluster.proxy(), cluster.etcd().proxy());
        let name = format!("{protocol:?}-{number}").to_lowercase();
        let orders = Orders {
            log: logs.join(format!("{name}.log")),
            etcd: etcd.url(),
            journal: cluster.etcd().url(),
            name,
            protocol,
            build,
        };
        let mut command = orders.command();
        let process = cluster.admin().through(&api_server).spawn(&mut command);
        let links = match protocol {
            Protocol::Create => vec![api_server, etcd],
            Protocol::Locks => vec![etcd],
            _ => vec![api_server],
        };
        Self {
            protocol,
            command,
            process,
            links,
        }
    }

    fn link(&self, fault: Fault) -> &Proxy {
        &self.links[fault.link % self.links.len()]
    }
}

fn definition(kind: Kind) -> String {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": kind.name, "plural": kind.plural});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{GROUP}", kind.plural)},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    });
    definition.to_string()
}
