//! Queries and recording rules match a bucket's bound by its text, so it is spelt as Go spells it.

const LABEL: &str = "le=\"";

/// Takes one line of the text format. The bound is a bucket's last label.
pub fn respell(line: &str) -> String {
    let respelt = || {
        let (series, count) = line.rsplit_once("\"} ")?;
        let (lead, bound) = series
            .rsplit_once(LABEL)
            .filter(|(lead, _)| lead.contains("_bucket{"))?;
        Some(format!(
            "{lead}{LABEL}{}\"}} {count}",
            with_exponent(bound.parse().ok()?)?
        ))
    };
    respelt().unwrap_or_else(|| line.into())
}

/// `None` where Go, like Rust, writes no exponent.
fn with_exponent(bound: f64) -> Option<String> {
    let scientific = format!("{bound:e}");
    let (digits, exponent) = scientific.split_once('e')?;
    let exponent: i32 = exponent.parse().ok()?;
    (!(-4..6).contains(&exponent)).then(|| format!("{digits}e{exponent:+03}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_very_small_and_very_large_bounds_get_an_exponent() {
        for (rust, go) in [
            ("0.00000001", "1e-08"),
            ("0.000009999999999999999", "9.999999999999999e-06"),
            ("0.0001", "0.0001"),
            ("32768", "32768"),
            ("1048576", "1.048576e+06"),
            ("+Inf", "+Inf"),
        ] {
            let line = |bound: &str| format!("wait_bucket{{name=\"a\",le=\"{bound}\"}} 3");
            assert_eq!(respell(&line(rust)), line(go));
        }
    }
}
