//! What the guard's signals see of a canary in the virtual cluster.

use std::time::Duration;

use crate::messages::{Counts, Inquiry, LineKind, MemoryUse, Observation, Slice};

const USUAL_MEMORY: u64 = 100 << 20;
/// In bytes a second.
const LEAK: u64 = 200 << 10;

/// For how long the canary has had each fault, if it has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Symptoms {
    /// It keeps logging an exception that the primary does not.
    pub exception: Option<Duration>,
    /// Its memory keeps growing.
    pub leak: Option<Duration>,
    /// It fails every request to an endpoint that gets one in a thousand.
    pub rare_errors: Option<Duration>,
}

impl Symptoms {
    /// The answer of the signal's source.
    pub fn observe(self, inquiry: &Inquiry) -> Observation {
        match inquiry {
            Inquiry::Logs(_) => Observation::Logs {
                primarys_own: 0.0,
                kinds: Vec::from_iter(self.exception.map(|_| LineKind {
                    key: 1,
                    lines: 3,
                    example: Some("ERROR NullPointerException: order 4711 has no price".into()),
                    is_shared: false,
                })),
            },
            Inquiry::Memory { .. } => Observation::Memory(vec![MemoryUse {
                container: "app".into(),
                canary: USUAL_MEMORY + LEAK * self.leak.unwrap_or_default().as_secs(),
                primary: USUAL_MEMORY,
            }]),
            Inquiry::Slices(_) => {
                let counts = |requests, errors| Counts {
                    requests,
                    errors,
                    durations: None,
                };
                let failed = self
                    .rare_errors
                    .map_or(0, |lasted| 1 + lasted.as_secs() / 5);
                let slice = self.rare_errors.map(|_| Slice {
                    key: 1,
                    value: "/refund".into(),
                    canary: counts(failed, failed),
                    primary: counts(4 * failed, 0),
                    new_errors: 1,
                });
                Observation::Slices {
                    slices: Vec::from_iter(slice),
                    total: counts(1000 * failed, failed),
                }
            }
        }
    }
}
