//! `make bench-guard`: plays seeded rollouts through the real `decide`, with and without the guard.
//! `SERIN_BENCH_RUNS` sets the rollouts in a cell.

#![allow(clippy::unwrap_used)]

mod models;
mod traffic;

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use serin::api::{CanaryStatus, Phase, Reason};
use serin::plan::{self, Plan, Settings};
use serin::sim::{Cluster, Healthy, Release, Simulation};
use serin::time::Timestamp;

use self::models::{BAD, BAD_SIGNS, GOOD, GOOD_SIGNS, Model, RELAPSES};
use self::traffic::{TICK_SECONDS, Traffic};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

const RATES: [u32; 3] = [2, 50, 1000];
/// The primary serves for this long before the push.
const BEFORE: Duration = Duration::from_mins(8);
const CLEAN: Model = GOOD[0];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Judge {
    Thresholds,
    Guard,
    WithLatency,
    Early,
    LongThresholds,
    LongEarly,
    Watch,
    Signals,
}

impl Judge {
    /// A Canary at rest. Each judge has the thresholds: 99% and 500 ms over 1m, and five failures.
    fn adopted(self) -> (Cluster, Timestamp) {
        let (interval, guard) = match self {
            Self::Thresholds => ("1m", json!(null)),
            Self::Guard | Self::Watch => ("1m", json!({})),
            Self::Signals => (
                "1m",
                json!({ "logs": "enforce", "memory": "enforce", "by": "path" }),
            ),
            Self::WithLatency => ("1m", json!({ "latency": "enforce" })),
            Self::Early => ("1m", json!({ "advanceEarly": true })),
            Self::LongThresholds => ("5m", json!(null)),
            Self::LongEarly => ("5m", json!({ "advanceEarly": true })),
        };
        let metrics = json!([
            { "name": "request-success-rate", "thresholdRange": { "min": 99 } },
            { "name": "request-duration", "thresholdRange": { "max": 500 } },
        ]);
        let watch = (self == Self::Watch).then(|| json!({ "duration": "30m" }));
        let spec = json!({
            "targetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "shop" },
            "service": { "port": 80 },
            "analysis": { "interval": interval, "threshold": 5, "stepWeight": 10, "maxWeight": 50, "metrics": metrics, "guard": guard, "afterPromotion": watch },
        });
        let plan = Plan::new(
            "prod",
            "shop",
            &plan::decode_spec(&spec).unwrap(),
            &Settings::default(),
        );
        let mut cluster = Cluster::new(plan.unwrap(), 2, Default::default());
        cluster.gateway.delay = Duration::from_secs_f64(TICK_SECONDS);
        let mut simulation = Simulation::new(cluster, Healthy, Timestamp::default() + BEFORE);
        while let Some(next) = simulation.next_event() {
            simulation.next_turn(next);
        }
        (simulation.cluster().clone(), simulation.now())
    }
}

/// Of one rollout, or the mean of many.
#[derive(Clone, Copy, Default)]
struct Outcome {
    percent_rolled_back: f64,
    percent_undone: f64,
    harm: f64,
    /// From the first weight to the verdict.
    seconds: f64,
}

fn play((cluster, now): &(Cluster, Timestamp), mut traffic: Traffic) -> Outcome {
    let tick = Duration::from_secs_f64(TICK_SECONDS);
    traffic.origin = *now - BEFORE;
    (0..BEFORE.as_secs() / tick.as_secs()).for_each(|_| traffic.serve(0, false));
    let mut simulation = Simulation::new(cluster.clone(), traffic, *now);
    simulation.change().push(Release {
        template: 2,
        config: 1,
    });
    let is_watched = cluster.canary.spec.iter().any(|plan| plan.watch.is_some());
    let is_over = |status: &CanaryStatus| match is_watched {
        true => !status.history.is_empty() && status.watch.is_none(),
        false => !status.history.is_empty() || status.phase == Some(Phase::Promoting),
    };
    let (mut weight, mut seconds) = (0, 0.0);
    while !is_over(simulation.status())
        || weight > 0 && simulation.status().phase == Some(Phase::Failed)
    {
        let (until, status) = (simulation.now() + tick, simulation.status());
        let (is_promoted, has_verdict) = (status.watch.is_some(), is_over(status));
        simulation.world.serve(weight, is_promoted);
        while simulation.next_turn(until).is_some() {}
        seconds = if has_verdict {
            seconds
        } else {
            simulation.world.seconds()
        };
        weight = simulation.cluster().gateway.effective.unwrap().weight();
    }
    let end = simulation.status().history.last().map(|past| past.reason);
    let percent = |is: bool| 100.0 * f64::from(u8::from(is));
    Outcome {
        percent_rolled_back: percent(!matches!(
            end,
            None | Some(Reason::Promoted | Reason::FailedAfterPromotion)
        )),
        percent_undone: percent(
            end == Some(Reason::FailedAfterPromotion) && simulation.status().attempt == 2,
        ),
        harm: simulation.world.harm as f64,
        seconds,
    }
}

