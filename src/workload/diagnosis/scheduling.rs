//! Reading the scheduler's verdict on a pod, and a quota's.

use std::collections::BTreeSet;

use super::Trouble;
use crate::api::ProblemReason as Reason;
use crate::text::excerpt;

const MAX_REQUESTS_BYTES: usize = 120;
const MAX_RESOURCES: usize = 10;

/// What some node or a quota lacks for a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortage {
    Resources(BTreeSet<String>),
    /// A place under a limit of pods, or a host port.
    Place,
}

impl Shortage {
    /// Whether it helps to stop a pod that asks for the resources in `held`. One that the template
    /// in need has not `asked` for is a default of the namespace, which every pod gets.
    pub(crate) fn is_eased_by(&self, held: &BTreeSet<String>, asked: &BTreeSet<String>) -> bool {
        match self {
            Self::Resources(short) => short
                .iter()
                .any(|name| held.contains(name) || !asked.contains(name)),
            Self::Place => true,
        }
    }

    /// From words such as `exceeded quota: q, requested: limits.cpu=1,pods=1, used: ...`.
    pub(super) fn of_quota(refusal: &str) -> Option<Self> {
        let (_, requested) = refusal.split_once(", requested: ")?;
        let amounts = requested.split(", ").next()?.split(',').take(MAX_RESOURCES);
        let names = amounts.filter_map(|amount| amount.split('=').next());
        let short = BTreeSet::from_iter(names.map(|name| {
            let resource = name
                .strip_prefix("requests.")
                .or(name.strip_prefix("limits."));
            resource.unwrap_or(name).to_owned()
        }));
        let counts_pods = short.contains("pods") || short.contains("count/pods");
        Some(if counts_pods {
            Self::Place
        } else {
            Self::Resources(short)
        })
    }

    fn of(verdict: &str, preemption: &str) -> Option<Self> {
        // The scheduler has tried each node without its other pods.
        let is_hopeless = preemption.contains("not helpful")
            && !["No preemption victims", "Insufficient"]
                .iter()
                .any(|sign| preemption.contains(sign));
        let names = verdict.split("Insufficient ").skip(1).take(MAX_RESOURCES);
        let short: BTreeSet<_> = names
            .filter_map(|rest| rest.split(',').next())
            .map(String::from)
            .collect();
        if is_hopeless {
            None
        } else if verdict.contains("Too many pods") || verdict.contains("free ports") {
            Some(Self::Place)
        } else {
            (!short.is_empty()).then_some(Self::Resources(short))
        }
    }
}

impl Trouble {
    /// `requests` lists what the pod asks for.
    pub(crate) fn unschedulable(said: &str, requests: &str) -> Self {
        let (verdict, preemption) = said.split_once("preemption:").unwrap_or((said, ""));
        let verdict = verdict
            .split(". ")
            .next()
            .unwrap_or(verdict)
            .trim_end_matches('.');
        if verdict.to_lowercase().contains("persistentvolume") {
            return Self::of_pod(Reason::VolumeUnbound, "A pod waits for its volume", verdict);
        }
        let what = match excerpt(requests, MAX_REQUESTS_BYTES).as_str() {
            "" => "A pod fits no node".into(),
            requests => format!("A pod that asks for {requests} fits no node"),
        };
        Self {
            shortage: Shortage::of(verdict, preemption),
            ..Self::of_pod(Reason::Unschedulable, &what, verdict)
        }
    }
}
