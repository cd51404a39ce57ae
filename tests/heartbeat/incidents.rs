//! The faults of each incident in `cargo verify`, against the real drivers.

use std::time::Duration;

use tenure::Resource;
use tenure::backend::memory::{Fault, Verb};
use tenure::backend::{Patch, Propagation};
use tenure::heartbeat::{Config, Outcome, Reason};
use tokio::time::{sleep, timeout};

use crate::fixture::*;

/// Also `unmark-loop`, which starts from the same lost release.
#[tokio::test(start_paused = true)]
async fn recreate_loop_an_acquire_cancelled_at_any_moment_leaves_nothing() {
    // A publish, a read and a create or a clear take 10 ms each.
    for (millis, marked) in (0..30).step_by(3).flat_map(|at| [(at, false), (at, true)]) {
        let (link, blue) = (Link::new(), key("blue"));
        if marked {
            link.add_overdue_pool(&blue);
        }
        link.faults().set_latency(Duration::from_millis(10));
        let holder = link.holder("a");
        let acquire = timeout(Duration::from_millis(millis), holder.acquire(blue)).await;
        assert!(acquire.is_err(), "not cancelled at {millis} ms");
        sleep(SECOND).await;
        let requests = link.pools.requests();

        let _collector = link.connect().collector_builder().start().unwrap();
        sleep(4 * INTERVAL).await;
        link.assert_empty();
        assert_eq!(link.pools.requests(), requests, "it still tends the pool");
    }
}

#[tokio::test(start_paused = true)]
async fn lifesign_race_updates_that_race_the_rounds_delay_a_delete_and_leak_nothing() {
    let (link, blue) = (Link::new(), key("blue"));
    link.add_overdue_pool(&blue);
    (link.faults()).inject(Verb::Delete, usize::MAX, Fault::Delay(2 * SECOND));
    let collector = link.collector(Config::default());
    for update in ["1", "2", "3"] {
        let (report, ()) = tokio::join!(collector.round(), async {
            sleep(SECOND).await;
            let patch = Patch::default().label("update", Some(update));
            link.pools.direct().patch(&blue, &patch).unwrap();
        });
        let changed = Outcome::Kept(Reason::Changed);
        assert_eq!(report.unwrap().outcome(&blue), Some(changed));
    }
    collector.round().await.unwrap();
    link.assert_empty();
}

#[tokio::test(start_paused = true)]
async fn stale_references_a_dead_watch_hides_no_reference() {
    let (link, blue) = (Link::new(), key("blue"));
    let uid = link.add_pool(&blue);
    link.faults().set_watch_lag(Duration::MAX);
    let _collector = link.collector_builder().start().unwrap();
    sleep(TIMEOUT + INTERVAL - SECOND).await;
    assert!(link.mark(&blue).is_some());
    link.add_lease("just-in-time", &blue);
    sleep(AGES).await;
    assert_eq!((link.uid(&blue), link.mark(&blue)), (Some(uid), None));

    let lease = tenure::Key::namespaced("default", "just-in-time");
    (link
        .leases
        .direct()
        .delete(&lease, Propagation::Unspecified))
    .unwrap();
    sleep(AGES).await;
    link.assert_empty();
}

#[tokio::test(start_paused = true)]
async fn restart_starvation_a_collector_that_never_lives_an_interval_collects() {
    let (link, blue, marks) = (Link::new(), key("blue"), Seen::new());
    link.add_pool(&blue);
    let note = marks.clone();
    (link.cluster).on_change(move |change| note.push(change.after::<Resource>().is_some()));
    for _ in 0..32 {
        let process = link.connect();
        let collector = process.collector_builder().start().unwrap();
        sleep(MINUTE).await;
        process.crash(collector);
    }
    assert_eq!(marks.all(), [true, false], "one mark, and then the delete");
}
