//! Holds the fields and the variables that a rule names against those that exist.

use std::collections::BTreeSet;

use super::matching::is_wildcard;
use super::report::{Report, did_you_mean};
use super::rule::{KindEntry, Rule};
use super::{Code, Linter, code};
use crate::go::wildcard;
use crate::reads::{FieldAccess, NameKind, show_path};
use crate::schema::{Schema, Shape, built_in_version};
use crate::{Family, ReadStep, Target, jmespath};

/// The schemas of the objects that a rule can match.
struct Matched<'s> {
    schemas: Vec<Schema<'s>>,
    /// The kinds, for messages.
    names: BTreeSet<String>,
}

/// A field in which an access looks for its key, in one of the matched kinds.
struct Owner<'s, 'p> {
    path: &'p [ReadStep],
    schema: Schema<'s>,
}

/// Checks a rule's accesses and variables. If it `is_extended`, autogen also runs it on controllers.
pub(super) fn check(rule: &Rule<'_>, is_extended: bool, linter: &Linter, report: &Report<'_>) {
    // An exception's conditions also see the variables of the rule that it excuses.
    if !rule.is_exception {
        check_names(rule, report);
    }
    if rule.node.value().str_at(&["evaluation", "mode"]) != "Kubernetes"
        && rule.node.field("evaluation").optional("mode").is_some()
    {
        return;
    }
    check_schemas_are_known(rule, linter, report);
    let matched = Matched::of(&rule.targets, linter);
    let controllers = ["apps/v1 Deployment", "batch/v1 CronJob"].map(|name| {
        let (api_version, kind) = name.split_once(' ')?;
        linter.schemas.of(api_version, kind)
    });
    let mut unguarded = BTreeSet::new();
    for access in rule
        .recorder
        .accesses
        .iter()
        .filter(|it| !it.may_be_elsewhere)
    {
        let owners = owners_of(access, &matched.schemas);
        if access.may_be_item && owners.iter().any(|it| it.schema.shape() != Shape::Object) {
            continue;
        }
        let fields: Vec<_> = owners
            .iter()
            .filter_map(|it| it.schema.field(&access.key))
            .collect();
        let Some(first) = owners.first() else {
            // An earlier key of the same path is the unknown one.
            continue;
        };
        if fields.is_empty() {
            // Autogen leaves a spelling such as `object.?spec` to read the controller itself.
            let text = report.text_at(&access.written_at);
            let reads_controller = is_extended && rule.is_cel() && !text.contains("bject.spec");
            let schemas: Vec<_> = controllers.into_iter().flatten().collect();
            let has_key = |owner: &Owner<'_, '_>| owner.schema.field(&access.key).is_some();
            if !(reads_controller && owners_of(access, &schemas).iter().any(has_key)) {
                report_unknown_field(access, &owners, &matched, report);
            }
        } else if access.is_unguarded && is_optional(access, &owners) {
            if unguarded.insert((first.path, &access.key)) {
                report_unguarded(rule, access, first, linter, report);
            }
        } else if !access.is_in_text && fields.iter().all(|it| it.shape() == Shape::Integer) {
            check_wildcard_on_number(access, report);
        }
    }
}

impl<'s> Matched<'s> {
    fn of(targets: &[Target], linter: &'s Linter) -> Self {
        let mut matched = Matched {
            schemas: Vec::new(),
            names: BTreeSet::new(),
        };
        let mut names_without_schema = BTreeSet::new();
        for target in targets {
            let name = [&target.kind, &target.plural];
            let found = linter.schemas_of(target);
            if found.is_empty() {
                names_without_schema.insert(name);
            }
            for (kind, schema) in found {
                matched.names.insert(kind);
                matched.schemas.push(schema);
            }
        }
        // A resource rule names each plural in each of its groups, and most pairs do not exist.
        let is_known = |name: &[&String; 2]| {
            let mut namesakes = targets.iter().filter(|it| [&it.kind, &it.plural] == *name);
            namesakes.any(|it| !linter.schemas_of(it).is_empty())
        };
        if !names_without_schema.iter().all(is_known) {
            matched.schemas.push(Schema::ANY_RESOURCE);
            matched.names = BTreeSet::from(["an object".to_owned()]);
        }
        matched
    }
}

impl Linter {
    /// The kind and the schema of each type that a target means. There are none for a wildcard, or
    /// if the schema of any of the types is unknown.
    fn schemas_of(&self, target: &Target) -> Vec<(String, Schema<'_>)> {
        if is_wildcard(target) || wildcard::contains(&target.subresource) {
            return Vec::new();
        }
        let schemas = self.types_of(target).into_iter().map(|known| {
            Some(match target.subresource.as_str() {
                "" => (
                    known.kind.clone(),
                    self.schemas.of(&known.api_version(), &known.kind)?,
                ),
                name => (
                    format!("{}/{name}", known.kind),
                    self.schemas.of_subresource(known, name)?,
                ),
            })
        });
        schemas.collect::<Option<_>>().unwrap_or_default()
    }
}

