//! HTTPS in front of the proxy, as every real endpoint has.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{CertifiedKey, generate_simple_self_signed};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

/// Serves until its runtime ends.
pub struct Https {
    pub url: String,
    /// The value for `SSL_CERT_FILE` that trusts it.
    pub certificate: PathBuf,
}

impl Https {
    pub async fn start(server: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let CertifiedKey { cert, signing_key } =
            generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let certificate =
            PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{}.pem", address.port()));
        std::fs::write(&certificate, cert.pem()).unwrap();

        let key = PrivateKeyDer::Pkcs8(signing_key.serialize_der().into());
        #[allow(deprecated, reason = "a server on loopback needs no post-quantum keys")]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![cert.der().clone()], key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let handshake = acceptor.accept(client);
                tokio::spawn(async move {
                    let (mut client, mut server) =
                        (handshake.await?, TcpStream::connect(server).await?);
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Self {
            url: format!("https://{address}"),
            certificate,
        }
    }
}

impl Drop for Https {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.certificate);
    }
}
