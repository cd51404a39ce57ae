//! References that do not spell their owner's kind as it is served.

use kube::api::PropagationPolicy::{Background, Foreground};

use crate::scene::*;

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_kind_in_lower_case_and_a_retired_version_name_their_owner() {
    for (collector, api_version, kind) in [
        (Collector::Upstream, "v1", "configmap"),
        (Collector::Ours, "v1", "configmap"),
        (Collector::Ours, "v1beta1", "ConfigMap"),
    ] {
        let scene = Scene::new().await;
        let mut families = Vec::new();
        for (name, policy) in [("a", Background), ("b", Foreground)] {
            let owner = scene.add(MAP, name, &[]).await;
            let mut reference = owner.blocking();
            (reference.api_version, reference.kind) = (api_version.into(), kind.into());
            families.push((scene.add(SECRET, name, &[reference]).await, owner, policy));
        }
        let _running = scene.start(collector).await;
        for (dependent, owner, policy) in families {
            assert!(dependent.is_live().await);
            owner.delete(policy).await;
            owner.goes().await;
            dependent.goes().await;
        }
    }
}
