//! A StatefulSet, played as two sides that share one number of pods. `nodes` is that number.

use super::{Cluster, Deployment, Release, Role};

impl Cluster {
    pub(super) fn divides_ordinals(&self) -> bool {
        self.target
            .as_ref()
            .is_some_and(|target| target.kind.sides().divides_ordinals())
    }

    /// The target, and the primary once there is one.
    fn ordinal_sides(&mut self) -> Option<(&mut Deployment, &mut Deployment)> {
        self.divides_ordinals().then_some(())?;
        self.target.as_mut().zip(self.primary.as_mut())
    }

    pub(super) fn move_partition(&mut self, canary: u32) {
        let Some((target, primary)) = self.ordinal_sides() else {
            return;
        };
        let kept = u32::from(primary.ready_pods().next().is_some());
        if primary.release == target.release {
            return target.scale(0);
        }
        target.scale(canary.min(target.nodes - kept));
        primary.scale(target.nodes - target.replicas);
    }

    /// The first primary is the pods that are there. A later one is the template, or what ran before.
    pub(super) fn name_primary(&mut self, release: Release) {
        if let (Some(target), None) = (&mut self.target, &self.primary) {
            if release == target.release {
                self.primary = Some(target.clone().in_role(Role::Primary));
                target.empty();
            }
            return;
        }
        let former = self.former_primary;
        let Some((target, primary)) = self.ordinal_sides() else {
            return;
        };
        let before = primary.release;
        if release == target.release {
            primary.scale(target.nodes);
        } else if Some(release) == former {
            primary.scale(target.nodes - target.replicas);
        } else {
            return;
        }
        primary.run(release);
        self.former_primary =
            Some(before).filter(|before| Some(release) != former && *before != release);
    }

    /// A promotion cannot finish once its template is gone.
    pub(super) fn cut_promotion_short(&mut self) {
        let former = self.former_primary;
        if let Some(((target, primary), former)) = self.ordinal_sides().zip(former) {
            if primary.release == target.release {
                return;
            }
            primary.run(former);
            target.empty();
            self.former_primary = None;
        }
    }

    /// Once all pods run the template, none of them is a canary. Whether anything changed.
    pub(super) fn settle_ordinals(&mut self) -> bool {
        let has_former = self.former_primary.is_some();
        let Some((target, primary)) = self.ordinal_sides() else {
            return false;
        };
        let is_whole = primary.side().readiness(100).is_ok();
        if primary.release != target.release || has_former && !is_whole {
            return false;
        }
        let changed = target.replicas > 0 || primary.replicas != target.nodes;
        if changed {
            target.empty();
            primary.scale(target.nodes);
        }
        self.former_primary = None;
        changed
    }
}
