//! What each fault does, and how a check reports a scenario that is wrong in itself.

use tenure::Version;
use tenure::machine::{Failure, Series, Time, Visit};
use tenure_models::{
    Actor, Bounds, Check, Fault, Limits, NOW, Numbering, Property, Report, Route, Scenario, Steps,
    TICK, World,
};

const CLIENT: Actor = Actor::new(0, "the client");

/// A client sends one write as it starts, and may be given a step of its own to repeat.
#[derive(Clone)]
struct OneWrite {
    bounds: Bounds,
    properties: Vec<Property<Self>>,
    repeats: Option<fn(&mut State)>,
    clock_stops: bool,
    route: Route,
}

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
struct State {
    landed: u8,
    heard: Option<Result<(), Failure>>,
    /// The write landed when its sender had already heard something.
    landed_late: bool,
    version: Version,
    born: Option<Time>,
    hoard: Vec<u8>,
}

impl Scenario for OneWrite {
    type State = State;
    type Call = ();
    type Reply = ();
    type Step = ();

    fn bounds(&self) -> Bounds {
        self.bounds.clone()
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.properties.clone()
    }

    fn actors(&self) -> Vec<Actor> {
        vec![CLIENT]
    }

    fn initial(&self) -> Vec<State> {
        vec![State {
            version: Version::from("1"),
            born: Some(NOW),
            ..State::default()
        }]
    }

    fn start(&self, world: &mut World<Self>, actor: Actor) {
        world.send(actor, ());
    }

    fn crash(&self, world: &mut World<Self>, _: Actor) {
        world.state.heard = None;
    }

    fn steps(&self, _: &World<Self>, steps: &mut Steps<()>) {
        if self.repeats.is_some() {
            steps.fair(());
        }
    }

    fn take(&self, world: &mut World<Self>, (): ()) {
        world.say(CLIENT, |_| "does it again; and again");
        self.repeats.unwrap()(&mut world.state);
    }

    fn route(&self, (): &()) -> Route {
        self.route
    }

    fn serve(&self, world: &mut World<Self>, _: Actor, (): &(), _: u8) {
        world.mark("a write lands");
        world.state.landed += 1;
        world.state.landed_late |= world.state.heard.is_some();
    }

    fn receive(&self, world: &mut World<Self>, _: Actor, (): (), outcome: Result<(), Failure>) {
        world.state.heard = Some(outcome);
    }

    fn time_may_pass(&self, _: &World<Self>) -> bool {
        !self.clock_stops
    }

    fn describe_call(&self, (): &()) -> String {
        "write".to_owned()
    }

    fn describe_reply(&self, (): &(), (): &()) -> String {
        "done".to_owned()
    }

    fn describe(&self, world: &World<Self>) -> Vec<String> {
        vec![format!("{} landed", world.state.landed)]
    }
}

fn scenario(bounds: Bounds, property: Property<OneWrite>) -> OneWrite {
    OneWrite {
        bounds,
        properties: vec![property],
        repeats: None,
        clock_stops: false,
        route: Route::write("the server"),
    }
}

fn with(faults: &[Fault], property: Property<OneWrite>) -> OneWrite {
    scenario(Bounds::new().faults(1, faults), property)
}

fn never(happens: fn(&State) -> bool) -> Property<OneWrite> {
    Property::always("never", move |world: &World<OneWrite>| {
        !happens(&world.state)
    })
}

fn run(scenario: OneWrite) -> Report {
    Check::model("test", scenario).run_within(&Limits::default().max_states(500))
}

fn faults_that_cause(happens: fn(&State) -> bool) -> Vec<Fault> {
    let mut faults = [Fault::USUAL, &[Fault::Resend]].concat();
    assert!(run(with(&[], never(happens))).ok);
    faults.retain(|&fault| !run(with(&[fault], never(happens))).ok);
    faults
}

#[test]
fn each_fault_has_its_own_consequences() {
    use Fault::{Crash, LostReply, Rejection, Resend, Timeout};
    const UNKNOWN: Option<Result<(), Failure>> = Some(Err(Failure::Unknown));
    assert_eq!(
        faults_that_cause(|state| state.landed == 2),
        [Crash, Resend]
    );
    assert_eq!(
        faults_that_cause(|state| state.landed_late),
        [Crash, Timeout, Resend]
    );
    assert_eq!(
        faults_that_cause(|state| state.heard == UNKNOWN),
        [Timeout, LostReply]
    );
    assert_eq!(
        faults_that_cause(|state| state.heard == UNKNOWN && state.landed == 0),
        [Timeout]
    );
    assert_eq!(
        faults_that_cause(|state| state.heard == Some(Err(Failure::Rejected))),
        [Rejection]
    );
    assert_eq!(faults_that_cause(|state| state.landed == 3), []);
}

#[test]
fn a_narrowed_route_is_printed_where_it_takes_effect() {
    let assumed = |faults, narrow: fn(Route) -> Route| {
        let mut scenario = with(faults, never(|_| false));
        scenario.route = narrow(scenario.route);
        run(scenario).assumptions
    };
    assert_eq!(assumed(Fault::USUAL, |route| route), [""; 0]);
    assert_eq!(assumed(&[Fault::Crash], Route::reliable), [""; 0]);
    assert_eq!(
        assumed(Fault::USUAL, |route| route.prompt().reliable()),
        [
            "An answer from the server arrives as soon as it is given (to: write)",
            "A request to the server fails only if its sender crashes (to: write)"
        ]
    );
}

