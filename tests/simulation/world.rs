//! A world whose behaviour a test can set, and change on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serin::messages::Message;
use serin::messages::Reading;
use serin::messages::{Answer, Inquiry, Observation, Payload};
use serin::plan::{Hook, HookKind, Metric};
use serin::sim::{
    Cluster, Counting, Deployment, Load, Release, Role, Sample, Symptoms, World, refusal,
};
use serin::time::Timestamp;

/// Every metric in these tests has this as its maximum.
pub const MAX_ERRORS: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Yes,
    No,
    SlowYes(u64),
    Hangs,
    Gone,
    /// Serin's own trouble keeps it from making the call.
    Uncalled,
    RateLimited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Backend {
    #[default]
    Works,
    Empty,
    Nan,
    Down,
    Hangs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    Errors,
    Crashes,
    CrashesAsPrimary,
    /// Five seconds after it is ready.
    CrashesLater,
    /// 0.9% of its requests fail, which the metric does not notice.
    Worse,
    /// Both sides fail while it has traffic as the canary.
    HarmsBoth,
    ErrorsAsPrimary,
    /// Its metric is within the limit, and far above the primary's.
    Stalls,
    Exception,
    Leak,
    RareErrors,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub hooks: BTreeMap<HookKind, Reply>,
    pub backend: Backend,
    pub flaws: BTreeSet<(Release, Flaw)>,
    pub startup: Duration,
    /// How chats answer, unless they take the alert.
    pub chat: Option<Reply>,
    /// The traffic, with how a canary without flaws answers it.
    pub load: Load,
    /// Since when something that both sides depend on has been failing.
    pub outage: Option<Timestamp>,
    /// The metrics server has lost what it counted before this.
    pub data_since: Timestamp,
}

impl Script {
    pub fn has(&self, release: Release, flaw: Flaw) -> bool {
        self.flaws.contains(&(release, flaw))
    }

    fn runs(&self, side: &Option<Deployment>, flaw: Flaw) -> bool {
        let mut pods = side.iter().flat_map(|it| it.ready_pods());
        pods.any(|pod| self.has(pod.release, flaw))
    }

    fn do_both_fail(&self, cluster: &Cluster) -> bool {
        let has_traffic = cluster.gateway.effective.is_some_and(|it| it.weight() > 0);
        self.outage.is_some() || has_traffic && self.runs(&cluster.target, Flaw::HarmsBoth)
    }

    /// One series for each ready pod, by the release that the pod really runs.
    fn reading(&self, role: Role, cluster: &Cluster) -> (Duration, Reading) {
        let is_primary = role == Role::Primary;
        let side = if is_primary {
            &cluster.primary
        } else {
            &cluster.target
        };
        let pods = side.iter().flat_map(|it| it.ready_pods());
        let errors = pods.map(|pod| match |flaw| self.has(pod.release, flaw) {
            has if has(Flaw::Errors)
                || is_primary && has(Flaw::ErrorsAsPrimary)
                || self.do_both_fail(cluster) =>
            {
                50.0
            }
            has if has(Flaw::Stalls) => 0.5,
            _ => 0.0,
        });
        let errors: Vec<_> = errors.collect();
        let down = Reading::Unavailable("HTTP 503".into());
        match self.backend {
            Backend::Works if !errors.is_empty() => (Duration::ZERO, Reading::Values(errors)),
            Backend::Works | Backend::Empty => (Duration::ZERO, Reading::NoData),
            Backend::Nan => (Duration::ZERO, Reading::Values(vec![0.0, f64::NAN])),
            Backend::Down => (Duration::ZERO, down),
            Backend::Hangs => (Duration::MAX, down),
        }
    }
}

impl World for Script {
    fn startup(&self, role: Role, release: Release) -> Option<Duration> {
        let crashes = self.has(release, Flaw::Crashes)
            || role == Role::Primary && self.has(release, Flaw::CrashesAsPrimary);
        (!crashes).then_some(self.startup)
    }

