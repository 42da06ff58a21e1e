//! The target is the apex Service, and each side is a copy of it. The pods behind them are the user's.

use super::{Scaling, Sides};

pub struct CopiedService;

impl Sides for CopiedService {
    fn scaling(&self) -> Scaling {
        Scaling::Fixed
    }
}
