//! The example `owner_gc`, with no more than its documented rights.

use kube::api::PropagationPolicy::Foreground;
use tenure_testbed::{Process, example};

use crate::scene::*;

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn copies_in_another_namespace_go_with_an_event_and_their_originals_stay() {
    let scene = Scene::new().await;
    let mut families = Vec::new();
    for n in 0..10 {
        let owner = [scene.add(MAP, &format!("owner-{n}"), &[]).await.blocking()];
        let name = format!("dependent-{n}");
        let valid = scene.add(SECRET, &name, &owner).await;
        families.push((
            valid,
            scene.add_in(&scene.abroad, SECRET, &name, &owner).await,
        ));
    }
    let mut collector = scene.start(Collector::Ours).await;
    for (_, copy) in &families {
        copy.goes().await;
        assert_eq!(scene.warning_about(copy).await, scene.abroad);
    }
    assert!(collector.terminate().await.success());
    assert_eq!(collector.lines_so_far(), [""; 0]);
    assert!(!collector.stderr().contains("forbidden"));
    for (valid, _) in &families {
        assert!(valid.is_live().await);
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_namespaced_owner_at_cluster_scope_gets_the_event_under_both_collectors() {
    for collector in [Collector::Upstream, Collector::Ours] {
        let scene = Scene::new().await;
        let owner = scene.add(MAP, "owner", &[]).await;
        let role = scene.add(ROLE, "role", &[owner.loose()]).await;
        let _running = scene.start(collector).await;
        assert_eq!(scene.warning_about(&role).await, "default");
        owner.delete(kube::api::PropagationPolicy::Background).await;
        scene.see_garbage_go().await;
        assert!(role.is_live().await);
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_dry_run_says_what_would_go_and_why_and_writes_nothing() {
    let scene = Scene::new().await;
    let garbage = scene.add(MAP, "garbage", &[MAP.nobody()]).await;
    let child = scene.add(SECRET, "child", &[garbage.loose()]).await;
    let waiting = scene.add(MAP, "waiting", &[]).await;
    waiting.delete(Foreground).await;
    let before = scene.objects(&[MAP, SECRET]).await;

    let mut dry = (scene.documented(1).await).example("owner_gc", &["--dry-run"]);
    let home = &scene.home;
    for line in [
        format!(
            "would delete v1/ConfigMap {home}/{}: its owners are gone",
            garbage.name
        ),
        format!(
            "would delete v1/Secret {home}/{}: its owners are gone (v1/ConfigMap {})",
            child.name, garbage.name
        ),
        format!("would finalize v1/ConfigMap {home}/{}", waiting.name),
    ] {
        dry.wait_for_log(&line).await;
    }
    assert!(dry.terminate().await.success());
    assert!(!dry.stderr().contains("forbidden"));
    assert_eq!(scene.objects(&[MAP, SECRET]).await, before);
}

async fn output(mut process: Process) -> (Option<i32>, String, String) {
    let mut printed = String::new();
    while let Some(line) = process.next_line().await {
        printed += &(line + "\n");
    }
    (process.wait().await.code(), printed, process.stderr())
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn the_graph_is_printed_and_is_a_failure_if_it_lacks_a_kind() {
    let scene = Scene::new().await;
    let owner = scene.add(ROLE, "owner", &[]).await;
    let dependent = scene.add(MAP, "dependent", &[owner.blocking()]).await;
    let node = format!(
        "\"ConfigMap {}/{} {}\"",
        scene.home, dependent.name, dependent.uid
    );
    let edge = format!(
        "{node} -> \"ClusterRole.{} {} {}\" [style=bold];",
        ROLE.group, owner.name, owner.uid
    );

    let reader = scene.documented(1).await;
    let (status, dot, _) = output(reader.example("owner_gc", &["--graph"])).await;
    assert_eq!(status, Some(0));
    assert!(dot.starts_with("digraph") && dot.ends_with("}\n"), "{dot}");
    assert!(dot.contains(&edge), "{dot}");

    let only_maps = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, \
        rules: [{apiGroups: [''], resources: [configmaps], verbs: [list]}]}";
    let reader = scene.cluster.limited_to(only_maps).await;
    let (status, dot, log) = output(reader.example("owner_gc", &["--graph"])).await;
    assert_eq!(status, Some(1));
    assert!(dot.contains(&node), "{dot}");
    assert!(
        log.contains("v1/Secret") && log.contains("incomplete"),
        "{log}"
    );
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_outlasts_a_cut_link_and_stops_on_sigterm_during_one() {
    let scene = Scene::new().await;
    let proxy = scene.cluster.proxy();
    let owner = scene.add(MAP, "owner", &[]).await;
    let dependent = scene.add(SECRET, "dependent", &[owner.blocking()]).await;
    let user = scene.documented(0).await.through(&proxy);
    let mut collector = scene.start_as(Collector::Ours, &user).await;
    proxy.cut();
    owner.delete(Foreground).await;
    proxy.restore();
    owner.goes().await;
    assert!(!dependent.exists().await);
    proxy.black_hole();
    assert!(collector.terminate().await.success());
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_has_help_and_names_a_bad_flag() {
    let (status, help, _) = output(Process::spawn(example("owner_gc").arg("--help"))).await;
    assert_eq!(status, Some(0));
    assert!(
        help.contains("--dry-run") && help.contains("--graph"),
        "{help}"
    );

    let scene = Scene::new().await;
    let reader = scene.documented(1).await;
    for flags in [&["--ignore=v1/Pod"][..], &["--ignore=v1/Pod", "--graph"]] {
        let (status, _, log) = output(reader.example("owner_gc", flags)).await;
        assert_eq!(status, Some(1));
        assert!(log.contains("ignore") && log.contains("v1/Pod"), "{log}");
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn it_ignores_kinds_as_kubectl_spells_them_and_warns_of_one_that_matches_none() {
    let scene = Scene::new().await;
    let (gone, policy) = (
        [MAP.nobody()],
        Kind::namespaced("networking.k8s.io", "NetworkPolicy"),
    );
    let role = scene.add(ROLE, "role", &gone).await;
    let policy = scene.add(policy, "policy", &gone).await;
    let secret = scene.add(SECRET, "secret", &gone).await;
    let flags = ["--ignore", "ClusterRole, netpol,Job,Jbo"];
    let collector = scene.documented(0).await.example("owner_gc", &flags);
    secret.goes().await;
    scene.see_garbage_go().await;
    assert!(role.is_live().await && policy.is_live().await);
    let log = collector.stderr();
    assert!(log.contains("\"Jbo\" matches no kind"), "{log}");
    assert_eq!(log.matches("ignore: ").count(), 1, "{log}");
}
