//! The PromQL of `guard.memory` and `guard.by`. [`PART_LABEL`] tells the rows of an answer apart.
//!
//! [`PART_LABEL`]: super::counting::PART_LABEL

use std::time::Duration;

use super::counting::{Sides, Span, add_part};
use super::promql::Labels;
use super::source::{Selector, Source};

/// The kubelet exports it, at `/metrics/cadvisor` and at `/metrics/resource`.
pub const MEMORY_SERIES: &str = "container_memory_working_set_bytes";
/// The most values of a label that one look compares.
pub const MAX_SLICES: usize = 10;

/// Each container's memory in the pod that uses the most, among the pods with such names.
pub fn memory_of(namespace: &str, pods: &str) -> String {
    let labels = Labels::default()
        .equal("namespace", namespace)
        .matching("pod", pods)
        .not_equal("container", "")
        .not_equal("container", "POD");
    // The kubelet stamps its own samples, so those of a pod that is gone would last for five minutes.
    format!("max by (container) (last_over_time({MEMORY_SERIES}{labels}[90s]))")
}

/// The parts `canary` and `primary`.
pub fn memory(namespace: &str, [canary, primary]: [&str; 2]) -> String {
    let mut texts = Vec::new();
    add_part(&mut texts, &memory_of(namespace, canary), "canary");
    add_part(&mut texts, &memory_of(namespace, primary), "primary");
    texts.join(" or ")
}

/// Has a value if some of these requests have the label.
pub fn has_label(source: &Source, label: &str) -> String {
    let labelled = source.requests.iter().map(|all| {
        let labels = all.labels.clone().not_equal(label, "");
        format!("count({}{labels})", all.name)
    });
    Vec::from_iter(labelled).join(" or ")
}

/// The first text has the parts `label` and `canary errors`. Without the latter, the others are empty.
pub fn slices(sides: &Sides, label: &str, whole: Duration, latest: Duration) -> Vec<String> {
    let span = |period| Span {
        period,
        earlier: whole.saturating_sub(period),
    };
    let sum = |source: &Source, selectors: &[Selector], period, grouping: &str| {
        let gains = source.union(selectors, |it| span(period).gain(it));
        format!("sum{grouping}({gains})")
    };
    let (canary, by) = (&sides.canary, format!(" by ({label}) "));
    let errors = sum(canary, &canary.errors, whole, &by);
    let failing = format!("topk({MAX_SLICES}, {errors} > 0)");
    let mut first = Vec::new();
    add_part(&mut first, &has_label(canary, label), "label");
    add_part(&mut first, &failing, "canary errors");

    let mut parts = vec![
        ("canary requests", sum(canary, &canary.requests, whole, &by)),
        ("new errors", sum(canary, &canary.errors, latest, &by)),
    ];
    if let Some(primary) = &sides.primary {
        parts.extend([
            (
                "primary requests",
                sum(primary, &primary.requests, whole, &by),
            ),
            ("primary errors", sum(primary, &primary.errors, whole, &by)),
        ]);
    }
    let mut texts = Vec::new();
    for (name, query) in parts {
        add_part(
            &mut texts,
            &format!("{query} and on ({label}) {failing}"),
            name,
        );
    }
    add_part(
        &mut texts,
        &sum(canary, &canary.requests, whole, ""),
        "total requests",
    );
    add_part(
        &mut texts,
        &sum(canary, &canary.errors, whole, ""),
        "total errors",
    );
    [vec![first.join(" or ")], texts].concat()
}
