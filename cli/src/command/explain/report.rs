//! What `explain` says of one object, with Secrets masked. It is also the form of the JSON.

use serde::Serialize;
use serde_json::Value;

use crate::load::Location;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReport {
    /// The kubeconfig context, if there are several.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// The object as the text output of a scan names it.
    #[serde(skip)]
    pub title: String,
    pub rules: Vec<RuleReport>,
}

#[derive(Serialize)]
pub struct RuleReport {
    pub policy: String,
    /// Empty for a policy whose type has no rules.
    pub rule: String,
    /// The two together.
    #[serde(skip)]
    pub title: String,
    /// A result of a policy report, `unchecked`, `excluded`, `not matched` or `no result`.
    pub result: &'static str,
    pub messages: Vec<String>,
    #[serde(flatten)]
    pub place: Place,
    pub checks: Vec<CheckReport>,
}

#[derive(Serialize)]
pub struct CheckReport {
    pub check: &'static str,
    /// The name of the exception or binding in which it is written, if not in the policy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    pub text: String,
    /// `None` if it could not be evaluated.
    pub holds: Option<bool>,
    pub seen: Vec<SeenValue>,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Serialize)]
pub struct SeenValue {
    pub name: String,
    /// `None` if there is no such field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

/// Where something is written.
#[derive(Serialize)]
pub struct Place {
    /// The path to it in its document.
    pub field: String,
    pub location: Option<Location>,
}
