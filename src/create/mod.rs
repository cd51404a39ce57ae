//! The create protocol.
