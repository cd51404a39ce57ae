//! What the drivers share: time, retries, configuration, callbacks and background tasks.

mod backoff;
mod clock;
pub(crate) mod config;
mod panic;
mod rate_limit;
mod report;
mod rounds;
mod task;
mod turns;

pub use backoff::Backoff;
pub use clock::Clock;
pub use config::{ConfigError, parse_duration};
pub use panic::Panic;
pub(crate) use rate_limit::RateLimit;
pub(crate) use report::report;
pub(crate) use rounds::{OnRound, Pace, Round, Rounds};
pub(crate) use task::{Stop, Task};
pub(crate) use turns::Turns;
