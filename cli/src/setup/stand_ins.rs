//! What stands in for an admission request and a cluster.

use std::path::Path;
use std::sync::Arc;

use kyverno_engine::{Document, Inputs, Lookup};

use crate::base::fault::Fault;
use crate::load::{Context, Files, Types, UserInfo, Values};
use crate::lookup::offline::{OfflineLookup, Store};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Variables and context")]
pub struct StandInSources {
    /// Give a variable a value
    #[arg(short, long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    pub set: Vec<(String, String)>,

    /// A file of variables, namespace labels and subresources
    #[arg(short = 'f', long, value_name = "FILE")]
    pub values_file: Option<String>,

    /// A file that says who makes the request
    #[arg(short, long, value_name = "FILE")]
    pub userinfo: Option<String>,

    /// A file of objects and images for policies to look up
    #[arg(long, value_name = "FILE")]
    pub context_file: Option<String>,

    /// Parameters for admission policies
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    pub parameter_resource: Vec<String>,

    /// Objects for policies to mutate as targets, or to clone
    #[arg(
        long,
        visible_alias = "target-resources",
        value_name = "PATH",
        value_delimiter = ','
    )]
    pub target_resource: Vec<String>,

    /// CustomResourceDefinitions, for kinds whose plural or scope cannot be guessed
    #[arg(long, alias = "crd-path", value_name = "PATH", value_delimiter = ',')]
    pub crd_paths: Vec<String>,

    /// A test's inline values, which stand in for the file.
    #[arg(skip)]
    pub values: Option<Values>,

    /// A test's files that stand for a whole cluster.
    #[arg(skip)]
    pub cluster_resources: Vec<String>,
}

pub struct StandIns {
    pub inputs: Inputs,
    pub lookup: Arc<OfflineLookup>,
    pub types: Arc<Types>,
}

impl StandInSources {
    /// Whether the user gave anything that can stand in for an admission request.
    pub fn may_describe_request(&self) -> bool {
        self.userinfo.is_some() || self.values_file.is_some() || !self.set.is_empty()
    }

    /// Reads the files. Lookups that they cannot answer go to `fallback`.
    pub fn load(&self, files: &Files, fallback: Arc<dyn Lookup + Send>) -> Result<StandIns, Fault> {
        let from_file = self
            .values_file
            .as_ref()
            .map(|path| files.typed(path))
            .transpose()?
            .unwrap_or_default();
        let values = self.values.as_ref().unwrap_or(&from_file);
        let mut inputs = Inputs::new();
        values.set_variables(&mut inputs, &self.set);
        if let Some(path) = &self.userinfo {
            inputs.set_user(files.typed::<UserInfo>(path)?.into());
        }

        let (mut objects, mut images, mut crd_paths) =
            (values.namespaces(), Vec::new(), self.crd_paths.clone());
        objects.extend(files.resources(&self.parameter_resource));
        objects.extend(files.resources(&self.target_resource));
        for path in self.context_file.iter().chain(&self.cluster_resources) {
            let Context { spec } = files.typed(path)?;
            if spec.resources.is_empty() && spec.images.is_empty() && spec.crds.is_empty() {
                files.coverage.notice(format!(
                    "{path} has nothing under spec.resources or spec.images"
                ));
            }
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            crd_paths.extend(
                spec.crds
                    .iter()
                    .map(|crd| folder.join(crd).to_string_lossy().into_owned()),
            );
            objects.extend(spec.resources);
            images.extend(spec.images);
        }

        let mut types = Types::default();
        files
            .resources(&crd_paths)
            .iter()
            .map(Document::value)
            .for_each(|definition| types.define(definition));
        let store = Store::new(objects, images, &types, !self.cluster_resources.is_empty());
        values.define_subresources(&mut types);
        let lookup = Arc::new(OfflineLookup::new(store, fallback, &files.coverage));
        Ok(StandIns {
            inputs,
            lookup,
            types: Arc::new(types),
        })
    }
}

/// Reads `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
