//! Compares what a command prints with the files in this folder. `INSTA_UPDATE=always` rewrites them.

#[track_caller]
pub fn assert_snapshot(name: &str, text: &str) {
    for line in text.lines() {
        let is_command = line.starts_with("$ ") || line.trim_start().starts_with("kubectl ");
        assert!(is_command || line.chars().count() <= 80, "too wide: {line}");
    }
    assert_unwrapped_snapshot(name, text);
}

#[track_caller]
pub fn assert_unwrapped_snapshot(name: &str, text: &str) {
    insta::with_settings!(
        { snapshot_path => ".", prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, text) }
    );
}
