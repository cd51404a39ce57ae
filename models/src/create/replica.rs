//! A replica: it gives the production reconciler its inputs, and sends its requests.

use tenure::create::machine::reconcile::Reconciler;
use tenure::machine::{Machine, Time};

use super::setting::Setting;
use super::state::{Call, Effect, Input};
use super::weakness::Weakness;
use super::{crossplane, object, properties, words};
use crate::{Actor, NOW, World};

impl Setting {
    pub(super) fn reconcile(&self, world: &mut World<Self>, actor: Actor, behind: usize) {
        let Some(object) = world.state.cached(behind).cloned() else {
            return;
        };
        let cache = if behind == 0 { "cache" } else { "stale cache" };
        world.say(actor, |_| {
            format!(
                "reads the object from its {cache}: {}",
                words::object(&object)
            )
        });
        match self.upstream {
            Some(release) => crossplane::begin(release, world, actor, &object),
            None => {
                let view = self.tamper_with_view(object::view(&object));
                self.feed(world, actor, Input::Begin(view, object.body.spec), None);
            }
        }
    }

    pub(super) fn feed(
        &self,
        world: &mut World<Self>,
        actor: Actor,
        input: Input,
        intent: Option<Time>,
    ) {
        let mut effects = Vec::new();
        let machine = &mut world.state.replicas[actor.index()];
        machine.handle(NOW, input.clone(), &mut effects);
        for effect in effects {
            properties::judge_effect(self, world, actor, &input, &effect);
            match effect {
                Effect::Done(outcome) => {
                    if let Some(report) = words::outcome(&outcome) {
                        world.say(actor, |_| report);
                    }
                    if self.is(Weakness::ReplyForgotten) {
                        world.state.replicas[actor.index()] = Reconciler::new(self.rules(), None);
                    }
                }
                effect => {
                    let bounded = matches!(effect, Effect::Create(..)) && !self.late_sends;
                    world.send(actor, Call::Ours(effect, intent.filter(|_| bounded)));
                }
            }
        }
    }
}
