//! Cilium's operator: it works from its caches, and keeps a table of life signs in memory.
//!
//! An event handler records a life sign for each add or update of the identity, and drops it for a
//! delete. A round records one if an endpoint names the identity. Once the last sign is older than
//! the timeout, a round marks the identity, or deletes it if it is marked already. The handler and
//! the round are separate tasks, and each reads in one step and acts in another.

use tenure::backend::server::Stored;
use tenure::heartbeat::machine::collector::{Change, Revision, Write};
use tenure::machine::{Time, Visit, Visitor};

use super::IDENTITY;
use crate::heartbeat::api::{Api, Call, Mark, Object};
use crate::heartbeat::properties::SIGN_AFTER_DELETE;
use crate::heartbeat::scenario;
use crate::heartbeat::setup::Heartbeat;
use crate::{NOW, Steps, TICK, World};

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(in crate::heartbeat) struct Operator {
    cached: Option<Stored<Object>>,
    cached_as_referenced: bool,
    /// Whether the event that the handler has yet to act on shows the identity to exist.
    event: Option<bool>,
    life_sign: Option<Time>,
    /// It stands in for a missing life sign.
    started: Option<Time>,
    /// What the round has read: the identity, and whether it is referenced.
    read: Option<(Stored<Object>, bool)>,
    may_restart: bool,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(in crate::heartbeat) enum ReferenceCache {
    Lags,
    NeverLags,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(in crate::heartbeat) enum Step {
    CacheCatchesUp,
    ReferenceCacheCatchesUp,
    HandleEvent,
    Read,
    Act,
    Restart,
}

impl Operator {
    /// The first list gives an add for every identity, and so a life sign.
    pub(in crate::heartbeat) fn new(api: &Api) -> Self {
        let cached = api.objects.get(&IDENTITY).cloned();
        Self {
            life_sign: cached.is_some().then_some(NOW),
            cached,
            cached_as_referenced: !api.referenced().is_empty(),
            started: Some(NOW),
            ..Self::default()
        }
    }
}

impl Heartbeat {
    pub(in crate::heartbeat) fn operator_steps(
        &self,
        world: &World<Self>,
        steps: &mut Steps<scenario::Step>,
    ) {
        let (Some(operator), api) = (&world.state.operator, &world.state.api) else {
            return;
        };
        let mut fair = |step| steps.fair(scenario::Step::Operator(step));
        if operator.event.is_some() {
            fair(Step::HandleEvent);
        } else if operator.cached.as_ref() != api.objects.get(&IDENTITY) {
            fair(Step::CacheCatchesUp);
        }
        let lags = self.operator == Some(ReferenceCache::Lags);
        if lags && operator.cached_as_referenced == api.referenced().is_empty() {
            fair(Step::ReferenceCacheCatchesUp);
        }
        let mut flights = world.flights().iter();
        let busy = flights.any(|it| it.actor() == self.collector(0) && !it.is_abandoned());
        if operator.read.is_some() {
            fair(Step::Act);
        } else if operator.cached.is_some() && !busy {
            fair(Step::Read);
        }
        if operator.may_restart {
            steps.free(scenario::Step::Operator(Step::Restart));
        }
    }

    pub(in crate::heartbeat) fn operator_takes(&self, world: &mut World<Self>, step: Step) {
        let actor = self.collector(0);
        let (Some(operator), api) = (&mut world.state.operator, &world.state.api) else {
            return;
        };
        let referenced = !api.referenced().is_empty();
        let in_words = |referenced| {
            if referenced {
                "referenced"
            } else {
                "unreferenced"
            }
        };
        match step {
            Step::CacheCatchesUp => {
                let cached = api.objects.get(&IDENTITY).cloned();
                operator.event = Some(cached.is_some());
                operator.cached.clone_from(&cached);
                let shown = || self.object_in_words(cached.as_ref());
                world.say(actor, |_| format!("'s cache catches up: {}", shown()));
            }
            Step::ReferenceCacheCatchesUp => {
                operator.cached_as_referenced = referenced;
                let shown = in_words(referenced);
                world.say(actor, |_| {
                    format!("'s cache of the references catches up: {shown}")
                });
            }
            Step::HandleEvent => {
                if operator.event.take() == Some(true) {
                    self.record_life_sign(world, "'s event handler records a life sign");
                } else {
                    operator.life_sign = None;
                    world.say(actor, |_| "'s event handler drops the life sign");
                }
            }
            Step::Read => {
                let lags = self.operator == Some(ReferenceCache::Lags);
                let referenced = if lags {
                    operator.cached_as_referenced
                } else {
                    referenced
                };
                let cached = operator.cached.clone();
                operator.may_restart = false;
                operator.read = cached.clone().map(|object| (object, referenced));
                world.say(actor, |_| {
                    let shown = self.object_in_words(cached.as_ref());
                    format!(
                        "'s round reads its caches: {shown}, {}",
                        in_words(referenced)
                    )
                });
            }
            Step::Act => {
                let last_sign = operator.life_sign.or(operator.started).unwrap_or(NOW);
                if let Some((object, referenced)) = operator.read.take() {
                    self.operator_acts(world, object, referenced, last_sign);
                }
            }
            Step::Restart => {
                **operator = Operator::new(api);
                world.abandon(actor, |_| true);
                world.say(
                    actor,
                    |_| "restarts, and gives every identity a fresh life sign",
                );
            }
        }
    }

    fn operator_acts(
        &self,
        world: &mut World<Self>,
        object: Stored<Object>,
        referenced: bool,
        last_sign: Time,
    ) {
        if referenced {
            self.record_life_sign(world, "'s round records a life sign");
            return self.operator_ends_round(world);
        }
        if NOW.since(last_sign) <= TICK * self.timeout.into() {
            world.say(
                self.collector(0),
                |_| "'s round finds a recent life sign, and ends",
            );
            return self.operator_ends_round(world);
        }
        let (change, stamp) = match object.body.mark {
            Mark::None => (Change::Mark, Some(NOW)),
            _ => (Change::Delete, None),
        };
        let Stored { uid, version, .. } = object;
        let (key, at) = (IDENTITY, Revision { uid, version });
        world.send(
            self.collector(0),
            Call::Write(Write { key, at, change }, stamp),
        );
    }

    fn record_life_sign(&self, world: &mut World<Self>, sentence: &'static str) {
        if let Some(operator) = &mut world.state.operator {
            operator.life_sign = Some(NOW);
        }
        if world.state.api.objects.get(&IDENTITY).is_none() {
            world.mark(SIGN_AFTER_DELETE);
        }
        world.say(self.collector(0), |_| sentence);
    }

    pub(in crate::heartbeat) fn operator_ends_round(&self, world: &mut World<Self>) {
        if let Some(operator) = &mut world.state.operator {
            operator.may_restart = self.restarts;
        }
    }
}

impl Visit for Operator {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.cached.visit(visitor);
        self.life_sign.visit(visitor);
        self.started.visit(visitor);
        self.read.visit(visitor);
    }
}
