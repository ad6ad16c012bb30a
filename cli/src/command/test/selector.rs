//! `--test-case-selector`, which chooses the expected results to run.

use std::str::FromStr;

use kyverno_engine::wildcard_matches;

use super::suite::{Expected, Suite};

/// Wildcard patterns for the policy, rule and resources that an expected result names.
#[derive(Clone, Debug)]
pub struct Selector {
    policy: String,
    rule: String,
    resource: String,
}

/// A term of a selector that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not policy=NAME, rule=NAME or resource=NAME")]
pub struct SelectorError(String);

/// How much of a suite a selector leaves to run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Selection {
    Nothing,
    Part,
    Everything,
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut selector = Selector {
            policy: "*".into(),
            rule: "*".into(),
            resource: "*".into(),
        };
        let terms = text.split(',').map(str::trim);
        for term in terms.filter(|term| !term.is_empty()) {
            let Some((key, pattern)) = term.split_once('=') else {
                return Err(SelectorError(term.into()));
            };
            let field = match key.trim() {
                "policy" => &mut selector.policy,
                "rule" => &mut selector.rule,
                "resource" => &mut selector.resource,
                _ => return Err(SelectorError(term.into())),
            };
            *field = pattern.trim().to_owned();
        }
        Ok(selector)
    }
}

impl Selector {
    /// Drops the results and resource names that are not selected, and says how much is left.
    pub fn narrow(&self, suite: &mut Suite) -> Selection {
        let size_before = size(suite);
        suite.results.retain(|expected| self.selects(expected));
        for expected in &mut suite.results {
            expected
                .resources
                .retain(|name| self.selects_resource(name));
        }
        match size(suite) {
            size if size == size_before => Selection::Everything,
            0 => Selection::Nothing,
            _ => Selection::Part,
        }
    }

    /// Whether a result is selected. One that names no rule or no resource fits any pattern there.
    fn selects(&self, expected: &Expected) -> bool {
        let names = &expected.resources;
        wildcard_matches(&self.policy, &expected.policy)
            && (expected.rule.is_empty() || wildcard_matches(&self.rule, &expected.rule))
            && (names.is_empty() || names.iter().any(|name| self.selects_resource(name)))
    }

    fn selects_resource(&self, name: &str) -> bool {
        wildcard_matches(&self.resource, name)
    }
}

/// Counts a suite's results and the resources that they name.
fn size(suite: &Suite) -> usize {
    let results = suite.results.iter();
    results.map(|expected| 1 + expected.resources.len()).sum()
}
