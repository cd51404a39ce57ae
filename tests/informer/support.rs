use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tenure::backend::memory::{Api, Cluster};
use tenure::backend::{Kind, Patch, Propagation};
use tenure::informer::{Config, Error, Event, Informer, InformerBuilder, Subscription};
use tenure::{Key, Object, Resource};

#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct Body {
    pub size: u32,
    #[serde(skip)]
    pub transforms: u32,
}

pub type Widget = Resource<Body>;

pub fn key(name: &str) -> Key {
    Key::namespaced("default", name)
}

pub fn count_transforms(
    widget: &mut Widget,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    widget.body.transforms += 1;
    Ok(())
}

/// Lets every retry and every delay run its course.
pub async fn settle() {
    tokio::time::sleep(Duration::from_secs(100)).await;
}

/// Lets the informer do all that it can without waiting.
pub async fn moment() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

/// Such as `+a1`, `a1>2`, `-a2`, and `?a2` for an inferred delete. The numbers are sizes.
pub fn in_words(event: Event<Widget>) -> String {
    let tell = |widget: &Widget| format!("{}{}", widget.name(), widget.body.size);
    match event {
        Event::Added(new) => format!("+{}", tell(&new)),
        Event::Updated { old, new } => format!("{}>{}", tell(&old), new.body.size),
        Event::Deleted { object, inferred } => {
            format!("{}{}", if inferred { '?' } else { '-' }, tell(&object))
        }
        other => format!("{other:?}").to_lowercase(),
    }
}

pub fn waiting(events: &mut Subscription<Widget>) -> Vec<Event<Widget>> {
    std::iter::from_fn(|| events.next().now_or_never().flatten()).collect()
}

pub fn told(events: &mut Subscription<Widget>) -> String {
    let words: Vec<_> = waiting(events).into_iter().map(in_words).collect();
    words.join(" ")
}

pub struct Server {
    pub cluster: Cluster,
    pub api: Api<Widget>,
    /// What the informers of this server have reported.
    errors: Arc<Mutex<Vec<Error>>>,
}

impl Server {
    /// A server with widgets of size 1.
    pub fn with(names: &[&str]) -> Self {
        let cluster = Cluster::new();
        let server = Self {
            api: cluster.api(&Kind::namespaced("example.com/v1", "Widget")),
            cluster,
            errors: Arc::default(),
        };
        names.iter().for_each(|name| _ = server.set(name, 1));
        server
    }

    pub fn builder(&self) -> InformerBuilder<Api<Widget>> {
        let errors = Arc::clone(&self.errors);
        Informer::builder(self.api.clone())
            .config(Config::default().with_page_size(1))
            .on_error(move |error| errors.lock().unwrap().push(error.clone()))
    }

    pub fn errors(&self) -> Vec<String> {
        let errors = self.errors.lock().unwrap();
        errors.iter().map(Error::to_string).collect()
    }

    /// Creates or updates a widget.
    pub fn set(&self, name: &str, size: u32) -> Widget {
        let (direct, transforms) = (self.api.direct(), 0);
        let patch = Patch::merge(json!({ "size": size }));
        let create = |_| direct.create(&Resource::new(&key(name), Body { size, transforms }));
        direct.patch(&key(name), &patch).or_else(create).unwrap()
    }

    /// Makes a widget undecodable, if it exists.
    pub fn corrupt(&self, name: &str) {
        let patch = Patch::merge(json!({ "size": "huge" }));
        self.api.direct().patch(&key(name), &patch).unwrap_err();
    }

    pub fn delete(&self, name: &str) {
        let _ = (self.api.direct()).delete(&key(name), Propagation::Background);
    }

    /// Makes changes that only a relist can reveal.
    pub fn in_a_gap(&self, changes: impl FnOnce()) {
        self.api.faults().disconnect();
        changes();
        self.cluster.compact();
        self.api.faults().heal();
    }
}

/// A synced informer, and a subscriber that has read the first list.
pub async fn synced(
    builder: InformerBuilder<Api<Widget>>,
) -> (Informer<Widget>, Subscription<Widget>) {
    let informer = builder.start().unwrap();
    let mut events = informer.subscribe();
    informer.wait_for_sync().await.unwrap();
    assert_eq!(waiting(&mut events).last(), Some(&Event::Synced));
    moment().await;
    (informer, events)
}
