//! Actors, steps, requests and states, as a story tells them.

use tenure::backend::server::Stored;
use tenure::backend::{ErrorKind, Preconditions};
use tenure::heartbeat::Health;
use tenure::heartbeat::machine::collector::{Answer, Change};
use tenure::heartbeat::machine::holder::{self, Request};
use tenure::{Uid, Version};

use super::World;
use super::checks::{Heartbeat, Holders};
use super::spec::{Key, Mark, Object, Reference, State, Step};
use super::world::{Call, Reply};
use crate::cache::Event;
use crate::{Actor, NOW};

fn uid(uid: &Uid) -> String {
    format!("UID {}", uid.number().unwrap_or_default())
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn condition(id: Option<&Uid>, version: Option<&Version>) -> String {
    match (
        id.filter(|it| !it.is_empty()),
        version.filter(|it| !it.is_empty()),
    ) {
        (_, Some(version)) => format!("if it is still at version {version}"),
        (Some(id), None) => format!("at any version of {}", uid(id)),
        (None, None) => "unconditionally".to_owned(),
    }
}

pub(super) fn object_in_words(object: Option<&Stored<Object>>) -> String {
    let Some(object) = object else {
        return "absent".to_owned();
    };
    let mark = match object.body.mark {
        Mark::None => "unmarked",
        Mark::At(NOW) => "marked just now",
        Mark::At(time) => &format!(
            "marked {} ago",
            count(NOW.since(time).as_secs() as usize, "tick")
        ),
        Mark::NotATime => "with a mark that is not a time",
        Mark::FarAhead => "with a mark far in the future",
    };
    let deleting = ["", ", being deleted"][usize::from(object.deleting)];
    format!(
        "{} at version {}, {mark}{deleting}",
        uid(&object.uid),
        object.version
    )
}

impl Heartbeat {
    pub(super) fn holder(&self, index: usize) -> Actor {
        let name = match self.holders {
            Holders::Ours(1) => "the holder",
            Holders::Ours(_) => ["holder 1", "holder 2"][index],
            Holders::Agents(1, _) => "the agent",
            Holders::Agents(..) => ["agent 1", "agent 2"][index],
        };
        Actor::new(index as u8, name)
    }

    pub(super) fn collector(&self, index: usize) -> Actor {
        let name = match self.collectors {
            _ if self.operator.is_some() => "the operator",
            1 => "the collector",
            _ => ["collector 1", "collector 2"][index],
        };
        Actor::new((self.holders.count() + index) as u8, name)
    }

    pub(super) fn name(&self, key: Key) -> &'static str {
        match self.keys {
            1 if key == 0 => "the object",
            _ => ["object A", "object B"][usize::from(key)],
        }
    }

    pub(super) fn sizes(&self) -> Vec<String> {
        let holders = match self.holders {
            Holders::Ours(holders) => count(holders, "holder"),
            Holders::Agents(agents, _) => count(agents, "Cilium agent"),
        };
        let collectors = match self.operator {
            Some(_) => "Cilium's operator".to_owned(),
            None => count(self.collectors, "collector"),
        };
        let mut sizes = vec![format!(
            "{holders}, {collectors}, {}",
            count(self.keys.into(), "key")
        )];
        let lag = |states| format!("a cache skips all but a reference's last {states} states");
        sizes.extend(self.most_lag().map(lag));
        if self.restarts {
            sizes.push("any number of restarts, each after a finished round".to_owned());
        }
        sizes
    }

    pub(super) fn tell_of(&self, world: &mut World, step: Step) {
        let (holder, collector) = (|at| self.holder(at).name(), |at| self.collector(at).name());
        let (who, what, key) = match step {
            Step::Acquire(at, key) => (holder(at), "'s caller asks for {}", key),
            Step::Cancel(at, key) => (holder(at), "'s caller cancels its acquire of {}", key),
            Step::DropGuard(at, key) => (holder(at), "'s caller drops its guard for {}", key),
            Step::PodDies(at) => (holder(at), "'s Pod is deleted, and it never returns", 0),
            Step::OwnerTakesReference(at, _) => (holder(at), "'s reference goes with its Pod", 0),
            Step::StrangerDeletesReference(at, _) => {
                (holder(at), "'s reference is deleted by someone else", 0)
            }
            Step::StrangerDeletesObject(key) => ("someone", "deletes {}", key),
            Step::FinalizeObject(key) => ("a finalizer", "lets {} go", key),
            Step::FinalizeReference(at, _) => (holder(at), "'s reference loses its finalizer", 0),
            Step::CreateUser => ("someone", "creates a user, which names {}", 0),
            Step::DeleteUser => ("someone", "deletes the user", 0),
            Step::PauseEnds(at, _) => (holder(at), "has waited, and goes on", 0),
            Step::CheckIsDue(at) => (holder(at), "'s timer fires", 0),
            Step::TurnComes(at) => (collector(at), "'s rate limit allows a delete", 0),
            Step::Restart(at) => (collector(at), "restarts", 0),
            Step::CacheShows(..) | Step::Upstream(_) | Step::Weakened(_) => return,
        };
        world.say(who, |_| what.replace("{}", self.name(key)));
    }

    pub(super) fn grant_in_words(&self, key: Key, id: &Uid) -> String {
        format!("hands out a guard for {}, {}", self.name(key), uid(id))
    }

    pub(super) fn cached_in_words(&self, key: Key, event: &Event<Reference>) -> String {
        let shown = match event {
            Event::Seen(reference) => format!("at version {}", reference.version),
            Event::Gone(_) => "gone".to_owned(),
        };
        format!("'s cache shows its reference to {} {shown}", self.name(key))
    }

    pub(super) fn call_in_words(&self, call: &Call) -> String {
        let given = |at: &Preconditions| Some(condition(at.uid.as_ref(), at.version.as_ref()));
        let (key, (verb, condition)) = match call {
            Call::ListObjects => return "list the objects".to_owned(),
            Call::ListReferences(source) if *source == self.sources => {
                return "list the users".to_owned();
            }
            Call::ListReferences(_) if self.sources == 1 => {
                return "list the references".to_owned();
            }
            Call::ListReferences(source) => {
                return format!("list the references of kind {}", source + 1);
            }
            Call::Hold(key, request) => (
                *key,
                match request {
                    Request::CreateReference => ("create its reference to", None),
                    Request::RenewReference => ("renew its reference to", None),
                    Request::DeleteReference(at) => ("delete its reference to", given(at)),
                    Request::ReadObject | Request::Pause => ("read", None),
                    Request::CreateObject => ("create", None),
                    Request::ClearMark(at) => ("clear the mark of", given(at)),
                },
            ),
            Call::Write(write, _) => {
                let verb = match write.change {
                    Change::Mark => "mark",
                    Change::Unmark => "clear the mark of",
                    Change::Delete => "delete",
                };
                (
                    write.key,
                    (
                        verb,
                        Some(condition(Some(&write.at.uid), Some(&write.at.version))),
                    ),
                )
            }
        };
        let words = format!(
            "{verb} {} {}",
            self.name(key),
            condition.unwrap_or_default()
        );
        words.trim_end().to_owned()
    }

    pub(super) fn reply_in_words(&self, call: &Call, reply: &Reply) -> String {
        use holder::Reply::{
            Absent, Conflict, Deleting, Done, Failed, Marked, Reference, Unmarked,
        };
        let creates = matches!(
            call,
            Call::Hold(_, Request::CreateObject | Request::CreateReference)
        );
        let version = |at: &Preconditions| at.version.clone().unwrap_or_default();
        let words = match reply {
            Reply::Hold(Reference(at)) => &format!("done, at version {}", version(at)),
            Reply::Hold(Unmarked(id, _)) => &format!("{}, unmarked", uid(id)),
            Reply::Hold(Marked(at, id)) => {
                &format!("{} at version {}, marked", uid(id), version(at))
            }
            Reply::Hold(Deleting) => "it is being deleted",
            Reply::Hold(Conflict) if creates => "it exists already",
            Reply::Hold(Conflict) | Reply::Written(Answer::Conflict) => "it has changed",
            Reply::Hold(Absent) | Reply::Written(Answer::Absent) => "not found",
            Reply::Hold(Done) | Reply::Written(Answer::Done) => "done",
            Reply::ListFailed(ErrorKind::NotServed) => "that kind is not served",
            Reply::Hold(Failed) | Reply::Written(Answer::Failed) | Reply::ListFailed(_) => {
                "refused"
            }
            Reply::Objects(objects) => {
                let each = |(key, it): &(Key, _)| {
                    format!("{} is {}", self.name(*key), object_in_words(Some(it)))
                };
                &Vec::from_iter(objects.iter().map(each)).join("; ")
            }
            Reply::References(keys) => &Vec::from_iter(
                keys.iter()
                    .map(|key| format!("one names {}", self.name(*key))),
            )
            .join("; "),
        };
        if words.is_empty() { "none" } else { words }.to_owned()
    }

    pub(super) fn state_in_words(&self, state: &State) -> Vec<String> {
        let object = |key| {
            format!(
                "{} is {}",
                self.name(key),
                object_in_words(state.objects.get(&key))
            )
        };
        let mut facts: Vec<_> = (0..self.keys).map(object).collect();
        for (index, callers) in state.callers.iter().enumerate() {
            let who = self.holder(index);
            for key in (0..self.keys).filter(|key| state.reference(index, *key).is_some()) {
                facts.push(format!("{who} has a reference to {}", self.name(key)));
            }
            for (key, id, health) in &callers.guards {
                let warned = if *health == Health::Confirmed {
                    ""
                } else {
                    &format!(" ({health:?})")
                };
                facts.push(format!(
                    "{who}'s caller has a guard for {}, {}{warned}",
                    self.name(*key),
                    uid(id)
                ));
            }
            for key in &callers.waiting {
                facts.push(format!("{who}'s caller waits for {}", self.name(*key)));
            }
            if !callers.want_any() {
                facts.push(format!("no caller of {who} wants anything"));
            }
        }
        facts.extend(
            (state.user.iter().flatten()).map(|id| format!("a user relies on {}", uid(id))),
        );
        facts
    }
}
