//! The whole driver under random schedules, past the models' bounds, against their properties.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenure::backend::memory::Direct;
use tenure::informer::{Config, Event, Informer, Subscription};
use tenure::{Key, Object, Resource, Uid, Version};
use tokio::time::{sleep, timeout};

use crate::support::*;

const KEYS: u8 = 50;
const SUBSCRIBERS: usize = 5;

#[derive(Clone, Debug)]
enum Step {
    Write(u8),
    /// Waits so many milliseconds at most to read the write back.
    WriteAndRead(u8, u64),
    Delete(u8),
    Recreate(u8),
    Corrupt(u8),
    Read(usize, usize),
    Resubscribe(usize),
    Sleep(u64),
    Yield,
    Cut,
    Gap,
    Compact,
    Lag(u64),
    Chaos(u64),
    Heal,
    Restart,
}

fn step() -> impl Strategy<Value = Step> {
    // A few hot keys, so that their changes meet in the backlogs.
    let key = || prop_oneof![0..4_u8, 0..KEYS];
    prop_oneof![
        20 => key().prop_map(Step::Write),
        4 => (key(), 0..3000_u64).prop_map(|(key, limit)| Step::WriteAndRead(key, limit)),
        10 => key().prop_map(Step::Delete),
        8 => key().prop_map(Step::Recreate),
        3 => key().prop_map(Step::Corrupt),
        25 => (0..SUBSCRIBERS, 1..60_usize).prop_map(|(who, most)| Step::Read(who, most)),
        2 => (0..SUBSCRIBERS).prop_map(Step::Resubscribe),
        15 => (1..4000_u64).prop_map(Step::Sleep),
        8 => Just(Step::Yield),
        2 => Just(Step::Cut),
        3 => Just(Step::Gap),
        5 => Just(Step::Compact),
        2 => (0..2000_u64).prop_map(Step::Lag),
        2 => any::<u64>().prop_map(Step::Chaos),
        5 => Just(Step::Heal),
        1 => Just(Step::Restart),
    ]
}

/// The newest version that the transform has seen under each UID.
type Received = Arc<Mutex<BTreeMap<Uid, Version>>>;

struct Subscriber {
    events: Subscription<Widget>,
    own: BTreeMap<Key, Arc<Widget>>,
    newest: BTreeMap<Key, Version>,
    synced: bool,
}

struct Run {
    server: Server,
    /// The server's objects, decodable or not.
    truth: Direct<Resource>,
    untouched: BTreeSet<Key>,
    informer: Informer<Widget>,
    received: Received,
    subscribers: Vec<Subscriber>,
}

impl Subscriber {
    fn new(informer: &Informer<Widget>) -> Self {
        Self {
            events: informer.subscribe(),
            own: BTreeMap::new(),
            newest: BTreeMap::new(),
            synced: false,
        }
    }
}

impl Run {
    fn start(server: Server, config: &Config) -> Self {
        let received = Received::default();
        let record = Arc::clone(&received);
        let informer = (server.builder().config(config.clone()))
            .transform(count_transforms)
            .transform(move |widget| {
                (record.lock().unwrap()).insert(widget.uid(), widget.version());
                Ok(())
            })
            .index("parity", |widget| [(widget.body.size % 2).to_string()])
            .start()
            .unwrap();
        let truth = server.cluster.api::<Resource>(server.api.kind()).direct();
        let readable = |key: &Key| server.api.direct().get(key).is_ok();
        Self {
            untouched: (truth
                .list()
                .unwrap()
                .iter()
                .map(Object::key)
                .filter(readable))
            .collect(),
            subscribers: (0..SUBSCRIBERS)
                .map(|_| Subscriber::new(&informer))
                .collect(),
            server,
            truth,
            informer,
            received,
        }
    }

    fn touch(&mut self, number: u8) -> String {
        self.untouched.remove(&key(&number.to_string()));
        number.to_string()
    }

    fn is_gone(&self, object: &Widget) -> bool {
        let current = self.truth.get(&object.key()).unwrap();
        current.is_none_or(|it| it.uid() != object.uid())
    }

    fn read(&mut self, who: usize, most: usize) {
        for _ in 0..most {
            let Some(event) = self.subscribers[who].events.next().now_or_never() else {
                return;
            };
            self.check_against_the_world(event.as_ref().unwrap());
            self.check_history(who, event.unwrap());
        }
    }

    fn check_against_the_world(&self, event: &Event<Widget>) {
        let Some(object) = event.object() else { return };
        assert_eq!(object.body.transforms, 1, "transform once");
        let stored = self.informer.get(&object.key());
        if let Event::Deleted { .. } = event {
            assert!(self.is_gone(object), "whole lists only");
            assert!(
                stored.is_none_or(|it| it.uid() != object.uid()),
                "store first"
            );
            let received = self.received.lock().unwrap();
            assert_eq!(
                received[&object.uid()],
                object.version(),
                "newest tombstone"
            );
        } else {
            let found = stored.map_or(self.is_gone(object), |it| it.version() >= object.version());
            assert!(found, "store first");
        }
    }

