//! Writes the CEL exceptions.

use super::{KYVERNO_API, conditions, header};
use crate::convert::ConvertedPolicy;
use crate::convert::expr;
use crate::convert::expr::{Expr, and, equal, text};
use crate::convert::manifest::Yaml;
use crate::convert::policy::{Draft, Source};
use crate::convert::requests::Condition;
use crate::policy::Parsed;

/// One CEL exception for each classic exception and each distinct test that it has here.
pub(super) fn exceptions(
    drafts: &[Draft],
    policies: &[ConvertedPolicy],
    source: &Source<'_>,
) -> Parsed<Vec<String>> {
    let mut documents = Vec::new();
    for (index, written) in source.exceptions.iter().enumerate() {
        let mut groups: Vec<(&Expr, Vec<&ConvertedPolicy>)> = Vec::new();
        for (draft, policy) in drafts.iter().zip(policies) {
            for (_, test) in draft.exceptions.iter().filter(|(own, _)| *own == index) {
                match groups.iter_mut().find(|(known, _)| known.is_like(test)) {
                    Some((_, covered)) => covered.push(policy),
                    None => groups.push((test, vec![policy])),
                }
            }
        }
        let own_name = written.field("metadata").field("name").str()?;
        let namespace = Some(written.field("metadata").field("namespace").str()?)
            .filter(|namespace| !namespace.is_empty());
        let named_policies = written.value().at(&["spec", "exceptions"]).items();
        let is_whole = groups.len() == 1
            && named_policies
                .iter()
                .all(|entry| entry.str_at(&["policyName"]) == source.key);
        for (test, covered) in groups {
            let name = if is_whole {
                own_name.to_owned()
            } else {
                format!("{own_name}-{}", covered[0].name)
            };
            let origin = namespace.map_or_else(
                || own_name.to_owned(),
                |namespace| format!("{namespace}/{own_name}"),
            );
            let references = covered.iter().map(|policy| {
                let mut reference = Yaml::entry("name", policy.name.as_str());
                reference.set("kind", policy.kind.as_str());
                reference
            });
            let mut spec = Yaml::entry("policyRefs", Yaml::List(references.collect()));
            // A CEL exception names a policy without its namespace.
            let at_home = source
                .home
                .iter()
                .map(|home| equal(expr::name("request").field("namespace"), text(home)));
            let test = and(at_home.chain([test.clone()]));
            spec.set_some(
                "matchConditions",
                Some(conditions(&Condition::split("match", test))),
            );
            let mut exception = header(
                KYVERNO_API,
                "PolicyException",
                &name,
                namespace,
                written,
                &origin,
            );
            exception.set("spec", spec);
            documents.push(exception.document());
        }
    }
    Ok(documents)
}
