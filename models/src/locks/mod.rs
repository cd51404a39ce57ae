//! The checks of the locks protocol.

use crate::{Check, Depth};

pub(crate) fn checks(_depth: Depth) -> Vec<Check> {
    Vec::new()
}
