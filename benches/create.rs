//! The create protocol at 10,000 and 100,000 objects, on the memory backend and provider.
//!
//! ```text
//! cargo bench --bench create [create | settled | sweep | delete]
//! ```

#[path = "support/scaling.rs"]
mod scaling;

use std::time::Duration;

use scaling::{Meter, Sample};
use tenure::backend::memory::Cluster;
use tenure::backend::{Kind, Propagation};
use tenure::create::memory::Cloud;
use tenure::create::{Abilities, Collector, Creator, Outcome, Reason, Scope};
use tenure::{Key, Resource};

/// What is timed, for every object.
#[derive(Clone, Copy, PartialEq)]
enum Case {
    Create,
    Settled,
    Sweep,
    Delete,
}

const CASES: [(&str, Case); 4] = [
    ("create", Case::Create),
    ("settled", Case::Settled),
    ("sweep", Case::Sweep),
    ("delete", Case::Delete),
];

async fn run(objects: usize, case: Case) -> Sample {
    let cluster = Cluster::new();
    cluster.set_history_limit(0);
    let tables = cluster.api::<Resource>(&Kind::namespaced("example.com/v1", "Table"));
    let cloud = Cloud::new(Abilities::NONE.with_tags());
    let creator = Creator::builder(tables.clone(), cloud.clone(), Scope::new("bench", "Table"));
    let (creator, direct) = (creator.build().unwrap(), tables.direct());
    let key = |number| Key::namespaced("shop", &format!("table-{number:06}"));
    let keys: Vec<_> = (0..objects).map(key).collect();
    for key in &keys {
        direct.create(&Resource::new(key, ())).unwrap();
    }
    let reconcile_all = async |state| {
        for key in &keys {
            let object = direct.get(key).unwrap().unwrap();
            let status = creator.reconcile(&object, String::new()).await;
            assert_eq!(status.state.reason(), state);
        }
    };

    let mut meter = Meter::start();
    reconcile_all("Ready").await;
    if case == Case::Create {
        return meter.stop(cluster.requests().writes());
    }
    tokio::time::sleep(Duration::from_mins(1)).await;
    let before = cluster.requests().writes();
    meter.restart_clock();
    if case == Case::Delete {
        for key in &keys {
            direct.delete(key, Propagation::Background).unwrap();
        }
        reconcile_all("Finalized").await;
    } else if case == Case::Sweep {
        let report = Collector::builder(&creator).build().unwrap().round().await;
        assert_eq!(
            report.unwrap().count(Outcome::Kept(Reason::Recorded)),
            objects
        );
    } else {
        reconcile_all("Ready").await;
    }
    let writes = cluster.requests().writes() - before;
    let sample = meter.stop(writes);
    match case {
        Case::Delete => assert_eq!(cloud.resources(), []),
        _ => assert_eq!((cloud.resources().len(), writes), (objects, 0)),
    }
    sample
}

fn main() {
    scaling::compare("create", &CASES, run);
}
