//! The checks of the heartbeat protocol.

use crate::{Check, Depth};

pub(crate) fn checks(_depth: Depth) -> Vec<Check> {
    Vec::new()
}
