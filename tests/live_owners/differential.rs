//! Seeded graphs and deletions must end in the same objects under both collectors.
//!
//! `OWNERS_SEEDS=100..200` runs other seeds. The graphs leave out what `differences.rs` covers, and
//! each deletion ends before the next begins, since a race between two has several right outcomes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures_util::{StreamExt, stream};
use kube::api::{ObjectMeta, PropagationPolicy};
use tenure_testbed::eventually_some;

use crate::scene::*;

const WIDGET: Kind = Kind::namespaced("differential.tenure.dev", "Widget");
const KINDS: [Kind; 4] = [MAP, SECRET, WIDGET, ROLE];
const OBJECTS: usize = 9;
const DELETIONS: usize = 3;

#[derive(Debug)]
struct Plan {
    seed: u64,
    objects: Vec<Planned>,
    deletions: Vec<(usize, PropagationPolicy)>,
}

#[derive(Debug)]
struct Planned {
    kind: Kind,
    abroad: bool,
    held: bool,
    /// Each owner, and whether the reference blocks.
    owners: BTreeMap<usize, bool>,
    /// It also names an owner that does not exist.
    dangles: bool,
}

impl Plan {
    fn new(seed: u64) -> Self {
        use PropagationPolicy::{Background, Foreground, Orphan};
        let mut random = fastrand::Rng::with_seed(seed);
        let kinds: Vec<_> = (0..OBJECTS).map(|_| KINDS[random.usize(..4)]).collect();
        let object = |(index, &kind): (usize, &Kind)| {
            let mut owners = BTreeMap::new();
            for _ in 0..[0, 1, 1, 1, 2, 2, 3][random.usize(..7)] {
                // Most references point back, which makes trees, and the rest close cycles.
                let end = if random.u8(..4) == 0 { OBJECTS } else { index };
                let may_own = |&owner: &usize| {
                    owner != index && (kind.namespaced || !kinds[owner].namespaced)
                };
                let candidates: Vec<_> = (0..end).filter(may_own).collect();
                let blocks = random.u8(..4) != 0;
                owners.extend(random.choice(candidates).map(|owner| (owner, blocks)));
            }
            Planned {
                kind,
                abroad: random.u8(..10) == 0,
                held: random.u8(..6) == 0,
                dangles: random.u8(..10) == 0,
                owners,
            }
        };
        let objects = kinds.iter().enumerate().map(object).collect();
        let deletion = |_| {
            let policy = [Background, Foreground, Orphan][random.usize(..3)].clone();
            (random.usize(..OBJECTS).min(random.usize(..OBJECTS)), policy)
        };
        Self {
            seed,
            objects,
            deletions: (0..DELETIONS).map(deletion).collect(),
        }
    }

    async fn create(&self, scene: &Scene) -> Vec<Item> {
        let mut items = Vec::new();
        for (index, planned) in self.objects.iter().enumerate() {
            let namespace = [&scene.home, &scene.abroad][usize::from(planned.abroad)];
            let name = format!("seed-{}-object-{index}", self.seed);
            items.push(scene.add_in(namespace, planned.kind, &name, &[]).await);
        }
        for (item, planned) in items.iter().zip(&self.objects) {
            let reference = |(&owner, &blocks): (&usize, &bool)| match blocks {
                true => items[owner].blocking(),
                false => items[owner].loose(),
            };
            let mut owners: Vec<_> = planned.owners.iter().map(reference).collect();
            owners.extend(planned.dangles.then(|| planned.kind.nobody()));
            item.set_owners(&owners).await;
            if planned.held {
                item.hold().await;
            }
        }
        items
    }
}

/// A line for each object that exists, with its references and finalizers.
type Survivors = BTreeSet<String>;

fn survivors(objects: &BTreeMap<String, ObjectMeta>) -> Survivors {
    let short = |name: &str| name.rsplit('.').next().unwrap().to_owned();
    let line = |object: &ObjectMeta| {
        let owners = object.owner_references.iter().flatten();
        let owners: Vec<_> = owners
            .map(|it| (short(&it.name), it.block_owner_deletion == Some(true)))
            .collect();
        let name = short(object.name.as_ref().unwrap());
        format!("{name}: {owners:?}, {:?}", object.finalizers)
    };
    objects.values().map(line).collect()
}

/// Plays the controller that holds objects, until nothing is being deleted and no reference dangles.
async fn settled(scene: &Scene, items: &[Vec<Item>]) -> Survivors {
    eventually_some("the collector settles", async || {
        let objects = scene.objects(&KINDS).await;
        for item in items.iter().flatten() {
            let is_held = |it: &ObjectMeta| {
                let mut finalizers = it.finalizers.iter().flatten();
                it.deletion_timestamp.is_some() && finalizers.any(|name| name == HOLD)
            };
            if objects.get(&item.uid).is_some_and(is_held) {
                item.let_go().await;
            }
        }
        let is_settled = |object: &ObjectMeta| {
            let reachable = |owner: &ObjectMeta| {
                owner.namespace.is_none() || owner.namespace == object.namespace
            };
            let mut references = object.owner_references.iter().flatten();
            object.deletion_timestamp.is_none()
                && references.all(|it| objects.get(&it.uid).is_some_and(reachable))
        };
        (objects.values().all(is_settled)).then(|| survivors(&objects))
    })
    .await
}

/// What is left once the collector has started, and after each round of deletions.
async fn history(collector: Collector, plans: &[Plan]) -> Vec<Survivors> {
    let scene = Scene::new().await;
    scene.install(WIDGET).await;
    let created = stream::iter(plans).map(|plan| plan.create(&scene));
    let items: Vec<_> = created.buffered(8).collect().await;
    let _running = scene.start(collector).await;
    let mut history = vec![settled(&scene, &items).await];
    for round in 0..DELETIONS {
        for (plan, items) in plans.iter().zip(&items) {
            let (target, policy) = &plan.deletions[round];
            if items[*target].exists().await {
                items[*target].delete(policy.clone()).await;
            }
        }
        history.push(settled(&scene, &items).await);
    }
    history
}

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("OWNERS_SEEDS") else {
        return 0..40;
    };
    let (start, end) = seeds.split_once("..").expect("seeds such as 100..200");
    start.parse().unwrap()..end.parse().unwrap()
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn random_graphs_and_deletions_end_alike_under_both_collectors() {
    let plans: Vec<_> = seeds().map(Plan::new).collect();
    let theirs = history(Collector::Upstream, &plans).await;
    let ours = history(Collector::Ours, &plans).await;
    for (round, (ours, theirs)) in ours.iter().zip(&theirs).enumerate() {
        let only_ours: Vec<_> = ours.difference(theirs).collect();
        let only_theirs: Vec<_> = theirs.difference(ours).collect();
        assert!(
            ours == theirs,
            "after {round} deletions we leave {only_ours:#?}, and upstream leaves {only_theirs:#?}"
        );
    }
    // More went than users deleted, and something was left to compare.
    let (first, last) = (ours[0].len(), ours[DELETIONS].len());
    println!(
        "of {} objects, {first} outlive the start and {last} the deletions",
        plans.len() * OBJECTS
    );
    assert!(last > 0 && plans.len() * (OBJECTS - DELETIONS) > last);
}
