//! What each refusal means, and that no request is sent twice.

use std::time::Duration;

use serde_json::json;
use tenure::backend::kube::{Api, client_without_retries};
use tenure::backend::{
    Api as _, ErrorKind, ListRequest, Patch, Preconditions, Propagation, Source, WatchRequest,
};
use tenure::{Key, Resource, Version};

use crate::mock::{Mock, chunked, event, key, object, reply};

#[tokio::test]
async fn a_status_means_the_same_as_a_response_and_as_an_event() {
    let too_large =
        json!({"causes": [{"reason": "ResourceVersionTooLarge"}], "retryAfterSeconds": 1});
    for (code, details, cause, seconds) in [
        (401, json!(null), ErrorKind::Forbidden, None),
        (404, json!({}), ErrorKind::NotServed, None),
        (410, json!(null), ErrorKind::Expired, None),
        (422, json!({"causes": null}), ErrorKind::Invalid, None),
        (
            429,
            json!({"retryAfterSeconds": 3}),
            ErrorKind::Unavailable,
            Some(3),
        ),
        (500, json!(null), ErrorKind::Unavailable, None),
        (504, json!(null), ErrorKind::Unavailable, None),
        (504, too_large, ErrorKind::VersionTooLarge, Some(1)),
    ] {
        let status = json!({"kind": "Status", "code": code, "details": details});
        let lines = event("ERROR", status.clone()) + &event("ADDED", object("after", json!({})));
        let mock = Mock::start([reply(code, "", status), chunked(&lines, 1000)]).await;
        let from_list = mock
            .api()
            .list(ListRequest::new(1, None))
            .await
            .unwrap_err();
        let [Err(from_watch)] = &mock.events(Some("1".into())).await[..] else {
            panic!("the watch went on after a {code}");
        };
        for error in [&from_list, from_watch] {
            assert_eq!(
                (error.kind(), error.retry_after()),
                (cause, seconds.map(Duration::from_secs))
            );
            assert!(error.to_string().contains(&code.to_string()), "{error}");
        }
    }
}

#[tokio::test]
async fn a_write_is_sent_once_on_a_client_that_retries() {
    let hidden = reply(409, "", json!({"reason": "AlreadyExists"}));
    for (code, cause) in [
        (429, ErrorKind::Unavailable),
        (503, ErrorKind::Unknown),
        (504, ErrorKind::Unknown),
    ] {
        for verb in ["POST", "PATCH", "DELETE"] {
            let mock =
                Mock::start([reply(code, "retry-after: 0\r\n", "busy"), hidden.clone()]).await;
            let (api, any) = (mock.api().metadata_only(), Preconditions::default());
            let result = match verb {
                "POST" => api.create(&Resource::new(&key(), ())).await.map(drop),
                "PATCH" => api.patch(&key(), &any, &Patch::default()).await.map(drop),
                _ => api.delete(&key(), &any, Propagation::Background).await,
            };
            let error = result.unwrap_err();
            assert_eq!(
                (error.kind(), error.retry_after()),
                (cause, Some(Duration::ZERO)),
                "{error}"
            );
            assert!(matches!(&mock.requests()[..], [request] if request.starts_with(verb)));
        }
    }
}

#[tokio::test]
async fn kube_s_own_calls_are_resent_unless_the_client_is_without_retries() {
    let mock = Mock::start([reply(503, "", ""), reply(503, "", "")]).await;
    let once = client_without_retries(mock.config.clone()).unwrap();
    once.apiserver_version().await.unwrap_err();
    assert_eq!(mock.requests().len(), 1);
    let usual = kube::Client::try_from(mock.config.clone()).unwrap();
    usual.apiserver_version().await.unwrap_err();
    assert_eq!(mock.requests().len(), 3);
}

#[tokio::test]
async fn a_write_without_a_definite_answer_is_unknown() {
    let mut cut_short = reply(201, "", object("a", json!({})));
    cut_short.pop();
    for answer in [
        Vec::new(),
        cut_short,
        reply(500, "", "{}"),
        reply(502, "", "<html>"),
        reply(408, "", ""),
        reply(504, "", json!({"message": "Too large resource version"})),
    ] {
        let api = Mock::start([answer]).await.api().metadata_only();
        let error = api.create(&Resource::new(&key(), ())).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unknown, "{error}");
    }
}

#[tokio::test]
async fn a_write_that_finds_no_server_is_rejected() {
    let port = tenure_testbed::Port::free();
    let config = kube::Config::new(format!("http://{}", port.address()).parse().unwrap());
    let api = Api::<k8s_openapi::api::core::v1::ConfigMap>::new(config.try_into().unwrap());
    let error = api
        .delete(&key(), &Preconditions::default(), Propagation::Orphan)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
    assert!(error.to_string().contains("refused"), "{error}");
}

#[tokio::test]
async fn only_a_status_that_names_the_object_makes_it_absent() {
    let named = |name| json!({"reason": "NotFound", "details": {"name": name}}).to_string();
    for (code, body, expected) in [
        (404, named("a"), Ok(None)),
        (404, named("another"), Err(ErrorKind::Invalid)),
        (404, named(""), Err(ErrorKind::NotServed)),
        (404, "404 page not found".into(), Err(ErrorKind::NotServed)),
        (200, "{}".into(), Err(ErrorKind::Undecodable)),
        (200, "<html>".into(), Err(ErrorKind::Undecodable)),
    ] {
        let result = Mock::start([reply(code, "", &body)])
            .await
            .api()
            .get(&key())
            .await;
        assert_eq!(result.map_err(|error| error.kind()), expected, "{body}");
    }
}

#[tokio::test]
async fn bad_input_is_refused_unsent() {
    let mock = Mock::start([]).await;
    let (api, any) = (mock.api(), Preconditions::default());
    let empty = Preconditions::new("u".into(), Version::default());
    let mut errors = vec![
        api.get(&Key::cluster("a")).await.unwrap_err(),
        api.delete(&Key::namespaced("shop", ""), &any, Propagation::Orphan)
            .await
            .unwrap_err(),
        api.delete(&Key::namespaced("shop", ".."), &any, Propagation::Orphan)
            .await
            .unwrap_err(),
        api.delete(&key(), &empty, Propagation::Orphan)
            .await
            .unwrap_err(),
        api.patch(&key(), &empty, &Patch::default())
            .await
            .unwrap_err(),
        api.patch(&key(), &any, &Patch::merge(json!([])))
            .await
            .unwrap_err(),
        api.clone()
            .in_namespace("a/b")
            .list(ListRequest::new(0, None))
            .await
            .unwrap_err(),
    ];
    for kind in ["", "ConfigMap", "v1/", "/v1/Pod", "a/b/c/D"] {
        let client = mock.config.clone().try_into().unwrap();
        errors.push(Api::<Resource>::discover(client, kind).await.unwrap_err());
    }
    for error in errors {
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
    }
    for version in ["", "0"] {
        let result = api
            .watch(WatchRequest::new(Some(version.into()), Duration::MAX))
            .await;
        assert_eq!(result.err().unwrap().kind(), ErrorKind::Expired);
    }
    assert_eq!(mock.requests(), [""; 0]);
}
