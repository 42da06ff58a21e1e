//! Short content hashes. Revisions and object names are built from them, so they must never change.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The first 16 hex digits of the SHA-256 of `bytes`.
pub fn of_bytes(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes)[..8])
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The digest of canonical JSON: keys sorted, no white space, no null members.
pub fn of_json(value: &Value) -> String {
    let mut canonical = value.clone();
    drop_nulls(&mut canonical);
    canonical.sort_all_objects();
    of_bytes(canonical.to_string().as_bytes())
}

/// Kubernetes versions differ in whether they write `creationTimestamp: null`.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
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
