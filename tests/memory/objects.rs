//! Storing, patching, selecting and deleting.

use std::sync::mpsc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure::backend::{
    Api as _, ContinueToken, ErrorKind, Kind, ListRequest, Patch, Preconditions, Propagation,
    Source,
};
use tenure::{Key, Object, Resource, Uid, Version};

use crate::fixture::{HOUR, Json, cause, key, kind, names, next, setup, watch, widget};

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Size {
    size: u8,
}

#[tokio::test]
async fn views_share_objects_and_one_that_does_not_fit_is_undecodable() {
    let (cluster, api) = setup();
    let typed = cluster.api::<Resource<Size>>(&kind());
    typed
        .create(&Resource::new(&key("good"), Size { size: 1 }))
        .await
        .unwrap();
    let bad = api.direct().create(&widget("bad")).unwrap();

    let patch = Patch::default().label("a", Some("b"));
    cluster
        .api::<Resource>(&kind())
        .direct()
        .patch(&key("good"), &patch)
        .unwrap();
    let page = typed.list(ListRequest::new(0, None)).await.unwrap();
    let [Err(listed), Ok(good)] = &page.items[..] else {
        panic!("{page:?}");
    };
    assert_eq!((good.body.size, good.label("a")), (1, Some("b")));
    assert_eq!(
        (&listed.key, &listed.uid, &listed.version),
        (&bad.key(), &bad.uid(), &bad.version())
    );
    assert_eq!(
        cause(typed.get(&key("bad")).await),
        Some(ErrorKind::Undecodable)
    );
    assert_eq!(cause(typed.direct().list()), Some(ErrorKind::Undecodable));
}

#[cfg(feature = "kube")]
#[test]
fn kubernetes_types_work_too() {
    use k8s_openapi::api::core::v1::ConfigMap;

    let api = setup()
        .0
        .api::<ConfigMap>(&Kind::namespaced("v1", "ConfigMap"));
    let mut map = ConfigMap::default();
    map.metadata.generate_name = Some("made-".into());
    let direct = api.in_namespace("shop").direct();
    let [one, two] = [(); 2].map(|()| direct.create(&map).unwrap());
    assert!(one.name().starts_with("made-") && one.name() != two.name());
    assert_eq!(one.namespace(), Some("shop"));
    assert!(one.metadata.creation_timestamp.is_some());
    assert_eq!(direct.get(&one.key()), Ok(Some(one)));
}

#[test]
fn no_uid_is_given_twice_across_kinds() {
    let (cluster, api) = setup();
    let other = cluster.api::<Json>(&Kind::namespaced("test.dev/v1", "Other"));
    let mut claimant = widget("a");
    claimant.metadata.uid = api.direct().create(&widget("a")).unwrap().uid();
    assert_ne!(
        other.direct().create(&claimant).unwrap().uid(),
        claimant.uid()
    );
}

#[cfg(feature = "kube")]
#[test]
fn the_generation_counts_changes_outside_metadata_and_a_separate_status() {
    use kube::api::DynamicObject;

    let cluster = setup().0;
    cluster.separate_status(&kind());
    let direct = cluster.api::<DynamicObject>(&kind()).direct();
    let state = |it: DynamicObject| json!([it.metadata.generation, it.data["status"]]);
    let patched = |patch| state(direct.patch(&key("a"), &patch).unwrap());

    let metadata = json!({"name": "a", "namespace": "default"});
    let object = json!({"metadata": metadata, "spec": 1, "status": "sent"});
    let object = serde_json::from_value(object).unwrap();
    assert_eq!(state(direct.create(&object).unwrap()), json!([1, null]));
    assert_eq!(patched(Patch::status("ready".into())), json!([1, "ready"]));
    let hold = json!({"metadata": {"finalizers": ["test.dev/x"]}, "status": "sent"});
    assert_eq!(patched(Patch::merge(hold)), json!([1, "ready"]));
    assert_eq!(
        patched(Patch::merge(json!({"spec": 2}))),
        json!([2, "ready"])
    );
    direct.delete(&key("a"), Propagation::Background).unwrap();
    assert_eq!(patched(Patch::default()), json!([3, "ready"]));
}

