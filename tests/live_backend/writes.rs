//! What writes keep, and how they fail.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::ClusterRole;
use serde_json::json;
use tenure::backend::kube::Api;
use tenure::backend::{Api as _, ErrorKind, Patch, Preconditions, Propagation};
use tenure::{Key, Object, OwnerReference, Resource};
use tenure_testbed::eventually;

use crate::fixture::{CONFIG_MAP, GADGET, Json, Space, WIDGET, cached};

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_write_through_a_narrow_type_keeps_what_it_does_not_own() {
    let space = Space::new(cached().await, WIDGET).await;
    let mut object = Json::new(&space.key("a"), json!({"spec": {"unknown": [1, 2]}}));
    object
        .metadata
        .annotations
        .insert("theirs".into(), "1".into());
    object.metadata.finalizers.push("test.dev/theirs".into());
    let object = space.api.create(&object).await.unwrap();
    let (narrow, same) = (
        space.api.clone().metadata_only(),
        Preconditions::uid(object.uid()),
    );
    for patch in [
        Patch::status(json!({"theirs": 1})),
        Patch::status(json!({"ours": 2})),
        Patch::default().annotation("ours", Some("2")),
    ] {
        narrow.patch(&object.key(), &same, &patch).await.unwrap();
    }
    let stored = space.api.get(&object.key()).await.unwrap().unwrap();
    assert_eq!(stored.body["spec"], object.body["spec"]);
    assert_eq!(stored.body["status"], json!({"theirs": 1, "ours": 2}));
    assert_eq!(
        json!(stored.metadata.annotations),
        json!({"theirs": "1", "ours": "2"})
    );
    assert_eq!(stored.finalizers(), object.finalizers());
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn no_write_for_an_old_uid_reaches_the_name_s_next_object() {
    let space = Space::new(cached().await, WIDGET).await;
    let (api, key) = (&space.api, space.key("a"));
    let old = space.create("a", json!({})).await;
    api.delete(&key, &Preconditions::default(), Propagation::Background)
        .await
        .unwrap();
    let new = space.create("a", json!({})).await;
    for stale in [
        Preconditions::uid(old.uid()),
        Preconditions::unchanged(&old),
    ] {
        for patch in [
            Patch::default(),
            Patch::default().label("a", Some("b")),
            Patch::status(json!({"a": 1})),
        ] {
            assert_eq!(
                api.patch(&key, &stale, &patch).await.unwrap_err().kind(),
                ErrorKind::Conflict
            );
        }
        let error = api
            .delete(&key, &stale, Propagation::Background)
            .await
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
    }
    assert_eq!(api.get(&key).await.unwrap(), Some(new));
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_missing_status_subresource_or_namespace_is_not_an_absent_object() {
    let client = cached().await.client().await;
    let gadgets = Api::<Resource>::discover(client.clone(), GADGET)
        .await
        .unwrap();
    let (key, status) = (Key::cluster("no-status"), Patch::status(json!({"a": 1})));
    let patch = async || {
        gadgets
            .patch(&key, &Preconditions::default(), &status)
            .await
            .unwrap_err()
    };
    assert_eq!(patch().await.kind(), ErrorKind::NotFound);
    gadgets.create(&Resource::new(&key, ())).await.unwrap();
    let error = patch().await;
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(
        error.to_string().contains("no status subresource"),
        "{error}"
    );

    let maps = Api::<Resource>::discover(client, CONFIG_MAP).await.unwrap();
    let homeless = Key::namespaced("nowhere", "nowhere");
    let error = maps
        .create(&Resource::new(&homeless, ()))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(
        error
            .to_string()
            .contains(r#"namespaces "nowhere" not found"#),
        "{error}"
    );
    let homeless = Key::namespaced("nowhere", "a");
    assert_eq!(maps.get(&homeless).await, Ok(None));
    let error = maps
        .patch(&homeless, &Preconditions::default(), &Patch::default())
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotFound, "{error}");
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn kube_s_types_keep_their_metadata_and_odd_names() {
    let cluster = cached().await;
    let (client, namespace) = (cluster.client().await, cluster.namespace().await);
    let roles = Api::<ClusterRole>::new(client.clone());
    let mut role = ClusterRole::default();
    role.metadata.name = Some("test:odd name?#+".into());
    let role = roles.create(&role).await.unwrap();
    assert_eq!(roles.get(&role.key()).await.unwrap().as_ref(), Some(&role));

    let maps = Api::<ConfigMap>::new(client).in_namespace(&namespace);
    let mut map = ConfigMap::default();
    map.metadata.generate_name = Some("made-".into());
    let map = maps.create(&map).await.unwrap();
    assert!(map.name().starts_with("made-") && map.namespace() == Some(&namespace));
    let owners = [OwnerReference::new(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        role.name(),
        role.uid(),
    )
    .blocking()];
    let patch = Patch::default().owners(&owners).label("a", Some("b"));
    let map = maps
        .patch(&map.key(), &Preconditions::unchanged(&map), &patch)
        .await
        .unwrap();
    maps.delete(
        &map.key(),
        &Preconditions::unchanged(&map),
        Propagation::Orphan,
    )
    .await
    .unwrap();
    let map = maps.get(&map.key()).await.unwrap().unwrap();
    assert_eq!((map.owners(), map.label("a")), (owners.to_vec(), Some("b")));
    assert!(map.is_deleting() && map.finalizers() == ["orphan"]);
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_write_whose_reply_is_lost_is_unknown() {
    let cluster = cached().await;
    let (space, proxy) = (Space::new(cluster, CONFIG_MAP).await, cluster.proxy());
    let client = cluster.admin().through(&proxy).client().await;
    let api = Api::<Resource>::discover(client, CONFIG_MAP).await.unwrap();
    let object = Resource::new(&space.key("a"), ());
    proxy.hold_replies();
    let lose_reply = async {
        eventually("it lands", async || {
            space.api.get(&object.key()).await.unwrap().is_some()
        })
        .await;
        proxy.cut();
    };
    let (result, ()) = tokio::join!(api.create(&object), lose_reply);
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Unknown);
}
