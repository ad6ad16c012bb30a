//! From Helm's output back to its templates, by the `# Source:` comment above each document.

use std::sync::Arc;

use kyverno_engine::{FieldPath, yaml};
use rustc_hash::FxHashMap;

use super::FileOffset;
use crate::base::position::ObjectPlace;
use crate::base::text::Text;

const SOURCE_COMMENT: &str = "# Source: ";

/// The templates of one rendered text, by the path that its comments give.
#[derive(Debug, Default)]
pub struct HelmTemplates(pub FxHashMap<String, Template>);

/// One template of a chart.
#[derive(Debug)]
pub struct Template {
    text: Arc<Text>,
    /// The same bytes with spaces in place of the `{{ … }}` actions, which leaves mostly YAML.
    skeleton: Text,
}

/// The paths that the `# Source:` comments of a text give, such as `web/templates/pod.yaml`.
pub fn source_comments(content: &str) -> impl Iterator<Item = &str> {
    let starts = memchr::memmem::find_iter(content.as_bytes(), SOURCE_COMMENT);
    starts.filter_map(|start| source_of(content[start..].lines().next()?))
}

/// The path in a line, if it is a comment of Helm's. Other tools and people write `# Source:` too.
fn source_of(line: &str) -> Option<&str> {
    let path = line.strip_prefix(SOURCE_COMMENT)?.trim_end();
    let (_, within_chart) = path.split_once('/')?;
    let (folder, _) = within_chart.split_once('/')?;
    let stays_within = path.split('/').all(|part| !matches!(part, "" | ".."));
    (stays_within && matches!(folder, "templates" | "crds" | "charts")).then_some(path)
}

impl HelmTemplates {
    /// The template of a document, by the comments at the end of the text `above` it.
    pub(super) fn of_document(&self, above: &str, kind: &str) -> Option<&Template> {
        // A file of definitions gets one comment, however many documents it has.
        let may_share_comment = kind == "CustomResourceDefinition";
        let is_comment = |line: &&str| line.trim().is_empty() || line.starts_with('#');
        let mut lines = (above.lines().rev()).take_while(|it| may_share_comment || is_comment(it));
        self.0.get(lines.find_map(source_of)?)
    }
}

impl Template {
    pub fn new(text: Arc<Text>) -> Self {
        Template {
            skeleton: Text::new(&text.name, without_actions(&text.content)),
            text,
        }
    }

    /// Finds the field in the template's object of this kind, or else the nearest ancestor that the
    /// template spells out. Loops and conditions can shift list items, so it may be a neighbour's.
    pub(super) fn find(&self, kind: &str, field: &FieldPath) -> FileOffset<'_> {
        let content = &self.skeleton.content;
        let kind_line = format!("kind: {kind}");
        let of_kind = yaml::documents(content).find(|document| {
            let mut lines = content[document.clone()].lines();
            lines.any(|line| line.trim_end() == kind_line)
        });
        let document = of_kind.or_else(|| yaml::documents(content).next());
        let offset = document.map_or(0, |document| {
            let place = ObjectPlace {
                document: document.start,
                item: None,
            };
            self.skeleton.locate(place, field, None)
        });
        FileOffset {
            text: &self.text,
            offset,
        }
    }
}

/// Overwrites each action with spaces, together with the value that it is part of.
fn without_actions(template: &str) -> String {
    let mut skeleton = String::with_capacity(template.len());
    let mut is_in_action = false;
    for line in template.split_inclusive('\n') {
        let body = line.trim_end_matches('\n');
        let kept = match body.split_once("{{") {
            _ if is_in_action => "",
            Some((before, _)) => up_to_value(before),
            None => body,
        };
        is_in_action = match body.rsplit_once("{{") {
            Some((_, after)) => !after.contains("}}"),
            None => is_in_action && !body.contains("}}"),
        };
        skeleton += kept;
        skeleton += &" ".repeat(body.len() - kept.len());
        skeleton += &line[body.len()..];
    }
    skeleton
}

/// The start of a line up to its key's colon or, if it has no key, up to its list item's dash.
fn up_to_value(start: &str) -> &str {
    let dashes = start.len() - start.trim_start_matches([' ', '-']).len();
    let length = start.find(": ").map_or(dashes, |colon| colon + 1);
    &start[..length]
}
