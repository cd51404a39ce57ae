//! The state graph, with nodes numbered in breadth-first order.

use std::ops::Range;

pub(super) type Node = u32;
/// An index into the graph's edges.
pub(super) type Edge = usize;
/// A fairness duty, by number.
pub(super) type DutyId = u16;

const NO_DUTY: DutyId = DutyId::MAX;

#[derive(Default)]
pub(super) struct Graph {
    /// The node from which each was first reached. An initial node is its own.
    parents: Vec<Node>,
    /// Where the edges of each visited node begin.
    starts: Vec<Edge>,
    /// Whether all the edges of each visited node are known.
    expanded: Vec<bool>,
    targets: Vec<Node>,
    duties: Vec<DutyId>,
}

impl Graph {
    pub(super) fn len(&self) -> usize {
        self.parents.len()
    }

    pub(super) fn add_node(&mut self, parent: Node) {
        self.parents.push(parent);
    }

    /// Makes `node` the source of the edges that are added next. Nodes come in order.
    pub(super) fn visit(&mut self, node: Node, expanded: bool) {
        self.starts.resize(node as usize + 1, self.targets.len());
        self.expanded.resize(node as usize + 1, false);
        self.expanded[node as usize] = expanded;
    }

    pub(super) fn add_edge(&mut self, target: Node, duty: Option<DutyId>) {
        self.targets.push(target);
        self.duties.push(duty.unwrap_or(NO_DUTY));
    }

    pub(super) fn is_expanded(&self, node: Node) -> bool {
        self.expanded.get(node as usize) == Some(&true)
    }

    pub(super) fn edges(&self, node: Node) -> Range<Edge> {
        let start = |index| self.starts.get(index).copied();
        let end = self.targets.len();
        start(node as usize).unwrap_or(end)..start(node as usize + 1).unwrap_or(end)
    }

    pub(super) fn target(&self, edge: Edge) -> Node {
        self.targets[edge]
    }

    pub(super) fn duty(&self, edge: Edge) -> Option<DutyId> {
        Some(self.duties[edge]).filter(|&duty| duty != NO_DUTY)
    }

    pub(super) fn enables(&self, node: Node, duty: DutyId) -> bool {
        self.duties[self.edges(node)].contains(&duty)
    }

    /// The initial node of a shortest path to `node`, and the path's edges.
    pub(super) fn path_to(&self, mut node: Node) -> (Node, Vec<Edge>) {
        let mut path = Vec::new();
        loop {
            let parent = self.parents[node as usize];
            if parent == node {
                path.reverse();
                return (node, path);
            }
            path.extend(self.edges(parent).find(|&edge| self.target(edge) == node));
            node = parent;
        }
    }
}
