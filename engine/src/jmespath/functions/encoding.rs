//! Encodings, documents in strings, and hashes.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{Call, Function, TEXT, Type};
use crate::jmespath::evaluate::{Evaluated, EvaluationError};
use crate::{Value, go, yaml};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("base64_decode", &[TEXT], base64_decode)
        .gives(Type::Text, "Decodes padded, standard Base64."),
    Function::new("base64_encode", &[TEXT], |call| {
        call.string(&go::base64::encode(call.text(0).as_bytes()))
    })
    .gives(Type::Text, "Encodes a string as padded, standard Base64."),
    Function::new("md5", &[TEXT], hash::<Md5>).gives(Type::Text, "The MD5 digest, in hexadecimal."),
    Function::new("sha1", &[TEXT], hash::<Sha1>)
        .gives(Type::Text, "The SHA-1 digest, in hexadecimal."),
    Function::new("sha256", &[TEXT], hash::<Sha256>)
        .gives(Type::Text, "The SHA-256 digest, in hexadecimal."),
    Function::new("parse_json", &[TEXT], parse_json)
        .gives(Type::Any, "Reads the JSON in a string."),
    Function::new("parse_yaml", &[TEXT], parse_yaml)
        .gives(Type::Any, "Reads the first YAML document in a string."),
    Function::new("x509_decode", &[TEXT], x509_decode).gives(
        Type::Map,
        "The fields of a PEM certificate or signing request that has an RSA key.",
    ),
];

fn base64_decode<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    call.string(&String::from_utf8_lossy(
        &go::base64::decode(call.text(0)).map_err(EvaluationError::invalid)?,
    ))
}

fn hash<'a, Algorithm: Digest>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    call.string(&hex::encode(Algorithm::digest(call.text(0))))
}

fn parse_json<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0);
    let value = Value::from_json(call.arena, text)
        .map_err(|_| EvaluationError::invalid(go::json::explain(text)))?;
    call.evaluator.measured(value)
}

fn parse_yaml<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0);
    let first = yaml::documents(text)
        .next()
        .and_then(|range| text.get(range))
        .unwrap_or_default();
    call.evaluator.measured(
        yaml::read(call.arena, first)
            .map_err(|error| EvaluationError::invalid(format!("yaml: {error}")))?,
    )
}

fn x509_decode<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    call.evaluator
        .measured(go::x509::decode(call.arena, call.text(0)).map_err(EvaluationError::invalid)?)
}
