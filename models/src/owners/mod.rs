//! The checks of owner-reference collection. Begin with `model.rs`.

mod cluster;
mod graphs;
mod incidents;
mod model;
mod properties;
mod replica;
mod safeguards;
mod serve;
mod upstream;
mod words;

use tenure::backend::Propagation::{Background, Foreground, Orphan};

use self::graphs::*;
use self::model::{Act, Model, Timing};
use self::properties::*;
use crate::{Check, Depth};

pub(crate) fn checks(depth: Depth) -> Vec<Check> {
    let deep = depth == Depth::Deep;
    let check =
        |name: &str, model, about| Check::model(format!("owners/{name}"), model).about(about);
    let mut checks = vec![
        check(
            "every-graph",
            every(deep),
            "Any one deletion, in every graph of three objects, each behind a watch that lags on its own.",
        ),
        check(
            "two-deletions",
            deletions(deep),
            "Any two deletions among three objects, of which some have finalizers of their own.",
        ),
        check(
            "faults",
            faults(deep),
            "Restarts, and requests that fail or land late.",
        ),
        check(
            "edits",
            edits(deep),
            "Users edit references, reuse names and change their minds, at any step.",
        ),
        check(
            "adoptions",
            adoptions(deep),
            "Users give dependents to other owners, at any step.",
        ),
        check(
            "cycles",
            cycles(deep),
            "Cycles that are in foreground deletion before the collector starts.",
        ),
        check(
            "phantom-cycles",
            phantoms(deep),
            "Users make and break cycles, and watches show some that never were.",
        ),
        check(
            "invalid-references",
            invalid(deep),
            "References that cross namespaces, are malformed, or cannot be resolved.",
        ),
        check(
            "crds",
            crds(deep),
            "A CRD comes and goes, and its watch starts over.",
        ),
        check(
            "unlistable",
            unlistable(deep),
            "Background collection goes on beside a kind that cannot be listed.",
        ),
        check("two-replicas", replicas(deep), "Two collectors at once."),
    ];
    checks.extend(incidents::checks());
    checks.extend(safeguards::checks());
    checks
}

