//! What the collector sends to the server.

use std::sync::{Arc, Mutex};

use http::{Method, Request};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::PropagationPolicy::{Foreground, Orphan};
use kube::client::Body;
use tenure::Key;
use tenure::backend::Api as _;
use tenure::owners::{Adoption, Collector, adopt};
use tenure_testbed::eventually;
use tokio::sync::Semaphore;

use crate::scene::{MAP, SECRET, Scene};

/// The URI and `Accept` of each read, and the status of its reply.
type Reads = Arc<Mutex<Vec<(String, String, u16)>>>;

fn recorded(scene: &Scene) -> (Collector, Reads) {
    let reads = Reads::default();
    let (client, log) = (scene.client.clone(), reads.clone());
    let service = tower::service_fn(move |request: Request<Body>| {
        let accept = format!("{:?}", request.headers().get("accept"));
        let (uri, is_read) = (request.uri().to_string(), request.method() == Method::GET);
        let (client, log) = (client.clone(), log.clone());
        async move {
            let response = client.send(request).await?;
            let read = (uri, accept, response.status().as_u16());
            log.lock().unwrap().extend(is_read.then_some(read));
            Ok::<_, kube::Error>(response)
        }
    });
    let collector = Collector::start(Client::new(service, "default")).unwrap();
    (collector, reads)
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_foreground_deletion_takes_one_census_in_which_discovery_is_only_confirmed() {
    let scene = Scene::new().await;
    let owner = scene.add(MAP, "owner", &[]).await;
    let dependent = scene.add(MAP, "dependent", &[owner.blocking()]).await;
    let (collector, reads) = recorded(&scene);
    scene.see_garbage_go().await;
    reads.lock().unwrap().clear();
    owner.delete(Foreground).await;
    owner.goes().await;
    collector.shutdown().await;
    assert!(!dependent.exists().await);

    let reads = reads.lock().unwrap();
    let statuses = |path: &str| {
        let asked = reads
            .iter()
            .filter(|it| it.0.split('?').next() == Some(path));
        Vec::from_iter(asked.map(|it| it.2))
    };
    let secrets = format!("/api/v1/namespaces/{}/secrets", scene.home);
    assert_eq!(statuses(&secrets), [200]);
    assert_eq!(statuses("/api").first(), Some(&304));
    assert_eq!(statuses("/apis/apps/v1"), [0; 0]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_child_is_adopted_but_not_adopted_back() {
    let scene = Scene::new().await;
    let (owner, child) = (
        scene.add(MAP, "owner", &[]).await,
        scene.add(MAP, "child", &[]).await,
    );
    let maps = tenure::backend::kube::Api::<ConfigMap>::new(scene.client.clone());
    let read = async |name: &str| {
        let found = maps.get(&Key::namespaced(&scene.home, name)).await;
        found.unwrap().unwrap()
    };
    let (stale, free) = (read(&owner.name).await, read(&child.name).await);
    let adopted = adopt(&maps, &stale, &maps, &free).await.unwrap();
    assert_eq!(adopted, Adoption::Adopted(read(&child.name).await));
    let mut reference = owner.blocking();
    reference.controller = Some(true);
    assert_eq!(child.owners().await, [reference]);

    let _collector = Collector::start(scene.client.clone()).unwrap();
    owner.delete(Orphan).await;
    owner.goes().await;
    let again = adopt(&maps, &stale, &maps, &read(&child.name).await).await;
    assert_eq!(again.unwrap(), Adoption::OwnerGone);
    assert_eq!(child.owners().await, []);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn every_read_of_objects_asks_for_metadata_alone() {
    let scene = Scene::new().await;
    let (collector, reads) = recorded(&scene);
    scene.see_garbage_go().await;
    let owner = scene.add(MAP, "owner", &[]).await;
    owner.delete(Orphan).await;
    owner.goes().await;
    collector.shutdown().await;

    let mut reads = reads.lock().unwrap().clone();
    reads.retain(|(uri, ..)| uri != "/api" && uri != "/apis");
    for part in ["watch=", "limit=", "/configmaps/nobody"] {
        assert!(
            reads.iter().any(|(uri, ..)| uri.contains(part)),
            "no {part}"
        );
    }
    for (uri, accept, _) in reads {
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
