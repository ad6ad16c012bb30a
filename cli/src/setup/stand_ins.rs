//! Reads the flags and files that stand in for an admission request and a cluster.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use kyverno_engine::{Document, Inputs, Lookup, PolicySet, Value};

use crate::base::fault::Fault;
use crate::load::{Context, Files, Types, UserInfo, Values};
use crate::lookup::manifests::ManifestLookup;
use crate::lookup::offline::OfflineLookup;
use crate::lookup::store::Store;

/// The variable that says what the request does.
pub const OPERATION: &str = "request.operation";

// The flags that name stand-ins. A doc comment here would become a part of `--help`.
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

    /// A test's files of resources to judge. If it has a whole cluster, they are in it too.
    #[arg(skip)]
    pub tested_resources: Vec<String>,
}

/// What the stand-in files hold, ready for the engine.
pub struct StandIns {
    /// The variables and the user.
    pub inputs: Inputs,
    /// Answers lookups from the files first, and otherwise from a cluster if there is one.
    pub lookup: Arc<dyn Lookup + Send>,
    /// The plurals and scopes of kinds, and the subresources that the values file defines.
    pub types: Arc<Types>,
    /// The objects of the files.
    objects: Arc<Store>,
}

impl StandIns {
    /// Lets `apiCall` and global context also find the `manifests` that are judged. A variable
    /// that the user gives for such a lookup still outranks them.
    pub fn answer_from_manifests(&mut self, files: &Files, manifests: &[String], set: &PolicySet) {
        self.inputs.prefer_variables_to_lookups();
        self.lookup = Arc::new(ManifestLookup::new(
            Arc::clone(&self.lookup),
            Arc::clone(&self.objects),
            &files.clone().with_types(Arc::clone(&self.types)),
            manifests,
            set,
        ));
    }
}

/// What `--context-file` and a test's `clusterResources` hold, taken together.
#[derive(Default)]
struct Contexts {
    objects: Vec<Document>,
    images: Vec<Document>,
    crd_paths: Vec<String>,
}

impl StandInSources {
    /// Whether the user gave anything that can stand in for an admission request.
    pub fn may_describe_request(&self) -> bool {
        self.userinfo.is_some() || self.values_file.is_some() || !self.set.is_empty()
    }

    /// Reads the files. Lookups that they cannot answer go to `fallback`.
    pub fn load(&self, files: &Files, fallback: Arc<dyn Lookup + Send>) -> Result<StandIns, Fault> {
        let values = self.read_values(files)?;
        let inputs = self.inputs_from(&values, files)?;
        let contexts = self.read_contexts(files)?;

        let definitions = files.resources(&[&self.crd_paths[..], &contexts.crd_paths].concat());
        let mut types = Types::default();
        for definition in &definitions {
            types.define(definition.value());
        }

        let files = &files.clone().with_types(Arc::new(types.clone()));
        let mut objects = values.namespaces();
        objects.extend(files.resources(&self.parameter_resource));
        objects.extend(files.resources(&self.target_resource));
        objects.extend(contexts.objects);
        let is_whole_cluster = !self.cluster_resources.is_empty();
        if is_whole_cluster {
            objects.extend(files.resources(&self.tested_resources));
            objects.extend(definitions);
        }
        let objects = Arc::new(Store::new(objects, &types));
        let lookup = OfflineLookup {
            store: Arc::clone(&objects),
            is_whole_cluster,
            images: contexts.images.into_iter().map(Arc::new).collect(),
            fallback,
            coverage: files.coverage.clone(),
        };
        // Only the judged objects count as subresources, so this comes after the store is filled.
        values.define_subresources(&mut types);
        Ok(StandIns {
            inputs,
            lookup: Arc::new(lookup),
            types: Arc::new(types),
            objects,
        })
    }

    /// Reads only the variables and the user.
    pub fn inputs(&self, files: &Files) -> Result<Inputs, Fault> {
        let values = self.read_values(files)?;
        self.inputs_from(&values, files)
    }

    /// Returns a test's inline values, or else those of the values file.
    fn read_values(&self, files: &Files) -> Result<Cow<'_, Values>, Fault> {
        let from_file = match &self.values_file {
            Some(path) => files.typed(path)?,
            None => Values::default(),
        };
        Ok(match &self.values {
            Some(inline) => Cow::Borrowed(inline),
            None => Cow::Owned(from_file),
        })
    }

    fn inputs_from(&self, values: &Values, files: &Files) -> Result<Inputs, Fault> {
        if files.compat().cel_policies_see_the_operation() {
            self.check_operation(values)?;
        }
        let mut inputs = Inputs::new();
        values.set_variables(&mut inputs, &self.set);
        if let Some(path) = &self.userinfo {
            inputs.set_user(files.typed::<UserInfo>(path)?.into());
        }
        Ok(inputs)
    }

    /// Refuses a global `request.operation` that is none of Kubernetes' four, such as `update`.
    fn check_operation(&self, values: &Values) -> Result<(), Fault> {
        let from_flag = self.set.iter().rfind(|(name, _)| name == OPERATION);
        let given = match from_flag {
            Some((_, value)) => Value::Str(value),
            None => values.global(OPERATION).unwrap_or_default(),
        };
        match given {
            Value::Null | Value::Str("" | "CREATE" | "UPDATE" | "DELETE" | "CONNECT") => Ok(()),
            other => {
                let cause = format!("{other} is not CREATE, UPDATE, DELETE or CONNECT");
                let name = match (from_flag, &self.values_file) {
                    (None, Some(file)) => format!("{OPERATION} in {file}"),
                    _ => OPERATION.to_owned(),
                };
                Err(Fault::unreadable(&name, cause))
            }
        }
    }

    fn read_contexts(&self, files: &Files) -> Result<Contexts, Fault> {
        let mut all = Contexts::default();
        for path in self.context_file.iter().chain(&self.cluster_resources) {
            let Context { spec } = files.typed(path)?;
            if spec.resources.is_empty() && spec.images.is_empty() && spec.crds.is_empty() {
                files.coverage.notice(format!(
                    "{path} has nothing under spec.resources or spec.images"
                ));
            }
            let folder = Path::new(path).parent().unwrap_or(Path::new(""));
            for crd in &spec.crds {
                all.crd_paths
                    .push(folder.join(crd).to_string_lossy().into_owned());
            }
            all.objects.extend(spec.resources);
            all.images.extend(spec.images);
        }
        Ok(all)
    }
}

/// Reads `NAME=VALUE`.
pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
