//! One life of a program: a runtime of its own, with paused time, and a client that talks to the
//! scheduler. Dropping it is a crash, which ends every task that it spawned.

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::pin::pin;
use std::sync::{Arc, Mutex, Once};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, stream};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use kube::Client;
use tenure::Clock;
use tenure::machine::Time;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::lock;
use super::outside::{Call, Instance};
use super::supervisor::Pulse;
use crate::apiserver::Request;
use crate::check::panic_message;

/// The virtual time that one step takes. A paused sleep ends only when no task can run, so after
/// this long a process has done all that it can.
pub(super) const STEP: Duration = Duration::from_millis(1);

pub(super) type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;
pub(super) type Replier = oneshot::Sender<io::Result<Response>>;

pub(super) enum Message {
    Request(Box<Request>, Option<Replier>),
    Call(Call),
    Settle(oneshot::Sender<()>),
}

pub(super) fn whole(response: http::Response<Bytes>) -> Response {
    response.map(|bytes| Full::new(bytes).boxed_unsync())
}

pub(super) fn streamed() -> (mpsc::UnboundedSender<Bytes>, Response) {
    let (sender, mut lines) = mpsc::unbounded_channel();
    let frames = stream::poll_fn(move |cx| {
        (lines.poll_recv(cx)).map(|line| line.map(|line| Ok(Frame::data(line))))
    });
    let body = StreamBody::new(frames).boxed_unsync();
    (sender, http::Response::new(body))
}

/// What a process shares with the scheduler.
pub(super) struct Link {
    pub(super) systems: Arc<[Instance]>,
    outbox: Mutex<Vec<Message>>,
    panic: Mutex<Option<String>>,
    waker: AtomicWaker,
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Link>>> = const { RefCell::new(None) };
}

impl Link {
    /// That of the process which this thread is running.
    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(|link| link.borrow().clone()).ok()?
    }

    pub(super) fn send(&self, message: Message) {
        lock(&self.outbox).push(message);
        self.waker.wake();
    }

    pub(super) fn client(self: &Arc<Self>) -> Client {
        let link = Arc::clone(self);
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let link = Arc::clone(&link);
            async move {
                let (head, body) = request.into_parts();
                let body = body.collect_bytes().await.map_err(io::Error::other)?;
                let (reply, replied) = oneshot::channel();
                link.send(Message::Request(
                    Request::new(&head, body).into(),
                    Some(reply),
                ));
                replied.await.map_err(io::Error::other)?
            }
        });
        Client::new(service, "default")
    }

    fn has_news(&self) -> bool {
        !lock(&self.outbox).is_empty() || lock(&self.panic).is_some()
    }
}

/// tokio swallows the panic of a spawned task, so only a hook can see it. Panics of other threads
/// go to the hook that was there.
fn hook_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match Link::current() {
            Some(link) => {
                let place = info.location().map(|place| format!(" at {place}"));
                let (place, message) = (place.unwrap_or_default(), panic_message(info.payload()));
                lock(&link.panic).get_or_insert(format!("panics{place}: {message}"));
                link.waker.wake();
            }
            None => previous(info),
        }));
    });
}

/// What all processes of a run start with.
pub(super) struct Host {
    pub(super) systems: Arc<[Instance]>,
    pub(super) pulse: Arc<Pulse>,
    /// The wall clock's reading at the start of the run.
    pub(super) epoch: Time,
}

pub(super) struct Process {
    pub(super) link: Arc<Link>,
    /// How far it has run, in virtual time since the start of the run.
    pub(super) time: Duration,
    /// What `main` returned, once it has. A panic leaves it empty.
    pub(super) end: Option<String>,
    main: Option<LocalBoxFuture<'static, String>>,
    runtime: Option<LocalRuntime>,
    born: (Duration, Instant),
    clock: Clock,
    seed: u64,
    pulse: Arc<Pulse>,
}

