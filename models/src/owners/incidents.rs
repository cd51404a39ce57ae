//! Three failures of Kubernetes' own collector.

use tenure::backend::Propagation::{Background, Orphan};

use super::graphs::*;
use super::model::{Act, Model, Timing};
use super::properties::{ORPHANS_SURVIVE, OWNED_MEANS_KEPT};
use super::upstream::Bug;
use crate::Check;

/// B is a valid dependent of A, and C is a copy of B in another namespace.
pub(super) fn copied() -> Model {
    let sites = [home(CONFIG_MAP), home(SECRET), abroad(SECRET)];
    Model {
        timing: Timing::ColdStart,
        user_actions: 0,
        ..Model::of(
            "an owner, its dependent, and a copy of that in another namespace",
            [Graph::of(&sites).edge(B, A).edge(C, A)],
        )
    }
}

/// B has lost its owner A, and a user may give it to C.
pub(super) fn adopted() -> Model {
    Model {
        timing: Timing::SlowRequests,
        deletes: &[],
        acts: &[Act::AddReference],
        ..Model::of(
            "a dependent whose owner is gone, and another object",
            [Graph::plain(3).edge(B, A).deleted(A, Background)],
        )
    }
}

/// A user creates a dependent, and then deletes its owner with the orphan policy.
pub(super) fn just_created() -> Model {
    Model {
        user_actions: 2,
        deletes: &[Orphan],
        acts: &[Act::Create],
        ..Model::of(
            "an owner, and a dependent that is yet to be created",
            [Graph::plain(2).edge(B, A).later(B)],
        )
    }
}

fn incident(
    name: &str,
    bug: Bug,
    breaks: &'static str,
    world: Model,
    calm: (&str, Model),
) -> Check {
    let upstream = |world| Model {
        upstream: Some(bug),
        ..world
    };
    Check::incident(format!("owners/{name}"), upstream(world.clone()), breaks)
        .control(calm.0, upstream(calm.1))
        .control("tenure's machine in the same world", world)
}

pub(super) fn checks() -> Vec<Check> {
    let no_copy = Model {
        graphs: vec![Graph::plain(3).edge(B, A).edge(C, A)],
        ..copied()
    };
    let no_edit = Model {
        acts: &[],
        ..adopted()
    };
    let no_lag = Model {
        timing: Timing::SlowRequests,
        ..just_created()
    };
    vec![
        incident("absent-by-uid", Bug::AbsentByUid, OWNED_MEANS_KEPT, copied(), ("with no copy in another namespace", no_copy))
            .about("Kubernetes 1.19, just after a restart. C is a copy of B in another namespace, and still names A's UID. A is not found there, \"absent\" is cached by UID alone, and B hits that entry.")
            .prevented_by("Absence is cached by API version, kind, namespace, name and UID together."),
        incident("uid-only-delete", Bug::UidOnlyDelete, OWNED_MEANS_KEPT, adopted(), ("with no owner added", no_edit))
            .about("An owner is added between the decision and the delete, whose only precondition is the UID.")
            .prevented_by("Every delete is conditional on the version that it was decided on."),
        incident("orphan-unseen", Bug::OrphanUnseen, ORPHANS_SURVIVE, just_created(), ("with watches that keep up", no_lag))
            .about("The finalizer orphan is removed before the cache has seen a dependent, which is then collected.")
            .prevented_by("A finalizer goes only after a consistent list has found no dependent that the cache lacks."),
    ]
}
