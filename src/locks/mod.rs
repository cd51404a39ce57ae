//! The locks protocol.
