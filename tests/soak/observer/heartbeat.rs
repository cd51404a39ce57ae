//! No pool is deleted under a guard, and none is left without one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Deserialize;

use super::object::{Object, Uid};
use super::{Change, Judge, Ledger, Revision};
use crate::places::{CLAIMS, KEPT_POOL, POOLS};

#[derive(Default)]
pub struct Pools {
    pools: BTreeMap<String, Uid>,
    claims: BTreeSet<String>,
    deleted: HashMap<Uid, Revision>,
}

#[derive(Deserialize)]
struct Held {
    uid: Uid,
    at: Revision,
}

impl Judge for Pools {
    fn see(&mut self, change: &Change, ledger: &mut Ledger) {
        if let Some(name) = change.under(&POOLS.prefix()) {
            if let Some(pool) = change.parsed::<Object>() {
                self.pools.insert(name.to_owned(), pool.metadata.uid);
            } else if let Some(uid) = self.pools.remove(name) {
                self.deleted.insert(uid, change.revision);
                ledger.count("pools collected");
            }
        } else if let Some(name) = change.under(&CLAIMS.prefix()) {
            match change.value {
                Some(_) => self.claims.insert(name.to_owned()),
                None => self.claims.remove(name),
            };
        } else if let Some(Held { uid, at }) = change.statement("held") {
            let deleted = self.deleted.get(&uid);
            ledger.require(
                deleted.is_none_or(|&deleted| deleted > at),
                "in use means present",
                format_args!("{uid:?} was held at {at:?}, and deleted at {deleted:?}"),
            );
            ledger.count("guards checked");
        }
    }

    fn at_rest(&self, ledger: &mut Ledger) {
        let (pools, claims) = (Vec::from_iter(self.pools.keys()), &self.claims);
        ledger.require(
            pools == [KEPT_POOL] && claims.len() == 2,
            "no leak",
            format_args!("two holders keep one pool, yet there are {pools:?} and {claims:?}"),
        );
    }

    fn witnesses(&self) -> &'static [&'static str] {
        &["pools collected", "guards checked"]
    }
}
