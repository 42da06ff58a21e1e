//! Who a visitor is, and what they may see and do.

mod cookies;
mod guard;
mod local;
mod oidc;
mod sessions;
mod shared;
pub mod sign_in;
mod visitor;

pub use self::guard::guard;
pub use self::local::Local;
pub use self::oidc::{CALLBACK_PATH, Oidc, OidcSettings};
pub use self::shared::Shared;
pub use self::visitor::{Visitor, namespaces_of};

pub enum Access {
    /// On one person's machine, with their kubeconfig.
    Local(Local),
    /// For many people, who each sign in.
    Shared(std::sync::Arc<Shared>),
}

/// 128 random bits, as text that fits into a URL or a cookie.
pub fn new_secret() -> String {
    openidconnect::CsrfToken::new_random().into_secret()
}

/// Takes the same time wherever the two differ.
fn is_same_secret(one: &str, other: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(one.as_bytes(), other.as_bytes()).is_ok()
}
