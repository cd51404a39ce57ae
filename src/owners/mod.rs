//! Owner-reference garbage collection.

#[doc(hidden)]
pub mod machine;
