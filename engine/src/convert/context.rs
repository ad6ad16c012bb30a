//! A rule's `context`: its variables and its lookups.

use percent_encoding::percent_decode_str;

use super::expr::{Expr, TRUE, and, call, text};
use super::kinds::schema_of_plural;
use super::scope::Scope;
use super::template::Spliced;
use super::term::{Case, Term};
use super::types::{Class, Type};
use super::{Unsupported, query};
use crate::policy::{Node, Parsed};
use crate::schema::Schema;

impl<'r> Scope<'r> {
    /// The scope with the entries of a `context` list bound.
    pub(super) fn with_context(&self, context: &Node<'_>) -> Parsed<Scope<'r>> {
        let mut scope = self.clone();
        for entry in context.items()? {
            let name = entry.field("name").str()?;
            if name.contains('.') {
                return Err(Unsupported::new(
                    "a context entry's name has a dot",
                    "give it a plain name",
                )
                .at(&entry));
            }
            let value = match entry.optional("variable") {
                Some(variable) => scope.computed(&variable)?,
                None => scope.looked_up(name, &entry)?,
            };
            scope = scope.bind(name, scope.named(name, value));
        }
        Ok(scope)
    }

    /// Evaluates the JMESPath in `node`, which may have variables, on `focus` or else on the scope.
    pub(super) fn search(&self, node: &Node<'_>, focus: Option<&Term>) -> Parsed<Term> {
        let found = self
            .splice(node.str()?)
            .and_then(|spliced| query::search(&spliced.text, &spliced, focus, self));
        found.map_err(|error| error.at(node))
    }

    /// Moves a value into the policy's variables, if one expression stands for it.
    fn named(&self, name: &str, mut term: Term) -> Term {
        if let [only] = &mut term.cases[..] {
            let is_opaque = !matches!(
                only.of.class,
                Class::Images | Class::ImageList | Class::Image
            ) && !super::time_span::is_wrapped(&only.value);
            let is_short = only.value.is_scalar()
                || only.of.parts.is_some()
                || only.value.extends(&super::expr::name("variables"));
            if only.when == TRUE && is_opaque && !is_short {
                only.value = self.define(name, only.value.clone());
            }
        }
        term
    }

    fn computed(&self, variable: &Node<'_>) -> Parsed<Term> {
        let value = variable
            .optional("value")
            .map(|value| self.template(&value))
            .transpose()?;
        let path = variable.field("jmesPath");
        let found = match value {
            Some(value) if path.str()?.is_empty() => return Ok(value.required()),
            None if path.str()?.is_empty() => Term::NULL,
            value => self.search(&path, value.as_ref())?,
        };
        Ok(match variable.optional("default") {
            Some(default) => found
                .with_errors_as_null()
                .or(self.template(&default)?)
                .required(),
            None => found.required(),
        })
    }

    fn looked_up(&self, name: &str, entry: &Node<'_>) -> Parsed<Term> {
        self.needs_kyverno("a lookup")
            .map_err(|error| error.at(entry))?;
        let (source, mut answer) = if let Some(source) = entry.optional("configMap") {
            let answer = self.config_map(&source)?;
            (source, answer)
        } else if let Some(source) = entry.optional("apiCall") {
            let answer = self.api_call(&source)?;
            (source, answer)
        } else if let Some(source) = entry.optional("globalReference") {
            let written = source.field("name").str()?;
            if written.contains("{{") {
                return Err(Unsupported::new(
                    "the entry's name has a variable",
                    "call `globalContext.Get`",
                )
                .at(&source));
            }
            let (entry, projection) = written.split_once('.').unwrap_or((written, ""));
            (
                source,
                Term::new(
                    call("globalContext.Get", [text(entry), text(projection)]),
                    Class::Any,
                ),
            )
        } else {
            let source = entry.field("imageRegistry");
            let answer = self.image_data(&source)?;
            (source, answer)
        };
        if let Some(default) = source.optional("default") {
            return Err(Unsupported::new(
                "CEL has no default for a lookup that fails",
                "list the objects, and pick one with `[?0].orValue(…)`",
            )
            .at(&default));
        }
        // Kyverno's checker gives an answer's fields the type `any`, over which no macro may run.
        for case in &mut answer.cases {
            case.value = call("dyn", [case.value.clone()]);
        }
        let path = source.field("jmesPath");
        if path.str()?.is_empty() {
            return Ok(answer);
        }
        self.search(&path, Some(&self.named(&format!("{name}Source"), answer)))
    }

    fn config_map(&self, source: &Node<'_>) -> Parsed<Term> {
        let name = self.string(&source.field("name"))?;
        let mut namespace = self.string(&source.field("namespace"))?;
        if source.field("namespace").str()?.is_empty() {
            let home = self
                .subject()
                .home
                .as_deref()
                .filter(|_| self.compat().policies_read_only_their_own_config_maps());
            namespace = Term::new(text(home.unwrap_or("default")), Type::name());
        }
        let is_ok = and([name.is_ok.clone(), namespace.is_ok.clone()]);
        let arguments = [text("v1"), text("configmaps")];
        let found = self.resource_call(
            "resource.Get",
            arguments,
            namespace.single().value,
            Some(name.single().value),
        );
        let of = Type::resource(vec![Schema::built_in("v1", "ConfigMap")]);
        Ok(Term::new(found.map_err(|error| error.at(source))?, of).requiring(is_ok))
    }

    /// Calls a function of `resource`. In a namespaced policy these take no namespace.
    pub(super) fn resource_call(
        &self,
        function: &str,
        of: [Expr; 2],
        namespace: Expr,
        last: Option<Expr>,
    ) -> Result<Expr, Unsupported> {
        let namespace = match &self.subject().home {
            None => Some(namespace),
            Some(home) if self.is_home(&namespace, home) => None,
            Some(_) => {
                return Err(Unsupported::new(
                    "a namespaced CEL policy can read only its own namespace",
                    "make it a ClusterPolicy that matches this namespace",
                ));
            }
        };
        Ok(call(function, of.into_iter().chain(namespace).chain(last)))
    }

    pub(super) fn is_home(&self, namespace: &Expr, home: &str) -> bool {
        let own = self.object().path("metadata.namespace").value;
        namespace.as_text() == Some(home)
            || *namespace == self.subject().namespace()
            || *namespace == own
    }

    fn api_call(&self, source: &Node<'_>) -> Parsed<Term> {
        let mut body = None;
        let mut conditions = Vec::new();
        if source.field("method").str()? == "POST" {
            let mut entries = Vec::new();
            for item in source.field("data").items()? {
                let key = self.string(&item.field("key"))?;
                let value = self.template(&item.field("value"))?;
                entries.push((key.single().value, value.or_else(Expr::Null)));
                conditions.extend([key.is_ok, value.is_ok]);
            }
            body = Some(Expr::Map(entries));
        }
        let answer = match source.optional("service") {
            Some(service) => self.service_call(&service, body)?,
            None => {
                let path = source.field("urlPath");
                let answer = self
                    .splice(path.str()?)
                    .and_then(|spliced| self.api_path(&spliced, body));
                answer.map_err(|error| error.at(&path))?
            }
        };
        Ok(answer.requiring(and(conditions)))
    }

    fn service_call(&self, service: &Node<'_>, body: Option<Expr>) -> Parsed<Term> {
        self.notice("the classic rule sent Kyverno's service account token to the service, and CEL's `http` does not");
        let url = self.string(&service.field("url"))?;
        let headers = service.field("headers").each(|header| {
            Ok((
                text(header.field("key").str()?),
                self.string(&header.field("value"))?.single().value,
            ))
        })?;
        let function = if body.is_some() { "Post" } else { "Get" };
        let headers = (!headers.is_empty()).then_some(Expr::Map(headers));
        let arguments = [url.single().value].into_iter().chain(body).chain(headers);
        let answer = match service.optional("caBundle") {
            Some(bundle) => call("http.Client", [self.string(&bundle)?.single().value])
                .method(function, arguments),
            None => call(&format!("http.{function}"), arguments),
        };
        Ok(Term::new(answer, Class::Any).requiring(url.is_ok))
    }

    /// Turns a path such as `/apis/apps/v1/namespaces/a/deployments` into a call of `resource`.
    fn api_path(&self, spliced: &Spliced, body: Option<Expr>) -> Result<Term, Unsupported> {
        let unsupported = || {
            Unsupported::new(
                "CEL's `resource` cannot ask for this path",
                "get or list whole objects, and filter them in CEL",
            )
        };
        let (path, parameters) = spliced.text.split_once('?').unwrap_or((&spliced.text, ""));
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let (api_version, rest) = match &segments[..] {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Err(unsupported()),
        };
        let (namespace, plural, name) = match *rest {
            [plural] => ("", plural, None),
            [plural, name] => ("", plural, Some(name)),
            ["namespaces", namespace, plural] => (namespace, plural, None),
            ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
            _ => return Err(unsupported()),
        };
        let piece = |piece: &str| Ok(spliced.resolve_as_text(piece)?.single().value);
        let object = Type::resource(vec![schema_of_plural(&api_version, plural)]);
        let (function, last, of) = match (name, body, parameters) {
            (None, Some(body), "") => ("resource.Post", Some(body), Type::default()),
            (Some(name), None, "") => ("resource.Get", Some(piece(name)?), object),
            (None, None, "") => ("resource.List", None, Type::listing(object)),
            (None, None, _) => {
                let labels = equal_labels(parameters).ok_or_else(unsupported)?;
                let labels = labels
                    .iter()
                    .map(|(key, value)| Ok((piece(key)?, piece(value)?)));
                (
                    "resource.List",
                    Some(Expr::Map(labels.collect::<Result<_, Unsupported>>()?)),
                    Type::listing(object),
                )
            }
            _ => return Err(unsupported()),
        };
        let answer = self.resource_call(
            function,
            [piece(&api_version)?, piece(plural)?],
            piece(namespace)?,
            last,
        )?;
        Ok(Term::new(answer, of)
            .requiring(and(spliced.values.iter().map(|value| value.is_ok.clone()))))
    }

    /// The metadata of an image, under the names that `imageRegistry` gives its parts.
    fn image_data(&self, source: &Node<'_>) -> Parsed<Term> {
        if let Some(credentials) = source.optional("imageRegistryCredentials") {
            return Err(Unsupported::new(
                "`image.GetMetadata` takes no credentials",
                "give them to Kyverno as image pull secrets",
            )
            .at(&credentials));
        }
        let reference = self.string(&source.field("reference"))?;
        let metadata = call("image.GetMetadata", [reference.single().value]);
        Ok(Term::from(Case::new(metadata, Type::image_data())).requiring(reference.is_ok))
    }
}

/// The labels of a query that is only a `labelSelector` of equalities.
fn equal_labels(parameters: &str) -> Option<Vec<(String, String)>> {
    let selector = parameters
        .strip_prefix("labelSelector=")
        .filter(|selector| !selector.contains('&'))?;
    let selector = percent_decode_str(selector)
        .decode_utf8()
        .ok()?
        .replace("==", "=");
    let pair = |requirement: &str| {
        let (key, value) = requirement
            .split_once('=')
            .filter(|(key, _)| !key.ends_with('!'))?;
        Some((key.trim().to_owned(), value.trim().to_owned()))
    };
    selector.split(',').map(pair).collect()
}