struct Bench {
    runs: u32,
    cells: BTreeMap<(&'static str, Judge, u32), Outcome>,
}

impl Bench {
    /// Every judge gets the same seeds.
    fn cell(&mut self, model: Model, judge: Judge, rate: u32) -> Outcome {
        let runs = self.runs;
        *self.cells.entry((model.0, judge, rate)).or_insert_with(|| {
            let (start, threads) = (
                &judge.adopted(),
                std::thread::available_parallelism().unwrap().get(),
            );
            let share = move |first: usize| {
                let seeds = (0..u64::from(runs)).skip(first).step_by(threads);
                Vec::from_iter(
                    seeds.map(|seed| play(start, Traffic::new(model, rate.into(), seed))),
                )
            };
            let all: Vec<_> = std::thread::scope(|scope| {
                let workers =
                    Vec::from_iter((0..threads).map(|first| scope.spawn(move || share(first))));
                workers
                    .into_iter()
                    .flat_map(|it| it.join().unwrap())
                    .collect()
            });
            let mean = |of: fn(&Outcome) -> f64| all.iter().map(of).sum::<f64>() / f64::from(runs);
            Outcome {
                percent_rolled_back: mean(|it| it.percent_rolled_back),
                percent_undone: mean(|it| it.percent_undone),
                harm: mean(|it| it.harm),
                seconds: mean(|it| it.seconds),
            }
        })
    }

    fn rolled_back(&mut self, model: Model, judge: Judge, rate: u32) -> f64 {
        self.cell(model, judge, rate).percent_rolled_back
    }

    /// Of those that were promoted.
    fn undone(&mut self, model: Model, judge: Judge, rate: u32) -> f64 {
        let cell = self.cell(model, judge, rate);
        100.0 * cell.percent_undone / (100.0 - cell.percent_rolled_back)
    }

    fn harm(&mut self, model: Model, judge: Judge, rate: u32) -> f64 {
        100.0 * self.cell(model, judge, rate).harm / self.cell(model, Judge::Thresholds, rate).harm
    }

    fn seconds(&mut self, model: Model, judge: Judge, rate: u32) -> f64 {
        self.cell(model, judge, rate).seconds
    }

    fn table(
        &mut self,
        title: &str,
        models: &[Model],
        judges: &[Judge],
        value: fn(&mut Self, Model, Judge, u32) -> f64,
    ) {
        let heads: String = judges.iter().map(|judge| format!(" {judge:?} |")).collect();
        println!("\n| {title} |{heads}\n|{}", "---|".repeat(judges.len() + 1));
        for model in models {
            let cell = |judge: &Judge| {
                RATES
                    .map(|rate| format!("{:.0}", value(self, *model, *judge, rate)))
                    .join("/")
            };
            println!(
                "| {} | {} |",
                model.0,
                Vec::from_iter(judges.iter().map(cell)).join(" | ")
            );
        }
    }

    /// Whether all are met.
    fn targets(&mut self) -> bool {
        let mut all = Vec::new();
        for (rate, harm, caught) in [(1000, 10.0, 99.0), (50, 15.0, 85.0)] {
            for judge in [Judge::Thresholds, Judge::Guard] {
                let mut add = |name: &str, value, range| {
                    all.push((format!("{name} at {rate}, {judge:?}, %"), value, range))
                };
                add(
                    "Rolled back by an outage",
                    self.rolled_back(named("outage"), judge, rate),
                    0.0..=2.0,
                );
                add(
                    "Harm to both sides caught",
                    self.rolled_back(named("poison"), judge, rate),
                    99.0..=100.0,
                );
                // Five failed checks at the first weight are what it takes without asking the primary.
                let harm = self.cell(named("poison"), judge, rate).harm
                    / self.cell(named("20%"), Judge::Thresholds, rate).harm;
                add(
                    "Its harm against five failed checks",
                    100.0 * harm,
                    0.0..=100.0,
                );
            }
            let undone = RELAPSES.map(|model| self.undone(model, Judge::Watch, rate));
            all.push((
                format!("Faults after the promotion undone at {rate}, %"),
                undone.into_iter().fold(100.0, f64::min),
                99.0..=100.0,
            ));
            let good = GOOD.into_iter().filter(|(name, _)| *name != "outage");
            let undone = good
                .map(|model| self.undone(model, Judge::Watch, rate))
                .fold(0.0, f64::max);
            all.push((
                format!("Most good releases undone at {rate}, %"),
                undone,
                0.0..=1.0,
            ));
            all.push((
                format!("Harm of 20% errors at {rate}, in % of the thresholds'"),
                self.harm(named("20%"), Judge::Guard, rate),
                0.0..=harm,
            ));
            all.push((
                format!("0.5% errors caught at {rate}, %"),
                self.rolled_back(named("0.5%"), Judge::Guard, rate),
                caught..=100.0,
            ));
            all.push((
                format!("Doubled latency caught at {rate}, %"),
                self.rolled_back(named("2x"), Judge::WithLatency, rate),
                99.0..=100.0,
            ));
        }
        let cells = GOOD
            .into_iter()
            .flat_map(|model| RATES.map(|rate| (model, rate)));
        let added = cells.map(|(model, rate)| {
            self.rolled_back(model, Judge::Guard, rate)
                - self.rolled_back(model, Judge::Thresholds, rate)
        });
        all.push((
            "Most points added to the rollbacks of a good release".into(),
            added.fold(0.0, f64::max),
            0.0..=2.0,
        ));
        all.push((
            "Seconds for five 5m steps at 1000, with advanceEarly".into(),
            self.seconds(CLEAN, Judge::LongEarly, 1000),
            0.0..=300.0,
        ));
        println!("\nTargets");
        for (name, value, range) in &all {
            println!(
                "- {name}: {value:.1}; {range:?} is {}",
                if range.contains(value) {
                    "met"
                } else {
                    "MISSED"
                }
            );
        }
        all.iter().all(|(_, value, range)| range.contains(value))
    }

