//! What the collector sends to the server.

use std::sync::{Arc, Mutex};

use http::{Method, Request};
use kube::Client;
use kube::api::PropagationPolicy::Orphan;
use kube::client::Body;
use tenure::owners::Collector;
use tenure_testbed::eventually;
use tokio::sync::Semaphore;

use crate::scene::{MAP, SECRET, Scene};

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn every_read_of_objects_asks_for_metadata_alone() {
    let scene = Scene::new().await;
    let reads = Arc::new(Mutex::new(Vec::new()));
    let (client, log) = (scene.client.clone(), reads.clone());
    let recorded = tower::service_fn(move |request: Request<Body>| {
        if request.method() == Method::GET {
            let accept = format!("{:?}", request.headers().get("accept"));
            (log.lock().unwrap()).push((request.uri().to_string(), accept));
        }
        let client = client.clone();
        async move { client.send(request).await }
    });
    let collector = Collector::start(Client::new(recorded, "default")).unwrap();
    scene.see_garbage_go().await;
    let owner = scene.add(MAP, "owner", &[]).await;
    owner.delete(Orphan).await;
    owner.goes().await;
    collector.shutdown().await;

    let mut reads = reads.lock().unwrap().clone();
    // Discovery's paths end at the version.
    reads
        .retain(|(uri, _)| uri.matches('/').count() > if uri.starts_with("/apis") { 3 } else { 2 });
    for part in ["watch=", "limit=", "/configmaps/nobody"] {
        assert!(reads.iter().any(|(uri, _)| uri.contains(part)), "no {part}");
    }
    for (uri, accept) in reads {
        assert!(
            accept.contains("as=PartialObjectMetadata"),
            "{uri}: {accept}"
        );
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_delete_that_arrives_after_an_adoption_is_refused() {
    let scene = Scene::new().await;
    let adopter = scene.add(MAP, "adopter", &[]).await;
    let gone = MAP.nobody();
    let dependent = scene
        .add(SECRET, "dependent", std::slice::from_ref(&gone))
        .await;
    let (decided, adopted) = (Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let shared = (scene.client.clone(), decided.clone(), adopted.clone());
    let name = dependent.name.clone();
    let held_up = tower::service_fn(move |request: Request<Body>| {
        let (client, decided, adopted) = shared.clone();
        let is_held = request.method() == Method::DELETE && request.uri().path().ends_with(&name);
        async move {
            if is_held {
                decided.add_permits(1);
                _ = adopted.acquire().await;
            }
            client.send(request).await
        }
    });
    let collector = Collector::start(Client::new(held_up, "default")).unwrap();
    eventually("the delete is sent", async || {
        decided.available_permits() > 0
    })
    .await;
    dependent.set_owners(&[gone, adopter.loose()]).await;
    adopted.add_permits(1);
    let stripped = async || dependent.owners().await == [adopter.loose()];
    eventually("the dependent is kept, and stripped", stripped).await;
    collector.shutdown().await;
}
