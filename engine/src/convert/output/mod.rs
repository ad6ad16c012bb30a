//! Names the drafts, and writes them as manifests.

mod calls;
mod exceptions;
mod names;

use self::exceptions::exceptions;
use self::names::{kind_of, name_of};
use crate::PolicyError;
use crate::convert::expr::{Expr, call, name};
use crate::convert::manifest::{Yaml, comment};
use crate::convert::naming::name_repeats;
use crate::convert::policy::{Draft, Family, Source, used_variables};
use crate::convert::requests::Condition;
use crate::convert::{Conversion, ConvertedPolicy, Dialect};
use crate::policy::{Node, Parsed};

const KYVERNO_API: &str = "policies.kyverno.io/v1";
const KUBERNETES_API: &str = "admissionregistration.k8s.io/v1";
const CONVERTED_FROM: &str = "kyverno-rs/converted-from";
/// Annotations that describe the classic object, and would mislead on the new one.
const DROPPED_ANNOTATIONS: [&str; 2] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "pod-policies.kyverno.io/autogen-controllers",
];

pub(super) fn write(
    drafts: Vec<Draft>,
    source: &Source<'_>,
    mut notices: Vec<PolicyError>,
) -> Parsed<Conversion> {
    let mut documents = Vec::new();
    let mut policies: Vec<ConvertedPolicy> = Vec::new();
    for draft in &drafts {
        let name = name_of(draft, &drafts, &policies, source);
        let kind = kind_of(draft.family, source);
        let mut own_notices = Vec::new();
        for notice in &draft.notices {
            if !own_notices.contains(&&notice.message) {
                own_notices.push(&notice.message);
            }
            if notices.iter().all(|known| known.message != notice.message) {
                notices.push(notice.clone());
            }
        }
        let comments: String = own_notices
            .iter()
            .map(|notice| comment(&format!("Note: {notice}.")))
            .collect();
        documents.extend(
            manifests(draft.clone(), &kind, &name, source)?
                .iter()
                .enumerate()
                .map(|(at, manifest)| {
                    if at == 0 {
                        comments.clone() + &manifest.document()
                    } else {
                        manifest.document()
                    }
                }),
        );
        policies.push(ConvertedPolicy {
            kind,
            name,
            rules: draft.rules.clone(),
        });
    }
    let exceptions = exceptions(&drafts, &policies, source)?;
    Ok(Conversion {
        manifests: documents.join("---\n"),
        exceptions: exceptions.join("---\n"),
        policies,
        notices,
    })
}

/// The start of a manifest, with the labels and annotations of the classic `document`.
fn header(
    api_version: &str,
    kind: &str,
    name: &str,
    namespace: Option<&str>,
    document: &Node<'_>,
    origin: &str,
) -> Yaml {
    let written = document.value().at(&["metadata"]);
    let mut metadata = Yaml::entry("name", name);
    metadata.set_some("namespace", namespace.map(Yaml::from));
    metadata.set_some(
        "labels",
        written
            .get("labels")
            .filter(|labels| !labels.is_null())
            .map(Yaml::from),
    );
    let mut annotations = Yaml::map();
    for (key, value) in written.at(&["annotations"]).entries() {
        if !DROPPED_ANNOTATIONS.contains(key) && !value.is_null() {
            annotations.set(
                key,
                &*value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned),
            );
        }
    }
    annotations.set(CONVERTED_FROM, origin);
    metadata.set("annotations", annotations);
    let mut manifest = Yaml::entry("apiVersion", api_version);
    manifest.set("kind", kind);
    manifest.set("metadata", metadata);
    manifest
}

fn conditions(conditions: &[Condition]) -> Yaml {
    let written = conditions
        .iter()
        .map(|condition| named_expression(&condition.name, condition.test.clone()));
    Yaml::List(written.collect())
}

fn named_expression(name: &str, expression: Expr) -> Yaml {
    let mut fields = Yaml::entry("name", name);
    fields.set("expression", expression);
    fields
}

/// Simplifies a draft's expressions, names what they repeat, and drops unused variables.
fn polish(draft: &mut Draft, dialect: Dialect) {
    let mut body = Yaml::List(std::mem::take(&mut draft.body));
    let mut code = body.code_mut();
    for expr in code.iter_mut().map(|expr| &mut **expr).chain(
        draft
            .variables
            .iter_mut()
            .map(|variable| &mut variable.value),
    ) {
        *expr = expr.simplified();
    }
    name_repeats(&mut code, &mut draft.variables);
    let tests = draft
        .conditions
        .iter()
        .map(|condition| condition.test.to_string());
    let others = draft
        .settings
        .code_mut()
        .into_iter()
        .chain(body.code_mut())
        .map(|expr| expr.to_string());
    draft.variables = used_variables(
        &draft.variables,
        &tests.chain(others).collect::<Vec<_>>().join(" "),
    );
    if dialect == Dialect::Kubernetes {
        // Kubernetes checks types against each kind's schema, and the expressions are for any of them.
        for expr in body.code_mut().into_iter().chain(
            draft
                .variables
                .iter_mut()
                .map(|variable| &mut variable.value),
        ) {
            for root in ["object", "oldObject"].map(name) {
                *expr = expr.replace(&root, &call("dyn", [root.clone()]));
            }
        }
    }
    if let Yaml::List(entries) = body {
        draft.body = entries;
    }
}

