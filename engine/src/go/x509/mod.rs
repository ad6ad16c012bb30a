//! Certificates and signing requests, in the shape that Go's `crypto/x509` types have as JSON.

mod extensions;

use serde_json::{Value as Json, json};
use x509_parser::certification_request::X509CertificationRequest;
use x509_parser::oid_registry::Oid;
use x509_parser::prelude::{
    FromDer, ParsedCriAttribute, SubjectPublicKeyInfo, X509Certificate, X509Name,
};
use x509_parser::public_key::PublicKey;
use x509_parser::time::ASN1Time;

use super::base64;
use super::duration::SECOND;
use super::time::Time;
use crate::{Arena, Value};

/// The largest certificate, in bytes of PEM. Printing a key in decimal takes quadratic time.
const MAX_PEM_BYTES: usize = 64 << 10;

/// Signature algorithms, with Go's numbers for them.
const SIGNATURE_ALGORITHMS: [(&str, u8); 10] = [
    ("1.2.840.113549.1.1.4", 2),
    ("1.2.840.113549.1.1.5", 3),
    ("1.2.840.113549.1.1.11", 4),
    ("1.2.840.113549.1.1.12", 5),
    ("1.2.840.113549.1.1.13", 6),
    ("1.2.840.10045.4.1", 9),
    ("1.2.840.10045.4.3.2", 10),
    ("1.2.840.10045.4.3.3", 11),
    ("1.2.840.10045.4.3.4", 12),
    ("1.3.101.112", 16),
];

/// Decodes the first PEM block in `text`. As in Kyverno, its key has to be an RSA key.
pub(crate) fn decode<'a>(arena: &'a Arena, text: &str) -> Result<Value<'a>, &'static str> {
    const NOT_PEM: &str = "failed to decode PEM block";
    let (label, body) = first_block(text).ok_or(NOT_PEM)?;
    if body.len() > MAX_PEM_BYTES {
        return Err("the PEM block is larger than the limit of 64 KiB");
    }
    let der = base64::decode(&body.replace([' ', '\t'], "")).map_err(|_| NOT_PEM)?;
    let decoded = match label {
        "CERTIFICATE" => certificate(&der)?,
        "CERTIFICATE REQUEST" => request(&der)?,
        _ => return Err("PEM block neither contains a CERTIFICATE or CERTIFICATE REQUEST"),
    };
    Value::from_json(arena, arena.str(&decoded.to_string()))
        .map_err(|_| "x509: malformed certificate")
}

/// The label and the Base64 text of the first PEM block.
fn first_block(text: &str) -> Option<(&str, &str)> {
    let (label, rest) = text.split_once("-----BEGIN ")?.1.split_once("-----")?;
    Some((label, rest.split_once(&format!("-----END {label}-----"))?.0))
}

fn certificate(der: &[u8]) -> Result<Json, &'static str> {
    let (_, certificate) =
        X509Certificate::from_der(der).map_err(|_| "x509: malformed certificate")?;
    let time = |time: ASN1Time| {
        Time::from_unix_nanos(i128::from(time.timestamp()) * i128::from(SECOND))
            .map(|time| time.to_string())
    };
    let mut fields = common_fields(der, &certificate.subject, &certificate.subject_pki)?;
    extend(
        &mut fields,
        extensions::certificate_fields(certificate.extensions()),
    );
    extend(
        &mut fields,
        json!({
            "Issuer": name(&certificate.issuer),
            "NotAfter": time(certificate.validity.not_after),
            "NotBefore": time(certificate.validity.not_before),
            "RawIssuer": bytes(certificate.issuer.as_raw()),
            "RawTBSCertificate": bytes(certificate.tbs_certificate.as_ref()),
            "SerialNumber": certificate.serial.to_string().parse().map_or(Json::Null, number),
            "Signature": bytes(&certificate.signature_value.data),
            "SignatureAlgorithm": signature_algorithm(&certificate.signature_algorithm.algorithm),
            "Version": certificate.version.0.saturating_add(1),
        }),
    );
    Ok(fields)
}

