//! Context entries: the named values that a rule computes or looks up, when it first uses them.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Scope, Template, Text};
use crate::classic::error::{Attempt, RuleError, catch};
use crate::policy::{Node, Parsed};
use crate::verify::RegistryAccess;
use crate::{LookupError, Mode, Need, Query, Value, go, jmespath};

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// The most entries in one `context`. Each can make the one before it load, a level further down
/// the stack.
const MAX_ENTRIES: usize = 256;

/// The `context` list of a rule, a foreach or a target.
pub(crate) struct Context(Vec<Entry>);

/// One named value of a `context`.
pub(super) struct Entry {
    pub(super) name: String,
    source: Source,
    /// An expression that is applied to what the source gives.
    jmes_path: Option<Text>,
    default: Option<Template>,
}

/// Where an entry's value comes from.
enum Source {
    Variable(Option<Template>),
    ConfigMap {
        name: Text,
        namespace: Text,
    },
    Api {
        path: Text,
        body: Body,
    },
    Service {
        url: Text,
        headers: Vec<(String, Text)>,
        ca_bundle: Text,
        body: Body,
    },
    Global(Text),
    Image(Text, RegistryAccess),
}

/// The data of a POST, or `None` for a GET.
type Body = Option<Vec<(Text, Template)>>;

impl Context {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        if node.value().items().len() > MAX_ENTRIES {
            return Err(node.error(format!(
                "there are more entries than the limit of {MAX_ENTRIES}"
            )));
        }
        node.each(Entry::read).map(Context)
    }

    /// Makes the entries visible. None is loaded until an expression mentions it.
    pub(crate) fn enter<'a>(&'a self, scope: Scope<'a>) -> Scope<'a> {
        self.0.iter().fold(scope, Scope::defer)
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = Need> {
        let logins = self.0.iter().flat_map(|entry| match &entry.source {
            Source::Image(_, access) => access.secrets.as_slice(),
            _ => &[],
        });
        let lookups = self.0.iter().filter_map(|entry| match &entry.source {
            Source::ConfigMap { name, namespace } => Some(Need::Objects {
                api_version: "v1".into(),
                resource: "configmaps".into(),
                namespace: or_default(&namespace.outline()).to_owned(),
                name: name.outline(),
            }),
            Source::Api { path, body } => Some(Need::Api {
                path: path.outline(),
                post: body.is_some(),
            }),
            Source::Service { .. } => Some(Need::Http),
            Source::Global(name) => Some(Need::GlobalContext(
                name.outline().split('.').next()?.to_owned(),
            )),
            Source::Image(..) => Some(Need::Registry),
            Source::Variable(_) => None,
        });
        lookups.chain(logins.cloned().map(Need::ImageSecret))
    }
}

/// The namespace, or `default` if it is empty.
fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() {
        "default"
    } else {
        namespace
    }
}

