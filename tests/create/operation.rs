//! Logs and metrics.

use metrics_exporter_prometheus::PrometheusBuilder;
use tenure::backend::memory::Fault;
use tenure::create::Collector;
use tenure::create::memory::Call;

use crate::fixture::*;
use crate::log;

#[tokio::test(start_paused = true)]
async fn every_create_and_delete_is_logged_with_its_reason() {
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud
        .inject(Call::Create, 1, Fault::LandLate(4 * GRACE));
    rig.ready("a").await;
    tokio::time::sleep(2 * GRACE).await;
    let sweep = Collector::builder(&rig.creator).build().unwrap();
    sweep.round().await.unwrap();
    rig.finalize("a").await;
    let text = log::take();
    log::assert_line(
        &text,
        &["creating a resource", "object=default/a", "new-attempt"],
    );
    log::assert_line(&text, &["created a resource", "id=resource-1", "replay"]);
    log::assert_line(
        &text,
        &["deleting a resource", "id=resource-2", "duplicate"],
    );
    log::assert_line(
        &text,
        &["deleting a resource", "id=resource-1", "object-deleted"],
    );
}

#[tokio::test(start_paused = true)]
async fn metrics_count_the_work() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _installed = metrics::set_default_local_recorder(&recorder);
    let rig = Rig::new(TAGS);
    rig.add("a", &[]);
    rig.cloud.inject(Call::Create, 1, Fault::LoseReply);
    rig.ready("a").await;
    rig.cloud
        .insert(rig.cloud.resources().remove(0).tags, "snapshot".into());
    let sweep = Collector::builder(&rig.creator).build().unwrap();
    sweep.round().await.unwrap();
    let page = recorder.handle().render();
    for line in [
        r#"tenure_create_reconciles_total{state="Failed"} 1"#,
        r#"tenure_create_reconciles_total{state="Ready"} 1"#,
        r#"tenure_create_provider_calls_total{call="create",outcome="unknown"} 1"#,
        r#"tenure_create_strays{kind="Table.example.com",account=""} 1"#,
        r#"tenure_create_sweeps_total{outcome="ok"} 1"#,
        r#"tenure_create_swept_total{outcome="kept",reason="recorded"} 1"#,
    ] {
        log::assert_line(&page, &[line]);
    }
}
