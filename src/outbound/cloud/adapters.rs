//! What `reqsign` leaves to its caller: HTTP, files and cryptography.

use std::fmt;
use std::time::Duration;

use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use aws_lc_rs::{digest, hmac, rand};
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, FileRead, HttpSend, Result};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use crate::outbound::http::{Client, Failure};

const EXCHANGE_LIMIT: Duration = Duration::from_secs(5);

/// It can read no file and no variable.
pub fn context(client: Client) -> Context {
    Context::new()
        .with_http_send(Http(client))
        .with_crypto(Crypto)
}

struct Http(Client);

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Http")
    }
}

impl HttpSend for Http {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        match self.0.relay(request, EXCHANGE_LIMIT).await {
            Ok(response) => Ok(response.map(Bytes::from)),
            Err(Failure::BadUrl) => Err(Error::config_invalid("not a URL")),
            Err(failure) => Err(Error::unexpected(failure.to_string())),
        }
    }
}

#[derive(Debug)]
pub struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        Ok(tokio::fs::read(path).await?)
    }
}

/// The library that TLS already uses.
#[derive(Debug)]
pub struct Crypto;

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    bytes
        .as_ref()
        .try_into()
        .map_err(|_| Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Crypto {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key),
            input,
        ))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let unusable = || Error::credential_invalid("its private_key is not an RSA key in PKCS #8");
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem).map_err(|_| unusable())?;
        let key = RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).map_err(|_| unusable())?;
        let mut signature = vec![0; key.public_modulus_len()];
        let signed = key.sign(
            &RSA_PKCS1_SHA256,
            &rand::SystemRandom::new(),
            message,
            &mut signature,
        );
        signed.map(|()| signature).map_err(|_| unusable())
    }
}
