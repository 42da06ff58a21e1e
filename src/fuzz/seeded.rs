//! A seeded mutation fuzzer, which is quick enough for every test run. `SERIN_FUZZ_CASES` sets how
//! long it runs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};

/// What parsers tend to trip over.
const PIECES: [&str; 30] = [
    "",
    "0",
    "-1",
    "1e999",
    "18446744073709551616",
    "9223372036854775807",
    "99999999",
    ".",
    "null",
    "\"",
    "\\",
    "{",
    "}",
    "[",
    "]",
    "{{",
    "}}",
    ",",
    ":",
    "/",
    "%",
    "&",
    "#",
    "- ",
    "\n",
    "\r",
    "\0",
    "é",
    "\u{202e}",
    "💥",
];

fn number(variable: &str) -> Option<u32> {
    std::env::var(variable).ok()?.parse().ok()
}

/// `parse` says whether it accepted a text. It must not panic, and must do both at times.
pub fn run(seeds: &[impl AsRef<str>], parse: impl Fn(&str) -> bool) {
    let mut runner = TestRunner::new(Config {
        cases: number("SERIN_FUZZ_CASES").unwrap_or(2000),
        rng_seed: RngSeed::Fixed(number("SERIN_PROPTEST_SEED").unwrap_or(1).into()),
        failure_persistence: None,
        ..Config::default()
    });
    let edit = (
        any::<Index>(),
        0..12_usize,
        any::<Index>(),
        any::<Option<Index>>(),
    );
    let cases = (any::<Index>(), prop::collection::vec(edit, 1..4));
    let outcomes = std::cell::Cell::new([false; 2]);
    let result = runner.run(&cases, |(seed, edits)| {
        let mut text = seed.get(seeds).as_ref().to_owned();
        for (place, removed, piece, echo) in edits {
            let boundary = |at: usize| text.floor_char_boundary(at);
            let start = boundary(place.index(text.len() + 1));
            let echo = echo.filter(|_| removed % 3 == 0).map(|from| {
                let from = boundary(from.index(text.len() + 1));
                text[from..boundary(from + 20)].to_owned()
            });
            let gone = start..boundary(start + removed.saturating_sub(4));
            text.replace_range(
                gone,
                echo.as_deref().unwrap_or(PIECES[piece.index(PIECES.len())]),
            );
        }
        let parsed = catch_unwind(AssertUnwindSafe(|| parse(&text)));
        let mut seen = outcomes.get();
        seen[usize::from(parsed.map_err(|_| TestCaseError::fail(text))?)] = true;
        outcomes.set(seen);
        Ok(())
    });
    result.unwrap();
    assert_eq!(
        outcomes.get(),
        [true; 2],
        "the seeds reach only one outcome"
    );
}

#[test]
fn no_text_can_make_a_target_panic() {
    for target in super::targets() {
        println!("fuzzing {}", target.name);
        run(&target.seeds, target.parse);
    }
}
