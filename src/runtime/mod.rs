//! What the drivers share: time, retries, configuration, callbacks and background tasks.

mod backoff;
mod clock;
pub(crate) mod config;
mod panic;
mod task;

pub use backoff::Backoff;
pub use clock::Clock;
pub use config::{ConfigError, parse_duration};
pub use panic::Panic;
pub(crate) use task::{Stop, Task};