fn request(der: &[u8]) -> Result<Json, &'static str> {
    let (_, request) = X509CertificationRequest::from_der(der)
        .map_err(|_| "x509: malformed certificate request")?;
    let info = &request.certification_request_info;
    let requested =
        info.attributes()
            .iter()
            .find_map(|attribute| match attribute.parsed_attribute() {
                ParsedCriAttribute::ExtensionRequest(request) => {
                    Some((&attribute.oid, &request.extensions[..]))
                }
                _ => None,
            });
    let attributes = requested.map(|(id, extensions)| {
        let values = extensions.iter().map(
            |extension| json!({"Type": arcs(&extension.oid), "Value": bytes(extension.value)}),
        );
        json!([{"Type": arcs(id), "Value": [list(values)]}])
    });
    let mut fields = common_fields(der, &info.subject, &info.subject_pki)?;
    extend(
        &mut fields,
        extensions::common_fields(requested.map_or(&[], |(_, extensions)| extensions)),
    );
    extend(
        &mut fields,
        json!({
            "Attributes": attributes,
            "RawTBSCertificateRequest": bytes(info.raw),
            "Signature": bytes(&request.signature_value.data),
            "SignatureAlgorithm": signature_algorithm(&request.signature_algorithm.algorithm),
            "Version": info.version.0,
        }),
    );
    Ok(fields)
}

fn common_fields(
    der: &[u8],
    subject: &X509Name<'_>,
    key: &SubjectPublicKeyInfo<'_>,
) -> Result<Json, &'static str> {
    let Ok(PublicKey::RSA(rsa)) = key.parsed() else {
        return Err("certificate should use rsa algorithm");
    };
    let modulus = x509_parser::num_bigint::BigUint::from_bytes_be(rsa.modulus);
    Ok(json!({
        "PublicKey": {"E": rsa.try_exponent().ok(), "N": modulus.to_string()},
        "PublicKeyAlgorithm": 1,
        "Raw": bytes(der),
        "RawSubject": bytes(subject.as_raw()),
        "RawSubjectPublicKeyInfo": bytes(key.raw),
        "Subject": name(subject),
    }))
}

fn name(name: &X509Name<'_>) -> Json {
    let all = |arc: u8| {
        let id = format!("2.5.4.{arc}");
        let attributes = name
            .iter_attributes()
            .filter(move |attribute| attribute.attr_type().to_id_string() == id);
        attributes.filter_map(|attribute| attribute.as_str().ok())
    };
    let names = name
        .iter_attributes()
        .map(|part| json!({"Type": arcs(part.attr_type()), "Value": part.as_str().ok()}));
    json!({
        "CommonName": all(3).last().unwrap_or_default(),
        "Country": list(all(6)),
        "ExtraNames": null,
        "Locality": list(all(7)),
        "Names": list(names),
        "Organization": list(all(10)),
        "OrganizationalUnit": list(all(11)),
        "PostalCode": list(all(17)),
        "Province": list(all(8)),
        "SerialNumber": all(5).last().unwrap_or_default(),
        "StreetAddress": list(all(9)),
    })
}

fn signature_algorithm(id: &Oid<'_>) -> u8 {
    let id = id.to_id_string();
    SIGNATURE_ALGORITHMS
        .iter()
        .find(|(known, _)| *known == id)
        .map_or(0, |(_, number)| *number)
}

fn extend(target: &mut Json, fields: Json) {
    if let (Json::Object(target), Json::Object(fields)) = (target, fields) {
        target.extend(fields);
    }
}

fn number(number: f64) -> Json {
    if number < 1e15 {
        json!(number as i64)
    } else {
        json!(number)
    }
}

fn bytes(bytes: &[u8]) -> Json {
    base64::encode(bytes).into()
}

/// An object identifier as a list of numbers.
fn arcs(id: &Oid<'_>) -> Json {
    list(id.iter().into_iter().flatten())
}

/// A JSON list, or null if it is empty, as Go writes a list that nothing was added to.
fn list(items: impl IntoIterator<Item = impl Into<Json>>) -> Json {
    let items: Vec<Json> = items.into_iter().map(Into::into).collect();
    if items.is_empty() {
        Json::Null
    } else {
        Json::Array(items)
    }
}
