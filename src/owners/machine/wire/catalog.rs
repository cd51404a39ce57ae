//! The kinds that a cluster serves, and which of them a census lists.

use std::collections::{BTreeMap, BTreeSet};

use super::kind_name;
use crate::backend::{Discovery, Error, ErrorKind, Kind, Served};
use crate::owners::machine::{Census, Kinds, Scope, Types, Versions};

/// Past so many namespaces, one list of all is cheaper than one of each.
const MOST_NAMESPACES: usize = 3;

/// What discovery showed, with the kinds that it left out but that are not known to be gone.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub discovery: Discovery,
    /// By [`kind_name`], and then by API version.
    kinds: BTreeMap<String, BTreeMap<String, Served>>,
    pub ignored: Ignored,
}

/// What the user has asked to leave alone.
#[derive(Clone, Debug, Default)]
pub struct Ignored {
    pub kinds: BTreeSet<Kind>,
    pub groups: BTreeSet<String>,
    /// One for each pattern that matches no kind, or several.
    pub warnings: Vec<String>,
}

impl Catalog {
    /// The collected kinds that a new discovery lacks. Each has to be probed with a list.
    ///
    /// A server that has just started, or whose aggregated API is down, leaves kinds out. To take
    /// that for their removal would hide their objects, so only a kind's own 404 removes it.
    pub fn left_out(&self, discovery: &Discovery) -> Vec<&Served> {
        let shown = discovery.kinds.iter().filter(|it| it.collectable);
        let shown: BTreeSet<_> = shown.map(|it| kind_name(&it.kind)).collect();
        let is_described = |known: &Served| discovery.kinds.iter().any(|it| it.kind == known.kind);
        (self.collectable())
            .filter(|known| !shown.contains(&kind_name(&known.kind)) && !is_described(known))
            .collect()
    }

    /// The catalog after a new discovery, given the outcome of each probe.
    pub fn refreshed(
        &self,
        discovery: Discovery,
        probes: &[(&Served, Result<(), ErrorKind>)],
    ) -> Self {
        let remaining = probes
            .iter()
            .filter(|(_, probe)| *probe != Err(ErrorKind::NotServed));
        let mut kinds = BTreeMap::<_, BTreeMap<_, Served>>::new();
        for served in discovery
            .kinds
            .iter()
            .chain(remaining.map(|(served, _)| *served))
        {
            let versions = kinds.entry(kind_name(&served.kind)).or_default();
            // Where two resources have one kind, the one that is collected wins.
            if served.collectable || !versions.contains_key(served.kind.api_version()) {
                versions.insert(served.kind.api_version().to_owned(), served.clone());
            }
        }
        Self {
            ignored: Ignored::default(),
            discovery,
            kinds,
        }
    }

    /// Whether the machine and the watches need to hear of no difference between the two.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kinds == other.kinds && self.undescribed().eq(other.undescribed())
    }

    /// Where to send a request for a kind, by its [`kind_name`].
    pub fn find(&self, api_version: &str, kind: &str) -> Result<&Served, Error> {
        let served = self
            .kinds
            .get(kind)
            .and_then(|versions| versions.get(api_version));
        served.ok_or_else(|| {
            let name = kind.rsplit('/').next().unwrap_or(kind);
            Error::new(
                ErrorKind::NotServed,
                format!("{api_version}/{name} is not served"),
            )
        })
    }

    /// Each kind, at each of its versions.
    pub fn served(&self) -> impl Iterator<Item = &Served> {
        self.kinds.values().flat_map(BTreeMap::values)
    }

    fn collectable(&self) -> impl Iterator<Item = &Served> {
        self.served().filter(|served| served.collectable)
    }

    /// The kinds whose objects are watched and collected.
    pub fn covered(&self) -> impl Iterator<Item = &Served> {
        self.collectable()
            .filter(|served| !self.ignored.kinds.contains(&served.kind))
    }

    /// The APIs that could not be described. A client asks for the core group unprompted, so its
    /// 404 only says that the server has none.
    fn failures(&self) -> impl Iterator<Item = &(String, Error)> {
        (self.discovery.failures.iter())
            .filter(|(group, error)| !(group.is_empty() && error.kind() == ErrorKind::NotServed))
    }

    /// The groups that could not be described.
    pub fn undescribed(&self) -> impl Iterator<Item = &str> {
        self.failures().map(|(group, _)| group.as_str())
    }

    /// The failures that may hide a kind which is to be collected.
    pub fn gaps(&self) -> impl Iterator<Item = &Error> {
        let gaps = self
            .failures()
            .filter(|(group, _)| !self.ignored.groups.contains(group));
        gaps.map(|(_, error)| error)
    }

    /// What the machine resolves references by.
    pub fn kinds<T: Types>(&self) -> Kinds<T> {
        let version = |served: &Served| T::name(served.kind.api_version());
        let scope = |served: &Served| match served.kind.is_namespaced() {
            true => Scope::Namespaced,
            false => Scope::Cluster,
        };
        let entry = |(kind, served): (&String, &BTreeMap<_, Served>)| {
            let scopes = served.values().map(|it| (version(it), scope(it))).collect();
            let stand_in = self.stand_in(served).map(version);
            (T::name(kind), Versions { scopes, stand_in })
        };
        self.kinds.iter().map(entry).collect()
    }

    /// No version answers for another where each has objects of its own, or where the other may
    /// be served after all.
    fn stand_in<'a>(&self, versions: &'a BTreeMap<String, Served>) -> Option<&'a Served> {
        let mut collected = versions.values().filter(|it| it.collectable);
        let served = collected.next().or(versions.values().next())?;
        let in_doubt = self.undescribed().any(|group| group == served.kind.group());
        (collected.next().is_none() && !in_doubt).then_some(served)
    }

    /// The lists that make up a census: each a kind, in one namespace or in all.
    pub fn lists<'a, T: Types>(
        &'a self,
        census: &'a Census<T>,
    ) -> Result<Vec<(&'a Served, Option<&'a str>)>, Error> {
        if let Some(gap) = self.gaps().next() {
            return Err(gap.clone());
        }
        // A namespaced owner has dependents in its own namespace alone.
        let namespaces = census
            .owners
            .keys()
            .map(|id| id.namespace.as_ref().map(T::text));
        let namespaces: Option<BTreeSet<_>> = namespaces.collect();
        let mut lists = Vec::new();
        for served in self.covered() {
            match &namespaces {
                Some(_) if !served.kind.is_namespaced() => {}
                Some(few) if few.len() <= MOST_NAMESPACES => {
                    lists.extend(few.iter().map(|name| (served, Some(*name))));
                }
                _ => lists.push((served, None)),
            }
        }
        Ok(lists)
    }
}
