//! Short content hashes. Revisions and object names are built from them, so they must never change.

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

use crate::json;

/// The first 16 hex digits of the SHA-256 of `bytes`.
pub fn of_bytes(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}

/// A short form of [`of_json`], for telling a few values apart.
pub fn number_of(value: &Value) -> u32 {
    u32::from_str_radix(&of_json(value)[..8], 16).unwrap_or_default()
}

/// The digest of canonical JSON: keys sorted, no white space, no null members.
pub fn of_json(value: &Value) -> String {
    // Kubernetes versions differ in whether they write `creationTimestamp: null`.
    let mut canonical = json::without(value.clone(), Value::is_null);
    canonical.sort_all_objects();
    of_bytes(canonical.to_string().as_bytes())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn ignores_null_members() {
        let digest = super::of_json(&json!({ "created": null, "color": "red" }));
        assert_eq!(digest, "241889ca0604e333");
    }
}