    fn losses(&self) {
        println!("\nWhere the guard does worse than the thresholds alone");
        for ((name, judge, rate), own) in self
            .cells
            .iter()
            .filter(|((_, judge, _), _)| *judge < Judge::LongThresholds)
        {
            let (other, is_good) = (
                self.cells[&(*name, Judge::Thresholds, *rate)],
                GOOD.iter().any(|(good, _)| good == name),
            );
            let more = own.percent_rolled_back - other.percent_rolled_back;
            let losses = [
                (
                    is_good && more >= 1.0,
                    format!("{more:.1} points more are rolled back"),
                ),
                (
                    is_good && own.seconds > 1.1 * other.seconds,
                    format!("it takes {:.0}s, not {:.0}s", own.seconds, other.seconds),
                ),
                (
                    !is_good && more <= -1.0,
                    format!("{:.1} points fewer are caught", -more),
                ),
                (
                    !is_good && own.harm > 1.05 * other.harm,
                    format!("the harm is {:.0}%", 100.0 * own.harm / other.harm),
                ),
            ];
            for (_, loss) in losses.iter().filter(|(is_lost, _)| *is_lost) {
                println!("- {name} at {rate}, {judge:?}: {loss}");
            }
        }
    }
}

fn named(name: &str) -> Model {
    GOOD.into_iter()
        .chain(BAD)
        .find(|(own, _)| *own == name)
        .unwrap()
}

fn main() -> std::process::ExitCode {
    use Judge::{Early, Guard, LongEarly, LongThresholds, Signals, Thresholds, Watch, WithLatency};
    let runs = std::env::var("SERIN_BENCH_RUNS").map_or(1000, |runs| runs.parse().unwrap());
    let mut bench = Bench {
        runs,
        cells: BTreeMap::new(),
    };
    println!("{runs} rollouts a cell, at {RATES:?} requests a second.");
    bench.table(
        "Rolled back, %",
        &[&GOOD[..], &BAD].concat(),
        &[Thresholds, Guard],
        Bench::rolled_back,
    );
    bench.table(
        "Rolled back, %",
        &["warm-up", "jit", "nodes", "2x", "tail"].map(named),
        &[WithLatency],
        Bench::rolled_back,
    );
    bench.table(
        "Rolled back, %",
        &["outage", "late"].map(named),
        &[Early],
        Bench::rolled_back,
    );
    bench.table(
        "Harm, % of the thresholds'",
        &BAD[..4],
        &[Guard],
        Bench::harm,
    );
    bench.table(
        "Seconds",
        &[CLEAN],
        &[Thresholds, Guard, Early, LongThresholds, LongEarly],
        Bench::seconds,
    );
    bench.table(
        "Undone, % of the promoted",
        &[&GOOD[..], &RELAPSES].concat(),
        &[Watch],
        Bench::undone,
    );
    bench.table(
        "Rolled back, %",
        &[&GOOD[..3], &GOOD_SIGNS, &BAD_SIGNS].concat(),
        &[Signals],
        Bench::rolled_back,
    );
    bench.table("Seconds", &GOOD_SIGNS, &[Signals], Bench::seconds);
    let are_met = bench.targets();
    bench.losses();
    u8::from(!are_met).into()
}
