//! Which entries of a baseline a finished scan has checked.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use super::Seen;
use super::file::{Key, SeenAt};
use crate::model::checked::{CheckedScope, ResultKey};
use crate::model::summary::Summary;

pub struct Review<'a> {
    covered: CheckedScope<'a>,
    seen: &'a Seen,
    /// The files and folders that were scanned. A pipe is none of them: it holds other objects each time.
    roots: Vec<PathBuf>,
}

impl<'a> Review<'a> {
    pub fn new(summary: &'a Summary<'a>, manifests: &[String], seen: &'a Seen) -> Self {
        let lasts = |path: &&Path| !path.starts_with("/dev") && (path.is_dir() || path.is_file());
        let roots = manifests
            .iter()
            .map(Path::new)
            .filter(lasts)
            .map(without_dots)
            .collect();
        Review {
            covered: CheckedScope::new(summary),
            seen,
            roots,
        }
    }

    /// The sites of an entry at which the scan did not look, or none if it looked at all of them.
    pub fn unchecked_sites<'s>(
        &self,
        key: &Key,
        sites: &'s BTreeSet<SeenAt>,
    ) -> Option<Vec<&'s SeenAt>> {
        let unchecked: Vec<_> = sites
            .iter()
            .filter(|site| !self.checked(key, site))
            .collect();
        (sites.is_empty() || !unchecked.is_empty()).then_some(unchecked)
    }

    fn checked(&self, key: &Key, site: &SeenAt) -> bool {
        let Key {
            subject,
            policy,
            rule,
        } = key;
        let (owner_kind, name) = subject.owner.split_once('/').unwrap_or_default();
        let qualified_kind = match site {
            SeenAt::Kind(kind) => kind,
            SeenAt::File(_) => owner_kind,
        };
        let (kind, group) = qualified_kind
            .split_once('.')
            .unwrap_or((qualified_kind, ""));
        let (cluster, namespace) = (&subject.cluster, &subject.namespace);
        let name = (qualified_kind == owner_kind).then_some(name);
        let question = ResultKey {
            cluster,
            policy,
            rule,
            group,
            kind,
            namespace,
            name,
        };
        let was_in_reach = || match site {
            SeenAt::Kind(_) => self.covered.includes(&question),
            SeenAt::File(path) => {
                cluster.is_empty() && self.roots.iter().any(|root| would_be_read(path, root))
            }
        };
        self.covered.ran(&question)
            && !self.seen.errors.contains(key)
            && (was_in_reach() || self.seen.visits.contains(&(subject.clone(), site.clone())))
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components()
        .filter(|part| *part != Component::CurDir)
        .collect()
}

/// Whether a scan of `root` reads the file, if it still exists.
fn would_be_read(file: &str, root: &Path) -> bool {
    let path = without_dots(Path::new(file));
    let Ok(rest) = path.strip_prefix(root) else {
        return false;
    };
    let is_visible = |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
    let is_manifest = !file.contains("://") && crate::load::has_manifest_extension(rest);
    rest.as_os_str().is_empty() || (is_manifest && rest.components().all(is_visible))
}
