//! `--output FOLDER`: a file for each object, and one for what each policy generated.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use kyverno_engine::yaml;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::manifests::{Manifest, manifests};
use crate::base::destination::Draft;
use crate::model::coverage::Coverage;
use crate::model::finding::{Judged, Resource};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

/// What is escaped in a file name: `/` above all, and `_` because it joins the parts.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
/// File systems allow 255 bytes. A longer stem is cut, and ends in its hash.
const MAX_STEM_LEN: usize = 200;

pub struct ManifestFolder {
    pub folder: PathBuf,
    /// Whether any policy mutates. If none does, only what was generated is written, as in Kyverno.
    pub has_mutations: bool,
    pub coverage: Coverage,
}

/// A short file name, the full one for when another object has the same short one, and the YAML.
type Entry = (String, String, String);

impl Renderer for ManifestFolder {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        for Manifest { object, generator } in manifests(judged) {
            if generator.is_none() && !self.has_mutations {
                continue;
            }
            let Resource {
                kind,
                namespace,
                name,
                ..
            } = Resource::of(object);
            let (parts, suffix) = match generator.map(|rule| &rule.policy) {
                Some(policy) => (
                    [&*policy.kind, &policy.namespace, &policy.name],
                    "generated",
                ),
                None => ([kind, namespace, name], "mutated"),
            };
            let entry: Entry = (
                file_name(&parts[2..], suffix),
                file_name(&parts, suffix),
                yaml::to_string(object),
            );
            let _ = serde_json::to_writer(&mut *body, &entry);
            body.push(b'\n');
        }
    }

    fn finish(&self, summary: &Summary<'_>, body: &mut Spool, _: &mut dyn Write) -> io::Result<()> {
        if summary.interrupted {
            return Ok(());
        }
        let mut files: BTreeMap<String, BTreeMap<String, Vec<String>>> = BTreeMap::new();
        for line in body.reader()?.lines() {
            let (short, full, text): Entry = serde_json::from_str(&line?)?;
            files
                .entry(short)
                .or_default()
                .entry(full)
                .or_default()
                .push(text);
        }
        for (short, namesakes) in &files {
            for (full, documents) in namesakes {
                let path = self
                    .folder
                    .join(if namesakes.len() == 1 { short } else { full });
                if path.exists() && !summary.is_complete() {
                    let folder = self.folder.display();
                    self.coverage.notice(format!(
                        "files in {folder} were not replaced, because the scan is incomplete"
                    ));
                    continue;
                }
                let written = fs::create_dir_all(&self.folder).and_then(|()| {
                    let mut draft = Draft::create(&path, true)?;
                    draft.write_all(documents.join("---\n").as_bytes())?;
                    draft.commit()
                });
                written.map_err(|error| {
                    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
                })?;
            }
        }
        Ok(())
    }
}

fn file_name(parts: &[&str], suffix: &str) -> String {
    let escaped: Vec<_> = parts
        .iter()
        .map(|part| utf8_percent_encode(part, ESCAPED).to_string())
        .collect();
    let mut stem = escaped.join("_");
    // Tools pass over hidden files, and take a leading dash for a flag.
    if !stem.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        stem.insert(0, '_');
    }
    if stem.len() > MAX_STEM_LEN {
        let hash = hex::encode(&Sha256::digest(&stem)[..8]);
        stem.replace_range(MAX_STEM_LEN.., &hash);
    }
    format!("{stem}-{suffix}.yaml")
}
