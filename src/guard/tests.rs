use std::time::Duration;

use super::evidence::{HARM, Look, SAFETY};
use super::{Advice, Guard, Scores};
use crate::api::GuardFinding;
use crate::messages::{Counts, Durations, Sample};
use crate::time::Timestamp;

const HEALTHY: [u64; 4] = [1500, 1, 13500, 7];
const BROKEN: [u64; 4] = [1500, 300, 13500, 7];
const OUTAGE: [u64; 4] = [1500, 300, 13500, 2700];
const QUIET: [u64; 4] = [3, 0, 27, 0];

fn sample([canary, canary_bad, primary, primary_bad]: [u64; 4]) -> Sample {
    let side = |requests, errors| Counts {
        requests,
        errors,
        durations: None,
    };
    Sample {
        until: Timestamp::default() + Duration::from_secs(15),
        canary: side(canary, canary_bad),
        primary: side(primary, primary_bad),
        ..Sample::default()
    }
}

/// Through its stored form after each look.
fn after(looks: usize, sample: &Sample) -> Scores {
    (0..looks).fold(Scores::default(), |mut scores, _| {
        scores.add_sample(&Guard::default(), sample).unwrap();
        serde_json::from_value(serde_json::json!(scores)).unwrap()
    })
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!(
        (value / expected - 1.0).abs() < 1e-3,
        "{value} is not {expected}"
    );
}

#[test]
fn one_look_has_the_evidence_that_the_formula_gives() {
    for (counts, harm, safety) in [
        (HEALTHY, -2.9119, 0.5920),
        (BROKEN, 250.4302, -184.5007),
        (OUTAGE, -426.3596, 15.0721),
        (QUIET, -0.0040, 0.001385),
    ] {
        let [canary, canary_bad, primary, primary_bad] = counts.map(|count| count as f64);
        let look = Look {
            canary,
            canary_bad,
            primary,
            primary_bad,
        };
        assert_near(look.evidence(HARM, Guard::default().errors), harm);
        assert_near(look.evidence(SAFETY, Guard::default().errors), safety);
    }
}

#[test]
fn a_healthy_canary_clears_at_the_sixth_look_and_a_quiet_one_gets_a_wide_bound() {
    let guard = Guard::default();
    assert_eq!(
        [5, 6].map(|looks| after(looks, &sample(HEALTHY)).is_cleared(&guard)),
        [false, true]
    );
    assert_near(
        after(6, &sample(HEALTHY))
            .errors
            .bound(guard.errors)
            .unwrap(),
        0.000867,
    );
    let (finding, message) = after(4, &sample(QUIET)).finding(&guard);
    assert_eq!(finding, GuardFinding::Undecided);
    assert!(
        message.ends_with("1.5 times the primary's plus 54.2 percentage points."),
        "{message}"
    );
}

#[test]
fn a_broken_canary_is_braked_at_once_and_judged_at_the_eighth_look() {
    let guard = Guard::default();
    assert_eq!(
        Scores::default().add_sample(&guard, &sample(BROKEN)),
        Some(Advice::Brake(1))
    );
    assert_eq!(
        [7, 8].map(|looks| after(looks, &sample(BROKEN)).is_worse(&guard)),
        [false, true]
    );
    assert_eq!(
        after(8, &sample(BROKEN)).worst_compared(&guard),
        "20% of the canary's requests failed (2,400 of 12,000), against 0.0519% of the primary's (56 of 108,000). \
         The tolerance is 1.5 times the primary's rate plus 0.1 percentage points, which is 0.178%."
    );
}

#[test]
fn a_shared_outage_a_silent_side_and_one_long_look_decide_nothing() {
    let (guard, outage) = (Guard::default(), after(1, &sample(OUTAGE)));
    assert_eq!(
        (outage.errors.harm.get(), outage.errors.safety.get()),
        (0.0, 1.5)
    );
    assert_eq!(
        Scores::default().add_sample(&guard, &sample([1500, 300, 0, 0])),
        None
    );
    let day = Sample {
        until: Timestamp::default() + Duration::from_secs(86_400),
        ..sample(BROKEN)
    };
    assert!(!after(1, &day).is_worse(&guard));
}

#[test]
fn latency_counts_only_if_the_mean_has_moved_and_acts_only_if_asked() {
    let timed = |canarys_mean: f64| {
        let histogram = |count: u64, mean: f64, slow| {
            Some(Durations {
                count,
                total_millis: Some(mean * count as f64),
                slower_than: vec![(25_000, count), (50_000, slow)],
            })
        };
        let mut sample = sample(HEALTHY);
        (sample.canary.durations, sample.primary.durations) = (
            histogram(1500, canarys_mean, 1400),
            histogram(13500, 49.0, 100),
        );
        after(8, &sample)
    };
    let usual = Guard::default();
    let strict = Guard {
        enforces_latency: true,
        ..Guard::default()
    };
    assert!(!timed(51.0).looks_worse(&strict));
    assert!(
        timed(98.0).is_worse(&strict)
            && !timed(98.0).looks_worse(&usual)
            && !timed(98.0).is_cleared(&usual)
    );
    assert!(
        timed(98.0)
            .finding(&usual)
            .1
            .contains("only reported: 93.3% of the canary's requests took over 50 ms")
    );
}

#[test]
fn the_stored_scores_do_not_grow_with_looks_or_buckets() {
    let mut sample = sample([u64::MAX; 4]);
    let histogram = Durations {
        count: u64::MAX,
        total_millis: Some(f64::NAN),
        slower_than: (0..5000).map(|edge| (edge, u64::MAX)).collect(),
    };
    (sample.canary.durations, sample.primary.durations) =
        (Some(histogram.clone()), Some(histogram));
    assert!(serde_json::json!(after(50, &sample)).to_string().len() < 5000);
}
