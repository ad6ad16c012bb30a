//! Converts `kyverno-test.yaml` suites, and runs each on the converted policies.

use std::fs;
use std::path::{Path, PathBuf};

use kyverno_engine::convert::{Conversion, Converter};
use kyverno_engine::{Arena, Compat, Value, yaml};

use super::folder::{Folder, MARK};
use super::paths::Move;
use super::sources::Sources;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::command::test::quiet::{FailedRow, failed_rows, resolve};
use crate::load::Files;
use crate::model::coverage::Gap;

/// The fields of a suite, and of its results, that name files.
const PATH_FIELDS: [&str; 14] = [
    "resources",
    "targetResources",
    "paramResources",
    "clusterResources",
    "context",
    "variables",
    "userinfo",
    "jsonPayload",
    "jsonPayloads",
    "patchedResource",
    "patchedResources",
    "generatedResource",
    "generatedResources",
    "cloneSourceResource",
];

/// A policy that was converted, and the file that it is in.
pub struct Written {
    /// The classic policy's `namespace/name`, or its name alone.
    pub key: String,
    pub file: PathBuf,
}

/// What the conversion of every suite works from.
pub struct Suites<'s> {
    pub files: &'s Files,
    pub compat: Compat,
    pub written: &'s [Written],
    pub new_converter: &'s dyn Fn() -> Converter,
}

/// One of a suite's policies, converted with the suite's own exceptions.
struct Tested {
    key: String,
    conversion: Conversion,
    file: PathBuf,
}

impl Suites<'_> {
    /// Converts the suites in `paths`. One that cannot be converted, or then fails, is a gap.
    pub fn convert(&self, paths: &[String], folder: &mut Folder) -> Result<()> {
        let is_suite = |path: &Path| {
            path.file_name()
                .is_some_and(|name| name == "kyverno-test.yaml")
        };
        let entries = self.files.find_even_if_hidden(paths, &is_suite);
        if entries.is_empty() {
            self.files
                .coverage
                .gap(Gap::new("--tests names no kyverno-test.yaml", ""));
        }
        for entry in entries {
            let mut suites = Vec::new();
            self.files.each_document(&entry, |_, manifest| {
                suites.push(kyverno_engine::Document::new(manifest.value))
            });
            let is_converted =
                |suite: Value<'_>| suite.at(&["metadata", "annotations"]).get(MARK).is_some();
            for suite in suites
                .iter()
                .map(|suite| suite.value())
                .filter(|suite| !suite.is_null() && !is_converted(*suite))
            {
                if let Some(cause) = self.convert_one(suite, &entry.path, folder)? {
                    self.files.coverage.gap(Gap::new(
                        format!("the suite in {} {cause}", self.files.name(&entry.path)),
                        "",
                    ));
                }
            }
        }
        Ok(())
    }

    /// Returns what is wrong with the conversion, if anything is.
    fn convert_one(
        &self,
        suite: Value<'_>,
        path: &Path,
        folder: &mut Folder,
    ) -> Result<Option<String>> {
        let from = path.parent().unwrap_or(Path::new("")).to_owned();
        let tested = match self.tested_policies(suite, &from) {
            Ok(tested) => tested,
            Err(cause) => return Ok(Some(format!("is not converted: {cause}"))),
        };
        let name = suite
            .at(&["metadata", "name"])
            .as_str()
            .unwrap_or(suite.str_at(&["name"]));
        let own_folder = format!("tests/{}", folder.unused_name("tests", name));
        let exceptions: Vec<_> = tested
            .iter()
            .map(|each| each.conversion.exceptions.as_str())
            .filter(|text| !text.is_empty())
            .collect();
        let moved = Move {
            from,
            to: folder.path.join(&own_folder),
        };
        // Paths are made relative to the folder, which has to exist for that.
        fs::create_dir_all(&moved.to).map_err(|source| Error::Write {
            name: moved.to.display().to_string(),
            source,
        })?;

        let arena = Arena::new();
        let mut converted = moved.rebase(&arena, suite, &PATH_FIELDS);
        let policies: Vec<_> = tested
            .iter()
            .map(|each| Value::Str(arena.str(&moved.relative(&each.file))))
            .collect();
        converted = arena.with(converted, &["policies"], arena.list(&policies));
        converted = arena.with(
            converted,
            &["metadata", "annotations", MARK],
            Value::Str(name),
        );
        if !exceptions.is_empty() {
            folder.write(
                &format!("{own_folder}/exceptions.yaml"),
                &exceptions.join("---\n"),
            )?;
            converted = arena.with(
                converted,
                &["exceptions"],
                arena.list(&[Value::Str("exceptions.yaml")]),
            );
        } else if suite.get("exceptions").is_some() {
            converted = arena.with(converted, &["exceptions"], arena.list(&[]));
        }
        let mut results = Vec::new();
        for result in suite.at(&["results"]).items() {
            match retargeted(
                &arena,
                moved.rebase(&arena, *result, &PATH_FIELDS[1..]),
                &tested,
            ) {
                Ok(new) => results.extend(new),
                Err(cause) => return Ok(Some(format!("is not converted: {cause}"))),
            }
        }

        let run = |results: &[Value<'_>]| -> Result<_> {
            let whole = arena.with(converted, &["results"], arena.copy(Value::List(results)));
            let file = folder.write(
                &format!("{own_folder}/kyverno-test.yaml"),
                &yaml::to_string(whole),
            )?;
            Ok((failed_rows(&file, self.compat), file))
        };
        let (mut failed, file) = run(&results)?;
        if let Ok(rows @ [_, ..]) = failed.as_deref() {
            let adjusted: Vec<_> = results
                .iter()
                .map(|result| with_skip_as_pass(&arena, *result, rows))
                .collect();
            failed = run(&adjusted)?.0;
        }
        Ok(match failed.as_deref() {
            Ok([]) => {
                log::notice(&format!("{}: the converted suite passes", file.display()));
                None
            }
            Ok([first, ..]) => Some(format!(
                "fails as converted in {}: {} on {}: {}; values that stood in for lookups need a `context` file",
                file.display(),
                first.policy,
                first.resource,
                first.reason
            )),
            Err(cause) => Some(format!(
                "cannot run as converted in {}: {cause}",
                file.display()
            )),
        })
    }

    fn tested_policies(&self, suite: Value<'_>, folder: &Path) -> Result<Vec<Tested>, String> {
        let mut sources = Sources::default();
        for field in ["policies", "exceptions"] {
            let paths = suite
                .at(&[field])
                .items()
                .iter()
                .filter_map(|path| path.as_str());
            sources.read(
                self.files,
                &paths.map(|path| resolve(folder, path)).collect::<Vec<_>>(),
            );
        }
        if sources.policies.is_empty() {
            return Err("it tests no classic policy".to_owned());
        }
        let mut converter = (self.new_converter)();
        for exception in &sources.exceptions {
            converter.add_exception(exception.value());
        }
        let mut tested = Vec::new();
        for policy in &sources.policies {
            let written = self
                .written
                .iter()
                .find(|written| written.key == policy.key());
            let file = written
                .ok_or_else(|| format!("{} was not converted", policy.title()))?
                .file
                .clone();
            let conversion = converter
                .convert(policy.value())
                .map_err(|error| error.message)?;
            tested.push(Tested {
                key: policy.key(),
                conversion,
                file,
            });
        }
        Ok(tested)
    }
}

