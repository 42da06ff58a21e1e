//! `check`, `plan` and `simulate` with policies among the manifests.

use super::*;

fn with_policies(policies: &[(&str, &str)]) -> String {
    let policy = |(index, (kind, spec)): (usize, &(&str, &str))| {
        format!(
            "\n---\napiVersion: serin.flagger.app/v1alpha1\nkind: {kind}\nmetadata: {{name: p{index}}}\nspec: {spec}\n"
        )
    };
    EXAMPLE.to_owned() + &String::from_iter(policies.iter().enumerate().map(policy))
}

fn printed(command: &str, file: &str, code: i32) -> String {
    let output = serin(&[command, "-"], file);
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    Vec::from_iter(stdout(&output).split_whitespace()).join(" ")
}

#[test]
fn check_names_each_mistake() {
    let own = |spec| vec![("RolloutPolicy", spec)];
    for (policies, words) in [
        (
            own("{windows: [{from: '09:00', to: '17:00', timeZone: Berlin}]}"),
            "spec.windows[0].timeZone: \"Berlin\" is no time zone",
        ),
        (
            own("{windows: [{days: [Monday], from: '09:00', to: '17:00'}]}"),
            "spec.windows[0].days[0]",
        ),
        (own("{maxConcurent: 1}"), "did you mean maxConcurrent?"),
        (
            own("{windows: [{from: '09:00', to: '09:01'}]}"),
            "the longest window of RolloutPolicy default/p0 is 1m",
        ),
        (
            vec![
                ("RolloutPolicy", "{together: {}}"),
                ("ClusterRolloutPolicy", "{together: {}}"),
            ],
            "is in two groups",
        ),
    ] {
        assert_has(&printed("check", &with_policies(&policies), 1), words);
    }
}

#[test]
fn the_example_is_clean() {
    assert!(
        serin(&["check", "--strict", "examples/policies.yaml"], "")
            .status
            .success()
    );
}

#[test]
fn plan_and_simulate_obey_the_policies_that_select_the_canary() {
    let file = with_policies(&[
        (
            "RolloutPolicy",
            "{freezes: [{to: '2999-01-01T00:00:00Z', reason: audit}], maxWait: 1h}",
        ),
        (
            "RolloutPolicy",
            "{selector: {matchLabels: {tier: other}}, maxConcurrent: 7}",
        ),
        (
            "ClusterRolloutPolicy",
            "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}, maxConcurrent: 7}",
        ),
    ]);
    let plan = printed("plan", &file, 0);
    assert_has(&plan, "would be held until 2999-01-01T00:00:00Z");
    assert!(!plan.contains("at most 7"), "{plan}");
    assert_has(
        &printed("simulate", &file, 0),
        "Failed (PolicyTimedOut) after 1h.",
    );
    let group = with_policies(&[("RolloutPolicy", "{together: {}, maxConcurrent: 1}")]);
    assert_has(&printed("simulate", &group, 0), "Succeeded (Promoted)");
}
