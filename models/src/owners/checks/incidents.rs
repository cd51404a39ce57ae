//! Failures of Kubernetes' own controllers.

use tenure::backend::Propagation::{Background, Orphan};

use super::graphs::*;
use crate::Check;
use crate::owners::spec::{ORPHANS_SURVIVE, OWNED_MEANS_KEPT};
use crate::owners::upstream::{Bug, StaleAdopter};
use crate::owners::world::Kind::*;
use crate::owners::world::{A, Act, B, C, Conduct, Model, Timing};

/// B is a valid dependent of A, and C is a copy of B in another namespace.
pub(super) fn copied() -> Model {
    let sites = [home(ConfigMap), home(Secret), abroad(Secret)];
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
        ..Model::of(
            "an owner, and a dependent that is yet to be created",
            [Graph::plain(2).edge(B, A).later(B)],
        )
    }
}

fn incident(
    name: &str,
    conduct: &'static dyn Conduct,
    breaks: &'static str,
    world: Model,
    calm: (&str, Model),
) -> Check {
    let upstream = |world| Model { conduct, ..world };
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
    let wanted = Model {
        user_actions: 2,
        deletes: &[Orphan],
        acts: &[Act::Adopt],
        ..Model::of("an owner and its dependent", [pair()])
    };
    let no_orphaning = Model {
        deletes: &[Background],
        ..wanted.clone()
    };
    vec![
        incident("absent-by-uid", &Bug::AbsentByUid, OWNED_MEANS_KEPT.name, copied(), ("with no copy in another namespace", no_copy))
            .about("Kubernetes 1.19, just after a restart. C is a copy of B in another namespace, and still names A's UID. A is not found there, \"absent\" is cached by UID alone, and B hits that entry.")
            .prevented_by("Absence is cached by API version, kind, namespace, name and UID together."),
        incident("uid-only-delete", &Bug::UidOnlyDelete, OWNED_MEANS_KEPT.name, adopted(), ("with no owner added", no_edit))
            .about("An owner is added between the decision and the delete, whose only precondition is the UID.")
            .prevented_by("Every delete is conditional on the version that it was decided on."),
        incident("orphan-unseen", &Bug::OrphanUnseen, ORPHANS_SURVIVE.name, just_created(), ("with watches that keep up", no_lag))
            .about("The finalizer orphan is removed before the cache has seen a dependent, which is then collected.")
            .prevented_by("A finalizer goes only after a consistent list has found no dependent that the cache lacks."),
        incident("adopted-back", &StaleAdopter, ORPHANS_SURVIVE.name, wanted, ("with no orphan deletion", no_orphaning))
            .about("kubernetes#42639. A controller's cache still shows its owner as live, so it adopts the child that an orphan deletion has just set free. The child is then collected.")
            .prevented_by("`adopt` reads the owner from the server after it has seen the child, and patches only that state of the child."),
    ]
}
