//! Reading and validating configuration.

use std::time::Duration;

/// A setting that was refused.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("`{field}` {problem}")]
pub struct ConfigError {
    field: &'static str,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(field: &'static str, problem: impl Into<String>) -> Self {
        Self {
            field,
            problem: problem.into(),
        }
    }

    /// The name of the setting.
    pub fn field(&self) -> &str {
        self.field
    }
}

pub(crate) fn require(holds: bool, field: &'static str, problem: &str) -> Result<(), ConfigError> {
    if holds {
        Ok(())
    } else {
        Err(ConfigError::new(field, problem))
    }
}

/// Refuses a count or a duration of zero.
pub(crate) fn positive<T: Default + PartialOrd>(
    field: &'static str,
    value: T,
) -> Result<(), ConfigError> {
    require(value > T::default(), field, "must be greater than zero")
}

/// Reads a duration as Go writes one, such as `30s`, `2m0s`, `1.5h` or `0`.
///
/// ```
/// assert_eq!(tenure::parse_duration("2m0s")?.as_secs(), 120);
/// # Ok::<(), tenure::ConfigError>(())
/// ```
pub fn parse_duration(text: &str) -> Result<Duration, ConfigError> {
    let trimmed = text.trim();
    if trimmed == "0" {
        return Ok(Duration::ZERO);
    }
    let signed = trimmed.parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| signed.try_into().ok())
        .ok_or_else(|| {
            let problem = format!("must be written like 500ms, 30s, 2m0s or 1h, not {text:?}");
            ConfigError::new("duration", problem)
        })
}

/// For `#[serde(with)]`: a duration in the form of [`parse_duration`].
pub(crate) mod duration {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(value: &Duration, to: S) -> Result<S::Ok, S::Error> {
        let signed = jiff::SignedDuration::try_from(*value).unwrap_or(jiff::SignedDuration::MAX);
        to.serialize_str(&format!("{signed:#}").replace(' ', ""))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
        super::parse_duration(&String::deserialize(from)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_writes_them() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("2m0s", 120_000),
            ("1.5h", 5_400_000),
            ("1h0m0.25s", 3_600_250),
            ("2000µs", 2),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_duration_without_a_unit_or_below_zero_is_refused() {
        for text in ["", "30", "-1s", "soon"] {
            let error = parse_duration(text).unwrap_err().to_string();
            assert!(error.contains(&format!("{text:?}")), "{error}");
        }
    }

    #[test]
    fn durations_survive_serde() {
        let value = Duration::new(3725, 1_002_003);
        let json = duration::serialize(&value, serde_json::value::Serializer).unwrap();
        assert_eq!(duration::deserialize(json).unwrap(), value);
    }
}