#[test]
fn every_request_ends_but_a_timed_out_write_need_not_land() {
    let heard = Property::settles("heard", |world: &World<OneWrite>| {
        world.state.heard.is_some()
    });
    assert!(run(with(Fault::USUAL, heard)).ok);
    let lands = Property::settles("lands", |world: &World<OneWrite>| world.state.landed > 0);
    let report = run(with(&[Fault::Timeout], lands));
    let expected = "\
This run breaks \"lands\".

At first:
  - 0 landed

  1. the client asks the server to write
  2. the client times out on the request
  3. the client's earlier request to write never arrives

Then nothing more has to happen, ever.

In the end:
  - 0 landed
";
    assert_eq!(report.stories[0].to_string(), expected);
}

#[test]
fn a_mark_lasts_one_step_and_adds_no_state_once_it_has_been_seen() {
    let plain = run(with(Fault::USUAL, never(|_| false)));
    let witnessed = run(with(
        Fault::USUAL,
        never(|_| false).witness_marked("a write lands"),
    ));
    assert!(
        witnessed.ok && witnessed.states <= plain.states + 2,
        "{witnessed:?}"
    );
    assert!(!run(with(&[], Property::never_marked("a write lands"))).ok);
    let quiet = |world: &World<OneWrite>| !world.marked("a write lands");
    assert!(run(with(&[], Property::settles("quiet", quiet))).ok);
}

fn bump(state: &mut State) {
    let number: u64 = state.version.to_string().parse().unwrap();
    state.version = Version::from((number + 1).to_string().as_str());
}

fn repeating(step: fn(&mut State), bounds: Bounds, property: Property<OneWrite>) -> Report {
    run(OneWrite {
        repeats: Some(step),
        ..scenario(bounds, property)
    })
}

#[test]
fn renumbering_closes_a_loop_that_would_outgrow_any_cap() {
    let report = repeating(bump, Bounds::new(), Property::settles("ends", |_| false));
    assert!(report.complete);
    assert!(report.to_string().contains("Then this repeats for ever:"));
    let diagram = report.stories[0].mermaid();
    assert!(diagram.contains("loop for ever\n    Note over P0: does it again#59; and again\n"));

    let kept = Bounds::new().numbering(Series::Version, Numbering::Keep);
    let report = repeating(bump, kept, never(|_| false));
    assert!(!report.ok && !report.complete);
    assert_eq!(
        report.problems,
        ["incomplete: it outgrew the cap of 500 states"]
    );
    assert_eq!(report.properties[0].holds, None);
}

#[test]
fn a_violation_that_renumbering_or_the_horizon_would_hide_is_no_pass() {
    let third = never(|state| state.version == Version::from("3"));
    let report = repeating(bump, Bounds::new(), third);
    assert!(report.problems[0].starts_with("renumbering or the horizon changes"));

    let old = never(|state| NOW.since(state.born.unwrap()) >= TICK * 3);
    let report = run(scenario(Bounds::new().horizon(2), old.clone()));
    assert!(report.problems[0].starts_with("renumbering or the horizon changes"));
    let report = run(scenario(Bounds::new().horizon(3), old));
    assert_eq!(report.problems, ["\"never\" is broken"]);
}

#[test]
fn a_clock_that_is_held_for_ever_is_no_pass() {
    let report = run(OneWrite {
        clock_stops: true,
        ..scenario(Bounds::new().horizon(1), never(|_| false))
    });
    assert_eq!(report.problems[0], "\"time goes on\" is broken");
}

#[test]
fn a_witness_that_is_not_reached_is_no_pass() {
    let report = run(with(
        &[],
        never(|_| false).witness("the impossible", |_| false),
    ));
    assert_eq!(
        report.problems,
        ["no run reaches the witness \"the impossible\""]
    );
}

#[test]
fn a_panic_is_reported_with_the_run_that_leads_to_it() {
    let step = |state: &mut State| assert!(state.landed == 0, "it landed");
    let report = repeating(step, Bounds::new(), never(|_| false));
    assert_eq!(report.problems, ["a step panics: it landed"]);
    assert!(
        report.stories[0]
            .to_string()
            .contains("2. the server answers: done")
    );
}

#[test]
fn an_incident_must_break_its_own_property_and_its_controls_must_not() {
    let twice = |faults: &[Fault]| with(faults, never(|state| state.landed == 2));
    let incident = |faults, breaks| Check::incident("test", twice(faults), breaks);
    let problems = |check: Check| check.run().problems;
    let crash: &[Fault] = &[Fault::Crash];
    incident(crash, "never")
        .control("no crash", twice(&[]))
        .assert();
    assert_eq!(
        problems(incident(&[], "never")),
        ["\"never\" holds, but was expected to break"]
    );
    assert_eq!(
        problems(incident(crash, "typo")),
        ["it has no property named \"typo\""]
    );
    assert_eq!(
        problems(incident(crash, "never").control("no crash", twice(&[Fault::Resend]))),
        ["control \"no crash\": \"never\" is broken"]
    );
}

#[test]
fn a_state_that_keeps_growing_ends_the_search_as_incomplete() {
    let report = run(OneWrite {
        repeats: Some(|state| state.hoard.extend([0; 100])),
        ..with(&[], never(|_| false))
    });
    assert!(!report.complete);
    assert!(report.to_string().contains("has no bound"), "{report}");
}
