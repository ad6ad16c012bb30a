//! `--output FOLDER`: a file for each object, and one for what each policy generated.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};

use kyverno_engine::yaml;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::manifests::{Manifest, manifests};
use crate::base::destination::Draft;
use crate::model::coverage::Coverage;
use crate::model::finding::{Judged, Resource};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

/// What is escaped in a file name: `/` above all, and `_` because it joins the parts.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
/// The longest stem of a file name, since file systems allow 255 bytes. A longer one is cut, and
/// ends in its hash.
const MAX_STEM_LEN: usize = 200;

pub struct ManifestFolder {
    pub folder: PathBuf,
    /// Whether any policy mutates. If none does, only what was generated is written, as in Kyverno.
    pub has_mutations: bool,
    pub coverage: Coverage,
}

/// One document, as it waits in the body until it is known which names clash.
#[derive(Serialize, Deserialize)]
struct Entry {
    /// The file's name, made from the name of the object or of its policy.
    short_name: String,
    /// The name with the kind and namespace too, for when another has the same short one.
    full_name: String,
    yaml: String,
}

impl Entry {
    fn of(manifest: &Manifest<'_>) -> Self {
        let object = Resource::of(manifest.object);
        let (identity, suffix) = match manifest.generator.map(|rule| &rule.policy) {
            Some(policy) => (
                [&*policy.kind, &policy.namespace, &policy.name],
                "generated",
            ),
            None => ([object.kind, object.namespace, object.name], "mutated"),
        };
        let [.., name] = identity;
        Entry {
            short_name: file_name(&[name], suffix),
            full_name: file_name(&identity, suffix),
            yaml: yaml::to_string(manifest.object),
        }
    }
}

impl Renderer for ManifestFolder {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        for manifest in manifests(judged) {
            if manifest.generator.is_none() && !self.has_mutations {
                continue;
            }
            let _ = serde_json::to_writer(&mut *body, &Entry::of(&manifest));
            body.push(b'\n');
        }
    }

    fn finish(&self, summary: &Summary<'_>, body: &mut Spool, _: &mut dyn Write) -> io::Result<()> {
        if summary.interrupted {
            return Ok(());
        }
        // The documents by short name, then by full name.
        let mut files: BTreeMap<String, BTreeMap<String, Vec<String>>> = BTreeMap::new();
        for line in body.reader()?.lines() {
            let entry: Entry = serde_json::from_str(&line?)?;
            let namesakes = files.entry(entry.short_name).or_default();
            namesakes
                .entry(entry.full_name)
                .or_default()
                .push(entry.yaml);
        }
        for (short_name, namesakes) in &files {
            for (full_name, documents) in namesakes {
                let name = if namesakes.len() == 1 {
                    short_name
                } else {
                    full_name
                };
                let path = self.folder.join(name);
                if path.exists() && !summary.is_complete() {
                    let folder = self.folder.display();
                    self.coverage.notice(format!(
                        "files in {folder} were not replaced, because the scan is incomplete"
                    ));
                    continue;
                }
                self.write_file(&path, documents).map_err(|error| {
                    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
                })?;
            }
        }
        Ok(())
    }
}

impl ManifestFolder {
    fn write_file(&self, path: &Path, documents: &[String]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut draft = Draft::create(path, true)?;
        draft.write_all(documents.join("---\n").as_bytes())?;
        draft.commit()
    }
}

/// Joins `parts` into a name that is safe in any folder.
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
