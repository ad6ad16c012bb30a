//! The outcome of one test: a row of the table that `kyverno test` prints.

use kyverno_engine::Outcome;

/// The reason of a row whose rule gave no result for the resource.
pub const EXCLUDED: &str = "Excluded";

/// Whether a test passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TestStatus {
    #[default]
    Passed,
    /// Passed, although what was expected did not happen. Kyverno allows that, and published
    /// suites rely on it. `--strict` turns it into a failure.
    Lenient,
    Failed,
}

/// One expectation or check, compared with one rule's result on one object.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub policy: String,
    pub rule: String,
    pub resource: String,
    pub status: TestStatus,
    /// A few words on the status, such as `Want pass, got fail`.
    pub reason: String,
    /// The rule's message, with Secret data masked.
    pub message: String,
    /// The diff from the expected object to the actual one, if they were compared and differ.
    pub diff: Option<String>,
}

impl Row {
    /// Returns the row with this status and reason.
    pub fn with(self, status: TestStatus, reason: impl Into<String>) -> Self {
        Row {
            status,
            reason: reason.into(),
            ..self
        }
    }

    /// Whether the rule gave no result, so that nothing was compared.
    pub fn is_excluded(&self) -> bool {
        self.reason == EXCLUDED
    }

    /// The word in the column RESULT.
    pub fn result(&self) -> &'static str {
        match self.status {
            TestStatus::Passed | TestStatus::Lenient => "Pass",
            TestStatus::Failed => "Fail",
        }
    }
}

/// Counts the rows that have this status.
pub fn count(rows: &[Row], status: TestStatus) -> usize {
    rows.iter().filter(|row| row.status == status).count()
}

/// Names an outcome as a manifest's `result` does.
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
