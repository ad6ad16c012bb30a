//! Answers to lookups that a test manifest holds: `apiCallResponses` and `globalContextEntries`.

use std::path::Path;
use std::sync::Arc;

use kyverno_engine::jmespath::Expression;
use kyverno_engine::{Arena, Document, Lookup, LookupError, Query, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::suite::{self, Suite};
use crate::base::fault::Fault;
use crate::load::{Files, Manifest};

type Answer = Result<Arc<Document>, LookupError>;

/// One entry of `apiCallResponses`: the response to requests for a URL or an API path.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CallResponse {
    url: String,
    url_path: String,
    method: String,
    response: Response,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Response {
    status_code: Option<i64>,
    body: Option<Document>,
}

/// One entry of `globalContextEntries`: the data of a GlobalContextEntry.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ContextEntry {
    name: String,
    data: Option<Document>,
    resources: Option<Vec<Document>>,
    resource_files: Option<Vec<String>>,
    /// JMESPath that picks the part of the data which policies see.
    field_path: String,
    projections: Vec<Projection>,
}

/// A named part of an entry's data. If an entry has any, policies see a map of them alone.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Projection {
    name: String,
    path: String,
}

/// The language of the policy that makes a request. Each sees a canned response in its own form.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caller {
    /// An `apiCall` gets the body, or an error if the status is not a success.
    Classic,
    /// CEL's `http` gets a map of `body` and `statusCode`.
    Cel,
}

/// Answers what a manifest has an answer for, and passes other queries on.
pub struct CannedLookup<'a> {
    pub responses: &'a [CallResponse],
    pub global_context: &'a GlobalContext,
    pub caller: Caller,
    pub fallback: &'a dyn Lookup,
}

/// The data of each `globalContextEntries` entry, by name.
pub type GlobalContext = FxHashMap<String, Arc<Document>>;

impl Lookup for CannedLookup<'_> {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        let canned = match *query {
            Query::Http { url, body, .. } => self.respond(url, body),
            Query::Api { path, body } if self.caller == Caller::Classic => self.respond(path, body),
            Query::GlobalContext { name, projection } => {
                let data = self.global_context.get(name);
                data.map(|data| project(name, data, projection))
            }
            _ => None,
        };
        canned.unwrap_or_else(|| self.fallback.fetch(query))
    }
}

impl CannedLookup<'_> {
    /// Finds the response to a request. An entry for its method outranks one for any method.
    fn respond(&self, address: &str, request_body: Option<&str>) -> Option<Answer> {
        let method = if request_body.is_some() {
            "POST"
        } else {
            "GET"
        };
        let for_address = self.responses.iter().filter(|it| it.address() == address);
        let entry = for_address
            .filter(|entry| entry.method().is_none_or(|own| own == method))
            .max_by_key(|entry| entry.method().is_some())?;
        Some(entry.response.as_seen_by(self.caller))
    }
}

/// Returns an entry's data, or one key of it if a projection is named.
fn project(name: &str, data: &Arc<Document>, projection: &str) -> Answer {
    if projection.is_empty() {
        return Ok(Arc::clone(data));
    }
    match data.value().get(projection) {
        Some(part) => Ok(Arc::new(Document::new(part))),
        None => Err(LookupError::NotFound(format!(
            "the test's global context entry {name} has no projection {projection}"
        ))),
    }
}

impl CallResponse {
    /// The URL or the API path, whichever is given.
    fn address(&self) -> &str {
        match self.url.trim() {
            "" => self.url_path.trim(),
            url => url,
        }
    }

    /// The method in capitals, or `None` if the entry is for any.
    fn method(&self) -> Option<String> {
        let method = self.method.trim();
        (!method.is_empty()).then(|| method.to_ascii_uppercase())
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.url.trim().is_empty() == self.url_path.trim().is_empty() {
            return Err("a response needs exactly one of `url` and `urlPath`");
        }
        if !matches!(self.method().as_deref(), None | Some("GET" | "POST")) {
            return Err("`method` is GET or POST; leave it out to answer both");
        }
        if !(100..600).contains(&self.response.status()) {
            return Err("`statusCode` lies between 100 and 599");
        }
        Ok(())
    }
}

impl Response {
    fn status(&self) -> i64 {
        self.status_code.filter(|code| *code != 0).unwrap_or(200)
    }

    fn as_seen_by(&self, caller: Caller) -> Answer {
        let arena = Arena::new();
        let status = self.status();
        let body = self.body.as_ref().map_or(Value::Null, Document::value);
        let seen = match caller {
            Caller::Cel => arena.map(&[("body", body), ("statusCode", Value::Int(status))]),
            Caller::Classic if (200..300).contains(&status) => body,
            Caller::Classic => {
                let cause = format!("HTTP {status} from the test's apiCallResponses");
                return Err(LookupError::Rejected(cause));
            }
        };
        Ok(Arc::new(Document::new(seen)))
    }
}

