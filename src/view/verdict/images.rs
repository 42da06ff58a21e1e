//! What became of the release that has certain images, which may not have been applied yet.

use super::{Awaited, Fate, Verdict};
use crate::api::SideStatus;
use crate::view::stored::StoredCanary;

#[derive(Clone, Debug)]
pub struct AwaitedImages {
    images: Vec<String>,
    /// Earlier rollouts of the same images are earlier releases.
    first_attempt: u32,
    /// What `status.canary` showed at the refresh, if it had yet to follow the target.
    stale: Option<String>,
    /// The latest revision that was seen to have the images.
    awaited: Option<Awaited>,
}

impl AwaitedImages {
    /// `canary` must have the status that answered a refresh.
    pub fn new(images: Vec<String>, canary: &StoredCanary) -> Self {
        let status = &canary.status;
        let read = status.refresh.as_ref().and_then(|it| it.revision.as_ref());
        let shown = status.canary.as_ref().and_then(|it| it.revision.clone());
        Self {
            images,
            first_attempt: status
                .attempt
                .saturating_add(status.rollout.is_none().into()),
            stale: shown.filter(|shown| read.is_some_and(|read| read != shown)),
            awaited: None,
        }
    }

    /// `None` until the target has had the images.
    pub fn revision(&self) -> Option<&str> {
        Some(&self.awaited.as_ref()?.revision)
    }

    /// `None` while the release has its verdict ahead. Give it each status in turn.
    pub fn verdict(&mut self, canary: &StoredCanary) -> Option<Verdict> {
        let status = &canary.status;
        let target = status.canary.as_ref();
        self.stale
            .take_if(|stale| target.and_then(|it| it.revision.as_ref()) != Some(stale));
        let in_target = target.filter(|side| self.stale.is_none() && self.are_among(&side.images));
        let held = in_target.and_then(|side| side.revision.as_deref());
        if let Some(revision) = held.filter(|held| Some(*held) != self.revision()) {
            self.awaited = Some(Awaited::new(revision.into(), canary));
        } else if held.is_none()
            && let Some(found) = self.rollout_of_images(canary)
        {
            self.awaited = Some(found);
        }
        let Some(awaited) = &self.awaited else {
            return self.as_promoted(canary);
        };
        // A change of config that is applied a moment later is part of the same release.
        let goes_on = |it: &Verdict| it.outcome == Fate::Superseded && in_target.is_some();
        awaited.verdict(canary).filter(|verdict| !goes_on(verdict))
    }

    /// The newest since the wait began, for when the target has moved on or its config is missing.
    fn rollout_of_images(&self, canary: &StoredCanary) -> Option<Awaited> {
        let status = &canary.status;
        let running = status
            .rollout
            .iter()
            .map(|it| (status.attempt, &it.revision, &it.images));
        let past = status
            .history
            .iter()
            .map(|it| (it.attempt, &it.revision, &it.images));
        // A release that has failed stands until another begins.
        let holds_them = status.canary.iter().any(|it| self.are_among(&it.images));
        let first = if holds_them && self.stale.is_none() {
            self.first_attempt.min(status.attempt)
        } else {
            self.first_attempt
        };
        let mut recent = running
            .chain(past)
            .filter(|(attempt, ..)| *attempt >= first);
        let (attempt, revision, _) = recent.find(|(.., images)| self.are_among(images))?;
        Some(Awaited::of_attempt(revision.clone(), attempt))
    }

    /// The release is over and another has followed it, but it is still the one that serves.
    fn as_promoted(&self, canary: &StoredCanary) -> Option<Verdict> {
        let promoted = canary.status.promoted_revision()?;
        let runs_them = |side: &&SideStatus| {
            side.revision.as_deref() == Some(promoted) && self.are_among(&side.images)
        };
        canary
            .status
            .primary
            .as_ref()
            .filter(|side| self.stale.is_none() && runs_them(side))?;
        Awaited::new(promoted.into(), canary).promoted(canary)
    }

    fn are_among(&self, images: &[String]) -> bool {
        self.images
            .iter()
            .all(|wanted| images.iter().any(|image| is_named(image, wanted)))
    }

    /// Why there is nothing to follow yet, as sentences.
    pub fn absence(&self, canary: &StoredCanary) -> String {
        let (status, wanted) = (&canary.status, self.images.join(", "));
        let present = match &status.canary {
            Some(side) => format!("It has {}.", side.images.join(", ")),
            None => "It does not exist.".into(),
        };
        let earlier = status
            .history
            .iter()
            .find(|past| self.are_among(&past.images));
        let earlier = earlier.map(|past| {
            let (number, reason, end) = (past.attempt, past.reason, past.end);
            format!(" Rollout {number} had it, and ended with {reason} at {end}.")
        });
        let (title, earlier) = (canary.title(), earlier.unwrap_or_default());
        format!("The target of {title} does not have {wanted}. {present}{earlier}")
    }
}

/// An image that has both a tag and a digest is named by either.
fn is_named(image: &str, wanted: &str) -> bool {
    let Some((tagged, digest)) = image.split_once('@') else {
        return image == wanted;
    };
    let untagged = tagged
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'));
    let by_digest = untagged.map(|(name, _)| format!("{name}@{digest}"));
    image == wanted || by_digest.is_some_and(|it| it == wanted || tagged == wanted)
}

#[cfg(test)]
mod tests {
    use super::is_named;

    #[test]
    fn a_tag_or_a_digest_names_an_image_and_a_part_of_either_does_not() {
        let pinned = "r:5000/shop:2@sha256:ab";
        for wanted in [pinned, "r:5000/shop:2", "r:5000/shop@sha256:ab"] {
            assert!(is_named(pinned, wanted), "{wanted}");
        }
        for wanted in ["r:5000/shop", "shop:2", "r:5000/shop:2@sha256:cd"] {
            assert!(!is_named(pinned, wanted), "{wanted}");
        }
        assert!(!is_named("r:5000/shop@sha256:ab", "r:5000/shop"));
        assert!(!is_named("shop:21", "shop:2"));
    }
}