impl Entry {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        const SOURCES: [&str; 5] = [
            "variable",
            "configMap",
            "apiCall",
            "globalReference",
            "imageRegistry",
        ];
        node.expect_fields("name variable configMap apiCall globalReference imageRegistry")?;
        let mut given = SOURCES
            .into_iter()
            .filter_map(|key| Some((key, node.optional(key)?)));
        let (Some((key, source)), None) = (given.next(), given.next()) else {
            return Err(node.error(format!(
                "a context entry needs exactly one of {}",
                SOURCES.join(", ")
            )));
        };
        let jmes_path = source
            .optional("jmesPath")
            .filter(|path| path.value() != Value::Str(""));
        if let Some(path) = jmes_path.as_ref().filter(|path| {
            path.value()
                .as_str()
                .is_some_and(|text| !text.contains("{{"))
        }) {
            super::Query::read(path)?;
        }
        Ok(Entry {
            name: node.field("name").required_str()?.to_owned(),
            source: Source::read(key, &source)?,
            jmes_path: jmes_path.as_ref().map(Text::read).transpose()?,
            default: source
                .optional("default")
                .as_ref()
                .map(Template::read)
                .transpose()?,
        })
    }

    /// The entry's value, or `None` when it needs a cluster and there is none.
    pub(super) fn load<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Option<Value<'a>>> {
        let arena = scope.arena();
        let name = &self.name;
        let inputs = scope.request().inputs;
        let activity = match &self.source {
            Source::Variable(value) => return self.compute(value.as_ref(), scope).map(Some),
            // A values file stands in for a ConfigMap even on a cluster, as it does for the
            // reference.
            Source::ConfigMap { .. } if scope.has(name) => return Ok(None),
            Source::Api { .. } | Source::Global(_)
                if inputs.prefers_variables && inputs.supplies(name) && scope.has(name) =>
            {
                return Ok(None);
            }
            Source::ConfigMap { .. } => {
                format_args!("failed to retrieve config map for context entry {name}")
            }
            Source::Api { .. } | Source::Service { .. } => {
                format_args!("failed to fetch data for APICall")
            }
            Source::Global(_) => format_args!("failed to load global context entry {name}"),
            Source::Image(..) => {
                format_args!("failed to fetch image data for context entry {name}")
            }
        };
        let answer = match self.source.fetch(scope) {
            // For files the reference makes no request, and so never misses the request's
            // variables.
            Err(RuleError::Error(_)) if scope.request().mode != Mode::Live => return Ok(None),
            answer => answer.map_err(|error| error.during(arena, activity))?,
        };
        let data = match answer {
            Ok(data) => data,
            Err(LookupError::Offline) => return Ok(None),
            Err(LookupError::Unavailable(_))
                if self.source.is_outside_cluster() && scope.request().inputs.supplies(name) =>
            {
                return Ok(None);
            }
            Err(LookupError::Unavailable(cause)) => {
                return Err(RuleError::Unchecked(arena.str(&cause)));
            }
            Err(error) => match &self.default {
                Some(default) => default.render(scope)?,
                None => return Err(RuleError::error(arena, error).during(arena, activity)),
            },
        };
        let Some(path) = &self.jmes_path else {
            return Ok(Some(data));
        };
        let path = path.render_str(scope)?;
        search(scope, path, data).map(Some).map_err(|error| {
            error.during(
                arena,
                format_args!("failed to apply JMESPath {path} for context entry {name}"),
            )
        })
    }

    /// Evaluates a `variable` entry. A null result without a default is an error.
    fn compute<'a>(
        &'a self,
        value: Option<&'a Template>,
        scope: Scope<'a>,
    ) -> Attempt<'a, Value<'a>> {
        let arena = scope.arena();
        let name = &self.name;
        let failed = |error: RuleError<'a>, source: &str| {
            error.during(
                arena,
                format_args!("failed to substitute variables in context entry {name} {source}"),
            )
        };
        let render = |template: &'a Template| {
            let source = if let Template::Text(text) = template {
                text.source()
            } else {
                ""
            };
            let value = template
                .render(scope)
                .map_err(|error| failed(error, source))?;
            if matches!(template, Template::List(_) | Template::Map(_)) {
                scope.measured(value)
            } else {
                Ok(value)
            }
        };
        let path = self.jmes_path.as_ref().map(|path| {
            path.render_str(scope)
                .map_err(|error| failed(error, path.source()))
        });
        let path = path.transpose()?;
        let default = self
            .default
            .as_ref()
            .map(render)
            .transpose()?
            .unwrap_or_default();
        let value = value.map(render).transpose()?;
        // A default stands in for what a path does not find, not for a value that is null.
        let default = if path.is_none() && value.is_some() {
            Value::Null
        } else {
            default
        };
        let found = match (path, value) {
            (Some(path), Some(value)) => {
                search(scope, path, value).and_then(|found| scope.measured(found))
            }
            (Some(path), None) => scope
                .compile(path)
                .and_then(|query| scope.query_variable(query)),
            (None, value) => Ok(value.unwrap_or_default()),
        };
        match (catch(found)?, default) {
            (Ok(found), _) if !found.is_null() => Ok(found),
            (Ok(_), Value::Null) => Err(RuleError::error(
                arena,
                format_args!(
                    "failed to add context entry for variable {name} since it evaluated to nil"
                ),
            )),
            (Err(cause), Value::Null) => {
                let path = path.unwrap_or_default();
                Err(RuleError::error(
                    arena,
                    format_args!("failed to apply jmespath {path} to variable <nil>: {cause}"),
                ))
            }
            _ => Ok(default),
        }
    }
}

/// Evaluates the expression `path` on `data`.
fn search<'a>(scope: Scope<'a>, path: &str, data: Value<'a>) -> Attempt<'a, Value<'a>> {
    scope
        .compile(path)?
        .expression
        .search_answer(scope.arena(), path, data)
        .map_err(|error| match error {
            jmespath::Error::Unsupported(cause) => RuleError::Unchecked(scope.arena().str(&cause)),
            error => RuleError::error(scope.arena(), error),
        })
}