impl Process {
    pub(super) fn start<F: Future<Output = String> + 'static>(
        host: &Host,
        now: Duration,
        seed: u64,
        main: impl FnOnce(Arc<Link>) -> F,
    ) -> io::Result<Self> {
        hook_panics();
        let link = Arc::new(Link {
            systems: Arc::clone(&host.systems),
            outbox: Mutex::default(),
            panic: Mutex::default(),
            waker: AtomicWaker::new(),
        });
        let (inherited, pulse) = (Arc::clone(&link), Arc::clone(&host.pulse));
        // A blocking task that never ends stops the clock, but not the thread's waking.
        let last = Mutex::new(None);
        let beat_if_time_passed = move || {
            let now = Some(Instant::now());
            if std::mem::replace(&mut *lock(&last), now) != now {
                pulse.beat();
            }
        };
        let runtime = (Builder::new_current_thread()
            .enable_all()
            .start_paused(true))
        .on_thread_start(move || CURRENT.set(Some(Arc::clone(&inherited))))
        .on_thread_unpark(beat_if_time_passed)
        .build_local(LocalOptions::default())?;
        let entered = runtime.enter();
        let (origin, clock) = (Instant::now(), Clock::starting_at(host.epoch + now));
        drop(entered);
        let main = AssertUnwindSafe(main(Arc::clone(&link))).catch_unwind();
        Ok(Self {
            link,
            time: now,
            end: None,
            main: Some(main.map(Result::unwrap_or_default).boxed_local()),
            runtime: Some(runtime),
            born: (now, origin),
            clock,
            seed,
            pulse: Arc::clone(&host.pulse),
        })
    }

    /// Runs until `deadline`, or for one step more once it has something for the scheduler.
    pub(super) fn run_until(&mut self, deadline: Duration) {
        let (link, pulse) = (Arc::clone(&self.link), Arc::clone(&self.pulse));
        let deadline = self.born.1 + deadline.saturating_sub(self.born.0);
        self.block_on(async move {
            let mut sleep = pin!(sleep_until(deadline));
            poll_fn(|cx| {
                link.waker.register(cx.waker());
                let soon = Instant::now() + STEP;
                if soon < sleep.deadline() && link.has_news() {
                    sleep.as_mut().reset(soon);
                }
                match pulse.is_abandoned(cx) {
                    true => Poll::Ready(()),
                    false => sleep.as_mut().poll(cx),
                }
            })
            .await;
        });
    }

    /// Lets whatever has been woken from outside the simulation run, with no time passing.
    pub(super) fn run_woken(&mut self) {
        self.block_on(async {
            for _ in 0..16 {
                tokio::task::yield_now().await;
            }
        });
    }

    /// Runs `main` and the tasks until `limit` is ready, or `main` ends.
    fn block_on(&mut self, limit: impl Future<Output = ()>) {
        let (mut main, mut end, mut limit) = (self.main.take(), None, pin!(limit));
        let run = poll_fn(|cx| {
            // First, or a `main` that uses up tokio's budget would starve it.
            let is_over = limit.as_mut().poll(cx).is_ready();
            if let Some(Poll::Ready(output)) = main.as_mut().map(|main| main.poll_unpin(cx)) {
                (main, end) = (None, Some(output));
            }
            match is_over || end.is_some() {
                true => Poll::Ready(Instant::now()),
                false => Poll::Pending,
            }
        });
        let now = self.within(|runtime| runtime.as_ref().map(|runtime| runtime.block_on(run)));
        self.time = now.map_or(self.time, |now| self.born.0 + (now - self.born.1));
        self.main = main;
        self.end = self.end.take().or(end);
    }

    /// Calls the author's code as a part of this process. The error tells of its panic.
    pub(super) fn enter<T>(&mut self, act: impl FnOnce() -> T) -> Result<T, String> {
        let result = self.within(|runtime| {
            let _entered = runtime.as_ref().map(LocalRuntime::enter);
            panic::catch_unwind(AssertUnwindSafe(act))
        });
        result.map_err(|payload| {
            (self.take_panic()).unwrap_or_else(|| format!("panics: {}", panic_message(&*payload)))
        })
    }

    /// Each process has its own random numbers, so that one's jitter does not move another's.
    fn within<T>(&mut self, act: impl FnOnce(&mut Option<LocalRuntime>) -> T) -> T {
        CURRENT.set(Some(Arc::clone(&self.link)));
        fastrand::seed(self.seed);
        let output = self.clock.stand_in_for_system(|| act(&mut self.runtime));
        self.seed = fastrand::get_seed();
        CURRENT.set(None);
        output
    }

    pub(super) fn take_messages(&self) -> Vec<Message> {
        std::mem::take(&mut lock(&self.link.outbox))
    }

    pub(super) fn take_panic(&self) -> Option<String> {
        lock(&self.link.panic).take()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let main = self.main.take();
        _ = self.enter(|| drop(main));
        self.within(|runtime| drop(runtime.take()));
        // Each of these leads back to the runtime, whose hooks lead here.
        drop((self.take_messages(), self.link.waker.take()));
        self.pulse.forget_waker();
    }
}
