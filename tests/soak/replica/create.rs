//! Keeps a resource for each table, sweeps, and says what it was told.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tenure::create::{Collector, Config, Creator, Scope, State};
use tenure::informer::Informer;
use tenure::{Object, Uid};

use super::cloud::Cloud;
use super::{Document, Orders, REQUEST_TIMEOUT, api, backoff, client, informer_config, millis};
use crate::places::{Journal, TABLES};

pub async fn run(orders: &Orders, journal: &Journal) {
    // Pauses outlast the wait after a send, so this is the row that assumes no bound on time.
    let config = Config::default()
        .with_grace(millis(1000))
        .with_sweep_interval(millis(700))
        .with_request_timeout(REQUEST_TIMEOUT)
        .with_backoff(backoff());
    let tables = api(&client().await, TABLES);
    let cloud = Cloud {
        etcd: orders.etcd().await.client().kv_client(),
        lists_nothing: orders.is_planted(),
    };
    let creator = Creator::builder(tables.clone(), cloud, Scope::new("soak", TABLES.name));
    let creator = creator.config(config).build().unwrap();

    let reporter = journal.clone();
    let sweep = Collector::builder(&creator).on_round(move |round| {
        let Ok(report) = round else { return };
        let strays: Value = report.strays().map(|it| it.id.to_string()).collect();
        let journal = reporter.clone();
        tokio::spawn(async move { journal.say("strays", strays).await });
    });
    let _sweep = sweep.start().unwrap();

    let cache = Informer::builder(tables).config(informer_config());
    let cache = cache.start().unwrap();
    let mut said: HashMap<Uid, String> = HashMap::new();
    loop {
        let reconcile = async |table: Arc<Document>| {
            let serial = table.body["spec"]["serial"].as_u64().unwrap();
            let (topic, what) = match creator.reconcile(&table, serial).await.state {
                State::Ready { id, .. } => ("ready", id.to_string()),
                State::Halted(halt) => ("halted", halt.to_string()),
                _ => return None,
            };
            let statement = json!({"uid": table.uid().to_string(), "what": what});
            let is_said =
                said.get(&table.uid()) == Some(&what) || journal.say(topic, statement).await;
            is_said.then(|| (table.uid(), what))
        };
        let outcomes = join_all(cache.list().into_iter().map(reconcile)).await;
        said = outcomes.into_iter().flatten().collect();
        tokio::time::sleep(millis(250)).await;
    }
}
