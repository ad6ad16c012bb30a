//! Keys and certificates, made with openssl when a test runs.

use std::fs;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};

use crate::sandbox::Sandbox;
use crate::support::tls::openssl;

/// The extensions of a certificate that may issue others.
pub const ISSUES: &str = "basicConstraints=critical,CA:true\nkeyUsage=critical,keyCertSign\n";
/// The extensions of a certificate that may sign images.
pub const SIGNS: &str = "keyUsage=critical,digitalSignature\nextendedKeyUsage=codeSigning\n";

/// Every certificate starts with 2024.
const START: &str = "240101000000Z";
/// The end of a certificate that lasts.
pub const LASTING: &str = "491231000000Z";
/// The end of a certificate that lasted ten minutes, as Fulcio's do.
pub const BRIEF: &str = "240101001000Z";
/// One minute after every certificate's start, in seconds since 1970.
pub const SIGNING_TIME: u64 = 1_704_067_260;

/// A folder with `NAME.key`, `NAME.pub` and `NAME.crt` for each party. It starts with `root`.
pub struct Authority(pub Sandbox);

impl Authority {
    pub fn new() -> Self {
        let authority = Authority(Sandbox::new());
        authority.certify("root", "root", ISSUES, LASTING);
        authority
    }

    pub fn openssl(&self, args: &str) {
        openssl(&self.0.path(""), args);
    }

    /// Returns a party's public key in PEM. A party that has none gets one: RSA if its name starts
    /// with `rsa`, and otherwise P-256.
    pub fn key(&self, name: &str) -> String {
        if !self.0.path(&format!("{name}.key")).exists() {
            let algorithm = if name.starts_with("rsa") {
                "RSA"
            } else {
                "EC -pkeyopt ec_paramgen_curve:P-256"
            };
            self.openssl(&format!("genpkey -algorithm {algorithm} -out {name}.key"));
            self.openssl(&format!("pkey -in {name}.key -pubout -out {name}.pub"));
        }
        self.0.read(&format!("{name}.pub"))
    }

    pub fn key_der(&self, name: &str) -> Vec<u8> {
        let key = SubjectPublicKeyInfoDer::from_pem_slice(self.key(name).as_bytes());
        key.unwrap().to_vec()
    }

    /// Has `issuer` give a party a certificate, in place of any that it had.
    pub fn certify(&self, name: &str, issuer: &str, extensions: &str, end: &str) {
        self.key(name);
        let settings = format!(
            "[ca]\ndefault_ca=own\n[own]\ndatabase=issued\nserial=serial\nnew_certs_dir=.\n\
             default_md=sha256\npolicy=subject\nx509_extensions=extensions\n\
             [subject]\nCN=supplied\n[extensions]\n{extensions}"
        );
        self.0.write("settings", settings).write("issued", "");
        self.0.write("serial", hex::encode(name));
        self.openssl(&format!(
            "req -new -config /dev/null -key {name}.key -subj /CN={name} -out request"
        ));
        let parent = if issuer == name {
            "-selfsign".to_owned()
        } else {
            format!("-cert {issuer}.crt")
        };
        self.openssl(&format!(
            "ca -batch -notext -config settings -in request -keyfile {issuer}.key {parent} \
             -startdate {START} -enddate {end} -out {name}.crt"
        ));
    }

    pub fn has_certificate(&self, name: &str) -> bool {
        self.0.path(&format!("{name}.crt")).exists()
    }

    pub fn certificate(&self, name: &str) -> String {
        self.0.read(&format!("{name}.crt"))
    }

    pub fn certificate_der(&self, name: &str) -> Vec<u8> {
        let certificate = CertificateDer::from_pem_slice(self.certificate(name).as_bytes());
        certificate.unwrap().to_vec()
    }

    /// Signs with SHA-256.
    pub fn sign(&self, name: &str, message: &[u8]) -> Vec<u8> {
        self.sign_with(name, "-sha256", message)
    }

    /// Signs with these flags of `openssl dgst`.
    pub fn sign_with(&self, name: &str, flags: &str, message: &[u8]) -> Vec<u8> {
        self.key(name);
        self.0.write("message", message);
        self.openssl(&format!(
            "dgst {flags} -sign {name}.key -out signature message"
        ));
        fs::read(self.0.path("signature")).unwrap()
    }

    /// Has a party vouch that `message` exists now, and returns its answer as RFC 3161 has it.
    pub fn timestamp(&self, name: &str, message: &[u8]) -> Vec<u8> {
        let settings = "[tsa]\ndefault_tsa=own\n[own]\nserial=serial\nsigner_digest=sha256\n\
            default_policy=1.2.3.4.5\ndigests=sha256\ness_cert_id_alg=sha256\n";
        self.0.write("settings", settings).write("message", message);
        self.openssl("ts -query -data message -sha256 -cert -no_nonce -out query");
        self.openssl(&format!(
            "ts -reply -config settings -queryfile query -signer {name}.crt -inkey {name}.key \
             -out reply"
        ));
        fs::read(self.0.path("reply")).unwrap()
    }
}
