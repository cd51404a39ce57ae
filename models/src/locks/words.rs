//! How stories put requests, answers and states.

use tenure::backend::kv::{Compare, Entry, Read, Txn};
use tenure::locks::machine::Layout;
use tenure::locks::machine::client::{Effect, News, Step};

use super::spec::{Caller, Event, FENCED, State};
use super::world::{Answer, CLIENTS, Call, Cancels, CollectorKind, ID, Key, Locks, Rule};

pub(super) fn sizes(setup: &Locks) -> Vec<String> {
    let count = |number: usize, noun: &str| {
        format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
    };
    let mut sizes = vec![
        format!(
            "{} on {}",
            count(setup.callers.len(), "caller"),
            count(setup.clients.len(), "client")
        ),
        count(setup.collectors.len(), "collector"),
    ];
    let options = [
        (
            setup.cancels == Cancels::Freely,
            "any number of cancellations",
        ),
        (
            setup.cancels == Cancels::AsAFault,
            "a cancellation is a fault too",
        ),
        (setup.cancels == Cancels::Never, "no cancellations"),
        (setup.leases_fail, "the loss of a lease is a fault too"),
        (setup.only_unlocks_fail, "only unlocks fail"),
        (setup.slow_answers, "delayed and stale answers"),
    ];
    sizes.extend(
        options
            .iter()
            .filter(|option| option.0)
            .map(|option| option.1.to_owned()),
    );
    sizes
}

pub(super) fn call(setup: &Locks, call: &Call) -> String {
    match call {
        Call::Client(Effect::Send(_, Step::Join, txn)) => format!("create {}", txn.writes[0].key()),
        Call::Client(Effect::Send(ticket, Step::Look, txn)) => {
            let Some(Read::Newest { prefix, .. }) = &txn.read else {
                return "read nothing".to_owned();
            };
            format!(
                "find the key ahead of {}{}",
                Key::join(prefix, *ticket),
                condition(txn)
            )
        }
        Call::Client(Effect::Send(_, Step::Leave, txn)) | Call::Break(txn) => {
            format!("delete {}{}", txn.writes[0].key(), condition(txn))
        }
        Call::Client(Effect::Watch(_, key, _)) => format!("report the deletion of {key}"),
        Call::Client(Effect::Sweep(lease)) => format!("list the keys under the lease {lease}"),
        Call::Fenced(_, key, token, txn) => {
            let what = if txn.writes.is_empty() {
                "read the ID"
            } else {
                "publish a new ID"
            };
            match txn.when.len() {
                0 => format!("{what}{}", setup.wrapper.remark),
                1 => format!("{what} if {key} is still at revision {token}"),
                _ => format!("{what} if there is none and {key} is still at revision {token}"),
            }
        }
        Call::Client(_) => "grant a lease".to_owned(),
        Call::List => "list the locks".to_owned(),
    }
}

fn condition(txn: &Txn<Key, u8>) -> String {
    match txn.when.first() {
        Some(Compare::Created(_, at) | Compare::Modified(_, at)) => {
            format!(" if it is still at revision {at}")
        }
        _ => String::new(),
    }
}

pub(super) fn answer(call: &Call, answer: &Answer) -> String {
    match (call, answer) {
        (_, Answer::Granted(lease)) => format!("the lease {lease}"),
        (_, Answer::NoLease) => "the lease has ended".to_owned(),
        (_, Answer::Deleted) => "it was deleted".to_owned(),
        (_, Answer::Keys(keys)) => listing(keys.iter().map(Key::to_string)),
        (_, Answer::Listed(entries)) => listing(
            entries
                .iter()
                .filter(|entry| entry.lease.is_some())
                .map(placed),
        ),
        (_, Answer::Broke(true)) => "done".to_owned(),
        (_, Answer::Broke(false)) => "that key is gone".to_owned(),
        (Call::Client(Effect::Send(_, step, _)), Answer::Queue(reply, _)) => {
            match (step, reply.succeeded, &reply.found) {
                (Step::Join, true, None) => {
                    format!("created at revision {}, first in the queue", reply.revision)
                }
                (Step::Join, true, Some(ahead)) => format!(
                    "created at revision {}, behind {}",
                    reply.revision, ahead.key
                ),
                (Step::Join, false, _) => "it exists already".to_owned(),
                (Step::Look, true, None) => "there is none".to_owned(),
                (Step::Look, true, Some(ahead)) => ahead.key.to_string(),
                (Step::Leave, true, _) => "done".to_owned(),
                (_, false, _) => "that key is gone".to_owned(),
            }
        }
        (_, Answer::Queue(reply, _) | Answer::Fenced(reply, _)) => {
            let reads = matches!(call, Call::Fenced(.., txn) if txn.writes.is_empty());
            let words = match (reply.succeeded, reads, &reply.found) {
                (false, ..) => "refused",
                (true, false, _) => "done",
                (true, true, None) => "there is none",
                (true, true, Some(_)) => "there is one",
            };
            words.to_owned()
        }
    }
}

