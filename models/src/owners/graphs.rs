//! The owner graphs in which runs begin.

use smallvec::SmallVec;
use tenure::backend::Propagation;
use tenure::owners::machine::{self, Types};

/// The machine's types, as single bytes.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Small {}

impl Types for Small {
    type Name = u8;
    type Uid = u8;
    type Payload = ();
}

pub(super) type Id = machine::Id<Small>;
pub(super) type Reference = machine::Reference<Small>;
pub(super) type References = SmallVec<[Reference; 1]>;

/// A name, and so a place for an object. The first object there has the name as its UID, and one
/// that reuses the name has that plus [`NAMES`].
pub(super) type Name = u8;
pub(super) const NAMES: u8 = 4;
pub(super) const A: Name = 0;
pub(super) const B: Name = 1;
pub(super) const C: Name = 2;
pub(super) const D: Name = 3;

pub(super) const CONFIG_MAP: u8 = 0;
pub(super) const SECRET: u8 = 1;
/// The one kind at cluster scope.
pub(super) const NODE: u8 = 2;
/// A custom resource, which is served only once one is created.
pub(super) const WIDGET: u8 = 3;
pub(super) const KINDS: [u8; 4] = [CONFIG_MAP, SECRET, NODE, WIDGET];

pub(super) const SERVED_VERSION: u8 = 0;
const RETIRED_VERSION: u8 = 1;

/// An object's kind and namespace.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Site {
    pub(super) kind: u8,
    pub(super) namespace: Option<u8>,
}

/// A site in the first namespace, or at cluster scope.
pub(super) const fn home(kind: u8) -> Site {
    let namespace = if kind == NODE { None } else { Some(0) };
    Site { kind, namespace }
}

/// A site in the second namespace.
pub(super) const fn abroad(kind: u8) -> Site {
    let namespace = Some(1);
    Site { kind, namespace }
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub(super) site: Site,
    pub(super) references: References,
    /// A finalizer of ours that it has from the start.
    pub(super) policy: Propagation,
    /// Whether it has another controller's finalizer.
    pub(super) held: bool,
    /// Whether it exists only once a user creates it.
    pub(super) later: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Graph {
    pub(super) objects: Vec<Plan>,
    /// What was deleted before the collector starts.
    pub(super) deleted: Vec<(Name, Propagation)>,
}

impl Graph {
    pub(super) fn of(sites: &[Site]) -> Self {
        let plan = |&site| Plan {
            site,
            references: References::new(),
            policy: Propagation::Background,
            held: false,
            later: false,
        };
        Self {
            objects: sites.iter().map(plan).collect(),
            deleted: Vec::new(),
        }
    }

    /// Objects in one namespace, of two kinds in turn.
    pub(super) fn plain(objects: usize) -> Self {
        Self::of(&[CONFIG_MAP, SECRET, CONFIG_MAP, SECRET].map(home)[..objects])
    }

    /// Adds a blocking reference.
    pub(super) fn edge(self, dependent: Name, owner: Name) -> Self {
        self.odd_edge(dependent, owner, |_| {})
    }

    pub(super) fn loose_edge(self, dependent: Name, owner: Name) -> Self {
        self.odd_edge(dependent, owner, |reference| reference.blocks = false)
    }

    /// Adds a reference at an API version that is not served.
    pub(super) fn retired_edge(self, dependent: Name, owner: Name) -> Self {
        self.odd_edge(dependent, owner, |it| it.api_version = RETIRED_VERSION)
    }

    pub(super) fn odd_edge(
        mut self,
        dependent: Name,
        owner: Name,
        edit: fn(&mut Reference),
    ) -> Self {
        let mut reference = reference(self.objects[usize::from(owner)].site, owner);
        edit(&mut reference);
        self.plan(dependent).references.push(reference);
        self
    }

    pub(super) fn deleted(mut self, name: Name, policy: Propagation) -> Self {
        self.deleted.push((name, policy));
        self
    }

    pub(super) fn held(mut self, name: Name) -> Self {
        self.plan(name).held = true;
        self
    }

    pub(super) fn later(mut self, name: Name) -> Self {
        self.plan(name).later = true;
        self
    }

    pub(super) fn preferring(mut self, name: Name, policy: Propagation) -> Self {
        self.plan(name).policy = policy;
        self
    }

    fn plan(&mut self, name: Name) -> &mut Plan {
        &mut self.objects[usize::from(name)]
    }
}

/// A blocking reference to the object that has this UID.
pub(super) fn reference(site: Site, uid: u8) -> Reference {
    Reference {
        api_version: SERVED_VERSION,
        kind: site.kind,
        name: uid % NAMES,
        uid,
        blocks: true,
        malformed: false,
    }
}

/// What may stand between two objects.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Edge {
    None,
    Loose,
    Blocking,
}

/// Every graph on three objects with these `edges`, of which at most `most` are references, once
/// for each way to name the objects.
pub(super) fn every_graph(edges: &[Edge], most: usize) -> Vec<Graph> {
    const PAIRS: [(Name, Name); 6] = [(B, A), (C, A), (C, B), (A, B), (A, C), (B, C)];
    const RENAMINGS: [[Name; 3]; 5] = [[A, C, B], [B, A, C], [B, C, A], [C, A, B], [C, B, A]];
    let choice = |number: usize| {
        [0, 1, 2, 3, 4, 5].map(|pair| edges[number / edges.len().pow(pair) % edges.len()])
    };
    let renamed = |choice: [Edge; 6], names: [Name; 3]| {
        PAIRS.map(|(from, to)| {
            let pair = (names[usize::from(from)], names[usize::from(to)]);
            PAIRS
                .iter()
                .position(|other| *other == pair)
                .map_or(Edge::None, |at| choice[at])
        })
    };
    let build = |choice: [Edge; 6]| {
        (PAIRS.into_iter().zip(choice)).fold(
            Graph::plain(3),
            |graph, ((from, to), edge)| match edge {
                Edge::None => graph,
                Edge::Loose => graph.loose_edge(from, to),
                Edge::Blocking => graph.edge(from, to),
            },
        )
    };
    (0..edges.len().pow(6))
        .map(choice)
        .filter(|choice| choice.iter().filter(|edge| **edge != Edge::None).count() <= most)
        .filter(|choice| {
            RENAMINGS
                .iter()
                .all(|names| renamed(*choice, *names) <= *choice)
        })
        .map(build)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of directed graphs on three unlabelled nodes, with one and two kinds of arrow.
    #[test]
    fn each_graph_is_enumerated_once() {
        assert_eq!(every_graph(&[Edge::None, Edge::Blocking], 6).len(), 16);
        assert_eq!(
            every_graph(&[Edge::None, Edge::Loose, Edge::Blocking], 6).len(),
            138
        );
    }
}