/// Refuses a response that is malformed, or that answers the same requests as an earlier one.
pub fn check_responses(responses: &[CallResponse], manifest: &Manifest<'_>) -> Result<(), Fault> {
    let mut seen = FxHashSet::default();
    for (index, response) in responses.iter().enumerate() {
        let pointer = format!("apiCallResponses/{index}");
        response
            .check()
            .map_err(|message| manifest.fault(&pointer, message))?;
        if !seen.insert((response.method(), response.address())) {
            let message = "an earlier response has the same address and method; remove one";
            return Err(manifest.fault(&pointer, message));
        }
    }
    Ok(())
}

/// Refuses a global context entry that is malformed, or that has the name of an earlier one.
pub fn check_entries(entries: &[ContextEntry], manifest: &Manifest<'_>) -> Result<(), Fault> {
    let mut seen = FxHashSet::default();
    for (index, entry) in entries.iter().enumerate() {
        let pointer = format!("globalContextEntries/{index}");
        entry
            .check()
            .map_err(|message| manifest.fault(&pointer, message))?;
        if !seen.insert(&entry.name) {
            return Err(manifest.fault(&pointer, "an earlier entry has the same name; remove one"));
        }
    }
    Ok(())
}

/// Computes the data of a suite's global context entries, and reads their files to do so.
pub fn load_global_context(files: &Files, suite: &Suite) -> Result<GlobalContext, Fault> {
    let mut context = GlobalContext::default();
    for entry in &suite.global_context_entries {
        let data = entry.load(files, &suite.folder).map_err(|cause| {
            let name = format!("global context entry {} of {}", entry.name, suite.file);
            Fault::unreadable(&name, cause)
        })?;
        context.insert(entry.name.clone(), Arc::new(data));
    }
    Ok(context)
}

impl ContextEntry {
    fn check(&self) -> Result<(), &'static str> {
        if self.name.trim().is_empty() {
            return Err("an entry needs a `name`");
        }
        let sources = [
            self.data.is_some(),
            self.resources.is_some(),
            self.resource_files.is_some(),
        ];
        if sources.into_iter().filter(|is_given| *is_given).count() != 1 {
            return Err("an entry needs exactly one of `data`, `resources` and `resourceFiles`");
        }
        let mut projections = self.projections.iter();
        if projections.any(|it| it.name.trim().is_empty() || it.path.trim().is_empty()) {
            return Err("a projection needs a `name` and a `path`");
        }
        Ok(())
    }

    /// Returns what policies see of the entry. The error says what is wrong with it.
    fn load(&self, files: &Files, folder: &Path) -> Result<Document, String> {
        let arena = Arena::new();
        let mut objects = Vec::new();
        for object in self.resources.iter().flatten() {
            objects.push(object.value());
        }
        for path in self.resource_files.iter().flatten() {
            objects.extend(read_objects(files, &arena, folder, path)?);
        }
        let mut root = match &self.data {
            Some(data) => data.value(),
            None => arena.list(&objects),
        };
        if !self.field_path.is_empty() {
            root = search(&arena, &self.field_path, root)?;
        }
        if self.projections.is_empty() {
            return Ok(Document::new(root));
        }
        let mut projected = Vec::new();
        for Projection { name, path } in &self.projections {
            projected.push((name.as_str(), search(&arena, path, root)?));
        }
        Ok(Document::new(arena.map(&projected)))
    }
}

/// Reads the objects of a file as they are written. As in Kyverno, it must lie inside `folder`.
fn read_objects<'a>(
    files: &Files,
    arena: &'a Arena,
    folder: &Path,
    path: &str,
) -> Result<Vec<Value<'a>>, String> {
    let resolved = suite::resolve(folder, path);
    let file = Path::new(&resolved);
    let real_file = file
        .canonicalize()
        .map_err(|error| format!("{path}: {error}"))?;
    let real_folder = folder.join(".").canonicalize();
    if !real_folder.is_ok_and(|real_folder| real_file.starts_with(real_folder)) {
        return Err(format!("{path} lies outside the test's folder; move it in"));
    }
    let text = files.read(file).map_err(|fault| fault.message)?;
    let mut objects = Vec::new();
    files.each_document_in(&text, |scratch, document| {
        document.flatten(scratch, &mut |item| objects.push(arena.copy(item.value)));
    });
    Ok(objects)
}

fn search<'a>(arena: &'a Arena, source: &str, root: Value<'a>) -> Result<Value<'a>, String> {
    let expression = Expression::compile(source).map_err(|error| format!("`{source}`: {error}"))?;
    let found = expression.search(arena, root);
    found
        .map(|found| arena.copy(found))
        .map_err(|error| format!("`{source}`: {error}"))
}
