//! The checker against graphs whose answers are known.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use stateright::{Checker, Model, Property};

use super::graph::Graph;
use super::liveness::FairComponents;
use super::*;
use crate::Limits;

/// From, to, and the duty of a fair edge.
type Arrow = (u8, u8, Option<char>);

/// A graph that starts at node 0, with one goal.
#[derive(Clone, Debug)]
struct Drawn {
    arrows: Vec<Arrow>,
    good: Vec<u8>,
    goal: [Goal; 1],
}

fn drawn(shape: Shape, arrows: &[Arrow], good: &[u8]) -> Drawn {
    Drawn {
        arrows: arrows.to_vec(),
        good: good.to_vec(),
        goal: [Goal::new("good", shape)],
    }
}

impl Model for Drawn {
    type State = u8;
    type Action = Arrow;

    fn init_states(&self) -> Vec<u8> {
        vec![0]
    }

    fn actions(&self, state: &u8, actions: &mut Vec<Arrow>) {
        actions.extend(self.leaving(*state));
    }

    fn next_state(&self, _: &u8, (_, to, _): Arrow) -> Option<u8> {
        Some(to)
    }

    /// What Stateright alone would make of the goal.
    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::eventually("good", |model: &Self, state| {
            model.good.contains(state)
        })]
    }
}

impl Goals for Drawn {
    fn goals(&self) -> &[Goal] {
        &self.goal
    }

    fn satisfies(&self, _: usize, state: &u8) -> bool {
        self.good.contains(state)
    }
}

impl FairModel for Drawn {
    type Duty = char;

    fn duty<'a>(&self, (_, _, duty): &'a Arrow) -> Option<&'a char> {
        duty.as_ref()
    }
}

impl Drawn {
    fn leaving(&self, node: u8) -> impl Iterator<Item = Arrow> {
        self.arrows
            .iter()
            .copied()
            .filter(move |arrow| arrow.0 == node)
    }

    fn trace(&self) -> Option<Trace<Arrow>> {
        let mut findings = search(Arc::new(self.clone()), &Limits::default());
        assert!(findings.cut.is_none());
        findings.traces.remove(0)
    }

    /// The nodes that the counterexample passes through: before its cycle, and in it.
    fn lasso(&self) -> Option<(Vec<u8>, Vec<u8>)> {
        let targets = |arrows: Vec<Arrow>| arrows.iter().map(|arrow| arrow.1).collect();
        (self.trace()).map(|trace| (targets(trace.prefix), targets(trace.cycle)))
    }

    fn eventually_passes(&self) -> bool {
        self.clone()
            .checker()
            .spawn_bfs()
            .join()
            .discovery("good")
            .is_none()
    }

    /// The definition: a run that repeats just these nodes and arrows is fair, and breaks the goal.
    fn is_counterexample(&self, nodes: &[u8], taken: &[Arrow]) -> bool {
        let enables = |node, duty| self.leaving(node).any(|arrow| arrow.2 == Some(duty));
        let is_fair = ['a', 'b', 'c'].into_iter().all(|duty| {
            taken.iter().any(|arrow| arrow.2 == Some(duty))
                || nodes.iter().any(|&node| !enables(node, duty))
        });
        let good = nodes.iter().filter(|node| self.good.contains(node)).count();
        is_fair
            && match self.goal[0].shape {
                Shape::Settles => good < nodes.len(),
                _ => good == 0,
            }
    }

    /// Tries every set of arrows that a run could repeat, and every node where it could stop.
    fn brute_force_finds_one(&self) -> bool {
        let reachable = reach(0, &self.arrows);
        let stops = reachable
            .iter()
            .any(|&node| self.is_counterexample(&[node], &[]));
        stops
            || (1..1u32 << self.arrows.len()).any(|set| {
                let chosen = self
                    .arrows
                    .iter()
                    .enumerate()
                    .filter(|(bit, _)| set >> bit & 1 == 1);
                let taken: Vec<_> = chosen.map(|(_, arrow)| *arrow).collect();
                let nodes: Vec<_> = taken.iter().flat_map(|arrow| [arrow.0, arrow.1]).collect();
                let reaches_all = |&from: &u8| {
                    let reached = reach(from, &taken);
                    nodes.iter().all(|node| reached.contains(node))
                };
                reachable.contains(&nodes[0])
                    && self.is_counterexample(&nodes, &taken)
                    && nodes.iter().all(reaches_all)
            })
    }
}

fn reach(from: u8, arrows: &[Arrow]) -> Vec<u8> {
    let mut nodes = vec![from];
    while let Some(arrow) =
        (arrows.iter()).find(|arrow| nodes.contains(&arrow.0) && !nodes.contains(&arrow.1))
    {
        nodes.push(arrow.1);
    }
    nodes
}

const A: Option<char> = Some('a');
const B: Option<char> = Some('b');

