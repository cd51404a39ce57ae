use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, Config};
use serde_json::{Value, json};
use tenure::backend::kube::Api;
use tenure::backend::{Error, Source, WatchEvent, WatchRequest};
use tenure::{Key, Version};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

/// Gives each request the next of its replies, and after those a 418.
pub struct Mock {
    pub config: Config,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    pub async fn start(replies: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let (log, replies) = (Arc::clone(&requests), Vec::from_iter(replies));
        tokio::spawn(async move {
            for reply in replies
                .into_iter()
                .chain(std::iter::repeat(reply(418, "", "")))
            {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let mut request = String::new();
                while !request.ends_with("\r\n\r\n") {
                    assert_ne!(stream.read_line(&mut request).await.unwrap(), 0);
                }
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: "));
                let length = length.map_or(0, |length| length.parse().unwrap());
                (&mut stream)
                    .take(length)
                    .read_to_string(&mut request)
                    .await
                    .unwrap();
                log.lock().unwrap().push(request);
                _ = stream.write_all(&reply).await;
            }
        });
        let config = Config::new(url.parse().unwrap());
        Self { config, requests }
    }

    /// On a client with kube's own retries on, as a user's would be.
    pub fn api(&self) -> Api<ConfigMap> {
        assert!(self.config.default_retry);
        Api::new(Client::try_from(self.config.clone()).unwrap())
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }

    pub async fn events(
        &self,
        after: Option<Version>,
    ) -> Vec<Result<WatchEvent<ConfigMap>, Error>> {
        let request = WatchRequest::new(after, Duration::from_millis(1500));
        futures_util::StreamExt::collect(self.api().watch(request).await.unwrap()).await
    }
}

/// A server whose every reply has this code, and a body that never ends.
pub async fn endless(code: u16) -> Api<ConfigMap> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                _ = stream.read(&mut [0; 4096]).await;
                let head = format!("HTTP/1.1 {code} \r\nconnection: close\r\n\r\n");
                _ = stream.write_all(head.as_bytes()).await;
                while stream.write_all(&[b'x'; 1 << 16]).await.is_ok() {}
            });
        }
    });
    Api::new(Client::try_from(Config::new(url.parse().unwrap())).unwrap())
}

pub fn reply(code: u16, headers: &str, body: impl ToString) -> Vec<u8> {
    let body = body.to_string();
    let length = body.len();
    format!(
        "HTTP/1.1 {code} \r\nconnection: close\r\n{headers}content-length: {length}\r\n\r\n{body}"
    )
    .into()
}

/// A 200 whose body comes in chunks of `size` bytes.
pub fn chunked(body: &str, size: usize) -> Vec<u8> {
    let mut reply =
        b"HTTP/1.1 200 \r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
    for chunk in body.as_bytes().chunks(size).chain([&[][..]]) {
        reply.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    reply
}

pub fn key() -> Key {
    Key::namespaced("shop", "a")
}

pub fn object(name: &str, data: Value) -> Value {
    json!({"metadata": {"name": name, "namespace": "shop", "uid": "u", "resourceVersion": "7"}, "data": data})
}

/// A line of a watch, as kube-apiserver lays it out.
pub fn event(event_type: &str, object: Value) -> String {
    format!("{{\"type\":\"{event_type}\",\"object\":{object}}}\n")
}
