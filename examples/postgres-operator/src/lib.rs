//! Keeps a PostgreSQL role, a database and a Secret for each `Database` object.

pub mod operator;
pub mod postgres;

/// Any failure.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
