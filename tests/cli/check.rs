//! What `serin check` and `serin plan` say.

use std::fs;

use serde_json::{Value, json};

use crate::snapshots::assert_snapshot;
use crate::{EXAMPLE, PROGRAM, assert_has, empty_folder, isolated, refusal, serin, stdout};

pub const MISTAKES: &str = include_str!("../fixtures/mistakes.yaml");

#[test]
fn each_mistake_has_its_line_field_and_remedy() {
    let output = serin(&["check", "-"], MISTAKES);
    assert_eq!(output.status.code(), Some(1));
    assert_snapshot("check", stdout(&output));
}

#[test]
fn a_test_that_could_not_run_is_named_beforehand() {
    for (right, wrong, expected) in [
        ("expectStatus", "expectedStatus", "unknown key"),
        ("suspend: true", "suspend: false", "suspended"),
        ("timeout: 2m", "retries: 2", "backoffLimit"),
        ("timeout: 2m", "url: http://a", "webhooks[0].url"),
        ("type: pre-rollout", "type: event", "webhooks[0].type"),
    ] {
        let file = include_str!("../../examples/testing.yaml").replace(right, wrong);
        let output = serin(&["check", "--strict", "-"], file);
        assert_has(
            &stdout(&output)
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            expected,
        );
    }
}

#[test]
fn the_examples_are_clean() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    let output = serin(&["check", examples], "");
    assert!(output.status.success(), "{}", stdout(&output));
    assert!(serin(&["check", "--strict", "-"], EXAMPLE).status.success());
}

#[test]
fn a_warning_fails_only_a_strict_check_and_follows_the_controllers_flags() {
    let file = EXAMPLE.replace("timeout: 2m", "timeout: 5s");
    let code = |flags: &[&str]| {
        serin(&[&["check", "-"], flags].concat(), &file)
            .status
            .code()
    };
    assert_eq!(code(&[]), Some(0));
    assert_eq!(code(&["--strict"]), Some(1));
    assert_eq!(code(&["--strict", "--gate-timeout-per-request"]), Some(0));
}

