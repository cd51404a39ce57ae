//! A replica: it does for the production reconciler what the driver does.

use std::time::Duration;

use tenure::backend::server::Stored;
use tenure::create::machine::reconcile::{Made, Memory, Outcome, Reconciler};
use tenure::create::machine::{Record, Stage};
use tenure::machine::{Failure, Time, Visit};

use super::wire::Dialect;
use super::{
    Answer, Ask, Call, Create, Effect, Id, Input, Look, Patch, Reply, Second, Setting, World,
};
use crate::create::checks::conduct::{Event, Heard};
use crate::create::spec::{Act, Assume, Object, Place, Step};
use crate::create::words;
use crate::{Actor, NOW, Steps};

#[derive(Clone, Debug, Eq, Hash, PartialEq, Visit)]
pub struct Replica {
    pub place: Place,
    pub machine: Reconciler<Id, u8>,
    /// The object as the pass under way last read or wrote it.
    pub seen: Option<Stored<Object>>,
    /// Its last reconcile stopped with a message.
    pub halted: bool,
    /// How often the object had been replaced or restored, at the send whose answer it awaits or holds.
    sent_after: u8,
}

impl Replica {
    pub(super) fn new(place: Place) -> Self {
        Self {
            place,
            machine: Reconciler::new(Memory::default()),
            seen: None,
            halted: false,
            sent_after: 0,
        }
    }

    pub fn forget(&mut self) {
        *self = Self::new(self.place);
    }

    /// The note of a send is read only once a record is lost, and only until the send must show.
    pub(super) fn tidy(&mut self, setting: &Setting) {
        let matters =
            |at: Time| setting.can(&[Act::Replace]) && NOW.since(at) < setting.rules().settling();
        self.machine.memory.sent.take_if(|(_, at)| !matters(*at));
        if self.seen.is_none() && self.machine.memory.reply.is_none() {
            self.sent_after = 0;
        }
    }
}

/// What came before a decision.
#[derive(Clone, Copy)]
struct Context<'a> {
    heard: Heard,
    intent: Option<Time>,
    looks: &'a [Look],
}

impl Setting {
    pub(super) fn offer_reconciles(&self, world: &World, steps: &mut Steps<Step>) {
        let (state, replicas) = (&world.state, &world.state.replicas);
        for (actor, place) in self.loops() {
            let replica = &replicas[actor.index()];
            // Of two replicas that are alike, the first stands for both.
            let is_alike =
                actor.index() == 1 && self.second == Second::Replica && *replica == replicas[0];
            if replica.seen.is_some() || is_alike {
                continue;
            }
            let decodes = |behind| {
                state
                    .cached(place, behind)
                    .is_some_and(|it| it.body.decodes)
            };
            if decodes(0) {
                steps.fair(Step::Reconcile(actor, 0));
            }
            for behind in (1..=state.server.history().len()).filter(|behind| decodes(*behind)) {
                steps.free(Step::Reconcile(actor, behind));
            }
        }
    }

    fn asks(&self, world: &World) -> bool {
        !self.withholds || !world.state.resources().any(|it| it.told)
    }

    fn dialect_of(&self, actor: Actor, place: Place) -> Dialect {
        let is_other_scope = actor.index() == 1 && self.second == Second::OtherScope;
        let mut dialect = self.dialect(place == Place::Staging || is_other_scope);
        if self.aliased && place == Place::Second {
            dialect.account = Some("team-b");
        }
        dialect
    }

