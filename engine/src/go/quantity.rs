//! Kubernetes quantities, such as `500m` or `1.5Gi`.

use std::cmp::Ordering;
use std::fmt;

use super::fmt::split_decimal;

const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The exponent of the smallest step. Anything finer is rounded away from zero when it is read.
const NANO: i32 = -9;
/// Significant digits past this many are rounded away from zero.
const MAX_DIGITS: u32 = 36;
/// A written exponent beyond this is refused, so that sums of exponents cannot overflow.
const MAX_EXPONENT: u32 = 1_000_000;

/// The kind of suffix that a quantity is written with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Notation {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// The exact number `digits × 10^exponent`. Quantities are equal when their numbers are.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Quantity {
    // Not normalised: as in Kubernetes, the exponent decides how many places a quotient keeps.
    digits: i128,
    exponent: i32,
    notation: Notation,
    // Kubernetes holds this one as a big decimal, and then never calls it an integer.
    is_big: bool,
}

impl Quantity {
    /// The quantity that `text` spells, if any.
    pub(crate) fn parse(text: &str) -> Option<Quantity> {
        let (whole, fraction, suffix) =
            split_decimal(text.strip_prefix(['-', '+']).unwrap_or(text));
        let (notation, power) = read_suffix(suffix)?;
        // Kubernetes reads a lone sign, point or small suffix as zero.
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        if text.is_empty() || (!has_digits && (matches!(suffix, "Pi" | "Ei") || power < NANO)) {
            return None;
        }
        let width = whole.trim_start_matches('0').len().max(1) + fraction.len();
        let (digits, exponent) = read_digits(whole, fraction)?;
        let mut quantity = Quantity {
            digits,
            exponent,
            notation,
            is_big: false,
        };
        if notation == Notation::Binary {
            quantity = quantity.times_1024(power);
            quantity.is_big = !fraction.is_empty() || width + 3 * power as usize > 14;
        } else {
            quantity.exponent = exponent.checked_add(power)?;
            quantity.is_big = width > 18 || quantity.exponent < NANO;
        }
        if quantity.is_big {
            quantity = quantity.in_nanos();
        }
        Some(if text.starts_with('-') {
            Quantity {
                digits: -quantity.digits,
                ..quantity
            }
        } else {
            quantity
        })
    }

