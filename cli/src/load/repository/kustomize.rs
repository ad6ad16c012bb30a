//! Kustomize: which folders are overlays, which files go into them, and building them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use kyverno_engine::{Arena, Document, Value, yaml};
use rustc_hash::{FxHashMap, FxHashSet};

use super::helm::Charts;
use super::tool::{self, RenderError};
use super::{FOLDERS_NAMED, Rendered, folder_of};
use crate::base::phrases::first_and_count;
use crate::base::text::Text;
use crate::load::walk::real_path;
use crate::load::{Entry, Files, Manifest};
use crate::model::coverage::Gap;
use crate::model::sources::{KustomizeFiles, SourceObject, Sources};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that list files of objects, and the folders of other kustomizations.
const RESOURCE_FIELDS: [&str; 3] = ["resources", "bases", "components"];
/// The fields that list the configurations of plugins, in files or in other kustomizations.
const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];
const PATCH_FIELDS: [&str; 2] = ["patches", "patchesStrategicMerge"];
/// The other fields that may name files.
const OTHER_FILE_FIELDS: [&str; 8] = [
    "patchesJson6902",
    "configMapGenerator",
    "secretGenerator",
    "replacements",
    "configurations",
    "crds",
    "openapi",
    "helmCharts",
];

/// One folder's kustomization file.
pub struct Kustomization {
    /// Its folder, as the user would write it.
    pub folder: PathBuf,
    real_folder: PathBuf,
    file: PathBuf,
    /// What the file holds. A faulty one is null: it is for Kustomize to complain about.
    content: Document,
    /// Whether the search found it. Otherwise it is only the base of one that was found.
    was_found: bool,
    /// The real folders of the kustomizations that it includes.
    includes: Vec<PathBuf>,
}

/// The kustomizations among the files that were found, and all those that they include.
pub struct Kustomizations {
    by_real_folder: BTreeMap<PathBuf, Kustomization>,
    /// The objects of the files that have been read for some overlay. Many share their bases.
    objects: Mutex<FxHashMap<PathBuf, Vec<Arc<SourceObject>>>>,
}

pub fn is_kustomization(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    FILE_NAMES.iter().any(|known| name == *known)
}

impl Kustomizations {
    pub fn among(files: &Files, entries: &[Entry], charts: &Charts) -> Self {
        let mut by_real_folder = BTreeMap::new();
        let mut bases = Vec::new();
        for Entry { path, .. } in entries {
            if is_kustomization(path) && path.is_file() && !charts.renders(&real_path(path)) {
                let mut found = Kustomization::read(files, path);
                found.was_found = true;
                bases.extend(found.included_files());
                by_real_folder.insert(found.real_folder.clone(), found);
            }
        }
        while let Some(file) = bases.pop() {
            if !by_real_folder.contains_key(&real_path(&folder_of(&file))) {
                let base = Kustomization::read(files, &file);
                bases.extend(base.included_files());
                by_real_folder.insert(base.real_folder.clone(), base);
            }
        }
        by_real_folder.retain(|_, it| !it.is_flux_object());
        Kustomizations {
            by_real_folder,
            objects: Mutex::default(),
        }
    }

    /// The kustomizations to build: those that no other includes. Of some that include each other
    /// in a circle, one is built too, so that Kustomize says what is wrong.
    pub fn overlays(&self) -> Vec<&Kustomization> {
        let all = || self.by_real_folder.values();
        let included: FxHashSet<_> = all().flat_map(|it| &it.includes).collect();
        let (tops, others): (Vec<_>, Vec<_>) = all()
            .filter(|it| it.was_found && !it.is_component())
            .partition(|it| !included.contains(&it.real_folder));
        let mut overlays = Vec::new();
        let mut reached = FxHashSet::default();
        for candidate in tops.into_iter().chain(others) {
            if !reached.contains(&candidate.real_folder) {
                reached.extend(self.layers(candidate).into_iter().map(|it| &it.real_folder));
                overlays.push(candidate);
            }
        }
        overlays
    }

    /// Whether one of the kustomizations is that of this folder.
    pub fn has_one_in(&self, real_folder: &Path) -> bool {
        self.by_real_folder.contains_key(real_folder)
    }