#[test]
fn a_folder_is_checked_as_one_release_and_a_broken_file_hides_no_other() {
    let folder = empty_folder("check");
    let [deployment, template, canary] = EXAMPLE.split("---\n").collect::<Vec<_>>()[..] else {
        unreachable!("the example has three documents");
    };
    for (name, text) in [
        ("app/canary.YML", canary),
        ("app/deployment.yaml", deployment),
        ("metrics.yaml", &template.replace("100 * (", "100 * ((")),
        ("chart/canary.yaml", "a: 1\n{{- if .Values.on }}\nb: 2\n"),
        (".git/config.yaml", "["),
        ("notes.md", "["),
    ] {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    std::os::unix::fs::symlink(".", folder.join("loop")).unwrap();
    let mut command = isolated(PROGRAM);
    let command = command.current_dir(&folder).args(["check", ".", "-ojson"]);
    let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    let findings = report["findings"].as_array().unwrap();
    let places = findings.iter().map(|f| [&f["file"], &f["severity"]]);
    assert_eq!(
        json!(places.collect::<Vec<_>>()),
        json!([
            ["./chart/canary.yaml", "error"],
            ["./app/canary.YML", "warning"]
        ])
    );
    assert_has(findings[0]["message"].as_str().unwrap(), "helm template");
    assert_eq!(report["checked"], 2);
    fs::remove_dir_all(folder).unwrap();
}

#[test]
fn many_canaries_are_reported_in_order_and_still_see_each_others_objects() {
    let broken = EXAMPLE.replace("printf", "prinft");
    let [workload, template, canary] = broken.split("---\n").collect::<Vec<_>>()[..] else {
        panic!("the example has changed");
    };
    let apps = (0..250).map(|number| {
        format!("{workload}---\n{canary}---\n").replace("shop", &format!("shop{number}"))
    });
    let file = String::from_iter(apps) + template;
    let output = serin(&["check", "-", "-o", "json"], file);
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["findings"].as_array().unwrap().iter();
    let objects = Vec::from_iter(findings.map(|finding| finding["object"].as_str().unwrap()));
    let expected = Vec::from_iter((0..250).map(|number| format!("Canary shop{number}")));
    assert_eq!(objects, expected);
    assert_eq!(report["checked"], 251);
}

#[test]
fn nothing_to_check_is_no_pass() {
    assert_has(&refusal(&["check", "-"], "---\n"), "found no Canary");
}

#[test]
fn text_from_the_file_cannot_drive_the_terminal() {
    let file = EXAMPLE
        .replace("name: approval", r#"name: "ok\e[2J""#)
        .replace(
            "  name: shop\nspec:\n  provider",
            "  name: \"\\e[2J\"\nspec:\n  provider",
        )
        .replace("threshold: 2", r#""\e[2J": 2"#);
    for command in ["check", "plan"] {
        let output = serin(&[command, "-"], &file);
        assert_has(stdout(&output), "[2J");
        assert!(!stdout(&output).contains('\x1b'));
    }
}

#[test]
fn plan_shows_the_steps_and_both_durations() {
    let gated = EXAMPLE.replace(
        "stepWeights: [10, 25, 50]",
        "stepWeights: [20, 60]\n    stepWeightPromotion: 30",
    ) + "      - {name: start, type: confirm-rollout, deadline: 8h}\n"
        + "      - {name: more, type: confirm-traffic-increase, onDeadline: proceed}\n"
        + "      - {name: smoke, type: pre-rollout, url: 'http://tests.invalid'}\n"
        + "      - {name: load, url: 'http://tests.invalid'}\n";
    let skipping = EXAMPLE.replace(
        "  analysis:",
        "  suspend: true\n  skipAnalysis: true\n  analysis:",
    );
    let blue_green = EXAMPLE.replace("stepWeights: [10, 25, 50]", "iterations: 3");
    let file = [EXAMPLE, &gated, &skipping, &blue_green].join("---\n");
    assert_snapshot("plan", stdout(&serin(&["plan", "-n", "prod", "-"], file)));
}

#[test]
fn the_worst_case_is_the_sum_of_its_terms_and_the_controllers_own_bound() {
    let output = serin(&["plan", "-", "-o", "yaml"], EXAMPLE);
    let plans: Value = serde_saphyr::from_slice(&output.stdout).unwrap();
    let terms = plans["items"][0]["worstCaseTerms"].as_array().unwrap();
    let sum: f64 = terms.iter().map(|t| t["seconds"].as_f64().unwrap()).sum();
    assert_eq!(plans["items"][0]["worstCaseSeconds"].as_f64(), Some(sum));
    let bound = serin::time::human(std::time::Duration::from_secs_f64(sum));
    let timeline = serin(&["simulate", "-"], EXAMPLE);
    assert_has(stdout(&timeline), &format!("ended within {bound}."));
}

fn findings(file: &str) -> String {
    let output = serin(&["check", "-"], file);
    assert_eq!(output.status.code(), Some(1), "{file}");
    stdout(&output)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_manifest_for_another_tool_or_version_gets_the_whole_remedy() {
    let from_argo = findings(&EXAMPLE.replace("{{ interval }}", "{{ args.interval }}"));
    assert_has(&from_argo, "args");
    assert_has(&from_argo, "the functions are name, namespace, target");
    let renamed = EXAMPLE.replace("  analysis:", "  canaryAnalysis:");
    assert_has(&findings(&renamed), "rename it to analysis");
    let old = findings(&renamed.replace("v1beta1", "v1alpha3"));
    assert_has(
        &old,
        "set flagger.app/v1beta1, and rename spec.canaryAnalysis to spec.analysis",
    );
}

#[test]
fn an_invisible_character_is_named_wherever_it_stands() {
    for (typed, pasted, name) in [
        ("threshold: 2", "threshold:\u{a0}2", "no-break space"),
        ("threshold: 2", "threshold\u{a0}: 2", "no-break space"),
        ("  analysis:", "  analysis:\u{a0}", "no-break space"),
        ("threshold: 2", "threshold:\u{202f}2", "U+202F"),
        ("threshold: 2", "\u{200b}threshold: 2", "zero-width space"),
    ] {
        assert_has(&findings(&EXAMPLE.replace(typed, pasted)), name);
    }
}