/// The policy, and for Kubernetes its binding.
fn manifests(mut draft: Draft, kind: &str, name: &str, source: &Source<'_>) -> Parsed<Vec<Yaml>> {
    let dialect = source.converter.dialect;
    polish(&mut draft, dialect);
    calls::check(&mut draft, source)?;
    let mut spec = Yaml::map();
    if dialect == Dialect::Kyverno {
        spec.extend(&draft.settings);
        spec.extend(&admission_settings(&draft, &source.spec)?);
    }
    if draft.family.judges_requests() {
        let in_webhook = source
            .spec
            .field("webhookConfiguration")
            .optional("failurePolicy");
        spec.set_some(
            "failurePolicy",
            in_webhook
                .or(source.spec.optional("failurePolicy"))
                .map(|field| field.value().into()),
        );
    }
    for written in source
        .spec
        .field("webhookConfiguration")
        .field("matchConditions")
        .items()?
    {
        let test = Expr::Verbatim(written.field("expression").str()?.trim().to_owned());
        draft.conditions.push(Condition {
            name: written.field("name").str()?.to_owned(),
            test,
        });
    }
    spec.set("matchConstraints", draft.constraints);
    let conditions_key = if draft.family == Family::Deleting {
        "conditions"
    } else {
        "matchConditions"
    };
    spec.set_some(conditions_key, Some(conditions(&draft.conditions)));
    let variables = draft
        .variables
        .into_iter()
        .map(|variable| named_expression(&variable.name, variable.value));
    spec.set_some("variables", Some(Yaml::List(variables.collect())));
    let body_key = match draft.family {
        Family::Validating | Family::ImageValidating => "validations",
        Family::Mutating => "mutations",
        Family::Generating | Family::Deleting => "generate",
    };
    spec.set_some(body_key, Some(Yaml::List(draft.body)));
    if dialect == Dialect::Kyverno {
        let mut policy = header(
            KYVERNO_API,
            kind,
            name,
            source.home.as_deref(),
            &source.document,
            &source.key,
        );
        policy.set("spec", spec);
        return Ok(vec![policy]);
    }
    let mut policy = header(
        KUBERNETES_API,
        kind,
        name,
        None,
        &source.document,
        &source.key,
    );
    policy.set("spec", spec);
    Ok(vec![policy, binding(name, &draft.settings, source)])
}

/// The fields of `spec` that say when and how Kyverno runs a policy.
fn admission_settings(draft: &Draft, classic: &Node<'_>) -> Parsed<Yaml> {
    let mut settings = Yaml::map();
    let mut switches = draft.switches.clone();
    for (switch, is_known) in [
        ("admission", draft.family != Family::Deleting),
        (
            "background",
            matches!(draft.family, Family::Validating | Family::ImageValidating),
        ),
    ] {
        if is_known && classic.field(switch).bool()? == Some(false) {
            switches.set(switch, Yaml::entry("enabled", false));
        }
    }
    settings.set_some("evaluation", Some(switches));
    let timeout = classic
        .field("webhookConfiguration")
        .optional("timeoutSeconds")
        .or(classic.optional("webhookTimeoutSeconds"));
    settings.set_some(
        "webhookConfiguration",
        timeout.map(|seconds| Yaml::entry("timeoutSeconds", seconds.value())),
    );
    if draft.is_for_pods_alone && draft.family.judges_requests() {
        settings.set(
            "autogen",
            Yaml::entry(
                "podControllers",
                Yaml::entry("controllers", Yaml::List(Vec::new())),
            ),
        );
    }
    Ok(settings)
}

fn binding(name: &str, actions: &Yaml, source: &Source<'_>) -> Yaml {
    let mut spec = Yaml::entry("policyName", name);
    spec.extend(actions);
    if let Some(home) = &source.home {
        let labels = Yaml::entry(
            "matchLabels",
            Yaml::entry("kubernetes.io/metadata.name", home.as_str()),
        );
        let mut rule = Yaml::map();
        for key in ["apiGroups", "apiVersions", "operations"] {
            rule.set(key, Yaml::words(["*"]));
        }
        rule.set("resources", Yaml::words(["*/*"]));
        rule.set("scope", "Namespaced");
        let mut resources = Yaml::entry("namespaceSelector", labels);
        resources.set("resourceRules", Yaml::List(vec![rule]));
        spec.set("matchResources", resources);
    }
    let mut binding = Yaml::entry("apiVersion", KUBERNETES_API);
    binding.set("kind", "ValidatingAdmissionPolicyBinding");
    binding.set("metadata", Yaml::entry("name", name));
    binding.set("spec", spec);
    binding
}