impl Source {
    fn read(key: &str, node: &Node<'_>) -> Parsed<Self> {
        let required = |node: Node<'_>| node.required_str().and_then(|_| Text::read(&node));
        match key {
            "variable" => {
                node.expect_fields("value jmesPath default")?;
                Ok(Source::Variable(
                    node.optional("value")
                        .as_ref()
                        .map(Template::read)
                        .transpose()?,
                ))
            }
            "configMap" => {
                node.expect_fields("name namespace")?;
                Ok(Source::ConfigMap {
                    name: required(node.field("name"))?,
                    namespace: Text::read(&node.field("namespace"))?,
                })
            }
            "globalReference" => {
                node.expect_fields("name jmesPath")?;
                required(node.field("name")).map(Source::Global)
            }
            "imageRegistry" => {
                node.expect_fields("reference jmesPath imageRegistryCredentials")?;
                let access = RegistryAccess::read(node.field("imageRegistryCredentials").value());
                Ok(Source::Image(required(node.field("reference"))?, access))
            }
            _ => {
                node.expect_fields("urlPath service method data jmesPath default")?;
                let is_post = node
                    .field("method")
                    .one_of(&[("GET", false), ("POST", true)])?
                    == Some(true);
                let data = node.field("data").each(|item| {
                    Ok((
                        required(item.field("key"))?,
                        Template::read(&item.field("value"))?,
                    ))
                })?;
                let body = is_post.then_some(data);
                let Some(service) = node.optional("service") else {
                    return Ok(Source::Api {
                        path: required(node.field("urlPath"))?,
                        body,
                    });
                };
                service.expect_fields("url headers caBundle")?;
                let header = |item: &Node<'_>| {
                    Ok((
                        item.field("key").required_str()?.to_owned(),
                        Text::read(&item.field("value"))?,
                    ))
                };
                let headers = service.field("headers").each(header)?;
                let ca_bundle = Text::read(&service.field("caBundle"))?;
                Ok(Source::Service {
                    url: required(service.field("url"))?,
                    headers,
                    ca_bundle,
                    body,
                })
            }
        }
    }

    fn is_outside_cluster(&self) -> bool {
        matches!(self, Source::Service { .. } | Source::Image(..))
    }

    /// Makes the lookup. The outer error is a variable that did not resolve; the inner one is the
    /// lookup's.
    fn fetch<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Result<Value<'a>, LookupError>> {
        let arena = scope.arena();
        let fetch = |query: Query<'_>| {
            scope
                .request()
                .lookup
                .fetch(&query)
                .map(|document| arena.hold(document))
        };
        let json = |body: &'a Body| {
            let Some(data) = body else { return Ok(None) };
            let entries = data
                .iter()
                .map(|(key, value)| Ok((key.render_str(scope)?, value.render(scope)?)));
            Ok(Some(go::json::to_string(super::try_map(arena, entries)?)))
        };
        Ok(match self {
            Source::Variable(_) => Err(LookupError::Offline),
            // By path, since a ConfigMap among the files being judged is not the cluster's.
            Source::ConfigMap { name, namespace } => {
                let namespace = match scope.config_map_namespace(namespace.render_str(scope)?) {
                    Ok(namespace) => or_default(namespace),
                    Err(refusal) => return Ok(Err(refusal)),
                };
                let parts = [namespace, name.render_str(scope)?];
                let [namespace, name] = parts.map(|part| utf8_percent_encode(part, PATH_SEGMENT));
                fetch(Query::Api {
                    path: &format!("/api/v1/namespaces/{namespace}/configmaps/{name}"),
                    body: None,
                })
                .map(|found| {
                    arena.map(&[
                        ("data", found.at(&["data"])),
                        ("metadata", found.at(&["metadata"])),
                    ])
                })
            }
            Source::Api { path, body } => fetch(Query::Api {
                path: scope.permitted_path(path.render_str(scope)?)?,
                body: json(body)?.as_deref(),
            }),
            Source::Service {
                url,
                headers,
                ca_bundle,
                body,
            } => {
                let headers = headers
                    .iter()
                    .map(|(key, value)| Ok((key.as_str(), value.render_str(scope)?)));
                fetch(Query::Http {
                    url: url.render_str(scope)?,
                    headers: &headers.collect::<Attempt<'a, Vec<_>>>()?,
                    body: json(body)?.as_deref(),
                    ca_bundle: ca_bundle.render_str(scope)?,
                })
            }
            Source::Global(name) => {
                let name = name.render_str(scope)?;
                let (name, projection) = name.split_once('.').unwrap_or((name, ""));
                fetch(Query::GlobalContext { name, projection })
            }
            Source::Image(reference, access) => {
                fetch(access.data_query(reference.render_str(scope)?))
            }
        })
    }
}
