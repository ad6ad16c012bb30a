//! The objects to judge, from the folders of a repository.
//!
//! [`exclusions`] leave files out. Among the rest, [`helm`] and [`kustomize`] find the folders that
//! are meant to be built. With `--render` their [`tool`] builds them, and its output takes the place
//! of the files that went into it. Without it, those files are read as they are.

mod exclusions;
mod helm;
mod kustomize;
mod options;
mod tool;

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;

use rustc_hash::FxHashMap;

use super::walk::{Search, real_path};
use super::{Entry, Files, has_manifest_extension};
use crate::base::fault::Fault;
use crate::base::parallel::map_in_parallel;
use crate::base::phrases::first_and_count;
use crate::base::text::Text;
use crate::model::coverage::Gap;
use crate::model::sources::Sources;
use exclusions::Exclusions;
use helm::{ChartFolders, Charts};
use kustomize::Kustomizations;
pub use options::ManifestOptions;

/// A notice names this many folders, and counts the rest.
const FOLDERS_NAMED: usize = 3;

/// What the clones of one [`Files`] have learned about the repository.
#[derive(Default)]
pub(super) struct RepositoryCache {
    /// The answers of [`Files::object_files`], by its arguments.
    listed: Mutex<FxHashMap<Vec<String>, Vec<Entry>>>,
    chart_folders: OnceLock<ChartFolders>,
}

/// What a file has to do with a Helm chart or a Kustomize overlay.
#[derive(Clone, Debug, Default)]
pub enum Role {
    #[default]
    Plain,
    /// It lies among a kustomization's files, where patches and the like are to be expected.
    NearKustomization,
    /// It lies in the chart of this name, which is not rendered.
    InUnrenderedChart(Arc<str>),
    /// It lies in a rendered chart, but is none of its templates.
    BesideTemplates,
    /// The entry is a folder, and this is what it was built into.
    Rendered(Rendered),
}

impl Entry {
    /// Whether the file, which holds `text`, may be there only for a template to take in. Then it
    /// need not be YAML, and the chart's output has what it contributes.
    pub(super) fn may_be_no_yaml(&self, text: &Text) -> bool {
        matches!(self.role, Role::BesideTemplates) && text.content.contains("{{")
    }
}

/// The output of Helm or Kustomize for one folder.
#[derive(Clone, Debug)]
pub struct Rendered {
    pub text: Arc<Text>,
    pub sources: Arc<Sources>,
}

