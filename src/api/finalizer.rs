//! The finalizer on every Canary that Serin has begun to act on.

/// Flagger's, so that either controller can finish the other's deletion.
pub const FINALIZER: &str = "finalizer.flagger.app";

/// Lets a deleted Canary go without a controller. `flags` choose the cluster, each after a space.
pub fn release_command(namespace: &str, name: &str, flags: &str) -> String {
    let patch = r#"{"metadata":{"finalizers":null}}"#;
    format!("kubectl patch canary {name} -n {namespace}{flags} --type=merge -p '{patch}'")
}
