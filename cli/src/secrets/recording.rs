//! Evaluates policies on one object, and learns which Secrets they met on the way.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use kyverno_engine::{
    Arena, Document, Effect, Evaluation, Lookup, LookupError, Outcome, PolicySet, Query, Request,
    Verdict,
};

use super::Secrets;
use super::find::{holds_secret, is_secret};
use super::source::Source;
use super::texts::Texts;

/// For how many answers each thread remembers whether they hold Secrets. Neighbouring objects look
/// up the same things, and a list is too long to be searched for each of them.
const RECENT_ANSWERS: usize = 32;

thread_local! {
    static RECENT: RefCell<VecDeque<SearchedAnswer>> = RefCell::default();
}

/// What a search of one answer for Secrets found.
struct SearchedAnswer {
    answer: Weak<Document>,
    /// The place for the data of its Secrets, or `None` if it has none.
    texts: Option<Arc<OnceLock<Texts>>>,
}

/// A [`Lookup`] that remembers the answers with Secrets in them that pass through it.
pub struct RecordingLookup<'a> {
    inner: &'a dyn Lookup,
    seen: Mutex<Vec<Source>>,
}

impl<'a> RecordingLookup<'a> {
    pub fn new(inner: &'a dyn Lookup) -> Self {
        RecordingLookup {
            inner,
            seen: Mutex::default(),
        }
    }

    /// Whether any answer so far has held a Secret.
    pub fn has_seen_secrets(&self) -> bool {
        !self.seen().is_empty()
    }

    /// Judges the object of `request` with this lookup. Returns the engine's answer, and the
    /// Secret data that must be masked in it: what was judged, looked up, changed or generated.
    pub fn evaluate<'e>(
        &'e self,
        policies: &'e PolicySet,
        arena: &'e Arena,
        mut request: Request<'e>,
    ) -> (Evaluation<'e>, Secrets) {
        request.lookup = self;
        let mut secrets = Secrets::default();
        secrets.learn(request.object);
        if secrets.is_empty() {
            // Most objects meet no Secret, and are not slowed down by a trace. Where one turns up
            // and could be shown, the object is judged again with a trace.
            let evaluation = policies.evaluate(arena, request);
            self.add_secrets_met(&evaluation, &mut secrets);
            if secrets.is_empty() || shows_nothing(&evaluation) {
                return (evaluation, secrets);
            }
            secrets = Secrets::default();
        }
        arena.start_trace();
        let evaluation = policies.evaluate(arena, request);
        secrets.trace = arena.finish_trace();
        let own_sources = secrets.sources.len();
        self.add_secrets_met(&evaluation, &mut secrets);
        secrets.is_only_the_object =
            is_secret(request.object) && secrets.sources.len() == own_sources;
        for field in ["name", "namespace"] {
            let text = request.object.str_at(&["metadata", field]);
            secrets.public.push(text.to_owned());
        }
        (evaluation, secrets)
    }

    /// Adds the Secrets that the policies looked up, changed or generated.
    fn add_secrets_met(&self, evaluation: &Evaluation<'_>, secrets: &mut Secrets) {
        secrets.sources.extend(self.seen().iter().cloned());
        for verdict in evaluation.verdicts {
            for effect in verdict.effects {
                match *effect {
                    Effect::Patch { before, after } | Effect::PatchTarget { before, after } => {
                        secrets.learn(before);
                        secrets.learn(after);
                    }
                    Effect::Generate(object) => secrets.learn(object),
                    _ => {}
                }
            }
        }
    }

    fn seen(&self) -> MutexGuard<'_, Vec<Source>> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lookup for RecordingLookup<'_> {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let answer = self.inner.fetch(query)?;
        // A projection no longer shows what it was taken from. The whole entry does.
        let entry = match *query {
            Query::GlobalContext { name, projection } if !projection.is_empty() => {
                let projection = "";
                self.inner
                    .fetch(&Query::GlobalContext { name, projection })
                    .ok()
            }
            _ => None,
        };
        let document = entry.as_ref().unwrap_or(&answer);
        if let Some(texts) = search(&answer, document) {
            let mut seen = self.seen();
            if !seen.iter().any(|source| Arc::ptr_eq(&source.texts, &texts)) {
                seen.push(Source {
                    document: Arc::clone(document),
                    projection: entry.is_some().then(|| Arc::clone(&answer)),
                    texts,
                });
            }
        }
        Ok(answer)
    }
}

/// Whether every verdict is a plain pass, whose words are all the engine's and the policy's.
fn shows_nothing(evaluation: &Evaluation<'_>) -> bool {
    let is_plain_pass = |verdict: &Verdict<'_>| {
        verdict.outcome == Outcome::Pass
            && verdict.properties.is_empty()
            && verdict.effects.is_empty()
    };
    evaluation.missing_variables.is_empty() && evaluation.verdicts.iter().all(is_plain_pass)
}

/// Searches `document`, which `answer` is or was made from, for Secrets. Returns the place for
/// their data if there are any.
fn search(answer: &Arc<Document>, document: &Document) -> Option<Arc<OnceLock<Texts>>> {
    RECENT.with_borrow_mut(|recent| {
        let position = recent
            .iter()
            .position(|searched| searched.answer.as_ptr() == Arc::as_ptr(answer));
        let searched = position
            .and_then(|position| recent.remove(position))
            .unwrap_or_else(|| SearchedAnswer {
                answer: Arc::downgrade(answer),
                texts: holds_secret(document.value()).then(Arc::default),
            });
        let texts = searched.texts.clone();
        recent.push_front(searched);
        recent.truncate(RECENT_ANSWERS);
        texts
    })
}
