//! How much a policy's failures matter.

use clap::ValueEnum;
use kyverno_engine::PolicyInfo;

/// The `policies.kyverno.io/severity` annotation, from the least to the most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Severity {
    // The annotation is missing, or is none of the others.
    #[value(skip)]
    Unset,
    Info,
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    /// Reads a policy's severity, whatever its case.
    pub fn of(policy: &PolicyInfo) -> Self {
        let is_named = |severity: &Severity| severity.name().eq_ignore_ascii_case(&policy.severity);
        Severity::value_variants()
            .iter()
            .copied()
            .find(is_named)
            .unwrap_or(Severity::Unset)
    }

    /// The value of `--severity` that selects it.
    pub fn label(self) -> &'static str {
        if self == Severity::Unset {
            "none"
        } else {
            self.name()
        }
    }

    /// The word that reports use for it, which is empty if it is not set.
    pub fn name(self) -> &'static str {
        match self {
            Severity::Unset => "",
            Severity::Info => "info",
            Severity::Low => "low",
            Severity::Medium => "medium",
            Severity::High => "high",
            Severity::Critical => "critical",
        }
    }
}
