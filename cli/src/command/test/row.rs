//! The outcome of one test.

use kyverno_engine::Outcome;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TestStatus {
    #[default]
    Passed,
    /// What was expected did not happen, but Kyverno lets the test pass, and published suites rely on it.
    Lenient,
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct Row {
    pub policy: String,
    pub rule: String,
    pub resource: String,
    pub standing: TestStatus,
    pub reason: String,
    pub message: String,
    /// From the expected object to the actual one, or empty.
    pub diff: String,
}

impl Row {
    pub fn with(self, standing: TestStatus, reason: impl Into<String>) -> Self {
        Row {
            standing,
            reason: reason.into(),
            ..self
        }
    }

    /// What a table shows of it, with the message last.
    pub fn cells(&self) -> [&str; 6] {
        [
            &self.policy,
            &self.rule,
            &self.resource,
            self.result(),
            &self.reason,
            &self.message,
        ]
    }

    pub fn result(&self) -> &'static str {
        if self.standing == TestStatus::Failed {
            "Fail"
        } else {
            "Pass"
        }
    }
}

pub fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Pass => "pass",
        Outcome::Fail => "fail",
        Outcome::Warn => "warn",
        Outcome::Error => "error",
        Outcome::Skip => "skip",
        Outcome::Unchecked => "unchecked",
    }
}