/// Says which kinds have no schema, if the rule reads more of them than every object has.
fn check_schemas_are_known(rule: &Rule<'_>, linter: &Linter, report: &Report<'_>) {
    let is_beyond_metadata = |access: &FieldAccess| {
        access.owners.iter().any(Vec::is_empty)
            && !matches!(access.key.as_str(), "apiVersion" | "kind" | "metadata")
    };
    if !rule.recorder.accesses.iter().any(is_beyond_metadata) {
        return;
    }
    let lacks_schema = |entry: &&KindEntry<'_>| {
        let is_named = |it: &Target| !is_wildcard(it) && !wildcard::contains(&it.subresource);
        entry.targets.iter().any(is_named)
            && entry
                .targets
                .iter()
                .all(|it| linter.schemas_of(it).is_empty())
            && !linter.is_mistaken(entry)
    };
    for entry in rule.entries.iter().filter(lacks_schema) {
        let message = format!(
            "the fields of `{}` were not checked: it is no type of Kubernetes {}, and its schema is unknown",
            entry.node.text(),
            built_in_version()
        );
        let remedy = "name its CRD with --crd-paths, or use --cluster";
        report.add(code::NO_SCHEMA, &entry.node, message, remedy);
    }
}

fn owners_of<'s, 'p>(access: &'p FieldAccess, schemas: &[Schema<'s>]) -> Vec<Owner<'s, 'p>> {
    let mut owners = Vec::new();
    for path in &access.owners {
        let found = schemas.iter().filter_map(|schema| schema.at(path));
        owners.extend(found.map(|schema| Owner { path, schema }));
    }
    owners
}

/// Whether the key of an access may be absent wherever the schema knows of it.
fn is_optional(access: &FieldAccess, owners: &[Owner<'_, '_>]) -> bool {
    let mut having = owners
        .iter()
        .filter(|it| it.schema.field(&access.key).is_some());
    having.all(|it| it.schema.shape() != Shape::Any && !it.schema.always_has(&access.key))
}

fn report_access(
    code: Code,
    access: &FieldAccess,
    message: String,
    remedy: String,
    report: &Report<'_>,
) {
    let word = access.is_in_text.then_some(access.key.as_str());
    report.add_at_word(code, &access.written_at, word, message, remedy);
}

fn report_unknown_field(
    access: &FieldAccess,
    owners: &[Owner<'_, '_>],
    matched: &Matched<'_>,
    report: &Report<'_>,
) {
    let key = &access.key;
    let Some(Owner { path, schema }) = owners.iter().max_by_key(|it| it.path.len()) else {
        return;
    };
    let kinds = Vec::from_iter(matched.names.iter().map(String::as_str)).join(", ");
    let owner = match show_path(path).as_str() {
        "" => kinds,
        path => format!("`{path}` of {kinds}"),
    };
    let names = owners.iter().flat_map(|it| it.schema.field_names());
    let (message, remedy) = match schema.shape() {
        Shape::Object => (
            format!("{owner} has no field `{key}`"),
            did_you_mean(key, names)
                .or_else(|| where_else(key, path, &matched.schemas))
                .unwrap_or_else(|| "`kubectl explain` lists the fields".to_owned()),
        ),
        Shape::List => (
            format!("{owner} is a list, and has no field `{key}`"),
            "look for it in the list's items".to_owned(),
        ),
        _ => (
            format!("{owner} is a single value, and has no field `{key}`"),
            "use the value itself".to_owned(),
        ),
    };
    report_access(code::UNKNOWN_FIELD, access, message, remedy, report);
}

