//! Liveness under weak fairness.
//!
//! An endless run ends up inside one strongly connected component. If some duty is possible in
//! every state of a component and none of its edges stays inside, no run can remain there fairly.
//! Otherwise one can: it tours the component. A state with no fair action is such a component,
//! since the run may simply stop there.

use std::collections::{HashMap, VecDeque};

use super::graph::{DutyId, Edge, Graph, Node};

/// A fair, endless run that breaks a property: a way to `start`, and then `cycle` for ever.
#[derive(Debug)]
pub(super) struct Lasso {
    pub(super) start: Node,
    pub(super) cycle: Vec<Edge>,
}

/// The components that a run can remain in, among some of a graph's nodes.
pub(super) struct FairComponents<'a> {
    graph: &'a Graph,
    /// Each node's component, named after one of its nodes, or `NONE` if that is not a fair one.
    component: Vec<Node>,
}

const NONE: Node = Node::MAX;

impl<'a> FairComponents<'a> {
    /// Leaves out the nodes whose edges are unknown, so on part of a graph it finds only real runs.
    pub(super) fn among(graph: &'a Graph, wanted: impl Fn(Node) -> bool) -> Self {
        let mut component = vec![NONE; graph.len()];
        let wanted = |node| graph.is_expanded(node) && wanted(node);
        for_each_component(graph, wanted, |nodes| {
            let name = nodes[0];
            nodes
                .iter()
                .for_each(|&node| component[node as usize] = name);
            let inside = |node: Node| component[node as usize] == name;
            if !is_fair(graph, nodes, inside) {
                nodes
                    .iter()
                    .for_each(|&node| component[node as usize] = NONE);
            }
        });
        Self { graph, component }
    }

    /// A fair run that returns for ever to the nearest `bad` node that has one.
    pub(super) fn lasso(&self, bad: impl Fn(Node) -> bool) -> Option<Lasso> {
        let mut nodes = 0..self.graph.len() as Node;
        let start = nodes.find(|&node| self.component[node as usize] != NONE && bad(node))?;
        let graph = self.graph;
        let mut owed = duties_at(graph, start);
        let mut cycle = Vec::new();
        let mut here = start;
        while !owed.is_empty() || here != start {
            let discharges = |edge, duty| {
                graph.duty(edge) == Some(duty) || !graph.enables(graph.target(edge), duty)
            };
            let leg = self.shortest_leg(here, |edge| match owed.as_slice() {
                [] => graph.target(edge) == start,
                owed => owed.iter().any(|&duty| discharges(edge, duty)),
            })?;
            for &edge in &leg {
                owed.retain(|&duty| !discharges(edge, duty));
                here = graph.target(edge);
            }
            cycle.extend(leg);
        }
        Some(Lasso { start, cycle })
    }

    /// The shortest path inside a component that ends with a `wanted` edge.
    fn shortest_leg(&self, from: Node, wanted: impl Fn(Edge) -> bool) -> Option<Vec<Edge>> {
        let mut reached_by: HashMap<Node, (Node, Edge)> = HashMap::new();
        let mut queue = VecDeque::from([from]);
        while let Some(mut node) = queue.pop_front() {
            for edge in self.graph.edges(node) {
                let target = self.graph.target(edge);
                if self.component[target as usize] != self.component[from as usize] {
                    continue;
                }
                if wanted(edge) {
                    let mut leg = vec![edge];
                    while let Some(&(before, edge)) = reached_by.get(&node) {
                        leg.push(edge);
                        node = before;
                    }
                    leg.reverse();
                    return Some(leg);
                }
                if target != from && !reached_by.contains_key(&target) {
                    reached_by.insert(target, (node, edge));
                    queue.push_back(target);
                }
            }
        }
        None
    }
}

fn duties_at(graph: &Graph, node: Node) -> Vec<DutyId> {
    graph
        .edges(node)
        .filter_map(|edge| graph.duty(edge))
        .collect()
}

fn is_fair(graph: &Graph, nodes: &[Node], inside: impl Fn(Node) -> bool) -> bool {
    let is_met_at = |node, duty| {
        let mut own = (graph.edges(node)).filter(|&edge| graph.duty(edge) == Some(duty));
        !graph.enables(node, duty) || own.any(|edge| inside(graph.target(edge)))
    };
    let mut duties = graph.edges(nodes[0]).filter_map(|edge| graph.duty(edge));
    duties.all(|duty| nodes.iter().any(|&node| is_met_at(node, duty)))
}

/// Tarjan's algorithm with a stack of its own, since a path can be millions of states long.
fn for_each_component(
    graph: &Graph,
    wanted: impl Fn(Node) -> bool,
    mut found: impl FnMut(&[Node]),
) {
    const UNSEEN: u32 = u32::MAX;
    const FINISHED: u32 = u32::MAX - 1;
    struct Frame {
        node: Node,
        next_edge: Edge,
        /// The lowest place on `open` that the node is known to reach.
        low: u32,
    }

    // Each node's place on `open`.
    let mut place = vec![UNSEEN; graph.len()];
    let mut open: Vec<Node> = Vec::new();
    let mut frames: Vec<Frame> = Vec::new();
    for root in (0..graph.len() as Node).filter(|&node| wanted(node)) {
        let mut entering = (place[root as usize] == UNSEEN).then_some(root);
        loop {
            if let Some(node) = entering.take() {
                let low = open.len() as u32;
                place[node as usize] = low;
                open.push(node);
                let next_edge = graph.edges(node).start;
                frames.push(Frame {
                    node,
                    next_edge,
                    low,
                });
            }
            let Some(frame) = frames.last_mut() else {
                break;
            };
            if frame.next_edge < graph.edges(frame.node).end {
                let target = graph.target(frame.next_edge);
                frame.next_edge += 1;
                match place[target as usize] {
                    UNSEEN => entering = Some(target).filter(|&target| wanted(target)),
                    seen => frame.low = frame.low.min(seen),
                }
                continue;
            }
            let (node, low) = (frame.node, frame.low);
            frames.pop();
            if low == place[node as usize] {
                found(&open[low as usize..]);
                for member in open.drain(low as usize..) {
                    place[member as usize] = FINISHED;
                }
            } else if let Some(parent) = frames.last_mut() {
                parent.low = parent.low.min(low);
            }
        }
    }
}
