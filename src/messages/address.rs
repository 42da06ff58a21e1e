//! URLs as users write them. No error quotes one, since a URL can hold a credential.

use std::str::FromStr;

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

/// Where people reach `serin dashboard`.
#[derive(Clone, Debug, PartialEq)]
pub struct DashboardUrl(Url);

impl FromStr for DashboardUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let example = "write one such as https://serin.example.com";
        let url = parse_url(text).map_err(|problem| format!("it {problem}; {example}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            Err("every alert would show its user name and password; remove them".into())
        } else if url.query().is_some() || url.fragment().is_some() {
            Err("a Canary's path is added to it, so it can have no query or fragment".into())
        } else {
            Ok(Self(url))
        }
    }
}

impl DashboardUrl {
    pub(crate) fn page(&self, namespace: &str, canary: &str) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend([namespace, canary]);
        }
        url
    }
}

pub(super) fn usable_url(text: Option<&str>) -> Option<Url> {
    parse_url(text?).ok()
}
