//! The world of a user's own machine is as hostile as its documentation says.

use std::collections::BTreeMap;

use tenure::backend::{Kind, Patch, Preconditions, Propagation};
use tenure::controller::{Document, Input, Outcome, Request};
use tenure::machine::{Machine, Time, Visit};
use tenure::{Key, Object, OwnerReference, Uid};
use tenure_models::{Bounds, Check, Controlled, Fault, Property, Report, TICK, Value, World};

fn jobs() -> Kind {
    Kind::cluster("example.com/v1", "Job")
}

fn key() -> Key {
    Key::cluster("a")
}

fn delete(preconditions: Preconditions) -> Request {
    Request::Delete(jobs(), key(), preconditions, Propagation::Background)
}

fn one_job<M: Machine<Input = Input, Effect = Request> + Value>(machine: M) -> Controlled<M> {
    let scenario = Controlled::new(machine).watch(jobs()).within(Bounds::new());
    scenario.existing(jobs(), Document::empty(&key()))
}

/// Deletes the first Job that it sees, two ticks later.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
struct Reaper {
    checks_uid: bool,
    seen: Option<(Uid, Time)>,
}

impl Machine for Reaper {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, now: Time, input: Input, requests: &mut Vec<Request>) {
        match (input, &self.seen) {
            (Input::Applied(kind, job), None) if job.label("new").is_none() => {
                self.seen = Some((job.uid(), now));
                requests.push(Request::Requeue(kind, job.key(), now + TICK * 2));
            }
            (Input::Answered(Request::Requeue(..), _), Some((uid, since))) => {
                assert!(now.since(*since) >= TICK * 2);
                let same = self.checks_uid.then(|| Preconditions::uid(uid.clone()));
                requests.push(delete(same.unwrap_or_default()));
            }
            _ => {}
        }
    }
}

fn reap(checks_uid: bool) -> Report {
    let mut new = Document::empty(&key());
    new.metadata.labels.insert("new".into(), "yes".into());
    let gone = Property::settles("the old one goes", |world: &World<Controlled<Reaper>>| {
        (world.state.list(&jobs()).iter()).all(|job| job.label("new").is_some())
    });
    let kept = Property::always("the new one stays", |world: &World<Controlled<Reaper>>| {
        let flights = world.flights().iter();
        let mut unsent = flights.filter(|flight| flight.reply().is_none());
        let job = world.state.get(&jobs(), &key());
        job.is_none_or(|job| job.label("new").is_none())
            || !unsent.any(|flight| *flight.call() == delete(Preconditions::default()))
    });
    let scenario = one_job(Reaper {
        checks_uid,
        seen: None,
    })
    .user(delete(Preconditions::default()))
    .user(Request::Create(jobs(), new))
    .within(Bounds::new().horizon(2))
    .property(gone)
    .property(kept);
    Check::model("reaper", scenario).run()
}

#[test]
fn a_name_can_be_reused_while_a_reminder_waits() {
    assert!(reap(true).ok, "{}", reap(true));
    let story = reap(false).to_string();
    for line in [
        "remind it of Job a in 2s",
        "a user deletes Job a",
        "a user creates Job a",
    ] {
        assert!(story.contains(line), "{story}");
    }
}

/// Labels each Job without retrying, and checks the order of what it is told.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
struct Labeller(BTreeMap<Key, Uid>);

impl Machine for Labeller {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, _: Time, input: Input, requests: &mut Vec<Request>) {
        match input {
            Input::Applied(kind, job) => {
                assert_eq!(*self.0.entry(job.key()).or_insert(job.uid()), job.uid());
                if job.label("on").is_none() {
                    requests.push(Request::Get(kind, job.key()));
                }
            }
            Input::Deleted(_, key, uid) => assert_eq!(self.0.remove(&key), Some(uid)),
            Input::Answered(Request::Get(kind, key), Outcome::Object(job)) => {
                let patch = Patch::default().label("on", Some("yes"));
                requests.push(Request::Patch(
                    kind,
                    key,
                    Preconditions::unchanged(&job),
                    patch,
                ));
            }
            _ => {}
        }
    }
}

impl Visit for Labeller {}

