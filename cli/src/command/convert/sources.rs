//! The classic policies and exceptions to convert, each with the place that it came from.

use std::ops::Range;
use std::sync::Arc;

use kyverno_engine::{Arena, Document, PolicyError, Value, split_api_version, yaml};

use crate::base::fault::Fault;
use crate::base::text::Text;
use crate::load::Files;
use crate::load::Manifest;
use crate::model::coverage::Coverage;

const POLICY_KINDS: [&str; 4] = [
    "ClusterPolicy",
    "Policy",
    "ClusterCleanupPolicy",
    "CleanupPolicy",
];

/// A classic policy or exception.
pub struct Source {
    pub document: Document,
    /// `None` for one that is installed in a cluster.
    place: Option<Place>,
}

/// Where a document stands in a file.
struct Place {
    text: Arc<Text>,
    document: Range<usize>,
    item: Option<usize>,
}

#[derive(Default)]
pub struct Sources {
    pub policies: Vec<Source>,
    pub exceptions: Vec<Source>,
}

impl Source {
    pub fn value(&self) -> Value<'_> {
        self.document.value()
    }

    /// `namespace/name`, or the name alone.
    pub fn key(&self) -> String {
        let name = self.value().str_at(&["metadata", "name"]);
        match self.value().str_at(&["metadata", "namespace"]) {
            namespace if namespace.is_empty() || self.kind().starts_with("Cluster") => {
                name.to_owned()
            }
            namespace => format!("{namespace}/{name}"),
        }
    }

    fn kind(&self) -> &str {
        self.value().str_at(&["kind"])
    }

    /// As in `Policy shop/require-team`.
    pub fn title(&self) -> String {
        format!("{} {}", self.kind(), self.key())
    }

    /// `message`, at the line of the field that `error` is about.
    pub fn fault(&self, error: Option<&PolicyError>, message: String) -> Fault {
        let Some(place) = &self.place else {
            return Fault::unplaced(format!("the cluster's {message}"));
        };
        let mut manifest = Manifest::whole(self.value(), &place.text, place.document.clone());
        manifest.item = place.item;
        match error {
            Some(error) => manifest.fault_in(&error.path, error.offset, message),
            None => manifest.fault("/metadata/name", message),
        }
    }
}

impl Sources {
    /// Reads files and folders. What is unreadable is a gap.
    pub fn read(&mut self, files: &Files, arguments: &[String]) {
        for entry in files.manifests(arguments) {
            let Some(text) = files.text(&entry) else {
                continue;
            };
            for range in yaml::documents(&text.content) {
                let arena = Arena::new();
                let (document, repeated_key) =
                    match Manifest::read_checking_keys(&arena, &text, range) {
                        Ok(read) => read,
                        Err(fault) => {
                            files.report(fault);
                            continue;
                        }
                    };
                if let Some(fault) = repeated_key.filter(|_| is_classic(document.value)) {
                    files.report(fault);
                    continue;
                }
                document.flatten(&arena, &mut |manifest| {
                    let place = Place {
                        text: Arc::clone(&text),
                        document: manifest.document.clone(),
                        item: manifest.item,
                    };
                    self.add(manifest.value, Some(place), &files.coverage);
                });
            }
        }
    }

    /// Adds what a cluster has installed.
    pub fn add_installed(&mut self, documents: &[Document], coverage: &Coverage) {
        for document in documents
            .iter()
            .filter(|document| is_classic(document.value()))
        {
            self.add(document.value(), None, coverage);
        }
    }

    fn add(&mut self, object: Value<'_>, place: Option<Place>, coverage: &Coverage) {
        let source = Source {
            document: Document::new(object),
            place,
        };
        let list = match source.kind() {
            "PolicyException" if is_classic(object) => &mut self.exceptions,
            kind if POLICY_KINDS.contains(&kind) && is_classic(object) => &mut self.policies,
            _ if !object.at(&["spec", "matchConstraints"]).is_null() => {
                return coverage.notice(format!(
                    "{} is in CEL already, and is left out",
                    source.title()
                ));
            }
            // One with a damaged header is still meant as a policy.
            _ if object
                .at(&["spec", "rules"])
                .items()
                .iter()
                .any(|rule| rule.get("match").is_some())
                && (is_classic(object) || source.kind().contains("Pol")) =>
            {
                return coverage.fault(source.fault(
                    None,
                    format!(
                        "{}: not a known type of policy; check apiVersion and kind",
                        source.title()
                    ),
                ));
            }
            _ => return,
        };
        match list
            .iter()
            .find(|earlier| earlier.title() == source.title())
        {
            None => list.push(source),
            Some(earlier) if earlier.value() == object => {}
            Some(_) => coverage.fault(source.fault(
                None,
                format!(
                    "{} is defined twice, and only the first is converted; rename one",
                    source.title()
                ),
            )),
        }
    }
}

fn is_classic(object: Value<'_>) -> bool {
    split_api_version(object.str_at(&["apiVersion"])).0 == "kyverno.io"
}
