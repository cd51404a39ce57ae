//! The owner graphs in which runs begin.

use tenure::backend::Propagation;

use crate::owners::spec::{Body, Reference, Spelling};
use crate::owners::world::{A, B, C, Kind, Name, Site};

/// A site in the first namespace, or at cluster scope.
pub(super) fn home(kind: Kind) -> Site {
    let namespace = (kind != Kind::Node).then_some(false);
    Site { kind, namespace }
}

/// A site in the second namespace.
pub(super) fn abroad(kind: Kind) -> Site {
    let namespace = Some(true);
    Site { kind, namespace }
}

#[derive(Clone, Debug, Default)]
pub(in crate::owners) struct Graph {
    pub(in crate::owners) objects: Vec<Body>,
    /// What exists only once a user creates it.
    pub(in crate::owners) later: Vec<Name>,
    /// What was deleted before the collector starts.
    pub(in crate::owners) deleted: Vec<(Name, Propagation)>,
}

/// A owns B.
pub(super) fn pair() -> Graph {
    Graph::plain(2).edge(B, A)
}

/// A owns B, which owns C.
pub(super) fn chain() -> Graph {
    Graph::plain(3).edge(B, A).edge(C, B)
}

impl Graph {
    pub(super) fn of(sites: &[Site]) -> Self {
        let objects = (0..).zip(sites).map(|(uid, site)| Body::new(uid, *site));
        Self {
            objects: objects.collect(),
            ..Self::default()
        }
    }

    /// Objects in one namespace, of two kinds in turn.
    pub(super) fn plain(objects: usize) -> Self {
        Self::of(&[Kind::ConfigMap, Kind::Secret].map(home).repeat(2)[..objects])
    }

    /// Adds a blocking reference.
    pub(super) fn edge(self, dependent: Name, owner: Name) -> Self {
        self.odd_edge(dependent, owner, |_| {})
    }

    pub(super) fn loose_edge(self, dependent: Name, owner: Name) -> Self {
        self.odd_edge(dependent, owner, |it| it.blocks = false)
    }

    pub(super) fn spelled_edge(self, dependent: Name, owner: Name, spelling: Spelling) -> Self {
        self.odd_edge(dependent, owner, |it| it.spelling = spelling)
    }

    pub(super) fn odd_edge(
        mut self,
        dependent: Name,
        owner: Name,
        edit: impl Fn(&mut Reference),
    ) -> Self {
        let mut reference = self.objects[usize::from(owner)].reference();
        edit(&mut reference);
        self.objects[usize::from(dependent)]
            .references
            .push(reference);
        self
    }

    pub(super) fn deleted(mut self, name: Name, policy: Propagation) -> Self {
        self.deleted.push((name, policy));
        self
    }

    pub(super) fn later(mut self, name: Name) -> Self {
        self.later.push(name);
        self
    }

    pub(super) fn held(mut self, name: Name) -> Self {
        self.objects[usize::from(name)].held = true;
        self
    }

    pub(super) fn preferring(mut self, name: Name, policy: Propagation) -> Self {
        self.objects[usize::from(name)].policy = policy;
        self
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
