//! No test here may ask a cloud's metadata service. Each gives its identity an environment of its
//! own that names a mock, and a client that can reach only loopback.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use reqsign_core::StaticEnv;
use reqwest::Method;
use serde_json::{Value, json};

use super::*;
use crate::api::Cloud;
use crate::messages::SecretData;
use crate::outbound::http::test_server::{Server, client, client_for, reply};
use crate::outbound::metrics::prometheus;
use crate::query::Backend;

const ONE: &str = r#"{"status": "success", "data": {"resultType": "scalar", "result": [1, "1"]}}"#;
const TOKEN: &str =
    r#"{"access_token": "GOOGLETOKEN", "expires_in": 3600, "token_type": "Bearer"}"#;

fn lending(cloud: Cloud, variables: &[(&str, &str)]) -> Client {
    let envs = variables
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect();
    let environment = StaticEnv {
        home_dir: None,
        envs,
    };
    client().lending(Identity::found_in(
        environment,
        client_for("127.0.0.1"),
        vec![cloud],
    ))
}

/// The headers that the request would be sent with. It is not sent.
async fn authorized(client: &Client, login: &Login, address: &str) -> Result<String, String> {
    let mut request = Request::new(Method::POST, address.parse().unwrap());
    authorize(client, login, &mut request)
        .await
        .map_err(|error| error.to_string())?;
    assert!(request.headers()[AUTHORIZATION].is_sensitive());
    Ok(request
        .headers()
        .values()
        .map(|value| format!("{} ", value.to_str().unwrap()))
        .collect())
}

async fn ask_prometheus(
    cloud: &str,
    secret: &[(&str, String)],
) -> crate::outbound::http::test_server::Request {
    let server = Server::start([reply(200, ONE)]).await;
    let provider = json!({ "type": "prometheus", "authentication": cloud, "region": "eu-west-1", "address": server.url.as_str(), "secretRef": { "name": "a" } });
    let spec = serde_json::from_value(json!({ "provider": provider, "query": "" })).unwrap();
    let secret = SecretData::from_iter(
        secret
            .iter()
            .map(|(key, value)| (key.to_string(), value.clone().into())),
    );
    let backend = Backend::from_template(&spec, Some(&secret)).unwrap();
    assert_eq!(
        prometheus::query(&client(), &backend, "1 + 0").await,
        Ok(vec![1.0])
    );
    server.requests().remove(0)
}

/// `post-x-www-form-urlencoded` of AWS's SigV4 test suite, and "GET Object" and "List Objects" of the
/// S3 API reference.
#[test]
#[rustfmt::skip]
fn signatures_match_the_values_that_aws_publishes() {
    let suite = ("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY", "service", "2015-08-30T12:36:00Z");
    let s3 = ("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "s3", "2013-05-24T00:00:00Z");
    let request = |method, url: &str| client().request(method, url.parse().unwrap());
    let form = request(Method::POST, "https://example.amazonaws.com/").header("content-length", "13").form(&[("Param1", "value1")]);
    let object = request(Method::GET, "https://examplebucket.s3.amazonaws.com/test.txt").header("range", "bytes=0-9");
    let list = request(Method::GET, "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J");
    for (request, (secret, service, time), signature) in [
        (form, suite, "d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b"),
        (object, s3, "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"),
        (list, s3, "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"),
    ] {
        let credential = Credential { access_key_id: "EXAMPLE".into(), secret_access_key: secret.into(), ..Credential::default() };
        let mut request = request.build().unwrap();
        sign(&mut request, &credential, (service, "us-east-1"), time.parse().unwrap()).unwrap();
        assert_eq!(request.headers()[AUTHORIZATION].to_str().unwrap().rsplit('=').next(), Some(signature));
    }
}

#[tokio::test]
async fn amazons_prometheus_gets_a_signature_over_the_query() {
    let secret = [
        ("AWS_ACCESS_KEY_ID", "KEY\n".into()),
        ("AWS_SECRET_ACCESS_KEY", "secret".into()),
    ];
    let sent = ask_prometheus("aws", &secret).await;
    let signature = sent.header("authorization")[0];
    assert!(
        signature.contains("Credential=KEY/") && signature.contains("/eu-west-1/aps/aws4_request"),
        "{signature}"
    );
    assert_eq!(sent.body, "query=1+%2B+0");
    assert_eq!(
        sent.header("x-amz-content-sha256"),
        [hex::encode(digest(&SHA256, sent.body.as_bytes()))]
    );
}

#[tokio::test]
async fn googles_prometheus_gets_the_token_that_the_key_was_exchanged_for() {
    let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
    let oauth = Server::start([reply(200, TOKEN)]).await;
    let pem = format!(
        "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
        BASE64_STANDARD.encode(key.as_der().unwrap().as_ref())
    );
    let file = json!({ "client_email": "reader@example.com", "private_key": pem, "token_uri": oauth.url.as_str() });
    let sent = ask_prometheus("google", &[("serviceAccountKey", file.to_string())]).await;
    assert_eq!(sent.header("authorization"), ["Bearer GOOGLETOKEN"]);

    let asked = oauth.requests().remove(0).body;
    let (signed, signature) = asked
        .split_once("assertion=")
        .unwrap()
        .1
        .rsplit_once('.')
        .unwrap();
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key());
    public
        .verify(signed.as_bytes(), &decode(signature))
        .unwrap();
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
    assert_eq!(
        [&claims["iss"], &claims["scope"]],
        ["reader@example.com", GOOGLE_SCOPE]
    );
}

#[tokio::test]
async fn a_web_identity_is_exchanged_once_and_only_if_it_is_lent() {
    let credentials = "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
        <AccessKeyId>ROLEKEY</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>SESSION</SessionToken>\
        <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>";
    let sts = Server::start([reply(403, "denied"), reply(200, credentials)]).await;
    let variables = [
        (
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/kinds.txt"),
        ),
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/serin"),
        ("AWS_ENDPOINT_URL_STS", sts.url.as_str()),
    ];
    let login = Login::Aws {
        service: "monitoring",
        region: "eu-west-1".into(),
        key: None,
    };
    let refusal = authorized(&lending(Cloud::Google, &variables), &login, &login.home()).await;
    assert!(refusal.unwrap_err().contains("--cloud-identity=aws"));
    let client = lending(Cloud::Aws, &variables);
    let refusal = authorized(&client, &login, sts.url.as_str()).await;
    assert!(refusal.unwrap_err().contains("is sent only to") && sts.requests().is_empty());

    let failure = authorized(&client, &login, &login.home()).await;
    assert!(
        failure
            .unwrap_err()
            .contains("the controller has no credentials for aws")
    );
    for _ in 0..2 {
        let headers = authorized(&client, &login, &login.home()).await.unwrap();
        assert!(
            headers.contains("Credential=ROLEKEY/") && headers.contains("SESSION"),
            "{headers}"
        );
    }
    assert_eq!(sts.requests().len(), 2);
}

#[tokio::test]
async fn googles_workload_identity_comes_from_the_server_that_the_environment_names() {
    let mock = Server::start([reply(200, TOKEN)]).await;
    let client = lending(
        Cloud::Google,
        &[("GCE_METADATA_HOST", mock.url.authority())],
    );
    let login = Login::Google { key: None };
    assert_eq!(
        authorized(&client, &login, &login.home()).await.unwrap(),
        "Bearer GOOGLETOKEN "
    );
    assert!(mock.requests()[0].target.contains("monitoring.read"));
}
