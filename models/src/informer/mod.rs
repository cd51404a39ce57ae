//! The checks of the informer protocol.

use crate::{Check, Depth};

pub(crate) fn checks(_depth: Depth) -> Vec<Check> {
    Vec::new()
}
