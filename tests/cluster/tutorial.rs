//! `docs/tutorial.md`, followed from top to bottom.

use crate::support::*;

const PAGE: &str = include_str!("../../docs/tutorial.md");

/// A `sh` block, and the `text` block that shows its output if there is one.
struct Step {
    commands: &'static str,
    shown: &'static str,
}

fn steps() -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    for block in PAGE.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => steps.push(Step {
                commands,
                shown: "",
            }),
            ("text", shown) => steps.last_mut().unwrap().shown = shown,
            (language, _) => panic!("a block of {language:?} would not be tested"),
        }
    }
    steps
}

/// The lab has no registry and little processor time, and other tests have a controller on it.
fn for_the_lab(commands: &str) -> String {
    let image = "lab.invalid/serin,image.tag=dev \
        --set resources.requests.cpu=50m,tester.resources.requests.cpu=10m";
    let canary = "kind: Canary\nmetadata:\n";
    let labelled = format!("{canary}  labels: {{ {OWN_CONTROLLER_LABEL}: \"true\" }}\n");
    [
        ("charts/serin", CHART),
        ("registry.example.com/serin", image),
        (canary, &labelled),
        ("ghcr.io/stefanprodan/podinfo:6.0.0", "lab.invalid/app:1"),
        ("ghcr.io/stefanprodan/podinfo:6.0.1", "lab.invalid/app:2"),
        ("command: [./podinfo,", "args: ["),
        ("9898", "8080"),
        ("BROKEN=true", "FAIL_EVERY=3"),
    ]
    .iter()
    .fold(commands.to_owned(), |text, (theirs, ours)| {
        text.replace(theirs, ours)
    })
}

/// On the page, `…` stands for whatever is left out or differs from run to run.
fn assert_shows(printed: &str, shown: &str) {
    let mut rest = printed;
    for part in shown.split('…') {
        let part = part.split_whitespace().collect::<Vec<_>>().join(" ");
        let Some((_, after)) = rest.split_once(&part) else {
            panic!("the tutorial shows {part:?}, but the output is {printed:?}");
        };
        rest = after;
    }
}

#[tokio::test]
async fn its_commands_print_what_it_shows() {
    let ns = Namespace::named("tutorial").await;
    let folder = ns.folder();
    let follow = async |step: &Step| {
        let script = for_the_lab(step.commands);
        assert_shows(&ns.shell(&folder, &script).succeeds().await, step.shown);
    };
    let steps = steps();
    let (lessons, [delete_app, clean_up]) = steps.split_last_chunk().unwrap();
    for step in lessons {
        follow(step).await;
    }

    let canary = ns.get("Canary", "shop").await;
    assert_eq!(canary["status"]["history"][0]["reason"], "ChecksFailed");
    ns.until_gone("Deployment", "shop-canary").await;
    ns.until_ready("shop", 4).await;
    for mut pod in ns.list("Pod", "app=shop,!serin.flagger.app/canary").await {
        let variables = pod["spec"]["containers"][0]["env"].take();
        assert!(!variables.to_string().contains("FAIL_EVERY"), "{variables}");
    }

    follow(delete_app).await;
    // Helm removes the role first, and a refused request would fail the whole run.
    ns.kubectl("scale deployment/serin deployment/serin-tester --replicas=0")
        .unwrap();
    eventually("Serin's pods to stop", async || {
        let pods = ns.list("Pod", "app.kubernetes.io/instance=serin").await;
        pods.is_empty()
    })
    .await;
    follow(clean_up).await;
    assert_mentions(&kubectl("get namespace tutorial").unwrap_err(), "NotFound");
}