    pub(super) fn reconcile(&self, world: &mut World, actor: Actor, behind: usize) {
        let place = world.state.replicas[actor.index()].place;
        let Some(object) = world.state.cached(place, behind).cloned() else {
            return;
        };
        let cache = if behind == 0 { "cache" } else { "stale cache" };
        world.say(actor, |_| {
            format!(
                "reads the object from its {cache}: {}",
                words::object(&object)
            )
        });
        world.state.replicas[actor.index()].seen = Some(object.clone());
        if self.seam.begin(self, world, actor) {
            return;
        }
        let context = Context {
            heard: Heard::Nothing,
            intent: None,
            looks: &[],
        };
        match self.dialect_of(actor, place).view(&object) {
            Ok(view) => self.feed(
                world,
                actor,
                Input::Begin(view, self.asks(world).then_some(object.body.params)),
                context,
            ),
            Err(problem) => stop(world, actor, &problem),
        }
    }

    pub(super) fn resume(&self, world: &mut World, actor: Actor, call: &Call, answer: Answer) {
        let replica = &mut world.state.replicas[actor.index()];
        let dialect = self.dialect_of(actor, replica.place);
        let mut context = Context {
            heard: Heard::Answer,
            intent: call.intent(),
            looks: &[],
        };
        let input = match (&answer, call) {
            (Ok(Reply::Written(object)), _) => {
                Input::Written(replica.seen.insert(object.clone()).version.clone())
            }
            (Ok(Reply::Conflict), _) => Input::Conflict,
            (Ok(Reply::Objects(objects)), Call::Census(_, id, uid, owner)) => {
                let mut holders = dialect.census(objects, *id, uid.as_ref());
                if dialect
                    .add_namesake(objects, *owner, &mut holders)
                    .is_none()
                {
                    return stop(
                        world,
                        actor,
                        "the object in the resource's tags does not decode",
                    );
                }
                Input::Holders(holders)
            }
            (Ok(Reply::Objects(objects)), _) => match objects.first() {
                None => Input::Current(None),
                Some(object) => match dialect.view(replica.seen.insert(object.clone())) {
                    Ok(mut view) if object.body.decodes => {
                        // A tick is too coarse to show that another intent bears another time.
                        if let Stage::Open(open) = &mut view.record.stage
                            && object.body.returns != replica.sent_after
                        {
                            open.at = open.at + Duration::from_nanos(1);
                        }
                        Input::Current(Some(view))
                    }
                    Ok(_) => return stop(world, actor, "the object does not decode"),
                    Err(problem) => return stop(world, actor, &problem),
                },
            },
            (Ok(Reply::Created(id, goes_on)), _) => Input::Created(Made {
                id: *id,
                operation: goes_on.then_some(*id),
            }),
            (Ok(Reply::Shown(looks, _)), _) => {
                context.looks = looks;
                match call {
                    Call::Provider(Ask::Find(queries)) => {
                        Input::Found(dialect.sights(*queries, looks))
                    }
                    _ => Input::Seen(looks.last().map(|look| dialect.sight(*look))),
                }
            }
            (Ok(Reply::Polled(polled)), _) => Input::Polled(*polled),
            (Ok(Reply::Accepted(_)), _) => Input::Accepted,
            (Ok(Reply::Refused(_)) | Err(Failure::Rejected), Call::Provider(_))
                if !self.all_errors_unknown =>
            {
                Input::Rejected
            }
            (Ok(Reply::InUse), _) if self.rejects_taken_names => Input::Rejected,
            _ => Input::Failed,
        };
        match input {
            Input::Conflict => context.heard = Heard::Conflict,
            Input::Rejected | Input::Failed => context.heard = Heard::Failure,
            _ => {}
        }
        self.feed(world, actor, input, context);
        // The driver reports the provider's words.
        world.state.replicas[actor.index()].halted |=
            answer == Ok(Reply::InUse) && self.can(&[Act::Squat]);
    }

