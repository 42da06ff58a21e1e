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
    ("poison", |_| erring([0.05; 2])),
];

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
