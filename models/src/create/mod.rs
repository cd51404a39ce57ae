//! The checks of the create protocol.

use crate::{Check, Depth};

pub(crate) fn checks(_depth: Depth) -> Vec<Check> {
    Vec::new()
}