    /// The real paths of the kustomization files, and of every file that one of them names.
    pub fn inputs(&self) -> FxHashSet<PathBuf> {
        let fields = [
            &RESOURCE_FIELDS[..],
            &PLUGIN_FIELDS,
            &PATCH_FIELDS,
            &OTHER_FILE_FIELDS,
        ];
        let mut inputs = FxHashSet::default();
        for kustomization in self.by_real_folder.values() {
            let named = kustomization.files_in(&fields.concat());
            let files = named.iter().chain([&kustomization.file]);
            inputs.extend(files.map(|file| real_path(file)));
        }
        inputs
    }

    /// The real folders of the charts that kustomizations render through `helmCharts`.
    pub fn charts(&self) -> FxHashSet<PathBuf> {
        let all = self.by_real_folder.values();
        all.flat_map(Kustomization::charts).collect()
    }

    /// Whether a real path is in the folder of a kustomization, at any depth.
    pub fn surround(&self, path: &Path) -> bool {
        let mut folders = path.ancestors();
        folders.any(|folder| self.by_real_folder.contains_key(folder))
    }

    /// Gives a notice of the components that no overlay includes. They cannot be built alone.
    pub fn report_unused_components(&self, files: &Files) {
        let layers = self.overlays().into_iter().flat_map(|it| self.layers(it));
        let used: FxHashSet<_> = layers.map(|layer| &layer.real_folder).collect();
        let unused: BTreeSet<_> = (self.by_real_folder.values())
            .filter(|it| it.was_found && !used.contains(&it.real_folder))
            .map(|component| files.folder_name(&component.folder))
            .collect();
        if !unused.is_empty() {
            files.coverage.notice(format!(
                "Kustomize components that no overlay includes are not checked: {}",
                first_and_count(unused, FOLDERS_NAMED)
            ));
        }
    }

    /// Runs `kustomize build` or, if that is not installed, `kubectl kustomize`.
    pub fn render(&self, files: &Files, overlay: &Kustomization) -> Result<Rendered, Gap> {
        let name = files.folder_name(&overlay.folder);
        let layers = self.layers(overlay);
        let uses_helm = layers.iter().any(|layer| !layer.charts().is_empty());
        let build_with = |program: &str, subcommand: &str| {
            let mut command = Command::new(program);
            command
                .arg(subcommand)
                .arg(tool::folder_argument(&overlay.folder));
            command.args(uses_helm.then_some("--enable-helm"));
            tool::run(&mut command, &name)
        };
        let built = match build_with("kustomize", "build") {
            Err(RenderError::NotInstalled(_)) => build_with("kubectl", "kustomize"),
            built => built,
        };
        let text = built.map_err(|error| match error {
            RenderError::NotInstalled(_) => Gap::new(
                "cannot render Kustomize overlays: neither kustomize nor kubectl is on PATH",
                "install one, or leave them out with --exclude",
            ),
            other => other.gap(&name),
        })?;
        let sources = KustomizeFiles {
            kustomization: files.read(&overlay.file)?,
            resources: self.objects_in(files, &layers, &RESOURCE_FIELDS),
            patches: self.objects_in(files, &layers, &PATCH_FIELDS),
        };
        Ok(Rendered {
            text,
            sources: Arc::new(Sources::Kustomize(sources)),
        })
    }

    /// An overlay, and then all that it includes, each once. What is applied later comes first.
    fn layers<'a>(&'a self, overlay: &'a Kustomization) -> Vec<&'a Kustomization> {
        let mut layers = Vec::new();
        let mut visited = FxHashSet::default();
        let mut waiting = vec![overlay];
        while let Some(layer) = waiting.pop() {
            if visited.insert(&layer.real_folder) {
                layers.push(layer);
                let included = layer.includes.iter();
                waiting.extend(included.filter_map(|folder| self.by_real_folder.get(folder)));
            }
        }
        layers
    }

    /// The objects of the files that the layers name in these fields. Within a layer, the last file
    /// comes first.
    fn objects_in(
        &self,
        files: &Files,
        layers: &[&Kustomization],
        fields: &[&str],
    ) -> Vec<Arc<SourceObject>> {
        let mut known = self.objects.lock().unwrap_or_else(PoisonError::into_inner);
        let mut objects = Vec::new();
        for file in layers
            .iter()
            .flat_map(|it| it.files_in(fields).into_iter().rev())
        {
            let of_file = known.entry(file).or_insert_with_key(|file| {
                files
                    .read(file)
                    .map_or_else(|_| Vec::new(), |text| source_objects(&text))
            });
            objects.extend_from_slice(of_file);
        }
        objects
    }
}

