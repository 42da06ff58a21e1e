//! Tells a tester that is away from a task that has failed.

use crate::messages::Payload;
use crate::outbound::http::Failure;

/// What a hook asks of a tester, which may be Serin's or Flagger's.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Task {
    /// The tester answers at once.
    Background,
    /// The tester answers when the task ends, so a timeout may be the release's doing.
    Blocking,
}

impl Task {
    /// By the metadata, since a URL does not tell who answers it.
    pub fn of(payload: &Payload) -> Option<Self> {
        let has_command = payload.metadata.contains_key("cmd");
        match payload.metadata.get("type").map(String::as_str) {
            Some("load" | "ngrinder") => Some(Self::Background),
            Some("check" | "concord") => Some(Self::Blocking),
            None | Some("cmd") if has_command => Some(Self::Background),
            Some("bash" | "helm" | "helmv3" | "kubectl") if has_command => Some(Self::Blocking),
            _ => None,
        }
    }

    pub fn is_unheard_after(self, failure: Failure) -> bool {
        match failure {
            Failure::Unresolved | Failure::Refused | Failure::CannotConnect | Failure::Closed => {
                true
            }
            Failure::NoAnswer(_) | Failure::Unfinished(_) => self == Self::Background,
            _ => false,
        }
    }

    /// A tester tells of a failed task with other statuses. These are a proxy's.
    pub fn is_unheard_with(self, status: u16) -> bool {
        matches!((status, self), (502 | 503, _) | (504, Self::Background))
    }
}
