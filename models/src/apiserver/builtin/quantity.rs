//! Quantities, which the server stores in one form: `0.5` as `500m`, and `1024Mi` as `1Gi`.

use serde_json::Value;

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const NANOS: u128 = 1_000_000_000;

pub(super) fn canonicalize(value: &mut Value) -> Result<(), String> {
    let text = (value.as_str()).map_or_else(|| value.to_string(), |text| text.trim().to_owned());
    let canonical = canonical(&text).ok_or_else(|| format!("{value} is not a quantity"))?;
    *value = canonical.into();
    Ok(())
}

fn canonical(text: &str) -> Option<String> {
    let sign = if text.starts_with('-') { "-" } else { "" };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let end = unsigned.find(|it: char| !it.is_ascii_digit() && it != '.');
    let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let place = |units: &[&str]| {
        (0..)
            .zip(units)
            .find(|(_, unit)| **unit == suffix)
            .map(|it| it.0)
    };
    let (unit, is_binary) = match (place(&DECIMAL), place(&BINARY)) {
        (Some(power), _) => (1000_u128.pow(power), false),
        (_, Some(power)) => (1024_u128.pow(power) * NANOS, true),
        // An exponent is kept as it was written.
        _ => {
            return (suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()).map(|_| text.to_owned());
        }
    };
    let scale = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let nanos = digits.checked_mul(unit)?.div_ceil(scale);
    let (mut amount, base, units) = match nanos {
        0 => return Some("0".to_owned()),
        _ if is_binary && nanos % NANOS == 0 && nanos >= 1024 * NANOS => {
            (nanos / NANOS, 1024, &BINARY[..])
        }
        _ => (nanos, 1000, &DECIMAL[..]),
    };
    let mut power = 0;
    while amount % base == 0 && power + 1 < units.len() {
        (amount, power) = (amount / base, power + 1);
    }
    Some(format!("{sign}{amount}{}", units[power]))
}