    fn feed(&self, world: &mut World, actor: Actor, mut input: Input, context: Context<'_>) {
        let mut rules = self.rules();
        rules.chosen &= self.asks(world);
        let replica = &mut world.state.replicas[actor.index()];
        self.seam.input(replica, &mut input);
        let Some(seen) = replica.seen.clone() else {
            return;
        };
        let mut effect = replica.machine.handle(&rules, NOW, input);
        let announces_send = matches!(
            effect,
            Effect::Write(
                _,
                Record {
                    stage: Stage::Open(_),
                    ..
                }
            )
        ) && matches!(
            replica
                .machine
                .clone()
                .handle(&rules, NOW, Input::Written(seen.version.clone())),
            Effect::Create(..)
        );
        if matches!(effect, Effect::Create(..)) {
            replica.sent_after = seen.body.returns;
        }
        let (place, intent) = (
            replica.place,
            (announces_send && self.assumes(Assume::Delay)).then_some(NOW),
        );
        self.seam.effect(&seen, &mut effect);
        self.judge(world, &Event::Decided(&seen, &effect, context.heard));

        let dialect = self.dialect_of(actor, place);
        let patch = |unchanged, text| {
            Call::Patch(Patch {
                place,
                unchanged,
                text,
                intent,
            })
        };
        let mut call = match effect {
            Effect::Write(unchanged, mut record) => {
                // While no wait doubles, all that matters is whether a send was the first. A write
                // that lands late must still differ from the one before, or it would keep the version.
                if let Stage::Open(open) = &mut record.stage
                    && (open.sends > 3 || self.assumes(Assume::Delay))
                {
                    open.sends = open.sends.min(2);
                }
                match dialect.write(&seen, record) {
                    Ok(text) => patch(unchanged, text),
                    Err(problem) => return stop(world, actor, &problem),
                }
            }
            Effect::Release(unchanged) => patch(unchanged, dialect.release(&seen)),
            Effect::Reread => Call::Get(place),
            Effect::Census(id, uid) => {
                let look = context.looks.iter().find(|look| Some(look.id) == id);
                Call::Census(place, id, uid, look.and_then(|look| dialect.owner(*look)))
            }
            Effect::Create(stamp, params) => Call::Provider(Ask::Create(Create {
                identity: dialect.identity(&seen, &stamp),
                params: if self.abilities.token { params } else { 0 },
                life: seen.body.life,
                intent: context.intent,
            })),
            Effect::Find(stamp) => Call::Provider(Ask::Find(dialect.queries(&seen, &stamp, false))),
            Effect::Search(stamp) => {
                Call::Provider(Ask::Find(dialect.queries(&seen, &stamp, true)))
            }
            Effect::Read(id) => Call::Provider(Ask::Read(id)),
            Effect::Poll(id) => Call::Provider(Ask::Poll(id)),
            Effect::Announce(id) => Call::Prepare(id),
            Effect::Delete(id) | Effect::DeleteDuplicate(id) => Call::Provider(Ask::Delete(id)),
            Effect::Untag(id, removal) => {
                Call::Provider(Ask::Untag(id, dialect.tags_to_remove(removal)))
            }
            Effect::Done(outcome) => return self.report(world, actor, &outcome),
        };
        self.seam.call(&mut call);
        world.send(actor, call);
    }

    /// Ends a pass.
    pub fn report(&self, world: &mut World, actor: Actor, outcome: &Outcome<Id>) {
        let replica = &mut world.state.replicas[actor.index()];
        replica.seen = None;
        if !matches!(
            outcome,
            Outcome::Advanced | Outcome::Stale | Outcome::Failed | Outcome::Creating
        ) {
            replica.halted = matches!(outcome, Outcome::Halted(..));
        }
        if let Outcome::Ready(id) = outcome {
            world.state.note(*id, |it| it.told = true);
        }
        world.mark(words::report(outcome));
        if let Some(words) = words::outcome(outcome) {
            world.say(actor, |_| words);
        }
    }
}

/// Ends a pass with an error.
fn stop(world: &mut World, actor: Actor, problem: &str) {
    let replica = &mut world.state.replicas[actor.index()];
    replica.machine = Reconciler::new(replica.machine.memory.clone());
    (replica.seen, replica.halted) = (None, true);
    world.mark(words::STOPS);
    world.say(actor, |_| format!("stops: {problem}"));
}
