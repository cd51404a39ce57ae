//! The informer protocol.
