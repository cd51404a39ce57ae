//! Looking without touching: the dry run, and the graph.

use tenure::OwnerReference;
use tenure::backend::ErrorKind;
use tenure::backend::Propagation::{Foreground, Orphan};
use tenure::backend::memory::{Fault, Verb};
use tenure::owners::{Config, Graph};

use crate::world::*;

fn lines(world: &World) -> Vec<String> {
    let mut lines: Vec<_> = world.reports().iter().map(ToString::to_string).collect();
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_says_once_what_would_go_and_why_down_to_the_last_dependent() {
    let world = World::new();
    let b = world.add(maps(), "b", &[world.departed("a")]);
    world.add(secrets(), "c", &[b.loose()]);
    let _collector = world.start_with(Config::default().with_dry_run(true));
    settle().await;
    assert_eq!(world.cluster.requests().writes(), 0);
    assert_eq!(
        lines(&world),
        [
            "would delete v1/ConfigMap shop/b: its owners are gone (v1/ConfigMap a)",
            "would delete v1/Secret shop/c: its owners are gone (v1/ConfigMap b)",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_foretells_a_real_one() {
    let world = World::new();
    let [waiting, orphaning, solid] = ["w", "o", "s"].map(|name| world.add(maps(), name, &[]));
    let middle = world.add(secrets(), "middle", &[waiting.blocking()]);
    waiting.set_owners(&[middle.blocking()]);
    let held = world
        .add(secrets(), "held", &[middle.loose()])
        .with_finalizer(HOLD);
    world.add(secrets(), "under-held", &[held.blocking()]);
    world.add(secrets(), "orphan", &[orphaning.loose()]);
    world.add(secrets(), "shared", &[solid.loose(), waiting.blocking()]);
    world.add_in("test", secrets(), "copy", &[solid.loose()]);
    waiting.delete(Foreground);
    orphaning.delete(Orphan);

    let dry = world.start_with(Config::default().with_dry_run(true));
    settle().await;
    dry.shutdown().await;
    assert_eq!(world.cluster.requests().writes(), 0);
    let _real = world.start();
    settle().await;
    let said = |dry_run| {
        let reports = world
            .reports()
            .into_iter()
            .filter(|it| it.dry_run == dry_run);
        let mut said: Vec<_> = reports
            .map(|it| format!("{} {:?} {:?}", it.key, it.outcome, it.reason))
            .collect();
        said.sort();
        said
    };
    assert_eq!(said(true), said(false));
    assert_eq!(said(true).len(), 12);
}

#[tokio::test(start_paused = true)]
async fn the_graph_prints_as_dot_and_names_what_it_could_not_read() {
    let world = World::new();
    let owner = world.add(widgets(), "a", &[]);
    let odd = OwnerReference::new("v1", "ConfigMap", "say \"hi\"\\", "c0ffee".into());
    world.add(secrets(), "b", &[owner.blocking(), odd]);
    world.add(secrets(), "unrelated", &[]);
    owner.delete(Foreground);
    world
        .faults(&nodes())
        .inject(Verb::List, 1, Fault::Reject(ErrorKind::Forbidden));
    let graph = Graph::read(world.cluster.clone(), Config::default())
        .await
        .unwrap();
    assert_eq!(
        graph.to_string(),
        include_str!("../fixtures/owners/graph.dot")
    );
    let [error] = graph.errors() else {
        panic!("not one error")
    };
    assert!(error.to_string().contains("v1/Node"));
    assert_eq!(world.cluster.requests().writes(), 0);
}
