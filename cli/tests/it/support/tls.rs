//! Certificates made for a test, and a front that adds TLS to a server without it.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;

use crate::sandbox::Sandbox;

/// Returns the cryptography that the program is built with.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring is what the program uses")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Runs `openssl` in `folder`, and returns what it printed.
pub fn openssl(folder: &Path, args: &str) -> String {
    let output = Command::new("openssl")
        .args(args.split_whitespace())
        .current_dir(folder)
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "openssl {args}: {printed}");
    printed
}

/// Accepts TLS on loopback and passes the bytes on. Its certificate is an authority that signed
/// itself, as `openssl req -x509` makes them.
pub struct TlsFront {
    pub url: String,
    /// The file with its certificate.
    pub certificate: String,
    _folder: Sandbox,
    _runtime: Runtime,
}

impl TlsFront {
    /// Stands in front of the server at the `http://` URL `upstream`.
    pub fn start(upstream: &str) -> Self {
        TlsFront::serve(upstream, "CA:TRUE")
    }

    /// The same, with a certificate that signed itself and is no authority.
    pub fn start_as_leaf(upstream: &str) -> Self {
        TlsFront::serve(upstream, "CA:FALSE")
    }

    fn serve(upstream: &str, constraints: &str) -> Self {
        let folder = Sandbox::new();
        openssl(
            &folder.path(""),
            &format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null \
             -subj /CN=front -addext basicConstraints=critical,{constraints} \
             -addext subjectAltName=IP:127.0.0.1 -keyout front.key -out front.crt"
            ),
        );
        let acceptor = acceptor(&folder.path("front.crt"), &folder.path("front.key"));
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let upstream = upstream.trim_start_matches("http://").to_owned();
        let mut runtime = Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_io().build().unwrap();
        runtime.spawn(async move {
            let socket = tokio::net::TcpListener::from_std(socket).unwrap();
            while let Ok((client, _)) = socket.accept().await {
                tokio::spawn(relay(client, acceptor.clone(), upstream.clone()));
            }
        });
        TlsFront {
            url,
            certificate: folder.path("front.crt").display().to_string(),
            _folder: folder,
            _runtime: runtime,
        }
    }

    /// Returns the `cluster` of a kubeconfig.
    pub fn cluster(&self) -> Value {
        json!({"server": self.url, "certificate-authority": self.certificate})
    }
}

fn acceptor(certificate: &Path, key: &Path) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_slice(&fs::read(certificate).unwrap()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(&fs::read(key).unwrap()).unwrap();
    let config = ServerConfig::builder_with_provider(crypto_provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Arc::new(config.unwrap()).into()
}

async fn relay(client: TcpStream, acceptor: TlsAcceptor, upstream: String) -> std::io::Result<()> {
    let mut client = acceptor.accept(client).await?;
    let mut server = TcpStream::connect(upstream).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
