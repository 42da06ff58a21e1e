//! `compare`, the guard's signals and `afterPromotion` in the spec.

use crate::refusals::assert_refused;
use crate::support::{analysis, metric, plan, try_plan};

const OF_A_SIDE: &str = "name: lag, query: 'lag{side=\"{{ side }}\"}'";

#[test]
#[rustfmt::skip]
fn what_cannot_judge_is_refused_by_name() {
    let compared = |fields: &str| format!("metrics: [{{{OF_A_SIDE}, compare: {{{fields}}}}}]");
    assert_refused("spec.analysis.", analysis, &[
        ("metrics: [{name: lag, query: lag, compare: {}}]", "metrics[0].compare", "{{ side }}"),
        (&compared("ratio: 0.9"), "metrics[0].compare.ratio", "1 or more"),
        (&compared("plus: -1"), "metrics[0].compare.plus", "0 or more"),
        ("guard: {by: 'path) or (x'}", "guard.by", "such as path"),
        ("guard: {by: __name__}", "guard.by", "such as path"),
        ("afterPromotion: {}", "afterPromotion", "add a metric"),
        ("guard: {}, afterPromotion: {duration: 10s}", "afterPromotion.duration", "set more"),
    ]);
    let unknown_pods = "targetRef: {apiVersion: v1, kind: Service}, provider: istio, analysis: {guard: {memory: enforce}}";
    assert_eq!(try_plan(unknown_pods).unwrap_err().field, "spec.analysis.guard.memory");
}

#[test]
fn a_comparison_has_no_fixed_limit_unless_one_is_given() {
    let bounds =
        |more: &str| plan(&metric(&format!("{OF_A_SIDE}, compare: {{}}{more}"))).metrics[0].bounds;
    assert_eq!((bounds("").min, bounds("").max), (None, None));
    assert_eq!(bounds(", threshold: 5").max, Some(5.0));
}

#[test]
fn logs_and_memory_judge_alone_where_requests_cannot_be_compared() {
    let plan = plan(&analysis(
        "iterations: 3, guard: {logs: enforce, memory: report}",
    ));
    assert!(plan.guard.is_none() && plan.signals.is_some());
}