#[test]
fn a_fair_cycle_is_found_where_eventually_passes() {
    let model = drawn(Shape::Recurs, &[(0, 1, A), (1, 2, A), (2, 1, A)], &[]);
    assert!(model.eventually_passes());
    assert_eq!(model.lasso(), Some((vec![1], vec![2, 1])));
}

#[test]
fn a_bad_branch_into_a_join_is_found_where_eventually_passes() {
    let arrows = [(0, 1, A), (0, 2, A), (1, 3, A), (2, 3, A)];
    let model = drawn(Shape::Recurs, &arrows, &[1]);
    assert!(model.eventually_passes());
    assert_eq!(model.lasso(), Some((vec![1, 3], vec![])));
}

#[test]
fn true_again_and_again_is_not_settled() {
    let arrows = [(0, 1, A), (1, 0, A)];
    assert!(drawn(Shape::Settles, &arrows, &[1]).eventually_passes());
    assert_eq!(
        drawn(Shape::Settles, &arrows, &[1]).lasso(),
        Some((vec![], vec![1, 0]))
    );
    assert_eq!(drawn(Shape::Recurs, &arrows, &[1]).lasso(), None);
}

#[test]
fn a_way_out_that_stays_open_is_taken() {
    let arrows = [(0, 1, A), (1, 0, A), (0, 2, B), (1, 2, B)];
    assert_eq!(drawn(Shape::Settles, &arrows, &[2]).lasso(), None);
}

#[test]
fn a_way_out_that_keeps_closing_need_not_be_taken() {
    let arrows = [(0, 1, A), (1, 0, A), (0, 2, B)];
    assert_eq!(
        drawn(Shape::Settles, &arrows, &[2]).lasso(),
        Some((vec![], vec![1, 0]))
    );
}

#[test]
fn no_run_has_to_be_rescued_by_a_fault() {
    let arrows = [(0, 1, A), (1, 2, None)];
    assert_eq!(
        drawn(Shape::Settles, &arrows, &[2]).lasso(),
        Some((vec![1], vec![]))
    );
}

#[test]
fn a_safety_counterexample_is_the_shortest() {
    let arrows = [(0, 1, A), (1, 2, A), (2, 9, A), (0, 3, A), (3, 8, A)];
    let model = drawn(Shape::Always, &arrows, &[0, 1, 2, 3]);
    assert_eq!(model.lasso(), Some((vec![3, 8], vec![])));
}

#[test]
fn a_search_goes_on_after_its_only_goal_is_reached() {
    let arrows: Vec<_> = (0..200).map(|node| (node, node + 1, A)).collect();
    let findings = search(
        Arc::new(drawn(Shape::Sometimes, &arrows, &[0])),
        &Limits::default(),
    );
    assert_eq!(findings.states, 201);
}

#[test]
fn a_capped_search_is_cut_and_its_frontier_is_not_taken_for_stuck() {
    let arrows: Vec<_> = (0..200).map(|node| (node, node + 1, A)).collect();
    let model = Arc::new(drawn(Shape::Settles, &arrows, &[200]));
    let findings = search(model, &Limits::default().max_states(50));
    assert!(matches!(findings.cut, Some(Cut::TooManyStates)));
    assert_eq!((findings.states, &findings.traces[0]), (51, &None));
}

#[test]
fn a_cycle_of_three_million_states_needs_no_deep_stack() {
    const NODES: u32 = 3_000_000;
    let mut graph = Graph::default();
    for node in 0..NODES {
        graph.add_node(node.saturating_sub(1));
        graph.visit(node, true);
        graph.add_edge((node + 1) % NODES, Some(0));
    }
    let lasso = FairComponents::among(&graph, |_| true)
        .lasso(|node| node == 7)
        .unwrap();
    assert_eq!((lasso.start, lasso.cycle.len()), (7, NODES as usize));
}

fn any_graph() -> impl Strategy<Value = Drawn> {
    let duty = prop::option::weighted(0.85, prop::char::range('a', 'c'));
    let arrows = prop::collection::vec((0..4u8, 0..5u8, duty), 2..10);
    let shape = prop_oneof![Just(Shape::Settles), Just(Shape::Recurs)];
    (
        shape,
        arrows,
        prop::sample::subsequence(vec![0, 1, 2, 3], 0..4),
    )
        .prop_map(|(shape, arrows, good)| drawn(shape, &arrows, &[&good[..], &[4]].concat()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn liveness_agrees_with_brute_force(model in any_graph()) {
        let trace = model.trace();
        prop_assert_eq!(trace.is_some(), model.brute_force_finds_one());
        if let Some(Trace { prefix, cycle, .. }) = trace {
            let walk = |from, arrows: &[Arrow]| {
                arrows.iter().try_fold(from, |here, arrow| (arrow.0 == here).then_some(arrow.1))
            };
            let start = walk(0, &prefix).unwrap();
            prop_assert_eq!(walk(start, &cycle), Some(start));
            let nodes: Vec<_> = cycle.iter().map(|arrow| arrow.1).chain([start]).collect();
            prop_assert!(model.is_counterexample(&nodes, &cycle));
        }
    }
}
