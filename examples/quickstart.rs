//! Two races that break real controllers, on the memory backend: no cluster is needed.

use std::error::Error;
use std::time::Duration;

use futures_util::StreamExt;
use tenure::backend::memory::{Cluster, Fault};
use tenure::backend::{Kind, Propagation};
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Creator, Scope, State};
use tenure::informer::{Event, Informer};
use tenure::{Key, Resource};

fn tables() -> Kind {
    Kind::namespaced("example.com/v1", "RouteTable")
}

/// The cloud makes the resource, and its reply never arrives. A plain retry would make a second.
async fn lost_reply() -> Result<(), Box<dyn Error>> {
    println!("A lost reply");
    let api = Cluster::new().api::<Resource>(&tables());
    let cloud = Cloud::new(Abilities::NONE.with_tags());
    let scope = Scope::new("quickstart", "RouteTable.example.com");
    let creator = Creator::builder(api.clone(), cloud.clone(), scope).build()?;

    let key = Key::namespaced("default", "private");
    api.direct().create(&Resource::new(&key, ()))?;
    cloud.inject(Call::Create, 1, Fault::LoseReply);
    cloud.set_lag(Duration::from_secs(2));
    println!("  the cloud will drop its reply to Create, and its reads lag by 2 s");

    while let Some(table) = api.direct().get(&key)? {
        let status = creator.reconcile(&table, "vpc-1".to_owned()).await;
        println!("  {key}: {}: {}", status.state.reason(), status.state);
        match (status.state, status.requeue_after) {
            (State::Ready { .. }, _) | (_, None) => break,
            (_, Some(delay)) => tokio::time::sleep(delay).await,
        }
    }
    let resources = cloud.resources().len();
    println!("  resources in the cloud: {resources}");
    assert_eq!(resources, 1);
    Ok(())
}

/// An object is deleted while the watch is down, and the server forgets that it was.
async fn missed_delete() -> Result<(), Box<dyn Error>> {
    println!("A missed delete");
    let cluster = Cluster::new();
    let api = cluster.api::<Resource>(&tables());
    let key = Key::namespaced("default", "public");
    api.direct().create(&Resource::new(&key, ()))?;

    let informer = Informer::builder(api.clone()).start()?;
    let mut events = informer.subscribe();
    while let Some(event) = events.next().await {
        match event {
            Event::Added(table) => println!("  added {}", Key::of(&*table)),
            Event::Synced => {
                println!("  synced; the link is cut, {key} is deleted, and history is compacted");
                api.faults().disconnect();
                api.direct().delete(&key, Propagation::Background)?;
                cluster.compact();
                api.faults().heal();
            }
            Event::Deleted { object, inferred } => {
                println!(
                    "  deleted {}; inferred from a relist: {inferred}",
                    Key::of(&*object)
                );
                assert!(inferred);
                break;
            }
            _ => {}
        }
    }
    println!("  objects in the cache: {}", informer.len());
    assert!(informer.is_empty());
    Ok(())
}

// The clock is paused, so that backoffs and grace periods take no real time.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), Box<dyn Error>> {
    lost_reply().await?;
    println!();
    missed_delete().await
}

#[test]
fn both_races_end_well() {
    main().unwrap();
}
