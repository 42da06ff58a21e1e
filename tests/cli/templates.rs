//! `plan`, `simulate` and `check` on a Canary whose steps come from a RolloutTemplate.

use crate::snapshots::assert_snapshot;
use crate::{assert_has, refusal, serin, stdout};

const CANARY: &str = "apiVersion: flagger.app/v1beta1
kind: Canary
metadata: { name: shop, namespace: prod }
spec:
  targetRef: { apiVersion: apps/v1, kind: Deployment, name: shop }
  service: { port: 80 }
  analysis:
    templateRef: { name: standard, namespace: platform }
    guard: {}
    metrics: [{ name: request-success-rate, thresholdRange: { min: 95 } }]
";

/// The manual's.
fn template() -> &'static str {
    let (_, example) = include_str!("../../docs/steps.md")
        .split_once("```yaml\n")
        .unwrap();
    example.split_once("```").unwrap().0
}

fn both() -> String {
    format!("{CANARY}---\n{}", template())
}

#[test]
fn plan_shows_each_step_and_where_each_field_came_from() {
    assert_snapshot("plan-template", stdout(&serin(&["plan", "-"], both())));
}

#[test]
fn simulate_names_the_steps_and_can_keep_an_approval_shut() {
    let healthy = serin(&["simulate", "-"], both());
    assert_has(stdout(&healthy), "Step 1 of 5 begins: staff.");
    assert_has(stdout(&healthy), "Succeeded (Promoted) after 1h2");
    let shut = serin(&["simulate", "-", "--scenario", "gate-closed"], both());
    assert_has(stdout(&shut), "Failed (GateTimedOut) after 4h21m");
}

#[test]
fn check_names_a_missing_template_and_a_mistake_in_one_with_or_without_its_canaries() {
    assert!(serin(&["check", "--strict", "-"], both()).status.success());
    assert!(
        serin(&["check", "--strict", "-"], template())
            .status
            .success()
    );
    assert_has(
        &refusal(&["plan", "-"], CANARY),
        "RolloutTemplate platform/standard is not among the manifests",
    );
    for (file, place) in [
        (CANARY.into(), "stdin:8: error: Canary shop"),
        (
            both().replace("[smoke]", "[smok]"),
            "stdin:8: error: Canary shop",
        ),
        (
            template().replace("weight: 25", "weight: 250"),
            "stdin:12: error: RolloutTemplate standard",
        ),
        (
            template().replace("approval:", "aproval:"),
            "did you mean approval?",
        ),
    ] {
        let output = serin(&["check", "-"], file);
        assert_eq!(output.status.code(), Some(1));
        assert_has(&stdout(&output).replace("\n  ", " "), place);
    }
}
