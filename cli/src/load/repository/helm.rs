//! Helm charts: finding them, rendering them, and finding the templates of their output.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use kyverno_engine::{Document, Value, yaml};
use rustc_hash::{FxHashMap, FxHashSet};
use walkdir::WalkDir;

use super::tool::{self, RenderError};
use super::{Rendered, folder_of};
use crate::base::text::Text;
use crate::load::walk::real_path;
use crate::load::{Entry, Files};
use crate::model::coverage::Gap;
use crate::model::sources::{HelmTemplates, Sources, Template, source_comments};

const CHART_FILE: &str = "Chart.yaml";
/// What Helm makes objects of, or reads to know how, in a chart's folder.
const RENDERED_PARTS: [&str; 4] = [CHART_FILE, "templates", "crds", "charts"];
/// How deep below the working folder, and among how many of its files, the chart of piped output
/// is looked for.
const SEARCH_DEPTH: usize = 4;
const SEARCH_ENTRIES: usize = 20_000;

pub struct Chart {
    /// Its folder, as the user would write it.
    pub folder: PathBuf,
    pub real_folder: PathBuf,
    /// Whether it only lends definitions to other charts.
    is_library: bool,
    /// The real folders of the dependencies that it names by `file://`.
    local_dependencies: Vec<PathBuf>,
}

/// The charts among the files that were found, by their real folders.
pub struct Charts(FxHashMap<PathBuf, Chart>);

/// The folders of the charts near the working folder, by the charts' names.
#[derive(Default)]
pub struct ChartFolders(FxHashMap<String, Vec<PathBuf>>);

pub fn is_chart_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == CHART_FILE) && path.is_file()
}

/// Reads a `Chart.yaml`. A faulty one reads as null: it is for Helm to complain about.
fn read_chart_file(files: &Files, path: &Path) -> Document {
    let text = files.read(path).ok();
    let document = text.and_then(|text| Document::from_yaml(&text.content).ok());
    document.unwrap_or_else(|| Document::new(Value::Null))
}

impl Charts {
    pub fn among(files: &Files, entries: &[Entry]) -> Self {
        let chart_files = entries.iter().filter(|entry| is_chart_file(&entry.path));
        let charts = chart_files.map(|entry| Chart::read(files, &entry.path));
        Charts(charts.map(|it| (it.real_folder.clone(), it)).collect())
    }

    /// The charts that are installed by themselves: no libraries, and no subcharts of another.
    pub fn top_level(&self) -> Vec<&Chart> {
        let all = || self.0.values();
        let dependencies: FxHashSet<_> = all().flat_map(|it| &it.local_dependencies).collect();
        let top_level = all().filter(|chart| {
            !chart.is_library
                && !dependencies.contains(&chart.real_folder)
                && !self.renders(&chart.real_folder)
        });
        top_level.collect()
    }

    /// The outermost chart whose folder has this real path in it.
    pub fn around(&self, path: &Path) -> Option<&Chart> {
        let charts = path.ancestors().filter_map(|folder| self.0.get(folder));
        charts.last()
    }

    /// Whether a real path is one that rendering some chart reads as a template or a subchart.
    pub fn renders(&self, path: &Path) -> bool {
        path.ancestors().any(|part| {
            let name = part.file_name().unwrap_or_default();
            RENDERED_PARTS.iter().any(|rendered| name == *rendered)
                && part.parent().is_some_and(|it| self.0.contains_key(it))
        })
    }
}

impl Chart {
    fn read(files: &Files, chart_file: &Path) -> Self {
        let document = read_chart_file(files, chart_file);
        let folder = folder_of(chart_file);
        let real_folder = real_path(&folder);
        let dependencies = document.value().at(&["dependencies"]).items().iter();
        let local_dependencies = dependencies
            .filter_map(|dependency| dependency.str_at(&["repository"]).strip_prefix("file://"))
            .map(|path| real_path(&folder.join(path)))
            .filter(|dependency| *dependency != real_folder)
            .collect();
        Chart {
            folder,
            real_folder,
            is_library: document.value().str_at(&["type"]) == "library",
            local_dependencies,
        }
    }

