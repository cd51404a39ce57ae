//! The driver of users' own machines, on the memory backend.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tenure::backend::memory::{Cluster, Fault, Verb};
use tenure::backend::{Kind, Patch, Preconditions, Propagation};
use tenure::controller::{
    Config, Controller, ControllerBuilder, Document, Input, Outcome, Request,
};
use tenure::machine::{Failure, Machine, Time};
use tenure::{Key, Object, Uid};

/// Records its inputs, and reacts as it is told.
#[derive(Clone)]
struct Scripted {
    heard: Arc<Mutex<Vec<(Time, Input)>>>,
    react: fn(Time, &Input) -> Vec<Request>,
}

impl Machine for Scripted {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, now: Time, input: Input, requests: &mut Vec<Request>) {
        self.heard.lock().unwrap().push((now, input.clone()));
        requests.extend((self.react)(now, &input));
    }
}

impl Scripted {
    fn new(react: fn(Time, &Input) -> Vec<Request>) -> Self {
        let heard = Arc::default();
        Self { heard, react }
    }

    fn on(&self, cluster: &Cluster) -> ControllerBuilder<Self> {
        (Controller::builder(self.clone()).watch(kind("Watched"), cluster.api(&kind("Watched"))))
            .api(kind("Written"), cluster.api(&kind("Written")))
    }

    fn inputs(&self) -> Vec<Input> {
        self.heard
            .lock()
            .unwrap()
            .iter()
            .map(|(_, input)| input.clone())
            .collect()
    }

    /// Each outcome, with how long after the first input it came.
    fn outcomes(&self) -> Vec<(Duration, Outcome)> {
        let heard = self.heard.lock().unwrap();
        let outcomes = heard.iter().filter_map(|(now, input)| match input {
            Input::Answered(_, outcome) => Some((now.since(heard[0].0), outcome.clone())),
            _ => None,
        });
        outcomes.collect()
    }
}

fn kind(name: &str) -> Kind {
    Kind::cluster("example.com/v1", name)
}

fn create(name: &str) -> Request {
    Request::Create(kind("Written"), Document::empty(&Key::cluster(name)))
}

async fn settle() {
    tokio::time::sleep(Duration::from_secs(120)).await;
}

#[tokio::test(start_paused = true)]
async fn the_machine_hears_of_objects_that_exist_come_and_go() {
    let (cluster, machine) = (Cluster::new(), Scripted::new(|_, _| Vec::new()));
    let (watched, key) = (
        cluster.api::<Document>(&kind("Watched")).direct(),
        Key::cluster("a"),
    );
    let first = watched.create(&Document::empty(&key)).unwrap();
    let _controller = machine.on(&cluster).start().unwrap();
    settle().await;
    watched.delete(&key, Propagation::Background).unwrap();
    let second = watched.create(&Document::empty(&key)).unwrap();
    settle().await;
    let expected = [
        Input::Applied(kind("Watched"), Arc::new(first.clone())),
        Input::Synced(kind("Watched")),
        Input::Deleted(kind("Watched"), key, first.uid()),
        Input::Applied(kind("Watched"), Arc::new(second)),
    ];
    assert_eq!(machine.inputs(), expected);
}

#[tokio::test(start_paused = true)]
async fn each_answer_of_the_server_has_its_outcome() {
    let machine = Scripted::new(|_, input| {
        let (written, key) = (|| kind("Written"), || Key::cluster("a"));
        let other_uid = Preconditions::uid(Uid::from("other"));
        match input {
            Input::Synced(_) => vec![
                Request::Get(written(), key()),
                create("a"),
                create("a"),
                Request::Patch(written(), key(), other_uid, Patch::default()),
                Request::Delete(
                    written(),
                    key(),
                    Preconditions::default(),
                    Propagation::Background,
                ),
                Request::Get(kind("Unheard"), key()),
            ],
            _ => Vec::new(),
        }
    });
    let one_by_one = Config::default().with_concurrency(1);
    let _controller = machine
        .on(&Cluster::new())
        .config(one_by_one)
        .start()
        .unwrap();
    settle().await;
    let outcomes: Vec<_> = machine
        .outcomes()
        .into_iter()
        .map(|(_, outcome)| outcome)
        .collect();
    use Outcome::{AlreadyExists, Conflict, Done, Failed, NotFound, Object};
    assert!(
        matches!(
            outcomes[..],
            [
                NotFound,
                Object(_),
                AlreadyExists,
                Conflict,
                Done,
                Failed(Failure::Rejected)
            ]
        ),
        "{outcomes:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_unknown_and_comes_after_a_backoff_without_a_resend() {
    let machine = Scripted::new(|_, input| match input {
        Input::Synced(_) => vec![create("a")],
        _ => Vec::new(),
    });
    let cluster = Cluster::new();
    cluster.faults().inject(Verb::Create, 1, Fault::LoseReply);
    let _controller = machine.on(&cluster).start().unwrap();
    settle().await;
    let [(after, outcome)] = machine.outcomes().try_into().unwrap();
    assert_eq!(outcome, Outcome::Failed(Failure::Unknown));
    assert!(after >= Duration::from_millis(400), "{after:?}");
    assert_eq!(cluster.requests().writes(), 1);
}

#[tokio::test(start_paused = true)]
async fn requests_are_bounded_and_a_wait_takes_no_place_among_them() {
    let machine = Scripted::new(|now, input| match input {
        Input::Synced(_) => {
            let wait = Request::Requeue(
                kind("Written"),
                Key::cluster("a"),
                now + Duration::from_secs(5),
            );
            vec![wait, create("a"), create("b"), create("c")]
        }
        _ => Vec::new(),
    });
    let cluster = Cluster::new();
    cluster.faults().set_latency(Duration::from_secs(1));
    let _controller = machine
        .on(&cluster)
        .config(Config::default().with_concurrency(2))
        .start();
    settle().await;
    let seconds: Vec<_> = machine
        .outcomes()
        .iter()
        .map(|(after, _)| after.as_secs())
        .collect();
    assert_eq!(seconds, [1, 1, 2, 5]);
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_panics_starts_again_and_misses_nothing() {
    let machine = Scripted::new(|_, input| match input {
        Input::Applied(_, object) => vec![create(object.name())],
        Input::Answered(_, Outcome::Object(_)) => panic!("planted"),
        _ => Vec::new(),
    });
    let cluster = Cluster::new();
    let controller = machine.on(&cluster).start().unwrap();
    for name in ["a", "b"] {
        let object = Document::empty(&Key::cluster(name));
        cluster
            .api(&kind("Watched"))
            .direct()
            .create(&object)
            .unwrap();
        settle().await;
    }
    controller.shutdown().await;
    assert_eq!(
        cluster
            .api::<Document>(&kind("Written"))
            .direct()
            .list()
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn a_bad_setup_is_refused_by_name() {
    let (cluster, machine) = (Cluster::new(), Scripted::new(|_, _| Vec::new()));
    let field =
        |builder: ControllerBuilder<Scripted>| builder.start().unwrap_err().field().to_owned();
    let no_room = Config::default().with_concurrency(0);
    assert_eq!(field(machine.on(&cluster).config(no_room)), "concurrency");
    assert_eq!(
        field(
            machine
                .on(&cluster)
                .api(kind("Written"), cluster.api(&kind("Written")))
        ),
        "kind"
    );
    assert_eq!(field(Controller::builder(machine)), "watch");
}
