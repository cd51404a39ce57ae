//! The names by which a check picks properties from the specification.

pub(in crate::owners) const OWNED_MEANS_KEPT: &str = "owned means kept";
pub(in crate::owners) const ORPHANS_SURVIVE: &str = "orphans survive";
pub(in crate::owners) const FOREGROUND_WAITS: &str = "foreground waits";
pub(in crate::owners) const REFERENCES_STAY: &str = "live references stay";
pub(in crate::owners) const FINALIZERS_STAY: &str = "other finalizers stay";
pub(in crate::owners) const DOUBT: &str = "doubt deletes nothing";
pub(in crate::owners) const REPORTS: &str = "reports are true";
pub(in crate::owners) const ABSENCE: &str = "absence is remembered";
pub(in crate::owners) const NO_LEAK: &str = "no leak";
pub(in crate::owners) const DELETION_FINISHES: &str = "deletion finishes";
pub(in crate::owners) const DANGLING: &str = "dangling references go";
pub(in crate::owners) const REST: &str = "comes to rest";
/// A witness that only a world with cycles has.
pub(in crate::owners) const CYCLE_BROKEN: &str = "a cycle is broken";
