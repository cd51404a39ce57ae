//! Turns the names on the command line into checks.

use tenure_models::{Check, Report};

#[derive(Debug, thiserror::Error)]
#[error("{name:?} is not {wanted}. The valid names are:\n  {}", valid.join("\n  "))]
pub(crate) struct UnknownName {
    name: String,
    wanted: &'static str,
    valid: Vec<String>,
}

pub(crate) struct Selection {
    pub(crate) checks: Vec<Check>,
    /// The protocols whose loom tests are wanted.
    pub(crate) loom: Vec<String>,
    /// Every valid name, in the order of the report.
    order: Vec<String>,
}

impl Selection {
    pub(crate) fn of(mut checks: Vec<Check>, names: &[String]) -> Result<Self, UnknownName> {
        let mut loom = Vec::new();
        let mut order = Vec::new();
        for group in checks.chunk_by(|left, right| left.protocol() == right.protocol()) {
            let protocol = group[0].protocol();
            order.push(protocol.to_owned());
            order.extend(group.iter().map(|check| check.name().to_owned()));
            order.push(crate::loom::name(protocol));
            loom.push(protocol.to_owned());
        }
        if let Some(name) = names.iter().find(|name| !order.contains(name)) {
            return Err(UnknownName {
                name: name.clone(),
                wanted: "a protocol or a check",
                valid: order,
            });
        }
        let is_wanted = |protocol: &str, check: &str| {
            names.is_empty() || names.iter().any(|name| name == protocol || name == check)
        };
        checks.retain(|check| is_wanted(check.protocol(), check.name()));
        loom.retain(|protocol| is_wanted(protocol, &crate::loom::name(protocol)));
        Ok(Self {
            checks,
            loom,
            order,
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.checks.len() + self.loom.len()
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
        None => Err(UnknownName {
            name: name.to_owned(),
            wanted: "a model, an incident or a safeguard",
            valid: checks.iter().map(|check| check.name().to_owned()).collect(),
        }),
    }
}
