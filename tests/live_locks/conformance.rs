//! The same requests, to the pure model behind the memory store and to a real etcd.

use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use tenure::backend::etcd::client::CompactionOptions;
use tenure::backend::kv::{Compare, Entry, LeaseId, Read, Revision, Store, Txn, Write};
use tenure::backend::memory::KvStore;
use tenure::backend::{Error, ErrorKind, etcd};
use tenure_testbed::Etcd;
use tokio::time::timeout;

use crate::support::*;

const KEYS: [&[u8]; 6] = [b"a", b"a/1", b"a/2", b"a/b/1", b"a0", b"a\xff\xff"];
const PREFIXES: [&[u8]; 5] = [b"", b"a", b"a/", b"a/b/", b"a\xff"];

/// Keys, prefixes and leases are indexes. Each case starts with three leases.
#[derive(Clone, Debug)]
enum Operation {
    Txn {
        when: Vec<(u8, usize, Age)>,
        read: Option<Search>,
        writes: Vec<(usize, Option<Option<usize>>)>,
        otherwise: Option<Search>,
    },
    List(usize),
    Renew(usize),
    Revoke(usize),
    LeasedKeys(usize),
    Compact,
    /// Watches one of the entries that an earlier step left, from that step's revision.
    Watch(prop::sample::Index),
}

/// The revision that makes a comparison true, or one so many revisions ago.
type Age = Option<u64>;

#[derive(Clone, Debug)]
enum Search {
    Key(usize),
    Newest(usize, Age),
}

fn operations() -> impl Strategy<Value = Vec<Operation>> {
    use prop::collection::vec;
    use prop::option::{of, weighted};
    let (key, prefix, lease) = (|| 0..KEYS.len(), || 0..PREFIXES.len(), || 0..3usize);
    let search = move || {
        of(prop_oneof![
            key().prop_map(Search::Key),
            (prefix(), of(0..6u64)).prop_map(|(prefix, age)| Search::Newest(prefix, age)),
        ])
    };
    let when = vec((0..3u8, key(), weighted(0.3, 0..4u64)), 0..3);
    let writes = vec((key(), weighted(0.7, of(lease()))), 0..3);
    let operation = prop_oneof![
        24 => (when, search(), writes, search())
            .prop_map(|(when, read, writes, otherwise)| Operation::Txn { when, read, writes, otherwise }),
        2 => prefix().prop_map(Operation::List),
        1 => lease().prop_map(Operation::Renew),
        1 => lease().prop_map(Operation::Revoke),
        2 => lease().prop_map(Operation::LeasedKeys),
        1 => Just(Operation::Compact),
        3 => any::<prop::sample::Index>().prop_map(Operation::Watch),
    ];
    vec(operation, 1..50)
}

/// One store, with its keys, revisions and leases counted from the start of the case.
struct Side<S> {
    store: S,
    root: Vec<u8>,
    base: u64,
    leases: Vec<LeaseId>,
    history: Vec<(Vec<u8>, Revision)>,
}

impl<S: Store> Side<S> {
    async fn new(store: S, root: &str) -> Self {
        let mut side = Self {
            store,
            root: root.into(),
            base: 0,
            leases: Vec::new(),
            history: Vec::new(),
        };
        for _ in 0..3 {
            side.leases.push(side.store.grant(LONG).await.unwrap());
        }
        side.base = side.revision().await.get();
        side
    }

    fn key(&self, key: &[u8]) -> Vec<u8> {
        [&self.root, key].concat()
    }

    async fn revision(&self) -> Revision {
        let read = Some(Read::Key(self.root.clone()));
        self.store
            .txn(Txn {
                read,
                ..Txn::default()
            })
            .await
            .unwrap()
            .revision
    }

    fn describe(&self, entry: &Entry) -> String {
        let lease = self
            .leases
            .iter()
            .position(|lease| Some(*lease) == entry.lease);
        let revisions = [entry.created, entry.modified].map(|at| at.get() - self.base);
        format!(
            "{} {:?} {revisions:?} {lease:?}",
            entry.key.escape_ascii(),
            entry.value
        )
    }

