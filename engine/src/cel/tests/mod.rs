mod compiling;
mod hosted;
mod properties;

use std::cell::RefCell;

use super::*;
use crate::{Arena, LookupError, Query, Value};

const OBJECT: &str =
    r#"{"metadata": {"name": "it"}, "data": {"word": "abc", "one": "1", "empty": ""}}"#;
const REQUEST: &str = r#"{"userInfo": {"username": "me"}, "resource": {"group": "", "resource": "pods"}, "name": "it"}"#;

/// Answers every query with the same JSON, except those that say `missing` or `unknown`.
struct Recorder<'a> {
    arena: &'a Arena,
    namespace: Option<&'a str>,
    calls: RefCell<Vec<String>>,
}

impl<'a> Host<'a> for Recorder<'a> {
    fn global(&self, global: Global) -> Result<Value<'a>, Error<'a>> {
        Ok(Value::from_json(
            self.arena,
            if global == Global::Authorizer {
                REQUEST
            } else {
                OBJECT
            },
        )
        .unwrap())
    }

    fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError> {
        let call = format!("{query:?}").replace(['"', '\\'], "");
        self.calls.borrow_mut().push(call.clone());
        if call.contains("missing") {
            return Err(LookupError::NotFound("not found".into()));
        }
        if call.contains("unknown") {
            return Err(LookupError::Unavailable("forbidden".into()));
        }
        Ok(Value::from_json(self.arena, r#"{"n": 1, "status": {"allowed": true}}"#).unwrap())
    }

    fn generate(&self, namespace: &'a str, objects: &'a [Value<'a>]) {
        self.calls
            .borrow_mut()
            .push(format!("Generate {namespace} {}", Value::List(objects)));
    }

    fn namespace(&self) -> Option<&'a str> {
        self.namespace
    }
}

fn env(dialect: Dialect) -> Env {
    Env::new(
        dialect,
        &[
            Global::Object,
            Global::Request,
            Global::NamespaceObject,
            Global::Authorizer,
            Global::Generator,
        ],
    )
}

/// The result as JSON or as an error, and what the host was asked.
fn run(env: &Env, source: &str) -> (String, Vec<String>) {
    let expression = match env.compile(source) {
        Ok(expression) => expression,
        Err(error) => return (format!("invalid at {}: {error}", error.offset), Vec::new()),
    };
    let arena = Arena::new();
    let host = Recorder {
        arena: &arena,
        namespace: env.namespaced.then_some("own"),
        calls: RefCell::default(),
    };
    let result = match Scope::new(env, &arena, &host)
        .evaluate(&expression)
        .and_then(|val| val.to_value(&arena))
    {
        Ok(value) => value.to_string(),
        Err(Error::Failed(message)) => format!("error: {message}"),
        Err(Error::Unchecked(cause)) => format!("unchecked: {cause}"),
    };
    (result, host.calls.take())
}

fn result(source: &str) -> String {
    run(&env(Dialect::Kyverno), source).0
}

/// Checks lines of `expression => result`, and reports all that differ.
fn check_table(env: &Env, table: &str) {
    let lines = table
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let differs = |line: &str| {
        let (source, expected) = line.split_once(" => ").unwrap();
        Some(run(env, source).0)
            .filter(|found| found != expected)
            .map(|found| format!("{line}\n    found {found}"))
    };
    let differences: Vec<_> = lines.filter_map(differs).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn the_language() {
    check_table(&env(Dialect::Kubernetes), include_str!("language.txt"));
}

#[test]
fn the_libraries_of_kubernetes() {
    check_table(&env(Dialect::Kubernetes), include_str!("kubernetes.txt"));
}

#[test]
fn the_libraries_of_kyverno() {
    check_table(&env(Dialect::Kyverno), include_str!("kyverno.txt"));
}

#[test]
fn objects_and_patches_become_json() {
    check_table(
        &env(Dialect::Kubernetes),
        r#"
        Object{spec: Object.spec{replicas: 2, paused: true}} => {"spec":{"replicas":2,"paused":true}}
        Object{?a: object.?none, ?b: object.data.?one, `c-d`: b'a'} => {"b":"1","c-d":"YQ=="}
        [JSONPatch{op: 'remove', path: '/' + jsonpatch.escapeKey('a/~')}] => [{"op":"remove","path":"/a~1~0"}]
        Object{size: quantity('1024Mi'), wait: duration('1m')} => {"size":"1Gi","wait":"60s"}
        Object{a: {1: 2}} => error: a JSON map must have strings for keys
        "#,
    );
}
