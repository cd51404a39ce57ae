//! Joined with `create`: what a teardown script waits on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::Resource;
use tenure::backend::Propagation::Foreground;
use tenure::backend::memory::Fault;
use tenure::create::memory::{Call, Cloud};
use tenure::create::{Abilities, Creator, Scope};

use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_parent_goes_only_after_the_external_resources_of_its_children() {
    let world = World::new();
    let cloud = Cloud::new(Abilities::NONE.with_tags());
    let parent = world.add(maps(), "stack", &[]);
    let group = world.add(secrets(), "group", &[parent.blocking()]);
    for (name, owner) in [
        ("child", &parent),
        ("second", &parent),
        ("grandchild", &group),
    ] {
        world.add(widgets(), name, &[owner.blocking()]);
    }

    let api = world.cluster.connect().api::<Resource>(&widgets());
    let creator = Creator::builder(api.clone(), cloud.clone(), Scope::new("test", "Widget"));
    let creator = creator.build().unwrap();
    cloud.inject(Call::Create, 1, Fault::LoseReply);
    tokio::spawn(async move {
        loop {
            for widget in api.direct().list().unwrap() {
                _ = creator.reconcile(&widget, "params".to_owned()).await;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
    settle().await;
    assert_eq!(cloud.resources().len(), 3);

    let left_when_parent_went = Arc::new(Mutex::new(None));
    let (left, observed) = (left_when_parent_went.clone(), cloud.clone());
    world.cluster.on_change(move |change| {
        if change.key().name() == "stack" && change.after::<Resource>().is_none() {
            *left.lock().unwrap() = Some(observed.resources().len());
        }
    });
    cloud.inject(Call::Delete, 7, Fault::LoseRequest);
    world
        .faults(&widgets())
        .set_watch_lag(Duration::from_secs(5));
    let _collector = world.start();
    parent.delete(Foreground);
    tokio::time::sleep(Duration::from_secs(600)).await;
    assert_eq!(*left_when_parent_went.lock().unwrap(), Some(0));
}
