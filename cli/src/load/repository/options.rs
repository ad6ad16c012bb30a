//! The flags that say how the manifests to judge are found and read.

use std::path::{Path, PathBuf};

use ignore::gitignore::GitignoreBuilder;

/// How the files under `--resource` are found and read. The default reads all of them as they are.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Manifests")]
pub struct ManifestOptions {
    /// Build each Kustomize overlay and Helm chart under --resource, with the kustomize, kubectl or helm on PATH
    #[arg(long)]
    pub render: bool,

    /// A values file for every chart, or for the chart in the folder CHART
    #[arg(long, value_name = "[CHART=]FILE", requires = "render", value_parser = helm_values)]
    pub helm_values: Vec<HelmValues>,

    /// Leave out what a line of .kyvernoignore or .gitignore with this pattern would
    #[arg(long, value_name = "GLOB", value_parser = pattern)]
    pub exclude: Vec<String>,

    /// The namespace of manifests that name none [default: default]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    pub default_namespace: Option<String>,

    /// Accept input that has no object at all
    #[arg(long)]
    pub allow_empty: bool,
}

/// A value of `--helm-values`.
#[derive(Clone, Debug)]
pub struct HelmValues {
    /// The folder of the chart that it is for. `None` stands for every chart.
    pub chart: Option<PathBuf>,
    pub file: PathBuf,
}

impl ManifestOptions {
    /// Whether a flag was given that has no effect without manifests.
    pub fn needs_manifests(&self) -> bool {
        self.render || !self.exclude.is_empty() || self.default_namespace.is_some()
    }

    /// The namespace of a manifest that names none.
    pub fn namespace(&self) -> &str {
        self.default_namespace.as_deref().unwrap_or("default")
    }
}

fn helm_values(text: &str) -> Result<HelmValues, String> {
    let values = match text.split_once('=') {
        Some((chart, file)) if !Path::new(text).exists() => HelmValues {
            chart: Some(chart.into()),
            file: file.into(),
        },
        _ => HelmValues {
            chart: None,
            file: text.into(),
        },
    };
    // Each chart reads the file anew, which a pipe would not survive.
    if !values.file.is_file() {
        return Err(format!("{} is no regular file", values.file.display()));
    }
    Ok(values)
}

fn pattern(text: &str) -> Result<String, ignore::Error> {
    // A shell completes paths with this, and in a pattern it would match nothing.
    let pattern = match text.strip_prefix("./") {
        Some(anchored) => format!("/{anchored}"),
        None => text.to_owned(),
    };
    GitignoreBuilder::new(".").add_line(None, &pattern)?;
    Ok(pattern)
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    let is_label = (1..=63).contains(&text.len())
        && text.bytes().all(is_allowed)
        && text.trim_matches('-') == text;
    if is_label {
        Ok(text.to_owned())
    } else {
        Err("a namespace has up to 63 lower-case letters, digits and inner hyphens")
    }
}
