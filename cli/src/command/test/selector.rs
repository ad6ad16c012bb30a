//! `--test-case-selector`.

use std::str::FromStr;

use kyverno_engine::wildcard_matches;

use super::suite::Suite;

/// Wildcard patterns for what an expected result names.
#[derive(Clone, Debug)]
pub struct Selector {
    policy: String,
    rule: String,
    resource: String,
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selector = Selector {
            policy: "*".into(),
            rule: "*".into(),
            resource: "*".into(),
        };
        for term in text
            .split(',')
            .map(str::trim)
            .filter(|term| !term.is_empty())
        {
            match term
                .split_once('=')
                .map(|(key, pattern)| (key.trim(), pattern.trim().to_owned()))
            {
                Some(("policy", pattern)) => selector.policy = pattern,
                Some(("rule", pattern)) => selector.rule = pattern,
                Some(("resource", pattern)) => selector.resource = pattern,
                _ => {
                    return Err(format!(
                        "`{term}` is not policy=NAME, rule=NAME or resource=NAME"
                    ));
                }
            }
        }
        Ok(selector)
    }
}

impl Selector {
    /// Drops the results that are not selected, and says whether anything is left to run.
    pub fn narrow(&self, suite: &mut Suite) -> bool {
        let had_results = !suite.results.is_empty();
        suite.results.retain_mut(|expected| {
            let names_resources = !expected.resources.is_empty();
            expected
                .resources
                .retain(|name| wildcard_matches(&self.resource, name));
            wildcard_matches(&self.policy, &expected.policy)
                && (expected.rule.is_empty() || wildcard_matches(&self.rule, &expected.rule))
                && names_resources != expected.resources.is_empty()
        });
        !suite.results.is_empty() || !had_results && !suite.checks.is_empty()
    }
}
