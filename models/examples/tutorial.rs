//! Check a controller of your own, and then run it. Each Site needs a ConfigMap of its name.

use std::collections::BTreeSet;

use tenure::backend::{Kind, Preconditions, Propagation, memory};
use tenure::controller::{Controller, Document, Input, Outcome, Request};
use tenure::machine::{Machine, Time, Visit};
use tenure::{Key, Object};
use tenure_models::{Bounds, Check, Controlled, Fault, Property, Value, World};

fn sites() -> Kind {
    Kind::namespaced("example.com/v1", "Site")
}

fn configs() -> Kind {
    Kind::namespaced("v1", "ConfigMap")
}

fn empty(name: &str) -> Document {
    Document::empty(&Key::namespaced("web", name))
}

fn delete(kind: Kind, key: Key) -> Request {
    Request::Delete(kind, key, Preconditions::default(), Propagation::Background)
}

/// The obvious controller: it reacts to each event, and retries what fails.
#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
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

// The checker tells how it leaks (tutorial.txt has the whole story): it creates the ConfigMap,
// a user deletes the Site, it crashes and starts again, and nothing more has to happen, ever.

/// The fix: judge each ConfigMap that turns up, however late, once the Sites are known.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Visit)]
struct Careful {
    sites: BTreeSet<Key>,
    unjudged: BTreeSet<Key>,
    synced: bool,
}

impl Machine for Careful {
    type Input = Input;
    type Effect = Request;

    fn handle(&mut self, now: Time, input: Input, requests: &mut Vec<Request>) {
        match &input {
            Input::Applied(kind, site) if *kind == sites() => _ = self.sites.insert(site.key()),
            Input::Applied(_, config) => _ = self.unjudged.insert(config.key()),
            Input::Deleted(kind, key, _) if *kind == sites() => _ = self.sites.remove(key),
            Input::Synced(kind) => self.synced |= *kind == sites(),
            _ => {}
        }
        let judged = self.unjudged.extract_if(.., |_| self.synced);
        let orphans = judged.filter(|key| !self.sites.contains(key));
        requests.extend(orphans.map(|key| delete(configs(), key)));
        Naive.handle(now, input, requests);
    }
}

/// One replica and one Site, which a user may delete. Its name is never used again.
fn check<M: Machine<Input = Input, Effect = Request> + Value>(name: &str, machine: M) -> Check {
    let count = |world: &World<Controlled<M>>, kind| world.state.list(&kind).len();
    let kept = Property::always("in use means kept", move |world: &World<Controlled<M>>| {
        let deleted = matches!(world.state.just_written(), Some(Request::Delete(..)));
        !deleted || count(world, sites()) == 0
    });
    let no_leak = Property::settles("no leak", move |world| {
        count(world, configs()) == count(world, sites())
    });
    let scenario = Controlled::new(machine)
        .watch(sites())
        .watch(configs())
        .existing(sites(), empty("shop"))
        .user(delete(sites(), empty("shop").key()))
        .within(Bounds::new().faults(1, &[Fault::Crash, Fault::Timeout]))
        .property(kept.witness("one is made", move |world| count(world, configs()) > 0))
        .property(no_leak.stating("In the end, just the Sites have ConfigMaps"));
    Check::model(name, scenario)
}

/// The very machine that was checked. On a real cluster, pass `backend::kube::Api`s.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn run(machine: Careful) -> Result<(), Box<dyn std::error::Error>> {
    let cluster = memory::Cluster::new();
    let (site_api, config_api) = (cluster.api(&sites()), cluster.api(&configs()));
    config_api.direct().create(&empty("leaked"))?;
    site_api.direct().create(&empty("shop"))?;
    let _controller = Controller::builder(machine)
        .watch(sites(), site_api)
        .watch(configs(), config_api.clone())
        .start()?;
    tokio::time::sleep(tenure_models::TICK).await;
    let left = config_api.direct().list()?;
    assert_eq!(Vec::from_iter(left.iter().map(Object::name)), ["shop"]);
    Ok(())
}

#[cfg_attr(test, test)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let naive = check("naive", Naive).run();
    println!("{naive}");
    assert_eq!(naive.to_string(), include_str!("tutorial.txt"));
    // In a test, this is all: a failure panics with its story.
    check("careful", Careful::default()).assert();
    run(Careful::default())
}