    async fn perform(
        &mut self,
        operation: &Operation,
        patience: Duration,
    ) -> Result<String, Error> {
        let now = self.revision().await;
        let entries = self.store.list(&self.root).await?;
        self.history
            .extend(entries.iter().map(|entry| (entry.key.clone(), now)));
        let ago = |age: u64| Revision::new(now.get().saturating_sub(age).max(self.base));
        let search = |search: &Search| match *search {
            Search::Key(key) => Read::Key(self.key(KEYS[key])),
            Search::Newest(prefix, age) => Read::Newest {
                prefix: self.key(PREFIXES[prefix]),
                before: age.map(ago),
            },
        };
        Ok(match operation {
            Operation::Txn {
                when,
                read,
                writes,
                otherwise,
            } => {
                let compare = |&(kind, key, age): &(u8, usize, Age)| {
                    let key = self.key(KEYS[key]);
                    let entry = entries.iter().find(|entry| entry.key == key);
                    let at = |right: Option<Revision>| {
                        age.map(ago).or(right).unwrap_or(Revision::new(0))
                    };
                    match kind {
                        0 => Compare::Absent(key),
                        1 => Compare::Created(key, at(entry.map(|entry| entry.created))),
                        _ => Compare::Modified(key, at(entry.map(|entry| entry.modified))),
                    }
                };
                let write = |&(key, put): &(usize, Option<Option<usize>>)| match put {
                    Some(lease) => {
                        let value = vec![(now.get() - self.base) as u8];
                        Write::Put(
                            self.key(KEYS[key]),
                            value,
                            lease.map(|lease| self.leases[lease]),
                        )
                    }
                    None => Write::Delete(self.key(KEYS[key])),
                };
                let txn = Txn {
                    when: when.iter().map(compare).collect(),
                    read: read.as_ref().map(search),
                    writes: writes.iter().map(write).collect(),
                    otherwise: otherwise.as_ref().map(search),
                };
                let reply = self.store.txn(txn).await?;
                let found = reply.found.map(|entry| match entry.created {
                    // Keys that one transaction created have no order.
                    at if entries.iter().filter(|other| other.created == at).count() > 1 => {
                        format!("one created at {}", at.get() - self.base)
                    }
                    _ => self.describe(&entry),
                });
                format!(
                    "{} at {}: {found:?}",
                    reply.succeeded,
                    reply.revision.get() - self.base
                )
            }
            Operation::List(prefix) => {
                let listed = self.store.list(&self.key(PREFIXES[*prefix])).await?;
                listed.iter().map(|entry| self.describe(entry)).collect()
            }
            Operation::Renew(lease) => {
                format!("{:?}", self.store.renew(self.leases[*lease]).await?)
            }
            Operation::Revoke(lease) => {
                format!("{:?}", self.store.revoke(self.leases[*lease]).await?)
            }
            Operation::LeasedKeys(lease) => {
                let mut keys = self.store.leased_keys(self.leases[*lease]).await?;
                keys.sort();
                format!("{keys:?}")
            }
            Operation::Watch(index) if !self.history.is_empty() => {
                let (key, seen) = index.get(&self.history);
                match timeout(patience, self.store.deleted(key, *seen)).await {
                    Ok(result) => result.map(|()| "deleted".to_owned())?,
                    Err(_) => "quiet".to_owned(),
                }
            }
            Operation::Compact | Operation::Watch(_) => String::new(),
        })
    }
}

async fn compare(
    store: etcd::Etcd,
    root: String,
    operations: Vec<Operation>,
) -> Result<Vec<Outcome>, TestCaseError> {
    let (mut model, mut real) = (
        Side::new(KvStore::new(), &root).await,
        Side::new(store, &root).await,
    );
    let mut outcomes = Vec::new();
    for operation in operations.into_iter().chain([Operation::List(0)]) {
        if matches!(operation, Operation::Compact) {
            model.store.compact();
            let (at, options) = (
                real.revision().await.get(),
                CompactionOptions::new().with_physical(),
            );
            let compacted = real
                .store
                .client()
                .compact(at.cast_signed(), Some(options))
                .await;
            assert!(
                compacted
                    .err()
                    .is_none_or(|error| error.to_string().contains("compacted"))
            );
        }
        let expected = model
            .perform(&operation, Duration::from_millis(20))
            .await
            .map_err(|error| error.kind());
        // etcd brings a watch up to date every 100 ms.
        let quiet = expected.as_deref() == Ok("quiet");
        let patience = if quiet {
            Duration::from_millis(150)
        } else {
            seconds(20)
        };
        let found = real.perform(&operation, patience).await;
        prop_assert_eq!(
            &found.clone().map_err(|error| error.kind()),
            &expected,
            "{:?}: {:?}",
            operation,
            found
        );
        outcomes.push(expected);
    }
    Ok(outcomes)
}

type Outcome = Result<String, ErrorKind>;

#[test]
#[ignore = "needs servers: run tests/live"]
fn the_pure_model_conforms() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let server = runtime.block_on(Etcd::start());
    let store = runtime.block_on(connect(&server.url()));
    let config = ProptestConfig {
        cases: 60,
        max_shrink_iters: 200,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let seen = std::cell::RefCell::new(Vec::new());
    let result = runner.run(&operations(), |operations| {
        let root = format!("{:x}/", fastrand::u64(..));
        seen.borrow_mut()
            .extend(runtime.block_on(compare(store.clone(), root, operations))?);
        Ok(())
    });
    result.unwrap();
    let refusals = [ErrorKind::NotFound, ErrorKind::Invalid, ErrorKind::Expired].map(Err);
    for outcome in refusals
        .into_iter()
        .chain(["deleted", "quiet"].map(|word| Ok(word.to_owned())))
    {
        assert!(seen.borrow().contains(&outcome), "no case gave {outcome:?}");
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn long_lists_and_large_transactions_conform() {
    let server = Etcd::start().await;
    let (real, model) = (connect(&server.url()).await, KvStore::new());
    for (batch, size) in (0..20).map(|batch| (batch, 128)).chain([(20, 129)]) {
        let put = |index| Write::Put(format!("k/{index}/{batch}").into(), vec![0; 5000], None);
        let txn = Txn {
            writes: (0..size).map(put).collect(),
            ..Txn::default()
        };
        let replies = [real.txn(txn.clone()).await, model.txn(txn).await];
        let [found, expected] = replies.map(|reply| reply.map_err(|error| error.kind()));
        assert_eq!((found.is_ok(), found), (size == 128, expected));
    }
    for prefix in ["k/", ""] {
        let listed = real.list(prefix.as_bytes()).await.unwrap();
        assert!(listed.len() == 2560 && listed == model.entries(prefix));
    }
}

#[tokio::test]
#[ignore = "needs servers: run tests/live"]
async fn a_deletion_at_the_revision_of_a_compaction_is_not_missed() {
    let server = Etcd::start().await;
    let store = connect(&server.url()).await;
    write(&store, Write::Put("k".into(), Vec::new(), None)).await;
    write(&store, Write::Delete("k".into())).await;
    let physical = CompactionOptions::new().with_physical();
    store.client().compact(3, Some(physical)).await.unwrap();
    let watch = timeout(seconds(20), store.deleted(b"k", Revision::new(2))).await;
    assert_eq!(watch.unwrap().unwrap_err().kind(), ErrorKind::Expired);
}
