//! Methods that integrate the flow.

use super::Spelling;
use crate::Error;
use crate::spec::Entry;

pub(super) const EULER: Spelling =
    Entry { name: "euler", keys: &[], build: |_| Err(Error::Input("not available".into())) };
pub(super) const RUNGE_KUTTA: Spelling =
    Entry { name: "runge-kutta", keys: &[], build: |_| Err(Error::Input("not available".into())) };
pub(super) const SYMPLECTIC: Spelling =
    Entry { name: "symplectic", keys: &[], build: |_| Err(Error::Input("not available".into())) };
