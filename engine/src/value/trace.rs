//! A record of which texts the expressions of policies made from which others.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::Value;

/// The most bytes of text that one trace holds.
const TRACE_LIMIT: usize = 64 << 20;

/// What expressions did with texts and numbers, in the order in which they did it.
///
/// A caller that knows some texts to be confidential can follow them through the steps, and so
/// learn which parts of a verdict came from them. Comparisons and lengths leave no step.
/// [`Arena::start_trace`](super::Arena::start_trace) begins a trace.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    steps: Vec<TraceStep>,
    bytes: usize,
}

/// One step of a [`Trace`]. A number stands as its text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TraceStep {
    /// A function or an operator made new texts.
    #[non_exhaustive]
    Computed {
        /// Every text in its arguments.
        inputs: Vec<String>,
        /// The texts in its result that are not among `inputs`.
        outputs: Vec<String>,
    },
    /// A function failed, with a message that may quote its arguments.
    #[non_exhaustive]
    Failed {
        /// Every text in its arguments.
        inputs: Vec<String>,
        /// The error's message.
        message: String,
    },
    /// These texts were put one after another, unchanged.
    Joined(Vec<String>),
    /// These texts left an expression for a message, a pattern, a patch or a generated object.
    Emitted(Vec<String>),
}

/// The keys, strings and numbers inside some values.
pub(crate) type Texts<'a> = Vec<Cow<'a, str>>;

impl Trace {
    /// The steps, from the first to the last.
    pub fn steps(&self) -> &[TraceStep] {
        &self.steps
    }

    /// Whether every step is here. Steps are left out once their texts add up to 64 MiB.
    pub fn is_complete(&self) -> bool {
        self.bytes <= TRACE_LIMIT
    }

    /// Records a result. A function that only picks or reorders its inputs leaves no step.
    pub(crate) fn computed(&mut self, inputs: Texts<'_>, mut outputs: Texts<'_>) {
        if outputs.is_empty() {
            return;
        }
        let given: FxHashSet<&str> = inputs.iter().map(|input| &**input).collect();
        outputs.retain(|output| !given.contains(&**output));
        if !outputs.is_empty() && self.has_room_for(&inputs) && self.has_room_for(&outputs) {
            let inputs = owned(inputs);
            let outputs = owned(outputs);
            self.steps.push(TraceStep::Computed { inputs, outputs });
        }
    }

    pub(crate) fn failed(&mut self, inputs: Texts<'_>, message: String) {
        if self.has_room_for(&inputs) {
            let inputs = owned(inputs);
            self.steps.push(TraceStep::Failed { inputs, message });
        }
    }

    pub(crate) fn joined(&mut self, parts: Texts<'_>) {
        if self.has_room_for(&parts) {
            self.steps.push(TraceStep::Joined(owned(parts)));
        }
    }

    pub(crate) fn emitted(&mut self, texts: Texts<'_>) {
        if !texts.is_empty() && self.has_room_for(&texts) {
            self.steps.push(TraceStep::Emitted(owned(texts)));
        }
    }

    /// Removes the [`TraceStep::Emitted`] steps after the first `count` steps, because their texts
    /// were only compared.
    pub(crate) fn forget_emitted_after(&mut self, count: usize) {
        let mut later = self.steps.split_off(count.min(self.steps.len()));
        later.retain(|step| !matches!(step, TraceStep::Emitted(_)));
        self.steps.append(&mut later);
    }

    /// Counts `texts` against the limit, and says whether they fit.
    fn has_room_for(&mut self, texts: &Texts<'_>) -> bool {
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        let overhead = texts.len() * size_of::<String>();
        self.bytes = self.bytes.saturating_add(bytes + overhead);
        self.is_complete()
    }
}

fn owned(texts: Texts<'_>) -> Vec<String> {
    texts.into_iter().map(Cow::into_owned).collect()
}

/// Returns every key, string and number inside `values`.
pub(crate) fn texts_of<'a>(values: &[Value<'a>]) -> Texts<'a> {
    let mut texts = Texts::new();
    let mut open = values.to_vec();
    while let Some(value) = open.pop() {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Int(_) | Value::Float(_) => texts.push(crate::go::json::to_string(value).into()),
            Value::Str(text) => texts.push(text.into()),
            Value::List(items) => open.extend(items),
            Value::Map(map) => {
                for (key, child) in map.entries() {
                    texts.push(Cow::Borrowed(key));
                    open.push(*child);
                }
            }
        }
    }
    texts
}
