//! The ownership graph, for people to look at.

use std::collections::BTreeSet;
use std::fmt;

use super::machine::wire::{self, Real};
use super::machine::{self, Input, Phase};
use super::requests::{Id, Requests};
use super::{Config, Error};
use crate::backend::Cluster;
use crate::machine::{Machine, Time};

/// Who owns whom in a cluster. It prints as Graphviz's DOT.
///
/// An arrow goes from a dependent to its owner, and is bold if it blocks. An owner that was not
/// found where its reference says is dashed, and an object that is being deleted is filled.
/// Objects with neither owners nor dependents are left out.
#[derive(Clone, Debug)]
pub struct Graph {
    graph: machine::Graph<Real>,
    errors: Vec<Error>,
}

impl Graph {
    /// Lists every kind that a collector with this `config` covers, and writes nothing. It fails
    /// only on a bad setting, or if discovery does as a whole.
    pub async fn read(cluster: impl Cluster, config: Config) -> Result<Self, Error> {
        config.validate()?;
        let requests = Requests::new(cluster, config);
        let catalog = requests.discover().await?;
        (catalog.ignored.warnings.iter()).for_each(|warning| tracing::warn!("{warning}"));
        let mut errors: Vec<_> = catalog.gaps().cloned().map(Error::from).collect();
        let mut machine = machine::Collector::new(0);
        for served in catalog.covered() {
            let listed = requests.list(served, None, &|_| true).await;
            let listed = listed.map_err(|error| errors.push(error.into()));
            for object in listed.into_iter().flatten() {
                let (id, object) = object.into_entry();
                machine.handle(Time::UNIX_EPOCH, Input::Seen(id, object), &mut Vec::new());
            }
        }
        let graph = machine.graph().clone();
        Ok(Self { graph, errors })
    }

    /// One error for each kind or API that could not be read, and so is missing from the graph.
    pub fn errors(&self) -> &[Error] {
        &self.errors
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut nodes, mut edges) = (BTreeSet::new(), BTreeSet::new());
        for (id, object) in self.graph.objects() {
            for reference in &object.references {
                let owner = match self.graph.owner(id, reference) {
                    Some((owner, found)) => node(owner, Some(found.phase)),
                    None => node(&reference.at(id.namespace.clone()), None),
                };
                let dependent = node(id, Some(object.phase));
                let style = if reference.blocks {
                    " [style=bold]"
                } else {
                    ""
                };
                edges.insert(format!("{} -> {}{style}", dependent.0, owner.0));
                nodes.extend([dependent, owner]);
            }
        }
        writeln!(f, "digraph owners {{\n  rankdir=BT;\n  node [shape=box];")?;
        for (name, attributes) in nodes {
            writeln!(f, "  {name} [{attributes}];")?;
        }
        for edge in edges {
            writeln!(f, "  {edge};")?;
        }
        writeln!(f, "}}")
    }
}

/// A node's name and attributes. An owner that was not found has no phase.
fn node(id: &Id, phase: Option<Phase>) -> (String, String) {
    let kind = match id.kind.split_once('/') {
        Some((group, name)) if !group.is_empty() => format!("{name}.{group}"),
        _ => id.kind.trim_start_matches('/').to_owned(),
    };
    let (kind, key) = (escape(&kind), escape(&wire::key(id).to_string()));
    let (note, style) = match phase {
        Some(Phase::Live) => ("", ""),
        Some(Phase::Terminating) => ("\\n(terminating)", ", style=filled"),
        Some(Phase::Foreground) => ("\\n(foreground deletion)", ", style=filled"),
        Some(Phase::Orphaning) => ("\\n(orphaning)", ", style=filled"),
        None => ("\\n(not found)", ", style=dashed"),
    };
    let name = format!("\"{kind} {key} {}\"", escape(&id.uid.to_string()));
    (name, format!("label=\"{kind}\\n{key}{note}\"{style}"))
}

fn escape(text: &str) -> String {
    let text = text.replace('\\', "\\\\").replace('"', "\\\"");
    text.replace(char::is_control, " ")
}