/// The objects of a file that Kustomize has accepted, with their places.
fn source_objects(text: &Arc<Text>) -> Vec<Arc<SourceObject>> {
    let arena = Arena::new();
    let documents = yaml::documents(&text.content);
    let mut objects = Vec::new();
    for document in documents.filter_map(|range| Manifest::read(&arena, text, range).ok()) {
        document.flatten(&arena, &mut |manifest| {
            objects.push(Arc::new(SourceObject {
                text: Arc::clone(text),
                place: manifest.place(),
                object: Document::new(manifest.value),
            }));
        });
    }
    objects
}

impl Kustomization {
    fn read(files: &Files, file: &Path) -> Self {
        let first_document = files.read(file).ok().and_then(|text| {
            let range = yaml::documents(&text.content).next()?;
            Document::from_yaml(&text.content[range]).ok()
        });
        let folder = folder_of(file);
        let mut kustomization = Kustomization {
            real_folder: real_path(&folder),
            folder,
            file: file.to_owned(),
            content: first_document.unwrap_or_else(|| Document::new(Value::Null)),
            was_found: false,
            includes: Vec::new(),
        };
        let included = kustomization.included_files().into_iter();
        kustomization.includes = included.map(|it| real_path(&folder_of(&it))).collect();
        kustomization
    }

    fn is_component(&self) -> bool {
        self.content.value().str_at(&["kind"]) == "Component"
    }

    /// Whether the file holds Flux's kind of the same name, which is an object like any other.
    fn is_flux_object(&self) -> bool {
        let api_version = self.content.value().str_at(&["apiVersion"]);
        api_version.starts_with("kustomize.toolkit.fluxcd.io/")
    }

    /// The kustomization files of the local folders that it includes.
    fn included_files(&self) -> Vec<PathBuf> {
        let folders = self.paths_in(&[RESOURCE_FIELDS, PLUGIN_FIELDS].concat());
        let files = folders.iter().filter_map(|folder| {
            let mut candidates = FILE_NAMES.iter().map(|name| folder.join(name));
            candidates.find(|file| file.is_file())
        });
        files.collect()
    }

    /// The real folders in which Kustomize looks for the charts of `helmCharts`, or puts them.
    fn charts(&self) -> Vec<PathBuf> {
        let content = self.content.value();
        let home = content.at(&["helmGlobals", "chartHome"]).as_str();
        let home = self.folder.join(home.unwrap_or("charts"));
        let mut folders = Vec::new();
        for chart in content.at(&["helmCharts"]).items() {
            let name = chart.str_at(&["name"]);
            let version = chart.str_at(&["version"]);
            folders.push(real_path(&home.join(name)));
            folders.push(real_path(&home.join(format!("{name}-{version}/{name}"))));
        }
        folders
    }

    fn files_in(&self, fields: &[&str]) -> Vec<PathBuf> {
        let mut paths = self.paths_in(fields);
        paths.retain(|path| path.is_file());
        paths
    }

    /// Every string in these fields, taken as a path. Most of them are none that exists.
    fn paths_in(&self, fields: &[&str]) -> Vec<PathBuf> {
        let mut strings = Vec::new();
        for field in fields {
            collect_paths(self.content.value().at(&[field]), &mut strings);
        }
        let paths = strings.into_iter();
        paths.map(|path| tidy(&self.folder.join(path))).collect()
    }
}

/// Collects the strings of a value that may be paths. A generator writes its files as `KEY=PATH`.
fn collect_paths<'a>(value: Value<'a>, paths: &mut Vec<&'a str>) {
    if let Some(text) = value.as_str().filter(|text| !text.is_empty()) {
        paths.push(text);
        paths.extend(text.split_once('=').map(|(_, path)| path));
    }
    for item in value.items() {
        collect_paths(*item, paths);
    }
    for (key, child) in value.entries() {
        if !matches!(
            *key,
            "name" | "literals" | "target" | "options" | "valuesInline"
        ) {
            collect_paths(*child, paths);
        }
    }
}

/// Turns `overlays/prod/../../base` into `base`, unless a link makes that another place.
fn tidy(path: &Path) -> PathBuf {
    let mut short = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if short.file_name().is_some() => _ = short.pop(),
            other => short.push(other),
        }
    }
    if real_path(&short) == real_path(path) {
        short
    } else {
        path.to_owned()
    }
}
