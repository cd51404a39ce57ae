//! The owners protocol.
