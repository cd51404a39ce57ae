use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A point on the wall clock, written as RFC 3339.
///
/// It counts nanoseconds and saturates at the years 1677 and 2262, so no arithmetic on it panics.
#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Time(i64);

impl Time {
    /// The start of 1970, in UTC.
    pub const UNIX_EPOCH: Self = Self(0);

    /// How long after `earlier` this is, or zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(if self > earlier {
            self.0.abs_diff(earlier.0)
        } else {
            0
        })
    }

    /// This time without its fraction of a second.
    #[must_use]
    pub fn whole_seconds(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(1_000_000_000)))
    }

    pub(crate) fn from_timestamp(timestamp: jiff::Timestamp) -> Self {
        Self::saturating(timestamp.as_nanosecond())
    }

    fn saturating(nanos: i128) -> Self {
        Self(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::saturating(i128::from(self.0) + duration.as_nanos() as i128)
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::saturating(i128::from(self.0) - duration.as_nanos() as i128)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_nanosecond(self.0.into())
            .map_err(|_| fmt::Error)?
            .fmt(f)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not an RFC 3339 time.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0:?} is not an RFC 3339 time")]
pub struct ParseTimeError(String);

impl FromStr for Time {
    type Err = ParseTimeError;

    fn from_str(text: &str) -> Result<Self, ParseTimeError> {
        text.parse()
            .map(Self::from_timestamp)
            .map_err(|_| ParseTimeError(text.to_owned()))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?
            .parse()
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_nanoseconds_and_becomes_utc() {
        let time: Time = "2023-06-27T12:00:00.000000123+02:00".parse().unwrap();
        assert_eq!(time.to_string(), "2023-06-27T10:00:00.000000123Z");
        assert_eq!(time.whole_seconds().to_string(), "2023-06-27T10:00:00Z");
    }

    #[test]
    fn arithmetic_saturates() {
        let last: Time = "9999-01-01T00:00:00Z".parse().unwrap();
        assert_eq!(last + Duration::MAX, last);
        assert_eq!(Time::UNIX_EPOCH.since(last), Duration::ZERO);
        assert_eq!(last.since(last - Duration::MAX).as_nanos(), u64::MAX.into());
    }
}
