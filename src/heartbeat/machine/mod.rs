//! The decisions of the holder and of the collector, and their translation to the API.
#![allow(missing_docs)]

pub mod collector;
pub mod holder;
pub mod outcome;
pub mod wire;