    /// Runs `helm template`, with the values of `--helm-values` that are for this chart.
    pub fn render(&self, files: &Files) -> Result<Rendered, Gap> {
        let mut helm = Command::new("helm");
        helm.arg("template")
            .arg(tool::folder_argument(&self.folder))
            .args(["--include-crds", "--namespace", files.options.namespace()]);
        for values in &files.options.helm_values {
            if values
                .chart
                .as_ref()
                .is_none_or(|folder| self.is_in(folder))
            {
                helm.arg("--values")
                    .arg(tool::folder_argument(&values.file));
            }
        }
        let name = files.folder_name(&self.folder);
        let text = tool::run(&mut helm, &name).map_err(|error| match error {
            RenderError::NotInstalled(_) => Gap::new(
                "cannot render Helm charts: helm is not on PATH",
                "install it, or leave them out with --exclude",
            ),
            other => other.gap(&name),
        })?;
        let templates = templates(&text, |source| {
            let own = read_template(files, &self.folder, source);
            // A packaged subchart has no file to edit. What it renders is changed through values.
            let mut stand_ins = ["values.yaml", CHART_FILE].into_iter();
            own.or_else(|| stand_ins.find_map(|name| files.read(&self.folder.join(name)).ok()))
        });
        Ok(Rendered {
            text,
            sources: Arc::new(Sources::Helm(templates)),
        })
    }

    fn is_in(&self, folder: &Path) -> bool {
        real_path(folder) == self.real_folder
    }
}

/// Records a gap for each `--helm-values` that none of the `rendered` charts gets, and a notice for
/// each that is empty.
pub fn check_values(files: &Files, rendered: &[&Chart]) {
    for values in &files.options.helm_values {
        let file = values.file.display();
        let text = files.read(&values.file);
        if text.is_ok_and(|text| yaml::documents(&text.content).next().is_none()) {
            files.coverage.notice(format!("{file} is empty"));
        }
        let cause = match &values.chart {
            Some(folder) if !rendered.iter().any(|chart| chart.is_in(folder)) => {
                format!(
                    "{file} is for {}, where no chart is rendered",
                    folder.display()
                )
            }
            None if rendered.is_empty() => format!("{file} is for Helm, and no chart is rendered"),
            _ => continue,
        };
        let remedy = "check --helm-values and --resource";
        files.coverage.gap(Gap::new(cause, remedy));
    }
}

/// Gathers the templates that the comments of a text name, as far as `read` can give them.
fn templates(text: &Text, read: impl Fn(&str) -> Option<Arc<Text>>) -> HelmTemplates {
    let sources: FxHashSet<&str> = source_comments(&text.content).collect();
    let templates = sources
        .into_iter()
        .filter_map(|source| Some((source.to_owned(), Template::new(read(source)?))));
    HelmTemplates(templates.collect())
}

/// Reads a template by its path in a comment, which starts with the chart's name, not its folder.
fn read_template(files: &Files, chart_folder: &Path, source: &str) -> Option<Arc<Text>> {
    let (_, within_chart) = source.split_once('/')?;
    let path = chart_folder.join(within_chart);
    path.is_file().then(|| files.read(&path).ok())?
}

impl ChartFolders {
    fn search(files: &Files) -> Self {
        let walker = WalkDir::new(".")
            .max_depth(SEARCH_DEPTH)
            .sort_by_file_name();
        let visible = walker.into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
        });
        let mut folders = ChartFolders::default();
        for entry in visible.take(SEARCH_ENTRIES).flatten() {
            if is_chart_file(entry.path()) {
                let document = read_chart_file(files, entry.path());
                let name = document.value().str_at(&["name"]).to_owned();
                folders
                    .0
                    .entry(name)
                    .or_default()
                    .push(folder_of(entry.path()));
            }
        }
        folders
    }

    /// The folder of the chart that a comment's path starts with, if there is exactly one.
    fn of(&self, source: &str) -> Option<&Path> {
        let (chart, _) = source.split_once('/')?;
        match self.0.get(chart)?.as_slice() {
            [only] => Some(only),
            _ => None,
        }
    }
}

impl Files {
    /// Finds the templates of a text that someone else has rendered with Helm.
    ///
    /// Where a template is not near the working folder, the objects of a pipe still carry its path,
    /// and those of a file stay with that file: it may be a copy that is edited by hand.
    pub(in crate::load) fn helm_sources(&self, text: &Text, is_pipe: bool) -> Option<Sources> {
        let templates = templates(text, |source| {
            let folders = self
                .repository
                .chart_folders
                .get_or_init(|| ChartFolders::search(self));
            let found = folders
                .of(source)
                .and_then(|it| read_template(self, it, source));
            found.or_else(|| is_pipe.then(|| Arc::new(Text::new(source, String::new()))))
        });
        (!templates.0.is_empty()).then_some(Sources::Helm(templates))
    }
}
