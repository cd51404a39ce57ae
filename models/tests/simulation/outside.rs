//! Systems outside Kubernetes.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::Client;
use tenure::create::memory::Cloud;
use tenure::create::{Abilities, Creator, Scope};
use tenure_models::Simulation;
use tenure_models::simulation::{CallError, Outside};

use crate::operator::Step::{Create, Delete};
use crate::operator::*;
use crate::{fails, passes, sites};

type Machines = Outside<BTreeMap<String, u32>>;

fn with_machines<F>(main: fn(Machines) -> F) -> Simulation
where
    F: Future<Output = std::result::Result<(), CallError>> + 'static,
{
    let machines = Machines::new("hypervisor", BTreeMap::new).generated_keys();
    sites().outside(&machines).controller(move |_| {
        let main = main(machines.clone());
        async move {
            main.await?;
            std::future::pending::<std::result::Result<(), CallError>>().await
        }
    })
}

async fn start_machine(machines: &Machines) -> std::result::Result<(), CallError> {
    let start = |all: &mut BTreeMap<_, _>| _ = all.insert(format!("vm-{}", all.len()), 4);
    machines.write("start a machine", start).await
}

#[test]
fn the_state_outlives_a_crash_and_counts_in_the_end() {
    let simulation = with_machines(|machines| async move { start_machine(&machines).await });
    fails(
        &simulation,
        &["crashes", "vm-1 in the hypervisor is one too many"],
    );
}

#[test]
fn looking_first_is_undone_only_by_a_call_that_lands_late() {
    let simulation = with_machines(|machines| async move {
        if machines
            .read("list the machines", BTreeMap::is_empty)
            .await?
        {
            start_machine(&machines).await?;
        }
        Ok(())
    });
    let words = [
        "call to the hypervisor to start a machine times out",
        "late request lands",
    ];
    fails(&simulation, &words);
    passes(&simulation.delay(Duration::from_secs(1)));
}

#[test]
fn nothing_of_a_run_outlives_it() {
    let token = std::sync::Arc::new(());
    let held = token.clone();
    let system = Outside::with_view("token", move || held.clone(), |_| ());
    passes(&crate::reconciling(crate::publish).outside(&system));
    drop(system);
    assert_eq!(std::sync::Arc::strong_count(&token), 1);
}

#[test]
fn a_system_that_was_not_added_is_named() {
    let machines = Machines::new("hypervisor", BTreeMap::new);
    let simulation = sites().controller(move |_| {
        let machines = machines.clone();
        async move { start_machine(&machines).await }
    });
    fails(
        &simulation,
        &["the hypervisor exists only in", "`.outside(..)`"],
    );
}

fn creating(abilities: Abilities) -> Simulation {
    async fn main(client: Client, cloud: Outside<Cloud>) {
        let sites = tenure::backend::kube::Api::<Site>::new(client.clone());
        let creator = Creator::builder(sites, cloud, Scope::new("test", "Site"))
            .build()
            .unwrap();
        let mut operator = Operator::new(client);
        operator.after_success =
            kube::runtime::controller::Action::requeue(Duration::from_secs(40));
        let reconcile = move |site: std::sync::Arc<Site>, _| {
            let creator = creator.clone();
            async move {
                _ = creator.reconcile(&site, site.spec.text.clone()).await;
                Ok(())
            }
        };
        operator.run(reconcile).await;
    }
    let cloud = Outside::cloud(abilities);
    (sites().outside(&cloud).horizon(Duration::from_mins(3)))
        .controller(move |client| main(client, cloud.clone()))
        .user(script(&[Create("hello", 1), Delete]))
}

#[test]
fn a_creator_passes_with_a_cloud_and_halts_with_one_that_offers_nothing() {
    passes(&creating(Abilities::NONE.with_tags()));
    fails(&creating(Abilities::NONE), &[r#"stage is "open""#]);
}
