//! Runs Stateright's breadth-first search on one thread, so that what it finds first is shortest,
//! and records the graph that it walks.

use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use stateright::{Checker, Model, Property};

use super::graph::{DutyId, Edge, Graph, Node};
use super::liveness::FairComponents;
use super::states::States;
use super::{
    Cut, FairModel, Findings, Goal, Goals, MAX_STATE_BYTES, Shape, Trace, safety_and_witnesses,
};
use crate::Limits;

pub(crate) fn search<M: FairModel>(model: Arc<M>, limits: &Limits) -> Findings<M::Action> {
    let checker = Recorder::new(model, limits.clone())
        .checker()
        .threads(1)
        .spawn_bfs()
        .join();
    let recorder = checker.model();
    recorder.replaying.store(true, Relaxed);
    let mut discoveries = checker.discoveries();
    let mut record = std::mem::take(&mut *recorder.record());
    record.states = States::default();

    let graph = &record.graph;
    let mut whole = None;
    let goals = recorder.goals().iter().zip(&record.satisfied);
    let traces = goals.map(|(goal, satisfied)| {
        let bad = |node: Node| !satisfied[node as usize];
        let lasso = match goal.shape {
            Shape::Always | Shape::Sometimes => {
                let path = discoveries.remove(goal.name)?.into_vec();
                let mut trace = Trace::starting_at(recorder.initial[path[0].0.node as usize].0);
                trace.prefix = path.into_iter().filter_map(|(_, action)| action).collect();
                return Some(trace);
            }
            Shape::Settles => whole
                .get_or_insert_with(|| FairComponents::among(graph, |_| true))
                .lasso(bad),
            Shape::Recurs => FairComponents::among(graph, bad).lasso(bad),
        }?;
        Some(recorder.trace(graph, lasso.start, &lasso.cycle))
    });
    let traces = traces.collect();

    let collision = (graph.len() != checker.unique_state_count()).then_some(Cut::Collision);
    let panic = (record.panic.take())
        .map(|(message, node)| Cut::Panic(message, recorder.trace(graph, node, &[])));
    Findings {
        states: graph.len(),
        cut: panic.or(record.cut.take()).or(collision),
        traces,
    }
}

/// A state beside its node. Stateright hashes the state, so its count is a second opinion.
#[derive(Clone, PartialEq)]
struct Numbered<State> {
    state: State,
    node: Node,
}

impl<State: Hash> Hash for Numbered<State> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.state.hash(hasher);
    }
}

/// The same model, observed.
struct Recorder<M: FairModel> {
    model: Arc<M>,
    limits: Limits,
    /// The distinct initial states by node, each with its place in the model's own list.
    initial: Vec<(usize, M::State)>,
    record: Mutex<Record<M>>,
    /// A bit for each goal that has a discovery.
    discovered: AtomicU64,
    /// Whether the state that Stateright has just judged breaks a safety property.
    judged_unsafe: AtomicBool,
    /// Set after the search, when Stateright walks its paths again.
    replaying: AtomicBool,
}

struct Record<M: FairModel> {
    states: States,
    graph: Graph,
    duties: hashbrown::HashMap<M::Duty, DutyId>,
    /// For each liveness goal, its condition in each visited node.
    satisfied: Vec<Vec<bool>>,
    cut: Option<Cut<M::Action>>,
    panic: Option<(String, Node)>,
    last_progress: Instant,
}

impl<M: FairModel> Default for Record<M> {
    fn default() -> Self {
        Self {
            states: States::default(),
            graph: Graph::default(),
            duties: hashbrown::HashMap::new(),
            satisfied: Vec::new(),
            cut: None,
            panic: None,
            last_progress: Instant::now(),
        }
    }
}

impl<M: FairModel> Recorder<M> {
    fn new(model: Arc<M>, limits: Limits) -> Self {
        let mut record = Record {
            satisfied: vec![Vec::new(); model.goals().len()],
            ..Record::default()
        };
        let mut initial: Vec<_> = model.init_states().into_iter().enumerate().collect();
        initial.retain(|(_, state)| {
            let (node, is_new) = record.states.intern(state);
            if is_new {
                record.graph.add_node(node);
            }
            is_new
        });
        Self {
            model,
            limits,
            initial,
            record: Mutex::new(record),
            discovered: AtomicU64::new(0),
            judged_unsafe: AtomicBool::new(false),
            replaying: AtomicBool::new(false),
        }
    }

    fn record(&self) -> MutexGuard<'_, Record<M>> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The conditions of the goals that can still tell something new, a bit each.
    fn verdicts(&self, state: &M::State) -> u64 {
        let discovered = self.discovered.load(Relaxed);
        let goals = self.goals().iter().enumerate();
        goals
            .filter(|(index, goal)| goal.shape != Shape::Sometimes || discovered >> index & 1 == 0)
            .map(|(index, _)| u64::from(self.model.satisfies(index, state)) << index)
            .sum()
    }

