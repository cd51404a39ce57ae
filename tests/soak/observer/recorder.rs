//! Reads every revision of etcd, through restarts, for the observer and for a file.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use etcd_client::{Client, Event, EventType, WatchOptions};
use serde_json::Value;
use tenure_testbed::eventually;
use tokio::task::JoinHandle;

use super::{Change, Observer, Revision};
use crate::places::{GROUP, briefly};

pub struct Recorder {
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

struct Shared {
    etcd: Client,
    observer: Mutex<Observer>,
    file: File,
}

impl Recorder {
    pub fn start(etcd: Client, file: &Path) -> Self {
        let shared = Arc::new(Shared {
            etcd,
            observer: Mutex::default(),
            file: File::create(file).unwrap(),
        });
        let reader = Arc::clone(&shared);
        let task = tokio::spawn(async move {
            loop {
                _ = reader.follow().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
        Self { shared, task }
    }

    pub fn observer(&self) -> MutexGuard<'_, Observer> {
        assert!(!self.task.is_finished(), "the observer has stopped");
        self.shared.observer.lock().unwrap()
    }

    pub async fn catch_up(&self, revision: i64) {
        let has_read = async || self.observer().revision >= Revision(revision);
        eventually("the observer catches up", has_read).await;
    }

    /// Has etcd forget all that the observer has read.
    pub async fn compact(&self) {
        let Revision(revision) = self.observer().revision;
        briefly(self.shared.etcd.kv_client().compact(revision, None)).await;
    }

    pub fn note(&self, line: &str) {
        self.shared.note(line);
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    async fn follow(&self) -> Result<(), etcd_client::Error> {
        let Revision(read) = self.observer.lock().unwrap().revision;
        let options = WatchOptions::new().with_all_keys();
        let options = Some(options.with_start_revision(read + 1));
        let mut watch = self.etcd.watch_client().watch("", options).await?;
        while let Some(reply) = watch.message().await? {
            assert_eq!(reply.compact_revision(), 0, "some history was never read");
            reply.events().iter().for_each(|event| self.record(event));
        }
        Ok(())
    }

    fn record(&self, event: &Event) {
        let entry = event.kv().unwrap();
        let mut change = Change {
            revision: Revision(entry.mod_revision()),
            key: String::from_utf8_lossy(entry.key()).into_owned(),
            value: (event.event_type() == EventType::Put)
                .then(|| serde_json::from_slice(entry.value()).unwrap_or_default()),
        };
        if let Some(Value::Object(metadata)) =
            change.value.as_mut().and_then(|it| it.get_mut("metadata"))
        {
            metadata.remove("managedFields");
        }
        if change.key.starts_with("/soak/") || change.key.contains(GROUP) {
            let value = (change.value.as_ref()).map_or("deleted".to_owned(), Value::to_string);
            self.note(&format!("{} {} {value}", change.revision.0, change.key));
        }
        self.observer.lock().unwrap().see(&change);
    }

    fn note(&self, line: &str) {
        let line = format!("{:.3} {line}\n", jiff::Timestamp::now());
        (&self.file).write_all(line.as_bytes()).unwrap();
    }
}
