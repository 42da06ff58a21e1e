//! Each side is one of the target's own revisions, which another controller runs and scales.

use super::{InPlace, Scaling, Sides};

pub struct Revisions(pub &'static InPlace);

impl Sides for Revisions {
    fn scaling(&self) -> Scaling {
        Scaling::Fixed
    }

    fn in_place(&self) -> Option<&'static InPlace> {
        Some(self.0)
    }
}
