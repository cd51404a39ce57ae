//! Logs and metrics.

use metrics_exporter_prometheus::PrometheusBuilder;
use tenure::backend::memory::{Fault, Verb};
use tenure::heartbeat::Config;

use crate::fixture::*;
use crate::log::assert_line;

#[tokio::test(start_paused = true)]
async fn every_create_and_delete_is_logged_with_its_reason() {
    let link = Link::new();
    let holder = link.holder("a");
    drop(holder.acquire(key("blue")).await.unwrap());
    holder.shutdown().await;
    link.add_overdue_pool(&key("red"));
    link.collector(Config::default()).round().await.unwrap();
    let log = crate::log::take();
    for event in ["created reference", "created object", "deleted reference"] {
        assert_line(&log, &[event, "name=default/a", "key=blue", "reason="]);
    }
    assert_line(&log, &["deleted object", "Pool", "key=red", "reason="]);
    assert_line(&log, &["round finished: 2 objects: 1 deleted, 1 marked"]);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_logs_each_object_that_it_would_touch() {
    let link = Link::new();
    link.add_pool(&key("blue"));
    link.add_overdue_pool(&key("red"));
    let collector = link.collector(Config::default().with_dry_run(true));
    collector.round().await.unwrap();
    let log = crate::log::take();
    assert_line(&log, &["would mark object", "key=blue", "reason="]);
    assert_line(&log, &["would delete object", "key=red", "reason="]);
}

#[tokio::test(start_paused = true)]
async fn metrics_count_the_work_and_show_the_last_round() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let link = Link::new();
    link.faults().inject(Verb::Get, 2, Fault::LoseReply);
    let _guard = link.holder("a").acquire(key("blue")).await.unwrap();
    link.add_overdue_pool(&key("red"));
    let collector = link.collector(Config::default());
    link.pools.faults().inject(Verb::List, 1, Fault::LoseReply);
    collector.round().await.unwrap_err();
    collector.round().await.unwrap();
    collector.round().await.unwrap();

    let page = recorder.handle().render();
    for (name, labels, value) in [
        ("creates_total", "", 1),
        ("retries_total", "", 2),
        ("deletes_total", "", 1),
        ("rounds_total", r#",result="error""#, 1),
        ("rounds_total", r#",result="ok""#, 2),
        ("round_seconds_count", "", 2),
        ("objects", r#",outcome="referenced""#, 1),
        ("objects", r#",outcome="deleted""#, 0),
    ] {
        let kind = r#"kind="example.com/v1/Pool""#;
        let line = format!("tenure_heartbeat_{name}{{{kind}{labels}}} {value}\n");
        assert!(page.contains(&line), "{line}is not in:\n{page}");
    }
}
