//! The layers of the command line crate: a module imports only from the rows below its own.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// The top-level modules of `cli/src`, from the top row down.
const CLI_ROWS: &[&[&str]] = &[
    &["main"],
    &["args"],
    &["command"],
    &["setup"],
    &["scan", "publish"],
    &["output", "snapshot"],
    &["triage", "lookup", "compare"],
    &["load", "cluster", "registry"],
    &["model"],
    &["base"],
    &["secrets"],
];

/// Returns the first name of each path in `source` that starts at the crate's root.
fn root_names(source: &str) -> Vec<String> {
    let code: Vec<&str> = source
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect();
    let code = code.join("\n");
    let mut names = Vec::new();
    for rest in code.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(group) => names.extend(names_in_group(group)),
            None => names.push(first_name(rest)),
        }
    }
    names
}

/// Returns the first name of each entry of a `use` group, given the text after its opening brace.
fn names_in_group(group: &str) -> Vec<String> {
    let mut names = vec![first_name(group)];
    let mut depth = 0;
    for (offset, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => names.push(first_name(&group[offset + 1..])),
            _ => {}
        }
    }
    names
}

fn first_name(path: &str) -> String {
    path.trim_start()
        .chars()
        .take_while(|letter| letter.is_alphanumeric() || *letter == '_')
        .collect()
}

/// Returns a line for each import in the file `name` that does not run downward.
fn faults_in(rows: &[&[&str]], name: &Path, source: &str) -> Vec<String> {
    let row_of = |module: &str| rows.iter().position(|row| row.contains(&module));
    let module = first_name(&name.to_string_lossy());
    let Some(own_row) = row_of(&module) else {
        return vec![format!(
            "{module} is in no row: add it here and to docs/architecture.md"
        )];
    };
    // Enough steps of `super::` reach the root too.
    let depth = name.iter().count() - usize::from(name.ends_with("mod.rs"));
    let before_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut imported = root_names(source);
    imported.extend(root_names(
        &before_tests.replace(&"super::".repeat(depth), "crate::"),
    ));
    imported.sort();
    imported.dedup();
    imported.retain(|other| *other != module && row_of(other).is_some_and(|row| row <= own_row));
    imported
        .iter()
        .map(|other| format!("{} imports {other}", name.display()))
        .collect()
}

fn faults_below(rows: &[&[&str]], folder: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let mut faults = Vec::new();
    for file in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        if file
            .path()
            .extension()
            .is_some_and(|extension| extension == "rs")
        {
            let source = fs::read_to_string(file.path()).unwrap();
            faults.extend(faults_in(
                rows,
                file.path().strip_prefix(&root).unwrap(),
                &source,
            ));
        }
    }
    faults
}

#[test]
fn imports_run_down_the_layers() {
    assert_eq!(faults_below(CLI_ROWS, "src"), Vec::<String>::new());
}

#[test]
fn an_upward_or_sideways_import_is_found_in_every_form() {
    let check = |name: &str, source: &str| faults_in(CLI_ROWS, Path::new(name), source);
    for source in [
        "use crate::scan::Scan;",
        "use crate::{base::{log, text}, scan};",
        "fn f() { crate::scan::run() }",
        "use super::super::scan::Scan;",
    ] {
        assert_eq!(
            check("load/files.rs", source),
            ["load/files.rs imports scan"],
            "{source}"
        );
    }
    assert_eq!(
        check("load/mod.rs", "use super::cluster;"),
        ["load/mod.rs imports cluster"]
    );
    assert!(
        check(
            "load/files.rs",
            "use crate::{load::Files, model::batch};\n// crate::scan"
        )
        .is_empty()
    );
    assert_eq!(check("extra.rs", "").len(), 1);
}