    /// Like [`Quantity::parse`], with Kubernetes' message for what is no quantity.
    pub(crate) fn parse_or_explain(text: &str) -> Result<Quantity, &'static str> {
        Quantity::parse(text).ok_or_else(|| {
            let (_, _, suffix) = split_decimal(text.strip_prefix(['-', '+']).unwrap_or(text));
            let exponent = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
            let exponent = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
            if !text.is_empty() && exponent.bytes().all(|byte| byte.is_ascii_digit()) {
                "unable to parse quantity's suffix"
            } else {
                "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
            }
        })
    }

    /// Scales a positive number by a binary suffix. Kubernetes caps these at the largest `int64`.
    fn times_1024(mut self, power: i32) -> Quantity {
        for _ in 0..power {
            while self.digits > i128::MAX / 1024 {
                self.digits /= 10;
                self.exponent += 1;
            }
            self.digits *= 1024;
        }
        self.min(Quantity {
            digits: i64::MAX.into(),
            exponent: 0,
            ..self
        })
    }

    /// Rounds a positive number up to whole nanos, if it is small enough to be counted in them.
    fn in_nanos(self) -> Quantity {
        let digits = match self.digits_at(NANO) {
            Some(0) if self.digits == 0 => return self,
            Some(digits) => {
                digits
                    + i128::from(
                        Quantity {
                            digits,
                            exponent: NANO,
                            ..self
                        } < self,
                    )
            }
            None => return self,
        };
        Quantity {
            digits,
            exponent: NANO,
            ..self
        }
    }

    /// The digits at another exponent, cut towards zero, unless they overflow.
    fn digits_at(self, exponent: i32) -> Option<i128> {
        let factor = 10i128.checked_pow(self.exponent.abs_diff(exponent));
        match self.exponent.cmp(&exponent) {
            Ordering::Greater if self.digits != 0 => self.digits.checked_mul(factor?),
            Ordering::Less => Some(factor.map_or(0, |factor| self.digits / factor)),
            _ => Some(self.digits),
        }
    }

    /// The number, if it is whole.
    fn exact_integer(self) -> Option<i128> {
        self.digits_at(0).filter(|digits| {
            Quantity {
                digits: *digits,
                exponent: 0,
                ..self
            } == self
        })
    }

    /// -1, 0 or 1.
    pub(crate) fn sign(self) -> i64 {
        self.digits.signum() as i64
    }

    /// The number, where Kubernetes' `AsInt64` gives it: not for `1000m` or `1.5Gi`, whole though
    /// they are.
    pub(crate) fn as_i64(self) -> Option<i64> {
        self.digits_at(0)
            .filter(|_| !self.is_big && self.exponent >= 0)?
            .try_into()
            .ok()
    }

    /// The number as a float, rounded as Kubernetes' `AsApproximateFloat64` rounds it.
    pub(crate) fn as_f64(self) -> f64 {
        self.digits as f64 * 10f64.powi(self.exponent)
    }

    /// The sum, unless it needs more than 38 digits. It keeps the notation of the first term that
    /// is not zero.
    pub(crate) fn checked_add(self, other: Quantity) -> Option<Quantity> {
        let is_big = self.is_big || other.is_big;
        match (self.digits, other.digits) {
            (0, _) => return Some(Quantity { is_big, ..other }),
            (_, 0) => return Some(Quantity { is_big, ..self }),
            _ => {}
        }
        let exponent = self.exponent.min(other.exponent);
        let digits = self
            .digits_at(exponent)?
            .checked_add(other.digits_at(exponent)?)?;
        Some(Quantity {
            digits,
            exponent,
            is_big: is_big || i64::try_from(digits).is_err(),
            ..self
        })
    }

    /// The difference, unless it needs more than 38 digits.
    pub(crate) fn checked_sub(self, other: Quantity) -> Option<Quantity> {
        self.checked_add(Quantity {
            digits: other.digits.checked_neg()?,
            ..other
        })
    }

    /// The product, unless it needs more than 38 digits.
    pub(crate) fn checked_mul(self, other: Quantity) -> Option<Quantity> {
        let digits = self.digits.checked_mul(other.digits)?;
        let exponent = self.exponent.checked_add(other.exponent)?;
        Some(Quantity {
            digits,
            exponent,
            is_big: true,
            ..self
        })
    }

    /// The quotient, cut to as many places as the finer of the two has.
    pub(crate) fn checked_div(self, other: Quantity) -> Option<Quantity> {
        let exponent = self.exponent.min(other.exponent);
        let digits = self
            .digits_at(exponent.checked_add(other.exponent)?)?
            .checked_div(other.digits)?;
        Some(Quantity {
            digits,
            exponent,
            is_big: true,
            ..self
        })
    }

    /// A whole number in this quantity's notation.
    pub(crate) fn with_integer(self, number: i64) -> Quantity {
        Quantity {
            notation: self.notation,
            ..Quantity::from(number)
        }
    }
}

/// The notation, and the power of 10 or 1024.
fn read_suffix(suffix: &str) -> Option<(Notation, i32)> {
    let position_in = |suffixes: &[&str]| {
        suffixes
            .iter()
            .position(|known| *known == suffix)
            .map(|at| at as i32)
    };
    if let Some(at) = position_in(&DECIMAL_SUFFIXES) {
        return Some((Notation::Decimal, NANO + 3 * at));
    }
    if let Some(at) = position_in(&BINARY_SUFFIXES) {
        return Some((Notation::Binary, at));
    }
    let power: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    (power.unsigned_abs() <= MAX_EXPONENT).then_some((Notation::Exponent, power))
}

