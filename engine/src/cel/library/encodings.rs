//! The encoders extension, and Kyverno's libraries that read or make text: json, yaml,
//! x509, hash, random, user and transform.

use std::fmt::Display;

use sha2::Digest;

use super::lookups::decoded;
use super::{Call, Table, function};
use crate::cel::Type::{Bytes, Dyn, List, Map, String as Str};
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::{Error, Val};
use crate::{Arena, Value, go, yaml};

/// What reading a document costs for each byte. A byte of text can become several of memory.
const COST_PER_PARSED_BYTE: usize = 1;

pub(super) const FUNCTIONS: Table = &[
    function("base64.encode", &[Bytes], Str, |call| match call.arg(0) {
        Val::Bytes(bytes) => call.text(&go::base64::encode(bytes)),
        _ => Err(NO_OVERLOAD),
    }),
    function("base64.decode", &[Str], Bytes, base64_decode),
    function("json.unmarshal", &[Str], Dyn, |call| {
        parse(call, Value::from_json)
    }),
    function("json.marshal", &[Dyn], Str, |call| {
        call.text(&go::json::to_string(call.json(call.arg(0))?))
    }),
    function("yaml.parse", &[Str], Dyn, |call| parse(call, yaml::read)),
    function("x509.decode", &[Str], Dyn, |call| {
        parse(call, go::x509::decode)
    }),
    function("random", &[], Str, |call| random(call, "[0-9a-z]{8}")),
    function("random", &[Str], Str, |call| random(call, call.str(0))),
    function("md5", &[Str], Str, hash::<md5::Md5>),
    function("sha1", &[Str], Str, hash::<sha1::Sha1>),
    function("sha256", &[Str], Str, hash::<sha2::Sha256>),
    function("parseServiceAccount", &[Str], Dyn, service_account),
    function("listObjToMap", &[List, List, Str, Str], Map, zip_to_map),
];

/// Decodes base64, with or without its padding.
fn base64_decode<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let decoded = go::base64::decode(text).or_else(|problem| {
        let padding = "=".repeat(text.len().next_multiple_of(4) - text.len());
        go::base64::decode(&format!("{text}{padding}"))
            .ok()
            .filter(|_| !text.contains('='))
            .ok_or(problem)
    });
    call.bytes(&decoded.map_err(|problem| call.error(problem))?)
}

/// Parses the argument with `read`, and converts the document to a CEL value.
fn parse<'a, E: Display>(
    call: &Call<'_, 'a>,
    read: fn(&'a Arena, &'a str) -> Result<Value<'a>, E>,
) -> Evaluated<'a> {
    call.charge(call.str(0).len() * COST_PER_PARSED_BYTE)?;
    decoded(
        call,
        read(call.arena, call.str(0)).map_err(|error| call.error(error))?,
    )
}

/// Makes a random string that matches a regular expression.
fn random<'a>(call: &Call<'_, 'a>, pattern: &str) -> Evaluated<'a> {
    call.charge(pattern.len() * COST_PER_PARSED_BYTE)?;
    call.text(&go::regex::sample(pattern).map_err(|error| call.error(error))?)
}

fn hash<'a, D: Digest>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    call.text(&hex::encode(D::digest(call.str(0))))
}

/// Splits a service account's user name into `Namespace` and `Name`. Both are empty for any other
/// user.
fn service_account<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let account = call.str(0).strip_prefix("system:serviceaccount:");
    let (namespace, name) = account
        .and_then(|account| account.split_once(':'))
        .unwrap_or_default();
    let parts = [("Name", name), ("Namespace", namespace)];
    call.try_map(
        parts
            .into_iter()
            .map(|(key, part)| Ok((Val::Str(key), Val::Str(part)))),
        true,
    )
}

/// `listObjToMap`: maps a field of each object in the first list to a field of the object at the
/// same index in the second.
fn zip_to_map<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let keys = call.items(0)?;
    let values = call.items(1)?;
    if keys.len() != values.len() {
        let lengths = format!("list1: {}, list2: {}", keys.len(), values.len());
        return Err(call.fail(format_args!(
            "listObjToMap must take lists of equal length. {lengths}"
        )));
    }
    let entries = keys
        .zip(values)
        .map(|(key, value)| match key.get(call.arg(2)) {
            Some(key @ Val::Str(_)) => Ok((key, value.get(call.arg(3)).unwrap_or(Val::Null))),
            _ => Err(Error::Failed(
                "the passed key name cannot be handled as a string in the key object list",
            )),
        });
    call.try_map(entries, false)
}