#[test]
fn a_merge_patch_follows_its_rfc_and_a_status_patch_changes_status_alone() {
    let direct = setup().1.direct();
    let spec = json!({"keep": 1, "drop": 2, "list": [1, 2], "scalar": 3});
    direct
        .create(&Json::new(&key("a"), json!({"spec": spec})))
        .unwrap();
    let change = json!({"drop": null, "list": [3], "scalar": {"new": 1, "absent": null}});
    direct
        .patch(&key("a"), &Patch::merge(json!({"spec": change})))
        .unwrap();
    let status = Patch::status(json!({"ready": true})).label("ignored", Some("yes"));
    let object = direct.patch(&key("a"), &status).unwrap();
    assert_eq!(
        object.body["spec"],
        json!({"keep": 1, "list": [3], "scalar": {"new": 1}})
    );
    assert_eq!(object.body["status"], json!({"ready": true}));
    assert_eq!(object.label("ignored"), None);
}

#[test]
fn a_patch_that_changes_nothing_keeps_the_version() {
    let direct = setup().1.direct();
    let object = direct.create(&widget("a")).unwrap();
    for patch in [
        Patch::default(),
        Patch::default()
            .finalizers(&[])
            .owners(&[])
            .annotation("absent", None),
        Patch::merge(
            json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z", "uid": null}}),
        ),
    ] {
        assert_eq!(direct.patch(&key("a"), &patch).as_ref(), Ok(&object));
    }
}

#[tokio::test]
async fn bad_input_is_invalid_and_changes_nothing() {
    let (_, api) = setup();
    let object = api.direct().create(&widget("a")).unwrap();
    for document in [
        json!(null),
        json!([1]),
        json!({"metadata": 1}),
        json!({"metadata": null}),
        json!({"kind": "Other"}),
        json!({"metadata": {"name": "b"}}),
        json!({"metadata": {"namespace": null}}),
        json!({"metadata": {"finalizers": "one"}}),
        json!({"metadata": {"labels": {"a": 1}}}),
        json!({"metadata": {"labels": {"a": "two words"}}}),
        json!({"metadata": {"annotations": {"a/b/c": ""}}}),
    ] {
        let result = api
            .direct()
            .patch(&key("a"), &Patch::merge(document.clone()));
        assert_eq!(cause(result), Some(ErrorKind::Invalid), "{document}");
    }
    for key in [
        Key::cluster("a"),
        key(""),
        key("a/b"),
        key(".."),
        Key::namespaced("a%", "a"),
    ] {
        assert_eq!(
            cause(api.get(&key).await),
            Some(ErrorKind::Invalid),
            "{key}"
        );
        let result = api.create(&Json::new(&key, json!({}))).await;
        assert_eq!(cause(result), Some(ErrorKind::Invalid), "{key}");
    }
    for empty in [
        Preconditions::uid(Uid::default()),
        Preconditions::new(object.uid(), Version::default()),
    ] {
        let result = api.delete(&key("a"), &empty, Propagation::Background).await;
        assert_eq!(cause(result), Some(ErrorKind::Invalid));
    }
    let request = ListRequest::new(1, Some(ContinueToken::new("made up")));
    assert_eq!(cause(api.list(request).await), Some(ErrorKind::Invalid));
    assert_eq!(cause(api.create(&object).await), Some(ErrorKind::Invalid));
    assert_eq!(api.direct().list().unwrap(), [object]);
}

#[test]
fn selectors_choose_by_namespace_and_label() {
    let (_, api) = setup();
    for (namespace, name, tier) in [
        ("a", "web", Some("web")),
        ("b", "db", Some("db")),
        ("b", "none", None),
        ("c", "blank", Some("")),
    ] {
        let mut object = Json::new(&Key::namespaced(namespace, name), json!({}));
        object
            .metadata
            .labels
            .extend(tier.map(|tier| ("x.dev/tier".into(), tier.into())));
        api.direct().create(&object).unwrap();
    }
    assert_eq!(names(&api.clone().in_namespace("b")), ["db", "none"]);
    for (selector, expected) in [
        (" ", "web db none blank"),
        ("x.dev/tier", "web db blank"),
        ("!x.dev/tier", "none"),
        ("x.dev/tier=", "blank"),
        ("x.dev/tier == web", "web"),
        ("x.dev/tier!=web", "db none blank"),
        ("x.dev/tier in (web, db),x.dev/tier!=db", "web"),
        ("x.dev/tier notin (web,db)", "none blank"),
    ] {
        assert_eq!(
            names(&api.clone().with_labels(selector)).join(" "),
            expected,
            "{selector}"
        );
    }
    for selector in [
        "a,", "=b", "a in b", "a in (b", "a is (b)", "a=b=c", "!a=b", "a>1",
    ] {
        let result = api.clone().with_labels(selector).direct().list();
        assert_eq!(cause(result), Some(ErrorKind::Invalid), "{selector}");
    }
}