/// Looks for a field that was named at the wrong level: under `path`, or else anywhere.
fn where_else(key: &str, path: &[ReadStep], schemas: &[Schema<'_>]) -> Option<String> {
    /// How many levels are searched. A Deployment's containers are four down.
    const DEPTH: usize = 5;
    for start in [path, &[]] {
        let starts = schemas.iter().filter_map(|schema| schema.at(start));
        let mut level: Vec<_> = starts.map(|schema| (start.to_vec(), schema)).collect();
        for _ in 0..DEPTH {
            let mut next = Vec::new();
            for (path, schema) in level {
                for name in schema.field_names().filter(|name| *name != "status") {
                    let mut path = [&path[..], &[ReadStep::Key(name.into())]].concat();
                    if name == key {
                        return Some(format!("did you mean `{}`?", show_path(&path)));
                    }
                    let field = schema.field(name)?;
                    path.extend(field.item().map(|_| ReadStep::AnyItem));
                    next.push((path, field.item().unwrap_or(field)));
                }
            }
            level = next;
        }
    }
    None
}

/// Reports an access that fails if its optional field is absent, where that is worth a warning.
fn report_unguarded(
    rule: &Rule<'_>,
    access: &FieldAccess,
    owner: &Owner<'_, '_>,
    linter: &Linter,
    report: &Report<'_>,
) {
    let key = &access.key;
    let field = show_path(&[owner.path, &[ReadStep::Key(key.clone())]].concat());
    let at = &access.written_at;
    if rule.is_cel() {
        let message = format!("`{field}` may be absent, and then the expression fails");
        let remedy = match owner.schema.shape() {
            Shape::Map => {
                format!("test for it with `'{key}' in …`, or write `[?'{key}']` and `.orValue(…)`")
            }
            _ => format!("test for it with `has(…)`, or write `.?{key}` and `.orValue(…)`"),
        };
        return report_access(code::UNGUARDED_FIELD, access, message, remedy, report);
    }
    // Outside a loop such an error is the rule's result, and so is seen.
    let is_in_loop = at.has_key("validate") && at.has_key("foreach") && !at.has_key("list");
    let is_hidden =
        at.has_key("preconditions") || !linter.compat.foreach_reports_errors_of_every_element();
    if rule.family == Family::Classic && is_in_loop && is_hidden {
        let message =
            format!("`{field}` may be absent, and then the loop can pass over the element");
        let remedy = "give it a default with `||`".to_owned();
        report_access(code::HIDDEN_ERROR, access, message, remedy, report);
    }
}

/// Reports a pattern such as `80*` on a number, which Kyverno compares as the text `8.08E+03`.
fn check_wildcard_on_number(access: &FieldAccess, report: &Report<'_>) {
    let pattern = report.text_at(&access.written_at);
    let has_digit = |it: &str| it.contains(|character: char| character.is_ascii_digit());
    let mut tests = pattern.split(['|', '&']);
    if !pattern.contains("{{") && tests.any(|it| wildcard::contains(it) && has_digit(it)) {
        let message = "a wildcard does not match the digits of a number".to_owned();
        let remedy = "use a range, such as `8000-8099`".to_owned();
        report_access(code::ODDITY, access, message, remedy, report);
    }
}

/// Whether a name is under `request` and resembles none of its fields, as `request.mode`.
/// Kyverno accepts any such name, so policies use them for what a values file sets.
fn is_invented_request_field(name: &str) -> bool {
    let known_fields = jmespath::reads::REQUEST_VARIABLES
        .into_iter()
        .filter_map(|it| it.strip_prefix("request."));
    name.strip_prefix("request.")
        .is_some_and(|field| crate::nearest_name(field, known_fields).is_none())
}

/// Reports the variables and the functions that nothing defines.
fn check_names(rule: &Rule<'_>, report: &Report<'_>) {
    let fields = rule.node.descendants();
    let entries = fields
        .iter()
        .filter(|it| it.key() == "context")
        .flat_map(|it| it.list());
    let mut variables: Vec<&str> = entries.map(|it| it.value().str_at(&["name"])).collect();
    variables.extend(["request", "images", "element", "serviceAccountName"]);
    variables.extend(jmespath::reads::REQUEST_VARIABLES);
    for undefined in &rule.recorder.undefined_names {
        let name = undefined.name.as_str();
        if is_invented_request_field(name) {
            report.add_at_word(
                code::NULL_VARIABLE,
                &undefined.written_at,
                Some(name),
                format!("`{name}` has no value unless a values file gives one"),
                "for a cluster, define a variable under `context`".to_owned(),
            );
            continue;
        }
        let (code, message) = match undefined.kind {
            NameKind::Function => (
                code::INVALID_EXPRESSION,
                format!("there is no function `{name}`"),
            ),
            NameKind::RequiredVariable => (
                code::UNKNOWN_VARIABLE,
                format!("`{name}` is not defined here"),
            ),
            NameKind::Variable if name.is_empty() => (
                code::NULL_VARIABLE,
                "in JMESPath `\"\"` is a name, and so is null".to_owned(),
            ),
            NameKind::Variable => (
                code::NULL_VARIABLE,
                format!("`{name}` is not defined here, and so is null"),
            ),
        };
        let remedy = match (undefined.kind, name) {
            (NameKind::Function, _) => did_you_mean(name, jmespath::function_names())
                .unwrap_or_else(|| "`kyverno jp function` lists Kyverno's own".to_owned()),
            (_, "") => "write an empty text as `''`".to_owned(),
            (_, "true" | "false" | "null") => "put a literal in backticks".to_owned(),
            (_, "element" | "elementIndex") => "use it only inside a `foreach`".to_owned(),
            _ if variables.contains(&name) => "define it before this point".to_owned(),
            _ => did_you_mean(name, variables.iter().copied()).unwrap_or_else(|| {
                "define it under `context`; if it is text, put it in single quotes".to_owned()
            }),
        };
        report.add_at_word(code, &undefined.written_at, Some(name), message, remedy);
    }
}
