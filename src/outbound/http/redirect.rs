//! Follows redirects. reqwest's own following drops credentials on the hop to another server, but
//! sends them again on the next hop within it.

use reqwest::header::LOCATION;
use reqwest::{Request, Response};
use url::Url;

use super::{Failure, Transport};

const MAX_REDIRECTS: usize = 10;

/// Follows the redirects that begin with `response`, which is the answer to `request`.
pub(super) async fn follow(
    transport: &Transport,
    mut request: Request,
    mut response: Response,
    verifies: bool,
) -> Result<Response, Failure> {
    for _ in 0..MAX_REDIRECTS {
        let Some(next) = destination(&response)? else {
            return Ok(response);
        };
        if !is_same_server(response.url(), &next) {
            drop_credentials(&mut request);
        }
        *request.url_mut() = next;
        let client = transport.client_for(request.url(), verifies).await?;
        response = client.execute(copy(&request)?).await?;
    }
    match destination(&response)? {
        Some(_) => Err(Failure::TooManyRedirects),
        None => Ok(response),
    }
}

pub(super) fn copy(request: &Request) -> Result<Request, Failure> {
    request.try_clone().ok_or(Failure::BadUrl)
}

/// Other redirects would continue as `GET`, and a login page that answers 200 would open a gate.
fn destination(response: &Response) -> Result<Option<Url>, Failure> {
    if !matches!(response.status().as_u16(), 307 | 308) {
        return Ok(None);
    }
    let location = response.headers().get(LOCATION);
    let next = location.and_then(|location| response.url().join(location.to_str().ok()?).ok());
    next.map(Some).ok_or(Failure::BadUrl)
}

fn is_same_server(from: &Url, to: &Url) -> bool {
    let upgrades = from.host() == to.host() && (from.scheme(), to.scheme()) == ("http", "https");
    upgrades || from.origin() == to.origin()
}

fn drop_credentials(request: &mut Request) {
    let headers = request.headers().iter();
    *request.headers_mut() = headers
        .filter(|(_, value)| !value.is_sensitive())
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
}

#[cfg(test)]
mod tests {
    use super::is_same_server;

    #[test]
    fn credentials_follow_only_an_upgrade_to_https() {
        for (from, to, expected) in [
            ("https://a/x", "https://a:443/y", true),
            ("http://a", "https://a", true),
            ("https://a", "http://a", false),
            ("http://a", "http://a:81", false),
            ("http://a", "https://b.a", false),
        ] {
            let same = is_same_server(&from.parse().unwrap(), &to.parse().unwrap());
            assert_eq!(same, expected, "{from} to {to}");
        }
    }
}