    fn hook(&self, hook: &Hook, _: &Payload, _: &Cluster) -> (Duration, Answer) {
        let usual = if hook.kind == HookKind::Rollback {
            Reply::No
        } else {
            Reply::Yes
        };
        let timed_out = (Duration::MAX, Answer::Unreachable("no answer".into()));
        match self.hooks.get(&hook.kind).copied().unwrap_or(usual) {
            Reply::Yes => (Duration::ZERO, Answer::Passed),
            Reply::No | Reply::Uncalled | Reply::RateLimited => (Duration::ZERO, refusal()),
            Reply::SlowYes(seconds)
                if hook
                    .endpoint
                    .iter()
                    .all(|it| seconds <= it.timeout.as_secs()) =>
            {
                (Duration::from_secs(seconds), Answer::Passed)
            }
            Reply::SlowYes(_) | Reply::Hangs => timed_out,
            Reply::Gone => (
                Duration::ZERO,
                Answer::Unreachable("connection refused".into()),
            ),
        }
    }

    fn uptime(&self, release: Release) -> Option<Duration> {
        self.has(release, Flaw::CrashesLater)
            .then_some(Duration::from_secs(5))
    }

    fn crash_log(&self, release: Release) -> Option<String> {
        let log = "starting with password=hunter2\npanic: no database\n\tat main.go:7\n";
        self.has(release, Flaw::Crashes).then(|| log.into())
    }

    fn counts(&self, counting: &Counting, cluster: &Cluster) -> (Duration, Result<Sample, String>) {
        let has = |flaw| self.runs(&cluster.target, flaw);
        let mut load = self.load;
        if self.do_both_fail(cluster) && self.outage.is_none_or(|since| since < counting.until) {
            load.canary.error_rate += 0.2;
            load.primary.error_rate += 0.2;
        } else if self.runs(&cluster.primary, Flaw::ErrorsAsPrimary) {
            load.primary.error_rate += 0.2;
        }
        load.canary.error_rate += if has(Flaw::Errors) {
            0.2
        } else if has(Flaw::Worse) {
            0.009
        } else {
            0.0
        };
        let kept = Counting {
            since: counting.since.max(self.data_since),
            ..counting.clone()
        };
        let sample = Sample {
            since: counting.since,
            ..load.sample(&kept, cluster)
        };
        match self.backend {
            Backend::Works | Backend::Nan => (Duration::ZERO, Ok(sample)),
            Backend::Empty => (Duration::ZERO, Ok(counting.empty_sample())),
            Backend::Down => (Duration::ZERO, Err("HTTP 503".into())),
            Backend::Hangs => (Duration::MAX, Err("HTTP 503".into())),
        }
    }

    fn own_trouble(&self, hook: &Hook) -> Option<String> {
        (self.hooks.get(&hook.kind) == Some(&Reply::Uncalled))
            .then(|| "cannot read its Secret".into())
    }

    fn alert(&self, _: &Message) -> (Duration, Answer) {
        match self.chat {
            None | Some(Reply::Yes) => (Duration::ZERO, Answer::Passed),
            Some(Reply::No) => (Duration::ZERO, refusal()),
            Some(Reply::RateLimited) => (
                Duration::ZERO,
                Answer::Refused {
                    status: 429,
                    body: String::new(),
                },
            ),
            Some(_) => (
                Duration::from_secs(5),
                Answer::Unreachable("no answer".into()),
            ),
        }
    }

    fn metric(&self, _: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        self.reading(Role::Canary, cluster)
    }

    fn primary_metric(&self, _: &Metric, cluster: &Cluster) -> (Duration, Reading) {
        self.reading(Role::Primary, cluster)
    }

    fn signal(
        &self,
        inquiry: &Inquiry,
        cluster: &Cluster,
        now: Timestamp,
    ) -> (Duration, Result<Observation, String>) {
        let began = cluster
            .canary
            .status
            .rollout
            .as_ref()
            .map_or(now, |it| it.start);
        let during = |flaw| self.runs(&cluster.target, flaw).then(|| now.since(began));
        let symptoms = Symptoms {
            exception: during(Flaw::Exception),
            leak: during(Flaw::Leak),
            rare_errors: during(Flaw::RareErrors),
        };
        match self.backend {
            Backend::Works | Backend::Nan => (Duration::ZERO, Ok(symptoms.observe(inquiry))),
            Backend::Empty => (
                Duration::ZERO,
                Ok(Observation::NoSource("it has no series".into())),
            ),
            Backend::Down => (Duration::ZERO, Err("HTTP 503".into())),
            Backend::Hangs => (Duration::MAX, Err("HTTP 503".into())),
        }
    }
}
