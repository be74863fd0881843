//! Several methods on one problem.

use super::Run;

pub fn text(_runs: &[Run]) -> String {
    String::new()
}

pub fn json(_runs: &[Run]) -> serde_json::Value {
    serde_json::Value::Null
}
