//! What the server cannot do, it says by name. Bad input never makes it panic.

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::{Value, json};
use tenure_models::apiserver::ApiServer;

use crate::fixture::{code, start};

#[tokio::test]
async fn what_is_not_served_is_named() {
    let (server, ..) = start();
    let pods = Api::<Pod>::default_namespaced(server.client());
    for _ in 0..2 {
        assert_eq!(code(pods.logs("web", &Default::default()).await), 501);
    }
    let review = http::Request::post("/apis/authentication.k8s.io/v1/tokenreviews");
    let client = server.client();
    let answer = client.request_text(review.body(b"{}".to_vec()).unwrap());
    assert_eq!(code(answer.await), 501);
    assert_eq!(
        server.unsupported(),
        [
            "GET pods default/web/log is not supported: the subresource log is not served",
            "POST tokenreviews is not supported: a real server computes its answers for this kind",
        ]
    );
}

#[tokio::test]
async fn adding_names_the_cause_of_a_failure() {
    let (server, ..) = start();
    let gadget = json!({"apiVersion": "example.com/v1", "kind": "Gadget"});
    let widget = json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "a"},
        "spec": {"size": -1},
    });
    for (result, cause) in [
        (server.add(&gadget), "add its CRD first"),
        (server.add(&widget), "spec.size"),
        (server.add_yaml("a: ["), "not YAML"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

/// Replaces one part of a value by something of any type.
fn spoil(value: &mut Value, rng: &mut Rng) {
    let goes_deeper = rng.u8(..5) > 0;
    let part = match value {
        Value::Object(fields) if goes_deeper => rng.choice(fields.values_mut()),
        Value::Array(items) if goes_deeper => rng.choice(items.iter_mut()),
        _ => None,
    };
    if let Some(part) = part {
        return spoil(part, rng);
    }
    let odd = json!([null, true, -1, 1e300, u64::MAX, "", "é", "9e999Ei", [], [null], [[1]], {}, {"": {}}]);
    *value = rng.choice(odd.as_array().unwrap()).unwrap().clone();
}

/// An object of each common kind, and the path of its collection.
fn samples() -> Vec<(String, Value)> {
    let kinds = include_str!("../live_apiserver/kinds.yaml").replace("$namespace", "default");
    let mut kinds: Vec<Value> = serde_saphyr::from_str(&kinds).unwrap();
    let crds: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../live_apiserver/crds.yaml")).unwrap();
    kinds.push(json!({"path": "/customresourcedefinitions", "object": crds[0]}));
    let sample = |mut kind: Value| {
        let mut object = kind["object"].take();
        if object["metadata"].is_null() {
            object["metadata"] = json!({"name": "a"});
        }
        let path = match kind["path"].as_str().unwrap() {
            global if global.starts_with('/') => global.to_owned(),
            plural => format!("/namespaces/default/{plural}"),
        };
        match object["apiVersion"].as_str().unwrap() {
            "v1" => (format!("/api/v1{path}"), object),
            version => (format!("/apis/{version}{path}"), object),
        }
    };
    kinds.into_iter().map(sample).collect()
}

#[tokio::test]
async fn a_malformed_write_is_stored_or_changes_nothing() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..40".to_owned());
    let (first, end) = seeds.split_once("..").expect("SEEDS is like 100..500");
    let (mut stored, mut refused) = (0, 0);
    for (all, object) in samples() {
        for seed in first.parse().unwrap()..end.parse().unwrap() {
            let (server, mut rng) = (ApiServer::new(), Rng::with_seed(seed));
            server.add(&object).unwrap();
            let name = object["metadata"]["name"].as_str().unwrap();
            let before = server.objects();
            let is_it =
                |it: &&Value| it["kind"] == object["kind"] && it["metadata"]["name"] == name;
            let mut body = before.iter().map(|it| &it.1).find(is_it).unwrap().clone();
            let metadata = body["metadata"].as_object_mut().unwrap();
            metadata.remove("managedFields");
            let writes = [
                ("POST", "json"),
                ("PUT", "json"),
                ("PATCH", "merge-patch+json"),
                ("PATCH", "strategic-merge-patch+json"),
                ("PATCH", "apply-patch+yaml"),
            ];
            let (method, media) = rng.choice(writes).unwrap();
            let path = if method == "POST" {
                metadata.remove("resourceVersion");
                metadata.insert("name".to_owned(), "b".into());
                all.clone()
            } else {
                let part = rng.choice(["", "", "", "/status", "/scale"]).unwrap();
                format!("{all}/{name}{part}?fieldManager=a")
            };
            spoil(&mut body, &mut rng);
            println!("seed {seed}: {method} {path} {media} {body}");
            let request = http::Request::builder().method(method).uri(path);
            let request = request.header("content-type", format!("application/{media}"));
            let request = request.body(body.to_string().into_bytes()).unwrap();
            if server.client().request_text(request).await.is_ok() {
                stored += 1;
            } else {
                assert_eq!(server.objects(), before);
                refused += 1;
            }
        }
    }
    assert!(stored > 0 && refused > 0, "{stored} and {refused}");
}
