//! `kyverno create test`.

use serde::Serialize;
use serde_json::{Value, json};

const FORM: &str = "POLICY,RULE,RESOURCE,NAMESPACE,KIND[,PATCHED]";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The test's name
    #[arg(short, long, default_value = "test-name")]
    name: String,

    /// Policy files
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    policy: Vec<String>,

    /// Resource files
    #[arg(short, long, value_name = "FILE", value_delimiter = ',')]
    resource: Vec<String>,

    /// A values file
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Option<String>,

    /// A result that is expected to pass
    #[arg(long, value_name = FORM, value_parser = |text: &str| expected(text, "pass"))]
    pass: Vec<Expected>,

    /// A result that is expected to fail
    #[arg(long, value_name = FORM, value_parser = |text: &str| expected(text, "fail"))]
    fail: Vec<Expected>,

    /// A result that is expected to be skipped
    #[arg(long, value_name = FORM, value_parser = |text: &str| expected(text, "skip"))]
    skip: Vec<Expected>,
}

/// An item of the test's `results`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Expected {
    policy: String,
    rule: String,
    resources: [String; 1],
    kind: String,
    patched_resources: Option<String>,
    result: &'static str,
}

impl Args {
    pub fn document(&self) -> Value {
        json!({
            "apiVersion": super::CLI_API_VERSION,
            "kind": "Test",
            "metadata": { "name": self.name },
            "policies": self.policy,
            "resources": self.resource,
            "variables": self.values,
            "results": self.pass.iter().chain(&self.fail).chain(&self.skip).collect::<Vec<_>>(),
        })
    }
}

/// Parses the value of `--pass`, `--fail` or `--skip`.
fn expected(text: &str, result: &'static str) -> Result<Expected, String> {
    match text.split(',').collect::<Vec<_>>()[..] {
        [policy, rule, name, namespace, kind, ref patched @ ..] if patched.len() < 2 => {
            Ok(Expected {
                policy: policy.into(),
                rule: rule.into(),
                resources: [if namespace.is_empty() {
                    name.into()
                } else {
                    format!("{namespace}/{name}")
                }],
                kind: kind.into(),
                patched_resources: patched.first().map(|file| (*file).into()),
                result,
            })
        }
        _ => Err(format!("write it as {FORM}")),
    }
}
