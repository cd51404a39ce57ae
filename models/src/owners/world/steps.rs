//! Which steps are possible when.

use super::{Act, Model};
use crate::owners::spec::*;
use crate::{Steps, World};

#[rustfmt::skip]
pub(super) fn steps(model: &Model, world: &World<Model>, steps: &mut Steps<Step>) {
    let State { cluster, replicas, unborn } = &world.state;
    for (actor, replica) in model.collectors().zip(replicas) {
        replica.turns(world, actor).for_each(|job| steps.fair(Step::Turn(actor, job)));
        replica.cache.offer(steps, |name, skip| Step::Watch(actor, *name, skip));
        if replica.knows_widgets != cluster.widgets_served || replica.knows_beta != model.has_beta { steps.fair(Step::Discover(actor)) }
        if replica.knows_widgets { steps.fault(Step::Rewatch(actor)) }
        if !model.assumes(WATCHES_GO_ON) {
            replica.dependents().for_each(|name| steps.fault(Step::Rewind(actor, name)));
        }
    }
    for (&name, Object { deleting, body, .. }) in cluster.server.objects() {
        if *deleting && body.held && model.assumes(OTHERS_LET_GO) { steps.fair(Step::LetGo(name)) }
        if model.busy.contains(&name) && !(model.assumes(CYCLES_REST) && cluster.on_cycle.any_from(body.uid)) {
            match model.assumes(WRITERS_PAUSE) && model.is_between_read_and_write(world, name) {
                true => steps.fault(Step::Touch(name)),
                false => steps.free(Step::Touch(name)),
            }
        }
        for &policy in model.deletes {
            if !deleting || body.policy != policy { steps.user(Step::Delete(name, policy)) }
        }
        for (&owner, other) in cluster.server.objects() {
            if model.may(Act::AddReference) && owner != name && !body.names(other.body.uid) {
                steps.user(Step::AddReference(name, owner));
            }
        }
        for position in 0..body.references.len() {
            if model.may(Act::RemoveReference) { steps.user(Step::RemoveReference(name, position)) }
        }
    }
    for body in unborn {
        if cluster.server.get(&body.name()).is_none() { steps.user(Step::Create(body.uid)) }
    }
    if model.may(Act::RemoveCrd) && cluster.widgets_served { steps.user(Step::RemoveCrd) }
    if model.may(Act::Adopt) { steps.user(Step::Adopt) }
}
