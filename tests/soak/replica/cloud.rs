//! A provider whose resources are keys in etcd. It has tags and no token, and its reads lag.

use std::time::SystemTime;

use etcd_client::{Compare, CompareOp, GetOptions, KvClient, Txn, TxnOp};
use serde::{Deserialize, Serialize};
use tenure::create::{Abilities, ExternalId, Found, Provider, ProviderError, Request, Tags};

use super::millis;
use crate::places::CLOUD;

pub struct Cloud {
    pub etcd: KvClient,
    /// The planted bug: a search by tags that finds nothing.
    pub lists_nothing: bool,
}

#[derive(Deserialize, Serialize)]
struct Stored {
    /// The serial of the table that it was made for, which a replace and a restore keep.
    serial: u64,
    tags: Tags,
    shows_at: SystemTime,
}

impl Cloud {
    async fn get(&self, id: &str, options: GetOptions) -> Result<Vec<Found<()>>, ProviderError> {
        let mut etcd = self.etcd.clone();
        let reply = etcd.get(format!("{CLOUD}{id}"), Some(options)).await;
        let reply = reply.map_err(ProviderError::unknown)?;
        let found = reply.kvs().iter().filter_map(|entry| {
            let stored: Stored = serde_json::from_slice(entry.value()).unwrap();
            let id = &entry.key_str().unwrap()[CLOUD.len()..];
            (stored.shows_at <= SystemTime::now()).then(|| Found::new(id, stored.tags, ()))
        });
        Ok(found.collect())
    }
}

impl Provider for Cloud {
    type Params = u64;
    type Resource = ();

    fn abilities(&self) -> Abilities {
        Abilities::NONE.with_tags()
    }

    async fn create(&self, request: Request<u64>) -> Result<ExternalId, ProviderError> {
        let id = format!("r-{:x}", fastrand::u64(..));
        let stored = serde_json::to_vec(&Stored {
            serial: request.params,
            tags: request.tags,
            shows_at: SystemTime::now() + millis(fastrand::u64(..300)),
        });
        let mut etcd = self.etcd.clone();
        let put = etcd.put(format!("{CLOUD}{id}"), stored.unwrap(), None);
        put.await.map_err(ProviderError::unknown)?;
        Ok(id.into())
    }

    async fn read(&self, id: &ExternalId) -> Result<Option<Found<()>>, ProviderError> {
        Ok(self.get(id.as_str(), GetOptions::new()).await?.pop())
    }

    async fn delete(&self, id: &ExternalId) -> Result<(), ProviderError> {
        let reply = self.etcd.clone().delete(format!("{CLOUD}{id}"), None).await;
        reply.map(drop).map_err(ProviderError::unknown)
    }

    async fn list(&self, tags: &Tags) -> Result<Vec<Found<()>>, ProviderError> {
        let mut found = self.get("", GetOptions::new().with_prefix()).await?;
        found.retain(|it| {
            tags.iter()
                .all(|(name, value)| it.tags.get(name) == Some(value))
        });
        found.retain(|_| !self.lists_nothing);
        Ok(found)
    }

    async fn untag(&self, id: &ExternalId, names: &[&str]) -> Result<(), ProviderError> {
        let (key, mut etcd) = (format!("{CLOUD}{id}"), self.etcd.clone());
        loop {
            let reply = etcd
                .get(&*key, None)
                .await
                .map_err(ProviderError::unknown)?;
            let Some(entry) = reply.kvs().first() else {
                return Ok(());
            };
            let mut stored: Stored = serde_json::from_slice(entry.value()).unwrap();
            stored.tags.retain(|name, _| !names.contains(&&**name));
            let unchanged = Compare::mod_revision(&*key, CompareOp::Equal, entry.mod_revision());
            let put = TxnOp::put(&*key, serde_json::to_vec(&stored).unwrap(), None);
            let reply = etcd.txn(Txn::new().when([unchanged]).and_then([put])).await;
            if reply.map_err(ProviderError::unknown)?.succeeded() {
                return Ok(());
            }
        }
    }
}
