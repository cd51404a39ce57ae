//! Turns the names on the command line into checks.

use tenure_models::{Check, Report};

use crate::simulation;

const SUGGESTIONS: usize = 5;

#[derive(Debug, thiserror::Error)]
#[error("{name:?} is not {wanted}. `list` shows every name, and the nearest are:\n  {}", nearest.join("\n  "))]
pub(crate) struct UnknownName {
    name: String,
    wanted: &'static str,
    nearest: Vec<String>,
}

impl UnknownName {
    fn new(name: &str, wanted: &'static str, mut nearest: Vec<String>) -> Self {
        let typed = name.to_lowercase();
        // People leave the protocol out, or give a part of a name.
        nearest.sort_by_cached_key(|valid| {
            let short = valid.rsplit('/').next().unwrap_or(valid);
            let distances = [valid, short].map(|valid| strsim::osa_distance(&typed, valid));
            (!valid.contains(&typed), distances[0].min(distances[1]))
        });
        nearest.truncate(SUGGESTIONS);
        let name = name.to_owned();
        Self {
            name,
            wanted,
            nearest,
        }
    }
}

pub(crate) struct Selection {
    pub(crate) checks: Vec<Check>,
    /// The protocols whose loom tests are wanted.
    pub(crate) loom: Vec<String>,
    /// The protocols whose simulations are wanted: by name, or with `--deep`.
    pub(crate) simulations: Vec<String>,
    /// Every valid name, in the order of the report.
    order: Vec<String>,
}

impl Selection {
    pub(crate) fn of(
        mut checks: Vec<Check>,
        names: &[String],
        is_deep: bool,
    ) -> Result<Self, UnknownName> {
        let mut loom = Vec::new();
        let mut simulations = Vec::new();
        let mut order = Vec::new();
        for group in checks.chunk_by(|left, right| left.protocol() == right.protocol()) {
            let protocol = group[0].protocol();
            order.push(protocol.to_owned());
            order.extend(group.iter().map(|check| check.name().to_owned()));
            order.push(crate::loom::name(protocol));
            loom.push(protocol.to_owned());
            if simulation::PROTOCOLS.contains(&protocol) {
                order.push(simulation::name(protocol));
                simulations.push(protocol.to_owned());
            }
        }
        if let Some(name) = names.iter().find(|name| !order.contains(name)) {
            return Err(UnknownName::new(name, "a protocol or a check", order));
        }
        let is_wanted = |protocol: &str, check: &str| {
            names.is_empty() || names.iter().any(|name| name == protocol || name == check)
        };
        checks.retain(|check| is_wanted(check.protocol(), check.name()));
        loom.retain(|protocol| is_wanted(protocol, &crate::loom::name(protocol)));
        simulations.retain(|protocol| {
            let name = simulation::name(protocol);
            names.contains(&name) || (is_deep && is_wanted(protocol, &name))
        });
        Ok(Self {
            checks,
            loom,
            simulations,
            order,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.checks.len() + self.loom.len() + self.simulations.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn sort(&self, reports: &mut [Report]) {
        reports.sort_by_key(|report| self.order.iter().position(|name| *name == report.name));
    }
}

pub(crate) fn one(mut checks: Vec<Check>, name: &str) -> Result<Check, UnknownName> {
    match checks.iter().position(|check| check.name() == name) {
        Some(place) => Ok(checks.swap_remove(place)),
        None => {
            let valid = checks.iter().map(|check| check.name().to_owned()).collect();
            Err(UnknownName::new(
                name,
                "a model, an incident or a safeguard",
                valid,
            ))
        }
    }
}
