//! Shows a model in Stateright's Explorer, with states and actions in the words of its stories.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::{fmt, io};

use stateright::{Model, Property};

use crate::checker::{Goal, Goals, encode, safety_and_witnesses};
use crate::world::Hostile;
use crate::{Scenario, World};

pub(super) fn serve(model: Box<dyn Browser>, port: u16, ready: impl FnOnce(u16)) -> io::Result<()> {
    // Stateright panics on a port that is taken, and does not tell which one it got.
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr()?;
    ready(address.port());
    Explorer(model).checker().serve(address);
    Ok(())
}

pub(super) trait Browser: Send + Sync {
    fn shown_goals(&self) -> &[Goal];
    fn roots(&self) -> Vec<View>;
    fn moves(&self, view: &View) -> Vec<Move>;
}

/// A state. The Explorer shows `Debug`, so that is its description.
#[derive(Clone)]
pub(super) struct View(Arc<Portrait>);

struct Portrait {
    world: Box<dyn Any + Send + Sync>,
    encoding: Vec<u8>,
    text: String,
    verdicts: Vec<bool>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Move {
    text: String,
    next: View,
}

impl<S: Scenario> Hostile<S> {
    fn view(&self, world: World<S>) -> View {
        let mut encoding = Vec::new();
        encode(&world, &mut encoding);
        let goals = 0..self.goals().len();
        View(Arc::new(Portrait {
            encoding,
            text: self.portray(&world).join("\n"),
            verdicts: goals.map(|goal| self.satisfies(goal, &world)).collect(),
            world: Box::new(world),
        }))
    }
}

impl<S: Scenario> Browser for Hostile<S> {
    fn shown_goals(&self) -> &[Goal] {
        self.goals()
    }

    fn roots(&self) -> Vec<View> {
        let worlds = self.init_states().into_iter();
        worlds.map(|world| self.view(world)).collect()
    }

    fn moves(&self, view: &View) -> Vec<Move> {
        let world = view.0.world.downcast_ref::<World<S>>();
        let Some(world) = world.filter(|world| !self.is_unsafe(world)) else {
            return Vec::new();
        };
        let mut actions = Vec::new();
        self.actions(world, &mut actions);
        let moves = actions.into_iter().map(|action| {
            let (lines, next) = self.preview(world, action);
            let lines: Vec<_> = lines.iter().map(ToString::to_string).collect();
            Move {
                text: Some(lines.join("; "))
                    .filter(|text| !text.is_empty())
                    .unwrap_or_else(|| "a step with no visible effect".to_owned()),
                next: self.view(next),
            }
        });
        moves.collect()
    }
}

struct Explorer(Box<dyn Browser>);

impl Model for Explorer {
    type State = View;
    type Action = Move;

    fn init_states(&self) -> Vec<View> {
        self.0.roots()
    }

    fn actions(&self, view: &View, actions: &mut Vec<Move>) {
        actions.extend(self.0.moves(view));
    }

    fn next_state(&self, _: &View, action: Move) -> Option<View> {
        Some(action.next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        safety_and_witnesses(self)
    }
}

impl Goals for Explorer {
    fn goals(&self) -> &[Goal] {
        self.0.shown_goals()
    }

    fn satisfies(&self, goal: usize, view: &View) -> bool {
        view.0.verdicts[goal]
    }
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        self.0.encoding == other.0.encoding
    }
}

impl Hash for View {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.encoding.hash(hasher);
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Debug for Move {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
