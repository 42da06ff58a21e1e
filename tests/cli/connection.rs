//! Kubeconfigs that kubectl takes, and what the commands say when they cannot connect.

use std::io::Read;
use std::net::TcpListener;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection};
use serde_json::{Value, json};

use crate::{assert_has, empty_folder, refusal};

fn kubeconfig_flag(name: &str, cluster: Value) -> String {
    let config = json!({
        "current-context": "a",
        "contexts": [{ "name": "a", "context": { "cluster": "a", "user": "a" } }],
        "clusters": [{ "name": "a", "cluster": cluster }],
        "users": [{ "name": "a", "user": {} }],
    });
    let path = empty_folder(name).join("config");
    std::fs::write(&path, config.to_string()).unwrap();
    format!("--kubeconfig={}", path.display())
}

/// A server on loopback whose certificate is its own CA.
fn self_signed_cluster() -> Value {
    let (key, mut params) = (
        KeyPair::generate().unwrap(),
        CertificateParams::new(["127.0.0.1".into()]).unwrap(),
    );
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = params.self_signed(&key).unwrap();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = Arc::new(
        config
            .with_single_cert(vec![certificate.der().clone()], key)
            .unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = ServerConnection::new(config.clone())
                .unwrap()
                .complete_io(&mut stream);
        }
    });
    json!({ "server": server, "certificate-authority-data": BASE64_STANDARD.encode(certificate.pem()) })
}

#[test]
fn a_refused_certificate_is_named_by_every_command() {
    let flag = kubeconfig_flag("self-signed", self_signed_cluster());
    for command in [&["crds", "--apply"][..], &["list"]] {
        assert_has(
            &refusal(&[command, &[&flag]].concat(), ""),
            "CaUsedAsEndEntity",
        );
    }
}

#[test]
fn a_socks_proxy_is_used() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", proxy.local_addr().unwrap());
    let flag = kubeconfig_flag(
        "socks",
        json!({ "server": "http://127.0.0.1:1", "proxy-url": url }),
    );
    let greeting = std::thread::spawn(move || {
        let mut version = [0];
        proxy.accept().unwrap().0.read_exact(&mut version).unwrap();
        version
    });
    assert_has(&refusal(&["list", &flag], ""), "cannot reach the cluster");
    assert_eq!(greeting.join().unwrap(), [5]);
}