/// A folder to build.
enum Build<'a> {
    Chart(&'a helm::Chart),
    Overlay(&'a kustomize::Kustomization),
}

impl Files {
    /// Lists the files of the objects to judge, as [`ManifestOptions`] say. A folder is searched
    /// and rendered only once, however often this is called.
    pub fn object_files(&self, arguments: &[String]) -> Vec<Entry> {
        if arguments.is_empty() {
            return Vec::new();
        }
        let mut listed = self
            .repository
            .listed
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let entries = listed
            .entry(arguments.to_vec())
            .or_insert_with(|| self.list_object_files(arguments));
        entries.clone()
    }

    /// Records a fault in the file of `entry` as a gap. All those of an unrendered chart make one.
    pub(super) fn report_in(&self, entry: &Entry, text: &Text, fault: Fault) {
        match &entry.role {
            Role::InUnrenderedChart(chart) if text.content.contains("{{") => {
                self.coverage.gap(Gap::new(
                    format!(
                        "the Helm chart {chart} has files that cannot be read without rendering it"
                    ),
                    "give --render, or leave it out with --exclude",
                ));
            }
            _ if entry.may_be_no_yaml(text) => {}
            _ => self.report(fault),
        }
    }

    fn list_object_files(&self, arguments: &[String]) -> Vec<Entry> {
        let exclusions = Exclusions::new(self);
        let search = Search {
            is_wanted: &|path| has_manifest_extension(path) || kustomize::is_kustomization(path),
            is_hidden: &|name| name.starts_with(b"."),
            is_excluded: &|root, path| exclusions.leave_out(root, path),
        };
        let found = self.find(arguments, &search);
        exclusions.report();
        let charts = Charts::among(self, &found);
        let kustomizations = Kustomizations::among(self, &found, &charts);
        if self.options.render {
            self.note_named_parts(arguments, &charts, &kustomizations);
            self.rendered_files(found, &charts, &kustomizations)
        } else {
            self.plain_files(found, &charts, &kustomizations)
        }
    }

    /// Takes the files of charts and overlays as they are, and says so.
    fn plain_files(
        &self,
        mut entries: Vec<Entry>,
        charts: &Charts,
        kustomizations: &Kustomizations,
    ) -> Vec<Entry> {
        let builds = builds(charts, kustomizations);
        if !builds.is_empty() {
            let folders = builds.iter().map(|build| self.folder_name(build.folder()));
            self.coverage.notice(format!(
            "Kustomize overlays and Helm charts are read as plain files, not as they are deployed: {}; give --render to build them",
            first_and_count(folders, FOLDERS_NAMED)
        ));
        }
        entries.retain(|Entry { path, named, .. }| {
            *named || (has_manifest_extension(path) && !helm::is_chart_file(path))
        });
        for entry in entries.iter_mut().filter(|entry| !entry.named) {
            let path = real_path(&entry.path);
            if let Some(chart) = charts.around(&path) {
                entry.role = Role::InUnrenderedChart(self.folder_name(&chart.folder).into());
            } else if kustomizations.surround(&path) {
                entry.role = Role::NearKustomization;
            }
        }
        entries
    }

    /// Gives a notice for the `arguments` that are not judged as they are, because they go into an
    /// overlay or a chart. An overlay may well mend what its base gets wrong.
    fn note_named_parts(
        &self,
        arguments: &[String],
        charts: &Charts,
        kustomizations: &Kustomizations,
    ) {
        let inputs = kustomizations.inputs();
        let builds = builds(charts, kustomizations);
        let built: Vec<_> = builds.iter().map(|it| real_path(it.folder())).collect();
        let is_part = |argument: &&String| {
            let path = real_path(Path::new(argument));
            if path.is_dir() {
                kustomizations.has_one_in(&path) && !built.contains(&path)
            } else if kustomize::is_kustomization(&path) || helm::is_chart_file(&path) {
                !built.contains(&folder_of(&path))
            } else {
                inputs.contains(&path) || charts.renders(&path)
            }
        };
        let parts: Vec<_> = arguments.iter().filter(is_part).collect();
        if !parts.is_empty() {
            self.coverage.notice(format!(
                "judged only as part of an overlay or a chart, which may change it: {}; scan it alone to judge it as it is",
                first_and_count(parts, FOLDERS_NAMED)
            ));
        }
    }

    /// Builds the charts and overlays, and lists them after the files that went into none of them.
    fn rendered_files(
        &self,
        found: Vec<Entry>,
        charts: &Charts,
        kustomizations: &Kustomizations,
    ) -> Vec<Entry> {
        let inputs = kustomizations.inputs();
        let mut entries = Vec::new();
        for mut entry in found {
            let path = real_path(&entry.path);
            if inputs.contains(&path) || charts.renders(&path) {
                continue;
            }
            if !entry.named && charts.around(&path).is_some() {
                entry.role = Role::BesideTemplates;
            } else if !entry.named && kustomizations.surround(&path) {
                entry.role = Role::NearKustomization;
            }
            entries.push(entry);
        }
        kustomizations.report_unused_components(self);
        let builds = builds(charts, kustomizations);
        let rendered_charts = builds.iter().filter_map(|build| match build {
            Build::Chart(chart) => Some(*chart),
            Build::Overlay(_) => None,
        });
        helm::check_values(self, &rendered_charts.collect::<Vec<_>>());
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        for some in builds.chunks(cores) {
            let built = map_in_parallel(some, |build| self.build(build, kustomizations));
            entries.extend(built.into_iter().flatten());
        }
        entries
    }

    /// Returns `None`, and records one gap, if the folder cannot be built.
    fn build(&self, build: &Build<'_>, kustomizations: &Kustomizations) -> Option<Entry> {
        let rendered = match build {
            Build::Chart(chart) => chart.render(self),
            Build::Overlay(overlay) => kustomizations.render(self, overlay),
        };
        let rendered = rendered.map_err(|gap| self.coverage.gap(gap)).ok()?;
        Some(Entry {
            path: build.folder().to_owned(),
            named: true,
            role: Role::Rendered(rendered),
        })
    }

    /// What to call a folder in messages.
    pub(super) fn folder_name(&self, folder: &Path) -> String {
        match self.name(folder).trim_end_matches('/') {
            "" => ".".into(),
            name => name.into(),
        }
    }
}

/// The charts and overlays that no other one includes, in order of name.
fn builds<'a>(charts: &'a Charts, kustomizations: &'a Kustomizations) -> Vec<Build<'a>> {
    let inflated = kustomizations.charts();
    let charts = charts.top_level().into_iter();
    let charts = charts.filter(|chart| !inflated.contains(&chart.real_folder));
    let overlays = kustomizations.overlays().into_iter().map(Build::Overlay);
    let mut builds: Vec<_> = charts.map(Build::Chart).chain(overlays).collect();
    builds.sort_by(|a, b| a.folder().cmp(b.folder()));
    builds
}

impl Build<'_> {
    fn folder(&self) -> &Path {
        match self {
            Build::Chart(chart) => &chart.folder,
            Build::Overlay(overlay) => &overlay.folder,
        }
    }
}

/// The folder of a file, which is `.` for a bare name.
fn folder_of(file: &Path) -> PathBuf {
    let folder = file.parent().filter(|it| !it.as_os_str().is_empty());
    folder.unwrap_or(Path::new(".")).to_owned()
}
