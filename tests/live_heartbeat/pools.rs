//! Holders and collectors on a server that stays up.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use tenure::backend::{Api as _, ErrorKind, Preconditions, Propagation};
use tenure::heartbeat::{Error, Health, Holder, Outcome};
use tenure::{Object, Resource};
use tenure_testbed::eventually;
use tokio::time::{sleep, timeout};

use crate::cilium::all;
use crate::fixture::{Pools, role, shared};

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn two_holders_race_two_collectors_with_the_documented_rights() {
    const GENERATIONS: usize = 20;
    let cluster = shared().await;
    let admin = Pools::fresh(cluster).await;
    let holding = cluster.limited_to(&role("pool-holder")).await;
    let collecting = cluster.limited_to(&role("pool-collector")).await;
    let (holding, collecting) = tokio::join!(admin.seen_by(&holding), admin.seen_by(&collecting));
    let collectors = [(); 2].map(|()| collecting.collector().start().unwrap());
    let (a, b) = (holding.holder("a"), holding.holder("b"));
    let kept = a.acquire(admin.key("kept")).await.unwrap();

    // Each new UID shows that a collector has won a race.
    let uids = Mutex::new(BTreeSet::new());
    let churn = async |holder: &Holder<Resource>, pool: u8, seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut longest_pause = 100;
        while uids.lock().unwrap().len() < GENERATIONS {
            let patience = Duration::from_millis(random.u64(..20));
            drop(timeout(patience, holder.acquire(admin.key(pool))).await);
            let guard = holder.acquire(admin.key(pool)).await.unwrap();
            admin.assert_present(&guard).await;
            sleep(Duration::from_millis(random.u64(..60))).await;
            admin.assert_present(&guard).await;
            // The pauses follow the collectors' pace, however busy the machine is.
            let is_new = uids.lock().unwrap().insert(guard.uid());
            longest_pause = if is_new {
                longest_pause * 3 / 4
            } else {
                longest_pause * 5 / 4
            } + 10;
            assert!(longest_pause < 120_000, "nothing is collected");
            drop(guard);
            sleep(Duration::from_millis(random.u64(..longest_pause))).await;
        }
    };
    tokio::join!(
        churn(&a, 0, 1),
        churn(&b, 0, 2),
        churn(&a, 1, 3),
        churn(&b, 1, 4)
    );

    admin.settles_on(Some(&kept)).await;
    drop(kept);
    admin.settles_on(None).await;
    for collector in collectors {
        collector.shutdown().await;
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_refusal_names_its_cause_and_leaves_nothing() {
    let cluster = shared().await;
    let admin = Pools::fresh(cluster).await;
    let wrong_role = cluster.limited_to(&role("pool-collector")).await;
    let forbidden = admin.seen_by(&wrong_role).await.holder("a");
    let allowed = admin.holder("b");
    for (holder, name, kind, cause) in [
        (&forbidden, "blue", ErrorKind::Forbidden, "poolleases"),
        (&allowed, "Not_A_Name", ErrorKind::Invalid, "Not_A_Name"),
    ] {
        let error = holder.acquire(admin.key(name)).await.unwrap_err();
        assert!(
            matches!(&error, Error::Backend(it) if it.kind() == kind),
            "{error}"
        );
        assert!(error.to_string().contains(cause), "{error}");
    }
    admin.settles_on(None).await;
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_holder_with_the_longest_name_makes_again_what_others_delete() {
    let cluster = shared().await;
    let admin = Pools::fresh(cluster).await;
    let rights = cluster.limited_to(&role("pool-holder")).await;
    let holder = admin.seen_by(&rights).await.holder(&"a".repeat(253));
    let old = holder.acquire(admin.key("blue")).await.unwrap();
    let (any, how) = (Preconditions::default(), Propagation::Unspecified);
    admin.pools.delete(old.key(), &any, how).await.unwrap();
    assert_eq!(old.health_changed(Health::Confirmed).await, Health::Lost);

    let new = holder.acquire(admin.key("blue")).await.unwrap();
    let lease = all(&admin.leases).await.remove(0);
    admin.leases.delete(&lease.key(), &any, how).await.unwrap();
    admin.settles_on(Some(&new)).await;
    drop((old, new));
    let _collector = admin.collector().start().unwrap();
    admin.settles_on(None).await;
}

/// It starts a copy of itself as the holder to kill.
#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_killed_holders_successor_releases_what_it_does_not_want() {
    const NAMESPACE: &str = "TENURE_TEST_HOLD_IN";
    if let Ok(namespace) = std::env::var(NAMESPACE) {
        let pools = Pools::new(&kube::Client::try_default().await.unwrap(), &namespace);
        let holder = pools.holder("a");
        let [blue, red] = ["blue", "red"].map(|name| holder.acquire(pools.key(name)));
        let _guards = tokio::try_join!(blue, red).unwrap();
        return std::future::pending().await;
    }
    let cluster = shared().await;
    let admin = Pools::fresh(cluster).await;
    let this_test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", &this_test]);
    let mut process = (cluster.admin()).spawn(command.env(NAMESPACE, &admin.namespace));
    eventually("both are held", async || all(&admin.pools).await.len() == 2).await;
    process.kill();

    let collector = admin.collector().build().unwrap();
    let report = collector.round().await.unwrap();
    assert_eq!(report.to_string(), "2 objects: 2 referenced");
    let blue = admin.pools.get(&admin.key("blue")).await.unwrap().unwrap();

    let guard = admin.holder("a").acquire(blue.key()).await.unwrap();
    assert_eq!(guard.uid(), blue.uid());
    eventually("the other pool is deleted", async || {
        let report = collector.round().await.unwrap();
        report.outcome(&admin.key("red")) == Some(Outcome::Deleted)
    })
    .await;
    admin.settles_on(Some(&guard)).await;
}
