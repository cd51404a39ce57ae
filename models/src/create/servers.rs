//! How the API server and the provider answer each request.

use tenure::backend::Preconditions;
use tenure::create::machine::{Record, Sight, Stage};
use tenure::machine::{Visit, Visitor};

use super::cloud::{Cloud, Id, Resource};
use super::object::{self, Object};
use super::properties::{self, RETAINED};
use super::setting::Setting;
use super::state::{Call, Effect, Input, State};
use super::weakness::Weakness;
use crate::{Route, Way, World};

/// An answer, in the words of the machine's input.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(super) struct Reply {
    pub(super) input: Input,
    /// The answer is out of date. A delete or an untag that lags says "not found".
    pub(super) lagging: bool,
}

impl Visit for Reply {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        self.input.visit(visitor);
    }
}

pub(super) fn route(call: &Call) -> Route {
    const API: &str = "the API server";
    const PROVIDER: &str = "the provider";
    match call {
        Call::Ours(Effect::Write(..) | Effect::Release(_), _) | Call::Annotate(_) => {
            Route::write(API)
        }
        Call::Ours(Effect::Reread, _) => Route::read(API),
        Call::Ours(Effect::Find(_) | Effect::Read(_), _) => Route::read(PROVIDER),
        Call::Ours(..) => Route::write(PROVIDER),
        // A failure would only end the judgement, and the next one starts afresh.
        Call::SweepRead(id) => Route::read(PROVIDER).lane(*id).reliable(),
        Call::SweepDelete(id) => Route::write(PROVIDER).lane(*id).reliable(),
    }
}

/// The resource that a delete or an untag is aimed at.
fn target(call: &Call) -> Option<Id> {
    match call {
        Call::Ours(Effect::Delete(id) | Effect::DeleteDuplicate(id) | Effect::Untag(id), _)
        | Call::SweepDelete(id) => Some(*id),
        _ => None,
    }
}

/// Whether a read asks about this resource.
fn asks_about(setting: &Setting, call: &Call, resource: &Resource) -> bool {
    match call {
        Call::Ours(Effect::Read(id), _) | Call::SweepRead(id) => resource.id == *id,
        Call::Ours(Effect::Find(stamp), _) if setting.is(Weakness::AdoptsAnyAttempt) => {
            resource.stamp.uid == stamp.uid
        }
        Call::Ours(Effect::Find(stamp), _) => resource.stamp == *stamp,
        _ => false,
    }
}

pub(super) fn lagging_ways(setting: &Setting, cloud: &Cloud, call: &Call) -> Vec<Way> {
    if !cloud.lags() {
        return Vec::new();
    }
    match target(call).and_then(|id| cloud.live(id)) {
        Some(place) => Vec::from_iter(cloud.resources[place].is_new().then_some(1)),
        None => cloud
            .ways(|resource| asks_about(setting, call, resource))
            .split_off(1),
    }
}

pub(super) fn serve(setting: &Setting, world: &mut World<Setting>, call: &Call, way: Way) -> Reply {
    let cloud = &mut world.state.cloud;
    let shown = |cloud: &Cloud| cloud.shown(way, |resource| asks_about(setting, call, resource));
    let place = target(call)
        .and_then(|id| cloud.live(id))
        .filter(|_| way == 0);
    let input = match call {
        Call::Ours(Effect::Write(unchanged, record), _) => write(setting, world, unchanged, record),
        Call::Ours(Effect::Release(unchanged), _) => {
            let unchanged = setting.tamper_with_release(unchanged);
            update(&mut world.state, &unchanged, |object| {
                object.finalizer = false
            })
        }
        Call::Annotate(write) => update(&mut world.state, &write.unchanged, |it| write.apply(it)),
        Call::Ours(Effect::Reread, _) => Input::Current(world.state.object().map(object::view)),
        Call::Ours(Effect::Create(stamp, params), _) => match cloud.create(setting, stamp, *params)
        {
            Some(id) => Input::Created(id),
            None if setting.abilities.token => Input::Rejected,
            None => Input::Failed,
        },
        Call::Ours(Effect::Find(_), _) => {
            let findable = |sight| setting.abilities.name || sight == Sight::Tagged;
            let shown = shown(cloud)
                .into_iter()
                .filter(|(_, sight)| findable(*sight));
            Input::Found(shown.map(|(id, _)| id).collect())
        }
        Call::Ours(Effect::Read(_), _) | Call::SweepRead(_) => Input::Seen(
            shown(cloud)
                .first()
                .map_or(Sight::Absent, |(_, sight)| *sight),
        ),
        Call::Ours(Effect::Untag(_), _) => {
            if let Some(place) = place {
                cloud.change(place, Sight::Untagged);
            }
            Input::Accepted
        }
        Call::Ours(..) | Call::SweepDelete(_) => {
            if let Some(place) = place {
                cloud.resources[place].deleted = true;
                if cloud.resources[place].retained {
                    world.mark(RETAINED);
                }
            }
            Input::Accepted
        }
    };
    Reply {
        input,
        lagging: way != 0,
    }
}

fn write(
    setting: &Setting,
    world: &mut World<Setting>,
    unchanged: &Preconditions,
    record: &Record<Id, u8>,
) -> Input {
    let before = world.state.object().cloned();
    let (unchanged, mut record) = setting.tamper_with_write(before.as_ref(), unchanged, record);
    // Decisions ask only whether a send was the first, so the count stops at two, unless the write
    // would then change nothing.
    let mut capped = record.clone();
    if let Stage::Open { sends, .. } = &mut capped.stage {
        *sends = (*sends).min(2);
    }
    if before
        .as_ref()
        .is_none_or(|before| before.body.record != capped)
    {
        record = capped;
    }
    let input = update(&mut world.state, &unchanged, |object| {
        object.record = record.clone();
        object.finalizer = !setting.is(Weakness::NoFinalizer);
        object.named.take_if(|_| record.stage != Stage::Closed);
        object.confirmed_absent = false;
    });
    if let (Some(before), Input::Written(_)) = (before, &input) {
        properties::judge_write(setting, world, &before, &record);
    }
    input
}

fn update(state: &mut State, unchanged: &Preconditions, edit: impl FnOnce(&mut Object)) -> Input {
    let result = state.server.update(&(), unchanged, edit);
    result.map_or(Input::Conflict, |object| Input::Written(object.version))
}

/// Whether a write can no longer have an effect. A name can come back to life, and an ID cannot.
pub(super) fn is_harmless(setting: &Setting, state: &State, call: &Call) -> bool {
    match call {
        Call::Ours(Effect::Write(unchanged, _) | Effect::Release(unchanged), _) => {
            let version = state.object().map(|object| &object.version);
            setting.weakness.is_none()
                && unchanged.version.is_some()
                && unchanged.version.as_ref() != version
        }
        _ => {
            !setting.abilities.name && target(call).is_some_and(|id| state.cloud.live(id).is_none())
        }
    }
}
