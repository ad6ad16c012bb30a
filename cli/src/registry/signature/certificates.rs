//! Reads keys and certificates in PEM, and checks chains of certificates.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, UnixTime};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate, X509Version};
use x509_parser::time::ASN1Time;

use super::sigstore::CHAIN_ALGORITHMS;
use super::{SignatureError, invalid};

/// The OID 1.3.6.1.5.5.7.3.3 in DER.
const CODE_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 3];

pub type Certificate = CertificateDer<'static>;

/// Returns PEM without the indentation that YAML may have left. Policies may also give it in
/// base64.
fn normalized(text: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(text.trim()).unwrap_or_else(|_| {
        let lines: Vec<&str> = text.lines().map(str::trim).collect();
        lines.join("\n").into_bytes()
    })
}

/// Reads a public key, and returns it in DER.
pub fn read_key(pem: &str) -> Result<Vec<u8>, SignatureError> {
    let key = SubjectPublicKeyInfoDer::from_pem_slice(&normalized(pem));
    let key = key
        .ok()
        .filter(|key| SubjectPublicKeyInfo::from_der(key).is_ok());
    let key =
        key.ok_or_else(|| invalid("failed to load public key: it is not a PUBLIC KEY in PEM"))?;
    Ok(key.to_vec())
}

/// Reads one or more certificates.
pub fn read_all(pem: &str) -> Result<Vec<Certificate>, SignatureError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&normalized(pem)).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| invalid("failed to load certificates: they are not in PEM"))
}

pub fn parse(certificate: &[u8]) -> Result<X509Certificate<'_>, SignatureError> {
    match X509Certificate::from_der(certificate) {
        Ok((_, parsed)) => Ok(parsed),
        Err(_) => Err(invalid("a certificate is not valid X.509")),
    }
}

/// Returns the current time, in seconds since 1970.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Checks that the first of `chain` could sign code at `time`, and is one of `trusted` or was
/// issued under one. Returns the authorities between the two.
pub fn check_chain(
    chain: &[Certificate],
    trusted: &[Certificate],
    time: i64,
) -> Result<Vec<Certificate>, SignatureError> {
    let (leaf, intermediates) = chain.split_first().ok_or_else(no_certificate)?;
    check_dates(leaf, time)?;
    if trusted.contains(leaf) {
        return Ok(Vec::new());
    }
    let untrusted = |error| invalid(format!("the certificate is not trusted: {error}"));
    let authorities = trusted.iter().filter(|it| may_issue(it, time));
    let anchors = authorities.map(webpki::anchor_from_trusted_cert);
    let anchors = anchors.collect::<Result<Vec<_>, _>>().map_err(untrusted)?;
    let seconds = std::time::Duration::from_secs(time.try_into().unwrap_or_default());
    let leaf = EndEntityCert::try_from(leaf).map_err(untrusted)?;
    let path = leaf.verify_for_usage(
        CHAIN_ALGORITHMS,
        &anchors,
        intermediates,
        UnixTime::since_unix_epoch(seconds),
        KeyUsage::required_if_present(CODE_SIGNING),
        None,
        None,
    );
    let path = path.map_err(untrusted)?;
    let between = path.intermediate_certificates();
    Ok(between.map(|it| it.der().into_owned()).collect())
}

/// Does what [`check_chain`] does, for the time at which the first of `chain` was issued.
pub fn check_chain_when_issued(
    chain: &[Certificate],
    trusted: &[Certificate],
) -> Result<Vec<Certificate>, SignatureError> {
    let leaf = parse(chain.first().ok_or_else(no_certificate)?)?;
    check_chain(chain, trusted, leaf.validity().not_before.timestamp())
}

/// Checks that a certificate is valid at `time`.
pub fn check_dates(certificate: &[u8], time: i64) -> Result<(), SignatureError> {
    let moment = ASN1Time::from_timestamp(time).map_err(invalid)?;
    if parse(certificate)?.validity().is_valid_at(moment) {
        return Ok(());
    }
    Err(invalid("the certificate has expired, or is not valid yet"))
}

/// Whether a trusted certificate is an authority's, and valid at `time`. `webpki` asks neither of
/// the certificate at which a chain ends.
fn may_issue(certificate: &[u8], time: i64) -> bool {
    // Version 1 cannot say whether it is an authority's.
    let is_authority =
        parse(certificate).is_ok_and(|it| it.is_ca() || it.version() == X509Version::V1);
    is_authority && check_dates(certificate, time).is_ok()
}

pub fn no_certificate() -> SignatureError {
    invalid("no certificate found on signature")
}
