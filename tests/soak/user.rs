//! A user who creates, edits, replaces, restores and deletes, and shrugs at every error.
//!
//! Each write names the version that was read, and leaves alone what is being deleted.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use etcd_client::{Compare, CompareOp, PutOptions, Txn, TxnOp};
use fastrand::Rng;
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tenure_testbed::eventually;

use crate::places::{
    self, CLOUD, GROUP, Journal, Kind, NAMESPACE, PART_NAMES, PARTS, TABLES, briefly,
};

pub struct User {
    parts: Api<DynamicObject>,
    tables: Api<DynamicObject>,
    journal: Journal,
    random: Rng,
    /// Rises with each act. An owner's is lower than its dependent's, so there is no cycle.
    serial: u64,
    /// The parts as they were last read, to choose owners from.
    seen: BTreeMap<String, DynamicObject>,
    /// Tables that the cluster has lost.
    backups: Vec<DynamicObject>,
}

impl User {
    pub fn new(client: Client, journal: Journal, seed: u64) -> Self {
        let api = |kind: Kind| {
            let name = GroupVersionKind::gvk(GROUP, "v1", kind.name);
            let resource = ApiResource::from_gvk_with_plural(&name, kind.plural);
            Api::namespaced_with(client.clone(), NAMESPACE, &resource)
        };
        Self {
            parts: api(PARTS),
            tables: api(TABLES),
            journal,
            random: Rng::with_seed(!seed),
            serial: 0,
            seen: BTreeMap::new(),
            backups: Vec::new(),
        }
    }

    pub async fn work_during(&mut self, spell: impl Future<Output = ()>) {
        let over = Cell::new(false);
        let work = async {
            while !over.get() {
                self.serial += 1;
                match self.random.u8(..100) {
                    0 => self.leak_a_lock().await,
                    1..35 => self.touch_a_table().await,
                    _ => self.touch_a_part().await,
                };
                tokio::time::sleep(Duration::from_millis(15)).await;
            }
        };
        tokio::join!(work, async {
            spell.await;
            over.set(true);
        });
    }

    /// Deletes resources that the sweep has reported, and gives up the backups that might need them.
    pub async fn dispose_of(&mut self, strays: Vec<String>) {
        self.backups.clear();
        for id in strays {
            eventually("a stray is deleted", async || {
                let mut etcd = self.journal.0.kv_client();
                self.journal.say("disposing", json!(id)).await
                    && (briefly(etcd.delete(format!("{CLOUD}{id}"), None)).await).is_some()
            })
            .await;
        }
    }

    async fn touch_a_part(&mut self) -> Option<()> {
        let name = format!("part-{}", self.random.u8(..PART_NAMES));
        let Some(mut part) = briefly(self.parts.get_opt(&name)).await? else {
            self.seen.remove(&name);
            let mut part = manifest(PARTS, &name, self.serial);
            for _ in 0..self.random.u8(1..3) {
                self.add_an_owner(&mut part);
            }
            return create(&self.parts, &part).await;
        };
        self.seen.insert(name, part.clone());
        if part.metadata.deletion_timestamp.is_some() {
            return None;
        }
        match self.random.u8(..12) {
            0 => {
                self.delete(&self.parts, &part, DeleteParams::background())
                    .await
            }
            1 => {
                self.delete(&self.parts, &part, DeleteParams::foreground())
                    .await
            }
            2..4 => {
                self.delete(&self.parts, &part, DeleteParams::orphan())
                    .await
            }
            4 => self.update(&self.parts, as_first_applied(part)).await,
            5 => {
                // It comes back at once with a new UID, so its dependents' references dangle.
                self.delete(&self.parts, &part, DeleteParams::background())
                    .await?;
                create(&self.parts, &as_restored(part)).await
            }
            6..11 => {
                self.add_an_owner(&mut part);
                self.update(&self.parts, part).await
            }
            _ => self.update(&self.parts, part).await,
        }
    }

