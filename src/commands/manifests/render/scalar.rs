//! What Kubernetes makes of an unquoted word. It reads YAML 1.1, where `no` and `010` are not text.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Text,
    Null,
    Boolean,
    Number,
    /// The key `<<`.
    Merge,
    /// It has a tag such as `!!binary`.
    Tagged,
}

impl Meaning {
    pub fn of_unquoted(word: &str) -> Self {
        match word {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Boolean,
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Boolean,
            "<<" => Self::Merge,
            _ if is_number(word) => Self::Number,
            _ => Self::Text,
        }
    }
}

fn is_number(word: &str) -> bool {
    if !word.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return false;
    }
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    if matches!(word, ".nan" | ".NaN" | ".NAN") || matches!(unsigned, ".inf" | ".Inf" | ".INF") {
        return true;
    }
    let digits = unsigned.replace('_', "").to_ascii_lowercase();
    let in_radix = |(prefix, radix): (&str, u32)| {
        digits.strip_prefix(prefix).is_some_and(|rest| u64::from_str_radix(rest, radix).is_ok())
    };
    let is_decimal = !digits.starts_with(['+', '-']) && digits.parse().is_ok_and(f64::is_finite);
    is_decimal || [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().any(in_radix)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_those_of_kubectl() {
        for word in ["010", "080", "1.10", "1e3", "1234e56", "0x1F", "0o7", "0b1", "1_000", "-1", "+.5", "1.", "-.inf"]
        {
            assert_eq!(Meaning::of_unquoted(word), Meaning::Number, "{word}");
        }
        for word in ["10.0.0.1", "1:30", "2001-01-01", "0x", "1e", "1e999", "_1", "inf", "-inf", "--1", "yEs", "."] {
            assert_eq!(Meaning::of_unquoted(word), Meaning::Text, "{word}");
        }
    }
}
