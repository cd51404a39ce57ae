//! What is stored. Every later release must read these fixtures, so none may change.

use serde_json::{Value, json};
use tenure::backend::Kind;
use tenure::backend::memory::Cluster;
use tenure::heartbeat::{self, Config, Holder};
use tenure::machine::Time;
use tenure::{Clock, Key, Object, Resource};
use tokio::time::sleep;

use crate::fixture::*;

const MARKED: &str = include_str!("../fixtures/heartbeat/marked-object.json");
const OWNED: &str = include_str!("../fixtures/heartbeat/reference.json");
const UNOWNED: &str = include_str!("../fixtures/heartbeat/reference-without-owner.json");
const LONG: &str = include_str!("../fixtures/heartbeat/reference-of-long-name.json");
const NONCE: &str = "tenure.dev/nonce";

fn parse(fixture: &str) -> Json {
    serde_json::from_str(fixture).unwrap()
}

fn without_server_fields(object: &Json) -> Value {
    let mut document = json!(object);
    let metadata = document["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| !["uid", "resourceVersion"].contains(&field.as_str()));
    document
}

fn at(cluster: &Cluster, time: Time) -> Link {
    Link::over(cluster.connect().with_clock(Clock::starting_at(time)))
}

/// The holder that wrote a reference, with the key that it names.
fn author(link: &Link, reference: &Json) -> (Holder<Resource>, Key) {
    let target = heartbeat::target(reference).unwrap();
    let kind = match target.namespace() {
        Some(_) => Kind::namespaced("example.com/v1", "Quota"),
        None => pool_kind(),
    };
    let name = match reference.label(heartbeat::HOLDER_LABEL) {
        Some("worker-0") => "worker-0".to_owned(),
        _ => format!("worker-{}", "0123456789".repeat(7)),
    };
    let (me, objects) = (Key::namespaced("default", &name), link.cluster.api(&kind));
    let mut holder = Holder::builder(me, objects, blank, link.leases.clone(), blank);
    for owner in reference.owners() {
        holder = holder.owner(owner);
    }
    (holder.start().unwrap(), target)
}

#[tokio::test(start_paused = true)]
async fn a_mark_is_written_as_the_fixture_has_it() {
    let (cluster, mut pool) = (Link::new().cluster, parse(MARKED));
    let pools = cluster.api::<Json>(&pool_kind()).direct();
    let time = pool.metadata.annotations.remove(MARK).unwrap();
    pools.create(&pool).unwrap();
    let collector = at(&cluster, time.parse().unwrap()).collector(Config::default());
    collector.round().await.unwrap();
    let stored = without_server_fields(&pools.list().unwrap()[0]);
    assert_eq!(stored, json!(parse(MARKED)));
}

#[tokio::test(start_paused = true)]
async fn a_stored_mark_is_read_to_the_nanosecond_in_any_zone() {
    for other_form in [None, Some("2024-03-01T12:00:00.123456789+02:00")] {
        let (link, pool) = (Link::new(), parse(MARKED));
        let due = pool.annotation(MARK).unwrap().parse::<Time>().unwrap() + TIMEOUT;
        (link.cluster.api(&pool_kind()).direct().create(&pool)).unwrap();
        other_form.inspect(|mark| link.set_mark(&pool.key(), mark));
        for (nanos, outcome) in [(0, "mark-too-young"), (1, "deleted")] {
            let now = due + std::time::Duration::from_nanos(nanos);
            let collector = at(&link.cluster, now).collector(Config::default());
            let report = collector.round().await.unwrap();
            assert_eq!(report.entries()[0].outcome.to_string(), outcome);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_reference_is_written_as_the_fixture_has_it() {
    for fixture in [OWNED, UNOWNED, LONG].map(parse) {
        let link = Link::new();
        let (holder, target) = author(&link, &fixture);
        let _guard = holder.acquire(target).await.unwrap();
        let leases = link.cluster.api::<Json>(&lease_kind()).direct();
        let mut stored = leases.list().unwrap().remove(0);
        let nonce = stored.metadata.annotations.get_mut(NONCE).unwrap();
        assert_eq!(nonce.len(), 16);
        fixture.annotation(NONCE).unwrap().clone_into(nonce);
        assert_eq!(without_server_fields(&stored), json!(fixture));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stored_reference_names_its_object_and_is_known_to_its_holder() {
    for (fixture, target) in [
        (parse(OWNED), key("blue")),
        (parse(UNOWNED), Key::namespaced("east", "blue")),
        (parse(LONG), Key::namespaced("east", "blue")),
    ] {
        let link = Link::new();
        (link.cluster.api(&lease_kind()).direct().create(&fixture)).unwrap();
        assert_eq!(link.targets(), [target]);
        let _holder = author(&link, &fixture);
        sleep(SECOND).await;
        link.assert_empty();
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_keeps_the_fields_of_its_templates_and_of_what_it_unmarks() {
    let link = Link::new();
    let pools = link.cluster.api::<Json>(&pool_kind());
    let leases = link.cluster.api::<Json>(&lease_kind());
    pools.direct().create(&parse(MARKED)).unwrap();
    let template = |key: &Key| {
        let mut object = Json::new(&Key::cluster("ignored"), json!({"spec": key.name()}));
        object.metadata.labels.insert("app".into(), "shop".into());
        object
    };
    let me = Key::namespaced("default", "a");
    let holder = Holder::builder(me, pools.clone(), template, leases.clone(), template);
    let holder = holder.start().unwrap();

    let red = holder.acquire(key("red")).await.unwrap();
    for made in [&**red.object(), &leases.direct().list().unwrap()[0]] {
        assert_eq!(made.body["spec"], "red");
        assert_eq!(made.label("app"), Some("shop"));
    }

    let _blue = holder.acquire(key("blue")).await.unwrap();
    let mut unmarked = parse(MARKED);
    unmarked.metadata.annotations.remove(MARK);
    let stored = pools.direct().get(&key("blue")).unwrap().unwrap();
    assert_eq!(without_server_fields(&stored), json!(unmarked));
}