    /// The owner may be on its way out, or be gone by the time that the reference lands.
    fn add_an_owner(&mut self, part: &mut DynamicObject) -> Option<()> {
        let serial = |part: &DynamicObject| part.data["spec"]["serial"].as_u64();
        let is_new = |name| part.owner_references().iter().all(|it| it.name != name);
        let fit =
            (self.seen.values()).filter(|it| serial(it) < serial(part) && is_new(it.name_any()));
        let owner = self.random.choice(Vec::from_iter(fit))?;
        let reference = json!({
            "apiVersion": PARTS.api_version(),
            "kind": PARTS.name,
            "name": owner.name_any(),
            "uid": owner.uid(),
            "blockOwnerDeletion": self.random.u8(..4) > 0,
        });
        (part.owner_references_mut()).push(serde_json::from_value(reference).unwrap());
        Some(())
    }

    async fn touch_a_table(&mut self) -> Option<()> {
        if self.random.u8(..4) == 0
            && let Some(backup) = self.backups.pop()
        {
            return create(&self.tables, &backup).await;
        }
        let name = format!("table-{}", self.random.u8(..24));
        let Some(table) = briefly(self.tables.get_opt(&name)).await? else {
            return create(&self.tables, &manifest(TABLES, &name, self.serial)).await;
        };
        if table.metadata.deletion_timestamp.is_some() {
            return None;
        }
        match self.random.u8(..10) {
            0..4 => {
                self.delete(&self.tables, &table, DeleteParams::background())
                    .await
            }
            4..6 => self.update(&self.tables, as_first_applied(table)).await,
            6 => self.lose(table).await,
            _ => self.update(&self.tables, table).await,
        }
    }

    /// The table leaves etcd past every finalizer, as when a cluster is rebuilt.
    async fn lose(&mut self, table: DynamicObject) -> Option<()> {
        let key = TABLES.prefix() + &table.name_any();
        let version = table.resource_version()?.parse().unwrap();
        let unchanged = Compare::mod_revision(&*key, CompareOp::Equal, version);
        let loss = (Txn::new().when([unchanged])).and_then([TxnOp::delete(key, None)]);
        let reply = briefly(self.journal.0.kv_client().txn(loss)).await?;
        (reply.succeeded()).then(|| self.backups.push(as_restored(table)))
    }

    /// Joins a queue as etcd's own client does, and never unlocks.
    async fn leak_a_lock(&mut self) -> Option<()> {
        let mut etcd = self.journal.0.clone();
        let lease = briefly(etcd.lease_grant(3600, None)).await?.id();
        let name = self.random.choice(places::LOCK_NAMES)?;
        let key = format!("{}{name}/{lease:x}", places::LOCKS);
        let put = etcd.put(key, "", Some(PutOptions::new().with_lease(lease)));
        briefly(put).await.map(drop)
    }

    /// The changed `spec` tells the observer that the write is the user's.
    async fn update(&self, api: &Api<DynamicObject>, mut object: DynamicObject) -> Option<()> {
        object.data["spec"]["edit"] = json!(self.serial);
        let (name, plain) = (object.name_any(), Default::default());
        briefly(api.replace(&name, &plain, &object)).await.map(drop)
    }

    async fn delete(
        &self,
        api: &Api<DynamicObject>,
        object: &DynamicObject,
        how: DeleteParams,
    ) -> Option<()> {
        let version: Value = object.resource_version()?.parse().unwrap();
        self.journal.say("deleting", version).await.then_some(())?;
        let how = how.preconditions(Preconditions {
            uid: object.uid(),
            resource_version: object.resource_version(),
        });
        briefly(api.delete(&object.name_any(), &how))
            .await
            .map(drop)
    }
}

fn manifest(kind: Kind, name: &str, serial: u64) -> DynamicObject {
    let manifest = json!({
        "apiVersion": kind.api_version(),
        "kind": kind.name,
        "metadata": {"name": name},
        "spec": {"serial": serial},
    });
    serde_json::from_value(manifest).unwrap()
}

/// What `kubectl replace` sends: none of the metadata that others have added.
fn as_first_applied(mut object: DynamicObject) -> DynamicObject {
    let metadata = &mut object.metadata;
    (metadata.annotations, metadata.finalizers) = (None, None);
    metadata.owner_references = None;
    object
}

fn as_restored(mut object: DynamicObject) -> DynamicObject {
    let metadata = &mut object.metadata;
    (metadata.uid, metadata.resource_version) = (None, None);
    metadata.managed_fields = None;
    object
}

async fn create(api: &Api<DynamicObject>, object: &DynamicObject) -> Option<()> {
    let plain = Default::default();
    briefly(api.create(&plain, object)).await.map(drop)
}
