use serde_json::json;

use super::*;

const HOUR: Duration = Duration::from_hours(1);

fn policy(spec: Value) -> Arc<Policy> {
    let object = json!({ "metadata": { "name": "rules", "namespace": "prod" }, "spec": spec });
    Policy::read(Kind::POLICY, &serde_json::from_value(object).unwrap()).into()
}

fn at(text: &str) -> Timestamp {
    serde_json::from_value(json!(format!("{text}:00Z"))).unwrap()
}

fn window(days: &[&str], from: &str, to: &str, zone: &str) -> Value {
    json!({ "days": days, "from": from, "to": to, "timeZone": zone })
}

fn start(specs: &[Value], now: &str, takes: Duration) -> Option<Timestamp> {
    let policies: Vec<_> = specs.iter().cloned().map(policy).collect();
    match Schedule::of(&policies, at(now), takes) {
        Schedule::Open(_) => Some(at(now)),
        Schedule::Closed(delay) => delay.until,
    }
}

#[test]
fn a_rollout_starts_only_if_it_ends_within_the_window() {
    let office =
        [json!({ "windows": [window(&["Mon", "Thu"], "09:00", "17:00", "Europe/Berlin")] })];
    // 2027-01-07 is a Thursday.
    for (now, expected) in [
        ("2027-01-07T07:59", "2027-01-07T08:00"),
        ("2027-01-07T15:00", "2027-01-07T15:00"),
        ("2027-01-07T15:01", "2027-01-11T08:00"),
    ] {
        assert_eq!(start(&office, now, HOUR), Some(at(expected)), "{now}");
    }
    assert_eq!(start(&office, "2027-01-07T07:59", 9 * HOUR), None);
}

#[test]
fn a_window_across_midnight_belongs_to_the_day_on_which_it_opens() {
    let night = [json!({ "windows": [window(&["Thu"], "22:00", "4:00", "America/New_York")] })];
    assert_eq!(
        start(&night, "2027-01-08T07:00", HOUR),
        Some(at("2027-01-08T07:00"))
    );
    assert_eq!(
        start(&night, "2027-01-07T07:00", HOUR),
        Some(at("2027-01-08T03:00"))
    );
    let whole_days = [json!({ "windows": [window(&["Thu", "Fri"], "00:00", "24:00", "UTC")] })];
    assert_eq!(
        start(&whole_days, "2027-01-07T23:30", HOUR),
        Some(at("2027-01-07T23:30"))
    );
}

#[test]
fn windows_follow_daylight_saving() {
    let daily = |from, to| [json!({ "windows": [window(&[], from, to, "Europe/Berlin")] })];
    // The clocks go forward at 01:00 UTC on 2027-03-28, and back at 01:00 UTC on 2027-10-31.
    assert_eq!(
        start(&daily("09:00", "17:00"), "2027-03-27T20:00", HOUR),
        Some(at("2027-03-28T07:00"))
    );
    assert_eq!(
        start(&daily("01:00", "04:00"), "2027-03-27T20:00", 3 * HOUR),
        Some(at("2027-03-28T23:00"))
    );
    assert_eq!(
        start(&daily("02:30", "05:00"), "2027-03-27T20:00", HOUR),
        Some(at("2027-03-28T01:30"))
    );
    assert_eq!(
        start(&daily("01:00", "04:00"), "2027-10-30T20:00", 4 * HOUR),
        Some(at("2027-10-30T23:00"))
    );
}

#[test]
fn all_policies_must_agree() {
    let hours = |from, to| json!({ "windows": [window(&[], from, to, "UTC")] });
    let freeze =
        json!({ "freezes": [{ "from": "2027-01-07T12:30:00Z", "to": "2027-01-09T20:00:00Z" }] });
    assert_eq!(
        start(
            &[hours("09:00", "13:00"), hours("12:00", "17:00"), freeze],
            "2027-01-07T09:00",
            HOUR
        ),
        Some(at("2027-01-10T12:00"))
    );
    assert_eq!(
        start(
            &[hours("09:00", "12:00"), hours("12:00", "17:00")],
            "2027-01-07T09:00",
            HOUR
        ),
        None
    );
    assert_eq!(
        start(&[json!({ "freezes": [{}] })], "2027-01-07T09:00", HOUR),
        None
    );
}

