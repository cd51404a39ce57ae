//! Which rules a world is held to, and what it must reach for each to mean something.

use super::{AS_ASKED, NO_WRITE, RULES, TRUTHFUL};
use crate::Property;
use crate::create::spec::{Act, Assume, Resource, State, holds};
use crate::create::spec::{
    CONVERGES, GOES_ON, GONE, KEPT, NEVER_TWO, NO_LEAK, NO_SILENT_LEAK, ONE_HOLDER, RECORDED,
    RETAINED,
};
use crate::create::words::{KEEPS, STOPS};
use crate::create::world::{Birth, Rule, Second, Setting, Start, Untag, World};

type Witness = (&'static str, fn(&State) -> bool);

pub fn properties(setting: &Setting) -> Vec<Property<Setting>> {
    let property = |rule: Rule| {
        let (own, witnesses) = (setting.clone(), witnesses(setting, rule.name)?);
        let mut property = rule.property(move |holds, it: &World| holds(&own, &it.state));
        for (name, reached) in witnesses {
            property = property.witness(name, move |it| reached(&it.state));
        }
        for (_, mark) in marks(setting)
            .into_iter()
            .filter(|(is_due, _)| *is_due && rule.name == TRUTHFUL.name)
        {
            property = property.witness_marked(mark);
        }
        Some(property)
    };
    RULES.into_iter().filter_map(property).collect()
}

fn marks(setting: &Setting) -> [(bool, &'static str); 7] {
    let odd = [Act::Twin(crate::create::spec::Place::Second), Act::Scramble];
    [
        (true, "reports ready"),
        (setting.birth != Birth::AtOnce, "reports pending"),
        (setting.can(&[Act::Delete]), "reports deleting"),
        (setting.can(&[Act::Delete]), "reports finalized"),
        (setting.can(&[Act::Pause]), "reports paused"),
        (
            setting.can(&odd) || setting.second == Second::OtherScope || setting.needs_a_person(),
            STOPS,
        ),
        (setting.sweep && setting.start != Start::Import, KEEPS),
    ]
}

fn any(state: &State, test: impl Fn(&Resource) -> bool) -> bool {
    state.resources().any(test)
}

/// `None` if the rule is not promised in this world, or nothing in it could break the rule.
fn witnesses(setting: &Setting, rule: &str) -> Option<Vec<Witness>> {
    let is_timeless = !setting.assumes(Assume::Delay) && !setting.assumes(Assume::Lag);
    let (deletes, forces) = (setting.can(&[Act::Delete]), setting.can(&[Act::ForceOut]));
    let orphans = deletes && setting.can(&[Act::Orphan, Act::Observe]);
    let is_crowded = setting
        .acts
        .iter()
        .any(|act| matches!(act, Act::Copy(_) | Act::Twin(_)));
    let has_strangers = setting.can(&[Act::Squat]) || setting.start == Start::Import;
    let has_strays = (forces && setting.abilities.tags && !setting.deletes_unowned)
        || setting.can(&[Act::Clone]);
    let table: [(Rule, bool, bool, Witness); 19] = [
        (
            KEPT,
            true,
            true,
            ("a resource is handed over", |it| any(it, |it| it.told)),
        ),
        (
            KEPT,
            true,
            forces,
            ("a ready resource outlives its object", |it| {
                it.first().is_none() && any(it, |it| it.told && it.exists)
            }),
        ),
        (
            ONE_HOLDER,
            is_crowded,
            true,
            ("two objects name one resource", |state| {
                any(state, |it| {
                    state.objects().filter(|o| o.body.text.names(it.id)).count() > 1
                })
            }),
        ),
        (
            NEVER_TWO,
            !is_timeless,
            true,
            ("a resource exists", |it| it.live().next().is_some()),
        ),
        (
            GONE,
            !is_timeless,
            true,
            ("the finalizer guards a resource", |it| {
                it.objects().any(|o| o.body.text.finalizer) && it.live().next().is_some()
            }),
        ),
        (
            GONE,
            !is_timeless,
            deletes,
            ("an object goes after its resource", |it| {
                it.first().is_none() && any(it, |it| it.deleted)
            }),
        ),
        (
            RECORDED,
            true,
            true,
            ("a resource is recorded", |it| any(it, |it| it.recorded)),
        ),
        (
            RETAINED,
            orphans || has_strangers,
            true,
            ("a resource is not ours to delete", |it| {
                any(it, |it| it.retained)
            }),
        ),
        (
            RETAINED,
            orphans || has_strangers,
            orphans,
            ("an orphan outlives its object", |it| {
                it.first().is_none() && any(it, |it| it.retained && it.recorded && it.exists)
            }),
        ),
        (
            NO_LEAK,
            setting.untag == Untag::Works || !is_timeless,
            true,
            ("a resource is not held for a while", |state| {
                state
                    .live()
                    .any(|it| !state.objects().any(|o| holds(o, it)))
            }),
        ),
        (
            NO_LEAK,
            setting.untag == Untag::Works || !is_timeless,
            is_timeless && (setting.faults.0 > 0 || setting.second != Second::Nobody),
            ("a duplicate exists for a while", |it| it.live().count() > 1),
        ),
        (
            NO_SILENT_LEAK,
            setting.sweep || has_strays,
            true,
            ("the sweep has something to list", |it| {
                any(it, |it| it.exists)
            }),
        ),
        (
            NO_SILENT_LEAK,
            setting.sweep || has_strays,
            has_strays,
            ("the sweep reports a stray", |it| any(it, |it| it.reported)),
        ),
        (
            GOES_ON,
            setting.can(&[Act::Restore]) || (setting.can(&[Act::Replace]) && !is_timeless),
            true,
            ("an object has its old resource again", |state| {
                state
                    .objects()
                    .any(|o| o.body.returns > 0 && any(state, |it| it.told && holds(o, it)))
            }),
        ),
        (
            CONVERGES,
            true,
            true,
            ("an object is not ready yet", |it| {
                it.objects()
                    .any(|o| !o.body.text.handed_over || o.deleting || o.body.returns > 0)
            }),
        ),
        (
            NO_WRITE,
            true,
            true,
            ("an object is settled", |it| {
                it.objects().any(|o| o.body.text.handed_over)
            }),
        ),
        (
            AS_ASKED,
            true,
            true,
            ("an object has been acted on", |it| {
                it.objects().any(|o| o.body.text.finalizer)
            }),
        ),
        (
            TRUTHFUL,
            true,
            setting.announces,
            ("the author's code has its turn", |it| {
                any(it, |it| it.prepared)
            }),
        ),
        (
            TRUTHFUL,
            true,
            setting.untag != Untag::Works,
            ("a resource is ready with its pending tag", |it| {
                it.objects()
                    .any(|o| o.body.text.handover.as_deref() == Some("waived"))
            }),
        ),
    ];
    let rows = Vec::from_iter(
        table
            .into_iter()
            .filter(|(other, applies, ..)| other.name == rule && *applies),
    );
    (!rows.is_empty()).then(|| {
        rows.into_iter()
            .filter(|row| row.2)
            .map(|row| row.3)
            .collect()
    })
}
