//! What people do to objects and resources.

use internment::Intern;
use tenure::backend::server::Stored;
use tenure::backend::{Preconditions, Propagation};
use tenure::create::Policy;
use tenure::create::machine::Health;

use super::{Ask, CHOSEN_NAME, Call, Id, RECORD, Setting, World};
use crate::create::spec::{Act, Assume, Object, Place, State, holds};
use crate::create::words;

const CONFIRM: &str = "tenure.dev/confirm-absent";

impl Act {
    pub(super) fn is_possible(self, setting: &Setting, world: &World) -> bool {
        let state = &world.state;
        let exists = |place| state.server.get(&place).is_some();
        match (self, state.first()) {
            (Self::Remove, _) => state.live().next().is_some(),
            (Self::Clone, _) => state.live().any(|it| it.trail.is_tagged()),
            (Self::Fail, _) => state.live().any(|it| !it.failed),
            (Self::Grant, _) => {
                // No round of the sweep lasts for the two days.
                let is_swept = |it: &crate::Flight<Setting>| matches!(it.call(), Call::Sweep(..));
                let is_calm = state.cases.is_empty() && !world.flights().iter().any(is_swept);
                !state.cloud.granted && (is_calm || !setting.assumes(Assume::Untag))
            }
            (Self::Squat, _) => {
                let is_calm = !state.cloud.lags() && world.flights().is_empty();
                state.live().next().is_none()
                    && (is_calm
                        || state.resources().next().is_none()
                        || !setting.assumes(Assume::Name))
            }
            (Self::Twin(place), _) => !exists(place) && state.live().next().is_some(),
            (Self::DeleteSecond, _) => state
                .objects()
                .any(|it| it.body.place != Place::First && !it.deleting),
            (Self::Reuse, first) => first.is_none(),
            (Self::Restore, first) => first.is_none() && state.backup.is_some(),
            (_, None) => false,
            (_, Some(Stored { deleting, body, .. })) => match self {
                Self::Delete => !deleting,
                Self::Edit => !deleting && body.params == 0,
                Self::Orphan | Self::Observe => {
                    body.policy == Policy::Manage
                        && !(body.text.condemned && setting.assumes(Assume::OrphanFirst))
                }
                Self::Pause => !body.text.paused,
                Self::Strip | Self::Replace | Self::ForceOut => body.text.finalizer,
                Self::Unname => body.text.bound.is_some() && body.text.named.is_some(),
                Self::Confirm => body
                    .text
                    .bound
                    .is_some_and(|id| state.cloud.live(id).is_none()),
                Self::BackUp => state.backup.is_none(),
                Self::Copy(place) => !exists(place) && body.text.finalizer,
                _ => body.is_readable() && body.text.finalizer,
            },
        }
    }

