//! TLS settings that accept what kubectl accepts.
//!
//! rustls is stricter than Go in two ways that real clusters meet. It refuses a client certificate
//! of X.509 version 1, and a server whose own certificate is the authority that we were told to trust.

use std::sync::Arc;
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::Cluster;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

/// A client certificate and its key, both in PEM.
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// Why the kubeconfig's certificates or keys cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read the {0} {1}: {2}")]
    File(&'static str, String, #[source] io::Error),
    #[error("the data of the {0} is not base64")]
    Base64(&'static str),
    #[error("the {0} is not in PEM, or is not valid")]
    Pem(&'static str),
    #[error(
        "the client key is not one that can be used: RSA from 2048 bits, P-256, P-384 or Ed25519"
    )]
    KeyType,
    #[error("the client key does not belong to the client certificate")]
    KeyMismatch,
    #[error("the tls-server-name is not a host name")]
    ServerName,
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

/// Returns what a kubeconfig gives either as base64 or as a file. The data comes first.
pub fn data_or_file(
    what: &'static str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>, TlsError> {
    if let Some(data) = data {
        let unwrapped: String = data.split_whitespace().collect();
        let decoded = BASE64_STANDARD.decode(unwrapped);
        return decoded.map(Some).map_err(|_| TlsError::Base64(what));
    }
    file.map(|path| fs::read(path).map_err(|error| TlsError::File(what, path.into(), error)))
        .transpose()
}

/// Returns the settings for connections to `cluster`.
pub fn client_config(
    cluster: &Cluster,
    identity: Option<&Identity>,
) -> Result<ClientConfig, TlsError> {
    let provider = crate::base::http::crypto_provider();
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier(cluster, &provider)?);
    let Some(identity) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let key = SingleCertAndKey::from(certified_key(identity, &provider)?);
    Ok(builder.with_client_cert_resolver(Arc::new(key)))
}

/// Returns what checks the server: nothing, the kubeconfig's authorities, or else the system's.
fn verifier(
    cluster: &Cluster,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, TlsError> {
    const WHAT: &str = "certificate authority";
    if cluster.insecure_skip_tls_verify == Some(true) {
        return Ok(Arc::new(AnyServer(Arc::clone(provider))));
    }
    let data = cluster.certificate_authority_data.as_deref();
    let Some(pem) = data_or_file(WHAT, data, cluster.certificate_authority.as_deref())? else {
        let system = rustls_platform_verifier::Verifier::new(Arc::clone(provider))?;
        return Ok(Arc::new(system));
    };
    let trusted: Vec<_> = CertificateDer::pem_slice_iter(&pem)
        .map_while(Result::ok)
        .collect();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(provider))
        .build()
        .map_err(|_| TlsError::Pem(WHAT))?;
    Ok(Arc::new(Authorities { trusted, chains }))
}

/// Pairs a certificate with its key. rustls can do that only for X.509 version 3.
fn certified_key(identity: &Identity, provider: &CryptoProvider) -> Result<CertifiedKey, TlsError> {
    let invalid = || TlsError::Pem("client certificate");
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&identity.certificate)
        .collect::<Result<_, _>>()
        .map_err(|_| invalid())?;
    let own = chain.first().ok_or_else(invalid)?;
    let (_, own) = x509_parser::parse_x509_certificate(own).map_err(|_| invalid())?;
    let key = PrivateKeyDer::from_pem_slice(&identity.key);
    let key = key.map_err(|_| TlsError::Pem("client key"))?;
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|_| TlsError::KeyType)?;
    if key
        .public_key()
        .is_some_and(|public| public.as_ref() != own.public_key().raw)
    {
        return Err(TlsError::KeyMismatch);
    }
    Ok(CertifiedKey::new(chain, key))
}

/// Trusts a server whose certificate one of `trusted` has signed, or is itself one of them.
#[derive(Debug)]
struct Authorities {
    trusted: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.trusted.iter().any(|trusted| trusted == own) {
            return self
                .chains
                .verify_server_cert(own, intermediates, name, ocsp, now);
        }
        check_dates_and_purpose(own, now)?;
        verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

/// Checks that a certificate is valid at this time, and may be used by a server.
fn check_dates_and_purpose(
    certificate: &CertificateDer<'_>,
    now: UnixTime,
) -> Result<(), CertificateError> {
    let parsed = x509_parser::parse_x509_certificate(certificate);
    let (_, parsed) = parsed.map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < parsed.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > parsed.validity().not_after.timestamp() {
        return Err(CertificateError::Expired);
    }
    match parsed.extended_key_usage() {
        Ok(None) => Ok(()),
        Ok(Some(usage)) if usage.value.any || usage.value.server_auth => Ok(()),
        _ => Err(CertificateError::InvalidPurpose),
    }
}

/// Checks nothing, for `insecure-skip-tls-verify`.
#[derive(Debug)]
struct AnyServer(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// An authority for `api.test` that signed itself, and is valid for the day around `VALID_AT`.
    const SELF_SIGNED: &str = "\
-----BEGIN CERTIFICATE-----
MIIBaDCCAQ2gAwIBAgIULVbifGHgMToetHgxSaBsOF2/qQ0wCgYIKoZIzj0EAwIw
DzENMAsGA1UEAwwEdGVzdDAeFw0yNjEyMjkwNjI4MTdaFw0yNjEyMzAwNjI4MTda
MA8xDTALBgNVBAMMBHRlc3QwWTATBgcqhkjOPQIBBggqhkjOPQMBBwNCAATcE0ag
9IdNoQah4Ohs1kl3nbPVLP/nfO6MKmMrYB1a+G2F5osk0qkt0oXlz/2W3knBml97
wN0yA5jtNLYqIWAFo0cwRTAPBgNVHRMBAf8EBTADAQH/MBMGA1UdEQQMMAqCCGFw
aS50ZXN0MB0GA1UdDgQWBBSq+hG9LpKj3jF5Lmgst/t4F1JIlzAKBggqhkjOPQQD
AgNJADBGAiEAhPMRn7GZXTZcevD0jejP20wCxYNwD5CBvZpQSBLo6BACIQC81dW2
M6pqtXegC1FoTYKyneIFObAPHyQNK9uoYWmiag==
-----END CERTIFICATE-----
";
    const VALID_AT: u64 = 1_798_568_897;
    const DAY: u64 = 24 * 60 * 60;

    #[test]
    fn a_trusted_self_signed_server_still_needs_its_name_and_its_dates() {
        let cluster = Cluster {
            certificate_authority_data: Some(BASE64_STANDARD.encode(SELF_SIGNED)),
            ..Cluster::default()
        };
        let verifier = verifier(&cluster, &crate::base::http::crypto_provider()).unwrap();
        let own = CertificateDer::from_pem_slice(SELF_SIGNED.as_bytes()).unwrap();
        for (name, time, is_accepted) in [
            ("api.test", VALID_AT, true),
            ("other.test", VALID_AT, false),
            ("api.test", VALID_AT - DAY, false),
            ("api.test", VALID_AT + DAY, false),
        ] {
            let now = UnixTime::since_unix_epoch(Duration::from_secs(time));
            let outcome =
                verifier.verify_server_cert(&own, &[], &name.try_into().unwrap(), &[], now);
            assert_eq!(outcome.is_ok(), is_accepted, "{name} at {time}");
        }
    }
}
