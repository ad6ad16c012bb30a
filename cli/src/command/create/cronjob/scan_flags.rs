//! Turns the flags that `create cronjob` shares with `apply` back into arguments.

use std::fmt::Display;

use clap::ValueEnum;

use crate::command::create::scan_role;

/// Returns the flags that were given for the scan. Those of the connection are left out, since they
/// are for `create` itself.
pub fn of(scan: &scan_role::Args) -> Vec<String> {
    let severities = &scan.policy_filter.severity;
    let api = scan
        .publishing
        .publish
        .flatten()
        .and_then(|api| api.to_possible_value());

    let mut flags = Flags(scan.scope.filter.to_flags());
    flags.values("resource", &scan.resource);
    flags.values("policy", &scan.policy_filter.policies);
    flags.values(
        "severity",
        severities.iter().map(|severity| severity.label()),
    );
    flags.values("exception-namespace", &scan.scope.exception_namespace);
    flags.values("compat", scan.policy.compat.chosen());
    flags.values("publish", api.as_ref().map(|api| api.get_name()));
    flags.switch("background", scan.policy.background);
    flags.switch("allow-http", scan.policy.allow_http);
    flags.switch("registry", scan.policy.registry);
    flags.switch(
        "exceptions-within-policies",
        scan.policy.exceptions_within_policies,
    );
    flags.switch("publish", scan.publishing.publish == Some(None));
    flags.switch("publish-passes", scan.publishing.publish_passes);
    flags.0
}

struct Flags(Vec<String>);

impl Flags {
    /// Adds `--name=value` for each value.
    fn values(&mut self, name: &str, values: impl IntoIterator<Item = impl Display>) {
        for value in values {
            self.0.push(format!("--{name}={value}"));
        }
    }

    fn switch(&mut self, name: &str, is_on: bool) {
        if is_on {
            self.0.push(format!("--{name}"));
        }
    }
}
