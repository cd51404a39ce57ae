//! What the server cannot do, it says by name. Bad input never makes it panic.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::json;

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
