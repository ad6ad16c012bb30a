//! Kubernetes' semver library. A version is kept as its text without build metadata, which never
//! counts.

use std::cmp::Ordering;

use semver::{BuildMetadata, Version};

use super::{Call, Table, function, method};
use crate::cel::Type::{Bool, Int, Semver, String as Str};
use crate::cel::Val;
use crate::cel::error::Evaluated;
use crate::{Value, go};

pub(super) const FUNCTIONS: Table = &[
    function("semver", &[Str], Semver, construct),
    function("semver", &[Str, Bool], Semver, construct),
    function("isSemver", &[Str], Bool, |call| {
        Ok(Val::Bool(parse(call).is_ok()))
    }),
    function("isSemver", &[Str, Bool], Bool, |call| {
        Ok(Val::Bool(parse(call).is_ok()))
    }),
    method("major", &[Semver], Int, |call| {
        Ok(Val::Int(version(call, 0).major.cast_signed()))
    }),
    method("minor", &[Semver], Int, |call| {
        Ok(Val::Int(version(call, 0).minor.cast_signed()))
    }),
    method("patch", &[Semver], Int, |call| {
        Ok(Val::Int(version(call, 0).patch.cast_signed()))
    }),
    method("isLessThan", &[Semver, Semver], Bool, |call| {
        Ok(Val::Bool(order(call).is_lt()))
    }),
    method("isGreaterThan", &[Semver, Semver], Bool, |call| {
        Ok(Val::Bool(order(call).is_gt()))
    }),
    method("compareTo", &[Semver, Semver], Int, |call| {
        Ok(Val::Int(order(call) as i64))
    }),
];

/// Parses the first argument, after normalising it if the second is true.
fn parse(call: &Call<'_, '_>) -> Result<Version, String> {
    let text = if matches!(call.arg(1), Val::Bool(true)) {
        &normalize(call.str(0))
    } else {
        call.str(0)
    };
    go::semver::parse(text)
}

/// Drops a `v` and leading zeros, and fills in a missing minor or patch number.
fn normalize(text: &str) -> String {
    let mut parts: Vec<_> = text
        .strip_prefix('v')
        .unwrap_or(text)
        .splitn(3, '.')
        .map(without_leading_zeros)
        .collect();
    if !text.contains(['-', '+']) {
        parts.resize(3, "0".into());
    }
    parts.join(".")
}

/// Drops the zeros that pad one part of a version, but keeps one if the number is zero.
fn without_leading_zeros(part: &str) -> String {
    if part.len() <= 1 {
        return part.to_owned();
    }
    let rest = part.trim_start_matches('0');
    if rest.starts_with(|first: char| first.is_ascii_digit()) {
        rest.to_owned()
    } else {
        format!("0{rest}")
    }
}

fn construct<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let version = Version {
        build: BuildMetadata::EMPTY,
        ..parse(call).map_err(|problem| call.error(problem))?
    };
    call.opaque(Semver, Value::Str(call.copy_str(&version.to_string())?))
}

fn version(call: &Call<'_, '_>, at: usize) -> Version {
    call.contents(at)
        .as_str()
        .and_then(|text| text.parse().ok())
        .unwrap_or(Version::new(0, 0, 0))
}

fn order(call: &Call<'_, '_>) -> Ordering {
    version(call, 0).cmp_precedence(&version(call, 1))
}
