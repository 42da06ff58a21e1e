//! `serin simulate`.

use serde_json::{Value, json};

use crate::{EXAMPLE, assert_has, refusal, serin, stdout};

const STUCK: &str = include_str!("../fixtures/stuck-promotion.yaml");

/// With its line breaks undone.
fn timeline(scenario: &str, file: impl AsRef<[u8]>) -> String {
    let output = serin(&["simulate", "-", "--scenario", scenario], file);
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_scenario_has_its_end() {
    for (scenario, end) in [
        ("healthy", "Succeeded (Promoted) after 3m31s."),
        ("metric-breach", "Failed (ChecksFailed) after 2m."),
        ("gate-closed", "Failed (GateTimedOut) after 5m."),
        ("pods-crash", "Failed (CanaryNotReady) after 10m."),
        ("out-of-memory", "OOMKilled in"),
        ("image-missing", "ImagePullFailed in"),
        ("image-invalid", "InvalidImageName in"),
        ("config-missing", "ConfigMissing in"),
        ("quota-exceeded", "QuotaExceeded in"),
        ("cluster-full", "Insufficient cpu"),
        ("primary-crashes", "Failed (PromotionFailed)"),
        ("primary-dead", "Succeeded (Promoted)"),
    ] {
        assert_has(&timeline(scenario, EXAMPLE), end);
    }
    assert_has(
        &timeline("healthy", include_str!("../../examples/istio.yaml")),
        "Succeeded (Promoted)",
    );
}

#[test]
fn the_guards_signals_and_the_watch_have_their_scenarios() {
    let judged = include_str!("../../examples/gateway-api.yaml").replace(
        "guard: {}",
        "guard: {logs: enforce, memory: enforce, by: path}\n    afterPromotion: {duration: 10m}",
    );
    for (scenario, sign, end) in [
        (
            "healthy",
            "No check failed it in the 10m",
            "Succeeded (Promoted)",
        ),
        ("outage", "Both sides fail", "Succeeded (Promoted)"),
        (
            "harms-both",
            "seems to harm both sides",
            "Failed (ChecksFailed)",
        ),
        ("new-exception", "does not log", "Failed (WorseThanPrimary)"),
        ("memory-leak", "grows by", "Failed (WorseThanPrimary)"),
        ("rare-errors", "With path", "Failed (WorseThanPrimary)"),
        (
            "fails-after-promotion",
            "Putting back revision",
            "Failed (FailedAfterPromotion)",
        ),
    ] {
        let timeline = timeline(scenario, &judged);
        assert_has(&timeline, sign);
        assert_has(&timeline, end);
    }
}

#[test]
fn the_stuck_promotion_ends_two_minutes_after_its_gate() {
    let timeline = timeline("gate-closed", STUCK);
    assert_has(
        &timeline,
        "4m WaitingPromotion 40% Reached the confirm-promotion gate",
    );
    assert_has(&timeline, "6m Failed 40% Gave up after 2m");
}

#[test]
fn a_week_at_the_start_gate_is_played_to_its_end() {
    let file = EXAMPLE
        .replace("confirm-promotion", "confirm-rollout")
        .replace("timeout: 2m", "");
    let file = file.replace("interval: 1m", "interval: 1s");
    assert_has(
        &timeline("gate-closed", file),
        "Failed (GateTimedOut) after 168h.",
    );
}

#[test]
#[ignore = "slow"]
fn long_steps_are_played_under_a_guard() {
    let long =
        include_str!("../../examples/gateway-api.yaml").replace("interval: 1m", "interval: 8h");
    assert_has(&timeline("healthy", long), "Succeeded (Promoted)");
}

#[test]
fn the_targets_strategy_counts() {
    let file = EXAMPLE.replacen(
        "  selector:",
        "  strategy: {type: Recreate}\n  selector:",
        1,
    );
    assert_has(
        &timeline("healthy", file),
        "shop now gets 100% of the traffic",
    );
}

#[test]
fn files_as_people_save_them_give_the_same_timeline() {
    let objects: Vec<Value> = serde_saphyr::from_multiple(EXAMPLE).unwrap();
    let utf16 = format!("\u{feff}{EXAMPLE}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let files: [Vec<u8>; 5] = [
        format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n")).into(),
        utf16,
        format!("---\n# Source: empty.yaml\n---\n{EXAMPLE}\n---\n").into(),
        json!({ "apiVersion": "v1", "kind": "List", "items": objects })
            .to_string()
            .into(),
        EXAMPLE
            .replace("    threshold: 2", "    threshold: 2\n    alerts:")
            .into(),
    ];
    for file in files {
        assert_eq!(timeline("healthy", file), timeline("healthy", EXAMPLE));
    }
}

#[test]
fn a_misspelt_field_is_named() {
    let harmless = EXAMPLE.replace("threshold: 2", "treshold: 2");
    assert_has(
        &timeline("healthy", harmless),
        "Warning: spec.analysis.treshold: is not a field",
    );
    let fatal = EXAMPLE.replace("stepWeights", "stepweights");
    assert_has(
        &refusal(&["simulate", "-"], &fatal),
        "spec.analysis.stepweights: is not a field",
    );
}

#[test]
fn what_cannot_be_played_gets_one_line_with_the_cause() {
    let no_gate = EXAMPLE.replace("confirm-promotion", "rollout");
    for (arguments, file, cause) in [
        (
            &["simulate", "missing.yaml"][..],
            "",
            "missing.yaml: cannot open it",
        ),
        (&["simulate", "-"], "", "it has no Canary"),
        (
            &["simulate", "-"],
            &EXAMPLE.replace("{{ interval }}", "{{ window }}"),
            "MetricTemplate default/error-rate: spec.query",
        ),
        (
            &["simulate", "-"],
            &EXAMPLE.replace("type: prometheus", "type: keptn"),
            "spec.provider.type: keptn",
        ),
        (
            &["simulate", "-"],
            &STUCK.replace("v1beta1", "v1"),
            "apiVersion \"flagger.app/v1\"",
        ),
        (
            &["simulate", "-"],
            &STUCK.replace("kind: Canary", "kind:\u{a0}Canary"),
            "line 4 has a no-break space",
        ),
        (&["simulate", "-"], "a: [1\nb: 2", "not valid YAML"),
        (
            &["simulate", "-"],
            &EXAMPLE.replace("timeout: 2m", "timeout: 5min"),
            "Canary shop: spec.analysis.webhooks[0].timeout",
        ),
        (
            &["simulate", "-", "--canary", "cart"],
            EXAMPLE,
            "no Canary named \"cart\"",
        ),
        (
            &["simulate", "-", "--scenario", "gate-closed"],
            &no_gate,
            "no confirm-* hook or approval runs",
        ),
        (
            &["run", "--kubeconfig", "missing"],
            "",
            "cannot use --kubeconfig missing",
        ),
    ] {
        let refusal = refusal(arguments, file);
        assert_has(&refusal, cause);
        assert_eq!(refusal.lines().count(), 1, "{refusal}");
    }
}

#[test]
fn text_from_the_file_cannot_drive_the_terminal() {
    let file = EXAMPLE
        .replace("name: approval", r#"name: "ok\e[2J""#)
        .replace("threshold: 2", r#""\e[2J": 2"#);
    assert!(!timeline("gate-closed", file).contains('\x1b'));
}

#[test]
fn crds_prints_every_definition() {
    let output = serin(&["crds"], "");
    let crds: Vec<Value> = serde_saphyr::from_slice_multiple(&output.stdout).unwrap();
    let kinds: Vec<_> = crds
        .iter()
        .map(|crd| &crd["spec"]["names"]["kind"])
        .collect();
    assert_eq!(
        kinds,
        [
            "AlertProvider",
            "Canary",
            "ClusterRolloutPolicy",
            "MetricTemplate",
            "RolloutPolicy",
            "RolloutTemplate"
        ]
    );
}

#[test]
fn traffic_decides_a_simulation_and_what_a_plan_can_detect() {
    let example = include_str!("../../examples/gateway-api.yaml");
    for (traffic, end) in [
        ("--rps=200", "Succeeded (Promoted)"),
        (
            "--rps=200 --canary-errors=0.8%",
            "Failed (WorseThanPrimary)",
        ),
        (
            "--primary-errors=0.8 --canary-latency=90ms",
            "Succeeded (Promoted)",
        ),
        ("--rps=0.1", "Failed (NotEnoughTraffic)"),
        ("--scenario=pods-crash-later", "Failed (CanaryNotReady)"),
    ] {
        let arguments = Vec::from_iter(["simulate", "-"].into_iter().chain(traffic.split(' ')));
        assert_has(stdout(&serin(&arguments, example)), end);
    }
    assert_eq!(
        serin(&["simulate", "-", "--canary-errors=101"], example)
            .status
            .code(),
        Some(2)
    );
    crate::snapshots::assert_snapshot(
        "plan-rps",
        stdout(&serin(&["plan", "-", "--rps=50"], example)),
    );
}