/// One expected result for each of the resources of `result`, about the policy that took over its rule.
fn retargeted<'a>(
    arena: &'a Arena,
    result: Value<'a>,
    tested: &'a [Tested],
) -> Result<Vec<Value<'a>>, String> {
    let policy = result.str_at(&["policy"]);
    let rule = result.str_at(&["rule"]);
    let is_named =
        |each: &&Tested| each.key == policy || each.key.rsplit('/').next() == Some(policy);
    let policies = tested
        .iter()
        .filter(is_named)
        .flat_map(|each| &each.conversion.policies);
    let owners: Vec<_> = policies
        .filter(|new| rule.is_empty() || new.rules.iter().any(|own| own == rule))
        .collect();
    let [new] = owners[..] else {
        return Err(format!(
            "no single new policy stands for the rule `{rule}` of {policy}; write this result by hand"
        ));
    };
    let flag = arena.str(&format!("is{}", new.kind.trim_start_matches("Namespaced")));
    let name = policy
        .rsplit_once('/')
        .map_or(new.name.clone(), |(namespace, _)| {
            format!("{namespace}/{}", new.name)
        });
    let kept: Vec<_> = result
        .entries()
        .iter()
        .copied()
        .filter(|(key, _)| *key != "rule")
        .collect();
    let result = arena.with(arena.map(&kept), &["policy"], Value::Str(arena.str(&name)));
    let result = arena.with(result, &[flag], Value::Bool(true));
    let resources = result.at(&["resources"]).items();
    if result.str_at(&["result"]) != "skip" || resources.is_empty() {
        return Ok(vec![result]);
    }
    Ok(resources
        .iter()
        .map(|one| arena.with(result, &["resources"], arena.list(&[*one])))
        .collect())
}

/// Where anchors or preconditions made a classic rule skip, a CEL policy may pass.
fn with_skip_as_pass<'a>(arena: &'a Arena, result: Value<'a>, failed: &[FailedRow]) -> Value<'a> {
    let last_part = |path: &str| path.rsplit('/').next().map(str::to_owned);
    let resource = result
        .at(&["resources"])
        .items()
        .first()
        .and_then(|name| last_part(name.as_str()?));
    let is_own = |row: &FailedRow| {
        last_part(&row.policy) == last_part(result.str_at(&["policy"]))
            && last_part(&row.resource) == resource
    };
    let passes = failed
        .iter()
        .any(|row| is_own(row) && row.reason.starts_with("Want skip, got pass"));
    if passes && result.str_at(&["result"]) == "skip" {
        arena.with(result, &["result"], Value::Str("pass"))
    } else {
        result
    }
}