#[tokio::test(start_paused = true)]
async fn finalizers_hold_an_object_and_its_first_deletion_time() {
    let (cluster, api) = setup();
    let direct = api.direct();
    direct.create(&widget("a")).unwrap();
    let start = cluster.clock().now();
    tokio::time::sleep(HOUR).await;
    direct.delete(&key("a"), Propagation::Foreground).unwrap();
    tokio::time::sleep(HOUR).await;
    direct.delete(&key("a"), Propagation::Orphan).unwrap();
    let object = direct.get(&key("a")).unwrap().unwrap();
    assert_eq!(object.finalizers(), ["orphan"]);
    assert_eq!(object.metadata.deletion_timestamp, Some(start + HOUR));

    let finalizers =
        |names: &[String]| direct.patch(&key("a"), &Patch::default().finalizers(names));
    assert_eq!(
        cause(finalizers(&["test.dev/late".into()])),
        Some(ErrorKind::Invalid)
    );
    finalizers(&[]).unwrap();
    assert_eq!(direct.get(&key("a")), Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_removed_kind_is_not_served_until_it_is_added_again() {
    let (cluster, api) = setup();
    let old = api.direct().create(&widget("a")).unwrap();
    let mut events = watch(&api).await;
    assert_eq!(cluster.kinds(), [kind()]);
    cluster.remove_kind(&kind());
    assert_eq!(next(&mut events).await, "deleted a");
    assert_eq!(next(&mut events).await, "NotServed");

    let (direct, not_served) = (
        cluster.api::<Json>(&kind()).direct(),
        Some(ErrorKind::NotServed),
    );
    assert_eq!(cluster.kinds(), []);
    assert_eq!(cause(direct.get(&key("a"))), not_served);
    assert_eq!(cause(direct.list()), not_served);
    assert_eq!(cause(direct.create(&widget("a"))), not_served);
    assert_eq!(
        cause(direct.patch(&key("a"), &Patch::default())),
        not_served
    );
    assert_eq!(
        cause(direct.delete(&key("a"), Propagation::Background)),
        not_served
    );

    cluster.add_kind(&kind());
    let new = api.direct().create(&widget("a")).unwrap();
    assert!(new.version() > old.version() && new.uid() != old.uid());
}

#[test]
fn an_observer_sees_each_change_in_order_and_may_read() {
    let (cluster, api) = setup();
    let other = cluster
        .connect()
        .api::<Json>(&Kind::namespaced("v1", "Other"));
    let ((record, recorded), widgets) = (mpsc::channel(), api.clone());
    cluster.on_change(move |change| {
        let (before, after) = (change.before::<Json>(), change.after::<Json>());
        let states = (before.is_some(), after.is_some());
        let text = format!(
            "{} {} {states:?} {:?}",
            change.kind().name(),
            change.key(),
            names(&widgets)
        );
        record.send(text).unwrap();
    });
    api.direct().create(&widget("a")).unwrap();
    api.direct().patch(&key("a"), &Patch::default()).unwrap();
    other.direct().create(&widget("b")).unwrap();
    api.direct()
        .delete(&key("a"), Propagation::Background)
        .unwrap();
    assert_eq!(
        recorded.try_iter().collect::<Vec<_>>(),
        [
            r#"Widget default/a (false, true) ["a"]"#,
            r#"Other default/b (false, true) ["a"]"#,
            r#"Widget default/a (true, false) []"#,
        ]
    );
}
