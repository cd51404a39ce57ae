//! Check a controller of your own, and then run it. Each Site needs a ConfigMap of its name.
//!
//! `cargo run -p tenure-models --example tutorial`

use std::time::Duration;

use tenure::backend::{Kind, Preconditions, Propagation, memory};
use tenure::controller::{Controller, Document, Input, Outcome, Request};
use tenure::machine::{Machine, Time, Visit};
use tenure::{Key, Object};
use tenure_models::{Bounds, Check, Controlled, Fault, Property, World};

fn sites() -> Kind {
    Kind::namespaced("example.com/v1", "Site")
}

fn configs() -> Kind {
    Kind::namespaced("v1", "ConfigMap")
}

fn delete(kind: Kind, key: Key) -> Request {
    Request::Delete(kind, key, Preconditions::default(), Propagation::Background)
}

/// The obvious controller: it reacts to each event, and retries what fails.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Naive;

impl Machine for Naive {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, _: Time, input: Input, requests: &mut Vec<Request>) {
        requests.extend(match input {
            Input::Applied(kind, site) if kind == sites() => {
                Some(Request::Create(configs(), Document::empty(&site.key())))
            }
            Input::Deleted(kind, key, _) if kind == sites() => Some(delete(configs(), key)),
            Input::Answered(request, Outcome::Failed(_)) => Some(request),
            _ => None,
        });
    }
}

// The checker tells how it leaks (tutorial.txt has the whole story):
//   1. the controller sees Site web/shop, and asks the API server to create ConfigMap web/shop
//   2. the API server answers: done
//   3. a user deletes Site web/shop
//   4. the controller crashes, and starts again
// Then nothing more has to happen, ever. A delete that overtakes the create would leak too.

/// The fix: whenever a ConfigMap turns up, however late, ask the server whether its Site exists.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Careful;

impl Machine for Careful {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, now: Time, input: Input, requests: &mut Vec<Request>) {
        match input {
            Input::Applied(kind, config) if kind == configs() => {
                requests.push(Request::Get(sites(), config.key()));
            }
            Input::Answered(Request::Get(_, key), Outcome::NotFound) => {
                requests.push(delete(configs(), key));
            }
            other => Naive.handle(now, other, requests),
        }
    }
}

// Neither machine holds a version or a time for the checker to renumber.
impl Visit for Naive {}
impl Visit for Careful {}

/// One Site, which a user may delete at any moment. Its name is never used again.
fn check<M>(name: &str, machine: M) -> Check
where
    M: Machine<Input = Input, Effect = Request> + tenure_models::Value,
{
    let shop = Key::namespaced("web", "shop");
    let count = |world: &World<Controlled<M>>, kind| world.state.list(&kind).len();
    let kept = Property::always("in use means kept", move |world| {
        count(world, sites()) == 0
            || !matches!(world.state.just_written(), Some(Request::Delete(..)))
    });
    let no_leak = Property::settles("no leak", move |world| {
        count(world, configs()) == count(world, sites())
    });
    let scenario = Controlled::new(machine)
        .watch(sites())
        .watch(configs())
        .existing(sites(), Document::empty(&shop))
        .user(delete(sites(), shop))
        .within(Bounds::new().faults(2, &[Fault::Crash, Fault::Timeout]))
        .property(kept.witness("a ConfigMap exists", move |world| {
            count(world, configs()) > 0
        }))
        .property(no_leak.stating("In the end, just the Sites have ConfigMaps"));
    Check::model(name, scenario)
}

/// The very machine that was checked. On a real cluster, pass `backend::kube::Api`s.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn run(machine: Careful) -> Result<(), Box<dyn std::error::Error>> {
    let cluster = memory::Cluster::new();
    let (site_api, config_api) = (cluster.api(&sites()), cluster.api(&configs()));
    config_api
        .direct()
        .create(&Document::empty(&Key::namespaced("web", "leaked")))?;
    site_api
        .direct()
        .create(&Document::empty(&Key::namespaced("web", "shop")))?;

    let controller = Controller::builder(machine)
        .watch(sites(), site_api)
        .watch(configs(), config_api.clone())
        .start()?;
    tokio::time::sleep(Duration::from_secs(1)).await;
    controller.shutdown().await;

    let names: Vec<_> = config_api
        .direct()
        .list()?
        .iter()
        .map(Object::key)
        .collect();
    println!("ConfigMaps on the memory backend: {names:?}");
    assert_eq!(names, [Key::namespaced("web", "shop")]);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let naive = check("naive", Naive).run();
    println!("{naive}");
    assert_eq!(naive.to_string(), include_str!("tutorial.txt"));

    // In a test, this is all: a failure panics with its story.
    check("careful", Careful).assert();
    run(Careful)
}

#[test]
fn the_tutorial_runs() -> Result<(), Box<dyn std::error::Error>> {
    main()
}
