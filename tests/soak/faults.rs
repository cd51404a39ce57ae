//! The schedule of faults, which follows from the seed alone.

use std::time::Duration;

/// A fault begins at each beat.
pub const BEAT: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Trouble {
    Kill,
    Pause,
    /// Open connections are closed, and new ones refused.
    Cut,
    /// Open connections never pass another byte.
    Silence,
    /// Requests land, and their replies never come.
    LostReplies,
    /// Requests land late, perhaps after their sender has given up or died.
    LateRequests,
    SlowReplies,
    ApiServerRestart,
    EtcdRestart,
    Compaction,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub trouble: Trouble,
    pub replica: usize,
    /// Which of the replica's links suffers, if it has several.
    pub link: usize,
    pub beats: u64,
}

/// Each round of faults has exactly so many of each, so that a short run meets them all.
const MIX: [(Trouble, usize); 10] = [
    (Trouble::Kill, 15),
    (Trouble::Pause, 25),
    (Trouble::Cut, 20),
    (Trouble::Silence, 15),
    (Trouble::LostReplies, 28),
    (Trouble::LateRequests, 28),
    (Trouble::SlowReplies, 12),
    (Trouble::ApiServerRestart, 1),
    (Trouble::EtcdRestart, 1),
    (Trouble::Compaction, 5),
];

/// Replicas with even numbers are never killed, so that a slow leak in them would show.
pub fn schedule(seed: u64, replicas: usize) -> impl Iterator<Item = Fault> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut round = Vec::new();
    std::iter::from_fn(move || {
        if round.is_empty() {
            round.extend((MIX.iter()).flat_map(|&(trouble, count)| vec![trouble; count]));
            random.shuffle(&mut round);
        }
        let trouble = round.pop()?;
        // One in five outlasts the leases, the request timeouts and the grace period.
        let beats = if random.u8(..5) == 0 { 10..25 } else { 1..5 };
        Some(Fault {
            trouble,
            replica: random.usize(..replicas) | usize::from(trouble == Trouble::Kill),
            link: random.usize(..2),
            beats: random.u64(beats),
        })
    })
}
