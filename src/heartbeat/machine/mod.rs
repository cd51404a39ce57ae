//! The decisions of the holder and of the collector.
#![allow(missing_docs)]

pub mod collector;
pub mod holder;
