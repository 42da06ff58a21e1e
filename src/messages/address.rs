//! URLs as users write them. No error quotes one, since a URL can hold a credential.

use url::Url;

pub(super) const NO_URL: &str = "must be an http or https URL; correct it";

/// The error completes a sentence that begins with the name of the field.
pub fn parse_url(text: &str) -> Result<Url, String> {
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err("is not an HTTP URL".into()),
        Err(error) => Err(format!("is not a URL ({error})")),
    }
}

/// The error begins with `field`, and leaves the text out, since the URL is the credential.
pub fn web_url(field: &str, text: Option<&str>) -> Result<Url, String> {
    usable_url(text).ok_or(format!("{field} {NO_URL}"))
}

pub(super) fn usable_url(text: Option<&str>) -> Option<Url> {
    parse_url(text?).ok()
}
