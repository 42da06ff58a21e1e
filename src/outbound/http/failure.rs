//! Why an exchange gave no answer, in stable words that never hold the URL.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::time::Duration;

use rustls::CertificateError;

use super::MAX_BODY_BYTES;
use crate::time::human;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("no answer within {}", human(*.0))]
    NoAnswer(Duration),
    #[error("answer not finished within {}", human(*.0))]
    Unfinished(Duration),
    #[error("answer larger than {} MiB", MAX_BODY_BYTES >> 20)]
    TooLarge,
    #[error("host name not resolved")]
    Unresolved,
    #[error("connection refused")]
    Refused,
    #[error("cannot connect")]
    CannotConnect,
    #[error("connection closed without a complete HTTP answer")]
    Closed,
    #[error("TLS certificate {0}")]
    Certificate(&'static str),
    #[error("TLS handshake failed")]
    Handshake,
    #[error("too many redirects")]
    TooManyRedirects,
    #[error("not a usable http or https URL")]
    BadUrl,
    #[error("not called: its address is link-local or a cloud's metadata service")]
    LinkLocal,
    #[error("not called: the controller's --allowed-destinations does not list it")]
    NotAllowed,
    #[error("not called: the controller already has {0} calls {1} under way")]
    Busy(usize, &'static str),
    #[error("answer not read: the controller holds too many large answers; return fewer series")]
    NoRoom,
}

impl Failure {
    /// Whether the same request could fare better in a moment.
    pub fn is_worth_retrying(self) -> bool {
        !matches!(
            self,
            Self::TooLarge
                | Self::Certificate(_)
                | Self::TooManyRedirects
                | Self::BadUrl
                | Self::LinkLocal
                | Self::NotAllowed
        )
    }

    /// The deepest cause that we know is the most precise.
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        std::iter::successors(Some(error), |error| cause_of(*error))
            .filter_map(Self::recognize)
            .last()
            .unwrap_or(Self::Closed)
    }

    fn recognize(error: &(dyn Error + 'static)) -> Option<Self> {
        if let Some(ours) = error.downcast_ref::<Self>() {
            return Some(*ours);
        }
        if let Some(error) = error.downcast_ref::<reqwest::Error>() {
            return Self::of_request(error);
        }
        if let Some(error) = error.downcast_ref::<rustls::Error>() {
            return Some(Self::of_tls(error));
        }
        let kind = error.downcast_ref::<io::Error>()?.kind();
        (kind == ErrorKind::ConnectionRefused).then_some(Self::Refused)
    }

    fn of_request(error: &reqwest::Error) -> Option<Self> {
        if error.is_builder() {
            Some(Self::BadUrl)
        } else if error.is_dns() {
            Some(Self::Unresolved)
        } else {
            error.is_connect().then_some(Self::CannotConnect)
        }
    }

    fn of_tls(error: &rustls::Error) -> Self {
        use CertificateError::{Expired, ExpiredContext, NotValidForName, NotValidForNameContext};
        match error {
            rustls::Error::InvalidCertificate(problem) => Self::Certificate(match problem {
                Expired | ExpiredContext { .. } => "expired",
                NotValidForName | NotValidForNameContext { .. } => "is for another host",
                _ => "not trusted",
            }),
            _ => Self::Handshake,
        }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::of(&error)
    }
}

/// `io::Error::source` skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    }
}
