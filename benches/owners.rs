//! Owner-reference collection at 10,000 and 100,000 objects, on the memory backend.
//!
//! ```text
//! cargo bench --bench owners [settled | background | foreground | orphan]
//! ```
//!
//! The objects are families of an owner and nine dependents.

#[path = "support/scaling.rs"]
mod scaling;

use std::time::Duration;

use scaling::{Meter, Sample};
use tenure::backend::memory::{Cluster, Direct};
use tenure::backend::{Kind, Patch, Propagation};
use tenure::owners::Collector;
use tenure::{Key, Object, OwnerReference, Resource};

const FAMILY: usize = 10;

/// What is timed: the deletion of every owner, or with `None` a start and a change to every object.
const CASES: [(&str, Option<Propagation>); 4] = [
    ("settled", None),
    ("background", Some(Propagation::Background)),
    ("foreground", Some(Propagation::Foreground)),
    ("orphan", Some(Propagation::Orphan)),
];

struct Families {
    cluster: Cluster,
    owners: (Direct<Resource>, Vec<Key>),
    dependents: (Direct<Resource>, Vec<Key>),
}

impl Families {
    fn new(objects: usize) -> Self {
        let cluster = Cluster::new();
        // Every change of a case is made before the collector runs, and must not cost a relist.
        cluster.set_history_limit(2 * objects);
        let collection = |kind| (cluster.api(&Kind::namespaced("v1", kind)).direct(), vec![]);
        let (mut owners, mut dependents) = (collection("ConfigMap"), collection("Secret"));
        for family in 0..objects / FAMILY {
            let key = Key::namespaced("shop", &format!("owner-{family}"));
            let owner: Resource = owners.0.create(&Resource::new(&key, ())).unwrap();
            let reference = OwnerReference::new("v1", "ConfigMap", key.name(), owner.uid());
            for member in 1..FAMILY {
                let key = Key::namespaced("shop", &format!("dependent-{family}-{member}"));
                let mut dependent = Resource::new(&key, ());
                dependent.metadata.owner_references = vec![reference.clone().blocking()];
                dependents.0.create(&dependent).unwrap();
                dependents.1.push(key);
            }
            owners.1.push(key);
        }
        Self {
            cluster,
            owners,
            dependents,
        }
    }

    async fn run(&self, deletion: Option<Propagation>) -> Sample {
        let settle = || tokio::time::sleep(Duration::from_secs(20));
        let mut meter = Meter::start();
        let collector = Collector::start(self.cluster.clone()).unwrap();
        settle().await;
        if let Some(policy) = deletion {
            meter.restart_clock();
            for key in &self.owners.1 {
                self.owners.0.delete(key, policy).unwrap();
            }
        } else {
            let touch = Patch::default().label("touched", Some("yes"));
            for (direct, keys) in [&self.owners, &self.dependents] {
                keys.iter()
                    .for_each(|key| _ = direct.patch(key, &touch).unwrap());
            }
        }
        settle().await;
        let writes = self.cluster.requests().writes();
        let sample = meter.stop(writes);
        collector.shutdown().await;

        let left = [&self.owners, &self.dependents].map(|(direct, _)| direct.list().unwrap().len());
        let (owners, dependents) = (self.owners.1.len(), self.dependents.1.len());
        match deletion {
            None => assert_eq!((left, writes), ([owners, dependents], 0)),
            Some(Propagation::Orphan) => assert_eq!(left, [0, dependents]),
            Some(_) => assert_eq!(left, [0, 0]),
        }
        sample
    }
}

fn main() {
    scaling::compare("owners", &CASES, async |objects, deletion| {
        Families::new(objects).run(deletion).await
    });
}
