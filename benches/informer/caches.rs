//! tenure's informer and kube's reflector, each with one consumer, fed by hand on one thread.

use std::hint::black_box;
use std::pin::Pin;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher;
use tenure::backend::{
    ContinueToken, Error, ErrorKind, ListRequest, Page, Source, Watch, WatchEvent, WatchRequest,
};
use tenure::informer::{Config, Informer, Subscription};
use tenure::{Backoff, Key, Version};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};

use crate::objects::{Change, Sample, name, namespace};
use crate::timed;

/// Each method returns how long the cache and its consumer took. Making the input is not counted.
pub trait Cache<K> {
    fn new() -> Self;
    fn begin_list(&mut self);
    fn page(&mut self, objects: Vec<K>, is_last: bool, version: u64) -> Duration;
    fn watch(&mut self, changes: Vec<Change<K>>, version: u64) -> Duration;
    fn len(&self) -> usize;
    /// Looks one object up.
    fn reader(&self) -> impl Fn() -> bool + Send + 'static;
}

fn batches<T: Send + 'static>() -> (mpsc::UnboundedSender<Vec<T>>, BoxStream<'static, T>) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let batches = stream::poll_fn(move |context| receiver.poll_recv(context));
    (sender, Box::pin(batches.flat_map(stream::iter)))
}

type Events<K> = mpsc::UnboundedSender<Vec<Result<WatchEvent<K>, Error>>>;

enum Asked<K> {
    Page(oneshot::Sender<Page<K>>),
    Watch(Events<K>),
}

#[derive(Clone)]
struct ByHand<K>(mpsc::UnboundedSender<Asked<K>>);

impl<K: Sample> Source for ByHand<K> {
    type Object = K;

    fn describe(&self) -> String {
        K::kind(&()).into_owned()
    }

    async fn list(&self, _: ListRequest) -> Result<Page<K>, Error> {
        let (answer, page) = oneshot::channel();
        let _ = self.0.send(Asked::Page(answer));
        Ok(page.await.unwrap())
    }

    async fn watch(&self, _: WatchRequest) -> Result<Watch<K>, Error> {
        let (sender, events) = batches();
        let _ = self.0.send(Asked::Watch(sender));
        Ok(events)
    }
}

pub struct Tenure<K: Sample> {
    runtime: Runtime,
    informer: Informer<K>,
    events: Subscription<K>,
    requests: mpsc::UnboundedReceiver<Asked<K>>,
    asked: Option<Asked<K>>,
    /// Whether the subscriber reads its events.
    pub reads: bool,
}

impl<K: Sample> Tenure<K> {
    /// Runs the informer and its subscriber until `done`.
    fn run_until<T>(
        (runtime, events, reads): (&Runtime, &mut Subscription<K>, bool),
        done: impl Future<Output = T>,
    ) -> T {
        let consume = async {
            while reads && black_box(events.next().await).is_some() {}
            std::future::pending().await
        };
        runtime.block_on(async {
            tokio::select! {
                biased;
                never = consume => never,
                output = done => output,
            }
        })
    }

    fn await_request(&mut self) {
        let parts = (&self.runtime, &mut self.events, self.reads);
        self.asked = Self::run_until(parts, self.requests.recv());
    }
}

impl<K: Sample> Cache<K> for Tenure<K> {
    fn new() -> Self {
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        let (asks, requests) = mpsc::unbounded_channel();
        let instant = Duration::from_nanos(1);
        let config = Config::default().with_backoff(Backoff::new(instant, instant));
        let builder = Informer::builder(ByHand(asks)).config(config);
        let informer = runtime.block_on(async { builder.start().unwrap() });
        Self {
            events: informer.subscribe(),
            runtime,
            informer,
            requests,
            asked: None,
            reads: true,
        }
    }

    fn begin_list(&mut self) {
        if let Some(Asked::Watch(events)) = &self.asked {
            let _ = events.send(vec![Err(Error::new(ErrorKind::Expired, "410"))]);
        }
        self.await_request();
    }

    fn page(&mut self, objects: Vec<K>, is_last: bool, version: u64) -> Duration {
        let Some(Asked::Page(answer)) = self.asked.take() else {
            panic!("no page was asked for");
        };
        let items = objects.into_iter().map(Ok).collect();
        let next = (!is_last).then(|| ContinueToken::new("more"));
        let page = Page::new(items, Version::from_number(version), next);
        timed(|| {
            let _ = answer.send(page);
            self.await_request();
        })
    }

    fn watch(&mut self, changes: Vec<Change<K>>, version: u64) -> Duration {
        let Some(Asked::Watch(events)) = &self.asked else {
            panic!("no watch is open");
        };
        let event = |change| match change {
            Change::Applied(object) => Ok(WatchEvent::Applied(Ok(object))),
            Change::Deleted(object) => Ok(WatchEvent::Deleted(Ok(object))),
        };
        let batch = changes.into_iter().map(event).collect();
        let version = Version::from_number(version);
        let time = timed(|| {
            let _ = events.send(batch);
            let parts = (&self.runtime, &mut self.events, self.reads);
            Self::run_until(parts, self.informer.wait_for_version(&version)).unwrap();
        });
        assert!(!self.reads || self.events.next().now_or_never().is_none());
        time
    }

    fn len(&self) -> usize {
        self.informer.len()
    }

    fn reader(&self) -> impl Fn() -> bool + Send + 'static {
        let informer = self.informer.clone();
        let key = Key::namespaced(&namespace(7), &name(7));
        move || informer.get(&key).is_some()
    }
}

pub struct Kube<K: Sample> {
    store: Store<K>,
    input: mpsc::UnboundedSender<Vec<watcher::Result<watcher::Event<K>>>>,
    output: Pin<Box<dyn Stream<Item = watcher::Result<watcher::Event<K>>>>>,
}

impl<K: Sample> Kube<K> {
    fn feed(&mut self, events: impl IntoIterator<Item = watcher::Event<K>>) -> Duration {
        let batch: Vec<_> = events.into_iter().map(Ok).collect();
        let count = batch.len();
        timed(|| {
            let _ = self.input.send(batch);
            let consume = self.output.by_ref().take(count).map(black_box).count();
            assert_eq!(consume.now_or_never(), Some(count));
        })
    }
}

impl<K: Sample> Cache<K> for Kube<K> {
    fn new() -> Self {
        let (store, writer) = reflector::store();
        let (input, events) = batches();
        let output = Box::pin(reflector::reflector(writer, events));
        Self {
            store,
            input,
            output,
        }
    }

    fn begin_list(&mut self) {
        self.feed([watcher::Event::Init]);
    }

    fn page(&mut self, objects: Vec<K>, is_last: bool, _: u64) -> Duration {
        let events = objects.into_iter().map(watcher::Event::InitApply);
        self.feed(events.chain(is_last.then_some(watcher::Event::InitDone)))
    }

    fn watch(&mut self, changes: Vec<Change<K>>, _: u64) -> Duration {
        self.feed(changes.into_iter().map(|change| match change {
            Change::Applied(object) => watcher::Event::Apply(object),
            Change::Deleted(object) => watcher::Event::Delete(object),
        }))
    }

    fn len(&self) -> usize {
        self.store.len()
    }

    fn reader(&self) -> impl Fn() -> bool + Send + 'static {
        let store = self.store.clone();
        let key = ObjectRef::new(&name(7)).within(&namespace(7));
        move || store.get(&key).is_some()
    }
}
