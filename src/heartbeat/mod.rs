//! The heartbeat protocol.
