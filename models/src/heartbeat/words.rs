//! Bounds, requests and states, as a story tells them.

use tenure::Uid;
use tenure::backend::Preconditions;
use tenure::backend::server::Stored;
use tenure::heartbeat::machine::collector::{Answer, Change};
use tenure::heartbeat::machine::holder::{self, Request};

use super::api::{Call, Key, Mark, Object, Reply};
use super::holder::LAG_WITH_FINALIZERS;
use super::safeguards::Weakness;
use super::scenario::State;
use super::setup::{Delays, Heartbeat, Holders};
use crate::{Bounds, NOW};

pub(super) fn uid(uid: &Uid) -> String {
    format!("UID {}", uid.number().unwrap_or_default())
}

fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

fn condition(at: &Preconditions) -> String {
    match (&at.uid, &at.version) {
        (_, Some(version)) => format!("if it is still at version {version}"),
        (Some(id), None) => format!("at any version of {}", uid(id)),
        (None, None) => "unconditionally".to_owned(),
    }
}

fn version(at: &Preconditions) -> String {
    format!("version {}", at.version.clone().unwrap_or_default())
}

impl Heartbeat {
    pub(super) fn name(&self, key: Key) -> &'static str {
        match self.keys {
            1 if key == 0 => "the object",
            _ => ["object A", "object B"][usize::from(key)],
        }
    }

    pub(super) fn state_sizes_and_assumptions(&self, bounds: Bounds) -> Bounds {
        let holders = match self.holders {
            Holders::Ours(holders) => count(holders as u8, "holder"),
            Holders::Stock { count: agents, .. } => count(agents as u8, "Cilium agent"),
        };
        let collectors = match self.operator {
            Some(_) => "Cilium's operator".to_owned(),
            None => count(self.collectors as u8, "collector"),
        };
        let mut bounds = bounds.size(format!(
            "{holders}, {collectors}, {}",
            count(self.keys, "key")
        ));
        if self.finalizers {
            bounds = bounds.size(format!(
                "a cache at most {LAG_WITH_FINALIZERS} changes behind"
            ));
        }
        if self.restarts {
            bounds = bounds.size("any number of restarts, each after a finished round");
        }
        if let Some(Delays {
            mark,
            cache,
            publish,
        }) = self.delays
        {
            bounds = bounds.assuming(format!(
                "In ticks, a mark lands within {mark}, clocks differ by {}, a cache lags by at most \
                 {cache} and a reference is published within {publish}; a mark is old after more than {}",
                self.skew, self.timeout
            ));
        }
        let ours = matches!(self.holders, Holders::Ours(1..));
        let assumptions = [
            (
                ours,
                Weakness::SharedName,
                "One live process uses a holder's name",
            ),
            (
                ours,
                Weakness::StrangerDeletes,
                "Nobody else deletes a live holder's references",
            ),
            (
                self.pods_die,
                Weakness::NoOwner,
                "A dead holder's references go with its Pod",
            ),
        ];
        for (applies, unless, assumption) in assumptions {
            if applies && !self.lacks(unless) {
                bounds = bounds.assuming(assumption);
            }
        }
        bounds
    }

    pub(super) fn call_in_words(&self, call: &Call) -> String {
        match call {
            Call::Hold(key, request) => {
                let name = self.name(*key);
                match request {
                    Request::CreateReference => format!("create its reference to {name}"),
                    Request::RenewReference => format!("renew its reference to {name}"),
                    Request::DeleteReference(at) => {
                        format!("delete its reference to {name} {}", condition(at))
                    }
                    Request::ReadObject => format!("read {name}"),
                    Request::CreateObject => format!("create {name}"),
                    Request::ClearMark(at) => format!("clear the mark of {name} {}", condition(at)),
                    Request::Pause => "wait".to_owned(),
                }
            }
            Call::ListObjects => "list the objects".to_owned(),
            Call::ListReferences(_) if self.sources == 1 => "list the references".to_owned(),
            Call::ListReferences(source) => format!("list the references of kind {}", source + 1),
            Call::Write(write, _) => {
                let verb = match write.change {
                    Change::Mark => "mark",
                    Change::Unmark => "clear the mark of",
                    Change::Delete => "delete",
                };
                format!(
                    "{verb} {} {}",
                    self.name(write.key),
                    condition(&self.preconditions(write))
                )
            }
        }
    }

    pub(super) fn reply_in_words(&self, call: &Call, reply: &Reply) -> String {
        let creates = matches!(
            call,
            Call::Hold(_, Request::CreateObject | Request::CreateReference)
        );
        let if_deleting = |deleting: &bool| if *deleting { ", being deleted" } else { "" };
        match reply {
            Reply::Hold(holder::Reply::Reference { at, deleting }) => {
                format!("done, at {}{}", version(at), if_deleting(deleting))
            }
            Reply::Hold(holder::Reply::Object {
                at,
                deleting,
                marked,
                payload,
            }) => {
                let mark = if *marked { "marked" } else { "unmarked" };
                format!(
                    "{} at {}, {mark}{}",
                    uid(payload),
                    version(at),
                    if_deleting(deleting)
                )
            }
            Reply::Hold(holder::Reply::Conflict) if creates => "it exists already".to_owned(),
            Reply::Hold(holder::Reply::Conflict) | Reply::Written(Answer::Conflict) => {
                "it has changed".to_owned()
            }
            Reply::Hold(holder::Reply::Absent) | Reply::Written(Answer::Absent) => {
                "not found".to_owned()
            }
            Reply::Hold(holder::Reply::Done) | Reply::Written(Answer::Done) => "done".to_owned(),
            Reply::Hold(holder::Reply::Failed) | Reply::Written(Answer::Failed) => {
                "refused".to_owned()
            }
            Reply::Objects(objects) if objects.is_empty() => "none".to_owned(),
            Reply::Objects(objects) => {
                let each = objects.iter().map(|(key, object)| {
                    format!(
                        "{} is {}",
                        self.name(*key),
                        self.object_in_words(Some(object))
                    )
                });
                each.collect::<Vec<_>>().join("; ")
            }
            Reply::References(keys) if keys.is_empty() => "none".to_owned(),
            Reply::References(keys) => {
                let names: Vec<_> = keys.iter().map(|key| self.name(*key)).collect();
                format!("they name {}", names.join(" and "))
            }
        }
    }

    pub(super) fn object_in_words(&self, object: Option<&Stored<Object>>) -> String {
        let Some(object) = object else {
            return "absent".to_owned();
        };
        let mark = match object.body.mark {
            Mark::None => "unmarked".to_owned(),
            Mark::At(NOW) => "marked just now".to_owned(),
            Mark::At(time) => format!("marked {} ago", count(NOW.since(time).as_secs(), "tick")),
            Mark::Garbled => "with a mark that is not a time".to_owned(),
            Mark::Future => "with a mark far in the future".to_owned(),
        };
        let deleting = if object.deleting {
            ", being deleted"
        } else {
            ""
        };
        format!(
            "{} at version {}, {mark}{deleting}",
            uid(&object.uid),
            object.version
        )
    }

    pub(super) fn cached_in_words(&self, key: Key, at: Option<&Preconditions>) -> String {
        let shown = at.map_or("gone".to_owned(), |at| format!("at {}", version(at)));
        format!("'s cache shows its reference to {} {shown}", self.name(key))
    }

    pub(super) fn state_in_words(&self, state: &State) -> Vec<String> {
        let object = |key| {
            format!(
                "{} is {}",
                self.name(key),
                self.object_in_words(state.api.objects.get(&key))
            )
        };
        let mut facts: Vec<_> = (0..self.keys).map(object).collect();
        for (index, callers) in state.callers.iter().enumerate() {
            let who = self.holder(index);
            for key in state.api.references[index].objects().keys() {
                facts.push(format!("{who} has a reference to {}", self.name(*key)));
            }
            for (key, id) in &callers.guards {
                facts.push(format!(
                    "{who}'s caller has a guard for {}, {}",
                    self.name(*key),
                    uid(id)
                ));
            }
            for key in &callers.waiting {
                facts.push(format!("{who}'s caller waits for {}", self.name(*key)));
            }
            if callers.guards.is_empty() && callers.waiting.is_empty() {
                facts.push(format!("no caller of {who} wants anything"));
            }
        }
        facts
    }
}