    fn successor(&self, state: &M::State, action: M::Action) -> Option<M::State> {
        let mut next = self.model.next_state(state, action)?;
        self.model.simplify(&mut next, |state| self.verdicts(state));
        Some(next)
    }

    /// The actions of a shortest path to `node`, and then of `cycle`.
    fn trace(&self, graph: &Graph, node: Node, cycle: &[Edge]) -> Trace<M::Action> {
        let (mut node, prefix) = graph.path_to(node);
        let (initial, mut state) = self.initial[node as usize].clone();
        let mut follow = |&edge: &Edge| {
            let mut actions = Vec::new();
            self.model.actions(&state, &mut actions);
            let (next, action) = (actions.into_iter())
                .filter_map(|action| Some((self.model.next_state(&state, action.clone())?, action)))
                .nth(edge - graph.edges(node).start)?;
            (state, node) = (next, graph.target(edge));
            Some(action)
        };
        Trace {
            initial,
            prefix: prefix.iter().map_while(&mut follow).collect(),
            cycle: cycle.iter().map_while(&mut follow).collect(),
        }
    }
}

impl<M: FairModel> Model for Recorder<M> {
    type State = Numbered<M::State>;
    type Action = M::Action;

    /// In reverse, since Stateright starts from the end of the list.
    fn init_states(&self) -> Vec<Self::State> {
        let numbered = self.initial.iter().enumerate().rev();
        numbered
            .map(|(node, (_, state))| Numbered {
                state: state.clone(),
                node: node as Node,
            })
            .collect()
    }

    fn actions(&self, Numbered { state, node }: &Self::State, actions: &mut Vec<M::Action>) {
        if self.replaying.load(Relaxed) {
            return self.model.actions(state, actions);
        }
        let record = &mut *self.record();
        // A run ends where it breaks a safety property: past that, the space may be endless.
        let is_unsafe = self.judged_unsafe.swap(false, Relaxed);
        if is_unsafe && self.limits.fail_fast {
            record.cut.get_or_insert(Cut::FirstViolation);
        }
        if record.states.len() > self.limits.max_states {
            record.cut.get_or_insert(Cut::TooManyStates);
        }
        let expand = !is_unsafe && record.cut.is_none() && record.panic.is_none();
        record.graph.visit(*node, expand);
        if !expand {
            return;
        }
        for (index, goal) in self.goals().iter().enumerate() {
            if goal.is_liveness() {
                record.satisfied[index].resize(*node as usize, true);
                record.satisfied[index].push(self.model.satisfies(index, state));
            }
        }
        self.limits.visited.fetch_add(1, Relaxed);
        if node % 256 == 0 && record.last_progress.elapsed() >= self.limits.progress_interval {
            (self.limits.on_progress)(&self.limits.check, record.states.len());
            record.last_progress = Instant::now();
        }
        self.model.actions(state, actions);
    }

    fn next_state(&self, last: &Self::State, action: M::Action) -> Option<Self::State> {
        if self.replaying.load(Relaxed) {
            let state = self.model.next_state(&last.state, action)?;
            return Some(Numbered { state, node: 0 });
        }
        let record = &mut *self.record();
        if record.panic.is_some() {
            return None;
        }
        let duty = self.model.duty(&action).map(|duty| {
            let next = record.duties.len() as DutyId;
            let known = record.duties.get(duty).copied();
            known.unwrap_or_else(|| *record.duties.entry(duty.clone()).or_insert(next))
        });
        let state = match catch_unwind(AssertUnwindSafe(|| self.successor(&last.state, action))) {
            Ok(state) => state?,
            Err(payload) => {
                record.panic = Some((crate::check::panic_message(&*payload), last.node));
                record.graph.visit(last.node, false);
                return None;
            }
        };
        let (node, is_new) = record.states.intern(&state);
        if is_new {
            record.graph.add_node(last.node);
            if record.states.last_bytes() > MAX_STATE_BYTES {
                record.cut.get_or_insert(Cut::StateTooLarge);
            }
        }
        record.graph.add_edge(node, duty);
        Some(Numbered { state, node })
    }

    fn properties(&self) -> Vec<Property<Self>> {
        safety_and_witnesses(self)
    }
}

impl<M: FairModel> Goals for Recorder<M> {
    fn goals(&self) -> &[Goal] {
        self.model.goals()
    }

    /// Shows Stateright only a goal's first discovery: it would keep the last, which is longest.
    fn satisfies(&self, goal: usize, Numbered { state, .. }: &Self::State) -> bool {
        let is_open = self.discovered.load(Relaxed) >> goal & 1 == 0;
        let is_witness = self.goals()[goal].shape == Shape::Sometimes;
        let found = if is_witness {
            is_open && self.model.satisfies(goal, state)
        } else {
            !self.model.satisfies(goal, state)
        };
        if found {
            self.discovered.fetch_or(1 << goal, Relaxed);
            self.judged_unsafe.fetch_or(!is_witness, Relaxed);
        }
        (found && is_open) == is_witness
    }
}
