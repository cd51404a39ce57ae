//! Three etcd members, of which one is cut off or killed.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use futures_util::future::join_all;
use tenure::backend::etcd::Etcd;
use tenure::backend::etcd::client::ConnectOptions;
use tenure::backend::kv::Store;
use tenure::locks::{Batch, Collector, Config, Error, Locker};
use tenure_testbed::{EtcdCluster, eventually, eventually_some};
use tokio::time::timeout;

use crate::support::*;

/// One follower is cut off from its peers while two of its clients unlock: one as Cilium's agent
/// did, and one of ours. The link returns before their leases end.
#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn the_incident_on_three_members() {
    let cluster = EtcdCluster::start().await;
    let leader = cluster.leader().await;
    let follower = (leader + 1) % 3;
    let (near, far) = (cluster.member(follower).url(), cluster.member(leader).url());
    let (agent, store) = (connect(&near).await, connect(&far).await);
    let (forgotten, lease) = lock_as_etcd_does(&agent, "locks/theirs").await;
    let ours = locker(&near, "ours", patient().with_request_timeout(seconds(3))).await;
    let held = ours.lock("locks/ours", LONG).await.unwrap();
    let mut other = ours.lock("elsewhere", LONG).await.unwrap();
    let others = locker(&far, "others", patient()).await;
    let mut behind_theirs = queue_for(&others, "locks/theirs", &store).await;
    let behind_ours = queue_for(&others, "locks/ours", &store).await;

    // A member queues proposals for a leader that it still believes in, and they could land after
    // the link returns. So the cut lasts until it has given that leader up.
    cluster.isolate(follower);
    let mut unlock = held.unlock().boxed();
    let mut client = agent.client();
    let (theirs, mine) = tokio::join!(
        timeout(seconds(4), client.unlock(forgotten.clone())),
        timeout(seconds(4), &mut unlock),
    );
    assert!(
        !matches!(theirs, Ok(Ok(_))) && mine.is_err(),
        "both unlocks fail"
    );
    let has_no_leader = async || {
        agent
            .list(b"x")
            .await
            .is_err_and(|error| error.to_string().contains("no leader"))
    };
    eventually("the follower has lost its leader", has_no_leader).await;
    assert_eq!(keys(&store, "locks/").await.len(), 4);
    cluster.rejoin(follower);

    unlock.await.unwrap();
    behind_ours.await.unwrap().unwrap().unlock().await.unwrap();
    other.put("data", "our lease lives on").await.unwrap();

    agent.renew(lease).await.unwrap();
    assert!(
        timeout(seconds(2), &mut behind_theirs).await.is_err(),
        "the agent's lock has leaked"
    );
    assert!(keys(&store, "locks/").await.contains(&forgotten));

    let config = Config::default().with_max_hold(seconds(3));
    let _collector = Collector::builder(store, "locks/")
        .config(config)
        .start()
        .unwrap();
    behind_theirs
        .await
        .unwrap()
        .unwrap()
        .put("data", "at last")
        .await
        .unwrap();
    agent.renew(lease).await.unwrap();
}

/// The documented allocation. It takes the lowest free ID, so that keys collide on every one.
async fn allocate(locker: &Locker<Etcd>, key: usize) -> Result<Vec<u8>, Error> {
    let mut guard = locker.lock(format!("locks/{key}"), LONG).await?;
    let published = format!("id-of/{key}");
    if let Some(id) = guard.get(&*published).await? {
        return Ok(id);
    }
    for id in (0..).map(|id: u32| id.to_string()) {
        let batch = Batch::new().create(format!("key-of/{id}"), key.to_string());
        match guard.write(batch.put(&*published, &*id)).await {
            Err(Error::Exists) => {}
            result => return result.map(|()| id.into_bytes()),
        }
    }
    unreachable!("some ID is free")
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn each_key_gets_one_id_though_the_leader_is_killed() {
    const KEYS: usize = 8;
    let mut cluster = EtcdCluster::start().await;
    let leader = cluster.leader().await;
    let urls = [0, 1, 2].map(|index| cluster.member(index).url());
    let store = connect(&urls[(leader + 1) % 3]).await;
    let mut lockers = Vec::new();
    for holder in ["a", "b", "c"] {
        let etcd = Etcd::connect(&urls, ConnectOptions::new()).await.unwrap();
        let config = patient()
            .with_recheck(seconds(1))
            .with_request_timeout(seconds(2));
        lockers.push(
            Locker::builder(etcd, holder)
                .config(config)
                .start()
                .unwrap(),
        );
    }

    let allocations = (0..KEYS).map(|key| {
        join_all(lockers.iter().map(move |locker| {
            eventually_some("it has an ID", async move || {
                allocate(locker, key).await.ok()
            })
        }))
    });
    let kill = async {
        eventually("an ID is published", async || {
            !keys(&store, "id-of/").await.is_empty()
        })
        .await;
        cluster.member_mut(leader).stop();
    };
    let (answers, ()) = tokio::join!(join_all(allocations), kill);

    let agree = |ids: &Vec<_>| ids.iter().all(|id| *id == ids[0]);
    assert!(answers.iter().all(agree), "{answers:?}");
    assert_eq!(
        answers.iter().flatten().collect::<BTreeSet<_>>().len(),
        KEYS
    );
    queue_reaches(&store, "locks", 0).await;
    assert_eq!(keys(&store, "key-of/").await.len(), KEYS);
}
