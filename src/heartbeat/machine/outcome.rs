//! What a round can do with an object.

/// What a round did with an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// The server confirmed its delete. Its finalizers, if any, have yet to run.
    Deleted,
    /// This is a dry run, and a real one would have deleted it.
    WouldDelete,
    /// Someone else deleted it during the round.
    Gone,
    /// It stays.
    Kept(Reason),
    /// A write to it, or the list before its delete, was refused or got no answer. The next round
    /// looks at it afresh.
    Failed,
}

/// Why a round kept an object.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Reason {
    /// A reference names it. Any mark was cleared, unless this is a dry run.
    Referenced,
    /// No reference names it, and this round marked it.
    Marked,
    /// This is a dry run, and a real one would have marked it.
    WouldMark,
    /// No reference names it, but its mark is no older than the timeout.
    MarkTooYoung,
    /// It changed during the round, as when a holder acquires it or another replica marks it.
    Changed,
    /// It was deleted earlier, and waits for its finalizers.
    Deleting,
    /// It does not fit its Rust type.
    Undecodable,
}