impl Model {
    fn with(mut self, properties: &[&'static str]) -> Self {
        self.properties.extend(properties);
        self
    }

    /// Leaves out properties that nothing in this world puts to the test.
    fn without(mut self, properties: &[&'static str]) -> Self {
        self.properties.retain(|name| !properties.contains(name));
        self
    }
}

fn chain() -> Graph {
    Graph::plain(3).edge(B, A).edge(C, B)
}

fn pair() -> Graph {
    Graph::plain(2).edge(B, A)
}

fn every(deep: bool) -> Model {
    let graphs = every_graph(&[Edge::None, Edge::Loose, Edge::Blocking], 6);
    Model {
        has_cycles: true,
        timing: if deep {
            Timing::StaleAnswers
        } else {
            Timing::LaggingWatches
        },
        ..Model::of("all 138 graphs of 3 objects", graphs).with(&[DANGLING])
    }
}

fn deletions(deep: bool) -> Model {
    let mut graphs = every_graph(&[Edge::None, Edge::Blocking], if deep { 4 } else { 2 });
    graphs.extend([
        chain().held(B),
        chain().held(C),
        chain().preferring(B, Foreground),
        chain().preferring(B, Orphan),
    ]);
    let size = match deep {
        true => "all graphs of 3 objects with up to 4 blocking references",
        false => "all graphs of 3 objects with up to 2 blocking references",
    };
    Model {
        has_cycles: true,
        user_actions: 2,
        ..Model::of(size, graphs).with(&[DANGLING])
    }
}

fn faults(deep: bool) -> Model {
    let shared = Graph::plain(3).edge(B, A).edge(B, C);
    Model {
        faults: 2 + u8::from(deep),
        timing: Timing::ColdStart,
        ..Model::of(
            "a chain of 3, and a dependent with 2 owners",
            [chain(), shared],
        )
    }
}

fn edits(deep: bool) -> Model {
    Model {
        user_actions: 3,
        faults: 1 + u8::from(deep),
        acts: &[Act::AddReference, Act::RemoveReference, Act::ReuseName],
        ..Model::of("2 objects", [pair(), Graph::plain(2)])
    }
}

fn adoptions(deep: bool) -> Model {
    Model {
        user_actions: 2 + u8::from(deep),
        acts: &[Act::AddReference, Act::RemoveReference],
        ..Model::of("3 objects", [chain(), Graph::plain(3).edge(B, A)]).with(&[DANGLING])
    }
}

fn cycles(deep: bool) -> Model {
    let all_deleted = |graph: Graph| {
        (0..graph.objects.len() as Name).fold(graph, |graph, name| graph.deleted(name, Foreground))
    };
    let graphs = [
        Graph::plain(1).edge(A, A),
        pair().edge(A, B),
        chain().edge(A, C),
        chain().edge(B, C),
        chain().loose_edge(A, C),
    ];
    Model {
        has_cycles: true,
        user_actions: 0,
        faults: 1 + u8::from(deep),
        timing: Timing::ColdStart,
        ..Model::of("cycles of 1 to 3 objects", graphs.map(all_deleted)).without(&[
            OWNED_MEANS_KEPT,
            NO_LEAK,
            ORPHANS_SURVIVE,
            REFERENCES_STAY,
        ])
    }
}

fn phantoms(deep: bool) -> Model {
    Model {
        has_cycles: true,
        timing: Timing::StaleAnswers,
        user_actions: 3 + u8::from(deep),
        ..safeguards::reversed().without(&[
            OWNED_MEANS_KEPT,
            NO_LEAK,
            ORPHANS_SURVIVE,
            REFERENCES_STAY,
        ])
    }
}

fn invalid(deep: bool) -> Model {
    let two = |owner, dependent| Graph::of(&[owner, dependent]).edge(B, A);
    let graphs = [
        Graph::of(&[home(CONFIG_MAP), home(SECRET), abroad(SECRET)])
            .edge(B, A)
            .edge(C, A),
        two(home(NODE), abroad(SECRET)),
        two(home(NODE), home(NODE)),
        two(home(CONFIG_MAP), home(NODE)),
        Graph::of(&[home(NODE), home(NODE), home(SECRET)])
            .edge(B, A)
            .edge(B, C),
        Graph::plain(2).odd_edge(B, A, |it| it.malformed = true),
        Graph::plain(2).odd_edge(B, A, |it| it.name = D),
        Graph::plain(2).odd_edge(B, A, |it| it.kind = SECRET),
        Graph::plain(3)
            .edge(B, A)
            .odd_edge(B, C, |it| it.malformed = true),
    ];
    Model {
        faults: 1,
        user_actions: 1 + u8::from(deep),
        timing: Timing::ColdStart,
        ..Model::of("2 namespaces and cluster scope", graphs).with(&[REPORTS])
    }
}

fn crds(deep: bool) -> Model {
    let graphs = [
        Graph::of(&[home(CONFIG_MAP), home(WIDGET)])
            .edge(B, A)
            .later(B),
        Graph::of(&[home(WIDGET), home(SECRET)]).edge(B, A),
    ];
    Model {
        faults: 1 + u8::from(deep),
        user_actions: 3,
        acts: &[Act::Create, Act::RemoveCrd],
        ..Model::of("a custom resource as owner, and as dependent", graphs)
    }
}

fn unlistable(deep: bool) -> Model {
    Model {
        unlistable: Some(CONFIG_MAP),
        faults: 2 + u8::from(deep),
        deletes: &[Background],
        ..Model::of("an owner that cannot be watched", [pair()]).without(&[
            ORPHANS_SURVIVE,
            FOREGROUND_WAITS,
            DELETION_FINISHES,
            REST,
        ])
    }
}

fn replicas(deep: bool) -> Model {
    Model {
        replicas: 2,
        faults: 1 + u8::from(deep),
        ..Model::of("an owner and its dependent; 2 replicas", [pair()])
    }
}