pub(super) fn news(news: &News<Key>, caller: &Caller) -> String {
    match (news, caller) {
        (News::Acquired(fence), _) => format!(
            "takes the lock as {}, with the token {}",
            fence.key(),
            fence.token()
        ),
        (News::Lost, Caller::Holding(..)) => "learns that it has lost the lock".to_owned(),
        (News::Lost, Caller::Waiting(_)) => "fails its caller".to_owned(),
        _ => "is done with that acquisition".to_owned(),
    }
}

/// What an actor has done that a rule does not allow.
pub(super) fn breach(setup: &Locks, state: &State, rule: &Rule, event: &Event) -> String {
    match *event {
        Event::Write { key, .. } if rule.name == FENCED.name => {
            format!("has written as {key}, which does not own the lock")
        }
        Event::Write { .. } => "has published a second ID over the first".to_owned(),
        Event::Unlock(.., entry) => format!(
            "has deleted {}, which a later acquisition is using",
            entry.key
        ),
        Event::Break(collector, entry) => {
            let wrong = match state.owner_since(entry.created) {
                _ if setup.collectors[collector] == CollectorKind::DryRun => "in a dry run",
                None if entry.lease.is_none() => "which is not a lock",
                None => "which was only waiting",
                Some(_) => "which had owned the lock for less than the limit",
            };
            format!("has removed {}, {wrong}", entry.key)
        }
        Event::Tell(..) => "is mistaken".to_owned(),
        Event::Report { .. } | Event::Refuse { .. } => "is misinformed by its guard".to_owned(),
        Event::Perform(..) => "has no need of what it does next".to_owned(),
    }
}

fn placed(entry: &Entry<Key, u8>) -> String {
    format!("{} at revision {}", entry.key, entry.created)
}

fn listing(items: impl Iterator<Item = String>) -> String {
    let items: Vec<_> = items.collect();
    if items.is_empty() {
        "none".to_owned()
    } else {
        items.join(", ")
    }
}

pub(super) fn facts(setup: &Locks, state: &State) -> Vec<String> {
    let mut keys: Vec<_> = state.lock_keys().collect();
    keys.sort_by_key(|entry| entry.created);
    let mut facts = vec![format!(
        "the keys of locks, oldest first: {}",
        listing(keys.into_iter().map(placed))
    )];
    facts.extend(state.etcd.get(&ID).map(|_| "an ID is published".to_owned()));
    for (caller, (client, name)) in state.callers.iter().zip(&setup.callers) {
        let stance = match caller {
            Caller::Idle => "wants no lock".to_owned(),
            Caller::Waiting(_) => format!("waits for the lock {name}"),
            Caller::Holding(_, fence) => {
                format!("believes that it holds the lock {name}, as {}", fence.key())
            }
            Caller::Deposed(_) => {
                format!("is still at work under the lock {name}, which it has lost")
            }
            Caller::Leaving(_) => format!("is releasing the lock {name}"),
        };
        let lease = state.clients[*client]
            .kept
            .filter(|lease| state.etcd.has_lease(*lease));
        let lease = lease.map(|lease| format!(", and keeps renewing the lease {lease}"));
        facts.push(format!(
            "{} {stance}{}",
            CLIENTS[*client],
            lease.unwrap_or_default()
        ));
    }
    facts
}
