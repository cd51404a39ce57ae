//! UIDs and versions. Both are text on the wire; their usual forms are kept as numbers, which
//! cost no allocation and print as the same text.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::machine::{Series, Visit, Visitor};

/// Tells an object from every other that had its name. The default is empty.
#[derive(Clone, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Uid(UidForm);

#[derive(Clone, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
enum UidForm {
    #[default]
    Empty,
    Uuid(u64, u64),
    Text(Arc<str>),
}

impl Uid {
    /// Whether the object has no UID.
    pub fn is_empty(&self) -> bool {
        self.0 == UidForm::Empty
    }

    #[doc(hidden)]
    pub const fn from_number(number: u64) -> Self {
        Self(UidForm::Uuid(0, number))
    }

    #[doc(hidden)]
    pub fn number(&self) -> Option<u64> {
        match self.0 {
            UidForm::Uuid(0, number) => Some(number),
            _ => None,
        }
    }
}

/// Accepts only the lower-case, hyphenated form: any other would not print as it was read.
fn parse_uuid(text: &str) -> Option<UidForm> {
    let bytes: &[u8; 36] = text.as_bytes().try_into().ok()?;
    let mut flaws = 0;
    // A table and no branch, since random digits defeat the branch predictor.
    let mut number = |digits: &[u8]| {
        digits.iter().fold(0, |value, &byte| {
            let digit = HEX_DIGITS[usize::from(byte)];
            flaws |= digit;
            value << 4 | u64::from(digit & 0xf)
        })
    };
    let high = number(&bytes[..8]) << 32 | number(&bytes[9..13]) << 16 | number(&bytes[14..18]);
    let low = number(&bytes[19..23]) << 48 | number(&bytes[24..]);
    let hyphenated = [8, 13, 18, 23].map(|place| bytes[place]) == [b'-'; 4];
    (hyphenated && flaws < 16).then_some(UidForm::Uuid(high, low))
}

/// Each byte's value as a lower-case hexadecimal digit, or 16.
const HEX_DIGITS: [u8; 256] = {
    let (mut table, mut digit) = ([16; 256], 0);
    while digit < 16 {
        table[b"0123456789abcdef"[digit] as usize] = digit as u8;
        digit += 1;
    }
    table
};

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        if text.is_empty() {
            return Self::default();
        }
        Self(parse_uuid(text).unwrap_or_else(|| UidForm::Text(text.into())))
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            UidForm::Empty => Ok(()),
            UidForm::Uuid(high, low) => write!(
                f,
                "{:08x}-{:04x}-{:04x}-{:04x}-{:012x}",
                high >> 32,
                (high >> 16) & 0xffff,
                high & 0xffff,
                low >> 48,
                low & 0xffff_ffff_ffff
            ),
            UidForm::Text(text) => f.write_str(text),
        }
    }
}

impl Visit for Uid {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        if let UidForm::Uuid(0, number) = &mut self.0 {
            visitor.number(Series::Uid, number);
        }
    }
}

/// A resource version. The default is empty.
///
/// kube-apiserver's versions of one kind are ordered. An aggregated server's may be opaque, and
/// then two that differ have no order: `partial_cmp` gives `None`.
#[derive(Clone, Default, Eq, Hash, PartialEq)]
pub struct Version(VersionForm);

#[derive(Clone, Default, Eq, Hash, PartialEq)]
enum VersionForm {
    #[default]
    Empty,
    Number(u64),
    Opaque(Arc<str>),
}

impl Version {
    /// Whether the object has no version.
    pub fn is_empty(&self) -> bool {
        self.0 == VersionForm::Empty
    }

    #[doc(hidden)]
    pub const fn from_number(number: u64) -> Self {
        Self(VersionForm::Number(number))
    }

    #[doc(hidden)]
    pub fn number(&self) -> Option<u64> {
        match self.0 {
            VersionForm::Number(number) => Some(number),
            _ => None,
        }
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self.number(), other.number()) {
            (Some(left), Some(right)) => Some(left.cmp(&right)),
            _ => (self == other).then_some(Ordering::Equal),
        }
    }
}

impl From<&str> for Version {
    fn from(text: &str) -> Self {
        let prints_the_same = text == "0" || !text.starts_with(['0', '+']);
        Self(match text.parse() {
            Ok(number) if prints_the_same => VersionForm::Number(number),
            _ if text.is_empty() => VersionForm::Empty,
            _ => VersionForm::Opaque(text.into()),
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            VersionForm::Empty => Ok(()),
            VersionForm::Number(number) => number.fmt(f),
            VersionForm::Opaque(text) => f.write_str(text),
        }
    }
}

impl Visit for Version {
    fn visit(&mut self, visitor: &mut dyn Visitor) {
        if let VersionForm::Number(number) = &mut self.0 {
            visitor.number(Series::Version, number);
        }
    }
}

macro_rules! written_as_text {
    ($($id:ty),*) => {$(
        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "\"{self}\"")
            }
        }

        impl Serialize for $id {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $id {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Ok(String::deserialize(deserializer)?.as_str().into())
            }
        }
    )*};
}

written_as_text!(Uid, Version);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_id_prints_as_it_was_read() {
        for text in [
            "",
            "0",
            "007",
            "+7",
            "42",
            "18446744073709551616",
            "0a1b2c3d-0000-4fff-8000-00000000abcd",
            "0A1B2C3D-0000-4FFF-8000-00000000ABCD",
            "0a1b2c3d00000-4fff-8000-00000000abcd",
            "0a1b2c3d-0000-4fff-8000-00000000abcg",
            "fedcba98-7654-3210-0123-456789abcdef",
        ] {
            assert_eq!(Uid::from(text).to_string(), text);
            assert_eq!(Version::from(text).to_string(), text);
        }
    }

    #[test]
    fn only_numbered_versions_are_ordered() {
        assert!(Version::from("9") < Version::from("10"));
        assert_eq!(Version::from("a").partial_cmp(&"b".into()), None);
        assert!(Version::from("a") >= Version::from("a"));
    }
}
