//! How the two sides behave in each kind of release. Pairs are of the canary and the primary.

use rand::RngExt;
use rand_distr::{Distribution, Gamma};

use crate::traffic::{Behaviour, HEALTHY, Moment, TICK_SECONDS, USUAL_ERRORS};

pub type Model = (&'static str, fn(&mut Moment) -> Behaviour);

pub const GOOD: [Model; 7] = [
    ("clean", |_| HEALTHY),
    ("noisy", |now| {
        let noise = Gamma::new(0.5, 2.0).unwrap();
        erring([(); 2].map(|()| 0.005 * noise.sample(&mut now.random)))
    }),
    // Each pod begins a burst every 600s, which lasts 20s, on average.
    ("bursts", |now| {
        let chance = |is_bursting| {
            if is_bursting {
                1.0 - TICK_SECONDS / 20.0
            } else {
                TICK_SECONDS / 600.0
            }
        };
        now.bursting = now.bursting.map(|pod| now.random.random_bool(chance(pod)));
        erring(by_side(
            now.bursting
                .map(|pod| USUAL_ERRORS + 0.3 * f64::from(u8::from(pod))),
        ))
    }),
    // Of something that both sides depend on.
    ("outage", |now| {
        match (0.0..60.0 + 240.0 * now.luck[1]).contains(&(now.seconds - 120.0 * now.luck[0])) {
            true => Behaviour {
                slowness: [3.0; 2],
                ..erring([USUAL_ERRORS + 0.2; 2])
            },
            false => HEALTHY,
        }
    }),
    ("warm-up", |now| Behaviour {
        errors: [
            USUAL_ERRORS + 0.02 * (-now.seconds / 10.0).exp(),
            USUAL_ERRORS,
        ],
        ..slow(1.0 + 4.0 * (-now.seconds / 30.0).exp())
    }),
    ("jit", |now| {
        slow(1.0 + 3.0 * (-now.canarys_requests / 1000.0).exp())
    }),
    // One node in twenty is twice as slow.
    ("nodes", |now| Behaviour {
        slowness: by_side(
            now.luck
                .map(|luck| if luck < 0.05 { 2.0 } else { 0.85 + 0.3 * luck }),
        ),
        ..HEALTHY
    }),
];

pub const BAD: [Model; 10] = [
    ("20%", |_| failing(0.2, true)),
    ("3%", |_| failing(0.03, true)),
    ("10x", |_| slow(10.0)),
    ("load", |now| failing(0.1, now.weight >= 30)),
    ("0.5%", |_| failing(0.005, true)),
    ("2x", |_| slow(2.0)),
    ("tail", |_| Behaviour {
        tail: [0.08, 0.0],
        ..HEALTHY
    }),
    ("flap", |now| {
        failing(0.1, (now.seconds + 60.0 * now.luck[0]) % 60.0 < 15.0)
    }),
    ("late", |now| failing(0.2, now.seconds > 240.0)),
    ("poison", |now| match now.weight {
        0 => HEALTHY,
        _ => erring([0.05; 2]),
    }),
];

/// They begin in the first twenty minutes after the promotion.
pub const RELAPSES: [Model; 3] = [
    ("then 100%", |now| relapsing(now, 1.0)),
    ("then 20%", |now| relapsing(now, 0.2)),
    ("then 3%", |now| relapsing(now, 0.03)),
];

/// Good releases that `guard.logs`, `guard.memory` or `guard.by` could take for bad ones.
pub const GOOD_SIGNS: [Model; 10] = [
    // It fills to the primary's size in 1 to 20 minutes.
    ("cache", |now| {
        using([
            40.0 + 260.0 * filled(now, 60.0 + 1140.0 * now.luck[0]),
            300.0,
        ])
    }),
    // Only the new revision has it, and it fills in 20s to 3 minutes.
    ("new cache", |now| {
        using([
            100.0 + 200.0 * filled(now, 20.0 + 160.0 * now.luck[0]),
            100.0,
        ])
    }),
    ("slow new cache", |now| {
        using([
            100.0 + 200.0 * filled(now, 180.0 + 1020.0 * now.luck[0]),
            100.0,
        ])
    }),
    // A heap that is collected every 30s to 5 minutes, and that the new revision has 30 MiB more of.
    ("sawtooth", |now| {
        let tooth = |luck: f64| 120.0 * (now.seconds / (30.0 + 270.0 * now.luck[0]) + luck).fract();
        using([
            130.0 + tooth(now.luck[1]),
            100.0 + tooth(now.luck[2]).max(tooth(now.luck[3])),
        ])
    }),
    ("old leak", |now| {
        using([100.0, 200.0].map(|first| first + 0.1 * now.seconds))
    }),
    ("noisy logs", |now| {
        logging([0.3, 1.0].map(|share| share * (0.02 + now.luck[0])))
    }),
    // For up to 90s.
    ("noisy start", |now| {
        logging([f64::from(u8::from(now.seconds < 90.0 * now.luck[0])), 0.0])
    }),
    ("reworded", |now| Behaviour {
        rewords: true,
        ..logging([0.02 + now.luck[0]; 2])
    }),
    ("rare line", |_| logging([1.0 / 300.0, 0.0])),
    ("flaky endpoint", |_| Behaviour {
        rare_errors: [0.3; 2],
        ..HEALTHY
    }),
];

pub const BAD_SIGNS: [Model; 7] = [
    // In MiB a minute.
    ("leak 30", |now| using([100.0 + 0.5 * now.seconds, 100.0])),
    ("leak 5", |now| using([100.0 + now.seconds / 12.0, 100.0])),
    ("leak in a sawtooth", |now| {
        let tooth = |luck: f64| 60.0 * (now.seconds / 40.0 + luck).fract();
        using([
            100.0 + 0.5 * now.seconds + tooth(now.luck[0]),
            100.0 + tooth(now.luck[1]),
        ])
    }),
    ("exception", |_| logging([0.5, 0.0])),
    // It replaces a rare error with a frequent one.
    ("other exception", |_| Behaviour {
        rewords: true,
        ..logging([0.5, 1.0 / 60.0])
    }),
    ("rare exception", |_| logging([1.0 / 30.0, 0.0])),
    ("rare endpoint", |_| Behaviour {
        rare_errors: [1.0, USUAL_ERRORS],
        ..HEALTHY
    }),
];

fn relapsing(now: &Moment, rate: f64) -> Behaviour {
    match now.promoted > Some(1200.0 * now.luck[0]) {
        true => erring([USUAL_ERRORS, rate]),
        false => HEALTHY,
    }
}

/// The share of a cache that is full, if 95% is after `seconds`.
fn filled(now: &Moment, seconds: f64) -> f64 {
    1.0 - (-3.0 * now.seconds / seconds).exp()
}

fn using(memory: [f64; 2]) -> Behaviour {
    Behaviour { memory, ..HEALTHY }
}

fn logging(lines: [f64; 2]) -> Behaviour {
    Behaviour { lines, ..HEALTHY }
}

fn erring(errors: [f64; 2]) -> Behaviour {
    Behaviour { errors, ..HEALTHY }
}

fn failing(rate: f64, is_active: bool) -> Behaviour {
    Behaviour {
        is_active,
        ..erring([if is_active { rate } else { USUAL_ERRORS }, USUAL_ERRORS])
    }
}

fn slow(factor: f64) -> Behaviour {
    Behaviour {
        slowness: [factor, 1.0],
        ..HEALTHY
    }
}

/// The means of the canary's two pods and the primary's four.
fn by_side(pods: [f64; 6]) -> [f64; 2] {
    [&pods[..2], &pods[2..]].map(|side| side.iter().sum::<f64>() / side.len() as f64)
}