#[test]
fn a_release_may_wait_for_a_week_beyond_the_freezes_that_it_meets() {
    let freeze = |from: &str, to: &str| json!({ "from": at(from), "to": at(to) });
    let freezes = json!({ "freezes": [freeze("2027-01-01T00:00", "2027-01-20T00:00"), freeze("2027-01-15T00:00", "2027-01-21T00:00"), freeze("2027-06-01T00:00", "2027-06-09T00:00")] });
    let now = at("2027-01-07T00:00");
    assert_eq!(
        now + longest_hold(&[policy(freezes.clone())], now),
        at("2027-01-28T00:00")
    );
    assert_eq!(
        longest_hold(&[policy(freezes), policy(json!({ "maxWait": "1h" }))], now),
        HOUR
    );
}

#[test]
fn a_mistake_names_its_field_and_holds_everyone_whom_it_may_have_meant() {
    let windows = |from, to, zone| json!({ "windows": [window(&[], from, to, zone)] });
    for (spec, field) in [
        (
            windows("09:00", "17:00", "Europe/Berln"),
            "spec.windows[0].timeZone",
        ),
        (windows("9am", "17:00", "UTC"), "spec.windows[0].from"),
        (windows("09:00", "24:01", "UTC"), "spec.windows[0].to"),
        (windows("09:00", "9:00", "UTC"), "spec.windows[0].to"),
        (json!({ "maxConcurrent": 0 }), "spec.maxConcurrent"),
        (json!({ "maxConcurrent": -1 }), "spec.maxConcurrent"),
        (
            json!({ "together": { "gatherFor": "30" } }),
            "spec.together.gatherFor",
        ),
        (json!({ "together": {}, "maxWait": "10s" }), "spec.maxWait"),
        (
            json!({ "freezes": [{ "from": at("2027-01-02T00:00"), "to": at("2027-01-01T00:00") }] }),
            "spec.freezes[0].to",
        ),
        (
            json!({ "selector": { "matchExpressions": [{ "key": "a", "operator": "Is" }] } }),
            "spec.selector",
        ),
    ] {
        let policy = policy(spec);
        assert_eq!(policy.rules.as_ref().unwrap_err().field, field);
        assert!(policy.selects("prod", &Labels::new()) && !policy.selects("test", &Labels::new()));
        assert!(matches!(
            Schedule::of(&[policy], Timestamp::default(), HOUR),
            Schedule::Closed(_)
        ));
    }
}

/// Each with its caps, in the order of arrival.
fn line(waiting: &[(&str, &[(&str, u32)])]) -> Board {
    let mut board = Board::default();
    for (rank, (canary, caps)) in (1..).zip(waiting) {
        let ticket = Ticket {
            since: Some(Timestamp::from_micros(rank)),
            opens_at: Some(Timestamp::default()),
            caps: caps
                .iter()
                .map(|(policy, cap)| ((*policy).into(), *cap))
                .collect(),
            ..Ticket::default()
        };
        board.rewrite(canary, ticket, 0);
    }
    board
}

fn free(board: &Board) -> Vec<String> {
    let places = board.places(Timestamp::default()).into_iter();
    places
        .filter(|(_, place)| matches!(place.turn, Turn::Free(_)))
        .map(|(canary, _)| canary)
        .collect()
}

#[test]
fn a_long_line_for_one_cap_does_not_use_up_another() {
    let (both, wide) = (&[("team", 1), ("cluster", 3)][..], &[("cluster", 3)][..]);
    let board = line(&[
        ("a", both),
        ("b", both),
        ("c", both),
        ("d", both),
        ("e", wide),
        ("f", wide),
    ]);
    assert_eq!(free(&board), ["a", "e"]);
}

#[test]
fn of_two_claims_for_the_last_place_the_first_written_stands() {
    let mut board = line(&[("a", &[("team", 1)]), ("b", &[("team", 1)])]);
    for (canary, version) in [("b", 7), ("a", 8)] {
        let ticket = Ticket::clone(
            &board.places(Timestamp::default())[canary]
                .ticket
                .clone()
                .unwrap(),
        );
        board.rewrite(
            canary,
            Ticket {
                claim: ["team".into()].into(),
                ..ticket
            },
            version,
        );
    }
    let turns = Vec::from_iter(
        board
            .places(Timestamp::default())
            .into_values()
            .map(|place| place.turn),
    );
    assert_eq!(turns, [Turn::Contested, Turn::Granted]);
}
