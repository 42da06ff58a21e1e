//! Credentials for AWS and Google Cloud. `reqsign` finds them and signs; `adapters` lets it do so
//! within Serin's limits.

mod adapters;
mod identity;
#[cfg(test)]
mod tests;

use aws_lc_rs::digest::{SHA256, digest};
use reqsign_aws_core::signing::{SigV4SigningOptions, sign_request_parts};
use reqsign_aws_core::{Credential, PercentEncodingMode};
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Error, ProvideCredential};
use reqsign_google::{ServiceAccount, ServiceAccountTokenCredentialProvider, Token};
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderValue};

use self::adapters::Crypto;
pub use self::identity::Identity;
use super::CallError;
use super::http::Client;
use crate::messages::sensitive;
use crate::query::cloud::{GoogleKey, Login};
use crate::text::{excerpt, with_causes};

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/monitoring.read";

/// Adds the login's signature or token to a request that is otherwise complete.
pub async fn authorize(
    client: &Client,
    login: &Login,
    request: &mut Request,
) -> Result<(), CallError> {
    if login.borrows().is_some() && !login.is_home(request.url()) {
        return Err(format!(
            "the controller's own identity is sent only to {}",
            login.home()
        )
        .into());
    }
    match login {
        Login::Aws {
            service,
            region,
            key,
        } => {
            let credential = match key.clone() {
                None => client.identity.aws().await?,
                Some(key) => Credential {
                    access_key_id: key.id,
                    secret_access_key: key.secret,
                    session_token: key.session_token,
                    expires_in: None,
                },
            };
            sign(request, &credential, (service, region), Timestamp::now())
                .map_err(|error| format!("cannot sign the request: {}", cause(&error)).into())
        }
        Login::Google { key } => {
            let token = match key {
                None => client.identity.google().await?,
                Some(key) => token_for(client, key).await.map_err(|error| {
                    format!(
                        "Google gave no token for the serviceAccountKey: {}",
                        client.quote(&with_causes(&error))
                    )
                })?,
            };
            let header = sensitive("Bearer ", token.access_token.as_bytes());
            request
                .headers_mut()
                .insert(AUTHORIZATION, header.ok_or("Google's token is not text")?);
            Ok(())
        }
    }
}

fn sign(
    request: &mut Request,
    credential: &Credential,
    (service, region): (&str, &str),
    now: Timestamp,
) -> Result<(), Error> {
    let body = request
        .body()
        .and_then(|body| body.as_bytes())
        .unwrap_or_default();
    let digest = HeaderValue::try_from(hex::encode(digest(&SHA256, body)))?;
    let head = http::Request::builder()
        .method(request.method())
        .uri(request.url().as_str());
    let (mut head, ()) = head.body(())?.into_parts();
    head.headers = request.headers().clone();
    head.headers.insert("x-amz-content-sha256", digest);
    let options = SigV4SigningOptions {
        service,
        region,
        percent_encoding_mode: PercentEncodingMode::Double,
        uses_s3_express_session_token: false,
    };
    sign_request_parts(&Crypto, &mut head, credential, None, now, options)?;
    *request.headers_mut() = head.headers;
    Ok(())
}

/// The key's author chooses its `token_uri`, so this goes through the Canary's own client.
async fn token_for(client: &Client, key: &GoogleKey) -> Result<Token, Error> {
    let mut provider = ServiceAccountTokenCredentialProvider::new(ServiceAccount {
        private_key: key.private_key.clone(),
        client_email: key.client_email.clone(),
    });
    if let Some(uri) = &key.token_uri {
        provider = provider.with_token_uri(uri)?;
    }
    exchange(provider, &adapters::context(client.clone())).await
}

async fn exchange(
    provider: ServiceAccountTokenCredentialProvider,
    context: &Context,
) -> Result<Token, Error> {
    let credential = provider
        .with_scope(GOOGLE_SCOPE)
        .provide_credential(context)
        .await?;
    credential.and_then(|it| it.token).ok_or_else(none_found)
}

fn none_found() -> Error {
    Error::credential_invalid("none was found")
}

fn cause(error: &Error) -> String {
    excerpt(&with_causes(error), 250)
}
