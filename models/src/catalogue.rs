use crate::Check;

/// How large the bounds of the protocols' models are.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum Depth {
    /// Small enough to run on every change.
    #[default]
    Default,
    /// More faults, actors or keys.
    Deep,
}

impl Depth {
    /// The value for this depth.
    pub fn pick<T>(self, default: T, deep: T) -> T {
        match self {
            Self::Default => default,
            Self::Deep => deep,
        }
    }
}

/// Every model, incident and safeguard of `tenure`'s protocols, each named `protocol/check`.
pub fn checks(depth: Depth) -> Vec<Check> {
    let protocols: &[fn(Depth) -> Vec<Check>] = &[
        #[cfg(feature = "informer")]
        crate::informer::checks,
        #[cfg(feature = "heartbeat")]
        crate::heartbeat::checks,
        #[cfg(feature = "create")]
        crate::create::checks,
        #[cfg(feature = "owners")]
        crate::owners::checks,
        #[cfg(feature = "locks")]
        crate::locks::checks,
    ];
    protocols.iter().flat_map(|checks| checks(depth)).collect()
}