    pub(super) fn perform(self, setting: &Setting, world: &mut World) {
        if matches!(self, Self::Strip | Self::Replace | Self::ForceOut) {
            forsake(setting, world);
        }
        let state = &mut world.state;
        let first = state.first().map(|it| it.body.clone());
        let lives = state
            .objects()
            .map(|it| it.body.life)
            .chain(state.resources().filter_map(|it| it.life));
        // A send that is under way may be all that is left of the first life.
        let life = 1 + lives.max().unwrap_or(0);
        let place = state
            .cloud
            .resources
            .iter()
            .position(|it| it.exists && (self != Self::Fail || !it.failed));
        let id = place.map(|place| state.cloud.resources[place].id);
        let delete = |state: &mut State, place| {
            drop(
                state
                    .server
                    .delete(&place, &Preconditions::default(), Propagation::Unspecified),
            )
        };
        let annotate = |state: &mut State, name, value| {
            state.edit(|it| it.text = it.text.annotated(name, value))
        };
        let strip = |state: &mut State| {
            state.edit(|it| it.text = it.text.with_finalizers(false, it.text.needed))
        };
        let create =
            |state: &mut State, object: Object| drop(state.server.create(object.place, object));
        state.cloud.refuses |= setting.refusing && matches!(self, Self::Edit | Self::Delete);
        match (self, first, place) {
            (Self::Delete, ..) => delete(state, Place::First),
            (Self::DeleteSecond, ..) => [Place::Second, Place::Staging]
                .into_iter()
                .for_each(|place| delete(state, place)),
            (Self::Reuse, ..) => {
                state.backup = None;
                create(state, Object::new(setting, Place::First, life));
            }
            (Self::Edit, ..) => state.edit(|it| it.params = 1),
            (Self::Orphan, ..) => state.edit(|it| it.policy = Policy::Orphan),
            (Self::Observe, ..) => state.edit(|it| it.policy = Policy::Observe),
            (Self::Pause, ..) if setting.crossplane => {
                annotate(state, "crossplane.io/paused", Some("true".into()))
            }
            (Self::Pause, ..) => annotate(state, "tenure.dev/paused", Some("true".into())),
            (Self::Strip, ..) => strip(state),
            (Self::Unname, ..) => annotate(state, setting.name_annotation(), None),
            (Self::Confirm, ..) => confirm(state),
            (Self::Replace, ..) => state.edit(|it| {
                it.text = Object::new(setting, it.place, 0).text;
                it.returns += 1;
            }),
            (Self::ForceOut, first, _) => {
                state.backup = state
                    .backup
                    .take()
                    .or(first.filter(|_| setting.can(&[Self::Restore])));
                delete(state, Place::First);
                strip(state);
            }
            (Self::Restore, ..) => {
                let backup = if setting.can(&[Self::BackUp]) {
                    state.backup.clone()
                } else {
                    state.backup.take()
                };
                backup.into_iter().for_each(|it| {
                    create(
                        state,
                        Object {
                            returns: it.returns + 1,
                            ..it
                        },
                    )
                });
            }
            (Self::BackUp, first, _) => state.backup = first,
            (Self::Copy(place), Some(first), _) => create(
                state,
                Object {
                    place,
                    life,
                    returns: 0,
                    ..first
                },
            ),
            (Self::Twin(place), ..) => {
                let mut twin = Object::new(setting, place, life);
                twin.text = twin.text.annotated(setting.name_annotation(), id);
                create(state, twin);
            }
            (Self::Garble, ..) => state.edit(|it| it.decodes = false),
            (Self::Scramble, Some(first), _) => {
                let record = first
                    .text
                    .annotation(RECORD)
                    .map(|it| it.replace(r#""version":1"#, r#""version":2"#));
                annotate(state, RECORD, record.as_deref().map(Id::from));
            }
            (Self::Remove, _, Some(place)) => {
                state.cloud.resources[place].removed_from_outside = true;
                state.cloud.remove(place);
            }
            (Self::Fail, _, Some(place)) => state.cloud.finish(place, Health::Failed),
            (Self::Clone, _, Some(place)) => {
                let original = &state.cloud.resources[place];
                let (told, tags) = (original.told, original.trail.now().map(|look| look.tags));
                state.cloud.add(None, tags.unwrap_or_default(), None).told = told;
            }
            (Self::Squat, ..) => {
                state
                    .cloud
                    .add(Some(CHOSEN_NAME.into()), Intern::default(), None)
                    .retained = true
            }
            (Self::Grant, ..) => state.cloud.granted = true,
            _ => {}
        }
        world.say("a user", |_| words::act(self, id));
    }
}

/// Notes that the first object is about to lose its finalizer.
fn forsake(setting: &Setting, world: &mut World) {
    let is_sending = is_sending(world);
    let state = &mut world.state;
    state.hasty |= is_sending || state.cloud.lags();
    let Some(first) = state.first().cloned() else {
        return;
    };
    let life = Some(first.body.life);
    for resource in state.cloud.resources.iter_mut().filter(|it| it.exists) {
        if resource.life == life {
            resource.forsaken = true;
            resource.retained &= resource.told || !setting.assumes(Assume::Orphan);
        } else if setting.can(&[Act::Clone]) && holds(&first, resource) {
            (resource.forsaken, resource.stood_in_for) = (true, life);
        }
    }
}

/// Whether a create is on its way, or is about to be.
fn is_sending(world: &World) -> bool {
    world.flights().iter().any(|flight| match flight.call() {
        Call::Patch(patch) => patch.text.sends > 0 && flight.reply().is_some(),
        call => matches!(call, Call::Provider(Ask::Create(_))),
    })
}

fn confirm(state: &mut State) {
    state.edit(|it| {
        it.text = it
            .text
            .annotated(CONFIRM, Some(it.text.attempt.to_string().as_str().into()))
    });
}

/// An attempt is in doubt, and nothing more can come of it.
pub(super) fn is_awaited(world: &World) -> bool {
    let state = &world.state;
    let is_unanswered =
        |it: &Object| it.text.sends > 0 && it.text.named.is_none() && !it.text.confirmed;
    state.doubt
        && state
            .first()
            .is_some_and(|object| is_unanswered(&object.body))
        && state
            .replicas
            .iter()
            .all(|it| it.machine.memory.reply.is_none())
        && !is_sending(world)
}

/// A person looks in the provider, and writes on the halted object what they found.
pub(super) fn answer_halt(world: &mut World) {
    let state = &mut world.state;
    let life = state.first().map(|it| it.body.life);
    let found = state.live().find(|it| it.life == life).map(|it| it.id);
    match found {
        Some(_) => state.edit(|it| it.text = it.text.annotated("tenure.dev/external-name", found)),
        None => confirm(state),
    }
    world.say("a user", |_| match found {
        Some(id) => format!("finds {id}, and writes it as the external name"),
        None => "finds no resource, and confirms that on the object".to_owned(),
    });
}
