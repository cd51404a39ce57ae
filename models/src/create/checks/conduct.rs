//! Three rules of conduct, beside the guarantees in `spec.rs`. They judge each decision as it is
//! made, so that a reconcile neither wastes requests nor misleads its caller.

use tenure::backend::server::Stored;
use tenure::create::Policy;
use tenure::create::machine::reconcile::{Effect, Outcome, Stop};

use crate::create::spec::{Assume, Object, Resource, holds};
use crate::rule::Holds::AtEach;
use crate::create::world::{Id, Rule, Setting};

/// A moment at which these rules are asked.
pub enum Event<'a> {
    /// A replica's write has changed this object.
    Wrote(&'a Stored<Object>),
    /// A replica that has read this object does something, or with `Done` reports.
    Decided(&'a Stored<Object>, &'a Effect<Id, u8>, Heard),
    /// The sweep has read the objects, and goes on with this resource.
    Sweeps(&'a Resource),
}

/// What came just before a decision.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Heard { Nothing, Answer, Conflict, Failure }

pub const NO_WRITE: Rule = Rule::new("a settled object costs no write",
    "A live object whose resource exists and has been handed over is not written to, except to note and clear a miss \
     by a read that lags past the grace period.",
    AtEach(|setting, state, event| match event {
        Event::Wrote(it) if !it.deleting && it.body.text.handed_over => {
            let is_about_a_miss = state.objects().chain([*it]).any(|o| o.body.text.missed);
            !state.live().any(|r| holds(it, r))
                || (is_about_a_miss && !setting.assumes(Assume::Lag))
        }
        _ => true,
    }));

pub const AS_ASKED: Rule = Rule::new("nothing is done unasked",
    "A paused object is left alone, nothing is created for an observed one, a resource outlasts those that need it, \
     and the provider is asked only for what it offers.",
    AtEach(|Setting { abilities, .. }, state, event| match event {
        Event::Decided(_, Effect::Done(_) | Effect::Reread, _) | Event::Wrote(_) => true,
        Event::Decided(it, _, Heard::Nothing) if it.body.text.paused => false,
        Event::Decided(it, Effect::Create(..), _) => {
            it.body.policy != Policy::Observe
                && !(it.deleting && (abilities.tags || abilities.name))
        }
        Event::Decided(it, Effect::Delete(_), _) => !(it.deleting && it.body.text.needed),
        Event::Decided(_, Effect::Find(_) | Effect::Search(_), _) => {
            abilities.tags || abilities.name
        }
        Event::Decided(_, effect, _) => abilities.tags || !matches!(effect, Effect::Untag(..)),
        Event::Sweeps(it) => !state
            .objects()
            .any(|o| o.body.text.paused && Some(o.body.life) == it.life),
    }));

pub const TRUTHFUL: Rule = Rule::new("the reported state is true",
    "What a reconcile reports agrees with what it saw, and the author's code has had its turn before a resource is \
     ready.",
    AtEach(|setting, state, event| match *event {
        Event::Decided(object, Effect::Done(outcome), heard) => match outcome {
            Outcome::Ready(id) => state
                .resources()
                .any(|it| it.id == *id && (it.prepared || !setting.announces)),
            Outcome::Halted(Stop::Missing(id), _)
                if setting.assumes(Assume::Lag) && object.body.text.written_on == object.uid =>
            {
                !state.live().any(|it| it.id == *id && it.life.is_some())
            }
            Outcome::Creating | Outcome::Overdue | Outcome::Busy(_) => !object.deleting,
            Outcome::Deleting | Outcome::Finalized => object.deleting,
            Outcome::Paused => object.body.text.paused,
            Outcome::Failed => heard == Heard::Failure,
            Outcome::Advanced => heard == Heard::Answer,
            Outcome::Stale | Outcome::Halted(..) => heard != Heard::Failure,
        },
        _ => true,
    }));
