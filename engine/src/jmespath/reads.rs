//! Which fields of the judged object an expression reads. See [`crate::reads`].

use super::Expression;
use super::node::{Callee, Node, Operator, Projection, Spread};
use crate::Value;
use crate::reads::{NameKind, Origins, ReadStep, Recorder};

/// Stands in an expression for the text that an inner `{{ }}` will put there.
pub(crate) const SUBSTITUTED: &str = "__substituted__";

/// The fields of the variable `request`.
pub(crate) const REQUEST_VARIABLES: [&str; 18] = [
    "request.clusterRoles",
    "request.dryRun",
    "request.kind",
    "request.name",
    "request.namespace",
    "request.object",
    "request.oldObject",
    "request.operation",
    "request.options",
    "request.requestKind",
    "request.requestResource",
    "request.requestSubResource",
    "request.resource",
    "request.roles",
    "request.subResource",
    "request.type",
    "request.uid",
    "request.userInfo",
];

/// What an expression is evaluated on.
#[derive(Clone, Copy)]
pub(crate) enum Subject<'s> {
    /// A rule's variables. The function gives the one of a name, if there is one.
    Variables(&'s dyn Fn(&str, &mut Recorder) -> Option<Origins>),
    Value(&'s Origins),
}

impl Expression {
    /// Records what the expression reads of `subject`, and returns where its value comes from.
    pub(crate) fn record_reads(&self, subject: Subject<'_>, recorder: &mut Recorder) -> Origins {
        let first_new = recorder.accesses.len();
        let is_plain_chain = is_plain_chain(&self.root);
        let mut walker = Walker {
            recorder,
            is_plain_chain,
        };
        let origins = walker.walk(&self.root, subject);
        for access in &mut recorder.accesses[first_new..] {
            access.is_unguarded = is_plain_chain;
        }
        origins
    }
}

/// Whether an expression is only keys and indexes. Only in such a one is a missing key an error.
fn is_plain_chain(node: &Node) -> bool {
    match node {
        Node::Chain(steps) => steps.iter().all(is_plain_chain),
        _ => matches!(node, Node::Field(_) | Node::Index(_)),
    }
}

struct Walker<'r> {
    recorder: &'r mut Recorder,
    is_plain_chain: bool,
}