/// Reads a decimal number as its significant digits and a power of ten.
fn read_digits(whole: &str, fraction: &str) -> Option<(i128, i32)> {
    const FULL: i128 = 10i128.pow(MAX_DIGITS - 1);
    let mut digits = 0;
    let mut exponent = -i32::try_from(fraction.len()).ok()?;
    let mut is_cut = false;
    for digit in whole.bytes().chain(fraction.bytes()) {
        if digits < FULL {
            digits = digits * 10 + i128::from(digit - b'0');
        } else {
            exponent = exponent.checked_add(1)?;
            is_cut |= digit != b'0';
        }
    }
    Some((digits + i128::from(is_cut), exponent))
}

impl From<i64> for Quantity {
    fn from(number: i64) -> Self {
        Quantity {
            digits: number.into(),
            ..Quantity::default()
        }
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        let exponent = self.exponent.min(other.exponent);
        match (self.digits_at(exponent), other.digits_at(exponent)) {
            (Some(left), Some(right)) => left.cmp(&right),
            // The one that overflows is the further from zero.
            (None, _) => self.digits.cmp(&0),
            (_, None) => 0.cmp(&other.digits),
        }
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Quantity {}

/// The canonical form: a whole number with the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.digits == 0 {
            return out.write_str("0");
        }
        if self.notation == Notation::Binary
            && let Some(number) = self
                .exact_integer()
                .filter(|number| number.unsigned_abs() >= 1024)
        {
            let power = (number.trailing_zeros() as usize / 10).min(BINARY_SUFFIXES.len() - 1);
            return write!(out, "{}{}", number >> (10 * power), BINARY_SUFFIXES[power]);
        }
        let mut digits = self.digits;
        let mut exponent = i64::from(self.exponent);
        while digits % 10 == 0 {
            digits /= 10;
            exponent += 1;
        }
        let zeros = exponent.rem_euclid(3);
        let exponent = exponent - zeros;
        write!(out, "{digits}{}", "0".repeat(zeros as usize))?;
        if self.notation == Notation::Exponent && exponent != 0 {
            return write!(out, "e{exponent}");
        }
        // Like Kubernetes, this drops an exponent that no suffix stands for.
        let suffix = usize::try_from((exponent - i64::from(NANO)) / 3)
            .ok()
            .and_then(|at| DECIMAL_SUFFIXES.get(at));
        out.write_str(suffix.unwrap_or(&""))
    }
}

#[cfg(test)]
mod tests {
    use super::Quantity;

    fn quantity(text: &str) -> Quantity {
        Quantity::parse(text).unwrap()
    }

    #[test]
    fn prints_the_canonical_form() {
        for (text, canonical) in [
            ("1.5Gi", "1536Mi"),
            ("0.5", "500m"),
            ("1000m", "1"),
            ("-2048Ki", "-2Mi"),
            ("0.5Ki", "512"),
            ("12e5", "1200e3"),
            ("1e-30", "1e-9"),
            ("100Ei", "9223372036854775807"),
            ("Mi", "0"),
        ] {
            assert_eq!(quantity(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn orders_exactly() {
        let rising = [
            "-1e100",
            "-1",
            "0",
            "1n",
            "999m",
            "1k",
            "1Ki",
            "9007199254740992",
            "9007199254740993",
            "1e100",
        ];
        assert!(
            rising
                .map(quantity)
                .is_sorted_by(|a, b| a.cmp(b).is_lt() && b.cmp(a).is_gt())
        );
        assert_eq!(quantity("1Gi"), quantity("1073741824000m"));
    }

    #[test]
    fn refuses_what_kubernetes_refuses() {
        for text in [
            "", "1K", "1 Gi", "1gi", "1e", "1.2.3", "1Mi2", "nginx", "Ei", "1e1.5", "é",
        ] {
            assert_eq!(Quantity::parse(text), None, "{text}");
        }
    }
}