fn labelled(scenario: Controlled<Labeller>) -> Report {
    let all_on = Property::settles("labelled", |world: &World<Controlled<Labeller>>| {
        (world.state.list(&jobs()).iter()).all(|job| job.label("on").is_some())
    });
    Check::model("labeller", scenario.property(all_on)).run()
}

#[test]
fn a_reused_name_is_deleted_before_it_is_applied_again() {
    let scenario = one_job(Labeller::default())
        .user(delete(Preconditions::default()))
        .user(Request::Create(jobs(), Document::empty(&key())));
    let report = labelled(scenario);
    assert!(report.ok, "{report}");
}

#[test]
fn a_second_replica_makes_up_for_one_failure_but_not_for_two() {
    let rejections = |count| Bounds::new().faults(count, &[Fault::Rejection]);
    let holds = |replicas, faults| {
        labelled(
            one_job(Labeller::default())
                .replicas(replicas)
                .within(rejections(faults)),
        )
        .ok
    };
    assert_eq!(
        [holds(1, 1), holds(2, 1), holds(2, 2)],
        [false, true, false]
    );
}

#[test]
fn a_scenario_that_cannot_be_set_up_names_the_cause() {
    let twice = one_job(Labeller::default()).existing(jobs(), Document::empty(&key()));
    assert_eq!(
        labelled(twice).problems,
        ["it panicked: cannot create Job a: it already exists"]
    );
    let crowd = one_job(Labeller::default()).replicas(9);
    assert_eq!(
        labelled(crowd).problems,
        ["it panicked: `replicas` must be in 1..=3"]
    );
}

fn results() -> Kind {
    Kind::cluster("example.com/v1", "Result")
}

fn result_of(owner: &Document, kind: &Kind) -> Document {
    let reference = OwnerReference::new(kind.api_version(), kind.name(), owner.name(), owner.uid());
    let mut result = Document::empty(&key());
    result.metadata.owner_references.push(reference.blocking());
    result
}

/// Gives each Job a Result, and leaves its removal to the cluster.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Reporter {
    owner_kind: Kind,
}

impl Machine for Reporter {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, _: Time, input: Input, requests: &mut Vec<Request>) {
        if let Input::Applied(_, job) = input
            && !job.is_deleting()
        {
            let result = result_of(&job, &self.owner_kind);
            requests.push(Request::Create(results(), result));
        }
    }
}

impl Visit for Reporter {}

type Reporting = World<Controlled<Reporter>>;

fn reporting(owner_kind: Kind, propagation: Propagation) -> Controlled<Reporter> {
    let delete = Request::Delete(jobs(), key(), Preconditions::default(), propagation);
    let no_leak = Property::settles("no leak", |world: &Reporting| {
        match world.state.get(&jobs(), &key()) {
            Some(job) => !job.is_deleting(),
            None => (world.state.list(&results()).iter())
                .all(|result| result.metadata.owner_references.is_empty()),
        }
    });
    (one_job(Reporter { owner_kind }).user(delete))
        .within(Bounds::new().faults(1, Fault::USUAL))
        .property(no_leak)
}

#[test]
fn the_garbage_collector_finishes_every_kind_of_deletion() {
    use Propagation::{Background, Foreground, Orphan};
    for propagation in [Background, Foreground, Orphan] {
        Check::model("collected", reporting(jobs(), propagation)).assert();
        let bare = reporting(jobs(), propagation).without_garbage_collector();
        let story = Check::model("bare", bare).run().to_string();
        assert!(story.contains("\"no leak\" is broken"), "{story}");
    }
}

#[test]
fn the_garbage_collector_takes_steps_of_its_own() {
    let never = Property::always("nothing is orphaned", |world: &Reporting| {
        let results = world.state.list(&results());
        (results.iter()).all(|result| !result.metadata.owner_references.is_empty())
    });
    let scenario = reporting(jobs(), Propagation::Orphan).property(never);
    let story = Check::model("orphans", scenario).run().to_string();
    assert!(
        story.contains("the garbage collector patches Result a"),
        "{story}"
    );
}

#[test]
fn an_owner_of_a_kind_that_the_scenario_lacks_is_not_taken_for_gone() {
    let unknown = Kind::cluster("example.com/v1", "Pipeline");
    let report = Check::model("unknown", reporting(unknown, Propagation::Background)).run();
    assert!(
        report.to_string().contains("\"no leak\" is broken"),
        "{report}"
    );
}