impl Walker<'_> {
    fn walk(&mut self, node: &Node, subject: Subject<'_>) -> Origins {
        let origins = match node {
            Node::Current => self.current(subject),
            Node::Field(name) => self.field(name, subject),
            Node::Index(_) => {
                let list = self.current(subject);
                self.recorder.step(&list, &ReadStep::AnyItem)
            }
            Node::Text(text) if text.contains(SUBSTITUTED) => Origins::other(),
            Node::Text(text) => Origins::literal(Value::Str(text)),
            Node::Literal(document) => Origins::literal(document.value()),
            Node::Chain(steps) => self.chain(steps, subject),
            Node::Binary(operator, sides) => self.binary(*operator, sides, subject),
            Node::Not(operand) => {
                self.walk(operand, subject);
                Origins::other()
            }
            Node::Project(projection) => self.project(projection, subject),
            Node::List(items) => {
                let mut list = Origins::default();
                for item in items {
                    list.add(self.walk(item, subject).under(ReadStep::AnyItem));
                }
                list
            }
            Node::Map(entries) => {
                let mut map = Origins::default();
                for (key, value) in entries {
                    map.add(self.walk(value, subject).under_key(key));
                }
                map
            }
            Node::Call(callee, arguments) => self.call(callee, arguments, subject),
            // The call that takes it walks it, on the items that it is applied to.
            Node::Reference(_) => Origins::other(),
        };
        self.recorder.bounded(origins)
    }

    /// `@`. At the root it is every variable, and so the whole object.
    fn current(&mut self, subject: Subject<'_>) -> Origins {
        match subject {
            Subject::Value(value) => value.clone(),
            Subject::Variables(_) => {
                self.recorder.read_field(&[]);
                Origins::other()
            }
        }
    }

    fn field(&mut self, name: &str, subject: Subject<'_>) -> Origins {
        // The text that is put here may be a path of any length.
        if name.contains(SUBSTITUTED) {
            let owner = self.current(subject);
            self.recorder.read_whole(&owner);
            return Origins::other();
        }
        match subject {
            Subject::Value(owner) => self.recorder.key(owner, name),
            Subject::Variables(find) => find(name, self.recorder).unwrap_or_else(|| {
                self.note_unknown_variable(name);
                Origins::other()
            }),
        }
    }

    fn note_unknown_variable(&mut self, name: &str) {
        let kind = if self.is_plain_chain {
            NameKind::RequiredVariable
        } else {
            NameKind::Variable
        };
        self.recorder.note_unknown(kind, name);
    }

    /// Walks each step on the value of the one before.
    fn chain(&mut self, steps: &[Node], subject: Subject<'_>) -> Origins {
        let Some((first, rest)) = steps.split_first() else {
            return self.current(subject);
        };
        if let (Subject::Variables(_), [Node::Field(variable), Node::Field(key), ..]) =
            (subject, steps)
            && &**variable == "request"
            && !key.contains(SUBSTITUTED)
        {
            let name = format!("request.{key}");
            if !REQUEST_VARIABLES.contains(&name.as_str()) {
                self.note_unknown_variable(&name);
            }
        }
        let mut value = self.walk(first, subject);
        for step in rest {
            value = self.walk(step, Subject::Value(&value));
        }
        value
    }

    fn binary(&mut self, operator: Operator, sides: &[Node; 2], subject: Subject<'_>) -> Origins {
        if matches!(operator, Operator::Pipe) {
            return self.chain(sides, subject);
        }
        let left = self.walk(&sides[0], subject);
        let right = self.walk(&sides[1], subject);
        match operator {
            Operator::Or => left.or(right),
            // The left side is the result only if it is false or empty, and then holds nothing.
            Operator::And => right,
            _ => {
                self.recorder.compute([left, right]);
                Origins::other()
            }
        }
    }

    fn project(&mut self, projection: &Projection, subject: Subject<'_>) -> Origins {
        let source = self.walk(&projection.source, subject);
        let item = match &projection.spread {
            Spread::Flatten => self.recorder.flattened_items(&source),
            Spread::Values => self.recorder.step(&source, &ReadStep::AnyKey),
            _ => self.recorder.step(&source, &ReadStep::AnyItem),
        };
        if let Spread::Filter(condition) = &projection.spread {
            self.walk(condition, Subject::Value(&item));
        }
        self.walk(&projection.each, Subject::Value(&item))
            .under(ReadStep::AnyItem)
    }

    fn call(&mut self, callee: &Callee, arguments: &[Node], subject: Subject<'_>) -> Origins {
        let name = match callee {
            Callee::Known(function) => function.name(),
            Callee::Unknown(name) => {
                self.recorder.note_unknown(NameKind::Function, name);
                name
            }
        };
        let mut values = Vec::new();
        let mut applied = None;
        for argument in arguments {
            match argument {
                Node::Reference(node) => applied = Some(node),
                _ => values.push(self.walk(argument, subject)),
            }
        }
        match (name, values.as_slice(), applied) {
            (_, [list], Some(node)) => self.apply_to_items(name, list, node),
            ("length" | "keys", [value], _) => self.recorder.read_outline(value),
            ("values", [map], _) => self
                .recorder
                .step(map, &ReadStep::AnyKey)
                .under(ReadStep::AnyItem),
            ("not_null", ..) => values.into_iter().fold(Origins::default(), Origins::or),
            _ => self.recorder.compute(values),
        }
    }

    /// A function that takes a list and an `&expression` for its items.
    fn apply_to_items(&mut self, function: &str, list: &Origins, node: &Node) -> Origins {
        let item = self.recorder.step(list, &ReadStep::AnyItem);
        let result = self.walk(node, Subject::Value(&item));
        if function == "map" {
            return result.under(ReadStep::AnyItem);
        }
        self.recorder.read_whole(&result);
        match function {
            "sort_by" => list.clone(),
            _ => item,
        }
    }
}