    fn check_history(&mut self, who: usize, event: Event<Widget>) {
        let subscriber = &mut self.subscribers[who];
        if let Some(object) = event.object() {
            let before = subscriber.newest.insert(object.key(), object.version());
            assert!(before <= Some(object.version()), "never backwards");
        }
        let own = &mut subscriber.own;
        let well_formed = match event {
            Event::Added(new) => own.insert(new.key(), new).is_none(),
            Event::Updated { old, new } => {
                old.uid() == new.uid() && own.insert(new.key(), new) == Some(old)
            }
            Event::Deleted { object, .. } => {
                (own.remove(&object.key())).is_some_and(|it| it.uid() == object.uid())
            }
            _ => {
                let delivered = self.untouched.iter().all(|key| own.contains_key(key));
                assert!(delivered, "synced means delivered");
                !std::mem::replace(&mut subscriber.synced, true)
            }
        };
        assert!(well_formed, "well-formed history");
    }

    async fn take(&mut self, step: Step, size: u32) {
        let faults = self.server.api.faults();
        match step {
            Step::Write(number) => {
                let name = self.touch(number);
                self.server.set(&name, size);
            }
            Step::WriteAndRead(number, limit) => {
                let name = self.touch(number);
                let written = self.server.set(&name, size);
                let version = written.version();
                let wait = self.informer.wait_for_version(&version);
                if timeout(Duration::from_millis(limit), wait).await.is_ok() {
                    let read = self.informer.try_get(&written.key()).unwrap();
                    assert_eq!(read.unwrap().version(), version, "reads its own writes");
                }
            }
            Step::Delete(number) | Step::Recreate(number) => {
                let name = self.touch(number);
                self.server.delete(&name);
                if let Step::Recreate(_) = step {
                    self.server.set(&name, size);
                }
            }
            Step::Corrupt(number) => {
                let name = self.touch(number);
                self.server.corrupt(&name);
            }
            Step::Read(who, most) => self.read(who, most),
            Step::Resubscribe(who) => self.subscribers[who] = Subscriber::new(&self.informer),
            Step::Sleep(millis) => sleep(Duration::from_millis(millis)).await,
            Step::Yield => tokio::task::yield_now().await,
            Step::Cut => faults.cut_watches(),
            Step::Gap => faults.disconnect(),
            Step::Compact => self.server.cluster.compact(),
            Step::Lag(millis) => faults.set_watch_lag(Duration::from_millis(millis)),
            Step::Chaos(seed) => faults.randomize(seed, 0.15, Duration::from_secs(2)),
            Step::Heal => faults.heal(),
            Step::Restart => unreachable!("a restart makes a new run"),
        }
    }

    fn check_no_ghost(&mut self) {
        (0..SUBSCRIBERS).for_each(|who| self.read(who, usize::MAX));
        for key in (0..KEYS).map(|number| key(&number.to_string())) {
            let (held, actual) = (self.informer.get(&key), self.server.api.direct().get(&key));
            assert_eq!(self.informer.try_get(&key).is_err(), actual.is_err());
            if let Ok(actual) = actual {
                let version = held.as_ref().map(|it| it.version());
                assert_eq!(version, actual.map(|it| it.version()), "no ghost");
            }
            for subscriber in &self.subscribers {
                assert!(subscriber.synced);
                assert_eq!(subscriber.own.get(&key), held.as_ref(), "no ghost");
            }
        }
        for parity in 0..2 {
            let mut indexed = (self.informer.by_index("parity", &parity.to_string())).unwrap();
            indexed.sort_by_key(|it| it.key());
            let all = self.subscribers[0].own.values();
            assert!(all.filter(|it| it.body.size % 2 == parity).eq(&indexed));
        }
    }
}

async fn simulate(config: Config, steps: Vec<Step>) {
    let server = Server::with(&[]);
    (0..KEYS - 10).for_each(|number| _ = server.set(&number.to_string(), 0));
    let mut run = Run::start(server, &config);
    for (step, size) in steps.into_iter().zip(1..) {
        match step {
            Step::Restart => run = Run::start(run.server, &config),
            step => run.take(step, size).await,
        }
    }
    run.server.api.faults().heal();
    settle().await;
    run.check_no_ghost();
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_property_holds_for_fifty_keys_and_five_subscribers(
        page_size in 0..20_u32,
        streaming: bool,
        resync in prop_oneof![Just(0), 5..30_u64],
        steps in prop::collection::vec(step(), 0..400),
    ) {
        let config = Config::default()
            .with_page_size(page_size)
            .with_streaming_list(streaming)
            .with_resync(Duration::from_secs(resync))
            .with_watch_timeout(Duration::from_secs(20));
        // The backoff's jitter comes from this thread's generator.
        fastrand::seed(1);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        runtime.block_on(simulate(config, steps));
    }
}
