//! The checks of the owners protocol.

use crate::{Check, Depth};

pub(crate) fn checks(_depth: Depth) -> Vec<Check> {
    Vec::new()
}
